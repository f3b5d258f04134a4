// The stretch of time on the screen, and the ways to move it.

import { emit, held, state } from "./state.js";

/** @typedef {"follow" | "all" | "fixed"} Mode The first two move with what the server holds. */

const shortest = 10;
const liveSpan = 5e9;

export const view = {
  /** The left edge is from plus rest, a part of a nanosecond: a pixel can be less than one. */
  from: 0n,
  rest: 0,
  span: liveSpan,
  width: 1,
  /** @type {Mode} */
  mode: "all",
};

/** The right edge, rounded up. */
export function end() {
  return view.from + BigInt(Math.ceil(view.rest + view.span));
}

/** @param {bigint} time */
export function xOf(time) {
  return ((Number(time - view.from) - view.rest) * view.width) / view.span;
}

/** @param {number} x */
export function timeAt(x) {
  return view.from + BigInt(Math.round(view.rest + (x * view.span) / view.width));
}

/** @param {number} ns */
function shift(ns) {
  const whole = Math.floor(view.rest + ns);
  view.rest += ns - whole;
  view.from += BigInt(whole);
}

/**
 * Puts the view where its mode says. The middle of a fixed one stays within what is held.
 * @param {bigint} [latest] the end of a live window, if a frame knows better than the status
 */
export function place(latest) {
  const all = held();
  if (!all) return;
  const length = Number(all.end - all.start);
  if (view.mode === "fixed") {
    const middle = Number(view.from - all.start) + view.span / 2;
    shift(Math.max(0, Math.min(length, middle)) - middle);
    return;
  }
  view.rest = 0;
  if (view.mode === "all") {
    view.span = Math.max(shortest, Math.ceil(length * 1.02));
    view.from = all.start - BigInt(Math.floor((view.span - length) / 2));
  } else {
    view.span = Math.ceil(view.span);
    view.from = (latest ?? all.end) - BigInt(view.span);
  }
}

/** @param {Mode} mode */
function settle(mode) {
  view.mode = mode;
  place();
  emit("view");
}

/** @param {number} pixels */
export function pan(pixels) {
  if (!held()) return;
  shift((pixels * view.span) / view.width);
  settle("fixed");
}

/**
 * Multiplies the span, and keeps the time under x in its place. Without an x, a
 * view that follows goes on following.
 * @type {(factor: number, x?: number) => void}
 */
export function zoom(factor, x) {
  const all = held();
  if (!all) return;
  const longest = Math.max(view.span, 2 * Number(all.end - all.start), state.hello?.live ? 60e9 : 0);
  const span = Math.max(shortest, Math.min(longest, view.span * factor));
  shift((view.span - span) * (x === undefined ? 0.5 : x / view.width));
  view.span = span;
  settle(view.mode === "follow" && x === undefined ? "follow" : "fixed");
}

/**
 * Shows a stretch in the middle, where it takes the given share of the width.
 * @type {(start: bigint, length: number, share?: number) => void}
 */
export function show(start, length, share = 0.9) {
  Object.assign(view, { from: start, rest: 0, span: Math.max(shortest, length / share) });
  shift((length - view.span) / 2);
  settle("fixed");
}

export function showAll() {
  settle("all");
}

export function pause() {
  view.mode = "fixed";
  emit("view");
}

/** Follows the present, at a scale at which work can be seen going by. */
export function follow() {
  if (view.span < liveSpan / 10 || view.mode === "all") view.span = liveSpan;
  settle("follow");
}

export function toggleFollow() {
  if (!state.hello?.live) return;
  if (view.mode === "follow") pause();
  else follow();
}
