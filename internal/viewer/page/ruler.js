// The time axis, and the bar that places the view in all that is held.

import { byId, prepareCanvas, setText, snap } from "./dom.js";
import { duration, timeOfDay, zone } from "./format.js";
import { clamp } from "./math.js";
import { heldTime, state } from "./state.js";
import { palette } from "./theme.js";
import { view, viewEnd, xOf } from "./viewport.js";

const height = 26;
/** The least pixels between two ticks. */
const tickSpacing = 90;
/** The pixels between a tick and its label. */
const labelGap = 5;

const second = 1e9;
const hour = 3600 * second;
/** The steps between ticks that are longer than ten seconds, and so follow the clock and not powers of ten. */
const longSteps = [15, 30, 60, 120, 300, 600, 1800, 3600].map((seconds) => seconds * second);

/** @typedef {{name: string, nanoseconds: number, baseDigits: number}} Unit */

/** @type {Unit[]} The units of a view that is at most a second long, with the digits of the time in the corner. */
const units = [
  { name: "ns", nanoseconds: 1, baseDigits: 6 },
  { name: "µs", nanoseconds: 1e3, baseDigits: 3 },
  { name: "ms", nanoseconds: 1e6, baseDigits: 0 },
];

/** Returns the round number of nanoseconds between ticks. */
function tickStep() {
  const least = Math.max(1, (view.span * tickSpacing) / view.width);
  if (least > 10 * second) return longSteps.find((step) => step >= least) ?? Math.ceil(least / hour) * hour;
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * ([1, 2, 5].find((n) => n * decade >= least) ?? 10);
}

/**
 * Returns the decimals that tell ticks apart, in a unit of so many nanoseconds.
 * @type {(step: number, unit: number) => number}
 */
function decimals(step, unit) {
  return Math.max(0, Math.round(Math.log10(unit)) - Math.floor(Math.log10(step)));
}

/**
 * Chooses the texts of the axis. In a view of at most a second, the ticks count from a round time of day, which is
 * in the corner. In a longer view they are times of day, and the corner has the date.
 * @type {(firstTick: bigint, step: number) => {corner: string, labelOf: (time: bigint) => string}}
 */
function axisTexts(firstTick, step) {
  const unit = units.find(({ nanoseconds }) => view.span <= 1000 * nanoseconds);
  if (!unit) {
    return {
      corner: new Date(Number(firstTick / 1_000_000n)).toLocaleDateString("sv"), // Swedish dates are ISO dates.
      labelOf: (time) => timeOfDay(time, decimals(step, second)),
    };
  }
  const base = firstTick - (firstTick % BigInt(1000 * unit.nanoseconds));
  const digits = decimals(step, unit.nanoseconds);
  return {
    corner: timeOfDay(base, unit.baseDigits),
    labelOf: (time) => `+${(Number(time - base) / unit.nanoseconds).toFixed(digits)} ${unit.name}`,
  };
}

/**
 * Paints the axis, and returns the x of each tick.
 * @returns {number[]}
 */
export function paintRuler() {
  const context = prepareCanvas(byId("ruler"), view.width, height);
  const all = heldTime();
  placeThumb(all);
  setText(byId("span"), all ? duration(view.span) : "");
  if (!all) {
    setText(byId("base"), "");
    setText(byId("zone"), "");
    return [];
  }
  const step = BigInt(tickStep());
  const from = view.from < 0n ? 0n : view.from; // A file's clock may start at zero.
  const firstTick = ((from + step - 1n) / step) * step;
  const { corner, labelOf } = axisTexts(firstTick, Number(step));
  setText(byId("base"), corner);
  setText(byId("zone"), zone(firstTick));

  const ticks = [];
  context.font = `11px ${palette.font}`;
  for (let time = firstTick; time <= viewEnd(); time += step) {
    const x = snap(xOf(time));
    if (x < 0) continue;
    ticks.push(x);
    context.fillStyle = palette.line;
    context.fillRect(x, 7, 1, height);
    const label = labelOf(time);
    context.fillStyle = palette.muted;
    if (x + labelGap + context.measureText(label).width <= view.width) context.fillText(label, x + labelGap, 17);
  }
  return ticks;
}

/**
 * Moves the thumb of the overview to the part of the held time that is in view.
 * @param {ReturnType<typeof heldTime>} all
 */
function placeThumb(all) {
  /** @param {bigint} time */
  const percentAt = (time) => {
    if (!all) return 0;
    return 100 * clamp(Number(time - all.start) / Number(all.end - all.start + 1n), 0, 1);
  };
  const left = percentAt(view.from);
  const width = percentAt(viewEnd()) - left;
  const { style } = byId("thumb");
  style.left = `min(${left}%, 100% - 8px)`;
  style.width = all && state.status?.activities ? `max(${width}%, 8px)` : "0";
}
