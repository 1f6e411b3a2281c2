"""Rewrites of a Program, one to a file. None knows where a number will lie in memory.

simplify        small identities, as each operation is added
plain_products  in place of the chain rule's zero-safe ones, with a NaN check for when that matters
dots            weighted sums, however they were written, as single nodes
terms           outputs that are summed over rows, as terms of `Program.sums`
scatter         a look-up's gradient, as additions to just the items that were taken
broadcast       what all rows share, apart from what differs by row
fuse            cheap per-row operations, joined
"""
