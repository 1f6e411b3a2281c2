"""From a Program to the steps of a Plan. There are three ways to run its operations:

straight   a small program, with one instruction for each operation
vectorize  any program, with like nodes side by side in a vector; `product_finder` finds its
           matrix products
tiles      a program on many rows, with rows side by side in a vector; `matrices` finds its
           matrix products, and `sums` and `outer` add up over the rows

They share `addresses` and `levels`. `once` chooses between the first two, `rows` is the loop around
the third, and `update` is an optimizer's step.
"""
