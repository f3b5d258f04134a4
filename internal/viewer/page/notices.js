// Says why the timeline is empty or stale, what it holds, and what has gone wrong.

import { button, byId, el, refill, setText } from "./dom.js";
import { bytes, count, duration, plural } from "./format.js";
import { heldTime, on, state } from "./state.js";
import { showAll } from "./viewport.js";

const toastMilliseconds = 6000;
const bypassText = "A process has bypassed light mode's front library, so its GPU work is missing here. " +
  "The process's log has the remedy.";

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
  toastTimer = setTimeout(() => {
    box.hidden = true;
  }, toastMilliseconds);
}

/**
 * Says why the timeline has no lanes. It returns nothing if there are some.
 * @returns {[title: string, advice: string] | undefined}
 */
function whyEmpty() {
  const { connection, hello, status, frame } = state;
  if (!hello) return connection === "lost" ? undefined : ["Connecting…", ""];
  if (status?.reading) return ["Reading the files…", plural(status.activities, "activity", "activities")];
  if (!status || !frame) return undefined;
  if (frame.groups?.some((group) => group.lanes || state.collapsed.has(group.id))) return undefined;
  if (status.bypassed) return ["Light mode was bypassed", "It is unknown how much the GPU worked."];
  if (!hello.live) {
    return ["No GPU work to show", "This file has no kernels, copies or scopes."];
  }
  if (status.capture === "off") {
    const advice = hello.capture
      ? "Switch it on above, then give the program some GPU work."
      : "Work appears here once the program captures.";
    return ["Capture is off", advice];
  }
  if (status.capture) {
    return ["Waiting for GPU work", "Send the program a request. Its kernels appear here as they finish."];
  }
  return ["Waiting for a program", "Nothing is being traced yet. Work appears here once a traced program uses a GPU."];
}

/** Reports whether there are lanes, and none of them has anything in view. */
function isViewIdle() {
  const lanes = state.frame?.groups?.flatMap((group) => group.lanes ?? []) ?? [];
  return lanes.length > 0 && !lanes.some((lane) => lane.blocks?.length);
}

function updateEmptyNotice() {
  const reason = whyEmpty();
  const idle = !reason && state.connection === "open" && isViewIdle();
  const notice = byId("empty");
  notice.hidden = !reason && !idle;
  notice.classList.toggle("slight", idle);
  refill(notice, reason, () => {
    if (!reason) return ["No work in this stretch of time.", button("link", showAll, "Show all")];
    const [title, advice] = reason;
    return [el("h2", "", title), el("p", "", advice)];
  });
}

function bannerText() {
  const { connection, status } = state;
  if (connection !== "lost") {
    return [status?.fault, status?.bypassed && bypassText, status?.warnings].filter(Boolean).join("\n");
  }
  const stale = state.frame ? "This is the last picture. " : "";
  return `Disconnected. ${stale}The page reconnects by itself once otelgpu is back at this address.`;
}

/** Says how much the server holds. */
function holdingText() {
  const { status } = state;
  if (!status) return "";
  const all = heldTime();
  let activities = plural(status.activities, "activity", "activities");
  if (status.runs) activities += ` and ${plural(status.runs, "run")}`;
  if (all && (status.activities || status.runs)) activities += ` in ${duration(Number(all.end - all.start))}`;
  const parts = [activities, `${bytes(status.bytes)} of ${bytes(status.limit)}`];
  if (status.evicted) parts.push(`${count(status.evicted)} older ones let go`);
  return parts.join("  ·  ");
}

/** Says what the frame gave up to keep to the limit on messages. */
function limitedText() {
  const { frame } = state;
  if (frame?.omitted) return `${plural(frame.omitted, "lane")} left out: fold a group to see more`;
  if (frame?.coarse) return "Merged further to keep to the limit on messages";
  return "";
}

function update() {
  const banner = bannerText();
  byId("banner").hidden = !banner;
  setText(byId("banner"), banner);
  updateEmptyNotice();
  setText(byId("holding"), holdingText());
  setText(byId("limited"), limitedText());
}

export function startNotices() {
  on(["connection", "status", "frame"], update);
  update();
}
