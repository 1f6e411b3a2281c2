"""The stepper's script, and its page in a real browser."""

import json
import os
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.pictures import AWKWARD

import micrograd_nn as mn
from micrograd_nn import Value
from micrograd_nn.derivation.text import figure
from micrograd_nn.engine import NO_GRADIENT, history
from micrograd_nn.visual.boxes import spell_out
from micrograd_nn.visual.scene import Scene
from micrograd_nn.visual.stepper.steps import script


def steps_of(root):
    return script(spell_out(Scene(root)))[0]


def final_gradients(lines):
    return {name.partition("/∂")[2]: float(text.removeprefix("= ")) for name, text in lines}


def network_loss():
    loss = (mn.MLP(2, [3, 1], "tanh", "sigmoid", seed=0)([0.5, -1.0]) - 1) ** 2
    return loss, [node for node in history(loss) if not node._inputs]


OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: (a - b).tanh(),
    lambda a, b: a / (2 + b.sin()),
    lambda a, b: mn.dot([a, 0.5], [b, a], b),
    lambda a, b: mn.where(a > b, -a, b.relu()),
    lambda a, b: mn.maximum(a, b) ** 2,
]


@given(st.lists(st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 99)), max_size=6))
def test_the_last_step_equals_backward(program):
    leaves = [Value(0.7, label="a"), Value(-0.4, label="b")]
    nodes = [*leaves, leaves[0] * leaves[1]]
    for operation, pick in program:
        nodes.append(operation(nodes[-1], nodes[pick % len(nodes)]))
    shown = final_gradients(steps_of(nodes[-1])[-1]["lines"])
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
    assert "of s is complete" in steps[9]["title"] and "All 2" in steps[9]["title"]


def test_a_branch_not_taken_passes_nothing_and_warns_no_more():
    x = Value(-1, label="x")
    with pytest.warns(RuntimeWarning):
        e = mn.where(x > 0, x.sqrt(), 0)
    assert final_gradients(steps_of(e)[-1]["lines"]) == {"x": 0}


def test_gradients_already_held_are_neither_shown_nor_changed():
    x = Value(3, label="x")
    x.grad = 123.0
    page = mn.stepper(x * x).html
    steps = json.loads(re.search('application/json">(.*?)</script>', page)[1])
    assert final_gradients(steps[-1]["lines"]) == {"x": 6} and x.grad == 123
    assert ">123<" not in page


def test_refusals(tmp_path):
    x = Value(1)
    with pytest.raises(TypeError, match="one Value"):
        mn.stepper([x, x])
    with pytest.raises(ValueError, match="at most 400.*smaller graph"):
        mn.stepper(mn.MLP(20, [20, 1])([0] * 20))
    with pytest.raises(mn.TraceError, match="primitive"):
        mn.stepper(Value(2, (x,), "double") + 1)
    with pytest.raises(ValueError, match="html"):
        mn.stepper(x).save(tmp_path / "steps.png")


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML offline, and afterwards checks that it logged nothing and fetched nothing."""
    page, problems, path = browser.new_page(offline=True), [], tmp_path / "page.html"
    page.on("console", problems.append)
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request))

    def open_page(thing):
        if isinstance(thing, str):
            path.write_text(thing, "utf-8")
        else:
            thing.save(path)
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert problems == []


def shown_cards(page):
    nodes = page.eval_on_selector_all(
        ".node", "all => all.map(n => [...n.querySelectorAll('text')].map(t => t.textContent))"
    )
    return {lines[0]: (lines[-3], lines[-1]) for lines in nodes if len(lines) > 4}


@pytest.mark.parametrize("bundled", [False, True])
def test_the_page_ends_on_the_gradients_of_backward(visit, bundled, monkeypatch, tmp_path):
    if bundled:
        monkeypatch.setenv("PATH", str(tmp_path))
    loss, leaves = network_loss()
    page = visit(mn.stepper(loss))
    start = shown_cards(page)
    assert start["x1"] == ("0.5", "?") and start["e"] == ("?", "?")
    for _ in range(int(page.get_attribute("#slider", "max"))):
        page.keyboard.press("ArrowRight")
    loss.backward()
    rows = [row.locator("span").all_text_contents() for row in page.locator("#lines div").all()]
    assert final_gradients(rows) == pytest.approx({v.label: v.grad for v in leaves}, rel=1e-12)
    end = shown_cards(page)
    for node in history(loss):
        assert not node.label or end[node.label] == (figure(node.data), figure(node.grad))
    page.keyboard.press("Home")
    assert shown_cards(page) == start


def test_buttons_keys_slider_and_play(visit):
    page = visit(mn.stepper(Value(2).exp().sin()))
    page.clock.install()
    for act, step in [
        (lambda: page.click("#next"), 1),
        (lambda: page.keyboard.press("ArrowRight"), 2),
        (lambda: page.click("#back"), 1),
        (lambda: page.fill("#slider", "4"), 4),
        (lambda: page.press("#slider", "ArrowLeft"), 3),
        (lambda: page.click("#last"), 6),
        (lambda: page.keyboard.press("ArrowRight"), 6),
        (lambda: page.click("#first"), 0),
        (lambda: (page.click("#play"), page.clock.run_for(60_000)), 6),
    ]:
        act()
        assert page.inner_text("#count") == f"{step} / 6"
    assert page.inner_text("#play") == "Play"


def test_pan_and_zoom(visit):
    page = visit(mn.stepper(network_loss()[0]))
    box = page.locator("#n0").bounding_box
    start = box()
    page.mouse.move(300, 300)
    page.mouse.down()
    page.mouse.move(350, 280)
    page.mouse.up()
    page.mouse.move(500, 400)
    assert (box()["x"] - start["x"], box()["y"] - start["y"]) == pytest.approx((50, -20), abs=1)
    page.mouse.wheel(0, -300)
    page.wait_for_function(f"() => n0.getBoundingClientRect().width > {1.5 * start['width']}")
    page.click("#fit")
    assert box() == pytest.approx(start, abs=1)
    page.click("#zoom-in")
    assert box()["width"] > 1.2 * start["width"]


def test_labels_stay_text(visit):
    labels = [*AWKWARD, "<img src=x onerror=console.log(1)>", "<!--<script>", "$steps"]
    page = visit(mn.stepper(sum(Value(1, label=x) for x in [*labels, "y" * 20_000])))
    page.keyboard.press("End")
    names = page.locator("#lines span:first-child").all_text_contents()
    assert names == [f"∂e/∂{label}" for label in [*labels, "y" * 63 + "…"]]
    assert {label.split("\n")[0] for label in labels} <= set(shown_cards(page))


def test_two_steppers_in_a_notebook_keep_apart(visit):
    page = visit(
        mn.stepper(Value(2, label='"&amp;') * 3)._repr_html_() + mn.stepper(Value(1))._repr_html_()
    )
    first, second = page.frames[1:]
    first.click("#last")
    assert first.inner_text("#lines").startswith('∂e/∂"&amp;')
    assert second.inner_text("#count") == "0 / 2"
