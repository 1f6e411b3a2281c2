"""The stepper's page in a real browser, on a projector and on a phone."""

import math

import pytest
from support.pictures import AWKWARD, final_gradients, squared_error, textbook

import micrograd_nn as mn
from micrograd_nn import Value
from micrograd_nn.derivation.text import figure
from micrograd_nn.engine import history

PROJECTOR, PHONE = (1280, 720), (390, 844)

# Plays every step with the Next button, and measures what a reader would see at each.
MEASURE = """() => {
  const box = (each) => each.getBoundingClientRect();
  const within = (a, b) =>
    a.left > b.left - 1 && a.right < b.right + 1 && a.top > b.top - 1 && a.bottom < b.bottom + 1;
  const overlap = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const all = (selector) => [...document.querySelectorAll(selector)];
  const pixels = (t) => parseFloat(getComputedStyle(t).fontSize) * (t.getScreenCTM?.().a ?? 1);
  const found = [];
  for (let step = 1; step < slider.max; step++) {
    scrollTo(0, 9999);
    next.click();
    const cards = all("#stage .node.focus, #stage .node.source");
    const words = all("#title, #lines span");
    const texts = [...cards.flatMap((card) => [...card.querySelectorAll("text")]), ...words];
    const screen = { left: 0, top: 0, right: innerWidth, bottom: innerHeight };
    const places = cards.map(box);
    found.push({
      cards: cards.length,
      smallest: Math.min(...texts.map(pixels)),
      staged: places.every((place) => within(place, box(stage))),
      apart: places.every((a) => places.every((b) => a === b || !overlap(a, b))),
      whole: words.every((each) => within(box(each), box(panel))) && box(panel).right <= innerWidth,
      onScreen: within(box(panel), screen),
      top: scrollY === 0 && panel.scrollTop === 0,
      placed: box(overview).width > 100 || all(".node").every((n) => within(box(n), box(stage))),
    });
  }
  return found;
}"""


def network(widths=(4, 4, 1)):
    return squared_error(widths, activation="tanh")[1]


def wordy():
    y = Value(1, label="x")
    for label in ["权重参数很长的名字" * 5, "a_long_name_" * 9] * 2:
        y = (y * Value(0.5, label=label)).tanh()
    return y * y


def stop_clock(page):
    """Or a busy machine would play on between two lines of a test."""
    page.clock.install(time=0)
    page.clock.pause_at(1e6)


def centre(page, selector):
    box = page.locator(selector).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def width(page):
    return page.locator(".node.focus").evaluate("card => card.getBoundingClientRect().width")


def shown_cards(page):
    nodes = page.eval_on_selector_all(
        ".node", "all => all.map(n => [...n.querySelectorAll('text')].map(t => t.textContent))"
    )
    return {lines[0]: (lines[-3], lines[-1]) for lines in nodes if len(lines) > 4}


@pytest.mark.parametrize("bundled", [False, True])
def test_the_page_ends_on_the_gradients_of_backward(visit, bundled, monkeypatch, tmp_path):
    if bundled:
        monkeypatch.setenv("PATH", str(tmp_path))
    loss = squared_error([3, 1], activation="tanh", output="sigmoid")[1]
    leaves = [node for node in history(loss) if not node._prev]
    page = visit(mn.stepper(loss))
    start = shown_cards(page)
    assert start["x1"] == ("0.5", "?") and start["loss"] == ("?", "?")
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
    stop_clock(page)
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


@pytest.mark.parametrize("size", [PROJECTOR, PHONE])
@pytest.mark.parametrize(
    ("root", "level", "fits"),
    [
        (network(), "auto", True),
        (network(), "op", True),
        (network(), "named", False),
        (textbook(), "auto", True),
        (network([12, 3, 1]), "auto", False),
        (wordy() + Value(1) * Value(2), "op", False),
    ],
    ids=["neuron", "op", "named", "textbook", "wide", "wordy"],
)
def test_every_step_can_be_read(visit, size, root, level, fits):
    steps = visit(mn.stepper(root, level), size).evaluate(MEASURE)
    assert len(steps) > 15 and max(step["cards"] for step in steps) > 2
    assert min(step["smallest"] for step in steps) >= 12
    for quality in "cards", "staged", "apart", "whole", "top", "placed", *["onScreen"] * fits:
        assert [i for i, step in enumerate(steps, 1) if not step[quality]] == [], quality


def test_zoom_keeps_the_node_and_fit_shows_it_all(visit):
    page = visit(mn.stepper(network(), "op"))
    page.fill("#slider", "30")
    followed = width(page)
    for _ in range(3):
        page.click("#zoom-in")
    assert width(page) == pytest.approx(followed * 1.4**3, rel=0.02)
    assert centre(page, ".node.focus") == pytest.approx(centre(page, "#stage"), abs=3)
    page.click("#fit")
    graph, stage = (page.locator(each).bounding_box() for each in ("#stage .graph", "#stage"))
    assert stage["y"] <= graph["y"] and 0.9 < graph["height"] / stage["height"] <= 1
    x, y = centre(page, ".node.focus")
    page.mouse.move(300, 300)
    page.mouse.down()
    page.mouse.move(350, 280)
    page.mouse.up()
    page.mouse.move(500, 400)
    assert centre(page, ".node.focus") == pytest.approx((x + 50, y - 20), abs=1)
    page.click("#follow")
    assert width(page) == pytest.approx(followed)


def test_a_pinch_zooms(visit):
    page = visit(mn.stepper(textbook()), PHONE, has_touch=True, is_mobile=True)
    page.click("#next")
    before, touch = width(page), page.context.new_cdp_session(page)
    for kind, reach in ("touchStart", 30), ("touchMove", 45), ("touchMove", 60):
        fingers = [{"x": 195, "y": 250 + side * reach} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_function(
        "wide => document.querySelector('.node.focus').getBoundingClientRect().width > wide",
        arg=1.9 * before,
    )


def test_the_wheel_scrolls_the_notebook_unless_ctrl_is_held(visit):
    page = visit(mn.stepper(textbook())._repr_html_() + '<p style="height:3000px"></p>')
    frame = page.frames[1]
    frame.click("#next")
    before = width(frame)
    page.mouse.move(600, 300)
    page.mouse.wheel(0, 100)
    page.wait_for_function("() => scrollY === 100")
    assert width(frame) == pytest.approx(before)
    frame.hover("#stage")
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    frame.wait_for_function(
        "wide => document.querySelector('.node.focus').getBoundingClientRect().width > wide",
        arg=1.2 * before,
    )


def test_a_notebooks_frame_grows_to_hold_a_long_step(visit):
    frame = visit(mn.stepper(network([12, 1]))._repr_html_()).frames[1]
    frame.click("#last")
    frame.wait_for_function("() => innerHeight > 520")
    frame.wait_for_function("() => document.documentElement.scrollHeight <= innerHeight")


def test_space_plays_after_a_click_on_a_button(visit):
    page = visit(mn.stepper(textbook()))
    stop_clock(page)
    page.click("#first", force=True)
    for key in "ArrowRight", "ArrowRight", "ArrowRight", "Space":
        page.keyboard.press(key)
    assert page.inner_text("#play") == "Pause" and page.input_value("#slider") == "4"


def test_the_slider_agrees_after_the_browsers_back(visit, tmp_path):
    page = visit(mn.stepper(textbook()))
    page.fill("#slider", "7")
    (tmp_path / "other.html").write_text("<p>other</p>")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    assert page.inner_text("#count").startswith(page.input_value("#slider") + " /")


def answer(page, text):
    page.fill("#answer", text)
    page.press("#answer", "Enter")
    return page.inner_text("#feedback")


@pytest.mark.parametrize("size", [PROJECTOR, PHONE])
def test_a_quiz_is_played_to_its_score(visit, size):
    x = Value(3, label="x")
    s = x + 1
    p, q = s * 2, s.log()
    e = p * q
    mn.label(locals())
    page = visit(mn.stepper(e, quiz=True), size)
    page.keyboard.press("End")
    assert page.inner_text("#question") == "∂e/∂p" and page.inner_text("#lines") == ""
    asked_at = page.inner_text("#count")
    page.click("#next", force=True)
    page.fill("#slider", page.get_attribute("#slider", "max"))
    assert page.inner_text("#count") == asked_at and shown_cards(page)["p"] == ("8", "?")
    assert "Type a number" in answer(page, "log 4")
    assert "two significant" in answer(page, "1")
    assert answer(page, "1.39") == "" and shown_cards(page)["p"] == ("8", figure(math.log(4)))
    assert page.inner_text("#question") == "∂e/∂q" and "Not that" in answer(page, "-8")
    assert answer(page, "16/2") == ""
    page.keyboard.press("End")
    assert page.inner_text("#question") == "∂e/∂s" and page.inner_text("#formula") == ""
    page.click("#hint")
    assert page.inner_text("#formula") == "∂e/∂s = 2 + ∂e/∂p × 2"
    assert answer(page, "4.772") == ""  # 2 + 1.386*2, where 4.7726 is exact
    page.keyboard.press("End")
    page.click("#reveal")
    page.keyboard.press("End")
    assert (
        page.inner_text("#score") == "Score: 2 of 4 right at the first try, 1 of them with a hint."
    )


def test_a_quiz_accepts_honest_rounding_and_no_more(visit):
    cases = {
        -0.0036789: {
            "right": ["-0.0037", "−.00368", "-3.679e-3", "-0.003678"],
            "rough": ["-0.004", "0.00"],
            "wrong": ["0.0037", "-0.0036", "-0.00372", "0", "-0.003", "nan"],
        },
        1234.0: {"right": ["1234", "1200", "1.2e3"], "wrong": ["1300", "1250"]},
        0.0: {"right": ["0", "-0.0"], "wrong": ["0.001", "1"]},
        math.inf: {"right": ["inf"], "wrong": ["-inf", "1e99"]},
    }
    for slope, verdicts in cases.items():
        page = visit(mn.stepper(Value(1, label="x") * slope, quiz=True))
        for verdict, guesses in verdicts.items():
            found = page.evaluate("all => all.map(x => judge(parse(x), quiz.open()))", guesses)
            assert found == [verdict] * len(guesses), guesses


def test_a_quiz_is_as_strict_where_numbers_cancel_or_saturate(visit):
    x, y = Value(1, label="x"), Value(6, label="y")
    for root, right, wrong in [
        (x * 1.0 + x * -0.999, ["0.001"], ["-0.001", "0", "0.003"]),
        (y.tanh(), ["2.5e-5", "2.4e-5"], ["1.2e-5", "0"]),  # the card's 0.999988 gives 2.4e-5
    ]:
        page = visit(mn.stepper(root, quiz=True))
        verdicts = "all => all.map(x => judge(parse(x), quiz.questions.at(-1)))"
        assert set(page.evaluate(verdicts, right)) == {"right"}
        assert set(page.evaluate(verdicts, wrong)) == {"wrong"}


def test_a_quiz_on_a_network_asks_for_every_gradient(visit):
    loss = network([2, 1])
    page = visit(mn.stepper(loss, "neuron", quiz=True))
    loss.backward()
    truth = {f"∂loss/∂{v.label}": v.grad for v in history(loss) if v.label and v is not loss}
    count = len(truth)
    while truth:
        page.keyboard.press("End")
        assert answer(page, f"{truth.pop(page.inner_text('#question')):.2g}") == ""
    page.keyboard.press("End")
    assert page.inner_text("#score") == f"Score: {count} of {count} right at the first try."


def test_the_neurons_of_a_layer_stand_in_order(visit):
    page = visit(mn.stepper(network([3, 5, 1]), "neuron"))
    tops = [page.locator(".node", has_text=f"a{i}_2").bounding_box()["y"] for i in range(1, 6)]
    assert tops == sorted(tops)


@pytest.mark.parametrize("size", [PROJECTOR, PHONE])
def test_a_softmax_is_played_to_p_minus_1(visit, size):
    page = visit(mn.stepper(-mn.log(mn.softmax(mn.array([0, 0, math.log(2)], "z"))[0])), size)
    steps = page.evaluate(MEASURE)
    assert len(steps) == 9 and min(step["smallest"] for step in steps) >= 12
    assert all(step["staged"] and step["whole"] for step in steps)
    assert "so ∂e/∂z_0 = p_0 - 1" in page.inner_text("#lines")
    shown = shown_cards(page)
    assert [shown[name] for name in ("p_0", "p_2")] == [("0.25", "-4"), ("0.5", "0")]
    assert [shown[f"z_{i}"][1] for i in range(3)] == ["-0.75", "0.25", "0.5"]


def carried_answers(nodes, slopes):
    """Backpropagation by hand: each gradient to two digits, from the rounded ones before it."""
    answers = {nodes[-1]: 1.0}
    for node in reversed(nodes[:-1]):
        exact = sum(answers[user] * slope for user, slope in slopes[node].items())
        answers[node] = float(f"{exact:.2g}")
    return answers


def test_a_quiz_gives_full_marks_for_carried_roundings_and_can_be_tried_again(visit):
    x, y, w1, w2, v1, v2 = map(Value, (0.7, 1.0, 0.31, 0.94, 0.45, 0.77))
    z1, z2 = w1 * x, w2 * x
    a1, a2 = z1.sigmoid(), z2.sigmoid()
    z = v1 * a1 + v2 * a2
    a = z.sigmoid()
    e = (y - a) ** 2
    mn.label(locals())
    miss = 2 * (y.data - a.data)
    slopes = {y: {e: miss}, a: {e: -miss}, x: {z1: w1.data, z2: w2.data}}
    slopes |= {s: {out: out.data * (1 - out.data)} for s, out in [(z, a), (z1, a1), (z2, a2)]}
    slopes |= {p: {z: q.data} for p, q in [(v1, a1), (a1, v1), (v2, a2), (a2, v2)]}
    slopes |= {w1: {z1: x.data}, w2: {z2: x.data}}
    carried = carried_answers([v for v in history(e) if v.label], slopes)
    e.backward()
    assert sum(carried[v] != float(f"{v.grad:.2g}") for v in slopes) >= 3  # the roundings matter
    answers = {f"∂e/∂{v.label}": f"{carried[v]:.1e}" for v in slopes}

    page = visit(mn.stepper(e, "named", quiz=True))
    for _ in answers:
        page.keyboard.press("End")
        assert answer(page, answers[page.inner_text("#question")]) == ""
    page.keyboard.press("End")
    assert page.inner_text("#score") == "Score: 12 of 12 right at the first try."

    page.click("#again")
    assert page.inner_text("#question") == "∂e/∂y" and shown_cards(page)["x"][1] == "?"
    for _ in answers:  # with nothing of her own to carry, the drifted numbers are wrong
        page.keyboard.press("End")
        name = page.inner_text("#question")
        (node,) = (v for v in slopes if name == f"∂e/∂{v.label}")
        if abs(carried[node] / node.grad - 1) > 0.02 and carried[node] != float(f"{node.grad:.2g}"):
            assert "Not that" in answer(page, answers[name])
        page.click("#reveal")
    page.keyboard.press("End")
    assert page.inner_text("#score").startswith("Score: 0 of 12")


def test_a_quiz_reads_a_decimal_comma_and_brackets(visit):
    page = visit(mn.stepper(Value(1, label="x") * -0.7, quiz=True))
    right = ["-0,7", "(-0.7)", " ( −0,70 ) ", "(-7)/(10)", "(-7/10)"]
    verdicts = "all => all.map(x => parse(x) && judge(parse(x), quiz.open()))"
    assert page.evaluate(verdicts, right) == ["right"] * len(right)
    assert page.evaluate(verdicts, ["0,7", "-0,7,0", "(-0.7"]) == ["wrong", None, None]


def test_a_notebooks_frame_shrinks_again(visit):
    frame = visit(mn.stepper(network([12, 1]))._repr_html_()).frames[1]
    usual = frame.evaluate("innerHeight")
    frame.click("#last")
    frame.wait_for_function("usual => innerHeight > usual", arg=usual)
    frame.click("#first")
    frame.wait_for_function("usual => innerHeight === usual", arg=usual)


def test_a_quiz_that_plays_leaves_the_keyboard_to_another_cell(visit):
    page = visit(mn.stepper(Value(2).exp(), quiz=True)._repr_html_() + '<input id="cell">')
    frame = page.frames[1]
    frame.evaluate("() => { window.setInterval = (tick) => (window.tick = tick, 1); }")
    frame.click("#play")
    page.click("#cell")
    frame.evaluate("() => { tick(); tick(); }")
    assert frame.is_visible("#answer")
    page.keyboard.type("print")
    assert page.input_value("#cell") == "print" and frame.input_value("#answer") == ""


def test_one_finger_pans_up_and_down(visit):
    page = visit(mn.stepper(textbook()), PHONE, has_touch=True, is_mobile=True)
    page.click("#next")
    for _ in range(2):
        page.click("#zoom-in")
    before, touch = centre(page, ".node.focus"), page.context.new_cdp_session(page)
    for kind, y in ("touchStart", 200), *(("touchMove", y) for y in range(220, 321, 20)):
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 195, "y": y}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert centre(page, ".node.focus") == pytest.approx((before[0], before[1] + 120), abs=2)
