// The program's log, and the console line whose exchanges appear in it.

import { ask } from "./connection.js";
import { button, byId, clipped, el, refill, setText } from "./dom.js";
import { clock, count } from "./format.js";
import { selectRequest } from "./selection.js";
import { held, on, state } from "./state.js";
import { openTab } from "./tabs.js";
import { swatch } from "./theme.js";
import { show, view } from "./viewport.js";

/** @typedef {{time: string, text: string, thread?: string, request?: number, role?: "sent" | "reply" | "failure"}} Line */

const remembered = 200;
const list = byId("log");
/** @type {HTMLInputElement} */
const input = byId("console");

/** @type {Line[]} */
let exchanges = [];
let recalled = 0;
let atEnd = true;

/** @param {Line} line */
function row({ time, text, thread, request, role }) {
  const go = () => (request ? selectRequest(request) : show(BigInt(time), 1, 1 / Math.min(view.span, 100e6)));
  const stamp = role ? el("span", "muted", clock(BigInt(time), 3)) : button("link", go, clock(BigInt(time), 3));
  const source = role ? el("span", "muted", role === "sent" ? "console ›" : "") : el("span", "name", swatch(request), clipped("muted", thread ?? ""));
  return el("div", `line ${role ?? ""}`, stamp, source, el("span", "text", text));
}

function scrollOn() {
  if (atEnd) list.scrollTop = list.scrollHeight;
}

function update() {
  const logs = state.panels?.logs ?? [];
  const lines = [...logs, ...exchanges].sort((a, b) => Number(BigInt(a.time) - BigInt(b.time)));
  const none = state.search ? "No line matches the search." : "The program has logged nothing.";
  setText(byId("log-count"), count(logs.length));
  refill(list, [lines, none], () => (lines.length ? lines.map(row) : [el("p", "none", none)]));
  scrollOn();
}

/** @param {Line} line */
function note(line) {
  exchanges = [...exchanges.slice(-remembered), line];
  atEnd = true;
  update();
}

async function send() {
  const text = input.value;
  if (!text) return;
  [input.value, recalled] = ["", 0];
  const time = String(held()?.end ?? BigInt(Date.now()) * 1_000_000n);
  note({ time, text, role: "sent" });
  const answer = await ask({ console: text });
  if (!answer) note({ time, text: "The connection was lost before an answer came.", role: "failure" });
  else if (answer.error) note({ time, text: answer.error, role: "failure" });
  else if (answer.reply) note({ time, text: answer.reply, role: "reply" });
}

/** @param {KeyboardEvent} event */
function typed(event) {
  if (event.key === "Enter" && !event.isComposing) send();
  if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
  event.preventDefault();
  const sent = exchanges.filter((line) => line.role === "sent");
  recalled = Math.max(0, Math.min(sent.length, recalled + (event.key === "ArrowUp" ? 1 : -1)));
  input.value = sent[sent.length - recalled]?.text ?? "";
}

export function focusConsole() {
  openTab("tab-log");
  input.focus();
}

export function startLog() {
  input.addEventListener("keydown", typed);
  list.addEventListener("scroll", () => (atEnd = list.scrollTop + list.clientHeight >= list.scrollHeight - 4));
  new ResizeObserver(scrollOn).observe(list);
  on(["panels"], update);
  on(["link"], () => {
    input.hidden = !state.hello?.console;
    input.disabled = state.link !== "open";
    setText(byId("log-title"), state.hello?.console ? "Log and console" : "Log");
  });
}
