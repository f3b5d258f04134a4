// Where each group, lane and track lies from top to bottom, and its label.

import { button, byId, clipped, el, refill } from "./dom.js";
import { plural } from "./format.js";
import { emit, on, state } from "./state.js";

/** @import {Group, Lane, Track} from "./protocol.js" */
/** @typedef {{top: number, height: number, group: Group, lane?: Lane, track?: Track}} Row */

const groupHeight = 26;
const trackHeight = 38;
export const lanePadding = 3;

/** @type {Row[]} */
export let rows = [];

/** @type {Map<number, number>} A lane keeps the most rows that it has had, so that those below hold still. */
let deepest = new Map();

/**
 * The height of one depth of a lane.
 * @param {Lane} lane
 */
export function pitch(lane) {
  return lane.device && lane.depths === 1 ? 26 : 19;
}

/** @type {(row: Row, depth?: number) => {top: number, height: number}} */
export function band(row, depth = 0) {
  const step = row.lane ? pitch(row.lane) : row.height;
  return { top: row.top + lanePadding + depth * step, height: step - 1 };
}

/** @param {number | undefined} id */
export function rowOfLane(id) {
  return rows.find((row) => row.lane && row.lane.id === id);
}

/** @param {Group} group */
function heading(group) {
  const collapsed = state.collapsed.has(group.id);
  const toggle = button("fold", () => {
    if (!state.collapsed.delete(group.id)) state.collapsed.add(group.id);
    emit("view");
  }, el("i", "chevron"), clipped("", group.name));
  toggle.ariaExpanded = String(!collapsed);
  const offer = !collapsed && (group.moreTracks || (state.allTracks && group.tracks));
  return el("div", "group", toggle, state.hello?.live && group.ended && el("span", "chip", "ended"), Boolean(offer) && button("link", () => {
    state.allTracks = !state.allTracks;
    emit("view");
  }, group.moreTracks ? plural(group.moreTracks, "more counter") : "Fewer counters"));
}

/** @param {Row} row */
function label({ group, lane, track, height }) {
  const [, device, name] = /^(GPU \d+ )?(.*)$/s.exec((lane ?? track)?.name ?? "") ?? [];
  let made;
  if (lane && !lane.device) made = el("div", "lane", el("span", "tag", "CPU"), clipped("", lane.name));
  else if (lane || track) made = el("div", lane ? "lane" : "track", device && el("span", "tag device", device), clipped("", name));
  else made = heading(group);
  made.style.height = `${height}px`;
  return made;
}

function layOut() {
  rows = [];
  let top = 0;
  const add = (/** @type {Omit<Row, "top">} */ row) => {
    rows.push({ ...row, top });
    top += row.height;
  };
  for (const group of state.frame?.groups ?? []) {
    add({ group, height: groupHeight });
    for (const lane of group.lanes ?? []) {
      lane.depths = Math.max(lane.depths, deepest.get(lane.id) ?? 1);
      add({ group, lane, height: lane.depths * pitch(lane) + 2 * lanePadding });
    }
    for (const track of group.tracks ?? []) add({ group, track, height: trackHeight });
  }
  deepest = new Map(rows.flatMap(({ lane }) => (lane ? [[lane.id, lane.depths]] : [])));
  const shape = rows.map(({ group, lane, track, height }) => [
    height, (lane ?? track)?.name ?? [group.id, group.name, group.ended, group.moreTracks, state.collapsed.has(group.id)],
  ]);
  refill(byId("labels"), [shape, state.allTracks], () => rows.map(label));
}

export function startRows() {
  on(["frame"], layOut);
}
