// The boxes of the flame graph, with their tooltip and their keys. Each box is a button.

import { byId, el, fill, refill } from "./dom.js";
import { duration, percent, plural } from "./format.js";
import { hideTooltip, placeTooltip } from "./tooltip.js";

/** @import {Flame, FlameBox} from "./protocol.js" */

/** The pixels from the top of one row to that of the next. */
const rowHeight = 19;
/** The width in pixels below which a box shows no text. */
const narrowestLabel = 26;
/** The number of rows that are shown above the box that is zoomed to, besides the first. */
const shownAncestors = 3;

/** @type {Record<string, string>} What the tooltip calls each kind of box. */
const kindNames = {
  operation: "Operation",
  range: "Range",
  pass: "Backward pass",
  layer: "Layer",
  code: "Your code",
  library: "A library's code",
  operator: "Operator",
  kernel: "Work on the GPU",
  held: "Launches of light mode",
};

const graph = byId("flame-boxes");
/** @type {FlameBox[]} Those that are drawn, in the order of the graph's buttons. */
let boxes = [];
/** @type {Flame | undefined} */
let drawn;
/** @type {(id: string) => void} */
let zoomTo = () => {};

/**
 * The text in a box. A layer leaves out what the layer above it says.
 * @type {(box: FlameBox, above: FlameBox | undefined) => string}
 */
function labelOf(box, above) {
  if (!box.depth) return "all";
  if (box.place) return `${box.name} ${box.place.split("/").pop()}`;
  const isInside = box.kind === "layer" && above?.kind === "layer" && box.name.startsWith(`${above.name}.`);
  return isInside ? box.name.slice(above.name.length + 1) : box.name;
}

/** @param {FlameBox} box */
function timeAndShare(box) {
  return `${duration(box.time)}, ${percent(box.time / boxes[0].time)}`;
}

/** @type {(flame: Flame) => HTMLElement[]} */
function makeButtons(flame) {
  const zoomed = flame.zoomed ?? 0;
  const hiddenRows = Math.max(zoomed - shownAncestors - 1, 0);
  const whole = flame.boxes?.[zoomed].time ?? 1;
  const leastLabelled = (whole * narrowestLabel) / graph.clientWidth;
  /** @type {FlameBox[]} The last box of each depth. */
  const path = [];
  let rows = 0;
  const buttons = boxes.map((box) => {
    const row = box.depth && box.depth - hiddenRows;
    const label = labelOf(box, path[box.depth - 1]);
    const button = el("button", "", label);
    button.dataset.kind = box.kind;
    path[box.depth] = box;
    rows = Math.max(rows, row + 1);
    button.classList.toggle("above", box.depth < zoomed);
    button.classList.toggle("narrow", box.time < leastLabelled);
    button.classList.toggle("match", Boolean(box.match));
    button.tabIndex = box.depth === zoomed ? 0 : -1;
    button.ariaLabel = `${label}, ${timeAndShare(box)}`;
    button.style.top = `${row * rowHeight}px`;
    button.style.left = `${(100 * box.start) / whole}%`;
    button.style.width = `${Math.min((100 * box.time) / whole, 100)}%`;
    return button;
  });
  graph.style.height = `${rows * rowHeight}px`;
  return buttons;
}

/** @type {(flame: Flame, searching: boolean) => void} */
export function drawBoxes(flame, searching) {
  if (graph.querySelector(":active")) return; // A live graph holds still during a click.
  const focused = boxOf(document.activeElement);
  const zoomed = flame.zoomed ?? 0;
  const hasZoomed = flame.boxes?.[zoomed].id !== drawn?.boxes?.[drawn.zoomed ?? 0].id;
  drawn = flame;
  boxes = (flame.boxes ?? []).filter((box) => !box.depth || box.depth >= zoomed - shownAncestors);
  graph.classList.toggle("searching", searching);
  refill(graph, flame, () => makeButtons(flame));
  if (hasZoomed) graph.parentElement?.scrollTo(0, 0);
  if (!focused) return;
  const same = buttonOf(boxes.find((box) => box.id && box.id === focused.id));
  if (same) same.focus({ preventScroll: true });
  else focusBoxes();
}

/** @param {EventTarget | null} target */
function boxOf(target) {
  return target instanceof Element ? boxes[[...graph.children].indexOf(target)] : undefined;
}

/** @param {FlameBox | undefined} box */
function buttonOf(box) {
  return box && /** @type {HTMLElement} */ (graph.children[boxes.indexOf(box)]);
}

/** Gives the keyboard to the box that is zoomed to. */
export function focusBoxes() {
  buttonOf(boxes.find((box) => box.depth === (drawn?.zoomed ?? 0)))?.focus();
}

/** @param {FlameBox} box */
function describe(box) {
  const kind = kindNames[box.kind];
  const measure = drawn?.held ? "held time" : "device time";
  return [
    el("strong", "", box.name || "All"),
    box.place !== undefined && el("div", "", box.place),
    el("div", "", `${timeAndShare(box)} of the ${measure}`),
    el("div", "muted", [kind, box.count && plural(box.count, "activity", "activities")].filter(Boolean).join(" · ")),
  ];
}

/**
 * Shows a box's tooltip at a point on the screen.
 * @type {(box: FlameBox | undefined, x: number, y: number) => void}
 */
function showTip(box, x, y) {
  byId("tooltip").hidden = !box;
  if (!box) return;
  fill(byId("tooltip"), ...describe(box));
  placeTooltip(x, y);
}

/** @param {FlameBox} box */
function parentOf(box) {
  return boxes.slice(0, boxes.indexOf(box)).findLast((other) => other.depth < box.depth);
}

/** @type {(box: FlameBox, direction: number) => FlameBox | undefined} */
function neighbourOf(box, direction) {
  const row = boxes.filter((other) => other.depth === box.depth);
  return row[row.indexOf(box) + direction];
}

/** @param {FlameBox} box */
function firstChildOf(box) {
  const next = boxes[boxes.indexOf(box) + 1];
  return next?.depth > box.depth ? next : undefined;
}

/** @type {Record<string, (box: FlameBox) => FlameBox | undefined>} Where each key moves the focus. */
const moves = {
  ArrowUp: parentOf,
  ArrowDown: firstChildOf,
  ArrowLeft: (box) => neighbourOf(box, -1),
  ArrowRight: (box) => neighbourOf(box, 1),
};

/**
 * Zooms to a box. The merged one of those that are too narrow zooms to their parent, which widens them.
 * @param {FlameBox | undefined} box
 */
function zoomToBox(box) {
  const target = box && (box.id ? box : parentOf(box));
  if (target) zoomTo(target.depth ? target.id : "");
}

/** @param {KeyboardEvent} event */
function pressed(event) {
  const box = boxOf(event.target);
  if (!box || event.ctrlKey || event.metaKey || event.altKey) return;
  if (Object.hasOwn(moves, event.key)) buttonOf(moves[event.key](box))?.focus();
  else if (event.key === "Escape" && drawn?.zoomed) zoomTo("");
  else return;
  event.preventDefault();
}

/** @param {(id: string) => void} zoom is told of the box that the user wants to fill the graph */
export function startBoxes(zoom) {
  zoomTo = zoom;
  graph.addEventListener("click", (event) => {
    event.stopPropagation(); // The graph keeps the keyboard.
    zoomToBox(boxOf(event.target));
  });
  graph.addEventListener("keydown", pressed);
  graph.addEventListener("pointermove", (event) => showTip(boxOf(event.target), event.clientX, event.clientY));
  graph.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof HTMLElement) || !target.matches(":focus-visible")) return;
    const { left, bottom } = target.getBoundingClientRect();
    showTip(boxOf(target), left, bottom - rowHeight / 2);
  });
  for (const type of ["pointerleave", "focusout"]) graph.addEventListener(type, hideTooltip);
}
