// Selecting an item or a request, and moving the selection.

import { ask } from "./connection.js";
import { byId } from "./dom.js";
import { toast } from "./notices.js";
import { band, rowOfLane, rows } from "./rows.js";
import { emit, on, state } from "./state.js";
import { pause, show, timeAt, view, xOf } from "./viewport.js";

/** @import {Details, Question, Request} from "./protocol.js" */

/** @type {Promise<unknown>} */
let turn = Promise.resolve();
let scrollDue = false;

/** @type {(item: Details | undefined, request: Request | undefined) => void} */
function select(item, request) {
  Object.assign(state, { item, request });
  emit("selection");
  scrollDue = true;
  scrollToItem();
  if (item || request) pause();
  else emit("view");
}

export function clearSelection() {
  select(undefined, undefined);
}

/**
 * Selects the item that a question finds, and reports whether there was one. The
 * question is made in its turn, so that quick keys each start from the one before.
 * @type {(question: () => Question | undefined, then?: (item: Details) => void) => Promise<boolean>}
 */
export function selectBy(question, then) {
  const found = turn.then(async () => {
    const asked = question();
    const answer = asked && (await ask(asked));
    if (answer?.error) toast(answer.error);
    if (!answer?.details) return false;
    select(answer.details, answer.details.request);
    then?.(answer.details);
    return true;
  });
  turn = found;
  return found;
}

/** @param {number} id */
export async function selectRequest(id) {
  const answer = await ask({ request: id });
  if (answer?.error) toast(answer.error);
  if (!answer?.request) return;
  select(undefined, answer.request);
  zoomToRequest();
}

/** Scrolls to the selected item's lane, once the frame has it. */
function scrollToItem() {
  const row = rowOfLane(state.item?.lane);
  if (!scrollDue || !row) return;
  scrollDue = false;
  const scroller = byId("lanes");
  const { top, height } = band(row, state.item?.depth);
  scroller.scrollTop = Math.max(top + height + 8 - scroller.clientHeight, Math.min(top - 30, scroller.scrollTop));
}

/**
 * Brings an item into sight, and changes the scale only if it is too small to see.
 * @param {Details} item
 */
export function reveal(item) {
  if (state.collapsed.delete(item.group)) emit("view");
  const [left, width] = [xOf(BigInt(item.start)), (item.length * view.width) / view.span];
  if (width < 3 && item.length) show(BigInt(item.start), item.length, 0.05);
  else if (left + width < 8 || left > view.width - 8) show(BigInt(item.start), item.length || 1, Math.min(0.9, (item.length || 1) / view.span));
}

export function zoomToRequest() {
  if (state.request) show(BigInt(state.request.start), state.request.reach);
}

export function zoomToSelection() {
  if (state.item) show(BigInt(state.item.start), state.item.length, 0.5);
  else zoomToRequest();
}

/** Shows the selected item together with its launch. */
export function zoomToLaunch() {
  const { item } = state;
  if (item?.launch) show(BigInt(item.launch.time), Math.max(0, item.launch.wait) + item.length, 0.6);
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

/**
 * Selects the nearest item in the next row up or down that has something in view.
 * With no selection it starts from the top or the bottom, in the middle of the view.
 * @param {number} direction
 */
export function stepAcross(direction) {
  selectBy(() => {
    const { item } = state;
    const places = rows.flatMap(({ lane }) => Array.from({ length: lane?.device ? 1 : (lane?.depths ?? 0) }, (_, depth) => ({ lane, depth })));
    if (direction < 0) places.reverse();
    const here = places.findIndex(({ lane, depth }) => lane?.id === item?.lane && depth === (item?.depth ?? 0));
    const next = places.slice(here + 1).find(({ lane, depth }) => lane?.blocks?.some((block) => (block.d ?? 0) === depth));
    const x = item ? xOf(BigInt(item.start) + BigInt(Math.floor(item.length / 2))) : view.width / 2;
    const at = String(timeAt(Math.max(0, Math.min(view.width, x))));
    return next && { step: { at, direction: 0, lane: next.lane?.id, depth: next.depth } };
  }, reveal);
}

export function startSelection() {
  on(["frame"], scrollToItem);
}
