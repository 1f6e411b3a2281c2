"""From the user's Python to a Program that is known to speak for it.

The ways in
    jit             for functions. A `signature` is the form of the arguments, a `specialization`
                    the trace for one form, and an `executable` runs it and gives the `results`
    vmap            for rows inside those: `batched` arrays and `batch` sums, run as `sweeps`
    rows, trainer   for `predict` and `fit`
Tracing
    trace           runs the code on placeholders, and refuses it if one run cannot speak for all
    journal         notes what a step assigns
    chains          makes dots of written-out sums, and `gradient` differentiates a loss for fit
    lowering        turns the graph into a Program
Guards
    monitor         follows the lines that run, reads their `bytecode` for names, and `reach`
                    finds all that those lead to
    trust           is the allow-list of what a guard can vouch for
    guard           remembers what was read, and notices when it has changed
"""
