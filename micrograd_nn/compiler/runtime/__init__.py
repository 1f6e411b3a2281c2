"""Running compiled code.

plan       where each number lies, and which kernels to call
workspace  the memory and tables of one caller
threads    how many threads may work, and on what parts
rows       a program mapped or summed over the rows of arrays
"""
