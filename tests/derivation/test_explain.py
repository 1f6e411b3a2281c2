"""Names, gradients and explanations. Printed formulas are run as Python and compared."""

import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.derivations import FUNCTIONS, hidden_layer, labelled

import micrograd_nn as mn
from micrograd_nn import Value, ops
from micrograd_nn.derivation.names import labels_of, names
from micrograd_nn.derivation.rules import local_terms
from micrograd_nn.derivation.softmax import Textbook
from micrograd_nn.derivation.text import Text
from micrograd_nn.engine import NO_GRADIENT, history
from micrograd_nn.testing import expressions


def equations(explanation):
    text = re.sub(r"\n +([+-]) ", r" \1 ", str(explanation))
    return [
        [side.strip() for side in line.split(" = ")]
        for line in text.splitlines()
        if re.match(r" *\w+ += ", line) and not line.endswith(".")
    ]


def assert_each_formula_gives_its_number(e, explanation):
    labels = labels_of(history(e))
    names = Textbook(history(e), {*labels, e}).names(labels)
    scope = FUNCTIONS | {name: node.data for node, name in names.items()}
    rows = equations(explanation)
    assert rows
    if "and so on" not in str(explanation):  # every name is the user's, or else it is defined
        used = set(re.findall(r"\w+", " ".join(row[1] for row in rows))) & set(names.values())
        assert used <= {*map(names.get, labels), names[e], *(row[0] for row in rows)}
    printed = {row[0]: float(row[-1]) for row in rows if row[0][0] == "d" and is_number(row[-1])}
    for left, formula, *number in rows:
        expected = float(number[0]) if number else (scope | printed)[left]
        # Sums of printed numbers are only as exact as the six digits of their terms.
        terms = [formula] if "(" in formula else re.split(" [+-] ", formula)
        size = sum(abs(eval(term, scope | printed)) for term in terms)
        assert eval(formula, scope | printed) == pytest.approx(expected, abs=5e-5 * size + 1e-12)


def is_number(text):
    return re.fullmatch(r"-?[\d.]+(e[+-]\d+)?", text)


def test_label_names_variables_and_the_insides_of_containers():
    a, kept = Value(1), Value(2, label="mine")
    w = [Value(3), Value(4)]
    scope = {"both": [a, kept], "_": a, "a": a, "kept": kept, "w": w, "wi": w[-1]}
    scope |= {"W": np.array([[Value(5)]]), "p": {"b": (Value(6),)}, "loop": []}
    scope["loop"].append(scope["loop"])
    mn.label(scope)
    nodes = [a, kept, *w, scope["W"][0, 0], scope["p"]["b"][0]]
    assert [node.label for node in nodes] == ["a", "mine", "w_0", "w_1", "W_0_0", "p_b_0"]


def test_label_needs_a_namespace():
    with pytest.raises(TypeError, match=r"locals\(\)"):
        mn.label(Value(1))


@given(st.lists(st.sampled_from(["", "a", "a_r2", "v1", "v2", "e", "out"]), min_size=1))
def test_names_are_distinct_and_keep_unique_labels(labels):
    nodes = [Value(1, label=label) for label in labels]
    found = names(nodes)
    assert len(set(found.values())) == len(nodes) and all(found.values())
    assert all(found[x] == x.label for x in nodes if x.label and labels.count(x.label) == 1)


def test_one_network_on_two_rows_has_a_gradient_for_each_row():
    model = mn.MLP(1, [1])
    slopes = mn.gradients(2 * model([1.0]) + 3 * model([5.0]))
    assert (slopes["dedz1_1"], slopes["dedz1_1_r2"], slopes["dedw11_1"]) == (2, 3, 17)


def test_reading_a_graph_leaves_grad_alone():
    x = Value(3, label="x")
    x.grad = 100.0
    e = x * x
    assert mn.gradients(e) == {"dedx": 6}
    assert mn.explain(e, x).value == 6
    assert not mn.check_derivation(e, {"dedx": 1})
    assert x.grad == 100 and e.grad is NO_GRADIENT


def test_the_hidden_layer_reads_as_a_teacher_would_write_it():
    scope = hidden_layer()
    rows = equations(mn.explain(scope["e"], "w11_1"))
    assert [row[:2] for row in rows[:6]] == [
        ["dedw11_1", "deda1_2 * da1_2dZ1_2 * dZ1_2da1_1 * da1_1dZ1_1 * dZ1_1dw11_1"],
        ["deda1_2", "-2*(y - a1_2)"],
        ["da1_2dZ1_2", "a1_2*(1 - a1_2)"],
        ["dZ1_2da1_1", "w11_2"],
        ["da1_1dZ1_1", "a1_1*(1 - a1_1)"],
        ["dZ1_1dw11_1", "x"],
    ]
    assert equations(mn.explain(scope["e"], "x"))[0][1].count(" + ") == 1


@pytest.mark.parametrize(
    ("f", "formula"),
    [
        (lambda x, y: x * x + 0, "2*x"),
        (lambda x, y: 1 - (0 - x * 1) * y, "y"),
        (lambda x, y: x**3 / 3, "x**2"),
        (lambda x, y: x / 3 * y, "y/3"),
        (lambda x, y: 0.1 * (3 * x) * y, "0.3*y"),
        (lambda x, y: y / x + 1, "-y/x**2"),
        (lambda x, y: x**y + 1, "y*x**(y - 1)"),
        (lambda x, y: 2**x + 1, "2**x*log(2)"),
        (lambda x, y: (y - -x).cos(), "-sin(y + x)"),
        (lambda x, y: mn.dot([x, y], [y, x], x), "2*y + 1"),
        (lambda x, y: mn.where(x > y, x, 3 * x), "3*(1 - (x > y))"),
    ],
)
def test_formulas_are_tidy(f, formula):
    x, y = Value(1.5, label="x"), Value(2.5, label="y")
    assert equations(mn.explain(f(x, y), x))[0][1] == formula


@pytest.mark.parametrize("op", ops.TABLE.values(), ids=ops.TABLE)
def test_each_row_has_local_formulas(op):
    arity = 3 if op in (ops.dot, ops.chain) else op.partials.__code__.co_argcount - 1
    numbers = dict(zip("abc"[:arity], [max(op.domain[0], 0) + 0.7, 1.3, 0.4], strict=False))
    inputs = {Value(number): name for name, number in numbers.items()}
    node = op(*inputs)
    formulas = map(Text().write, local_terms(node, "out", list(numbers)))
    slopes = [
        eval(formula, ops.TABLE | FUNCTIONS | numbers | {"out": node.data}) for formula in formulas
    ]
    assert slopes == pytest.approx(op.partials(node.data, *numbers.values()))


@given(expressions(), st.integers(0, 2**60))
def test_random_graphs(program, mask):
    e, leaves = labelled(program, program.inputs, mask)
    explanations = [mn.explain(e, leaf) for leaf in leaves]
    e.backward()
    for leaf, explanation in zip(leaves, explanations, strict=True):
        assert explanation.value == leaf.grad
        assert_each_formula_gives_its_number(e, explanation)
        for _, formula, *_ in equations(explanation):
            assert not re.search(
                r"\*1(?![\d.e])|(?<![\w.*])1\*|\+ 0(?![\d.])|[+-] \(?-\w+\)?$", formula
            )


def test_a_direct_link_is_not_confused_with_the_whole_gradient():
    x = Value(2, label="x")
    a = 3 * x
    a.label = "a"
    assert equations(mn.explain(a * x, x))[0] == ["dedx", "deda * dadx + dedx_direct"]


def test_formulas_use_the_recorded_numbers():
    a, b = Value(2, label="a"), Value(3)
    e = a * b
    b.data = 10
    assert str(mn.explain(e, a)) == "deda = 3"


def diamonds(depth, named):
    x = h = Value(0.5, label="x")
    for _ in range(depth):
        h = h.sin() + h.cos()
        h.label = "h" * named
    return h, x


def wide(size):
    x = Value(0.5, label="x")
    return mn.dot([x] * size, [Value(i, label="w") for i in range(size)]), x


def many_rows(size):
    model = mn.MLP(1, [2, 1], activation="tanh", seed=0)
    return sum(model([i / size]) ** 2 for i in range(size)), model.parameters()[0]


@pytest.mark.parametrize(
    "build", [lambda n: diamonds(n, True), lambda n: diamonds(n, False), wide, many_rows]
)
@pytest.mark.parametrize("size", [60, 2000])
def test_large_graphs_print_little_and_stay_true(build, size):
    e, x = build(size)
    explanation = mn.explain(e, x)
    assert len(str(explanation)) < 8000 and len(explanation.latex()) < 22000
    e.backward()
    assert explanation.value == x.grad
    for name, *_, number in equations(explanation):
        if name == f"d{e.label or 'e'}d{x.label}":
            assert float(number) == pytest.approx(x.grad, rel=1e-5)


def test_a_long_sum_keeps_its_total():
    e, x = wide(50)
    assert_each_formula_gives_its_number(e, mn.explain(e, x))


@pytest.mark.parametrize(
    ("f", "at", "remark"),
    [
        (lambda x: 2 * x.relu(), -1, "relu(x) is off"),
        (lambda x: 2 * x.sigmoid(), 12, "sigmoid(x) is saturated"),
        (lambda x: 2 * x.tanh(), -50, "so no gradient passes"),
        (lambda x: mn.maximum(x, 5), 1, "chose the other side"),
        (lambda x: x * 0 + 1, 1, "\nx is multiplied by 0, so"),
        (lambda x: mn.dot([2, x], [5, Value(0, label="a")]), 1, "x is multiplied by a, which is 0"),
        (lambda x: x**0 + 1, 2, "\nx**0 has derivative 0"),
        (lambda x: 0 / x + 1, 0, "\n0/x is the first nan"),
        (lambda x: mn.where(False, x, 3), 1, "a branch not taken"),
        (lambda x: (x > 0) * 2, 1, "only through a comparison"),
        (lambda x: Value(x.data) * 2, 1, "never used"),
        (lambda x: (x.log() + 1).exp(), -1, "log(x) is the first nan or inf: nan, from -1"),
        (lambda x: x + 1, math.inf, "x is the first nan or inf: inf"),
        (lambda x: x.sqrt() + 1, 0, "sqrt(x) has derivative inf"),
        (lambda x: x.relu().sqrt(), -1, "a factor of 0 cancels"),
    ],
)
def test_remarks(f, at, remark):
    x = Value(at, label="x")
    with np.errstate(all="ignore"):
        e = f(x)
    assert remark in str(mn.explain(e, x))


def test_a_healthy_gradient_has_no_remarks():
    explanation = mn.explain(hidden_layer()["e"], "w11_1")
    assert len(equations(explanation)) == len(str(explanation).splitlines())


def test_cross_entropy_reads_without_its_plumbing():
    z = [Value(x) for x in (0, 3, -2, 1)]
    mn.label({"z": z})
    e = mn.losses.SparseCategoricalCrossentropy(from_logits=True)(Value(3), z)
    explanation = mn.explain(e, z[1])
    assert explanation.value == pytest.approx(0.8390245075)  # e**3 / (1 + e**3 + e**-2 + e)
    assert "other side" not in str(explanation) and "= 0\n" not in str(explanation)
    assert_each_formula_gives_its_number(e, explanation)
    assert "inf" not in str(mn.explain(mn.logsumexp(z[:3]), z[1]))


def test_primitives():
    x = Value(2, label="x")
    atan = mn.primitive("atan", math.atan, lambda out, x: (1 / (1 + x * x),))
    ramp = mn.primitive("ramp", lambda x: max(x, 0), lambda out, x: (1 if x > 0 else 0,))
    assert str(mn.explain(atan(x), x)) == "dedx = 1/(1 + x**2) = 0.2"
    assert str(mn.explain(3 * ramp(x), x)) == "dedx = 3*ramp'(x) = 3"


def test_mistakes_in_the_call_are_explained():
    x = Value(2, label="x1")
    hand_made = Value(4, (x,), "square")
    hand_made._backward = lambda: None
    with pytest.raises(mn.TraceError, match="primitive"):
        mn.explain(hand_made + 1, x)
    with pytest.raises(ValueError, match="'x2'.*x1"):
        mn.explain(x * x, "x2")
    with pytest.raises(TypeError, match="Wrap the number"):
        mn.explain(x * x, 2.0)
    with pytest.raises(TypeError, match="without .data"):
        mn.gradients(4.0)


def test_swapped_arguments_are_pointed_out():
    w = Value(2, label="w")
    e = w * w
    e.label = "e"
    said = "The second argument, e, is computed from the first, w. Give the result first"
    assert said in str(mn.explain(w, e))
