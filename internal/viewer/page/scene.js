// Paints the timeline, at most once for each frame of the screen.

import { extent, paintLane, projection } from "./blocks.js";
import { byId, snap, surface } from "./dom.js";
import { paintSelection } from "./marks.js";
import { rows } from "./rows.js";
import { paintRuler } from "./ruler.js";
import { emit, on, state } from "./state.js";
import { ink } from "./theme.js";
import { paintTrack } from "./tracks.js";
import { end, view } from "./viewport.js";

/** @import {Frame} from "./protocol.js" */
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
