"""The stepper's script. test_page.py plays it in a browser."""

import json
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.pictures import final_gradients, squared_error, textbook

import micrograd_nn as mn
from micrograd_nn import Value
from micrograd_nn.engine import NO_GRADIENT
from micrograd_nn.visual import levels
from micrograd_nn.visual.scene import Scene
from micrograd_nn.visual.stepper.steps import script


def steps_of(root, level="op"):
    """The steps in the page, with each line as its parts."""
    steps = json.loads(
        re.search('application/json">(.*?)</script>', mn.stepper(root, level).html)[1]
    )
    return [step | {"lines": [line["parts"] for line in step["lines"]]} for step in steps]


OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: (a - b).tanh(),
    lambda a, b: a / (2 + b.sin()),
    lambda a, b: mn.dot([a, 0.5], [b, a], b),
    lambda a, b: mn.where(a > b, -a, b.relu()),
    lambda a, b: mn.maximum(a, b) ** 2,
    lambda a, b: mn.softmax([a, b, 0.5])[1],
    lambda a, b: mn.logsumexp([a, b, a]),
    lambda a, b: mn.dot(mn.softmax([a, b]), [b, 2.0]),
]


@pytest.mark.parametrize("level", ["op", "named"])
@given(st.lists(st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 99)), max_size=6))
def test_the_last_step_equals_backward(level, program):
    leaves = [Value(0.7, label="a"), Value(-0.4, label="b")]
    nodes = [*leaves, leaves[0] * leaves[1]]
    for operation, pick in program:
        nodes.append(operation(nodes[-1], nodes[pick % len(nodes)]))
    scene = Scene(nodes[-1])
    lines = script(scene, levels.boxes(scene, level, 400))[0][-1]["lines"]
    shown = final_gradients(line["parts"] for line in lines)
    assert all(node.grad is NO_GRADIENT for node in nodes)
    nodes[-1].backward()
    assert shown == pytest.approx({v.label: v.grad for v in leaves}, rel=1e-12, abs=1e-14)


def test_a_shared_node_waits_for_all_its_users():
    x = Value(3, label="x")
    s = x + 1
    p, q = s * 2, s.log()
    e = p * q
    mn.label(locals())
    steps = steps_of(e)
    assert [step["phase"] for step in steps] == [
        "start",
        *["forward"] * 4,
        *["backward"] * 5,
        "done",
    ]
    assert steps[1]["lines"] == [["s", "= x + 1", "= 3 + 1 = 4"]]
    (first,), (second,) = steps[7]["lines"], steps[8]["lines"]
    assert first[:3] == ["∂e/∂s += ∂e/∂q × ∂q/∂s", "= ∂e/∂q × (1/s)", "= 8 × 0.25 = 2"]
    assert second[3] == "adds up: 2 + 2.773 = 4.773 (part 2 of 2)"
    assert "of s is complete" in steps[9]["title"] and "its 2 uses" in steps[9]["title"]


def test_a_branch_not_taken_passes_nothing_and_warns_no_more():
    x = Value(-1, label="x")
    with pytest.warns(RuntimeWarning):
        e = mn.where(x > 0, x.sqrt(), 0)
    assert final_gradients(steps_of(e)[-1]["lines"]) == {"x": 0}


def test_gradients_already_held_are_neither_shown_nor_changed():
    x = Value(3, label="x")
    x.grad = 123.0
    page, steps = mn.stepper(x * x).html, steps_of(x * x)
    assert final_gradients(steps[-1]["lines"]) == {"x": 6} and x.grad == 123
    assert ">123<" not in page


def test_refusals(tmp_path):
    x = Value(1)
    with pytest.raises(TypeError, match="one Value"):
        mn.stepper([x, x])
    with pytest.raises(ValueError, match="at most 400.*smaller graph"):
        mn.stepper(mn.MLP(20, [20, 1])([0] * 20), "op")
    with pytest.raises(ValueError, match="at most 400.*smaller graph"):
        mn.stepper(mn.MLP(784, [128, 1])([0] * 784))
    with pytest.raises(ValueError, match="'neuron'.*got 'layer'"):
        mn.stepper(x, "layer")
    with pytest.raises(ValueError, match="no neurons"):
        mn.stepper(x, "neuron")
    with pytest.raises(mn.TraceError, match="primitive"):
        mn.stepper(Value(2, (x,), "double") + 1)
    with pytest.raises(ValueError, match="html"):
        mn.stepper(x).save(tmp_path / "steps.png")


def test_lines_read_as_a_teacher_would_write_them():
    a = Value(3, label="a")
    (line,) = steps_of(a * a)[-2]["lines"]
    assert line[1:] == ["= ∂e/∂e × (2*a)", "= 1 × 6 = 6", ""]
    assert steps_of(Value(1.00001) - Value(1))[1]["lines"][0][2] == "= 1.00001 - 1 = 1e-5"
    with pytest.warns(RuntimeWarning):
        e = Value(-1).log()
    assert steps_of(e)[1]["lines"][0][2] == "= log(-1) = nan"


def test_the_level_is_that_of_draw_or_finer():
    roots = [textbook(), *(squared_error(widths)[1] for widths in ([2, 1], [4, 4, 1]))]
    assert [mn.stepper(e).level for e in roots] == ["named", "op", "neuron"]
    assert [mn.draw(e).level for e in roots] == ["named", "neuron", "neuron"]
    assert mn.stepper(squared_error([30, 1])[1]).level == "neuron"  # where draw shows layers


@pytest.mark.parametrize("activation", ["relu", None, lambda z: z * z.sigmoid()])
@pytest.mark.parametrize("output", [None, "softmax"])
def test_by_neuron_each_weight_gets_its_gradient_over_all_rows(activation, output):
    model = mn.MLP(2, [3, 2], activation, output, seed=0)
    e = model([0.5, -1])[0] * model([2, 1])[1] + model.parameters()[0] ** 2
    steps = steps_of(e, "neuron")
    shown = final_gradients(steps[-1]["lines"])
    e.backward()
    assert all(shown[p.label] == pytest.approx(p.grad) for p in model.parameters())
    assert [line[0] for line in steps[1]["lines"]] == ["z1_1", "a1_1"][: 1 + bool(activation)]


def test_a_relu_that_is_off_and_a_long_constant():
    steps = steps_of((Value(-1, label="x") / 3**0.5).relu())
    assert steps[1]["lines"][0][1:] == ["= x/1.732", "= (-1)/1.732 = -0.5774"]
    assert "It is off" in steps[2]["title"] and steps[4]["lines"][0][1] == "= ∂e/∂e × (v1 > 0)"


SCORES = [1.0, 2.0, 0.5]
CHANCES = [math.exp(x) / sum(map(math.exp, SCORES)) for x in SCORES]


@pytest.mark.parametrize("level", ["op", "named"])
@pytest.mark.parametrize(
    "loss",
    [
        lambda z: -mn.log(mn.softmax(z)[0]),
        lambda z: mn.logsumexp(z) - z[0],
        lambda z: mn.losses.SparseCategoricalCrossentropy(from_logits=True)(0, z),
        lambda z: mn.losses.CategoricalCrossentropy()([1, 0, 0], mn.softmax(z)),
    ],
)
def test_a_softmax_is_the_textbooks_and_ends_in_p_minus_1(loss, level):
    steps = steps_of(loss(mn.array(SCORES, "z")), level)
    assert len(steps) <= 13 and not re.search("max|detach|inf| else ", json.dumps(steps))
    assert steps[1]["lines"][0][:2] == ["p_0", "= exp(z_0)/(exp(z_0) + exp(z_1) + exp(z_2))"]
    expected = {"z_0 = p_0 - 1": CHANCES[0] - 1, "z_1 = p_1": CHANCES[1], "z_2 = p_2": CHANCES[2]}
    assert final_gradients(steps[-1]["lines"]) == pytest.approx(expected)


@pytest.mark.parametrize("level", ["op", "named", "neuron"])
def test_a_softmax_layer_ends_in_its_own_names(level):
    model = mn.MLP(2, [3], output="softmax", seed=0)
    e = -mn.log(model([1, 2])[1])
    steps = steps_of(e, level)
    notes = [line[3] for step in steps for line in step["lines"] if line[3:] and "so" in line[3]]
    assert notes == ["so ∂e/∂z1_1 = a1_1", "so ∂e/∂z2_1 = a2_1 - 1", "so ∂e/∂z3_1 = a3_1"]
    shown = final_gradients(steps[-1]["lines"])
    e.backward()
    assert all(shown[p.label] == pytest.approx(p.grad) for p in model.parameters())


def test_where_the_shift_is_needed_its_detach_is_printed():
    steps = steps_of(mn.logsumexp(mn.array([1000, 1001], "z")))
    assert any(line[1].startswith("= detach(") for step in steps[1:9] for line in step["lines"])


def test_the_gradient_stops_at_a_relu_that_is_off():
    title = steps_of(Value(-1, label="x").relu() + 1)[-2]["title"]
    assert title == "The gradient stops here: v1 is off, so it has a local derivative of 0."
    assert "passed back" in steps_of(Value(1, label="x").relu() + 1)[-2]["title"]


@pytest.mark.parametrize("show", [mn.stepper, mn.draw])
def test_named_needs_names(show):
    e = Value(2) * Value(3)
    e.label = "loss"
    with pytest.raises(ValueError, match=r"mn\.label"):
        show(e, "named")


def test_a_direct_part_is_marked_and_no_line_is_circular():
    w = Value(0.5)
    a = mn.sigmoid(2 * w)
    e = (1 - a) ** 2 + 0.1 * w**2
    mn.label(locals())
    heads = [line[0] for step in steps_of(e, "named")[-3:-1] for line in step["lines"]]
    assert heads == ["∂e/∂a", "∂e/∂w += ∂e/∂e × ∂e/∂w (direct)", "∂e/∂w += ∂e/∂a × ∂a/∂w"]


@pytest.mark.parametrize(
    ("f", "z", "shown"),
    [
        (mn.sigmoid, 12, "0.9999939"),
        (mn.sigmoid, 20, "1-2.1e-9"),
        (mn.tanh, -10, "-1+4.1e-9"),
        (mn.sigmoid, 50, "1"),
    ],
)
def test_a_saturated_unit_shows_its_gap_to_1(f, z, shown):
    a = f(Value(z, label="z"))
    step = steps_of(a)[1]
    assert step["lines"][0][2].endswith(f" = {shown}") and [*step["data"].values()] == [shown]
    assert f">{shown}<" in mn.draw(a).source
