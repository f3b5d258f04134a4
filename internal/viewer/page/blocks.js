// Paints the blocks of a lane, and finds the one under the pointer.

import { snap } from "./dom.js";
import { band, lanePadding, pitch } from "./rows.js";
import { addSliver, paintSlivers, prepareSlivers } from "./slivers.js";
import { state } from "./state.js";
import { hueOf, ink, stripes } from "./theme.js";
import { view, xOf } from "./viewport.js";

/** @import {Block, Frame} from "./protocol.js" */
/** @import {Row} from "./rows.js" */
/** @typedef {{left: number, top: number, width: number, height: number}} Box */

const reach = 4; // pixels by which the pointer may miss
const narrowestLabel = 28;
const widestSliver = 8;

/**
 * Maps a frame's times to the present view, which may have moved since.
 * @type {(frame: Frame) => (time: number) => number}
 */
export function projection(frame) {
  const origin = xOf(BigInt(frame.from));
  const scale = view.width / view.span;
  return (time) => origin + time * scale;
}

/**
 * The pixels of a stretch: at least one, and not far off the screen, where a canvas loses precision.
 * @type {(start: number, end: number) => {left: number, width: number}}
 */
export function extent(start, end) {
  const left = snap(Math.max(-8, start));
  return { left, width: Math.max(1, snap(Math.min(view.width + 8, end)) - left) };
}

/** @type {(context: CanvasRenderingContext2D, text: string, left: number, y: number, room: number) => void} */
function paintLabel(context, text, left, y, room) {
  const width = context.measureText(text).width;
  if (width > room) text = `${text.slice(0, Math.max(1, Math.floor((text.length * room) / width) - 2))}…`;
  context.fillText(text, left, y, room);
}

/** @type {(context: CanvasRenderingContext2D, block: Block, name: string, box: Box, alpha: number) => void} */
function paintBlock(context, block, name, { left, top, width, height }, alpha) {
  context.globalAlpha = alpha;
  context.fillStyle = hueOf(block.r).css;
  if (block.n > 1) {
    // Stripes keep merged work from passing for one long item.
    context.fillRect(left, top, width, height);
    context.fillStyle = stripes(context);
    context.fillRect(left, top, width, height);
  } else {
    // Copies and sets are slimmer than kernels, and a gap parts neighbours of one colour.
    const inset = block.k === "memcpy" || block.k === "memset" ? 4 : 0;
    context.fillRect(left, top + inset, width - 1, height - 2 * inset);
  }
  context.globalAlpha = 1;
  const [from, to] = [Math.max(0, left), Math.min(view.width, left + width)];
  if (!name || to - from < narrowestLabel) return;
  context.fillStyle = alpha < 1 ? ink.muted : ink.onBlock;
  paintLabel(context, name, from + 4, top + height / 2 + 0.5, to - from - 8);
}

/** @type {(context: CanvasRenderingContext2D, row: Row, frame: Frame) => void} */
export function paintLane(context, row, frame) {
  const x = projection(frame);
  const dimmed = state.search ? 0.16 : 0.3;
  let depth = 0;
  let { top, height } = band(row);
  prepareSlivers(view.width);
  for (const block of row.lane?.blocks ?? []) {
    const start = x(block.s);
    const end = x(block.s + block.l);
    if (end < 0 || start > view.width) continue;
    if ((block.d ?? 0) !== depth) {
      paintSlivers(context, top, height);
      depth = block.d ?? 0;
      ({ top, height } = band(row, depth));
    }
    // Merged work is as solid as it was busy.
    const solid = block.n > 1 ? 0.55 + 0.45 * Math.min(1, block.b / (block.l || 1)) : 1;
    const alpha = frame.filtered && !block.m ? solid * dimmed : solid;
    if (end - start < widestSliver) {
      addSliver(start, block.n === 1 && end - start >= 3 ? end - 1 : end, hueOf(block.r).rgb, alpha);
    } else {
      const { left, width } = extent(start, end);
      paintBlock(context, block, frame.names[block.t ?? 0], { left, top, width, height }, alpha);
    }
  }
  paintSlivers(context, top, height);
}

/** @type {(row: Row, frame: Frame, pointerX: number, pointerY: number) => Block | undefined} */
export function blockAt(row, frame, pointerX, pointerY) {
  if (!row.lane) return undefined;
  const x = projection(frame);
  const depth = Math.max(0, Math.min(row.lane.depths - 1, Math.floor((pointerY - row.top - lanePadding) / pitch(row.lane))));
  let nearest;
  let least = reach;
  for (const block of row.lane.blocks ?? []) {
    // Of blocks that overlap, the last is painted on top.
    const distance = Math.max(0, x(block.s) - pointerX, pointerX - x(block.s + block.l));
    if ((block.d ?? 0) === depth && distance <= least) [nearest, least] = [block, distance];
  }
  return nearest;
}
