// Where each group, lane and track lies from top to bottom, and its label.

import { button, byId, clipped, el, refill } from "./dom.js";
import { plural } from "./format.js";
import { emit, on, state } from "./state.js";

/** @import {Group, Lane, Track} from "./protocol.js" */
/** @typedef {{top: number, height: number, group: Group, lane?: Lane, track?: Track}} Row */

// These are heights in pixels.
const groupHeight = 26;
const singleStreamHeight = 26;
const nestedDepthHeight = 19;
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
export function depthHeight(lane) {
  return lane.device && lane.depths === 1 ? singleStreamHeight : nestedDepthHeight;
}

/**
 * Returns where the blocks of one depth of a row are painted.
 * @type {(row: Row, depth?: number) => {top: number, height: number}}
 */
export function depthBand(row, depth = 0) {
  const step = row.lane ? depthHeight(row.lane) : row.height;
  return { top: row.top + lanePadding + depth * step, height: step - 1 };
}

/** @param {number | undefined} id */
export function rowOfLane(id) {
  return rows.find((row) => row.lane && row.lane.id === id);
}

/** @param {Group} group */
function toggleCollapsed(group) {
  if (state.collapsed.has(group.id)) state.collapsed.delete(group.id);
  else state.collapsed.add(group.id);
  emit("view");
}

function toggleAllTracks() {
  state.allTracks = !state.allTracks;
  emit("view");
}

/**
 * Returns the button that shows more or fewer tracks, if that would change the group.
 * @param {Group} group
 */
function tracksButton(group) {
  if (group.moreTracks) return button("link", toggleAllTracks, plural(group.moreTracks, "more counter"));
  if (state.allTracks && group.tracks) return button("link", toggleAllTracks, "Fewer counters");
  return undefined;
}

/** @param {Group} group */
function heading(group) {
  const collapsed = state.collapsed.has(group.id);
  const toggle = button("fold", () => toggleCollapsed(group), el("i", "chevron"), clipped("", group.name));
  toggle.ariaExpanded = String(!collapsed);
  const ended = state.hello?.live && group.ended && el("span", "chip", "ended");
  return el("div", "group", toggle, ended, !collapsed && tracksButton(group));
}

/**
 * Returns the label of a stream or a track, with the "GPU 0" at the start of its name as a tag.
 * @type {(className: string, fullName: string) => HTMLElement}
 */
function deviceLabel(className, fullName) {
  const [, device, name] = /^(GPU \d+ )?(.*)$/s.exec(fullName) ?? [];
  return el("div", className, device && el("span", "tag device", device), clipped("", name));
}

/**
 * Returns the label of a track, with a place for its reading, which tracks.js fills.
 * @param {Track} track
 */
function trackLabel(track) {
  const element = deviceLabel("track", track.name);
  const reading = el("span", "reading");
  reading.id = `reading-${track.id}`;
  element.append(reading);
  return element;
}

/** @param {Row} row */
function label({ group, lane, track, height }) {
  let element;
  if (track) element = trackLabel(track);
  else if (lane?.device) element = deviceLabel("lane", lane.name);
  else if (lane) element = el("div", "lane", el("span", "tag", "CPU"), clipped("", lane.name));
  else element = heading(group);
  element.style.height = `${height}px`;
  return element;
}

/**
 * Returns all that a row's label depends on.
 * @param {Row} row
 */
function labelData({ group, lane, track, height }) {
  const named = lane ?? track;
  if (named) return [height, named.id, named.name];
  return [height, group.id, group.name, group.ended, group.moreTracks, state.collapsed.has(group.id)];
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
      add({ group, lane, height: lane.depths * depthHeight(lane) + 2 * lanePadding });
    }
    for (const track of group.tracks ?? []) add({ group, track, height: trackHeight });
  }
  deepest = new Map();
  for (const { lane } of rows) {
    if (lane) deepest.set(lane.id, lane.depths);
  }
  refill(byId("labels"), [rows.map(labelData), state.allTracks], () => rows.map(label));
}

export function startRows() {
  on(["frame"], layOut);
}
