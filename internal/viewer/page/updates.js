// Asks for frames and panels as the view and the window change, one of each at a time.

import { restoreAddress } from "./address.js";
import { ask, oneAtATime } from "./connection.js";
import { toast } from "./notices.js";
import { emit, on, state } from "./state.js";
import { follow, placeView, showAll, view, viewEnd } from "./viewport.js";

/** @import {View} from "./protocol.js" */

// Answers come in order, so the panels wait for a pause in which they hold up no frame.
/** The milliseconds that the panels wait after the view has moved. */
const panelsAfterMove = 150;
/** The milliseconds between updates of the panels while the window changes. */
const panelsWhileLive = 500;
/** The width in pixels of the widest view that the server accepts. */
const widestView = 8192;

/** The number of times that the view has moved, which tells whether an answer is for the present view. */
let moves = 0;
let askingPanels = false;
let panelsTimer = 0;
/** Whether this connection has had its first view. */
let hasFirstView = false;
/** Whether a traced process was running at the last status. */
let running = false;

/** @returns {View} */
export function currentView() {
  return {
    from: String(view.from),
    to: String(viewEnd()),
    width: Math.min(widestView, view.width),
    follow: view.mode === "follow",
    search: state.search,
    collapsed: [...state.collapsed],
    allTracks: state.allTracks,
  };
}

export function mayAsk() {
  return Boolean(state.status) && !state.restoring && !document.hidden;
}

const updateFrame = oneAtATime(async () => {
  if (!mayAsk()) return;
  const movesWhenAsked = moves;
  const answer = await ask({ view: { ...currentView(), request: state.search ? 0 : state.request?.id } });
  if (answer?.error) toast(answer.error);
  if (!answer?.frame) return;
  state.frame = answer.frame;
  state.fresh = movesWhenAsked === moves;
  if (state.fresh && view.mode === "follow") placeView(BigInt(answer.frame.to));
  emit("frame");
});

/**
 * Asks for the panels after a delay, unless that is already planned.
 * @param {number} delay
 */
function updatePanels(delay) {
  if (panelsTimer) return;
  panelsTimer = setTimeout(() => {
    panelsTimer = 0;
    if (!mayAsk()) return;
    if (askingPanels) updatePanels(delay);
    else askForPanels();
  }, delay);
}

async function askForPanels() {
  askingPanels = true;
  const answer = await ask({ panels: { ...currentView(), list: { ...state.list, ...state.listedTime } } });
  askingPanels = false;
  if (!answer?.panels) return;
  state.panels = answer.panels;
  emit("panels");
}

function moved() {
  moves++;
  state.fresh = false;
  updateFrame();
  replanPanels(state.panels ? panelsAfterMove : 0);
}

/**
 * Asks for the panels after a delay, whatever was planned.
 * @param {number} delay
 */
function replanPanels(delay) {
  clearTimeout(panelsTimer);
  panelsTimer = 0;
  updatePanels(delay);
}

function statusChanged() {
  const wasRunning = running;
  running = Boolean(state.status?.capture);
  if (!hasFirstView) {
    // What an address names may be in a part of the files that is yet to be read.
    hasFirstView = !state.status?.reading;
    if (hasFirstView) restoreAddress();
  }
  if (state.restoring) return;
  if (wasRunning && !running && view.mode === "follow") {
    showAll(); // The last process has ended, and there is nothing to follow.
  } else if (!wasRunning && running && view.mode === "all") {
    follow(); // The page was open before the program used the GPU.
  } else if (view.mode !== "fixed" || state.status?.version !== state.frame?.version) {
    if (view.mode === "all" || view.from === 0n) placeView();
    updateFrame();
    updatePanels(panelsWhileLive);
  }
}

/** A new connection may be to another server, whose ids mean other things. So all that the last one said goes. */
function connectionChanged() {
  if (state.connection !== "open") return;
  hasFirstView = false;
  state.restoring = true;
  state.collapsed.clear();
  state.frame = undefined;
  state.fresh = false;
  state.panels = undefined;
  state.item = undefined;
  state.request = undefined;
  state.requestChosen = false;
  emit("selection");
  emit("frame");
  emit("panels");
}

export function startUpdates() {
  on(["connection"], connectionChanged);
  on(["status"], statusChanged);
  on(["view"], moved);
  on(["list"], () => replanPanels(0));
  document.addEventListener("visibilitychange", moved);
}
