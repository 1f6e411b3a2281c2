// Keeps a step's node and its inputs on the stage, large enough to read, with an overview beside.
"use strict";

const byId = (id) => document.getElementById(id);
const clamp = (x, low, high) => Math.max(low, Math.min(high, x));

function shape(parent, tag, attributes = {}) {
  const made = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function bounds(boxes) {
  const [x, y] = ["x", "y"].map((side) => Math.min(...boxes.map((box) => box[side])));
  const width = Math.max(...boxes.map((box) => box.x + box.width)) - x;
  const height = Math.max(...boxes.map((box) => box.y + box.height)) - y;
  return { x, y, width, height };
}

const middle = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });

class Camera {
  // Scales are in pixels to a unit of the picture, whose smallest text is 12 units high.
  static READABLE = 1.02;
  static COMFORTABLE = 1.3;
  static LARGEST = 2;
  static MARGIN = 6; // pixels around what is framed
  static GAP = 8; // units between the cards of a close-up

  constructor(stage, overview, steps) {
    Object.assign(this, { stage, overview, steps, x: 0, y: 0, scale: 1, chosen: null });
    const svg = stage.querySelector("svg");
    for (const name of ["viewBox", "style"]) svg.removeAttribute(name);
    for (const tip of svg.querySelectorAll("title")) tip.remove(); // Graphviz's ids, as tooltips
    this.graph = svg.querySelector(".graph");
    this.paper = this.graph.querySelector("polygon");
    this.arrows = shape(this.graph, "path", { id: "arrows" });
    this.paper.after(this.arrows);
    this.listen();
  }

  scaleFor({ width, height }) {
    const [across, down] = [this.stage.clientWidth, this.stage.clientHeight];
    return Math.min((across - 2 * Camera.MARGIN) / width, (down - 2 * Camera.MARGIN) / height);
  }

  // Frames a node and its sources. If they lie too far apart and `mayGather`, they come closer.
  follow(node, sources, mayGather) {
    this.subject = node;
    this.scatter();
    const whole = this.paper.getBBox();
    const legible = this.scaleFor(whole) >= Camera.READABLE;
    this.overview.classList.toggle("needless", legible && this.chosen === null);
    let wanted = bounds([node, ...sources].map((card) => card.getBBox()));
    if (this.chosen !== null) this.scale = this.chosen;
    else if (legible) this.scale = Math.min(this.scaleFor(whole), Camera.LARGEST);
    else {
      if (mayGather && this.scaleFor(wanted) < Camera.READABLE) wanted = this.gather(node, sources);
      this.scale = clamp(this.scaleFor(wanted), mayGather ? 0 : Camera.READABLE, Camera.COMFORTABLE);
    }
    if (this.scaleFor(wanted) < this.scale) wanted = node.getBBox();
    this.bringIn(wanted, this.stage.classList.contains("close-up") ? wanted : whole);
  }

  // Moves as little as it can to show `wanted`, and shows no more empty paper than it must.
  bringIn(wanted, whole) {
    const margin = Camera.MARGIN / this.scale;
    const { width, height } = this.window();
    for (const [at, size, room] of [["x", "width", width], ["y", "height", height]]) {
      const limits = (box) => [box[at] - margin, box[at] + box[size] + margin - room];
      const [first, last] = limits(whole);
      const [latest, earliest] = limits(wanted);
      const inSight = earliest <= this[at] && this[at] <= latest;
      const start = inSight ? this[at] : (earliest + latest) / 2;
      this[at] = first > last ? (first + last) / 2 : clamp(start, first, last);
    }
    this.draw();
  }

  // Sets the sources out in a grid, to the left of the node or else above it. Gives their bounds.
  gather(node, sources) {
    const home = node.getBBox();
    const boxes = sources.map((card) => card.getBBox());
    const [across, down] = ["width", "height"].map(
      (size) => Math.max(0, ...boxes.map((box) => box[size])) + Camera.GAP,
    );
    const room = (pixels) => (pixels - 2 * Camera.MARGIN) / Camera.READABLE + Camera.GAP;
    const most = (length, each) => clamp(Math.floor(length / each), 1, boxes.length);
    const [width, height] = [room(this.stage.clientWidth), room(this.stage.clientHeight)];
    let columns = Math.ceil(boxes.length / most(height, down));
    const beside = columns * across + 70 + home.width <= width;
    if (!beside) columns = most(width, across);
    const rows = Math.ceil(boxes.length / columns);
    const centre = middle(home);
    const left = beside ? home.x - 70 - columns * across : centre.x - (columns * across) / 2;
    const top = beside ? centre.y - (rows * down) / 2 : home.y - 18 - rows * down;
    const end = beside ? `${home.x} ${centre.y}` : `${centre.x} ${home.y}`;
    const placed = boxes.map(({ x, y, width, height }, i) => {
      const to = { x: left + (i % columns) * across, y: top + Math.floor(i / columns) * down };
      to.x += (across - width) / 2;
      to.y += (down - height) / 2;
      sources[i].setAttribute("transform", `translate(${to.x - x} ${to.y - y})`);
      return { ...to, width, height };
    });
    const lines = placed.map(middle).map(({ x, y }) => `M ${x} ${y} L ${end}`);
    this.arrows.setAttribute("d", lines.join(" "));
    const all = bounds([home, ...placed]);
    this.stage.classList.add("close-up");
    this.stage.style.minHeight = `${Math.ceil(all.height * Camera.READABLE) + 2 * Camera.MARGIN}px`;
    return all;
  }

  scatter() {
    for (const card of this.graph.querySelectorAll("[transform]")) card.removeAttribute("transform");
    this.arrows.removeAttribute("d");
    this.stage.classList.remove("close-up");
    this.stage.style.minHeight = "";
  }

  fit() {
    this.scatter();
    const whole = this.paper.getBBox();
    this.scale = this.chosen = Math.min(this.scaleFor(whole), Camera.LARGEST);
    this.bringIn(whole, whole);
  }

  // `about` is a place on the screen that stays put. Without one, the node comes to the middle.
  zoom(factor, about) {
    const { left, top, width, height } = this.stage.getBoundingClientRect();
    const [right, down] = about ? [about.x - left, about.y - top] : [width / 2, height / 2];
    const pointed = { x: this.x + right / this.scale, y: this.y + down / this.scale };
    const { x, y } = about ? pointed : middle(this.subject.getBBox());
    const smallest = Math.min(this.scaleFor(this.paper.getBBox()), 1) / 2;
    this.scale = this.chosen = clamp(this.scale * factor, smallest, 6);
    this.x = x - right / this.scale;
    this.y = y - down / this.scale;
    this.draw();
  }

  pan(right, down) {
    this.x -= right / this.scale;
    this.y -= down / this.scale;
    this.draw();
  }

  window() {
    const { x, y, scale, stage } = this;
    return { x, y, width: stage.clientWidth / scale, height: stage.clientHeight / scale };
  }

  draw() {
    this.graph.setAttribute("transform", `scale(${this.scale}) translate(${-this.x} ${-this.y})`);
    byId("follow").setAttribute("aria-disabled", this.chosen === null);
    // One finger scrolls the page, unless some of the graph lies above or below the stage.
    const taller = this.paper.getBBox().height * this.scale > this.stage.clientHeight;
    this.stage.classList.toggle("tall", taller);
    this.sketches ??= this.sketch();
    for (const [card, rect] of this.sketches) {
      rect.setAttribute("fill", card.dataset.fill ?? "white");
      for (const mark of ["focus", "source"]) rect.classList.toggle(mark, card.matches(`.${mark}`));
    }
    this.overview.querySelector("#window")?.remove();
    if (!this.stage.classList.contains("close-up")) {
      shape(this.overview, "rect", { id: "window", ...this.window() });
    }
  }

  // Draws the overview, and gives each card's rectangle in it. A hidden page has no sizes yet.
  sketch() {
    const place = (each) => bounds([each.getBBox()]);
    this.overview.setAttribute("viewBox", Object.values(place(this.paper)).join(" "));
    const point = (id) => Object.values(middle(place(byId(id)))).join(" ");
    const links = this.steps
      .filter((step) => step.phase === "forward")
      .flatMap((step) => step.sources.map((id) => `M ${point(id)} L ${point(step.node)}`));
    shape(this.overview, "path", { d: links.join(" ") });
    const cards = [...this.graph.querySelectorAll(".card")];
    return cards.map((card) => [card, shape(this.overview, "rect", place(card))]);
  }

  listen() {
    const { stage, overview } = this;
    const held = new Map(); // where each finger, or the mouse, last was
    const spread = ([a, b]) => Math.hypot(a.x - b.x, a.y - b.y) || 1;
    stage.addEventListener("pointerdown", (event) => {
      held.set(event.pointerId, event);
      stage.setPointerCapture(event.pointerId);
    });
    stage.addEventListener("lostpointercapture", (event) => held.delete(event.pointerId));
    stage.addEventListener("pointermove", (event) => {
      const [last, before] = [held.get(event.pointerId), [...held.values()]];
      if (!last) return;
      held.set(event.pointerId, event);
      this.pan((event.x - last.x) / held.size, (event.y - last.y) / held.size);
      if (held.size !== 2) return;
      const [a, b] = held.values();
      this.zoom(spread([a, b]) / spread(before), { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
    });
    const active = { passive: false };
    stage.addEventListener("touchmove", (e) => e.touches.length > 1 && e.preventDefault(), active);
    const wheel = (event) => {
      // A plain wheel belongs to the page. A trackpad's pinch comes as a wheel with Ctrl.
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(Math.exp(-clamp(event.deltaY, -30, 30) / 100), event);
    };
    stage.addEventListener("wheel", wheel, active);
    overview.addEventListener("click", (event) => {
      const to = new DOMPoint(event.x, event.y).matrixTransform(overview.getScreenCTM().inverse());
      this.scatter();
      const from = middle(this.window());
      this.pan((from.x - to.x) * this.scale, (from.y - to.y) * this.scale);
    });
  }
}
