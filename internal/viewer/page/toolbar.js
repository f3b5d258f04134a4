// The bar at the top: the state of the source, and the buttons.

import { address, ask } from "./connection.js";
import { byId, setText } from "./dom.js";
import { toast } from "./notices.js";
import { heldTime, on, state } from "./state.js";
import { toggleTheme } from "./theme.js";
import { showAll, toggleFollow, view, viewEnd, zoomIn, zoomOut } from "./viewport.js";

/** @import {Question} from "./protocol.js" */

function sourceState() {
  if (state.connection !== "open") return state.connection === "lost" ? "Disconnected" : "Connecting";
  if (!state.hello?.live) return "File";
  return view.mode === "fixed" ? "Paused" : "Live";
}

/**
 * Shows or hides a button, and enables it if it is usable and there is a connection.
 * @type {(id: string, shown: boolean | undefined, usable?: unknown) => HTMLButtonElement}
 */
function updateButton(id, shown, usable = true) {
  const found = /** @type {HTMLButtonElement} */ (byId(id));
  found.hidden = !shown;
  found.disabled = !usable || state.connection !== "open";
  return found;
}

function update() {
  const { hello, status } = state;
  setText(byId("state"), sourceState());
  byId("state").dataset.state = sourceState();
  byId("title").title = hello?.title ?? "";
  setText(byId("title"), hello?.title ?? "");
  const title = hello?.title ? `${hello.title} · otelgpu` : "otelgpu";
  if (document.title !== title) document.title = title;

  const follow = updateButton("follow", hello?.live);
  setText(follow, view.mode === "follow" ? "Pause" : "Follow live");
  updateButton("export", hello?.export, heldTime());
  byId("capture").hidden = !hello?.capture;
  for (const choice of ["on", "off"]) {
    const choiceButton = updateButton(`capture-${choice}`, true, status?.capture);
    choiceButton.ariaPressed = String(status?.capture === choice);
  }
  const isProfiling = status?.level === "full";
  const profile = updateButton("profile", hello?.profile && Boolean(status?.level), !isProfiling);
  setText(profile, isProfiling ? "Profiling…" : "Profile");
}

/** @param {MouseEvent} click */
function download(click) {
  const isSecondClick = click.detail > 1;
  if (!state.hello?.export || isSecondClick) return;
  const link = document.createElement("a");
  link.href = address(`export?from=${view.from}&to=${viewEnd()}`).href;
  link.download = "";
  link.click();
}

/**
 * Sends a command to the program, and shows the cause of a refusal. The status shows the effect.
 * @param {Question} question
 */
async function command(question) {
  const answer = await ask(question);
  if (answer?.error) toast(answer.error);
}

export function startToolbar() {
  const actions = {
    "follow": toggleFollow,
    "capture-on": () => command({ capture: true }),
    "capture-off": () => command({ capture: false }),
    "profile": () => command({ profile: true }),
    "zoom-in": zoomIn,
    "zoom-out": zoomOut,
    "zoom-all": showAll,
    "export": download,
    "theme": toggleTheme,
  };
  for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
  on(["connection", "status", "view"], update);
  update();
}
