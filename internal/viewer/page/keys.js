// The keyboard, and the help that lists it.

import { byId, el, fill } from "./dom.js";
import { openFlame } from "./flame.js";
import { focusConsole } from "./log.js";
import { findNext, setSearch } from "./search.js";
import {
  clearSelection, stepAcross, stepAlong, stepThroughWork, zoomToLaunch, zoomToRequest, zoomToSelection,
} from "./selection.js";
import { state } from "./state.js";
import { toggleTheme } from "./theme.js";
import { pan, showAll, toggleFollow, view, zoomIn, zoomOut } from "./viewport.js";

/** @type {HTMLDialogElement} */
const help = byId("help");

/** @param {number} direction */
function nudge(direction) {
  pan((direction * view.width) / 8);
}

/** @param {number} direction */
function moveSideways(direction) {
  if (state.requestChosen) stepThroughWork(direction);
  else if (state.item) stepAlong(direction);
  else nudge(direction);
}

/** @param {number} direction */
function scrollLanes(direction) {
  const lanes = byId("lanes");
  lanes.scrollBy(0, direction * 0.8 * lanes.clientHeight);
}

function clearSelectionOrSearch() {
  if (state.item || state.request) clearSelection();
  else setSearch("");
}

/**
 * Each entry is a line of the help, with the actions of its keys.
 * @type {[label: string, what: string, actions: Record<string, () => void>][]}
 */
const bindings = [
  ["W S", "Zoom in and out; also + and −", { w: zoomIn, s: zoomOut, "+": zoomIn, "=": zoomIn, "-": zoomOut }],
  ["A D", "Pan", { a: () => nudge(-1), d: () => nudge(1) }],
  ["0", "Show all that is held", { 0: showAll }],
  ["Space", "Pause, or follow the present", { " ": toggleFollow }],
  ["↑ ↓", "Select in the row above or below", { ArrowUp: () => stepAcross(-1), ArrowDown: () => stepAcross(1) }],
  ["← →", "Step along the row, or through a request's work; pan if nothing is selected", {
    ArrowLeft: () => moveSideways(-1),
    ArrowRight: () => moveSideways(1),
  }],
  ["F L R", "Zoom to the selection, its launch, its request", {
    f: zoomToSelection,
    l: zoomToLaunch,
    r: zoomToRequest,
  }],
  ["PgUp PgDn", "Scroll the lanes", { PageUp: () => scrollLanes(-1), PageDown: () => scrollLanes(1) }],
  ["/", "Search", { "/": () => /** @type {HTMLInputElement} */ (byId("search")).select() }],
  ["N P", "Next and previous match", { n: () => findNext(1), p: () => findNext(-1) }],
  ["Esc", "Clear the selection, then the search", { Escape: clearSelectionOrSearch }],
  ["G", "Flame graph. There the arrows move, Enter zooms in and Esc zooms out.", { g: openFlame }],
  ["C", "Console", { c: focusConsole }],
  ["E", "Export the view", { e: () => byId("export").click() }],
  ["T", "Light or dark", { t: toggleTheme }],
  ["?", "This help", { "?": () => help.showModal() }],
];

const actions = new Map(bindings.flatMap(([, , keys]) => Object.entries(keys)));

/** @param {KeyboardEvent} event */
function pressed(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || help.open || event.defaultPrevented) return;
  const target = /** @type {HTMLElement} */ (event.target);
  if (target instanceof HTMLInputElement) {
    if (event.key === "Escape") byId("lanes").focus();
    return;
  }
  // A control keeps its own keys, and a list those that scroll it.
  if (event.key === " " && target.matches("button")) return;
  const scrollsList = target.closest(".scrolls") && target.matches(":focus-visible");
  if (scrollsList && /^(Page|ArrowUp|ArrowDown)/.test(event.key)) return;
  const action = actions.get(event.key.length === 1 ? event.key.toLowerCase() : event.key);
  if (!action) return;
  event.preventDefault();
  action();
}

export function startKeys() {
  fill(byId("keys"), ...bindings.flatMap(([label, what]) => [
    el("dt", "", ...label.split(" ").map((key) => el("kbd", "", key))),
    el("dd", "", what),
  ]));
  document.addEventListener("keydown", pressed);
  // A button that was clicked gives the keys back to the timeline, so that Space pauses.
  document.addEventListener("click", (event) => {
    if (event.detail && !help.open && document.activeElement instanceof HTMLButtonElement) byId("lanes").focus();
  });
  byId("show-help").addEventListener("click", () => help.showModal());
  byId("close-help").addEventListener("click", () => help.close());
  help.addEventListener("click", (event) => {
    if (event.target === help) help.close(); // The click was on the backdrop.
  });
}
