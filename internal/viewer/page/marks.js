// Paints the outline of the selected item, and the line to it from its launch.

import { extent } from "./blocks.js";
import { snap } from "./dom.js";
import { duration } from "./format.js";
import { clamp } from "./math.js";
import { depthBand, rowOfLane, rows } from "./rows.js";
import { palette } from "./theme.js";
import { view, xOf } from "./viewport.js";

/** @import {Details, Launch} from "./protocol.js" */

/** How many pixels the arrow may reach beyond the plot. Far outside it, a canvas loses precision. */
const overhang = 20;
/** The length in pixels from which the arrow has a head. */
const shortestWithHead = 12;
/** The pixels between the launch and its label. */
const labelGap = 7;
/** The pixels between the label's edge and its text. */
const labelPadding = 5;
const labelHeight = 16;

/**
 * Returns the y at which a launch is marked: the top of its scope, or else of its thread's lane.
 * @param {Launch} launch
 */
function launchY(launch) {
  if (launch.scope) {
    for (const row of rows) {
      const scope = row.lane?.device ? undefined : row.lane?.blocks?.find(({ id }) => id === launch.scope);
      if (scope) return depthBand(row, scope.d).top;
    }
  }
  const thread = rowOfLane(launch.lane);
  return thread && depthBand(thread).top;
}

/**
 * Paints a dot at the launch, and an arrow that goes up or down from there and then right.
 * @type {(context: CanvasRenderingContext2D, fromX: number, fromY: number, toX: number, toY: number) => void}
 */
function paintArrow(context, fromX, fromY, toX, toY) {
  const path = new Path2D();
  path.arc(fromX, fromY, 2, 0, 2 * Math.PI);
  path.moveTo(fromX, fromY);
  path.lineTo(fromX, toY);
  path.lineTo(Math.max(fromX, toX), toY);
  if (toX - fromX > shortestWithHead) {
    path.moveTo(toX - 6, toY - 4);
    path.lineTo(toX - 1, toY);
    path.lineTo(toX - 6, toY + 4);
  }
  // A rim in the background's colour keeps the line clear of the blocks that it crosses.
  context.strokeStyle = palette.panel;
  context.lineWidth = 4;
  context.stroke(path);
  context.strokeStyle = palette.text;
  context.lineWidth = 1.5;
  context.stroke(path);
}

/**
 * Paints a label to the left of x, or to the right if there is no room.
 * @type {(context: CanvasRenderingContext2D, text: string, x: number, y: number) => void}
 */
function paintLabel(context, text, x, y) {
  const width = context.measureText(text).width + 2 * labelPadding;
  const left = x >= width + labelGap ? x - width - labelGap : x + labelGap;
  context.fillStyle = palette.text;
  context.beginPath();
  context.roundRect(left, y - labelHeight / 2, width, labelHeight, 4);
  context.fill();
  context.fillStyle = palette.panel;
  context.fillText(text, left + labelPadding, y + 0.5);
}

/**
 * Puts the label above or below the launch's scope, where it hides neither the scope's name nor the work.
 * @type {(scopeY: number | undefined, itemY: number) => number}
 */
function labelY(scopeY, itemY) {
  if (!scopeY) return itemY;
  const hasRoomAbove = scopeY - itemY > 44;
  if (hasRoomAbove) return scopeY - 11;
  const below = scopeY + 28;
  const isUnderHeading = rows.some(({ top, height, lane }) => !lane && below >= top && below < top + height);
  return isUnderHeading ? scopeY + labelHeight / 2 : below;
}

/** @type {(context: CanvasRenderingContext2D, launch: Launch, itemX: number, itemY: number) => void} */
function paintLaunch(context, launch, itemX, itemY) {
  const nearPlot = (/** @type {number} */ x) => snap(clamp(x, -overhang, view.width + overhang));
  const fromX = nearPlot(xOf(BigInt(launch.time)));
  const fromY = launchY(launch);
  paintArrow(context, fromX, fromY ?? itemY, nearPlot(itemX) - 2, itemY);
  if (fromX < 0 || fromX > view.width) return;
  const text = launch.wait ? `launch, ${duration(launch.wait)} earlier` : "launch";
  paintLabel(context, text, fromX, labelY(fromY, itemY));
}

/** @type {(context: CanvasRenderingContext2D, item: Details) => void} */
export function paintSelection(context, item) {
  const row = rowOfLane(item.lane);
  if (!row) return;
  // The frame is more up to date than the item: an open scope grows, and records that overlap are stacked.
  const block = row.lane?.blocks?.find(({ id }) => id === item.id);
  const start = xOf(BigInt(item.start));
  const stop = start + ((block?.l ?? item.length) * view.width) / view.span;
  const box = depthBand(row, block?.d ?? item.depth);
  if (stop >= 0 && start <= view.width) {
    const { left, width } = extent(start, stop);
    context.strokeStyle = palette.text;
    context.lineWidth = 2;
    context.strokeRect(left - 1, box.top - 1, width < 8 ? width + 2 : width + 1, box.height + 2);
  }
  if (item.launch) paintLaunch(context, item.launch, start, box.top + box.height / 2);
}
