// Paints a counter track, writes its reading, and finds its value under the pointer.

import { projection } from "./blocks.js";
import { byId, setText } from "./dom.js";
import { quantity } from "./format.js";
import { rows } from "./rows.js";
import { on, state } from "./state.js";
import { palette } from "./theme.js";
import { view } from "./viewport.js";

/** @import {Frame, Point, Track} from "./protocol.js" */
/** @import {Row} from "./rows.js" */

/** The units of a share, each with the value that stands for the whole. */
const wholeShares = new Map([["1", 1], ["%", 100]]);

/**
 * Returns the value at the top of a track: all of a share, or else a round number that changes seldom.
 * @param {Track} track
 */
function ceiling(track) {
  const most = (track.points ?? []).reduce((max, point) => Math.max(max, point.max), 0);
  const whole = wholeShares.get(track.unit) ?? 0;
  if (most <= whole) return whole || 1;
  if (track.unit.startsWith("By")) return 2 ** Math.ceil(Math.log2(most));
  const step = 10 ** Math.floor(Math.log10(most));
  return Math.ceil(most / step) * step;
}

/**
 * Where a point's value stops holding: a reading lasts until the next, and a
 * sample as long as it measured, so that gaps in sampling stay empty.
 * @type {(points: Point[], i: number) => number}
 */
function endOf(points, i) {
  const point = points[i];
  const next = points[i + 1];
  const end = point.s + point.l;
  const twoPixels = (2 * view.span) / view.width;
  return next && (point.l <= twoPixels || next.s - end <= twoPixels) ? next.s : end;
}

/** @type {(context: CanvasRenderingContext2D, row: Row, track: Track, frame: Frame) => void} */
export function paintTrack(context, row, track, frame) {
  const points = track.points ?? [];
  if (!points.length) return;
  const x = projection(frame);
  const most = ceiling(track);
  const floor = row.top + row.height - 1;
  const y = (/** @type {number} */ value) => floor - (Math.max(0, value) / most) * (row.height - 5);
  const area = new Path2D(); // under the mean
  const range = new Path2D(); // from the least to the greatest value
  const line = new Path2D(); // the mean
  let lastRight = NaN;
  points.forEach((point, i) => {
    const left = Math.max(-2, x(point.s));
    const right = Math.min(view.width + 2, x(endOf(points, i)));
    if (right < left) return;
    const top = y(point.v);
    // The last point may have no length, and must still be seen.
    const width = Math.max(right - left, i + 1 < points.length ? 0 : 2);
    area.rect(left, top, width, floor - top);
    if (point.max > point.min) range.rect(left, y(point.max), width, y(point.min) - y(point.max));
    // A vertical line joins a point to the one that it touches.
    if (left === lastRight) line.rect(left - 0.5, top, 1, y(points[i - 1].v) - top);
    line.rect(left, top - 0.5, Math.max(1, width), 1);
    lastRight = right;
  });
  context.fillStyle = palette.track;
  context.globalAlpha = 0.2;
  context.fill(area);
  context.fill(range);
  context.globalAlpha = 1;
  context.fill(line);
}

/**
 * Says what a track read within a frame: one value if it is flat, and else its mean and its peak.
 * @type {(track: Track, frame: Frame) => string}
 */
function reading({ points = [], unit }, frame) {
  const length = Number(BigInt(frame.to) - BigInt(frame.from));
  let least = Infinity;
  let most = -Infinity;
  let weightedSum = 0;
  let weight = 0;
  points.forEach((point, i) => {
    const timeInFrame = Math.min(length, endOf(points, i)) - Math.max(0, point.s);
    if (timeInFrame < 0) return;
    least = Math.min(least, point.min);
    most = Math.max(most, point.max);
    weightedSum += point.v * Math.max(1, timeInFrame);
    weight += Math.max(1, timeInFrame);
  });
  if (!weight) return "";
  const peak = quantity(most, unit);
  return quantity(least, unit) === peak ? peak : `mean ${quantity(weightedSum / weight, unit)}, peak ${peak}`;
}

function updateReadings() {
  const { frame } = state;
  for (const { track } of rows) {
    if (track && frame) setText(byId(`reading-${track.id}`), reading(track, frame));
  }
}

/** @type {(track: Track, frame: Frame, pointerX: number) => Point | undefined} */
export function pointAt(track, frame, pointerX) {
  const x = projection(frame);
  const points = track.points ?? [];
  const i = points.findLastIndex((point) => x(point.s) <= pointerX + 1);
  return i >= 0 && pointerX <= x(endOf(points, i)) + 3 ? points[i] : undefined;
}

export function startTracks() {
  on(["frame"], updateReadings);
}
