// Shows the steps that Python wrote. Nothing here computes a value or a gradient.
"use strict";

const byId = (id) => document.getElementById(id);
const steps = JSON.parse(byId("steps").textContent);
const stage = byId("stage");
const svg = stage.querySelector("svg");
const last = steps.length - 1;
let current = 0;
let timer = null;

// Steps

// A card ends in four texts: "data", its number, "grad", its number on a coloured cell.
const fromEnd = (card, tag, index) => [...card.querySelectorAll(tag)].at(index);
const cards = [...svg.querySelectorAll(".node")].filter((node) => fromEnd(node, "text", -4));
const unknownFill = fromEnd(cards[0], "polygon", -1).getAttribute("fill");

function go(wanted) {
  current = Math.max(0, Math.min(last, wanted));
  const step = steps[current];
  const past = steps.slice(0, current + 1);
  const data = Object.assign({}, ...past.map((s) => s.data));
  const grad = Object.assign({}, ...past.map((s) => s.grad));
  for (const card of cards) {
    const [text, fill] = grad[card.id] ?? ["?", unknownFill];
    fromEnd(card, "text", -3).textContent = data[card.id] ?? "?";
    fromEnd(card, "text", -1).textContent = text;
    fromEnd(card, "polygon", -1).setAttribute("fill", fill);
    card.classList.toggle("waiting", !(card.id in data));
    card.classList.toggle("focus", card.id === step.node);
    card.classList.toggle("source", step.sources.includes(card.id));
  }
  for (const edge of svg.querySelectorAll(".edge")) {
    edge.classList.toggle("focus", step.edges.includes(edge.id.replace(/-in$/, "")));
  }
  describe(step);
  if (step.node) keepInView(byId(step.node));
  if (current === last) pause();
}

function element(tag, children) {
  const made = document.createElement(tag);
  made.append(...children); // strings become text, never markup
  return made;
}

function describe(step) {
  byId("phase").textContent = byId("phase").className = byId("lines").className = step.phase;
  byId("title").textContent = step.title;
  const row = (line) => element("div", line.map((text) => element("span", [text])));
  byId("lines").replaceChildren(...step.lines.map(row));
  byId("slider").value = current;
  byId("count").textContent = `${current} / ${last}`;
  // Not `disabled`, which would swallow the arrow keys while the button has the focus.
  for (const id of ["first", "back"]) byId(id).setAttribute("aria-disabled", current === 0);
  for (const id of ["next", "last"]) byId(id).setAttribute("aria-disabled", current === last);
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function playOrPause() {
  if (timer !== null) return pause();
  go(current === last ? 0 : current + 1);
  if (current === last) return;
  timer = setInterval(() => go(current + 1), 1200);
  byId("play").textContent = "Pause";
}

function jump(wanted) {
  pause();
  go(wanted);
}

const actions = {
  first: () => jump(0),
  back: () => jump(current - 1),
  play: playOrPause,
  next: () => jump(current + 1),
  last: () => jump(last),
  "zoom-in": () => zoom(1.4),
  "zoom-out": () => zoom(1 / 1.4),
  fit: () => Object.assign(view, whole),
};
const keys = { Home: "first", ArrowLeft: "back", " ": "play", ArrowRight: "next", End: "last" };

for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
byId("slider").max = last;
byId("slider").addEventListener("input", (event) => jump(Number(event.target.value)));
document.addEventListener("keydown", (event) => {
  const pressesButton = event.key === " " && event.target.tagName === "BUTTON";
  if (!keys[event.key] || pressesButton || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault(); // or the slider would take a second step
  actions[keys[event.key]]();
});

// Pan and zoom, by moving the viewBox

const view = svg.viewBox.baseVal;
const whole = { x: view.x, y: view.y, width: view.width, height: view.height };

function pan(right, down) {
  const pixelsPerUnit = svg.getScreenCTM().a;
  view.x -= right / pixelsPerUnit;
  view.y -= down / pixelsPerUnit;
}

function zoom(factor, about = { x: view.x + view.width / 2, y: view.y + view.height / 2 }) {
  const shrink = Math.min(Math.max(view.width / factor, 60), 3 * whole.width) / view.width;
  view.x = about.x - (about.x - view.x) * shrink;
  view.y = about.y - (about.y - view.y) * shrink;
  view.width *= shrink;
  view.height *= shrink;
}

function keepInView(node) {
  const [a, b] = [node, stage].map((each) => each.getBoundingClientRect());
  if (a.left < b.left || a.right > b.right || a.top < b.top || a.bottom > b.bottom) {
    pan((b.left + b.right - a.left - a.right) / 2, (b.top + b.bottom - a.top - a.bottom) / 2);
  }
}

let held = null;
stage.addEventListener("pointerdown", (event) => {
  held = event;
  stage.setPointerCapture(event.pointerId);
});
stage.addEventListener("pointermove", (event) => {
  if (held?.pointerId !== event.pointerId) return;
  pan(event.clientX - held.clientX, event.clientY - held.clientY);
  held = event;
});
stage.addEventListener("lostpointercapture", () => (held = null));
stage.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const pointer = new DOMPoint(event.clientX, event.clientY);
    zoom(Math.exp(-event.deltaY / 400), pointer.matrixTransform(svg.getScreenCTM().inverse()));
  },
  { passive: false },
);

svg.removeAttribute("style");
for (const tip of svg.querySelectorAll("title")) tip.remove(); // Graphviz's ids, as tooltips
go(0);
