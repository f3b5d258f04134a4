// The list of a request's GPU work, to step through.

import { ask, oneAtATime } from "./connection.js";
import { button, byId, clipped, el, refill, setText } from "./dom.js";
import { count, duration } from "./format.js";
import { remark } from "./sections.js";
import { reveal, selectBy, selectWork, stepThroughWork } from "./selection.js";
import { on, state } from "./state.js";

/** @import {Match, Matches, Request} from "./protocol.js" */

const list = byId("work-list");

/** @type {(match: Match, request: Request) => HTMLElement} */
function workRow({ id, name, start, length }, request) {
  const row = button("entry", () => selectWork(() => ({ details: id })),
    el("span", "number muted", `+${duration(Math.max(0, Number(BigInt(start) - BigInt(request.start))))}`),
    clipped("", name),
    el("span", "number", duration(length)));
  row.ariaCurrent = String(id === state.item?.id);
  return row;
}

/**
 * Returns the button that moves the list on, by selecting the work at one of its ends.
 * @type {(text: string, end: Match) => HTMLElement}
 */
function moreButton(text, end) {
  return button("link", () => selectWork(() => ({ details: end.id })), text);
}

/** @type {(work: Matches, request: Request) => import("./dom.js").Child[]} */
function workRows({ rows = [], offset, total }, request) {
  if (!rows.length) return [remark("None.")];
  const later = total - offset - rows.length;
  return [
    offset > 0 && moreButton(`${count(offset)} earlier`, rows[0]),
    ...rows.map((match) => workRow(match, request)),
    later > 0 && moreButton(`${count(later)} later`, rows[rows.length - 1]),
  ];
}

function scrollToSelected() {
  const row = /** @type {HTMLElement | null} */ (list.querySelector("[aria-current=true]"));
  list.scrollTop = row ? row.offsetTop - (list.clientHeight - row.offsetHeight) / 2 : 0;
}

/** The request and the item that the list was last scrolled for. */
let scrolledFor = "";

const refresh = oneAtATime(async () => {
  const { request, item, requestChosen } = state;
  if (!request || !requestChosen) return;
  const answer = await ask({ matches: { request: request.id, onlyWork: true, item: item?.id } });
  const work = answer?.matches;
  if (!work || request.id !== state.request?.id || item?.id !== state.item?.id) return;
  setText(byId("work-position"), work.position ? `${count(work.position)} of ${count(work.total)}` : count(work.total));
  refill(list, [work, request.start], () => workRows(work, request));
  const selection = `${request.id} ${item?.id}`;
  if (selection !== scrolledFor) scrollToSelected();
  scrolledFor = selection;
});

function update() {
  byId("work").hidden = !state.requestChosen;
  byId("work-details").hidden = !state.item;
  refresh();
}

export function startWorkList() {
  byId("previous-work").addEventListener("click", () => stepThroughWork(-1));
  byId("next-work").addEventListener("click", () => stepThroughWork(1));
  byId("work-details").addEventListener("click", () => selectBy(() => state.item && { details: state.item.id }, reveal));
  on(["selection", "request"], update);
}
