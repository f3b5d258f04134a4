// The keyboard, and the help that lists it.

import { focusConsole } from "./log.js";
import { byId, el, fill } from "./dom.js";
import { findNext, setSearch } from "./search.js";
import { clearSelection, stepAcross, stepAlong, zoomToLaunch, zoomToRequest, zoomToSelection } from "./selection.js";
import { state } from "./state.js";
import { toggleTheme } from "./theme.js";
import { pan, showAll, toggleFollow, view, zoom } from "./viewport.js";

/** @type {HTMLDialogElement} */
const help = byId("help");

const nudge = (/** @type {number} */ direction) => pan((direction * view.width) / 8);
const sideways = (/** @type {number} */ direction) => (state.item ? stepAlong(direction) : nudge(direction));
const scroll = (/** @type {number} */ direction) => byId("lanes").scrollBy(0, direction * 0.8 * byId("lanes").clientHeight);

/** @type {[label: string, what: string, actions: Record<string, () => void>][]} */
const bindings = [
  ["W S", "Zoom in and out; also + and −", { w: () => zoom(0.5), s: () => zoom(2), "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2) }],
  ["A D", "Pan", { a: () => nudge(-1), d: () => nudge(1) }],
  ["0", "Show all that is held", { 0: showAll }],
  ["Space", "Pause, or follow the present", { " ": toggleFollow }],
  ["↑ ↓", "Select in the row above or below", { ArrowUp: () => stepAcross(-1), ArrowDown: () => stepAcross(1) }],
  ["← →", "Select the previous or next; pan if none is", { ArrowLeft: () => sideways(-1), ArrowRight: () => sideways(1) }],
  ["F L R", "Zoom to the selection, its launch, its request", { f: zoomToSelection, l: zoomToLaunch, r: zoomToRequest }],
  ["PgUp PgDn", "Scroll the lanes", { PageUp: () => scroll(-1), PageDown: () => scroll(1) }],
  ["/", "Search", { "/": () => /** @type {HTMLInputElement} */ (byId("search")).select() }],
  ["N P", "Next and previous match", { n: () => findNext(1), p: () => findNext(-1) }],
  ["Esc", "Clear the selection, then the search", { Escape: () => (state.item || state.request ? clearSelection() : setSearch("")) }],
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
  if (/^(Page|ArrowUp|ArrowDown)/.test(event.key) && target.closest(".scrolls") && target.matches(":focus-visible")) return;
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
  help.addEventListener("click", (event) => event.target === help && help.close());
}
