"""Generated code is run and compared with the engine; odd labels stay text in every output."""

import inspect
import math
import re
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.lib.pretty import pretty
from matplotlib.mathtext import MathTextParser
from support.derivations import hidden_layer, labelled

import micrograd_nn as mn
from micrograd_nn import Value, ops
from micrograd_nn.testing import expressions

EDGES = [0.0, 1.0, -1.0, -2.5, 3.0, 1e3, -1e3, 1e200, math.inf, -math.inf, math.nan]
LABELS = [
    *["a|b", "x y", "lambda", "exp", "θ", "权重", r"\nabla", "50%", "it's", '"', "a\nb", "a_b"],
    *["math", "chain", "float", "abs", "inf", "dedw", "e", "forward_backward", "__debug__", "_"],
    *["µ", "μ", "1st", "x²", "}{", "$#&^~", "a__b", "\0", "'''+1/0+'''", "=1/0,x", r"\input{x}"],
]


def compiled(e):
    scope = {}
    exec(mn.to_python(e), scope)
    return scope["forward_backward"]


def expected(e):
    return pytest.approx({"e": e.data} | mn.gradients(e), rel=1e-9, abs=1e-11, nan_ok=True)


def test_the_hidden_layer_is_readable_and_needs_only_the_standard_library():
    e = hidden_layer()["e"]
    source = mn.to_python(e)
    assert "    Z1_2 = w11_2*a1_1 + w21_2*a2_1 + b1_2\n" in source
    assert "    dedZ1_1 = chain(deda1_1, a1_1*(1 - a1_1))\n" in source
    script = source + "\nprint(forward_backward(x=0.7))"
    run = subprocess.run([sys.executable, "-I", "-S", "-c", script], capture_output=True, text=True)
    assert eval(run.stdout) == expected(e)


@given(expressions(), st.integers(0, 2**60), st.data())
def test_random_programs_at_new_inputs(program, mask, data):
    function = compiled(labelled(program, program.inputs, mask)[0])
    point = st.sampled_from([0.0, 1.0]) | st.integers(-300, 300).map(lambda n: n / 100)
    for _ in range(3):
        xs = [data.draw(point) for _ in program.inputs]
        results = function(**{f"x{i}": x for i, x in enumerate(xs)})
        assert results == expected(labelled(program, xs, mask)[0])


@pytest.mark.parametrize("op", ops.TABLE.values(), ids=ops.TABLE)
def test_each_row_at_kinks_and_outside_its_domain(op):
    arity = 3 if op in (ops.dot, ops.chain) else op.partials.__code__.co_argcount - 1

    def build(xs):
        return op(*(Value(x, label=name) for name, x in zip("abc", xs, strict=False))) * -3

    with np.errstate(all="ignore"):
        function = compiled(build([0.5] * arity))
        for xs in product(EDGES, repeat=arity):
            assert function(*xs) == expected(build(xs)), xs


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.relu().sqrt(),
        lambda x: mn.where(x > 0, x.sqrt(), 0),
        lambda x: x**0 + x**1.5 + x**-1,
        lambda x: (-2) ** x + 0**x,
        lambda x: x / 0 + x * 0,
        lambda x: x / (x - x),
        lambda x: mn.minimum(x, math.inf) - mn.maximum(-math.inf, -x),
        lambda x: mn.logsumexp([x, 2 * x, 1]),
        lambda x: mn.grad(lambda t: t.relu() ** 3 * t.tanh())(x),
        mn.primitive("atan", math.atan, lambda out, x: (1 / (1 + x * x),)),
        mn.primitive("a b", lambda x: x * mn.sigmoid(x) - 1, lambda out, x: (mn.cos(x),)),
    ],
)
def test_awkward_programs(f):
    with np.errstate(all="ignore"):
        function = compiled(f(Value(0.5, label="x")))
        for x in EDGES[:7]:
            assert function(x=x) == expected(f(Value(x, label="x"))), x


def test_a_detached_number_is_fixed_and_says_so():
    x = Value(3, label="x")
    e = x * x.detach()
    assert "detached" in mn.to_python(e)
    assert compiled(e)(x=5) == {"e": 15, "dedx": 3}


def test_deep_and_wide_graphs_compile():
    x = h = Value(0.5, label="x")
    for _ in range(1500):
        h = h.sin() + 0.001
    e = mn.dot([h] * 4000, range(4000))
    assert compiled(e)(x=x.data) == expected(e)


def newton(x):
    root = x
    for _ in range(40):
        root = (root + x / root) / 2
    return root


@pytest.mark.parametrize(
    ("forward", "partials"),
    [
        (lambda x: math.erf(x) / 2, lambda out, x: (x,)),
        (lambda x: x * x, lambda out, x: (2 * x if x > 0 else 0,)),
        (newton, lambda out, x: (0.5 / out,)),
        (mn.sqrt, lambda out, x: (0.5 / newton(x),)),
    ],
)
def test_a_primitive_that_cannot_be_written_out_is_refused(forward, partials):
    with pytest.raises(mn.TraceError, match="primitive 'mine'"):
        mn.to_python(mn.primitive("mine", forward, partials)(Value(2, label="x")))


def with_labels(first, second, inner, at=(0.5, 1.5)):
    a, b = Value(at[0], label=first), Value(at[1], label=second)
    z = (a * b).exp() + (a > b) + abs(b)
    z.label = inner
    return mn.minimum(z * a, math.inf) + (a - 9).relu(), a


def assert_labels_stay_text(*labels):
    e, a = with_labels(*labels)
    function = compiled(e)
    assert len(inspect.signature(function).parameters) == 2
    moved = with_labels(*labels, at=(2.0, -1.0))[0]
    results = function(2.0, -1.0)
    assert results.pop("out" if "e" in labels else "e") == pytest.approx(moved.data)
    assert results == pytest.approx(mn.gradients(moved))
    plain = mn.explain(*with_labels("a", "b", "z"))
    assert str(mn.explain(e, a)).count("\n") >= str(plain).count("\n")
    latex = mn.explain(e, a).latex()
    bare = re.sub(r"\\[^a-zA-Z]", "", latex)
    assert not re.search("[%#$~]", bare)
    assert all(line.count("{") == line.count("}") for line in bare.splitlines())
    assert all(line.count("&") == 1 for line in bare.splitlines()[1:-1])
    return latex


@pytest.mark.parametrize("label", LABELS)
def test_odd_labels(label):
    latex = assert_labels_stay_text(label, "w", label)
    assert r"\input" not in latex
    if label not in ("权重", "$#&^~"):  # matplotlib has no Chinese and no \&
        first_line = latex.splitlines()[1].replace("&=", "=").removesuffix(r"\\")
        MathTextParser("path").parse(f"${first_line}$")


@given(*[st.text(min_size=1, max_size=5) | st.sampled_from(LABELS)] * 3)
def test_any_labels(first, second, inner):
    assert_labels_stay_text(first, second, inner)


def test_a_label_that_is_an_identifier_is_the_arguments_name():
    e, _ = with_labels("exp", "lambda", "z")
    assert list(inspect.signature(compiled(e)).parameters) == ["exp", "lambda_"]


def test_a_power_in_latex_takes_the_whole_label():
    x = Value(2, label="x y")
    assert r"3 \cdot {\left(x\ y\right)}^{2} = 12" in mn.explain(x**3, x).latex()


def test_latex():
    x = Value(4, label="w1_2")
    explanation = mn.explain(x.sqrt() / 1e7, x)
    assert r"\frac{\partial e}{\partial w_{1,2}} &= " in explanation.latex()
    assert r"\sqrt{w_{1,2}}} = 2.5 \times 10^{-8}" in explanation.latex()
    assert explanation._repr_latex_() == f"$$\n{explanation.latex()}\n$$"


def test_a_notebook_shows_the_source_as_it_prints():
    source = mn.to_python(Value(2, label="x") ** 2)
    assert isinstance(source, str) and pretty(source) == repr(source) == f"{source}"


def test_a_node_with_given_gradients_is_explained_but_not_written_out():
    x, y = Value(2, label="x"), Value(3, label="y")
    e = Value(6.0, (x, y), (3.0, 2.0)) * x
    assert str(mn.explain(e, x)) == "dedx = 3*x + f(x, y) = 12"
    assert "f(x, y)" in mn.draw(e).source and "f(2, 3) = 6" in mn.stepper(e).html
    assert mn.draw(Value(1.0, (2.0,), (1.0,)) * x).level == "op"  # a child may be a plain number
    with pytest.raises(mn.TraceError, match="local_gradients"):
        mn.to_python(e)
