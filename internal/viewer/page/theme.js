// Light and dark, and the colours of the style sheet for use on a canvas.

import { el } from "./dom.js";
import { emit } from "./state.js";

const storageKey = "otelgpu.theme";
/** The number of colours for requests. It is a prime, so that ids with a stride still take them all. */
const hues = 11;
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

/** The values of the style sheet's variables of these names, in the present theme. */
export const palette = {
  text: "",
  muted: "",
  line: "",
  grid: "",
  onBlock: "",
  panel: "",
  track: "",
  off: "",
  profiled: "",
  font: "",
};

/** @type {{css: string, rgb: number[]}[]} The colour of work with no request, and then the hues. */
let fills = [];
/** The colour of a search's matches that belong to no request. */
export const matchHue = { css: "", rgb: [0, 0, 0] };
/** @type {string | null} The theme that the user chose, or null to follow the system. */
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
  const element = el("i", "swatch");
  element.style.background = `var(--hue-${indexOf(request)})`;
  return element;
}

/**
 * Slanted stripes, to be painted over a colour.
 * @param {CanvasRenderingContext2D} context
 */
export function stripes(context) {
  if (pattern) return pattern;
  const size = 6;
  const tile = Object.assign(document.createElement("canvas"), { width: size, height: size });
  const painter = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
  painter.fillStyle = "#0000002b";
  for (let i = 0; i < size; i++) {
    const y = size - 1 - i;
    painter.fillRect(i, y, 1, 1);
    painter.fillRect((i + 1) % size, y, 1, 1);
  }
  pattern = /** @type {CanvasPattern} */ (context.createPattern(tile, "repeat"));
  return pattern;
}

/** @param {string} css a colour such as "#1a2b3c" */
function parseColour(css) {
  return [css.slice(1, 3), css.slice(3, 5), css.slice(5, 7)].map((hex) => parseInt(hex, 16));
}

function systemTheme() {
  return systemDark.matches ? "dark" : "light";
}

function apply() {
  root.dataset.theme = chosen ?? systemTheme();
  const style = getComputedStyle(root);
  for (const name of /** @type {(keyof typeof palette)[]} */ (Object.keys(palette))) {
    palette[name] = style.getPropertyValue(`--${name}`);
  }
  fills = Array.from({ length: hues + 1 }, (_, i) => {
    const css = style.getPropertyValue(`--hue-${i}`).trim();
    return { css, rgb: parseColour(css) };
  });
  matchHue.css = style.getPropertyValue("--match").trim();
  matchHue.rgb = parseColour(matchHue.css);
  emit("scene");
}

/** Switches to the other theme. Coming back to the system's own follows the system again. */
export function toggleTheme() {
  const other = root.dataset.theme === "dark" ? "light" : "dark";
  chosen = other === systemTheme() ? null : other;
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
    // With storage forbidden, the page starts in the system's theme.
  }
  systemDark.addEventListener("change", apply);
  apply();
}
