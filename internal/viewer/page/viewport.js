// The stretch of time on the screen, and the ways to move it.

import { clamp } from "./math.js";
import { emit, heldTime, state } from "./state.js";

/** @typedef {"follow" | "all" | "fixed"} Mode The first two move with what the server holds. */

/** The nanoseconds in the closest view. */
const shortest = 10;
/** The nanoseconds in a view that has just begun to follow the present. */
export const liveSpan = 5e9;
/** The nanoseconds to which a live view can always zoom out, however little the server holds. */
const longestLiveSpan = 60e9;
/** How much longer the view of everything is than the held time, to leave a margin. */
const marginFactor = 1.02;

export const view = {
  /** The Unix time at the left edge, in whole nanoseconds. */
  from: 0n,
  /** The part of a nanosecond to add to from. A pixel can be less than a nanosecond. */
  fraction: 0,
  /** The nanoseconds from edge to edge. */
  span: liveSpan,
  /** The pixels from edge to edge. */
  width: 1,
  /** @type {Mode} */
  mode: "all",
};

/** The right edge, rounded up. */
export function viewEnd() {
  return view.from + BigInt(Math.ceil(view.fraction + view.span));
}

/** @param {bigint} time */
export function xOf(time) {
  return ((Number(time - view.from) - view.fraction) * view.width) / view.span;
}

/** @param {number} x */
export function timeAt(x) {
  return view.from + BigInt(Math.round(view.fraction + (x * view.span) / view.width));
}

/** @param {number} ns */
function shift(ns) {
  const whole = Math.floor(view.fraction + ns);
  view.fraction += ns - whole;
  view.from += BigInt(whole);
}

/**
 * Puts the view where its mode says. The middle of a fixed one stays within what is held.
 * @param {bigint} [latest] the end of a live window, if a frame knows better than the status
 */
export function placeView(latest) {
  const all = heldTime();
  if (!all) return;
  const length = Number(all.end - all.start);
  if (view.mode === "fixed") {
    const middle = Number(view.from - all.start) + view.span / 2;
    shift(clamp(middle, 0, length) - middle);
    return;
  }
  view.fraction = 0;
  if (view.mode === "all") {
    view.span = Math.max(shortest, Math.ceil(length * marginFactor));
    view.from = all.start - BigInt(Math.floor((view.span - length) / 2));
  } else {
    view.span = Math.ceil(view.span);
    view.from = (latest ?? all.end) - BigInt(view.span);
  }
}

/** @param {Mode} mode */
function setMode(mode) {
  view.mode = mode;
  state.listedTime = undefined;
  placeView();
  emit("view");
}

/** @param {number} pixels */
export function pan(pixels) {
  if (!heldTime()) return;
  shift((pixels * view.span) / view.width);
  setMode("fixed");
}

/**
 * Multiplies the span, and keeps the time under x in its place. Without an x, a
 * view that follows goes on following.
 * @type {(factor: number, x?: number) => void}
 */
export function zoom(factor, x) {
  const all = heldTime();
  if (!all) return;
  const longest = Math.max(view.span, 2 * Number(all.end - all.start), state.hello?.live ? longestLiveSpan : 0);
  const span = clamp(view.span * factor, shortest, longest);
  shift((view.span - span) * (x === undefined ? 0.5 : x / view.width));
  view.span = span;
  setMode(view.mode === "follow" && x === undefined ? "follow" : "fixed");
}

export function zoomIn() {
  zoom(0.5);
}

export function zoomOut() {
  zoom(2);
}

/**
 * Shows a stretch in the middle, where it takes the given share of the width.
 * @type {(start: bigint, length: number, share?: number) => void}
 */
export function show(start, length, share = 0.9) {
  view.from = start;
  view.fraction = 0;
  view.span = Math.max(shortest, length / share);
  shift((length - view.span) / 2);
  setMode("fixed");
}

export function showAll() {
  setMode("all");
}

export function pause() {
  view.mode = "fixed";
  emit("view");
}

/**
 * Follows the present. Without a span, it does so at a scale at which work can be seen going by.
 * @param {number} [span]
 */
export function follow(span) {
  if (span) view.span = Math.max(shortest, span);
  else if (view.span < liveSpan / 10 || view.mode === "all") view.span = liveSpan;
  setMode("follow");
}

export function toggleFollow() {
  if (!state.hello?.live) return;
  if (view.mode === "follow") pause();
  else follow();
}
