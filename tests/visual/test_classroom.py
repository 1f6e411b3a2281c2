"""Pictures for a slide or a worksheet: named nodes, shapes that fit a screen, and blanks."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from support.pictures import SVG, cards, chain, groups, outline, squared_error, textbook, texts

import micrograd_nn as mn
from micrograd_nn import Value
from micrograd_nn.derivation.text import figure
from micrograd_nn.engine import history
from micrograd_nn.visual.cards import OFF


def size(picture):
    """In points, where the smallest text is 12 high."""
    return [
        float(x) for x in ElementTree.fromstring(picture._repr_svg_()).get("viewBox").split()[2:]
    ]


def test_a_textbook_network_fits_a_slide_with_only_its_own_names():
    e = textbook()
    e.backward()
    picture = mn.draw(e, "named")
    shown, (width, height) = cards(picture), size(picture)
    assert set(shown) == {node.label for node in history(e)} - {""}
    assert shown["net_o1"][0] == "w5*h1 + w6*h2 + b2" and width < 1280 and height < 720
    assert shown["w5"] == ["data", "0.4", "grad", "0.08217"]  # (o1 - t1) * o1 * (1 - o1) * h1


def test_slopes_between_named_nodes_are_those_of_explain():
    w = Value(2, label="w")
    a = (3 * w * w + Value(1)).log()
    a.label = "a"
    picture = mn.draw((a - 1) ** 2, "named", highlight=w)
    assert cards(picture)["a"][0] == "log(3*w**2 + 1)"
    slopes = {text for edge in groups(picture, "edge") for text in texts(edge)}
    assert slopes == {figure(12 / 13), figure(2 * (a.data - 1))}


def test_named_keeps_several_roots_hand_made_nodes_and_long_stretches():
    x = Value(2, label="x")
    square = Value(4, (x,), "square")
    shown = cards(mn.draw([square + 1, x * 3, chain(100)], "named"))
    assert {"square(x)", "3*x"} <= {lines[0] for lines in shown.values()} and 5 < len(shown) < 15
    with pytest.raises(ValueError, match="at most 1,000"):
        mn.draw(chain(100_000), "named")


def test_auto_never_folds_a_leaf_away():
    e = textbook()
    assert mn.draw(e).level == "named" and mn.draw(e * Value(2)).level == "op"


@pytest.mark.parametrize("bundled", [False, True])
@pytest.mark.parametrize(
    ("root", "level", "start"),
    [
        (textbook(), "named", "w1"),
        (textbook(), "op", "i1"),
        (chain(30), "op", "start"),
        *((squared_error([3, 1])[1], level, "x1") for level in ("op", "named", "neuron", "layer")),
    ],
)
def test_a_highlight_moves_nothing(root, level, start, bundled, monkeypatch, tmp_path):
    def places(picture):
        firsts = (next(g.iter(f"{SVG}text"), None) for g in groups(picture, "node"))
        found = [(t.text, float(t.get("x"))) for t in firsts if t is not None]
        outlines = [g[1] for g in groups(picture, "node")]
        return found, [[o.get(key) for key in ("points", "d", "cx", "cy")] for o in outlines]

    if bundled:
        monkeypatch.setenv("PATH", str(tmp_path))
    assert places(mn.draw(root, level)) == places(mn.draw(root, level, highlight=start))


@pytest.mark.parametrize("level", ["op", "named", "neuron"])
def test_a_relu_that_is_off_says_so_and_has_no_colour(level):
    _, loss = squared_error([2, 1])
    loss.backward()
    picture, data = mn.draw(loss, level), {v.label: v.data for v in history(loss)}
    assert data["z1_1"] < 0 < data["z2_1"]
    assert ["(off)" in " ".join(cards(picture)[a]) for a in ("a1_1", "a2_1")] == [True, False]
    assert outline(picture, "a1_1").get("fill") == OFF["fillcolor"]
    assert cards(mn.draw(loss, "layer"))["layer 1"][0] == "2 neurons, relu (1 off)"


@pytest.mark.parametrize("rankdir", ["LR", "RL"])
@pytest.mark.parametrize(
    ("root", "level"),
    [
        (squared_error([8] * 9 + [1])[1], "auto"),
        (squared_error([4] * 9 + [1])[1], "neuron"),
        (squared_error([2] * 5 + [1])[1], "auto"),
        (chain(25), "auto"),
    ],
)
def test_a_deep_graph_is_wrapped_to_the_shape_of_a_screen(root, level, rankdir):
    picture = mn.draw(root, level, rankdir=rankdir)
    width, height = size(picture)
    assert width < 1600 and 0.8 < width / height < 3
    heights = {texts(g)[0]: float(g.find(f"{SVG}text").get("y")) for g in groups(picture, "node")}
    assert heights[root.label or "e"] > heights.get("layer 1", heights.get("start")) + 100


def test_a_second_backward_is_pointed_out():
    w = Value(3, label="w")
    e = w * w * Value(1, label="x")
    e.backward()
    assert "this pass alone" not in mn.draw(e).source
    e.backward()
    assert "w.grad is 12, but this pass alone gives 6." in mn.draw(e).source


@pytest.mark.parametrize("level", ["auto", "op", "named", "neuron"])
@pytest.mark.parametrize("highlight", [None, "w11_1"])
def test_a_blank_holds_the_leaves_and_no_answer(level, highlight):
    def source(x, backward):
        _, loss = squared_error([2, 1], x)
        if backward:
            loss.backward()
        return mn.draw(loss, level, highlight, blank=True).source

    # Other inputs give other results, gradients and relus that are off. None of it may show.
    first, second = source((0.125, -1.75), False), source((3.375, 2.625), True)
    assert first.replace(">0.125<", ">3.375<").replace(">-1.75<", ">2.625<") == second != first
    assert all(f">{figure(p.data)}<" in first for p in squared_error([2, 1])[0].parameters())


def test_a_blank_works_out_nothing_from_unnamed_leaves():
    with pytest.warns(RuntimeWarning):
        e = (Value(17) * Value(19) - 400).log()
    source = mn.draw(e, "named", blank=True).source
    assert ">17<" in source and not re.search(r"\b(323|77|nan)\b", source)


def test_a_blank_is_whole_or_refused():
    with pytest.raises(ValueError, match="leaves out numbers"):
        mn.draw(squared_error([2, 1])[1], "layer", blank=True)
    model = mn.MLP(1, [2, 1], seed=0)
    with pytest.raises(ValueError, match="leaves out numbers"):
        mn.draw(model([1]) + model([2]), "neuron", blank=True)
    with pytest.raises(ValueError, match="at most 1,000"):
        mn.draw(chain(100_000), blank=True)


def test_arrays_and_look_ups_read_as_they_were_written():
    table, w = mn.array([[1, 2], [3, 4]], "E"), mn.array([1, -1], "w")
    h = np.maximum(mn.take(table, Value(1)) * w, 0)
    shown = cards(mn.draw(h))
    assert {"E_1_0", "E_1_1"} <= set(shown) and "E_0_0" not in shown
    assert [shown[f"out_{i}"][2] for i in (0, 1)] == ["3", "0 (off)"]
    assert set(cards(mn.draw(w.sum()))) == {"w_0", "w_1", "e"}


def test_a_blank_does_not_tell_which_branch_was_taken():
    def source(x):
        x, w, v = Value(x, label="x"), Value(2, label="w"), Value(3, label="v")
        return mn.draw(mn.where(x * 2 > 0, w * 4, v * 5), highlight=w, blank=True).source

    assert source(7).replace(">7<", ">-7<") == source(-7)


def test_a_softmax_reads_as_in_a_textbook():
    z = mn.array([1, 2, 0.5], "z")
    p = mn.softmax(z)
    loss = -mn.log(p[1])
    mn.label(locals())
    shown = cards(mn.draw(loss, "named"))
    assert set(shown) == {"z_0", "z_1", "z_2", "p_0", "p_1", "p_2", "loss"}
    assert " ".join(shown["p_1"][:-4]) == "exp(z_1)/(exp(z_0) + exp(z_1) + exp(z_2))"


def test_many_inputs_fit_a_page():
    picture = mn.draw(squared_error([3, 1], range(16))[1])
    assert picture.level == "neuron" and size(picture)[1] < 850
    assert cards(picture)["x16"][0] == "15"


def test_a_constant_stays_in_the_row_that_uses_it():
    stubs = [g for g in groups(mn.draw(chain(25)), "node") if "_in" in g.get("id")]
    assert stubs and all(texts(g)[0].startswith("v") for g in stubs)


@pytest.mark.parametrize("widths", [[1], [2, 1], [3, 1]])
def test_a_small_network_can_be_read_in_a_notebook(widths):
    assert 12 * 900 / size(mn.draw(squared_error(widths)[1]))[0] > 11  # pixels, in a cell of 900


@pytest.mark.parametrize("level", ["op", "named"])
def test_a_probability_behind_a_loss_has_its_gradient(level):
    z = mn.array([0, np.log(3)], "z")
    loss = mn.losses.SparseCategoricalCrossentropy(from_logits=True)(0, z)
    assert cards(mn.draw(loss, level))["p_0"][-3:] == ["0.25", "grad", "?"]
    loss.backward()
    shown = cards(mn.draw(loss, level, highlight="z_1"))
    assert [shown[name][-1] for name in ("p_0", "p_1", "z_0", "z_1")] == [
        "-4",
        "0",
        "-0.75",
        "0.75",
    ]


def test_each_neuron_of_a_softmax_layer_has_its_frame():
    picture = mn.draw(-mn.log(mn.MLP(2, [3], output="softmax", seed=0)([1, 2])[1]), "op")
    titles = {texts(frame)[0] for frame in groups(picture, "cluster")}
    assert titles == {"layer 1", "neuron 1", "neuron 2", "neuron 3", "softmax"}
