"""From the user's Python to a Program that is known to speak for it.

The ways in
    jit             for functions. A `signature` is the form of the arguments, a `specialization`
                    the trace for one form, and an `executable` runs it and gives the `results`
    vmap            for rows inside those: `batched` arrays on a `batch_tape`, run as `sweeps`
    mapper, trainer for `predict` and `fit`
Tracing
    trace           runs the code on placeholders, and refuses it if one run cannot speak for all
    guards/         notice when that run is out of date
    journal         notes what a step assigns
    early_dots      makes dots of written-out sums, before `gradient` differentiates a loss for fit
    lowering        turns the graph into a Program
"""
