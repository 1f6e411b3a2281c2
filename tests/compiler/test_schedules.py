"""Programs run once and on rows, against each operation's own forward function in Python."""

import math
import random
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import micrograd_nn as mn
from micrograd_nn import ops
from micrograd_nn.compiler import row_pass
from micrograd_nn.compiler.program import CAPTURED, INPUT, Program
from micrograd_nn.compiler.row_pass import RowPass
from micrograd_nn.compiler.runtime import threads
from micrograd_nn.compiler.runtime.plan import Plan
from micrograd_nn.compiler.runtime.runner import NotFinite, Runner
from micrograd_nn.compiler.runtime.workspace import Workspace
from micrograd_nn.compiler.schedule import straight
from micrograd_nn.compiler.schedule.once import schedule_once
from micrograd_nn.graph import lookup


@pytest.fixture
def kernels(monkeypatch, plans):
    """No straight code. Calling it gives the names of the kernels in the plans made so far."""
    monkeypatch.setattr(straight, "LIMIT", 0)
    return lambda: [step.kernel[0].__name__ for plan in plans for step in plan.steps]


def blank(inputs, captured):
    nodes = [(INPUT, ())] * inputs + [(CAPTURED, ())] * captured
    return Program(inputs, nodes, list(range(inputs, inputs + captured)))


def interpret(program, inputs, shared):
    known = dict(enumerate(map(float, [*inputs, *shared]))) | program.constants
    for node, (op, args) in enumerate(program.nodes):
        if args:
            known[node] = op.forward(*map(known.get, args))
    return [known[node] for node in program.outputs]


def call(program, inputs, shared):
    plan = Plan()
    leaves, outputs = plan.run_of(len(inputs) + len(shared)), plan.run_of(len(program.outputs))
    plan.steps, _ = schedule_once(program, plan, leaves, [outputs])
    plan.compile()
    space = Workspace(plan)
    space.work[leaves] = [*inputs, *shared]
    for _ in range(2):  # nothing may be left over from the first run
        space.run()
    return space.work[outputs]


def on_rows(program, summed=0, tables=1):
    """A function of the tables and the captured numbers. It gives each row's outputs, and sums."""

    def prepare(zero_safe):
        over_rows = RowPass(plan := Plan(), program, tables, summed, zero_safe)
        plan.compile()
        return plan, lambda space: lambda arguments: run(over_rows, space, *arguments)

    def run(over_rows, space, tables, shared):
        each = over_rows.give(space, tables)
        space.work[over_rows.captured] = shared
        space.run()
        if np.isnan(space.work[over_rows.checks]).any():
            raise NotFinite
        return each, space.work[over_rows.sums]

    runner = Runner(prepare)
    return lambda *arguments: runner.run(arguments)


def random_program(rng):
    """Blocks of like nodes, as models make. Input 0 and captured 0 are indices below 3."""
    program = blank(rng.randint(2, 9), rng.randint(2, 60))
    add, indices = program.append, [0, program.inputs]
    pool = [*range(len(program.nodes)), *map(program.constant, (0.0, 1.0, -0.5))]

    def some(count):
        start = rng.randrange(len(pool))
        neighbours = [pool[(start + i) % len(pool)] for i in range(count)]
        return rng.choice([neighbours, pool[-count:] * count, rng.choices(pool, k=count)])[:count]

    def product():
        length, op = rng.choice([1, 2, 3, 7, 16, 70]), rng.choice([ops.dot, ops.chain])
        left, right = ([some(length) for _ in range(rng.choice([1, 2, 5, 9]))] for _ in "ab")
        odd, holes, own_bias = (rng.random() < 0.3 for _ in range(3))
        for a, bias in zip(left, some(len(left)), strict=True):
            for b in right:
                extra = [add(ops.add, *rng.choices(pool, k=2))] * odd
                if not (holes and rng.random() < 0.3):
                    yield add(op, *a, *extra, *b, *extra, rng.choice(pool) if own_bias else bias)

    def written_out():
        for _ in range(rng.randint(1, 9)):
            total, *others = some(rng.randint(2, 12))
            for x in others:
                total = add(ops.add, total, add(ops.mul, x, *some(1)) if rng.random() < 0.6 else x)
            yield total

    def elementwise():
        op, arity = rng.choice([(ops.sub, 2), (ops.mul, 2), (ops.maximum, 2), (ops.sin, 1)])
        count = rng.randint(1, 30)
        return [add(op, *args) for args in zip(*(some(count) for _ in range(arity)), strict=True)]

    def looked_up():
        count, length = rng.randint(1, 4), rng.randint(3, 6)
        where = rng.choices(indices, k=count)
        scatter = add(lookup.scatter, program.constant(length), *where, *some(count))
        vector = rng.choice([add(lookup.table, *some(length)), scatter])
        return [add(lookup.take, i, vector) for i in [*indices, *map(program.constant, range(3))]]

    for _ in range(rng.randint(1, 6)):
        made = list(rng.choice([product, product, written_out, elementwise, looked_up])())
        program.outputs += made if rng.random() < 0.5 else []
        pool += [add(ops.tanh, x) for x in made]
    program.outputs += some(rng.randint(1, 9))
    return program


def numbers(seed, count, width):
    rng = np.random.default_rng(seed)
    table = rng.uniform(-1, 1, (count, width))
    table[:, 0] = rng.integers(0, 3, count)
    return table


@settings(max_examples=100)
@given(st.integers(0, 10**6))
def test_random_programs_in_vectorised_groups(host, kernels, seed):
    program = random_program(random.Random(seed))
    (inputs,), (shared,) = numbers(seed, 1, program.inputs), numbers(1, 1, len(program.captured))
    expected = interpret(program, inputs, shared)
    np.testing.assert_allclose(call(program, inputs, shared), expected, atol=1e-10)
    assert "_chunk" not in kernels()


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 8, 13, 131]))
def test_random_programs_mapped_and_summed_over_rows(host, seed, count):
    program = random_program(rng := random.Random(seed))
    X, (shared,) = numbers(seed, count, program.inputs), numbers(1, 1, len(program.captured))
    kept, cut = rng.choice([0, rng.randint(0, len(program.outputs))]), rng.randint(0, X.shape[1])
    expected = np.array([interpret(program, row, shared) for row in X])
    tables = X[:, :cut], np.asfortranarray(X[:, cut:])
    each, sums = on_rows(program, len(program.outputs) - kept, 2)(tables, shared)
    np.testing.assert_allclose(each, expected[:, :kept], atol=1e-10)
    np.testing.assert_allclose(sums, expected[:, kept:].sum(axis=0), atol=1e-9)


def test_a_loop_over_rows_is_a_few_matrix_products(kernels):
    X = np.random.default_rng(0).normal(size=(37, 5))

    def loss(p):
        W, v = [p[i : i + 5] for i in range(0, 45, 5)], p[45:]
        outputs = [mn.dot(v, [mn.tanh(mn.dot(w, x)) for w in W]) for x in X.tolist()]
        return sum(y * y for y in outputs) + 0.1 * sum(w * w for w in p)

    p = np.random.default_rng(1).normal(size=54)
    H = np.tanh(X @ p[:45].reshape(9, 5).T)
    g = 2 * H @ p[45:]
    expected = np.append((np.outer(g, p[45:]) * (1 - H * H)).T @ X, g @ H) + 0.2 * p
    np.testing.assert_allclose(mn.jit(mn.grad(loss))(p), expected, rtol=1e-10)
    assert kernels().count("products") >= 2 and len(kernels()) < 40


@pytest.mark.parametrize("bad", [-1.0, 3.0, 0.5, 1e300, -1e300, math.inf, math.nan, -1e-300])
@pytest.mark.parametrize("backward", [False, True])
def test_a_bad_index_is_an_error_and_leaves_the_code_usable(bad, backward):
    program = blank(1, 3)
    vector, index = program.append(lookup.table, 1, 2, 3), 0
    if backward:
        vector, index = (
            program.append(lookup.scatter, program.constant(3), 0, 3),
            program.constant(2),
        )
    program.outputs = [program.append(lookup.take, index, vector)]
    mapped, good = on_rows(program, summed=1), np.full((9, 1), 2.0)
    for run in lambda x: call(program, x[5], [4, 5, 6]), lambda x: mapped([x], [4, 5, 6])[1] / 9:
        with pytest.raises(IndexError) as error:
            run(np.insert(good, 5, bad, axis=0))
        assert str(error.value) == str(lookup.bad_index(bad, 3))
        assert run(good).tolist() == [6]


@pytest.mark.parametrize("op, second", [(ops.dot, math.nan), (ops.chain, 2.0)])
def test_infinities_reach_only_their_own_sums(op, second):
    program = blank(4, 0)
    zero = program.constant(0.0)
    program.outputs = [program.append(op, a, b, zero) for b in (2, 3) for a in (0, 1)]
    X = np.array([[1.0, 2.0, 1.0, 1.0], [3.0, 0.0, math.inf, 1.0], [math.inf, 0, 1, 1]])
    sums = on_rows(program, summed=4)([X[:2]], [])[1]
    np.testing.assert_array_equal(sums, [math.inf, second, 4, 2])
    assert on_rows(program, summed=4)([X[2:]], [])[1].tolist() == [math.inf, 0, math.inf, 0]


def test_sums_over_many_rows_take_little_memory_and_ignore_the_number_of_threads(monkeypatch):
    program = blank(3, 0)
    program.outputs = [program.append(ops.mul, a, b) for a in range(3) for b in range(3)]
    X, mapped, found = numbers(0, 500_001, 3), on_rows(program, summed=9), []
    monkeypatch.setattr(row_pass, "_ROUND", 20_000_000)
    monkeypatch.setattr(threads.team, "_hire", spy := Mock(wraps=threads.team._hire))
    monkeypatch.setattr(threads.team, "_until", 0.0)
    for count in 1, 3:
        monkeypatch.setattr(threads, "count", lambda count=count: count)
        tracemalloc.start()
        found.append(mapped([X], [])[1])
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 20
        tracemalloc.stop()
    assert found[0].tolist() == found[1].tolist()
    spy.assert_any_call(3)
    np.testing.assert_allclose(found[0], (X.T @ X).ravel(), rtol=1e-10)


def test_tables_that_do_not_fit_the_program_are_refused():
    program = blank(2, 0)
    program.outputs = [0]
    ones = np.ones((4, 1))
    for tables in [ones], [ones, ones[:3]], [ones, ones.astype(np.float32)], [ones, ones[:, 0]]:
        with pytest.raises(ValueError, match="needs tables"):
            on_rows(program, tables=len(tables))(tables, [])


C_FUNCTIONS = ["tan", "atan2", "hypot", "expm1", "exp2", "log2", "cbrt", "floor", "erf", "erfc"]


@pytest.mark.parametrize("name", C_FUNCTIONS)
def test_a_row_needs_only_the_name_of_a_c_function(name, host):
    arity = 2 if name in ("atan2", "hypot") else 1
    program, X = blank(arity, 0), np.random.default_rng(0).uniform(0.1, 3, (11, arity))
    program.outputs = [program.push(ops.Op(name, float, tuple, libm=name), range(arity))]
    expected = [[getattr(math, name)(*row)] for row in X]
    np.testing.assert_allclose(on_rows(program)([X], [])[0], expected, rtol=1e-14)
    np.testing.assert_allclose(call(program, X[0], []), expected[0], rtol=1e-14)
