// Paints the outline of the selected item, and the line to it from its launch.

import { extent } from "./blocks.js";
import { snap } from "./dom.js";
import { duration } from "./format.js";
import { band, rowOfLane, rows } from "./rows.js";
import { ink } from "./theme.js";
import { view, xOf } from "./viewport.js";

/** @import {Details, Launch} from "./protocol.js" */

/**
 * The height at which a launch is marked: the top of its scope, or else of its thread's lane.
 * @param {Launch} launch
 */
function launchLevel(launch) {
  for (const row of launch.scope ? rows : []) {
    const scope = row.lane?.device ? undefined : row.lane?.blocks?.find(({ id }) => id === launch.scope);
    if (scope) return band(row, scope.d).top;
  }
  const thread = rowOfLane(launch.lane);
  return thread && thread.top + 3;
}

/** @type {(context: CanvasRenderingContext2D, launch: Launch, start: number, box: ReturnType<typeof band>) => void} */
function paintLaunch(context, launch, start, box) {
  const near = (/** @type {number} */ x) => snap(Math.max(-20, Math.min(view.width + 20, x)));
  const [from, to] = [near(xOf(BigInt(launch.time))), near(start) - 2];
  const middle = box.top + box.height / 2;
  const level = launchLevel(launch);
  const top = level ?? middle;
  const path = new Path2D();
  path.arc(from, top, 2, 0, 2 * Math.PI);
  path.moveTo(from, top);
  path.lineTo(from, middle);
  path.lineTo(Math.max(from, to), middle);
  if (to - from > 12) {
    path.moveTo(to - 6, middle - 4);
    path.lineTo(to - 1, middle);
    path.lineTo(to - 6, middle + 4);
  }
  // A rim keeps the line clear of the blocks that it crosses.
  for (const [strokeStyle, lineWidth] of [[ink.panel, 4], [ink.text, 1.5]]) {
    Object.assign(context, { strokeStyle, lineWidth });
    context.stroke(path);
  }
  if (from < 0 || from > view.width) return;

  const text = launch.wait ? `launch, ${duration(launch.wait)} earlier` : "launch";
  const width = context.measureText(text).width + 10;
  const left = from - width - 7 >= 0 ? from - width - 7 : from + 7;
  // Above or below the scope, it hides neither the scope's name nor the work.
  const y = !level ? middle : level - middle > 44 ? level - 11 : level + 28;
  context.fillStyle = ink.text;
  context.beginPath();
  context.roundRect(left, y - 8, width, 16, 4);
  context.fill();
  context.fillStyle = ink.panel;
  context.fillText(text, left + 5, y + 0.5);
}

/** @type {(context: CanvasRenderingContext2D, item: Details) => void} */
export function paintSelection(context, item) {
  const row = rowOfLane(item.lane);
  if (!row) return;
  // The frame knows better: an open scope grows, and records that overlap are stacked.
  const block = row.lane?.blocks?.find(({ id }) => id === item.id);
  const start = xOf(BigInt(item.start));
  const stop = start + ((block?.l ?? item.length) * view.width) / view.span;
  const box = band(row, block?.d ?? item.depth);
  if (stop >= 0 && start <= view.width) {
    const { left, width } = extent(start, stop);
    Object.assign(context, { strokeStyle: ink.text, lineWidth: 2 });
    context.strokeRect(left - 1, box.top - 1, width < 8 ? width + 2 : width + 1, box.height + 2);
  }
  if (item.launch) paintLaunch(context, item.launch, start, box);
}
