"""Running compiled code.

plan       where each number lies, and which kernels to call
workspace  the memory and tables of one caller
runner     a workspace for each caller, and the change to a zero-safe plan after a nan
threads    how many threads may work, and on what parts
objects    how numbers move between Values and memory
"""
