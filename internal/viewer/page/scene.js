// Paints the timeline, at most once for each frame of the screen.

import { extent, paintLane, projection } from "./blocks.js";
import { byId, snap, surface } from "./dom.js";
import { duration } from "./format.js";
import { band, rowOfLane, rows } from "./rows.js";
import { paintRuler } from "./ruler.js";
import { emit, on, state } from "./state.js";
import { ink } from "./theme.js";
import { paintTrack } from "./tracks.js";
import { end, view, xOf } from "./viewport.js";

/** @import {Details, Frame} from "./protocol.js" */
/** @import {Row} from "./rows.js" */

const scroller = byId("lanes");
const timeline = byId("timeline");
let height = 0;
let due = false;

/** @type {(context: CanvasRenderingContext2D, row: Row, frame: Frame) => void} */
function paintRow(context, row, frame) {
  context.fillStyle = ink.grid;
  context.fillRect(0, row.top + row.height - 1, view.width, 1);
  if (row.track) paintTrack(context, row, row.track, frame);
  if (!row.lane) return;
  const x = projection(frame);
  for (const [from, to] of row.group.off ?? []) {
    const { left, width } = extent(x(from), x(to));
    if (x(to) < 0) continue;
    context.fillStyle = ink.off;
    context.fillRect(left, row.top, width, row.height);
    context.fillStyle = ink.muted;
    if (row.lane.device && width > 80) context.fillText("capture off", Math.max(0, left) + 6, row.top + row.height / 2);
  }
  paintLane(context, row, frame);
}

/**
 * Outlines the selected item, and leads a line to it from its launch.
 * @type {(context: CanvasRenderingContext2D, item: Details) => void}
 */
function paintSelection(context, item) {
  const row = rowOfLane(item.lane);
  if (!row) return;
  const start = xOf(BigInt(item.start));
  const length = row.lane?.blocks?.find((block) => block.id === item.id)?.l ?? item.length; // an open scope grows
  const stop = start + (length * view.width) / view.span;
  const box = band(row, item.depth);
  context.strokeStyle = context.fillStyle = ink.text;
  context.lineWidth = 2;
  if (stop >= 0 && start <= view.width) {
    const { left, width } = extent(start, stop);
    context.strokeRect(left - 1, box.top - 1, width + 1, box.height + 2);
  }
  if (!item.launch) return;

  const near = (/** @type {number} */ x) => snap(Math.max(-20, Math.min(view.width + 20, x)));
  const [from, to] = [near(xOf(BigInt(item.launch.time))), near(start) - 2];
  const thread = rowOfLane(item.launch.lane);
  const middle = box.top + box.height / 2;
  const top = thread ? thread.top + thread.height - 4 : box.top - 1;
  const path = new Path2D();
  path.moveTo(from, top);
  path.lineTo(from, middle);
  path.lineTo(Math.max(from, to), middle);
  path.moveTo(from + 2, top);
  path.arc(from, top, 2, 0, 2 * Math.PI);
  if (to - from > 12) {
    path.moveTo(to - 6, middle - 4);
    path.lineTo(to - 1, middle);
    path.lineTo(to - 6, middle + 4);
  }
  for (const [colour, width] of /** @type {const} */ ([[ink.panel, 4], [ink.text, 1.5]])) {
    Object.assign(context, { strokeStyle: colour, lineWidth: width });
    context.stroke(path);
  }
  if (from < 0 || from > view.width) return;
  const text = `launch, ${duration(item.launch.wait)} earlier`;
  const width = context.measureText(text).width + 10;
  const left = from - width - 7 >= 0 ? from - width - 7 : from + 7;
  context.beginPath();
  context.roundRect(left, top - 8, width, 16, 4);
  context.fill();
  context.fillStyle = ink.panel;
  context.fillText(text, left + 5, top + 0.5);
}

function paint() {
  due = false;
  const { frame, item } = state;
  const top = scroller.scrollTop;
  const context = surface(byId("plot"), view.width, height);
  context.fillStyle = ink.grid;
  for (const x of paintRuler()) context.fillRect(x, 0, 1, height);
  context.translate(0, -snap(top));
  context.font = `11px ${ink.font}`;
  context.textBaseline = "middle";
  if (frame) {
    for (const row of rows) if (row.top + row.height > top && row.top < top + height) paintRow(context, row, frame);
  }
  if (item) paintSelection(context, item);
  Object.assign(timeline.dataset, { from: view.from, to: end() });
  timeline.ariaBusy = String(!state.fresh);
}

function repaint() {
  if (!state.fresh) timeline.ariaBusy = "true";
  if (!due) requestAnimationFrame(paint);
  due = true;
}

function measure() {
  const width = Math.max(1, scroller.clientWidth - byId("corner").offsetWidth);
  height = scroller.clientHeight;
  repaint();
  if (width === view.width) return;
  view.width = width;
  emit("view");
}

/** A window that moves to another screen may keep its size and change its density. */
function watchDensity() {
  matchMedia(`(resolution: ${devicePixelRatio}dppx)`).addEventListener("change", watchDensity, { once: true });
  repaint();
}

export function startScene() {
  on(["view", "frame", "selection", "scene"], repaint);
  scroller.addEventListener("scroll", repaint);
  new ResizeObserver(measure).observe(scroller);
  measure();
  watchDensity();
}
