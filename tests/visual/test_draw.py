"""What a picture says. test_rendering.py covers files, escaping and Graphviz itself."""

import re
from inspect import signature

import numpy as np
import pytest
from support.pictures import SVG, cards, chain, groups, outline, squared_error, texts

import micrograd_nn as mn
from micrograd_nn import Value, keras, ops
from micrograd_nn.derivation.text import figure
from micrograd_nn.visual.cards import KINDS
from micrograd_nn.visual.colours import ALARM, MARKER


def test_cards_show_name_operation_data_and_gradient():
    a, b = Value(2, label="a"), Value(8, label="b")
    c = b - a
    c.label = "c"
    e = 3 / c
    e.backward()
    shown = cards(mn.draw(e))
    assert shown["a"] == ["data", "2", "grad", "0.08333"]
    assert shown["c"] == ["b - a", "data", "6", "grad", "-0.08333"]
    assert shown["e"] == ["3/c", "data", "0.5", "grad", "1"]
    assert shown["3"] == []


def test_a_constant_is_not_rounded_to_another_number():
    assert cards(mn.draw(chain(1)))["e"][0] == "start*0.99999"


def test_constants_inputs_parameters_and_results_look_different():
    picture = mn.draw(Value(2, label="w") * Value(3, label="x") + 7)
    looks = [outline(picture, name) for name in ("w", "x", "7", "e")]
    assert len({(o.get("fill"), o.get("stroke-dasharray")) for o in looks}) == 4


def test_b_is_a_bias_only_beside_a_weight():
    a, b, w = (Value(1, label=name) for name in "abw")
    alone, beside = mn.draw(a + b), mn.draw(w * a + b)
    assert outline(alone, "b").get("fill") == outline(alone, "a").get("fill")
    assert outline(beside, "b").get("fill") == outline(beside, "w").get("fill")


@pytest.mark.parametrize("level", ["op", "neuron", "layer"])
def test_gradients_are_unknown_until_backward(level):
    _, loss = squared_error([2, 1])
    before = mn.draw(loss, level)
    assert cards(before)["loss"][-1] == "?" and "not computed" in before.source
    loss.backward()
    assert "?" not in mn.draw(loss, level).source


def test_a_leaf_that_only_zeros_reach_has_gradient_zero():
    e = (Value(-1, label="w") * 2).relu()
    e.backward()
    assert cards(mn.draw(e))["w"][-1] == "0"


def test_a_weight_that_has_since_moved_shows_as_it_was_used():
    model, loss = squared_error([2, 1])
    w = model.layers[0].neurons[0].w[0]
    used, w.data = w.data, 77
    for level in "op", "neuron":
        assert figure(used) in cards(mn.draw(loss, level))["w11_1"]


def test_dot_is_spelled_out_and_boxed_by_neuron_and_layer():
    model, loss = squared_error([2, 1], activation="tanh")
    loss.backward()
    picture, neuron = mn.draw(loss, "op"), model.layers[0].neurons[1]
    product = ["data", figure(neuron.w[1].data * -1.0), "grad", figure(neuron.b.grad)]
    assert cards(picture)["w22_1*x2"] == product
    titles = sorted(texts(g)[0] for g in groups(picture, "cluster"))
    assert titles == ["layer 1", "layer 2", "neuron 1", "neuron 1", "neuron 2"]


def test_neurons_show_this_pass():
    model, loss = squared_error([3, 1], activation="tanh")
    loss.backward()
    shown, neuron = cards(mn.draw(loss, "neuron")), model.layers[0].neurons[2]
    z = 0.5 * neuron.w[0].data - neuron.w[1].data
    grad = neuron.b.grad / (1 - np.tanh(z) ** 2)
    assert shown["a3_1"] == [f"z {figure(z)}", f"a {figure(np.tanh(z))}", f"grad {figure(grad)}"]
    for p in model.parameters():
        assert shown[p.label] == [figure(p.data), "grad", figure(p.grad)]


def test_many_passes_are_drawn_once_and_say_so():
    model = mn.MLP(2, [3, 1], seed=0)
    picture = mn.draw(sum(model([i, 1]) for i in range(40)))
    assert picture.level == "neuron" and "last of 40 passes" in picture.source
    assert cards(picture)["x1"][1] == "39"


def test_layers_show_counts_and_ranges():
    model, loss = squared_error([30, 1])
    loss.backward()
    shown, grads = cards(mn.draw(loss))["layer 1"], [p.grad for p in model.layers[0].parameters()]
    off = sum(a.data == 0 for a in model.layers[0]([0.5, -1.0]))
    assert shown[:2] == [f"30 neurons, relu ({off} off)", "90 parameters"]
    assert shown[-2:] == [figure(min(grads)), figure(max(grads))]


def test_raw_inputs_show_before_a_normalization():
    scale = mn.Normalization()
    scale.adapt([[100, 1], [300, 3]])
    model = mn.Sequential([scale, mn.Dense(2, "tanh", name="hidden")], seed=0)
    shown = cards(mn.draw(model([250, 2]), "neuron"))
    assert shown["x1"][1] == "250" and shown["hidden"] == ["tanh"]


def recurrent():
    cell, state = mn.Layer(3, 2, activation="tanh", seed=0), [0, 0]
    for step in range(3):
        state = cell([step, *state])
    return state[0] + state[1]


def loose_neurons():
    row = [Value(1), Value(2)]
    return mn.Neuron(3, seed=9)([mn.Neuron(2, seed=i)(row) for i in range(3)])


def softmax_and_swish():
    return mn.MLP(2, [2, 3], lambda z: z * z.sigmoid(), "softmax", seed=0)([1, 2])


def two_networks():
    return mn.MLP(2, [2, 1], seed=1)(mn.MLP(1, [3, 2], seed=0)(0.5))


@pytest.mark.parametrize("rankdir", ["LR", "TB", "RL", "BT"])
@pytest.mark.parametrize(
    ("build", "circles"),
    [(recurrent, 2), (loose_neurons, 4), (softmax_and_swish, 5), (two_networks, 8)],
)
def test_each_neuron_of_an_unusual_network_gets_its_own_place(build, circles, rankdir):
    nodes = groups(mn.draw(build(), "neuron", rankdir=rankdir), "node")
    found = [e for g in nodes for e in g.iter(f"{SVG}ellipse")]
    assert len({(e.get("cx"), e.get("cy")) for e in found}) == len(found) == circles
    for level in "op", "layer":
        assert cards(mn.draw(build(), level, rankdir=rankdir))


def test_several_roots():
    x = Value(2, label="x")
    p, q = x * 3, x + 4
    p.label, q.label = "p", "q"
    for roots in [p, q], (p, q, p), np.array([[p], [q]]), (v for v in (p, q)):
        assert set(cards(mn.draw(roots))) == {"x", "p", "q", "3", "4"}


def test_highlight_puts_local_derivatives_on_the_paths_only():
    w, x = Value(2, label="w"), Value(5, label="x")
    e = (w * x).sin() + w**3 + x * 7
    for wanted in w, "w":
        edges = groups(mn.draw(e, highlight=wanted), "edge")
        slopes = sorted(text for edge in edges for text in texts(edge))
        assert slopes == sorted(["5", figure(np.cos(10)), "12", "1", "1", "1"])


def test_slopes_along_one_path_through_a_network_multiply_to_the_gradient():
    model, loss = squared_error([2, 1], activation="tanh")
    loss.backward()
    w = model.layers[0].neurons[1].w[0]
    edges = groups(mn.draw(loss, "op", w), "edge")
    assert np.prod([float(t) for e in edges for t in texts(e)]) == pytest.approx(w.grad, rel=2e-3)
    assert mn.draw(loss, "neuron", w).source.count(MARKER) == 2  # tanh's slope, and w21_2
    assert mn.draw(loss, "layer", w).source != mn.draw(loss, "layer").source


@pytest.mark.parametrize("level", ["op", "neuron", "layer"])
def test_the_first_nan_stands_out(level):
    with pytest.warns(RuntimeWarning):
        _, loss = squared_error([1, 1], x=(-1.0,), activation=mn.log)
    source = mn.draw(loss, level).source
    assert source.count(ALARM) == 1 and "First nan: the data of a1_1, made by log" in source


def test_the_first_bad_gradient_stands_out_when_all_data_are_finite():
    x = Value(0, label="x")
    y = x * 2
    y.label = "y"
    with pytest.warns(RuntimeWarning):
        (e := y.sqrt()).backward()
    picture = mn.draw(e, highlight=x)
    assert outline(picture, "y").get("stroke") == ALARM
    assert "First inf: the gradient of y" in picture.source


@pytest.mark.parametrize("level", ["op", "neuron", "layer"])
def test_the_layout_does_not_depend_on_the_numbers(level):
    def places(x, seed, backward):
        _, loss = squared_error([3, 1], x, seed, activation="tanh")
        if backward:
            loss.backward()
        outlines = [g[1] for g in groups(mn.draw(loss, level), "node")]
        return [[o.get(key) for key in ("points", "d", "cx", "cy", "x", "y")] for o in outlines]

    first = places((1.0, 0.0), 0, False)
    assert all(map(any, first)) and first == places((-0.000123456, -31234.5), 1, True)


def test_auto_takes_the_finest_legible_level():
    levels = [
        mn.draw(squared_error(widths)[1]).level for widths in ([1], [3, 1], [16, 16, 1], [64, 1])
    ]
    assert levels == ["op", "neuron", "neuron", "layer"]


def test_a_large_plain_graph_shows_the_part_nearest_the_root():
    picture = mn.draw(chain(100_000))
    shown = [name for name, lines in cards(picture).items() if lines]
    assert "e" in shown and "start" not in shown
    assert f"{100_001 - len(shown):,} more are left out" in picture.source


def test_a_huge_dot_and_many_roots_stay_small():
    xs = [Value(i) for i in range(5000)]
    for root in mn.dot(xs, xs), [x * 2 for x in xs]:
        picture = mn.draw(root)
        assert len(groups(picture, "node")) < 50 and "left out" in picture.source


def test_levels_that_are_too_large_are_refused():
    with pytest.raises(ValueError, match='5,001 nodes.*level="auto"'):
        mn.draw(chain(5000), "op")
    _, loss = squared_error([100, 100, 1])
    with pytest.raises(ValueError, match=r'[\d,]+ nodes.*level="neuron" or level="layer"'):
        mn.draw(loss, "op")
    with pytest.raises(ValueError, match='10,300 weights.*level="layer"'):
        mn.draw(loss, "neuron")
    x = y = Value(1.0)
    for _ in range(400):
        y = y + x
    with pytest.raises(ValueError, match="long edges"):
        mn.draw(y, "op")


def test_a_hand_made_node_is_drawn_but_has_no_slopes():
    x = Value(2, label="x")
    out = Value(4, (x,), "square")
    out._backward = lambda: None
    assert cards(mn.draw(out))["e"][0] == "square(x)"
    with pytest.raises(mn.TraceError, match="primitive"):
        mn.draw(out, highlight=x)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda e: mn.draw(3.0), TypeError, "got 3.0"),
        (lambda e: mn.draw([]), TypeError, "list of Values"),
        (lambda e: mn.draw(mn.MLP(1, [1])), TypeError, r"model\(x\)"),
        (lambda e: mn.draw(e, "ops"), ValueError, "'op'.*got 'ops'"),
        (lambda e: mn.draw(e, "neuron"), ValueError, "no neurons"),
        (lambda e: mn.draw(e, "layer"), ValueError, "no neurons"),
        (lambda e: mn.draw(e, rankdir="up"), ValueError, "LR.*got 'up'"),
        (lambda e: mn.draw(e, highlight=Value(1)), ValueError, "not computed from"),
        (lambda e: mn.draw(e, highlight="q"), ValueError, "'q'"),
        (lambda e: mn.draw(e, highlight=2), TypeError, "Value or its name"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call(chain(2))


def test_the_shift_inside_logsumexp_is_not_a_path():
    z = Value(0, label="z")
    edges = groups(mn.draw(mn.logsumexp([z, Value(0)]), highlight=z), "edge")
    assert sorted(text for edge in edges for text in texts(edge)) == ["0.5"]  # its probability


def test_a_value_that_is_only_compared_has_no_path():
    x = Value(2, label="x")
    picture = mn.draw(chain(200) * (x > 0), highlight=x)
    assert "No gradient can reach x" in picture.source and len(groups(picture, "node")) > 8


@pytest.mark.parametrize("c", [-1, 1])
def test_draw_and_explain_agree_on_where_a_gradient_passes(c):
    x = Value(2, label="x")
    e = mn.where(Value(c, label="c") > 0, x * x, 3) + 1
    picture = mn.draw(e, highlight=x)
    slopes = sorted(text for edge in groups(picture, "edge") for text in texts(edge))
    assert slopes == (["1", "1", "4"] if c > 0 else [])
    assert ("No gradient" in picture.source) == ("not taken" in str(mn.explain(e, x))) == (c < 0)


@pytest.mark.parametrize("op", ops.TABLE.values(), ids=list(ops.TABLE))
def test_each_row_of_the_table_is_drawn_with_its_slope(op):
    count = 3 if op in (ops.dot, ops.chain) else len(signature(op.partials).parameters) - 1
    x = Value(min(max(op.domain[0] + 0.5, 0.5), op.domain[1]), label="x")
    e = op(x, *[0.25] * (count - 1)) * 1
    e.backward()
    slopes = re.findall(f'{MARKER}"[^>]*>(?:<font[^>]*>)?([^<]+)', mn.draw(e, highlight=x).source)
    assert np.prod([float(s) for s in slopes] or 0) == pytest.approx(x.grad, rel=1e-3)


@pytest.mark.parametrize("level", ["op", "named", "neuron", "layer"])
def test_a_model_with_an_embedding_dropout_and_no_biases(level):
    layers = [keras.layers.Embedding(5, 2), keras.layers.Flatten(), keras.layers.Dropout(0.5)]
    layers += [keras.layers.Dense(2, use_bias=False), keras.layers.Activation("tanh")]
    model = keras.Sequential([keras.Input((2,)), *layers, keras.layers.Dense(1, use_bias=False)])
    (e := model([Value(3), Value(0)]) ** 2).backward()
    picture = mn.draw(e, level)
    shown = cards(picture)
    assert "b1_1" not in shown and "e1_0" not in shown
    if level == "layer":
        assert "4 parameters" in shown and any("8 parameters" in lines for lines in shown.values())
    else:
        assert shown["e3_1"][-1] == figure(layers[0].table[3][1].grad)
        assert outline(picture, "e3_1").get("fill") == KINDS["parameter"]["fillcolor"]
        assert f"= {layers[0].table[3][1].grad!r}"[:12] in mn.stepper(e, level).html


def test_a_gradient_that_is_left_over_from_another_graph_gets_a_caption():
    w = Value(2.0, label="w")
    (3 * w).backward()
    assert "w.grad is 3, which is left over" in mn.draw(w * w).source
    w.grad = 0
    assert "left over" not in mn.draw(w * w).source


def test_other_ways_to_write_a_file_point_to_save():
    with pytest.raises(ValueError, match=r"\.save\(path\)"):
        mn.draw(Value(1.0), "graph.png")
    with pytest.raises(AttributeError, match=r"\.save\("):
        mn.draw(Value(1.0)).render("graph")
