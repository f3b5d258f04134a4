// The list of requests beside the timeline: its rows, its order, its pages and its filters.

import { findingChip } from "./diagnosis.js";
import { bar, button, byId, el, setText } from "./dom.js";
import { count, duration, timeOfDay, zonedTime } from "./format.js";
import { onListsDue, updateList } from "./lists.js";
import { selectRequest } from "./selection.js";
import { emit, on, state } from "./state.js";
import { swatch } from "./theme.js";
import { view } from "./viewport.js";

/** @import {List, Request, RequestList} from "./protocol.js" */

const sortButtons = [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-sort]"))];

/** A live list begins with the latest request, and that of a file with the slowest. */
export function defaultSort() {
  return state.hello?.live ? "start" : "reach";
}

/** @param {string} name */
export function isSort(name) {
  return sortButtons.some(({ dataset }) => dataset.sort === name);
}

/** @type {(request: Request, longest: number) => HTMLElement} */
function requestRow(request, longest) {
  const { id, name, reach, busy, held = 0, queueWait } = request;
  // Held time is never added to busy time. Of a request that has both, the column shows the held time.
  const isLight = Boolean(request.launches);
  const start = BigInt(request.start);
  const row = button(request.failed ? "row failed" : "row", () => selectRequest(id),
    el("span", "name", swatch(id), el("span", "clipped", name), isLight && el("span", "chip", "held")),
    ...[reach, isLight ? held : busy, queueWait].map((time) => el("span", "number", time ? duration(time) : "–")),
    el("span", "subline", timeOfDay(start, 3), request.finding && findingChip(request.finding, request.failed)),
    el("span", "bars", bar("host", reach / longest)),
    el("span", "bars", bar("busy", busy / longest), bar("held", held / longest), bar("wait", queueWait / longest)));
  row.title = `${name}\n${zonedTime(start, 3)} in ${request.process}`;
  row.dataset.request = String(id);
  return row;
}

/** @param {Request[]} requests */
function requestRows(requests) {
  const lengths = requests.map(({ reach, busy, held = 0, queueWait }) => Math.max(reach, busy + held + queueWait));
  const longest = Math.max(1, ...lengths);
  return requests.map((request) => requestRow(request, longest));
}

function whyNoRequests() {
  const where = state.list.all ? "" : " in view";
  if (state.list.onlyFailed) return state.search ? "No failed request matches the search." : "No request has failed.";
  if (state.search) return `No request${where} matches the search.`;
  if (!state.list.all && view.mode !== "all") return "No requests in view. “All” lists those of other times too.";
  return "No requests. GPU work that is launched under a span or a range is listed here.";
}

/** @param {RequestList} listed */
function describePage({ rows = [], offset, sorted, total, onlyLongest }) {
  if (!rows.length) return "";
  const range = rows.length < sorted ? `${count(offset + 1)}–${count(offset + rows.length)} of ` : "";
  if (onlyLongest) return `${range}the ${count(sorted)} longest of ${count(total)}`;
  const where = state.listedTime ? " in the earlier view" : " in view";
  return `${range}${count(sorted)}${state.list.all || state.list.onlyFailed ? " in all" : where}`;
}

/** @param {RequestList | undefined} listed */
function updateFooter(listed) {
  setText(byId("listed"), listed ? describePage(listed) : "");
  const { offset = 0, rows = [], sorted = 0, failed = 0 } = listed ?? {};
  byId("pager").hidden = rows.length === sorted;
  byId("earlier-page").toggleAttribute("disabled", offset === 0);
  byId("later-page").toggleAttribute("disabled", offset + rows.length >= sorted);
  byId("only-failed").hidden = !failed && !state.list.onlyFailed;
  setText(byId("only-failed"), `${count(failed)} failed`);
}

function markSelected() {
  for (const row of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-request]"))) {
    row.ariaCurrent = String(row.dataset.request === String(state.request?.id));
  }
}

function update() {
  const listed = state.panels?.requests;
  updateList("requests", listed?.rows, requestRows, whyNoRequests());
  updateFooter(listed);
  markSelected();
}

function updateControls() {
  const { sort, ascending, all, onlyFailed } = state.list;
  for (const sortButton of sortButtons) {
    const isSorted = sortButton.dataset.sort === sort;
    sortButton.ariaPressed = String(isSorted);
    sortButton.classList.toggle("ascending", isSorted && Boolean(ascending));
  }
  byId("list-in-view").ariaPressed = String(!all && !onlyFailed);
  byId("list-all").ariaPressed = String(Boolean(all) && !onlyFailed);
  byId("only-failed").ariaPressed = String(Boolean(onlyFailed));
}

/**
 * Asks for another list, from its first page unless the change names one.
 * @param {List} change
 */
function changeList(change) {
  state.list = { ...state.list, page: 0, ...change };
  byId("requests").scrollTop = 0;
  emit("list");
}

/**
 * Sorts by a column, or turns its order round. Names begin with A, and figures with the greatest.
 * @param {string | undefined} sort
 */
function sortBy(sort) {
  const ascending = sort === state.list.sort ? !state.list.ascending : sort === "name";
  changeList({ sort, ascending });
}

/** @param {number} direction */
function turnPage(direction) {
  changeList({ page: (state.panels?.requests.page ?? 0) + direction });
}

function listInView() {
  state.listedTime = undefined;
  changeList({ all: false, onlyFailed: false });
}

export function startRequestList() {
  for (const sortButton of sortButtons) sortButton.addEventListener("click", () => sortBy(sortButton.dataset.sort));
  const actions = {
    "list-in-view": listInView,
    "list-all": () => changeList({ all: true, onlyFailed: false }),
    "only-failed": () => changeList({ onlyFailed: !state.list.onlyFailed }),
    "earlier-page": () => turnPage(-1),
    "later-page": () => turnPage(1),
  };
  for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
  onListsDue(update);
  on(["selection"], markSelected);
  on(["list"], updateControls);
}
