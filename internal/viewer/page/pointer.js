// The mouse and the finger on the timeline.

import { byId, setText } from "./dom.js";
import { duration } from "./format.js";
import { clamp } from "./math.js";
import { clearSelection, selectBy } from "./selection.js";
import { heldTime, on } from "./state.js";
import { hideTooltip, showTooltip, targetUnder } from "./tooltip.js";
import { pan, show, timeAt, view, zoom } from "./viewport.js";

/** The pixels that the pointer may move during a click. */
const clickTolerance = 4;
/** The pixels in one unit of a wheel event, by its deltaMode: a pixel, a line or a page. */
const wheelUnits = [1, 30, 400];
/** The logarithm of the zoom for each pixel that the wheel turns. */
const wheelZoomRate = 0.003;
/** The same for a pinch, which arrives as small turns of the wheel with Ctrl held. */
const pinchZoomRate = 0.01;
/** The least factor by which a click on merged work zooms in. */
const clickZoom = 5;

const plot = byId("plot");
const scroller = byId("lanes");

/** @type {MouseEvent | undefined} Where the pointer rests on the plot. */
let resting;

/**
 * Follows a press until its release. One that has not moved is a click.
 * @param {PointerEvent} press
 * @param {object} handlers
 * @param {(event: PointerEvent, last: PointerEvent) => void} handlers.move
 * @param {(event: PointerEvent) => void} [handlers.end]
 * @param {() => void} [handlers.click]
 */
export function drag(press, { move, end, click }) {
  if (press.button !== 0) return;
  const element = /** @type {HTMLElement} */ (press.currentTarget);
  const listeners = new AbortController();
  const options = { signal: listeners.signal };
  let last = press;
  element.setPointerCapture(press.pointerId);
  element.addEventListener("pointermove", (event) => {
    if (event.pointerId !== press.pointerId) return;
    const distance = Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY);
    if (last === press && distance < clickTolerance) return;
    move(event, last);
    last = event;
  }, options);
  for (const type of /** @type {const} */ (["pointerup", "pointercancel"])) {
    element.addEventListener(type, () => {
      listeners.abort();
      if (last !== press) end?.(last);
      else if (type === "pointerup") click?.();
    }, options);
  }
}

/**
 * Measures the stretch that is dragged over, and then zooms to it.
 * @param {PointerEvent} press
 */
function dragRange(press) {
  const marker = byId("range");
  const origin = plot.getBoundingClientRect().left;
  const edges = (/** @type {PointerEvent} */ event) =>
    [press, event].map(({ clientX }) => clamp(clientX - origin, 0, view.width)).sort((a, b) => a - b);
  drag(press, {
    move(event) {
      const [left, right] = edges(event);
      marker.hidden = false;
      marker.style.left = `calc(var(--gutter) + ${left}px)`;
      marker.style.width = `${right - left}px`;
      setText(marker, duration(((right - left) * view.span) / view.width));
    },
    end(event) {
      const [left, right] = edges(event);
      marker.hidden = true;
      if (right - left >= clickTolerance) show(timeAt(left), ((right - left) * view.span) / view.width, 1);
    },
  });
}

/** @param {ReturnType<typeof targetUnder>} target */
function clicked({ x, row, frame, block }) {
  if (!frame || !block) {
    clearSelection();
  } else if (block.id) {
    selectBy(() => ({ details: block.id }));
  } else if (view.span <= view.width) {
    // With a pixel for each nanosecond, what is still merged will never come apart.
    selectBy(() => ({ step: { at: String(timeAt(x)), direction: 0, lane: row?.lane?.id } }));
  } else if (block.l > view.span / clickZoom) {
    zoom(1 / clickZoom, x);
  } else {
    show(BigInt(frame.from) + BigInt(block.s), block.l, 0.7);
  }
}

/** @param {PointerEvent} press */
function pressed(press) {
  hideTooltip();
  resting = undefined;
  if (press.shiftKey) {
    dragRange(press);
    return;
  }
  const target = targetUnder(press); // A live picture moves on before the release.
  drag(press, {
    move(event, last) {
      scroller.scrollTop -= event.clientY - last.clientY;
      pan(last.clientX - event.clientX);
    },
    click: () => clicked(target),
  });
}

/**
 * Zooms to the item under the pointer. Over a slow link, the selection is still the one from before the clicks.
 * @param {MouseEvent} event
 */
function doubleClicked(event) {
  const { frame, block } = targetUnder(event);
  if (frame && block?.id) show(BigInt(frame.from) + BigInt(block.s), block.l, 0.5);
}

/** @param {WheelEvent} event */
function wheeled(event) {
  event.preventDefault();
  const dx = event.deltaX * wheelUnits[event.deltaMode];
  const dy = event.deltaY * wheelUnits[event.deltaMode];
  if (event.altKey) {
    scroller.scrollTop += dy;
  } else if (event.shiftKey || Math.abs(dx) > Math.abs(dy)) {
    pan(dx || dy);
  } else {
    const rate = event.ctrlKey ? pinchZoomRate : wheelZoomRate;
    zoom(Math.exp(clamp(dy * rate, -1, 1)), targetUnder(event).x);
  }
}

/** @param {PointerEvent} press */
function dragOverview(press) {
  const box = byId("overview").getBoundingClientRect();
  const centre = (/** @type {PointerEvent} */ event) => {
    const all = heldTime();
    if (!all) return;
    const offset = (Number(all.end - all.start) * (event.clientX - box.left)) / box.width;
    show(all.start + BigInt(Math.round(offset - view.span / 2)), view.span, 1);
  };
  drag(press, { move: centre, click: () => centre(press) });
}

export function startPointer() {
  plot.addEventListener("pointerdown", pressed);
  plot.addEventListener("pointermove", (event) => {
    resting = event.buttons ? undefined : event;
    if (resting) showTooltip(resting);
  });
  plot.addEventListener("pointerleave", () => {
    resting = undefined;
    hideTooltip();
  });
  plot.addEventListener("dblclick", doubleClicked);
  byId("ruler").addEventListener("pointerdown", dragRange);
  byId("overview").addEventListener("pointerdown", dragOverview);
  for (const element of [plot, byId("ruler")]) element.addEventListener("wheel", wheeled, { passive: false });
  on(["frame"], () => {
    if (resting) showTooltip(resting);
  });
}
