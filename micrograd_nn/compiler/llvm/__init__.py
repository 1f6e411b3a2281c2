"""Machine code. Shapes live in tables, so one compiled kernel serves every layer of every model.

builder      writes LLVM IR with Python's operators
arithmetic   each operation, and `emit`, which writes out a run of them
elementary   exp, log, sin and their relatives for whole vectors
tables       how a kernel is called, and how it finds its operands
elementwise  kernels for one operation on many nodes
matmul       the kernel for matrix products
sums         kernels for sums over rows
lookups      kernels for `take` and its gradient
threads      kernels that share a step among threads
sources      how rows of arrays are brought in
drivers      the outer loops: over steps, rows and batches
loops        fused loops and products for whole arrays, which have their shapes compiled in
objects      loops over Python's own objects
machine      compiles them for this processor
"""
