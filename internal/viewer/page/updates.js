// Asks for frames and panels as the view and the window change, one of each at a time.

import { ask } from "./connection.js";
import { toast } from "./notices.js";
import { emit, held, on, state } from "./state.js";
import { end, follow, place, showAll, view } from "./viewport.js";

/** @import {View} from "./protocol.js" */

// Answers come in order, so panels wait for a pause in which they hold up no frame.
const panelsAfterMove = 150;
const panelsWhileLive = 500;

let moves = 0;
let frameDue = false;
let askingFrame = false;
let askingPanels = false;
let panelsTimer = 0;
let placed = false;
let running = false;

/** @returns {View} */
function current() {
  return {
    from: String(view.from),
    to: String(end()),
    width: Math.min(8192, view.width),
    follow: view.mode === "follow",
    search: state.search,
    collapsed: [...state.collapsed],
    allTracks: state.allTracks,
  };
}

async function updateFrame() {
  frameDue = true;
  if (askingFrame || !state.status || document.hidden) return;
  askingFrame = true;
  while (frameDue) {
    frameDue = false;
    const asked = moves;
    const answer = await ask({ view: { ...current(), request: state.search ? 0 : state.request?.id } });
    if (answer?.error) toast(answer.error);
    if (!answer?.frame) continue;
    state.frame = answer.frame;
    state.fresh = asked === moves;
    if (state.fresh && view.mode === "follow") place(BigInt(answer.frame.to));
    emit("frame");
  }
  askingFrame = false;
}

/** @param {number} delay */
function updatePanels(delay) {
  panelsTimer ||= setTimeout(async () => {
    panelsTimer = 0;
    if (!state.status || document.hidden) return;
    if (askingPanels) {
      updatePanels(delay);
      return;
    }
    askingPanels = true;
    const answer = await ask({ panels: current() });
    askingPanels = false;
    if (!answer?.panels) return;
    state.panels = answer.panels;
    emit("panels");
  }, delay);
}

function moved() {
  moves++;
  state.fresh = false;
  updateFrame();
  clearTimeout(panelsTimer);
  panelsTimer = 0;
  updatePanels(state.panels ? panelsAfterMove : 0);
}

/** Chooses the first view of a connection, but keeps a paused one that still shows something. */
function firstView() {
  const all = held();
  if (all && view.mode === "fixed" && view.from < all.end && end() > all.start) emit("view");
  else if (state.hello?.live && (running || !all)) follow();
  else showAll();
}

function statusChanged() {
  const wasRunning = running;
  running = Boolean(state.status?.capture);
  if (!placed) {
    placed = true;
    firstView();
  } else if (wasRunning && !running && view.mode === "follow") {
    showAll(); // the last process has ended, and there is nothing to follow
  } else if (!wasRunning && running && view.mode === "all") {
    follow(); // the page was open before the program used the GPU
  } else if (view.mode !== "fixed" || state.status?.version !== state.frame?.version) {
    if (view.mode === "all" || view.from === 0n) place();
    updateFrame();
    updatePanels(panelsWhileLive);
  }
}

export function startUpdates() {
  on(["link"], () => {
    if (state.link !== "open") return;
    // This may be another server, whose ids mean other things.
    placed = false;
    state.collapsed.clear();
    Object.assign(state, { frame: undefined, panels: undefined, item: undefined, request: undefined, fresh: false });
    for (const topic of /** @type {const} */ (["selection", "frame", "panels"])) emit(topic);
  });
  on(["status"], statusChanged);
  on(["view"], moved);
  document.addEventListener("visibilitychange", moved);
}
