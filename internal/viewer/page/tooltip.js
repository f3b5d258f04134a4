// What lies under the pointer, and the tooltip that tells of it.

import { blockAt, busyShare, projection } from "./blocks.js";
import { byId, el, fill } from "./dom.js";
import { count, duration, percent, quantity, zonedTime } from "./format.js";
import { clamp } from "./math.js";
import { rows } from "./rows.js";
import { state } from "./state.js";
import { swatch } from "./theme.js";
import { pointAt } from "./tracks.js";

/** @import {Child} from "./dom.js" */
/** @import {Block, Frame, Track} from "./protocol.js" */
/** @import {Row} from "./rows.js" */

const tip = byId("tooltip");
const plot = byId("plot");

/** @param {MouseEvent} event */
export function targetUnder(event) {
  const box = plot.getBoundingClientRect();
  const x = event.clientX - box.left;
  const y = event.clientY - box.top + byId("lanes").scrollTop;
  const row = rows.find(({ top, height }) => y >= top && y < top + height);
  const { frame } = state;
  return { x, row, frame, block: row && frame && blockAt(row, frame, x, y) };
}

/** @param {string} text */
function note(text) {
  return el("div", "muted", text);
}

/** @type {(frame: Frame, time: number) => HTMLElement} */
function timeNote(frame, time) {
  return note(zonedTime(BigInt(frame.from) + BigInt(time), 9));
}

/** @type {(block: Block, row: Row) => Child[]} */
function describeMerged(block, row) {
  const ofDevice = row.lane?.held ? "runs" : "activities";
  const what = row.lane?.device ? ofDevice : "scopes";
  const whose = block.x ? " of several requests" : "";
  return [
    el("strong", "", swatch(block.r), `${count(block.n)} ${what}${whose}`),
    el("div", "", `${duration(block.l)}, ${percent(busyShare(block))} ${row.lane?.held ? "held" : "busy"}`),
    note("Click to zoom in"),
  ];
}

/** @type {(block: Block, frame: Frame) => Child[]} */
function describeItem(block, frame) {
  return [
    el("strong", "", swatch(block.r), frame.names[block.t ?? 0]),
    el("div", "", `${duration(block.l)}${block.o ? " so far" : ""} · ${block.k}`),
    timeNote(frame, block.s),
  ];
}

/** @type {(row: Row, frame: Frame, x: number) => Child[] | undefined} */
function describeShade(row, frame, x) {
  const xOfTime = projection(frame);
  const isUnderPointer = (/** @type {[number, number]} */ [from, to]) => xOfTime(from) <= x && x <= xOfTime(to);
  const off = row.group.off?.find(isUnderPointer);
  const stretch = off ?? row.group.profiled?.find(isUnderPointer);
  if (!stretch) return undefined;
  const [from, to] = stretch;
  return [el("strong", "", off ? "Capture was off" : "A profile window was open"), note(`for ${duration(to - from)}`)];
}

/** @type {(track: Track, frame: Frame, x: number) => Child[] | undefined} */
function describePoint(track, frame, x) {
  const point = pointAt(track, frame, x);
  if (!point) return undefined;
  const { name, unit } = track;
  let value = quantity(point.v, unit);
  if (point.max > point.min) value += ` mean, from ${quantity(point.min, unit)} to ${quantity(point.max, unit)}`;
  return [el("strong", "", name), el("div", "", value), timeNote(frame, point.s)];
}

/** @type {(target: ReturnType<typeof targetUnder>) => Child[] | undefined} */
function describe({ x, row, frame, block }) {
  if (!frame || !row) return undefined;
  if (block) return block.n > 1 ? describeMerged(block, row) : describeItem(block, frame);
  if (row.lane) return describeShade(row, frame, x);
  if (row.track) return describePoint(row.track, frame, x);
  return undefined;
}

/** @param {Block | undefined} block */
function cursorOver(block) {
  if (!block) return "";
  return block.n > 1 ? "zoom-in" : "pointer";
}

export function hideTooltip() {
  tip.hidden = true;
}

/** @param {MouseEvent} event */
export function showTooltip(event) {
  const target = targetUnder(event);
  const content = describe(target);
  plot.style.cursor = cursorOver(target.block);
  tip.hidden = !content;
  if (!content) return;
  fill(tip, ...content);
  placeTooltip(event.clientX, event.clientY);
}

/**
 * Puts the tooltip below and to the right of a point on the screen, as far as the window has room.
 * @type {(x: number, y: number) => void}
 */
export function placeTooltip(x, y) {
  const below = y + 18;
  const above = y - tip.offsetHeight - 10;
  tip.style.left = `${clamp(x + 12, 4, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : above}px`;
}
