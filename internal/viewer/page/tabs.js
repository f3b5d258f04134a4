// Tabs, and the handle that sizes the dock under the timeline.

import { byId } from "./dom.js";
import { clamp } from "./math.js";
import { drag } from "./pointer.js";
import { emit } from "./state.js";

/** The least height of the dock in pixels, at which only its tabs show. */
const lowestDock = 34;
/** The pixels that the dock leaves to the rest of the page. */
const roomAboveDock = 220;
/** The pixels by which an arrow key moves the handle. */
const keyStep = 40;

/** @param {Element} tab */
function tabsBeside(tab) {
  return [...(tab.parentElement?.querySelectorAll("button[role=tab]") ?? [])];
}

/** @param {string} id */
export function openTab(id) {
  // The dock leaves its room to the lanes until one of its tabs is opened.
  byId(id).closest("#dock")?.classList.remove("unused");
  for (const tab of /** @type {HTMLElement[]} */ (tabsBeside(byId(id)))) {
    const open = tab.id === id;
    tab.ariaSelected = String(open);
    byId(tab.getAttribute("aria-controls") ?? "").hidden = !open;
  }
  emit("tab");
}

/** @param {string} id */
export function isTabOpen(id) {
  return byId(id).ariaSelected === "true";
}

/** @param {number} pixels */
function growDock(pixels) {
  const dock = byId("dock");
  dock.style.height = `${clamp(dock.offsetHeight + pixels, lowestDock, innerHeight - roomAboveDock)}px`;
}

export function startTabs() {
  for (const tab of document.querySelectorAll("button[role=tab]")) {
    tab.addEventListener("click", () => openTab(tab.id));
  }
  const handle = byId("handle");
  handle.addEventListener("pointerdown", (press) => {
    drag(press, { move: (event, last) => growDock(last.clientY - event.clientY) });
  });
  handle.addEventListener("keydown", (event) => {
    if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
    event.preventDefault();
    growDock(event.key === "ArrowUp" ? keyStep : -keyStep);
  });
}
