"""Scalar Python to machine code. It reads the graph, and knows no calculus and no networks.

frontend  runs the code on Values, and notices when that run is out of date
program   flattens the graph into numbered operations
planning  lays out a `plan`: the memory, and a table of steps from one of the next two
straight  turns a small program into one instruction per operation
loops     turns any program into loops: `products`, `matrices` and `sums` find the matrix
          products, `fusing` joins the rest, and `team` shares heavy steps among threads
kernels   writes those loops in LLVM IR, helped by `ir`, `arithmetic` and `elementary`
machine   compiles them and keeps them in a `cache`, and `drivers` runs the table
"""
