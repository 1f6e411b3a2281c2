"""Record what a learner's code computes, as a graph that can be evaluated again without it.

`source` rewrites her syntax tree so that each operation goes through the `recorder`, which makes a
`graph` of pure nodes; `memory` turns writes to arrays into such nodes too. Her code runs once.
Random numbers, dropout masks and minibatches are constants of the graph, and a side effect is not
in it at all.
"""
