// The WebSocket: questions with their answers, and coming back after a loss.

import { emit, state } from "./state.js";

/** @import {Answer, Question} from "./protocol.js" */

/** The milliseconds before the first attempt to connect again. Each further attempt waits twice as long. */
const firstRetry = 250;
/** The most milliseconds between two attempts. */
const slowestRetry = 2000;
/** The milliseconds after which a missing answer counts as a lost connection. A network can go away silently. */
const answerTimeout = 30_000;

/** @type {WebSocket | undefined} */
let socket;
let lastSeq = 0;
let retry = firstRetry;
/** @type {Map<number, (answer: Answer | undefined) => void>} What to call with each answer, by seq. */
const waiting = new Map();

/**
 * The address of one of the server's routes, with the page's own token.
 * @param {string} route
 */
export function address(route) {
  const url = new URL(route, location.href);
  const token = new URLSearchParams(location.search).get("token");
  if (token) url.searchParams.set("token", token);
  return url;
}

export function connect() {
  const url = address("ws");
  url.protocol = url.protocol === "https:" ? "wss:" : "ws:";
  socket = new WebSocket(url);
  socket.onmessage = (event) => receive(JSON.parse(event.data));
  socket.onclose = reconnect;
}

/** @param {Answer} answer */
function receive(answer) {
  if (answer.hello) {
    retry = firstRetry;
    state.connection = "open";
    state.hello = answer.hello;
    state.status = undefined;
    emit("connection");
  } else if (answer.status) {
    state.status = answer.status;
    emit("status");
  } else if (answer.seq) {
    waiting.get(answer.seq)?.(answer);
    waiting.delete(answer.seq);
  }
}

/** Gives up on the socket and its open questions, and connects again after a while. */
function reconnect() {
  if (!socket) return;
  socket.onmessage = null;
  socket.onclose = null;
  socket.close();
  socket = undefined;
  state.connection = "lost";
  for (const resolve of waiting.values()) resolve(undefined);
  waiting.clear();
  emit("connection");
  setTimeout(connect, retry);
  retry = Math.min(retry * 2, slowestRetry);
}

/**
 * Resolves to nothing if there is no connection, or it is lost first.
 * @type {(question: Question) => Promise<Answer | undefined>}
 */
export function ask(question) {
  const open = socket;
  if (state.connection !== "open" || !open) return Promise.resolve(undefined);
  lastSeq++;
  const seq = lastSeq;
  return new Promise((resolve) => {
    const timer = setTimeout(reconnect, answerTimeout);
    waiting.set(seq, (answer) => {
      clearTimeout(timer);
      resolve(answer);
    });
    open.send(JSON.stringify({ seq, ...question }));
  });
}

/**
 * Wraps a task that asks questions. Calls that come while it runs are served by one more run after it.
 * @param {() => Promise<void>} task
 */
export function oneAtATime(task) {
  let isDue = false;
  let isRunning = false;
  return async () => {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    while (isDue) {
      isDue = false;
      await task();
    }
    isRunning = false;
  };
}
