// Says why the timeline is empty or stale, what it holds, and what has gone wrong.

import { button, byId, el, refill, setText } from "./dom.js";
import { bytes, count, duration, plural } from "./format.js";
import { held, on, state } from "./state.js";
import { showAll } from "./viewport.js";

let toastTimer = 0;

/**
 * Shows a message for a few seconds.
 * @param {string} text
 */
export function toast(text) {
  const box = byId("toast");
  setText(box, text);
  box.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), 6000);
}

/** @returns {[title: string, advice: string] | undefined} */
function emptiness() {
  const { link, hello, status, frame } = state;
  if (!hello) return link === "lost" ? undefined : ["Connecting…", ""];
  if (!status || !frame || frame.groups?.some((group) => group.lanes || state.collapsed.has(group.id))) return undefined;
  if (!hello.live) return ["No GPU work to show", "This file has no kernels, copies or scopes, or they are still being read."];
  if (status.capture === "off") return ["Capture is off", hello.capture ? "Switch it on above, then give the program some GPU work." : "Work appears here once the program captures."];
  if (status.capture) return ["Waiting for GPU work", "Send the program a request. Its kernels appear here as they finish."];
  return ["Waiting for a program", "Nothing is being traced yet. Work appears here once a traced program uses a GPU."];
}

function blank() {
  const lanes = state.frame?.groups?.flatMap((group) => group.lanes ?? []) ?? [];
  return lanes.length > 0 && !lanes.some((lane) => lane.blocks?.length);
}

function update() {
  const { link, status, frame } = state;
  const warning = link === "lost"
    ? `Disconnected. ${frame ? "This is the last picture. " : ""}The page reconnects by itself once otelgpu is back at this address.`
    : status?.fault;
  byId("banner").hidden = !warning;
  setText(byId("banner"), warning ?? "");

  const empty = emptiness();
  const idle = !empty && link === "open" && blank();
  byId("empty").hidden = !empty && !idle;
  byId("empty").classList.toggle("slight", idle);
  refill(byId("empty"), empty, () => empty
    ? [el("h2", "", empty[0]), el("p", "", empty[1])]
    : ["No work in this stretch of time.", button("link", showAll, "Show all")]);

  const all = held();
  setText(byId("holding"), !status ? "" : [
    plural(status.activities, "activity", "activities") + (all && status.activities ? ` in ${duration(Number(all.end - all.start))}` : ""),
    `${bytes(status.bytes)} of ${bytes(status.limit)}`,
    status.evicted && `${count(status.evicted)} older ones let go`,
  ].filter(Boolean).join("  ·  "));
  setText(byId("limited"), frame?.omitted
    ? `${plural(frame.omitted, "lane")} left out: fold a group to see more`
    : frame?.coarse ? "Merged further to keep to the limit on messages" : "");
}

export function startNotices() {
  on(["link", "status", "frame"], update);
  update();
}
