// Selecting an item or a request, and moving the selection.

import { ask, oneAtATime } from "./connection.js";
import { byId } from "./dom.js";
import { clamp } from "./math.js";
import { toast } from "./notices.js";
import { depthBand, rowOfLane, rows } from "./rows.js";
import { emit, on, state } from "./state.js";
import { pause, show, timeAt, view, viewEnd, xOf } from "./viewport.js";

/** @import {Details, Question, Request} from "./protocol.js" */

/** The width in pixels below which an item is too small to see. */
const smallestVisible = 3;
/** The pixels of an item that must be inside the plot for it to be in sight. */
const edgeMargin = 8;

/** @type {Promise<unknown>} The last change of the selection, which the next one waits for. */
let turn = Promise.resolve();
/** Whether the lanes have yet to scroll to the selected item. */
let scrollDue = false;

/** @type {(item: Details | undefined, request: Request | undefined, requestChosen?: boolean) => void} */
function select(item, request, requestChosen = false) {
  state.item = item;
  state.request = request;
  state.requestChosen = requestChosen;
  emit("selection");
  scrollDue = true;
  scrollToItem();
  if (item || request) pause();
  else emit("view");
}

export function clearSelection() {
  state.listedTime = undefined;
  select(undefined, undefined);
}

/**
 * Runs a change of the selection after those before it, so that quick keys each start from the one before.
 * @type {<T>(change: () => Promise<T>) => Promise<T>}
 */
function inTurn(change) {
  const done = turn.then(change);
  turn = done;
  return done;
}

/** @param {Question | undefined} question */
async function askOrToast(question) {
  const answer = question && (await ask(question));
  if (answer?.error) toast(answer.error);
  return answer;
}

/**
 * Selects the item that a question finds, and reports whether there was one. The question is made in its turn.
 * @type {(question: () => Question | undefined, then?: (item: Details) => void) => Promise<boolean>}
 */
export function selectBy(question, then) {
  return inTurn(async () => {
    const item = (await askOrToast(question()))?.details;
    if (!item) return false;
    select(item, item.request);
    then?.(item);
    return true;
  });
}

/**
 * Selects the piece of the chosen request's work that a question finds. The request stays chosen.
 * @param {() => Question | undefined} question
 */
export function selectWork(question) {
  inTurn(async () => {
    const item = (await askOrToast(question()))?.details;
    if (!item || !state.requestChosen) return;
    select(item, state.request, true);
    reveal(item);
  });
}

/**
 * Selects the next or previous piece of the chosen request's work.
 * @param {number} direction
 */
export function stepThroughWork(direction) {
  selectWork(() => {
    const { item, request } = state;
    return request && { step: { item: item?.id, direction, request: request.id, onlyWork: true } };
  });
}

/** @param {number} id */
export function selectRequest(id) {
  inTurn(async () => {
    const request = (await askOrToast({ request: id }))?.request;
    if (!request) return;
    select(undefined, request, true);
    zoomToRequest();
  });
}

/** Turns from the selected item to its request, and leaves the view as it is. */
export function chooseRequestOfItem() {
  select(state.item, state.request, true);
}

/**
 * Selects what an address names, and reports whether the server has all of that.
 * @type {(itemId: string | null, requestKey: string | null) => Promise<boolean>}
 */
export function restoreSelection(itemId, requestKey) {
  return inTurn(async () => {
    const item = itemId ? (await ask({ details: itemId }))?.details : undefined;
    const found = requestKey ? (await ask({ request: parseInt(requestKey, 10) }))?.request : undefined;
    // In another run, the same id is another request.
    const chosen = found?.key === requestKey ? found : undefined;
    select(item, chosen ?? item?.request, Boolean(chosen));
    return Boolean(item || !itemId) && Boolean(chosen || !requestKey);
  });
}

/** The version of the server's window for which the selected request was last asked for again. */
let refreshedVersion = 0;

/** Asks for the selected request again, since its work and its diagnosis may have come after it was selected. */
const refreshRequest = oneAtATime(async () => {
  const id = state.request?.id;
  const version = state.panels?.version ?? 0;
  if (!id || !state.hello?.live || version === refreshedVersion) return;
  refreshedVersion = version;
  const request = (await ask({ request: id }))?.request;
  if (!request || request.id !== state.request?.id) return;
  state.request = request;
  emit("request");
});

/**
 * Shows a stretch. While a request is chosen, the list stays with the view that it was chosen from, so that the user
 * can go on to the next one.
 * @type {typeof show}
 */
function showKeepingList(start, length, share) {
  const listedTime = state.listedTime ?? { from: String(view.from), to: String(viewEnd()) };
  show(start, length, share);
  if (state.requestChosen) state.listedTime = listedTime;
}

/** Scrolls to the selected item's lane, once the frame has it. */
function scrollToItem() {
  const row = rowOfLane(state.item?.lane);
  if (!scrollDue || !row) return;
  scrollDue = false;
  const scroller = byId("lanes");
  const { top, height } = depthBand(row, state.item?.depth);
  const withItemAtBottom = top + height + 8 - scroller.clientHeight;
  const withItemAtTop = top - 30;
  scroller.scrollTop = clamp(scroller.scrollTop, withItemAtBottom, withItemAtTop);
}

/**
 * Brings an item into sight, and changes the scale only if it is too small to see.
 * @param {Details} item
 */
export function reveal(item) {
  const wasCollapsed = state.collapsed.delete(item.group);
  if (wasCollapsed) emit("view");
  const start = BigInt(item.start);
  const left = xOf(start);
  const width = (item.length * view.width) / view.span;
  if (width < smallestVisible && item.length) {
    showKeepingList(start, item.length, 0.05);
  } else if (left + width < edgeMargin || left > view.width - edgeMargin) {
    const length = item.length || 1;
    showKeepingList(start, length, Math.min(0.9, length / view.span));
  }
}

export function zoomToRequest() {
  if (state.request) showKeepingList(BigInt(state.request.start), state.request.reach);
}

export function zoomToSelection() {
  if (state.item) showKeepingList(BigInt(state.item.start), state.item.length, 0.5);
  else zoomToRequest();
}

/** Shows the selected item together with its launch. */
export function zoomToLaunch() {
  const { item } = state;
  if (item?.launch) showKeepingList(BigInt(item.launch.time), Math.max(0, item.launch.wait) + item.length, 0.6);
}

/**
 * Selects the next or previous item of the selected one's row.
 * @param {number} direction
 */
export function stepAlong(direction) {
  selectBy(() => {
    const { item } = state;
    return item && { step: { item: item.id, lane: item.lane, depth: item.depth ?? 0, direction } };
  }, reveal);
}

/** Returns each depth of each lane, from top to bottom. A stream counts as one depth, however its records overlap. */
function levels() {
  const list = [];
  for (const { lane } of rows) {
    if (!lane) continue;
    const depths = lane.device ? 1 : lane.depths;
    for (let depth = 0; depth < depths; depth++) {
      const isEmpty = !lane.blocks?.some((block) => (block.d ?? 0) === depth);
      list.push({ lane: lane.id, depth, isEmpty });
    }
  }
  return list;
}

/**
 * Selects the nearest item in the next row up or down that has something in view.
 * With no selection it starts from the top or the bottom, in the middle of the view.
 * @param {number} direction
 */
export function stepAcross(direction) {
  selectBy(() => {
    const { item } = state;
    const ordered = levels();
    if (direction < 0) ordered.reverse();
    const here = ordered.findIndex(({ lane, depth }) => lane === item?.lane && depth === (item.depth ?? 0));
    const next = ordered.slice(here + 1).find(({ isEmpty }) => !isEmpty);
    if (!next) return undefined;
    const x = item ? xOf(BigInt(item.start) + BigInt(Math.floor(item.length / 2))) : view.width / 2;
    const at = String(timeAt(clamp(x, 0, view.width)));
    return { step: { at, direction: 0, lane: next.lane, depth: next.depth } };
  }, reveal);
}

export function startSelection() {
  on(["frame"], scrollToItem);
  on(["panels"], refreshRequest);
}
