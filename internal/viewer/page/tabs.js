// Tabs, and the handle that sizes the dock under the timeline.

import { byId } from "./dom.js";
import { drag } from "./pointer.js";

/** @param {Element} tab */
function tabsBeside(tab) {
  return [...(tab.parentElement?.querySelectorAll("button[role=tab]") ?? [])];
}

/** @param {string} id */
export function openTab(id) {
  byId(id).closest("#dock")?.classList.remove("unused"); // it leaves the room to the lanes until it is needed
  for (const tab of /** @type {HTMLElement[]} */ (tabsBeside(byId(id)))) {
    const open = tab.id === id;
    tab.ariaSelected = String(open);
    byId(tab.getAttribute("aria-controls") ?? "").hidden = !open;
  }
}

/** @param {number} pixels */
function growDock(pixels) {
  const dock = byId("dock");
  dock.style.height = `${Math.max(34, Math.min(innerHeight - 220, dock.offsetHeight + pixels))}px`;
}

export function startTabs() {
  for (const tab of document.querySelectorAll("button[role=tab]")) tab.addEventListener("click", () => openTab(tab.id));
  const handle = byId("handle");
  handle.addEventListener("pointerdown", (press) => drag(press, { move: (event, last) => growDock(last.clientY - event.clientY) }));
  handle.addEventListener("keydown", (event) => {
    if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
    event.preventDefault();
    growDock(event.key === "ArrowUp" ? 40 : -40);
  });
}
