"""A fit that fails names the operation that failed."""

import pytest

import micrograd_nn as mn


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    "loss, cause",
    [
        (lambda y, p: p * p - mn.log(y), r"log\(0\) gave -inf.* its input above 0"),
        (lambda y, p: mn.where(y < 0, mn.log(y - 9), p * p) + 1 / y, r"1/0 gave inf"),
        (lambda y, p: p * p + mn.arcsin(2 - y), r"arcsin\(2\) gave nan.* between -1 and 1"),
        (lambda y, p: p * p + (y - 1) ** 0.5, r"\(-1\)\*\*0.5 gave nan"),
        (lambda y, p: mn.sqrt(y + (p - p.detach())), r"the derivative of sqrt\(0\)"),
    ],
)
def test_a_loss_that_leaves_its_domain_is_not_blamed_on_the_rate(loss, cause, compiled):
    options = {"batch_size": 2, "shuffle": False, "verbose": False, "compiled": compiled}
    model = mn.Neuron(1, False, seed=0)
    with pytest.raises(FloatingPointError, match=f"step 2: on row 3, {cause}") as error:
        mn.fit(model, [1, 2, 3, 4], [1, 1, 1, 0], loss=loss, optimizer="sgd", **options)
    assert "learning rate" not in str(error.value)
