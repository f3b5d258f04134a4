// The parts that the sections of the selection's panel are made of.

import { el } from "./dom.js";

/** @import {Child} from "./dom.js" */
/** @typedef {[key: string, value: Child]} Fact A fact with no value is not shown. */

/** @type {(className: string, list: Fact[]) => HTMLElement} */
export function facts(className, list) {
  const shown = list.filter(([, value]) => value);
  return el("dl", className, ...shown.map(([key, value]) => el("div", "", el("dt", "", key), el("dd", "", value))));
}

/** @type {(id: string, title: string, action: Child, ...body: Child[]) => HTMLElement} */
export function section(id, title, action, ...body) {
  const element = el("section", "", el("h3", "", title, action), ...body);
  element.id = id;
  return element;
}

/** @type {(...children: Child[]) => HTMLElement} */
export function remark(...children) {
  return el("p", "muted", ...children);
}
