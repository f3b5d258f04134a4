// The time axis, and the bar that places the view in all that is held.

import { byId, setText, snap, surface } from "./dom.js";
import { clock, duration } from "./format.js";
import { held, state } from "./state.js";
import { ink } from "./theme.js";
import { end, view, xOf } from "./viewport.js";

const height = 26;
const tickSpacing = 90;
const minutes = [15e9, 30e9, 60e9, 120e9, 300e9, 600e9, 1800e9, 3600e9];

/** The round number of nanoseconds between ticks. */
function tickStep() {
  const least = Math.max(1, (view.span * tickSpacing) / view.width);
  if (least > 10e9) return minutes.find((step) => step >= least) ?? Math.ceil(least / 3600e9) * 3600e9;
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * ([1, 2, 5].find((n) => n * decade >= least) ?? 10);
}

/**
 * Paints the axis and returns the places of its ticks. Below a second they count
 * from a round time of day, which is in the corner.
 * @returns {number[]}
 */
export function paintRuler() {
  const context = surface(byId("ruler"), view.width, height);
  const all = held();
  placeThumb(all);
  setText(byId("span"), all ? duration(view.span) : "");
  if (!all) {
    setText(byId("base"), "");
    return [];
  }
  const step = tickStep();
  const unit = [1, 1e3, 1e6].find((u) => view.span <= 1000 * u);
  const from = view.from < 0n ? 0n : view.from; // a file's clock may start at zero
  const first = ((from + BigInt(step) - 1n) / BigInt(step)) * BigInt(step);
  const base = first - (first % BigInt(1000 * (unit ?? 1)));
  const digitsOf = (/** @type {number} */ whole) => Math.max(0, Math.round(Math.log10(whole)) - Math.floor(Math.log10(step)));
  setText(byId("base"), unit ? clock(base, 6 - Math.round(Math.log10(unit))) : new Date(Number(base / 1_000_000n)).toLocaleDateString("sv"));

  const ticks = [];
  context.font = `11px ${ink.font}`;
  for (let time = first; time <= end(); time += BigInt(step)) {
    const x = snap(xOf(time));
    if (x < 0) continue;
    ticks.push(x);
    const text = unit
      ? `+${(Number(time - base) / unit).toFixed(digitsOf(unit))} ${unit === 1 ? "ns" : unit === 1e3 ? "µs" : "ms"}`
      : clock(time, digitsOf(1e9));
    context.fillStyle = ink.line;
    context.fillRect(x, 7, 1, height);
    context.fillStyle = ink.muted;
    if (x + 5 + context.measureText(text).width <= view.width) context.fillText(text, x + 5, 17);
  }
  return ticks;
}

/** @param {ReturnType<typeof held>} all */
function placeThumb(all) {
  const share = (/** @type {bigint} */ time) => (all ? Math.max(0, Math.min(1, Number(time - all.start) / Number(all.end - all.start + 1n))) : 0);
  const { style } = byId("thumb");
  style.left = `min(${share(view.from) * 100}%, 100% - 8px)`;
  style.width = all && state.status?.activities ? `max(${(share(end()) - share(view.from)) * 100}%, 8px)` : "0";
}
