"""Python's `sum` of products becomes one node under a trace, and must mean what it did."""

import pytest

import micrograd_nn as mn
from micrograd_nn.graph import view


def once(ws, products):
    return sum(products)


def twice_and_alone(ws, products):
    return sum(products, ws[0]) * sum(products[1:]) + products[1] ** 2


def repeated(ws, products):
    return sum([*products, products[0]])


def with_other_terms(ws, products):
    return sum(iter([*products, ws[1], 2.5, products[2]]), start=1)


def after_a_weight_has_moved(ws, products):
    ws[2].data += 1
    return sum(products)


def after_a_product_was_assigned(ws, products):
    products[2].data = 0.25
    return sum(products)


@pytest.mark.parametrize(
    ("total", "dots"),
    [
        (once, 1),
        (twice_and_alone, 2),
        (repeated, 0),
        (with_other_terms, 0),
        (after_a_weight_has_moved, 0),
        (after_a_product_was_assigned, 0),
    ],
)
def test_a_step_gives_what_plain_python_does(total, dots, traces):
    def run(decorator):
        ws = [mn.Value(i / 3 - 1) for i in range(5)]

        @decorator
        def step(xs):
            products = [w * x for w, x in zip(ws, xs, strict=True)]
            (loss := mn.tanh(0.1 * total(ws, products))).backward()
            return (loss.data, *(v.grad for v in products + ws))

        return [x for k in (1.0, 2.0) for x in step([k, 2.0, -k, 0.5, 3.0])]

    assert run(mn.jit) == pytest.approx(run(lambda f: f), rel=1e-12)
    assert [view.name(x) for x in traces[-1].attempt.tape.nodes].count("dot") == dots


def test_products_from_before_the_call_keep_their_numbers():
    ws = [mn.Value(1.0) for _ in range(4)]
    products = [w * 2 for w in ws]
    ws[0].data = 100.0
    assert mn.jit(lambda x: x * sum(products))(1.0) == 8


def test_the_arguments_of_grad_are_not_bypassed():
    def f(xs):
        return sum(xs) * sum(mn.grad(lambda ys: sum(ys) * sum(x * x for x in xs))(xs))

    # f is 4 * sum(xs) * sum(x*x), so its gradient is 4 * (30 + 10 * 2x).
    assert mn.jit(mn.grad(f))([1.0, 2.0, 3.0, 4.0]).tolist() == [200, 280, 360, 440]
