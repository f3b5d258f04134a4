// Keeps the view, the selection, the search, the list's order and the flame graph in the page's address, and restores
// them from there. They are all in the fragment, which no server sees.

import { flameFields, restoreFlame } from "./flame.js";
import { toast } from "./notices.js";
import { defaultSort, isSort } from "./requestlist.js";
import { setSearch } from "./search.js";
import { restoreSelection } from "./selection.js";
import { emit, heldTime, on, state } from "./state.js";
import { follow, liveSpan, show, showAll, view, viewEnd } from "./viewport.js";

/** The milliseconds of rest after which a change is written. A turn of the wheel is then one step of Back. */
const restBeforeWriting = 300;
/** The nanoseconds in the longest view that an address may ask for, which is about ten years. */
const longestSpan = 3e17;

let timer = 0;
/** The number of restorations that have begun. One that has been overtaken gives up. */
let restorations = 0;

function readFields() {
  return new URLSearchParams(location.hash.slice(1));
}

/** Returns the fields that describe the page as it is. Those with their default values are left out. */
function currentFields() {
  const { item, request, requestChosen, list, hello } = state;
  const isFixed = view.mode === "fixed" && Boolean(heldTime());
  const fields = {
    from: isFixed && view.from,
    to: isFixed && viewEnd(),
    view: hello?.live && view.mode === "all" && "all",
    span: view.mode === "follow" && view.span !== liveSpan && Math.ceil(view.span),
    request: requestChosen && request?.key,
    item: item?.id,
    search: state.search,
    sort: list.sort !== defaultSort() && list.sort,
    order: list.ascending && "ascending",
    list: list.all && "all",
    only: list.onlyFailed && "failed",
    ...flameFields(),
  };
  const isSet = (/** @type {unknown} */ value) => value !== false && value !== undefined && value !== "";
  const entries = Object.entries(fields).filter(([, value]) => isSet(value));
  return new URLSearchParams(entries.map(([name, value]) => [name, String(value)]));
}

/** @param {URLSearchParams} fields */
function urlWith(fields) {
  const url = new URL(location.href);
  url.hash = String(fields);
  return url;
}

/**
 * Reports whether a change is too slight for a step of Back: a search being typed on, or a live view that changes
 * with its program.
 * @type {(before: URLSearchParams, after: URLSearchParams) => boolean}
 */
function isSlight(before, after) {
  const slight = before.has("search") && after.has("search") ? ["view", "span", "search"] : ["view", "span"];
  return [...before.keys(), ...after.keys()].every((key) => slight.includes(key) || before.get(key) === after.get(key));
}

function write() {
  if (state.restoring) return;
  const before = readFields();
  const after = currentFields();
  if (String(before) === String(after)) return;
  if (isSlight(before, after)) history.replaceState(null, "", urlWith(after));
  else history.pushState(null, "", urlWith(after));
}

function writeSoon() {
  clearTimeout(timer);
  timer = setTimeout(write, restBeforeWriting);
}

/** @param {string | null} text */
function parseTime(text) {
  return text && /^-?\d{1,19}$/.test(text) ? BigInt(text) : undefined;
}

/**
 * Shows the stretch that an address names, and reports whether the server holds any of it.
 * @param {URLSearchParams} fields
 */
function restoreStretch(fields) {
  const all = heldTime();
  const from = parseTime(fields.get("from"));
  const to = parseTime(fields.get("to"));
  if (!all || from === undefined || to === undefined) return false;
  if (to <= from || to - from > longestSpan || from > all.end || to < all.start) return false;
  show(from, Number(to - from), 1);
  return true;
}

/**
 * Follows a live program that runs or has yet to start, and otherwise shows everything.
 * @param {URLSearchParams} fields
 */
function restoreMovingView(fields) {
  const hasPresent = state.hello?.live && (state.status?.capture || !heldTime());
  if (!hasPresent || fields.get("view") === "all") {
    showAll();
    return;
  }
  const span = Number(parseTime(fields.get("span")) ?? 0);
  follow(span > 0 && span <= longestSpan ? span : liveSpan);
}

/** @param {URLSearchParams} fields */
function restoreList(fields) {
  const sort = fields.get("sort") ?? "";
  state.list = {
    sort: isSort(sort) ? sort : defaultSort(),
    ascending: fields.get("order") === "ascending",
    all: fields.get("list") === "all",
    onlyFailed: fields.get("only") === "failed",
    page: 0,
  };
  emit("list");
}

/** Makes the page show what its address says, as far as the server has it. */
export async function restoreAddress() {
  clearTimeout(timer);
  restorations++;
  const restoration = restorations;
  const fields = readFields();
  state.restoring = true;
  setSearch(fields.get("search") ?? "");
  restoreList(fields);
  const foundSelection = await restoreSelection(fields.get("item"), fields.get("request"));
  if (restoration !== restorations || state.connection !== "open") return;

  restoreFlame(fields);
  state.restoring = false;
  const foundStretch = restoreStretch(fields);
  if (!foundStretch) restoreMovingView(fields);
  if (!foundStretch && (fields.has("from") || fields.has("to"))) {
    toast("The viewer does not hold the stretch of time that this address names.");
  } else if (!foundSelection) {
    toast("The viewer does not hold the selection that this address names.");
  }
  history.replaceState(null, "", urlWith(currentFields()));
}

export function startAddress() {
  on(["view", "selection", "list", "tab", "flame"], writeSoon);
  addEventListener("popstate", () => {
    if (state.status && !state.status.reading) restoreAddress();
  });
}
