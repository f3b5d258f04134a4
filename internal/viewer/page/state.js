// What the page knows, and the announcement of changes to it.

/** @import {Details, Frame, Hello, List, Panels, Request, Status} from "./protocol.js" */

export const state = {
  /** @type {"connecting" | "open" | "lost"} */
  connection: "connecting",
  /** @type {Hello | undefined} */
  hello: undefined,
  /** @type {Status | undefined} */
  status: undefined,
  /** @type {Frame | undefined} */
  frame: undefined,
  /** Whether the frame answers the present view, or is an older one moved and scaled. */
  fresh: false,
  /** @type {Panels | undefined} */
  panels: undefined,
  /** @type {Details | undefined} */
  item: undefined,
  /** @type {Request | undefined} The item's, or one that was selected by itself. */
  request: undefined,
  /** Whether the request was selected by itself. An item is then a piece of its work that is being stepped through. */
  requestChosen: false,
  search: "",
  /** @type {List} */
  list: {},
  /** @type {{from: string, to: string} | undefined} The view that the list of requests stays with. */
  listedTime: undefined,
  /** Whether the page has yet to show what its address says. */
  restoring: true,
  /** @type {Set<number>} */
  collapsed: new Set(),
  allTracks: false,
};

/**
 * A "view" is anything that calls for another frame. A "scene" needs only painting.
 * A "list" calls for another list of requests, and a "request" is news of the selected one.
 * A "tab" is the opening of one, and a "flame" is a choice that calls for another flame graph.
 * @typedef {"connection" | "status" | "view" | "frame" | "panels" | "list" | "selection" | "request" | "scene"
 *   | "tab" | "flame"} Topic
 */

const changes = new EventTarget();

/** @type {(topics: Topic[], listener: () => void) => void} */
export function on(topics, listener) {
  for (const topic of topics) changes.addEventListener(topic, listener);
}

/** @param {Topic} topic */
export function emit(topic) {
  changes.dispatchEvent(new Event(topic));
}

/** The stretch of time that the server holds, if it holds any. */
export function heldTime() {
  const { status } = state;
  if (!status || status.end === "0") return undefined;
  return { start: BigInt(status.start), end: BigInt(status.end) };
}
