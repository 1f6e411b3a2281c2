"""From the user's Python to a Program that is known to speak for it.

The ways in
    jit             for functions. The `signature` of the arguments selects a `specialization`,
                    whose `executable` gives the `results` and assigns the `state`. `dispatch`
                    decides when to trace, and when to run the `plain` function
    vmap            for rows in those: `batched` arrays on a `batch_tape`, run as a `row_program`
    tensors/        for large arrays in those, which stay whole
    mapper, trainer for `predict` and `fit`
Tracing
    trace           runs the code on placeholders, and refuses it if one run cannot speak for all
    guards/         notice when that run is out of date
    tracer          does so for jit, within a `budget`, with `stand_ins` for its arguments and
                    for the `places` that hold its state
    effect_log      logs what a step assigns. Its base, `number_tape`, tells numbers from Values
    unusual         says which calls are left to Python, and `checks` when Python verifies one
    ending          compiles what follows `backward` once for all lengths of the arguments
    blocks          keep a model's weights whole for fit, and `gradient` differentiates its loss
    lowering        turns the graph into a Program
"""
