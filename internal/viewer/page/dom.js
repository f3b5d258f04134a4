// Finding and making elements. Strings only ever become text nodes.

/** @typedef {Node | string | false | undefined} Child A child that is false or undefined is left out. */

/** @type {<T extends HTMLElement = HTMLElement>(id: string) => T} */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return /** @type {never} */ (found);
}

/** @type {(parent: HTMLElement, ...children: Child[]) => void} */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
}

/**
 * Makes an element.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className may be empty
 * @param {...Child} children
 */
export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  fill(element, ...children);
  return element;
}

/** @type {(className: string, action: () => void, ...children: Child[]) => HTMLButtonElement} */
export function button(className, action, ...children) {
  const element = el("button", className, ...children);
  element.type = "button";
  element.addEventListener("click", action);
  return element;
}

/**
 * A bar that takes a share of its parent's width, and at least a pixel of it.
 * @type {(className: string, share: number) => HTMLElement}
 */
export function bar(className, share) {
  const element = el("i", className);
  element.style.width = share > 0 ? `max(1px, ${share * 100}%)` : "0";
  return element;
}

/**
 * One line that is cut to fit, and is whole in its tooltip.
 * @type {(className: string, text: string) => HTMLElement}
 */
export function clipped(className, text) {
  const element = el("span", `clipped ${className}`, text);
  element.title = text;
  return element;
}

/**
 * Leaves equal text alone, so that it is not laid out or read aloud again.
 * @type {(element: HTMLElement, text: string) => void}
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {WeakMap<HTMLElement, string>} The data that each parent of refill shows, as JSON. */
const shown = new WeakMap();

/**
 * Fills parent anew if data differs from the last time, so that an update with
 * no news costs the user neither a text selection nor the keyboard's focus.
 * @type {(parent: HTMLElement, data: unknown, make: () => Child[]) => void}
 */
export function refill(parent, data, make) {
  const key = JSON.stringify([data]);
  if (shown.get(parent) === key) return;
  shown.set(parent, key);
  const focused = [...parent.querySelectorAll("button")].findIndex((b) => b === document.activeElement);
  fill(parent, ...make());
  if (focused >= 0) parent.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
}

/**
 * Sizes a canvas in the screen's own pixels, and returns it cleared, to be drawn on in CSS pixels.
 * @type {(canvas: HTMLCanvasElement, width: number, height: number) => CanvasRenderingContext2D}
 */
export function prepareCanvas(canvas, width, height) {
  const ratio = devicePixelRatio;
  const deviceWidth = Math.round(width * ratio);
  const deviceHeight = Math.round(height * ratio);
  if (canvas.width !== deviceWidth || canvas.height !== deviceHeight || !canvas.style.width) {
    canvas.width = deviceWidth;
    canvas.height = deviceHeight;
    canvas.style.width = `${deviceWidth / ratio}px`;
    canvas.style.height = `${deviceHeight / ratio}px`;
  }
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, width + 1, height + 1);
  return context;
}

/**
 * Moves a coordinate to the nearest edge between the screen's pixels.
 * @param {number} x
 */
export function snap(x) {
  return Math.round(x * devicePixelRatio) / devicePixelRatio;
}
