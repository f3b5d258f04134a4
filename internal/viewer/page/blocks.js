// Paints the blocks of a lane, and finds the one under the pointer.

import { snap } from "./dom.js";
import { clamp } from "./math.js";
import { addNarrowBlock, paintNarrowBlocks, prepareNarrowBlocks } from "./narrow.js";
import { depthBand, depthHeight, lanePadding } from "./rows.js";
import { state } from "./state.js";
import { hueOf, matchHue, palette, stripes } from "./theme.js";
import { view, xOf } from "./viewport.js";

/** @import {Block, Frame} from "./protocol.js" */
/** @import {Row} from "./rows.js" */
/** @typedef {{left: number, top: number, width: number, height: number}} Box */

/** The pixels by which the pointer may miss a block. */
const hitTolerance = 4;
/** The width in pixels from which a block is labelled. */
const narrowestLabel = 28;
/** The pixels between a block's edge and its label. */
const labelPadding = 4;
/** The width in pixels from which a block is painted as a rectangle of its own, and not by narrow.js. */
const narrowestRectangle = 8;
/** The width in pixels from which a single item leaves a gap to its neighbour. */
const narrowestWithGap = 3;
/** The pixels by which a copy or a set is slimmer than a kernel, at the top and at the bottom. */
const copyInset = 4;
/** How many pixels a block may reach beyond the plot. Far outside it, a canvas loses precision. */
const overhang = 8;
/** The opacity of merged work that was idle all the time. */
const idleOpacity = 0.55;
/** The opacity of the inside of held time, which must not look like a kernel. */
const heldOpacity = 0.3;
/** The opacity of held time that is too narrow for an outline. */
const narrowHeldOpacity = 0.6;

/**
 * Returns a function that maps a frame's times to pixels of the present view, which may have moved since.
 * @type {(frame: Frame) => (time: number) => number}
 */
export function projection(frame) {
  const origin = xOf(BigInt(frame.from));
  const scale = view.width / view.span;
  return (time) => origin + time * scale;
}

/**
 * Rounds a stretch of the plot to the screen's pixels. The result is at least one pixel wide.
 * @type {(start: number, end: number) => {left: number, width: number}}
 */
export function extent(start, end) {
  const left = snap(Math.max(-overhang, start));
  return { left, width: Math.max(1, snap(Math.min(view.width + overhang, end)) - left) };
}

/**
 * A block has the colour of its request. Work of no request is grey, unless it must stand out as a match.
 * @param {Block} block
 */
function colourOf(block) {
  return block.m && !block.r && state.search ? matchHue : hueOf(block.r);
}

/** @type {(context: CanvasRenderingContext2D, text: string, left: number, y: number, room: number) => void} */
function paintLabel(context, text, left, y, room) {
  const width = context.measureText(text).width;
  const fitting = Math.floor((text.length * room) / width);
  const shown = width > room ? `${text.slice(0, Math.max(1, fitting - 2))}…` : text;
  context.fillText(shown, left, y, room);
}

/** @type {(context: CanvasRenderingContext2D, name: string, box: Box, colour: string) => void} */
function paintName(context, name, { left, top, width, height }, colour) {
  const from = Math.max(0, left);
  const to = Math.min(view.width, left + width);
  if (!name || to - from < narrowestLabel) return;
  context.fillStyle = colour;
  paintLabel(context, name, from + labelPadding, top + height / 2 + 0.5, to - from - 2 * labelPadding);
}

/** @type {(context: CanvasRenderingContext2D, block: Block, name: string, box: Box, alpha: number) => void} */
function paintBlock(context, block, name, box, alpha) {
  const { left, top, width, height } = box;
  context.globalAlpha = alpha;
  context.fillStyle = colourOf(block).css;
  if (block.n > 1) {
    // Stripes keep merged work from passing for one long item.
    context.fillRect(left, top, width, height);
    context.fillStyle = stripes(context);
    context.fillRect(left, top, width, height);
  } else {
    // A gap of one pixel parts neighbours of one colour.
    const inset = block.k === "memcpy" || block.k === "memset" ? copyInset : 0;
    context.fillRect(left, top + inset, width - 1, height - 2 * inset);
  }
  context.globalAlpha = 1;
  paintName(context, name, box, alpha < 1 ? palette.muted : palette.onBlock);
}

/**
 * Paints held time hollow, since the device need not have been busy all through it.
 * @type {(context: CanvasRenderingContext2D, block: Block, name: string, box: Box, alpha: number) => void}
 */
function paintHeldBlock(context, block, name, box, alpha) {
  const { left, top, width, height } = box;
  context.globalAlpha = alpha * heldOpacity;
  context.fillStyle = colourOf(block).css;
  context.fillRect(left, top, width - 1, height);
  context.globalAlpha = alpha;
  if (block.n > 1) {
    context.fillStyle = stripes(context);
    context.fillRect(left, top, width - 1, height);
  }
  context.strokeStyle = colourOf(block).css;
  context.lineWidth = 1;
  context.strokeRect(left + 0.5, top + 0.5, width - 2, height - 1);
  context.globalAlpha = 1;
  paintName(context, name, box, alpha < 1 ? palette.muted : palette.text);
}

/**
 * The share of its length for which a block was busy.
 * @param {Block} block
 */
export function busyShare(block) {
  return Math.min(1, block.b / (block.l || 1));
}

/**
 * Merged work is as solid as it was busy. What does not match the filter fades, the most for a search.
 * @type {(block: Block, frame: Frame) => number}
 */
function opacityOf(block, frame) {
  const opacity = block.n > 1 ? idleOpacity + (1 - idleOpacity) * busyShare(block) : 1;
  if (block.m && state.search) return 1;
  if (!frame.filtered || block.m) return opacity;
  return opacity * (state.search ? 0.16 : 0.3);
}

/** @type {(context: CanvasRenderingContext2D, row: Row, frame: Frame) => void} */
export function paintLane(context, row, frame) {
  const x = projection(frame);
  const paintWide = row.lane?.held ? paintHeldBlock : paintBlock;
  const narrowOpacity = row.lane?.held ? narrowHeldOpacity : 1;
  let depth = 0;
  let { top, height } = depthBand(row);
  prepareNarrowBlocks(view.width);
  for (const block of row.lane?.blocks ?? []) {
    const start = x(block.s);
    const end = x(block.s + block.l);
    if (end < 0 || start > view.width) continue;
    if ((block.d ?? 0) !== depth) {
      paintNarrowBlocks(context, top, height);
      depth = block.d ?? 0;
      ({ top, height } = depthBand(row, depth));
    }
    const alpha = opacityOf(block, frame);
    if (end - start < narrowestRectangle) {
      const gap = block.n === 1 && end - start >= narrowestWithGap ? 1 : 0;
      addNarrowBlock(start, end - gap, colourOf(block).rgb, alpha * narrowOpacity);
    } else {
      const { left, width } = extent(start, end);
      paintWide(context, block, frame.names[block.t ?? 0], { left, top, width, height }, alpha);
    }
  }
  paintNarrowBlocks(context, top, height);
}

/** @type {(row: Row, frame: Frame, pointerX: number, pointerY: number) => Block | undefined} */
export function blockAt(row, frame, pointerX, pointerY) {
  if (!row.lane) return undefined;
  const x = projection(frame);
  const depthOfPointer = Math.floor((pointerY - row.top - lanePadding) / depthHeight(row.lane));
  const depth = clamp(depthOfPointer, 0, row.lane.depths - 1);
  let nearest;
  let least = hitTolerance;
  for (const block of row.lane.blocks ?? []) {
    // Of blocks that overlap, the last is painted on top.
    const distance = Math.max(0, x(block.s) - pointerX, pointerX - x(block.s + block.l));
    if ((block.d ?? 0) === depth && distance <= least) {
      nearest = block;
      least = distance;
    }
  }
  return nearest;
}
