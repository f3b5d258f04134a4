// The bar at the top: the state of the source, and the buttons.

import { address, ask } from "./connection.js";
import { byId, setText } from "./dom.js";
import { toast } from "./notices.js";
import { held, on, state } from "./state.js";
import { toggleTheme } from "./theme.js";
import { end, showAll, toggleFollow, view, zoom } from "./viewport.js";

function condition() {
  if (state.link !== "open") return state.link === "lost" ? "Disconnected" : "Connecting";
  if (!state.hello?.live) return "File";
  return view.mode === "fixed" ? "Paused" : "Live";
}

/** @type {(id: string, shown: boolean | undefined, usable?: unknown) => HTMLButtonElement} */
function control(id, shown, usable = true) {
  const found = /** @type {HTMLButtonElement} */ (byId(id));
  found.hidden = !shown;
  found.disabled = !usable || state.link !== "open";
  return found;
}

function update() {
  const { hello, status } = state;
  setText(byId("state"), condition());
  byId("state").dataset.state = condition();
  setText(byId("title"), (byId("title").title = hello?.title ?? ""));
  const title = hello?.title ? `${hello.title} · otelgpu` : "otelgpu";
  if (document.title !== title) document.title = title;

  setText(control("follow", hello?.live), view.mode === "follow" ? "Pause" : "Follow live");
  control("export", hello?.export, held());
  byId("capture").hidden = !hello?.capture;
  for (const choice of ["on", "off"]) control(`capture-${choice}`, true, status?.capture).ariaPressed = String(status?.capture === choice);
}

function download() {
  const link = document.createElement("a");
  link.href = address(`export?from=${view.from}&to=${end()}`).href;
  link.download = "";
  link.click();
}

/** @param {boolean} capture */
async function setCapture(capture) {
  const answer = await ask({ capture });
  if (answer?.error) toast(answer.error);
}

export function startToolbar() {
  for (const [id, action] of Object.entries({
    "follow": toggleFollow,
    "capture-on": () => setCapture(true),
    "capture-off": () => setCapture(false),
    "zoom-in": () => zoom(0.5),
    "zoom-out": () => zoom(2),
    "zoom-all": showAll,
    "export": () => state.hello?.export && download(),
    "theme": toggleTheme,
  })) byId(id).addEventListener("click", action);
  on(["link", "status", "view"], update);
  update();
}
