// Asks for each gradient before its line is shown, and keeps the score.

// A typed number with its count of significant digits and the size of its last digit, or null.
function parse(typed) {
  const bare = typed.trim().replace(/^\(([^()]*)\)$/, "$1").trim();
  const text = bare.toLowerCase().replaceAll("−", "-").replace(",", ".").replace(/^\+/, "");
  const special = { nan: NaN, inf: Infinity, "-inf": -Infinity };
  if (Object.hasOwn(special, text)) return { value: special[text], unit: 0 };
  const [above, below, ...more] = text.split("/");
  if (below !== undefined) {
    const [a, b] = [above, below].map(parse);
    return a && b?.value && !more.length ? { value: a.value / b.value, unit: 0 } : null;
  }
  const found = /^-?(?=\.?\d)(\d*)\.?(\d*)(?:e([+-]?\d+))?$/.exec(text);
  if (!found) return null;
  const [, whole, decimals, exponent = 0] = found;
  const digits = (whole + decimals).replace(/^0+/, "").length;
  // The zeros of 1200 may be there only to place the point.
  const padding = decimals ? 0 : clamp(/0*$/.exec(whole)[0].length, 0, digits - 2);
  return { value: Number(text), digits, unit: 10 ** (exponent - decimals.length + padding) };
}

const ticked = new Map(); // what the learner typed for each card's gradient, if it was right

// The results of honest working: from the true numbers, from the rounded ones on the page, and
// from the learner's own earlier answers. Each part is a user's id, gradient and local derivative.
function honestResults({ answer, parts, derivatives }) {
  const fourDigits = (x) => Number(x.toPrecision(4));
  const own = (id, gradient) => ticked.get(id) ?? gradient;
  const [earlier, [id, gradient]] = [parts.slice(0, -1), parts.at(-1)];
  const total = earlier.reduce((sum, [, g, derivative]) => sum + g * derivative, 0);
  const ownTotal = earlier.reduce((sum, [user, g, derivative]) => sum + own(user, g) * derivative, 0);
  const lastParts = [fourDigits(gradient), own(id, gradient)].flatMap((g) =>
    derivatives.map((derivative) => g * derivative),
  );
  const sums = [fourDigits(total), ownTotal].flatMap((sum) => lastParts.map((last) => sum + last));
  return [Number(answer), ...sums];
}

// "right", "wrong", or "rough" if it is rounded too far to tell.
function judge({ value, digits, unit }, question) {
  if (!question.parts) return Object.is(value, parse(question.answer).value) ? "right" : "wrong";
  const miss = Math.min(...honestResults(question).map((x) => Math.abs(x - value))) - question.slack;
  if (miss <= 0) return "right";
  if (!(miss <= unit / 2)) return "wrong";
  if (digits >= 2) return "right";
  return value !== 0 || unit < 0.05 ? "rough" : "wrong";
}

class Quiz {
  constructor(steps, changed) {
    this.questions = steps.flatMap((step, at) =>
      step.lines.filter((line) => line.ask).map((line) => Object.assign(line.ask, { at })),
    );
    const close = (outcome) => {
      this.open().outcome = outcome;
      byId("answer").value = "";
      changed();
    };
    byId("quiz").addEventListener("submit", (event) => {
      event.preventDefault();
      const [question, guess] = [this.open(), parse(byId("answer").value)];
      const verdict = guess ? judge(guess, question) : "unread";
      if (verdict === "right") {
        ticked.set(question.id, guess.value);
        return close("right");
      }
      question.missed ||= verdict === "wrong";
      byId("feedback").textContent = {
        unread: "Type a number, such as -0.25, 1.5e-3 or 1/3.",
        rough: "Give at least two significant digits.",
        wrong: "Not that. Try again, or take the hint.",
      }[verdict];
      byId("answer").select();
    });
    byId("hint").addEventListener("click", () => {
      this.open().hinted = true;
      changed();
    });
    byId("reveal").addEventListener("click", () => close("shown"));
  }

  restart() {
    ticked.clear();
    for (const question of this.questions) {
      Object.assign(question, { outcome: undefined, missed: false, hinted: false });
    }
  }

  open() {
    return this.questions.find((question) => !question.outcome);
  }

  // A step's lines, as far as the first that is still to be answered.
  known(lines) {
    const end = lines.findIndex((line) => line.ask && !line.ask.outcome);
    return end < 0 ? lines : lines.slice(0, end);
  }

  show(at, atEnd) {
    const question = this.open();
    const asking = question?.at === at;
    if (!asking && byId("quiz").contains(document.activeElement)) byId("next").focus();
    byId("quiz").hidden = !asking;
    byId("question").textContent = question?.name ?? "";
    byId("given").textContent = question?.given ?? "";
    byId("formula").textContent = question?.hinted ? question.hint : "";
    byId("feedback").textContent = "";
    // While the page plays in a notebook, the keyboard may belong to another cell.
    if (asking && document.hasFocus()) byId("answer").focus({ preventScroll: true });
    const right = this.questions.filter(({ outcome, missed }) => outcome === "right" && !missed);
    const hinted = right.filter((each) => each.hinted).length;
    byId("score").hidden = byId("again").hidden = !atEnd || !this.questions.length;
    byId("score").textContent =
      `Score: ${right.length} of ${this.questions.length} right at the first try` +
      (hinted ? `, ${hinted} of them with a hint.` : ".");
  }
}
