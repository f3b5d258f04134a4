// Light and dark, and the colours of the style sheet for use on a canvas.

import { el } from "./dom.js";
import { emit } from "./state.js";

const storageKey = "otelgpu.theme";
const hues = 11; // a prime, so that ids with a stride still take them all
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

export const ink = { text: "", muted: "", line: "", grid: "", onBlock: "", panel: "", track: "", off: "", font: "" };

/** @type {{css: string, rgb: number[]}[]} */
let fills = [];
/** @type {string | null} */
let chosen = null;
/** @type {CanvasPattern | undefined} */
let pattern;

/** @param {number | undefined} request */
function indexOf(request) {
  return request ? 1 + (request % hues) : 0;
}

/** @param {number | undefined} request */
export function hueOf(request) {
  return fills[indexOf(request)];
}

/** @param {number | undefined} request */
export function swatch(request) {
  const made = el("i", "swatch");
  made.style.background = `var(--hue-${indexOf(request)})`;
  return made;
}

/**
 * Slanted stripes, to be painted over a colour.
 * @param {CanvasRenderingContext2D} context
 */
export function stripes(context) {
  if (pattern) return pattern;
  const size = 6;
  const tile = Object.assign(document.createElement("canvas"), { width: size, height: size });
  const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
  pen.fillStyle = "#0000002b";
  for (let i = 0; i < 2 * size; i++) pen.fillRect((i + Math.floor(i / size)) % size, size - 1 - (i % size), 1, 1);
  return (pattern = /** @type {CanvasPattern} */ (context.createPattern(tile, "repeat")));
}

function apply() {
  root.dataset.theme = chosen ?? (systemDark.matches ? "dark" : "light");
  const style = getComputedStyle(root);
  for (const name of /** @type {(keyof typeof ink)[]} */ (Object.keys(ink))) ink[name] = style.getPropertyValue(`--${name}`);
  fills = Array.from({ length: hues + 1 }, (_, i) => {
    const css = style.getPropertyValue(`--hue-${i}`).trim();
    return { css, rgb: [1, 3, 5].map((at) => parseInt(css.slice(at, at + 2), 16)) };
  });
  emit("scene");
}

/** Switches to the other theme. Coming back to the system's own follows the system again. */
export function toggleTheme() {
  const dark = root.dataset.theme !== "dark";
  chosen = dark === systemDark.matches ? null : dark ? "dark" : "light";
  apply();
  try {
    if (chosen) localStorage.setItem(storageKey, chosen);
    else localStorage.removeItem(storageKey);
  } catch {
    // With storage forbidden, the choice lasts as long as the page.
  }
}

export function startTheme() {
  try {
    chosen = localStorage.getItem(storageKey);
  } catch {
    // As above.
  }
  systemDark.addEventListener("change", apply);
  apply();
}
