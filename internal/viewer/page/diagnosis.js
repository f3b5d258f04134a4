// Shows what the bridge has said about a request: its findings, where its time went, and what it waited behind.

import { bar, button, byId, el, refill, setText } from "./dom.js";
import { count, duration, percent } from "./format.js";
import { remark, section } from "./sections.js";
import { selectRequest } from "./selection.js";
import { on, state } from "./state.js";
import { swatch } from "./theme.js";

/** @import {Child} from "./dom.js" */
/** @import {Blocker, Diagnosis, Finding, Part, Request} from "./protocol.js" */

/** The class that gives each part of an account its colour. The other parts are idle time, and are grey. */
const partColours = new Map([["own", "busy"], ["behind", "wait"], ["neighbour", "neighbour"], ["latency", "latency"]]);

/** @type {(kind: string, isFailure: boolean | undefined) => HTMLElement} */
export function findingChip(kind, isFailure) {
  return isFailure ? el("span", "chip alarm", `Failed: ${kind}`) : el("span", "chip", kind);
}

/** @type {(finding: Finding, withAdvice?: boolean) => HTMLElement} */
export function findingCard({ kind, message, advice, lost, failure, limit }, withAdvice = true) {
  const cost = !failure && lost > 0 && el("strong", "", `${duration(lost)} ${limit ? "of GPU work" : "lost"}`);
  const card = el("div", "finding",
    el("div", "title", findingChip(kind, failure), cost),
    el("p", "", message),
    withAdvice && remark(advice));
  card.classList.toggle("failed", Boolean(failure));
  card.classList.toggle("limit", Boolean(limit));
  return card;
}

/** @param {Diagnosis} diagnosis */
function findingCards({ findings }) {
  return findings?.map((finding) => findingCard(finding)) ?? [remark("No one cause stands out.")];
}

/** @param {Blocker} blocker */
function blockerRow({ request, name, time }) {
  const label = [swatch(request), el("span", "clipped", name || "other work")];
  const target = request ? button("link name", () => selectRequest(request), ...label) : el("span", "name", ...label);
  return el("div", "entry", target, el("span", "number", duration(time)));
}

/** @param {Part} part */
function colourOf(part) {
  return partColours.get(part.key) ?? "host";
}

/** @type {(part: Part, total: number) => HTMLElement} */
function partRow(part, total) {
  const row = el("div", "entry",
    el("span", "name", el("i", `swatch ${colourOf(part)}`), part.label),
    el("span", "number", duration(part.time)),
    el("span", "number muted", percent(part.time / total)));
  row.dataset.part = part.key;
  row.dataset.time = String(part.time);
  row.title = `${part.label}: ${count(part.time)} ns`;
  return row;
}

/** @param {Diagnosis} diagnosis */
function account({ parts = [], total, light, member, final }) {
  const longestFirst = parts.toSorted((a, b) => b.time - a.time);
  const sum = el("div", "entry sum", el("span", "", final ? "in all" : "so far"), el("span", "number", duration(total)),
    el("span", "number"));
  return [
    el("div", "bars account", ...longestFirst.map((part) => bar(colourOf(part), part.time / total))),
    ...longestFirst.map((part) => partRow(part, total)),
    sum,
    member && remark("Its own work is that of the batches that served it."),
    light && remark("In light mode, its own work is held time."),
  ];
}

/**
 * Shows each diagnosis, under the name of its process if there are several.
 * @type {(diagnoses: Diagnosis[], show: (diagnosis: Diagnosis) => Child[]) => Child[]}
 */
function byProcess(diagnoses, show) {
  const title = (/** @type {Diagnosis} */ { process }) => diagnoses.length > 1 && el("h4", "", process);
  return diagnoses.flatMap((diagnosis) => [title(diagnosis), ...show(diagnosis)]);
}

/**
 * Says whose diagnosis this is, if it is that of an earlier span of the request's trace.
 * @type {(request: Request, diagnosis: Diagnosis) => Child}
 */
function wholeTraceRemark(request, { request: diagnosed, name }) {
  if (!diagnosed || diagnosed === request.id) return undefined;
  return remark("Of its whole trace, which begins with ", button("link", () => selectRequest(diagnosed), name), ".");
}

/** @param {Request} request */
function whyNoDiagnosis(request) {
  const isRunning = state.hello?.live && state.status?.capture;
  if (isRunning && (request.open || request.activities || request.launches)) {
    return "They come a few seconds after its work has ended.";
  }
  return request.activities || request.launches ? "There are none for this request." : "It launched no GPU work.";
}

/**
 * Returns the two columns that say why a request took its time.
 * @param {Request} request
 */
export function diagnosisColumns(request) {
  const { diagnoses } = request;
  if (!diagnoses) return [section("findings", "Findings", undefined, remark(whyNoDiagnosis(request)))];
  const accounted = diagnoses.filter(({ total }) => total > 0); // A failure alone has no length.
  const waiting = diagnoses.filter(({ behind }) => behind);
  const blockers = byProcess(waiting, ({ behind = [] }) => behind.map(blockerRow));
  return [
    section("findings", "Findings", undefined,
      wholeTraceRemark(request, diagnoses[0]), ...byProcess(diagnoses, findingCards)),
    accounted.length > 0 && el("div", "wide",
      section("account", "Where its time went", undefined, ...byProcess(accounted, account)),
      waiting.length > 0 && section("behind", "Waited behind", undefined, ...blockers)),
  ];
}

/** Updates the tab with the findings that belong to no request. */
function updateOutside() {
  const diagnoses = state.panels?.outside ?? [];
  const findings = diagnoses.flatMap((diagnosis) => diagnosis.findings ?? []);
  byId("tab-outside").hidden = !findings.length && byId("outside").hidden;
  setText(byId("outside-count"), count(findings.length));
  byId("outside-count").classList.toggle("alarm", findings.some(({ failure }) => failure));
  refill(byId("outside"), diagnoses, () => [
    remark("These are about whole processes, and about their work outside any request, since the start."),
    ...diagnoses.flatMap((diagnosis) => [el("h4", "", diagnosis.process), ...findingCards(diagnosis)]),
  ]);
}

export function startDiagnosis() {
  on(["panels"], updateOutside);
}
