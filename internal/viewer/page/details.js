// The panel that describes the selected item, its launch and its request.

import { button, byId, clipped, el, fill } from "./dom.js";
import { clock, count, duration, exactDuration, plural } from "./format.js";
import { reveal, selectBy, selectRequest, zoomToLaunch, zoomToRequest, zoomToSelection } from "./selection.js";
import { on, state } from "./state.js";
import { openTab } from "./tabs.js";
import { swatch } from "./theme.js";

/** @import {Child} from "./dom.js" */
/** @import {Details, Field, Launch, Request} from "./protocol.js" */
/** @typedef {[key: string, value: Child]} Fact one with no value is left out */

/** @type {(className: string, list: Fact[]) => HTMLElement} */
function facts(className, list) {
  return el("dl", className, ...list.map(([key, value]) => (value ? el("div", "", el("dt", "", key), el("dd", "", value)) : undefined)));
}

/** @type {(id: string, title: string, action: Child, ...body: Child[]) => HTMLElement} */
function section(id, title, action, ...body) {
  const made = el("section", "", el("h3", "", title, action), ...body);
  made.id = id;
  return made;
}

/** @param {Field} field */
function valueOf({ value, unit }) {
  if (!unit || !Number.isFinite(Number(value))) return value || "“”";
  const number = Math.abs(Number(value)) < 1 ? String(Number(Number(value).toPrecision(4))) : count(Number(value));
  return unit === "1" ? number : `${number} ${unit.replace("By", "B").replace(/[{}]/g, "")}`;
}

/**
 * Puts the x, y and z of a size on one line.
 * @type {(fields?: Field[]) => Fact[]}
 */
function fieldFacts(fields = []) {
  /** @type {Fact[]} */
  const list = [];
  for (let i = 0; i < fields.length; i++) {
    const stem = fields[i].key.slice(0, -2);
    const three = fields.slice(i, i + 3);
    if (["x", "y", "z"].every((axis, j) => three[j]?.key === `${stem}.${axis}`)) {
      list.push([stem, three.map(valueOf).join("×")]);
      i += 2;
    } else {
      list.push([fields[i].key, valueOf(fields[i])]);
    }
  }
  return list;
}

/** @param {Launch} launch */
function launchSection(launch) {
  const toScope = () => selectBy(() => ({ details: launch.scope }), reveal);
  return section("launch", "Launch", button("link", zoomToLaunch, "Zoom"), facts("", [
    ["Called", clock(BigInt(launch.time), 9)],
    ["Waited", exactDuration(launch.wait)],
    ["Thread", launch.thread],
    ["Inside", launch.scope ? button("link", toScope, launch.scopeName || "a scope") : launch.scopeName],
  ]));
}

/** @param {Details} item */
function itemSections(item) {
  return [
    el("div", "",
      section("item", "Timing", button("link", zoomToSelection, "Zoom"), facts("", [
        ["Duration", exactDuration(item.length) + (item.open ? " so far" : "")],
        ["Start", clock(BigInt(item.start), 9)],
        ["On", item.laneName],
      ])),
      item.launch && launchSection(item.launch)),
    el("div", "",
      item.counters && section("counters", "Counters", undefined, facts("code", fieldFacts(item.counters))),
      section("attributes", "Attributes", undefined, facts("code", [...fieldFacts(item.attributes), ["full name", item.fullName]]),
        !item.attributes && !item.fullName && el("p", "muted", "None."))),
  ];
}

/** @param {Request} request */
function traceLink({ link, traceId, sampled }) {
  if (!traceId) return undefined;
  if (!sampled) return el("p", "muted", "Not sampled, so no back end has this trace.");
  if (!link || !/^https?:\/\//i.test(link)) return el("p", "muted", "For a link to Jaeger or Grafana, set ", el("code", "", "OTELGPU_VIEW_TRACE_LINK"), ".");
  const made = el("a", "button primary", "Open trace ↗");
  return Object.assign(made, { href: link, title: link, target: "_blank", rel: "noopener noreferrer" });
}

/** @param {Request} request */
function requestSection(request) {
  const members = request.members?.map((member) => button("link", () => selectRequest(member.id), swatch(member.id), member.name));
  return section("request", request.size ? "Batch" : "Request", button("link", zoomToRequest, "Zoom"), facts("", [
    ["Name", request.name],
    ["Host time", duration(request.host) + (request.open ? " so far" : "")],
    ["GPU busy", `${duration(request.busy)} in ${plural(request.activities, "activity", "activities")}`],
    ["Queue wait", duration(request.queueWait)],
    ["Its share", Boolean(request.batches) && `${duration(request.share ?? 0)} of ${plural(request.batches ?? 0, "batch", "batches")}`],
    ["Trace", request.traceId && el("code", "", request.traceId)],
    ["Process", !state.item && request.process],
    [`${count(request.size ?? 0)} served`, members && el("div", "members", ...members)],
  ]), request.partial && el("p", "muted", "Some of its work is no longer held."), traceLink(request));
}

function update() {
  const { item, request } = state;
  const chosen = item ?? request;
  fill(byId("chosen"), ...(chosen ? [swatch(request?.id), clipped("", chosen.name), el("span", "chip", item?.kind ?? "request")] : []));
  byId("hint").hidden = Boolean(chosen);
  fill(byId("details"), ...(item ? itemSections(item) : []),
    request ? requestSection(request) : item && section("request", "Request", undefined, el("p", "muted", "This work belongs to no request.")));
  if (chosen) openTab("tab-selection");
}

export function startDetails() {
  on(["selection"], update);
}
