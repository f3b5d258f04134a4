// The WebSocket: questions with their answers, and coming back after a loss.

import { emit, state } from "./state.js";

/** @import {Answer, Question} from "./protocol.js" */

const firstRetry = 250;
const slowestRetry = 2000;
// A network can go away without closing anything.
const patience = 30_000;

/** @type {WebSocket | undefined} */
let socket;
let seq = 0;
let retry = firstRetry;
/** @type {Map<number, (answer: Answer | undefined) => void>} */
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
  socket.onclose = lose;
}

/** @param {Answer} answer */
function receive(answer) {
  if (answer.hello) {
    retry = firstRetry;
    Object.assign(state, { link: "open", hello: answer.hello, status: undefined });
    emit("link");
  } else if (answer.status) {
    state.status = answer.status;
    emit("status");
  } else if (answer.seq) {
    waiting.get(answer.seq)?.(answer);
    waiting.delete(answer.seq);
  }
}

function lose() {
  if (!socket) return;
  socket.onmessage = socket.onclose = null;
  socket.close();
  socket = undefined;
  state.link = "lost";
  for (const settle of waiting.values()) settle(undefined);
  waiting.clear();
  emit("link");
  setTimeout(connect, retry);
  retry = Math.min(retry * 2, slowestRetry);
}

/**
 * Resolves to nothing if there is no connection, or it is lost first.
 * @type {(question: Question) => Promise<Answer | undefined>}
 */
export function ask(question) {
  return new Promise((resolve) => {
    if (state.link !== "open" || !socket) return resolve(undefined);
    const timer = setTimeout(lose, patience);
    waiting.set(++seq, (answer) => {
      clearTimeout(timer);
      resolve(answer);
    });
    return socket.send(JSON.stringify({ seq, ...question }));
  });
}
