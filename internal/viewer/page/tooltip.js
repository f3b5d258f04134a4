// What lies under the pointer, and the tooltip that tells of it.

import { blockAt, projection } from "./blocks.js";
import { byId, el, fill } from "./dom.js";
import { clock, count, duration, percent, quantity } from "./format.js";
import { rows } from "./rows.js";
import { state } from "./state.js";
import { swatch } from "./theme.js";
import { pointAt } from "./tracks.js";

/** @import {Child} from "./dom.js" */

const tip = byId("tooltip");
const plot = byId("plot");

/** @param {MouseEvent} event */
export function under(event) {
  const box = plot.getBoundingClientRect();
  const [x, y] = [event.clientX - box.left, event.clientY - box.top + byId("lanes").scrollTop];
  const row = rows.find(({ top, height }) => y >= top && y < top + height);
  const { frame } = state;
  return { x, row, frame, block: row && frame && blockAt(row, frame, x, y) };
}

/** @type {(target: ReturnType<typeof under>) => Child[] | undefined} */
function describe({ x, row, frame, block }) {
  if (!frame || !row) return undefined;
  const note = (/** @type {string} */ text) => el("div", "muted", text);
  const at = (/** @type {number} */ time) => clock(BigInt(frame.from) + BigInt(time), 9);
  if (block && block.n > 1) {
    return [
      el("strong", "", swatch(block.r), `${count(block.n)} ${row.lane?.device ? "activities" : "scopes"}${block.x ? " of several requests" : ""}`),
      el("div", "", `${duration(block.l)}, ${percent(Math.min(1, block.b / (block.l || 1)))} busy`),
      note("Click to zoom in"),
    ];
  }
  if (block) {
    return [
      el("strong", "", swatch(block.r), frame.names[block.t ?? 0]),
      el("div", "", `${duration(block.l)}${block.o ? " so far" : ""} · ${block.k}`),
      note(at(block.s)),
    ];
  }
  const timeX = projection(frame);
  const off = row.lane && row.group.off?.find(([from, to]) => timeX(from) <= x && x <= timeX(to));
  if (off) return [el("strong", "", "Capture was off"), note(`for ${duration(off[1] - off[0])}`)];
  const point = row.track && pointAt(row.track, frame, x);
  if (!point || !row.track) return undefined;
  const { name, unit } = row.track;
  const range = point.max > point.min ? ` mean, from ${quantity(point.min, unit)} to ${quantity(point.max, unit)}` : "";
  return [el("strong", "", name), el("div", "", quantity(point.v, unit) + range), note(at(point.s))];
}

export function hideTooltip() {
  tip.hidden = true;
}

/** @param {MouseEvent} event */
export function showTooltip(event) {
  const target = under(event);
  const content = describe(target);
  plot.style.cursor = !target.block ? "" : target.block.n > 1 ? "zoom-in" : "pointer";
  tip.hidden = !content;
  if (!content) return;
  fill(tip, ...content);
  const below = event.clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${below ? event.clientY + 18 : event.clientY - tip.offsetHeight - 10}px`;
}
