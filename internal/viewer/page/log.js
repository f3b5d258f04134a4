// The program's log, and the console line whose exchanges appear in it.

import { ask } from "./connection.js";
import { button, byId, clipped, el, refill, setText } from "./dom.js";
import { count, zonedTime } from "./format.js";
import { clamp } from "./math.js";
import { selectRequest } from "./selection.js";
import { heldTime, on, state } from "./state.js";
import { openTab } from "./tabs.js";
import { swatch } from "./theme.js";
import { show, view } from "./viewport.js";

/**
 * @typedef {object} Line
 * @property {string} time
 * @property {string} text
 * @property {string} [thread]
 * @property {number} [request]
 * @property {"sent" | "reply" | "failure"} [role] set only for a line of the console
 */

/** The number of the console's lines that are kept. */
const keptExchanges = 200;
/** The most nanoseconds that are shown around a log line that was clicked. */
const spanAroundLine = 100e6;
/** The pixels by which the list may be short of its end, and still scroll with new lines. */
const endTolerance = 4;

const list = byId("log");
/** @type {HTMLInputElement} */
const input = byId("console");

/** @type {Line[]} */
let exchanges = [];
/** How many lines back the arrow keys have gone in what was sent. */
let recalled = 0;
let atEnd = true;

/** @param {Line} line */
function goTo({ time, request }) {
  if (request) selectRequest(request);
  else show(BigInt(time), 1, 1 / Math.min(view.span, spanAroundLine));
}

/** @param {Line} line */
function row(line) {
  const { role } = line;
  const time = zonedTime(BigInt(line.time), 3);
  const text = el("span", "text", line.text);
  if (role) {
    const prompt = el("span", "muted", role === "sent" ? "console ›" : "");
    return el("div", `line ${role}`, el("span", "muted", time), prompt, text);
  }
  const source = el("span", "name", swatch(line.request), clipped("muted", line.thread ?? ""));
  return el("div", "line", button("link", () => goTo(line), time), source, text);
}

function stayAtEnd() {
  if (atEnd) list.scrollTop = list.scrollHeight;
}

function update() {
  const logs = state.panels?.logs ?? [];
  const lines = [...logs, ...exchanges].sort((a, b) => Number(BigInt(a.time) - BigInt(b.time)));
  const none = state.search ? "No line matches the search." : "The program has logged nothing.";
  setText(byId("log-count"), count(logs.length));
  refill(list, [lines, none], () => (lines.length ? lines.map(row) : [el("p", "none", none)]));
  stayAtEnd();
}

/** @param {Line} line */
function addExchange(line) {
  exchanges = [...exchanges.slice(-keptExchanges), line];
  atEnd = true;
  update();
}

async function send() {
  const text = input.value;
  if (!text) return;
  input.value = "";
  recalled = 0;
  const time = String(heldTime()?.end ?? BigInt(Date.now()) * 1_000_000n);
  addExchange({ time, text, role: "sent" });
  const answer = await ask({ console: text });
  if (!answer) addExchange({ time, text: "The connection was lost before an answer came.", role: "failure" });
  else if (answer.error) addExchange({ time, text: answer.error, role: "failure" });
  else if (answer.reply) addExchange({ time, text: answer.reply, role: "reply" });
}

/** @param {KeyboardEvent} event */
function typed(event) {
  if (event.key === "Enter" && !event.isComposing) send();
  if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
  event.preventDefault();
  const sent = exchanges.filter((line) => line.role === "sent");
  recalled = clamp(recalled + (event.key === "ArrowUp" ? 1 : -1), 0, sent.length);
  input.value = sent[sent.length - recalled]?.text ?? "";
}

export function focusConsole() {
  openTab("tab-log");
  input.focus();
}

export function startLog() {
  input.addEventListener("keydown", typed);
  list.addEventListener("scroll", () => {
    atEnd = list.scrollTop + list.clientHeight >= list.scrollHeight - endTolerance;
  });
  new ResizeObserver(stayAtEnd).observe(list);
  on(["panels"], update);
  on(["connection"], () => {
    input.hidden = !state.hello?.console;
    input.disabled = state.connection !== "open";
    setText(byId("log-title"), state.hello?.console ? "Log and console" : "Log");
  });
}
