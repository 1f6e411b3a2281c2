"""Arrays that stay whole, so that compiling takes as long for a million numbers as for ten.

One Value stands for all the elements of an array. Elementwise work on the array is then the usual
scalar operation on that Value, with its derivative from ops.py, and the tape, the chain rule and
lowering need to know nothing about arrays.

operations  the operations that involve shapes: broadcasting, reductions, products and indexing
tensor      what the user's code gets in place of an array
routines    NumPy's functions on those
weights     the `.data` and `.grad` of an mn.array, and an optimizer's step on them
batching    `vmap`
tape        which arrays a trace keeps whole, and when it gives that up
fusion      turns a program into fused loops and calls of NumPy
runner      runs those
"""
