// The panel that describes the selected item, its launch and its request.

import { diagnosisColumns, findingCard, findingChip } from "./diagnosis.js";
import { button, byId, clipped, el, refill } from "./dom.js";
import { isFlameOpen } from "./flame.js";
import { count, duration, exactDuration, plural, zonedTime } from "./format.js";
import { facts, remark, section } from "./sections.js";
import {
  chooseRequestOfItem, reveal, selectBy, selectRequest, zoomToLaunch, zoomToRequest, zoomToSelection,
} from "./selection.js";
import { on, state } from "./state.js";
import { openTab } from "./tabs.js";
import { swatch } from "./theme.js";

/** @import {Details, Field, Launch, PhaseShare, Request} from "./protocol.js" */
/** @import {Fact} from "./sections.js" */

/** @param {Field} field */
function valueOf({ value, unit }) {
  if (!unit || !Number.isFinite(Number(value))) return value || "“”";
  const number = Number(value);
  const digits = Math.abs(number) < 1 ? String(Number(number.toPrecision(4))) : count(number);
  return unit === "1" ? digits : `${digits} ${unit.replace("By", "B").replace(/[{}]/g, "")}`;
}

/**
 * Turns fields into facts, with the x, y and z of a size on one line.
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
  const inside = launch.scope ? button("link", toScope, launch.scopeName || "a scope") : launch.scopeName;
  const list = facts("", [
    ["Called", zonedTime(BigInt(launch.time), 9)],
    ["Waited", exactDuration(launch.wait)],
    ["Thread", launch.thread],
    ["Inside", inside],
  ]);
  return section("launch", "Launch", button("link", zoomToLaunch, "Zoom"), list);
}

/** @param {Details} item */
function timingSection(item) {
  const list = facts("", [
    [item.launches ? "Held" : "Duration", exactDuration(item.length) + (item.open ? " so far" : "")],
    ["Start", zonedTime(BigInt(item.start), 9)],
    ["On", item.laneName],
  ]);
  return section("item", "Timing", button("link", zoomToSelection, "Zoom"), list);
}

/** @param {string[]} launches */
function launchesSection(launches) {
  const caveat = remark("Held time includes the gaps between these. A profile window times each one.");
  const lines = launches.map((line) => el("div", "name", clipped("", line)));
  return section("launches", "Launches", undefined, ...lines, caveat);
}

/** @param {Field[]} counters */
function countersSection(counters) {
  return section("counters", "Counters", undefined, facts("code", fieldFacts(counters)));
}

/** @param {Details} item */
function attributesSection(item) {
  const list = facts("code", [...fieldFacts(item.attributes), ["full name", item.fullName]]);
  const isEmpty = !item.attributes && !item.fullName;
  return section("attributes", "Attributes", undefined, list, isEmpty && remark("None."));
}

/**
 * Returns the link to a request's trace, or says why there is none.
 * @param {Request} request
 */
function traceLink({ link, traceId, sampled }) {
  if (!traceId) return undefined;
  if (!sampled) return remark("Not sampled, so no back end has this trace.");
  if (!link || !/^https?:\/\//i.test(link)) {
    return remark("For a link to Jaeger or Grafana, set ", el("code", "", "OTELGPU_VIEW_TRACE_LINK"), ".");
  }
  const anchor = el("a", "button primary", "Open trace ↗");
  anchor.href = link;
  anchor.title = link;
  anchor.target = "_blank";
  anchor.rel = "noopener noreferrer";
  return anchor;
}

/** @param {Request} member */
function memberButton(member) {
  return button("link", () => selectRequest(member.id), swatch(member.id), member.name);
}

/** @param {PhaseShare} phase */
function describePhase({ tokens, share, heldShare }) {
  const parts = [
    tokens > 0 && plural(tokens, "token", "tokens"),
    share > 0 && duration(share),
    heldShare > 0 && `${duration(heldShare)} held`,
  ];
  return parts.filter(Boolean).join(", ");
}

/** @param {Request} request */
function requestSection(request) {
  const { batches = 0, share = 0, size = 0, members } = request;
  const { launches = 0, held = 0, heldShare = 0 } = request;
  const hasRecords = request.activities > 0 || launches === 0;
  const ofBatches = `of ${plural(batches, "batch", "batches")}`;
  const list = facts("", [
    ["Name", request.name],
    ["Start", state.requestChosen && zonedTime(BigInt(request.start), 3)],
    ["Host time", duration(request.host) + (request.open ? " so far" : "")],
    ["GPU busy", hasRecords && `${duration(request.busy)} in ${plural(request.activities, "activity", "activities")}`],
    ["GPU held", launches > 0 && `${duration(held)} by ${plural(launches, "launch", "launches")}`],
    ["Queue wait", duration(request.queueWait)],
    ["Its share", batches > 0 && hasRecords && `${duration(share)} ${ofBatches}`],
    ["Held share", batches > 0 && launches > 0 && `${duration(heldShare)} ${ofBatches}`],
    ["Prefill", request.prefill && describePhase(request.prefill)],
    ["Decode", request.decode && describePhase(request.decode)],
    ["Trace", request.traceId && el("code", "", request.traceId)],
    ["Process", state.requestChosen && request.process],
    [`${count(size)} served`, members && el("div", "members", ...members.map(memberButton))],
  ]);
  const title = size ? "Batch" : "Request";
  const caveat = request.partial && remark("Some of its work is no longer in the viewer.");
  const nested = Boolean(request.nested) &&
    remark(`This includes the work of ${plural(request.nested ?? 0, "span")} of its trace that began within it.`);
  return section("request", title, button("link", zoomToRequest, "Zoom"),
    ...(state.requestChosen ? [] : diagnosisInBrief(request)), list, nested, caveat, traceLink(request));
}

/**
 * Returns the worst finding of the selected item's request, and the way to the rest.
 * @param {Request} request
 */
function diagnosisInBrief(request) {
  const worst = request.diagnoses?.flatMap(({ findings = [] }) => findings)[0];
  return [worst && findingCard(worst, false), button("link explain", chooseRequestOfItem, "Where its time went ›")];
}

/** Returns the columns of the panel, from left to right. */
function columns() {
  const { item, request } = state;
  if (request && state.requestChosen) return [...diagnosisColumns(request), requestSection(request)];
  const list = [];
  if (item) {
    list.push(el("div", "", timingSection(item), item.launch && launchSection(item.launch)));
    const counters = item.counters && countersSection(item.counters);
    const launches = item.launches && launchesSection(item.launches);
    list.push(el("div", "", counters, launches, attributesSection(item)));
  }
  if (request) {
    list.push(requestSection(request));
  } else if (item) {
    list.push(section("request", "Request", undefined, remark("This work belongs to no request.")));
  }
  return list;
}

/** Returns what the dock's heading says of the selection. */
function heading() {
  const { item, request, requestChosen } = state;
  const selected = requestChosen ? request : item;
  if (!selected) return [];
  return [
    swatch(request?.id),
    clipped("", selected.name),
    el("span", "chip", requestChosen ? "request" : item?.kind),
    request?.failed && findingChip(request.finding ?? "", true),
  ];
}

function update() {
  const { item, request, requestChosen } = state;
  const selection = [item, request, requestChosen];
  byId("hint").hidden = Boolean(item ?? request);
  byId("details").hidden = !item && !request;
  refill(byId("columns"), selection, columns);
  refill(byId("chosen"), selection, heading);
}

export function startDetails() {
  on(["selection", "request"], update);
  on(["selection"], () => {
    const staysWithFlame = isFlameOpen() && state.requestChosen; // The graph shows the chosen request.
    if ((state.item || state.request) && !staysWithFlame) openTab("tab-selection");
  });
}
