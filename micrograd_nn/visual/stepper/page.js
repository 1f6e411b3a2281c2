// Shows the steps that Python wrote. Nothing here computes a value or a gradient.

const steps = JSON.parse(byId("steps").textContent);
const last = steps.length - 1;
const camera = new Camera(byId("stage"), byId("overview"), steps);
const quiz = new Quiz(steps, () => go(current));
const usualHeight = window.frameElement?.style.height;
let current = 0;
let timer = null;

// A card ends in four texts: "data", its number, "grad", its number on a coloured cell.
const fromEnd = (card, tag, index) => [...card.querySelectorAll(tag)].at(index);
const cards = Object.keys(Object.assign({}, ...steps.map((step) => step.data))).map(byId);
const unknownFill = fromEnd(cards[0], "polygon", -1).getAttribute("fill");
for (const id of steps.flatMap((step) => step.sources)) byId(id).classList.add("card");
for (const card of cards) card.classList.add("card");

const furthest = () => quiz.open()?.at ?? last;

function go(wanted) {
  const before = current;
  current = clamp(wanted, 0, furthest());
  const step = steps[current];
  const past = steps.slice(0, current + 1);
  const data = Object.assign({}, ...past.map((s) => s.data));
  const grad = Object.assign({}, ...past.flatMap((s) => quiz.known(s.lines)).map((l) => l.grad));
  for (const card of cards) {
    const [text, fill] = grad[card.id] ?? ["?", unknownFill];
    const state = [data[card.id], text, fill].join();
    if (card.dataset.state === state) continue; // each write makes the browser set its text anew
    card.dataset.state = state;
    fromEnd(card, "text", -3).textContent = data[card.id] ?? "?";
    fromEnd(card, "text", -1).textContent = text;
    fromEnd(card, "polygon", -1).setAttribute("fill", fill);
    card.dataset.fill = card.id in data ? fill : "white";
    card.classList.toggle("off", data[card.id]?.endsWith("(off)") ?? false);
    card.classList.toggle("waiting", !(card.id in data));
  }
  for (const node of byId("stage").querySelectorAll(".node")) {
    node.classList.toggle("focus", node.id === step.node);
    node.classList.toggle("source", step.sources.includes(node.id));
  }
  for (const edge of byId("stage").querySelectorAll(".edge")) {
    edge.classList.toggle("focus", edge.id.startsWith(`${step.node}-`));
  }
  describe(step, quiz.known(step.lines));
  quiz.show(current, current === last);
  showControls();
  frame();
  if (current !== before) scrollTo(0, 0);
  else if (!byId("quiz").hidden) byId("quiz").scrollIntoView({ block: "nearest" });
  if (current === furthest()) pause();
}

function element(tag, children, className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children); // strings become text, never markup
  return made;
}

function describe(step, lines) {
  byId("phase").textContent = byId("phase").className = byId("lines").className = step.phase;
  byId("title").textContent = step.title;
  const spans = (line) => line.parts.map((text) => element("span", [text]));
  byId("lines").replaceChildren(...lines.map((l) => element("div", spans(l), l.ask?.outcome)));
}

function showControls() {
  byId("slider").value = current;
  byId("count").textContent = `${current} / ${last}`;
  // Not `disabled`, which would swallow the arrow keys while the button has the focus.
  for (const id of ["first", "back"]) byId(id).setAttribute("aria-disabled", current === 0);
  for (const id of ["next", "last"]) byId(id).setAttribute("aria-disabled", current === furthest());
}

// A step is laid out in a notebook's frame at its usual height, which then grows if need be.
function shrink() {
  if (window.frameElement) frameElement.style.height = usualHeight;
}

function frame() {
  shrink();
  if (!byId("stage").clientWidth) return; // a notebook has hidden the page
  // The first and last steps have no node, and look where their neighbours do.
  const { node, sources } = steps[clamp(current, 1, last - 1)];
  camera.follow(byId(node), sources.map(byId), steps[current].node !== null);
  // In a notebook the frame grows, so that there is nothing to scroll inside it.
  const needed = document.documentElement.scrollHeight;
  if (window.frameElement && needed > innerHeight) frameElement.style.height = `${needed + 4}px`;
}

// Keeps room for the longest step, within reason, so that the picture does not jump about.
function reserve() {
  shrink();
  const length = (step) => JSON.stringify(step.lines.map((line) => line.parts)).length;
  const longest = steps.slice(0, -1).reduce((a, b) => (length(b) > length(a) ? b : a));
  byId("panel").style.minHeight = "";
  describe(longest, longest.lines);
  const height = byId("panel").clientHeight + (quiz.questions.length ? 90 : 0);
  byId("panel").style.minHeight = `${Math.min(height, 0.35 * innerHeight)}px`;
  describe(steps[current], quiz.known(steps[current].lines));
  frame();
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function playOrPause() {
  if (timer !== null) return pause();
  go(current === last ? 0 : current + 1);
  if (current === furthest()) return;
  timer = setInterval(() => go(current + 1), 1200);
  byId("play").textContent = "Pause";
}

function jump(wanted) {
  pause();
  go(wanted);
}

function follow() {
  camera.chosen = null;
  frame();
}

const actions = {
  first: () => jump(0),
  back: () => jump(current - 1),
  play: playOrPause,
  next: () => jump(current + 1),
  last: () => jump(last),
  "zoom-in": () => camera.zoom(1.4),
  "zoom-out": () => camera.zoom(1 / 1.4),
  fit: () => camera.fit(),
  follow,
  again: () => {
    quiz.restart();
    jump(furthest());
  },
};
const keys = { Home: "first", ArrowLeft: "back", " ": "play", ArrowRight: "next", End: "last" };

// Space plays even when a click has left the focus on a button. Enter presses that.
function action(event) {
  const typing = event.target.closest?.("#quiz") && (event.key === " " || event.target.value);
  return !(typing || event.altKey || event.ctrlKey || event.metaKey) && actions[keys[event.key]];
}

for (const [id, act] of Object.entries(actions)) byId(id).addEventListener("click", act);
byId("slider").max = last;
byId("slider").addEventListener("input", (event) => jump(Number(event.target.value)));
addEventListener("keyup", (event) => action(event) && event.preventDefault());
addEventListener("keydown", (event) => {
  if (!action(event)) return;
  event.preventDefault(); // or the slider would take a second step
  action(event)();
});
addEventListener("pageshow", showControls); // the browser's Back restores the slider on its own
addEventListener("resize", reserve);

go(0);
reserve();
