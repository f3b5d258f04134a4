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

/**
 * The height of one depth of a lane.
 * @param {Lane} lane
 */
export function pitch(lane) {
  return lane.device ? 26 : 19;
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
  return el("div", "group", toggle, group.ended && el("span", "chip", "ended"), Boolean(offer) && button("link", () => {
    state.allTracks = !state.allTracks;
    emit("view");
  }, group.moreTracks ? plural(group.moreTracks, "more counter") : "Fewer counters"));
}

/** @param {Row} row */
function label({ group, lane, track, height }) {
  let made;
  if (lane) made = el("div", "lane", el("span", lane.device ? "tag device" : "tag", lane.device ? "GPU" : "CPU"), clipped("", lane.name));
  else if (track) made = el("div", "track", clipped("", track.name));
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
    for (const lane of group.lanes ?? []) add({ group, lane, height: lane.depths * pitch(lane) + 2 * lanePadding });
    for (const track of group.tracks ?? []) add({ group, track, height: trackHeight });
  }
  const shape = rows.map(({ group, lane, track, height }) => [
    height, (lane ?? track)?.name ?? [group.id, group.name, group.ended, group.moreTracks, state.collapsed.has(group.id)],
  ]);
  refill(byId("labels"), [shape, state.allTracks], () => rows.map(label));
}

export function startRows() {
  on(["frame"], layOut);
}
