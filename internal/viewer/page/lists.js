// The lists of top kernels and of what was dropped, and how all lists are updated.

import { bar, button, byId, el, refill, setText } from "./dom.js";
import { count, duration, percent } from "./format.js";
import { reveal, selectBy } from "./selection.js";
import { on, state } from "./state.js";

/** @import {Kernel, Loss} from "./protocol.js" */

/** @param {Kernel[]} kernels */
function kernelRows(kernels) {
  const total = state.panels?.kernelTime || 1;
  return kernels.map(({ name, time, mean, longest, id, count: calls }) => {
    const row = button("row", () => selectBy(() => ({ details: id }), reveal),
      el("span", "name", el("span", "clipped", name)),
      el("span", "bars", bar("busy", time / total)),
      ...[count(calls), duration(time), percent(time / total)].map((text) => el("span", "number", text)));
    row.title = `${name}\nMean ${duration(mean)}. Click for the longest, ${duration(longest)}.`;
    return row;
  });
}

/** @param {Loss[]} losses */
function lossRows(losses) {
  return losses.map((loss) => el("div", "loss",
    el("span", "number", count(loss.count)),
    el("span", "", loss.what),
    el("code", "", loss.reason)));
}

/**
 * Fills a list with its rows, or with the text none once it is known that there are no items.
 * @type {<T>(id: string, items: T[] | undefined, rows: (items: T[]) => HTMLElement[], none: string) => void}
 */
export function updateList(id, items, rows, none) {
  const parent = byId(id);
  // Live rows hold still while the user aims at one.
  if (state.hello?.live && state.panels && parent.querySelector("button:hover, button:focus-visible")) return;
  refill(parent, [items, Boolean(state.panels), none], () => {
    if (items?.length) return rows(items);
    return [state.panels && el("p", "none", none)];
  });
}

/**
 * Calls update when there are new panels, and when rows that were held still can catch up.
 * @param {() => void} update
 */
export function onListsDue(update) {
  on(["panels"], update);
  for (const type of ["pointerleave", "focusout"]) {
    byId("side").addEventListener(type, () => setTimeout(update));
  }
}

function updateKernels() {
  const noKernels = state.status?.runs
    ? "No timed kernels in view. Light mode times them only in a profile window. Select a run to see its launches."
    : "No kernels in view.";
  updateList("kernels", state.panels?.kernels, kernelRows, noKernels);
}

function updateLosses() {
  const losses = state.panels?.losses ?? [];
  const shown = losses.filter((loss) => loss.shown);
  const nothingMissing = state.status?.warnings
    ? "No drop was counted, but the input has faults. The banner names them."
    : "Nothing has been dropped.";
  updateList("missing", losses.filter((loss) => !loss.shown), lossRows, nothingMissing);
  updateList("not-dropped", shown, lossRows, "");
  byId("not-dropped-section").hidden = !shown.length;
}

function updateDroppedCount() {
  const dropped = state.status?.dropped ?? 0;
  setText(byId("dropped-count"), `${count(dropped)} dropped`);
  byId("dropped-count").classList.toggle("alarm", dropped > 0);
}

export function startLists() {
  onListsDue(updateKernels);
  on(["panels"], updateLosses);
  on(["status"], updateDroppedCount);
}
