// The flame graph's tab: what it asks for, its controls, and its part of the address. flameboxes.js draws the graph.

import { ask, oneAtATime } from "./connection.js";
import { byId, setText } from "./dom.js";
import { drawBoxes, focusBoxes, startBoxes } from "./flameboxes.js";
import { duration, percent } from "./format.js";
import { toast } from "./notices.js";
import { emit, on, state } from "./state.js";
import { isTabOpen, openTab } from "./tabs.js";
import { currentView, mayAsk } from "./updates.js";

/** @import {Flame} from "./protocol.js" */

const tabId = "tab-flame";
const panel = byId("flame");
/** The buttons that choose which frames the graph has. */
const shapeButtons = [...panel.querySelectorAll(/** @type {"button"} */ ("[data-by]"))];

/** What the user has chosen. */
const choice = { by: "layer", zoom: "", held: false };
/** Whether the next graph that is drawn takes the keyboard. */
let awaitsFocus = false;

export function isFlameOpen() {
  return isTabOpen(tabId);
}

/** The request whose work the graph shows, if it does not show the view. */
function shownRequest() {
  return state.requestChosen ? state.request : undefined;
}

const update = oneAtATime(async () => {
  if (!isFlameOpen() || !mayAsk()) return;
  const request = shownRequest();
  const width = byId("flame-boxes").clientWidth;
  const answer = await ask({ flame: { ...currentView(), ...choice, width, request: request?.id } });
  if (answer?.error) toast(answer.error);
  if (!answer?.flame) return;
  showSummary(answer.flame, request?.name);
  drawBoxes(answer.flame, Boolean(state.search));
  if (awaitsFocus) focusBoxes();
  awaitsFocus = false;
});

/** @param {Partial<typeof choice>} changes */
function choose(changes) {
  Object.assign(choice, changes);
  for (const button of shapeButtons) button.ariaPressed = String(button.dataset.by === choice.by);
  emit("flame");
}

/** @type {(shown: Flame, requestName: string | undefined) => void} */
function showSummary(shown, requestName) {
  const total = shown.held ? shown.heldTime : shown.deviceTime;
  const whose = requestName === undefined ? "in view" : `for ${requestName}`;
  let summary = `${duration(total)} of ${shown.held ? "held" : "device"} time ${whose}`;
  if (shownRequest()?.batches) summary += ", with its share of each batch";
  if (shownRequest()?.partial) summary += ", less the work that was evicted";
  if (state.search && total) {
    const matched = shown.matchedTime ?? 0;
    summary += matched ? ` · ${duration(matched)} (${percent(matched / total)}) matches` : " · no match";
  }
  setText(byId("flame-summary"), total ? summary : `No GPU work ${whose}.`);
  setText(byId("flame-note"), total ? noteOn(shown) : "");
  byId("flame-measure").hidden = !shown.heldTime || !shown.deviceTime;
  byId("flame-device").ariaPressed = String(!shown.held);
  byId("flame-held").ariaPressed = String(Boolean(shown.held));
  byId("flame-reset").hidden = !shown.zoomed;
}

/** @param {Flame} shown */
function noteOn(shown) {
  if (shown.held) return "Held time includes the gaps between kernels. A profile window times each kernel.";
  return shown.hasStacks ? "" : "This work has no stacks. Run with --stacks to see layers and lines.";
}

/** Opens the tab, and gives it the keyboard. */
export function openFlame() {
  awaitsFocus = true;
  openTab(tabId);
}

/** The fields of the page's address. */
export function flameFields() {
  const isOpen = isFlameOpen();
  return { flame: isOpen && choice.by, box: isOpen && choice.zoom, time: isOpen && choice.held && "held" };
}

/** @param {URLSearchParams} fields */
export function restoreFlame(fields) {
  const by = shapeButtons.find((button) => button.dataset.by === fields.get("flame"))?.dataset.by;
  choose({ by: by ?? "layer", zoom: (fields.get("box") ?? "").slice(0, 32), held: fields.get("time") === "held" });
  if (by) openTab(tabId);
  else if (isFlameOpen()) openTab("tab-selection");
}

export function startFlame() {
  startBoxes((zoom) => choose({ zoom }));
  for (const button of shapeButtons) {
    button.addEventListener("click", () => choose({ by: button.dataset.by, zoom: "" }));
  }
  byId("flame-device").addEventListener("click", () => choose({ held: false, zoom: "" }));
  byId("flame-held").addEventListener("click", () => choose({ held: true, zoom: "" }));
  byId("flame-reset").addEventListener("click", () => choose({ zoom: "" }));
  // The panels come once the view has come to rest, and twice a second while it is live.
  on(["panels", "selection", "flame", "tab"], update);
}
