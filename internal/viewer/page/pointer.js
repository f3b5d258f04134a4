// The mouse and the finger on the timeline.

import { byId, setText } from "./dom.js";
import { duration } from "./format.js";
import { clearSelection, selectBy, zoomToSelection } from "./selection.js";
import { held, on } from "./state.js";
import { hideTooltip, showTooltip, under } from "./tooltip.js";
import { pan, show, timeAt, view, zoom } from "./viewport.js";

const slack = 4; // pixels that a click may move
const plot = byId("plot");
const scroller = byId("lanes");

/** @type {MouseEvent | undefined} Where the pointer rests on the plot. */
let resting;

/**
 * Follows a press until its release. One that has not moved is a click.
 * @param {PointerEvent} press
 * @param {{move: (event: PointerEvent, last: PointerEvent) => void, end?: (event: PointerEvent) => void, click?: () => void}} handlers
 */
export function drag(press, { move, end, click }) {
  if (press.button !== 0) return;
  const element = /** @type {HTMLElement} */ (press.currentTarget);
  const over = new AbortController();
  const options = { signal: over.signal };
  let last = press;
  element.setPointerCapture(press.pointerId);
  element.addEventListener("pointermove", (event) => {
    if (event.pointerId !== press.pointerId) return;
    if (last === press && Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) < slack) return;
    move(event, last);
    last = event;
  }, options);
  for (const type of /** @type {const} */ (["pointerup", "pointercancel"])) {
    element.addEventListener(type, () => {
      over.abort();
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
    [press, event].map(({ clientX }) => Math.max(0, Math.min(view.width, clientX - origin))).sort((a, b) => a - b);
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
      if (right - left >= slack) show(timeAt(left), ((right - left) * view.span) / view.width, 1);
    },
  });
}

/** @param {ReturnType<typeof under>} target */
function clicked({ x, row, frame, block }) {
  if (!frame || !block) clearSelection();
  else if (block.id) selectBy(() => ({ details: block.id }));
  // With a pixel to a nanosecond, what is still merged will never come apart.
  else if (view.span <= view.width) selectBy(() => ({ step: { at: String(timeAt(x)), direction: 0, lane: row?.lane?.id } }));
  else if (block.l > view.span / 5) zoom(1 / 5, x);
  else show(BigInt(frame.from) + BigInt(block.s), block.l, 0.7);
}

/** @param {PointerEvent} press */
function pressed(press) {
  hideTooltip();
  resting = undefined;
  if (press.shiftKey) {
    dragRange(press);
    return;
  }
  const target = under(press); // a live picture moves on before the release
  drag(press, {
    move(event, last) {
      scroller.scrollTop -= event.clientY - last.clientY;
      pan(last.clientX - event.clientX);
    },
    click: () => clicked(target),
  });
}

/** @param {WheelEvent} event */
function wheeled(event) {
  event.preventDefault();
  const unit = [1, 30, 400][event.deltaMode];
  const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
  if (event.altKey) scroller.scrollTop += dy;
  else if (event.shiftKey || Math.abs(dx) > Math.abs(dy)) pan(dx || dy);
  // A pinch arrives as small turns with Ctrl held.
  else zoom(Math.exp(Math.max(-1, Math.min(1, dy * (event.ctrlKey ? 0.01 : 0.003)))), under(event).x);
}

/** @param {PointerEvent} press */
function dragOverview(press) {
  const box = byId("overview").getBoundingClientRect();
  const centre = (/** @type {PointerEvent} */ event) => {
    const all = held();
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
  plot.addEventListener("dblclick", (event) => under(event).block?.id && zoomToSelection());
  byId("ruler").addEventListener("pointerdown", dragRange);
  byId("overview").addEventListener("pointerdown", dragOverview);
  for (const element of [plot, byId("ruler")]) element.addEventListener("wheel", wheeled, { passive: false });
  on(["frame"], () => resting && showTooltip(resting));
}
