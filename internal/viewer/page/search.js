// The search box, and going from match to match.

import { ask, oneAtATime } from "./connection.js";
import { byId, setText } from "./dom.js";
import { count } from "./format.js";
import { reveal, selectBy } from "./selection.js";
import { emit, on, state } from "./state.js";
import { view, viewEnd } from "./viewport.js";

/** @type {HTMLInputElement} */
const box = byId("search");
/** Whether the last step found no match in all that the server holds. */
let missed = false;
/** Such as "3 of 400" while the selected item is a match, and empty otherwise. */
let position = "";

/** @param {string} text */
export function setSearch(text) {
  if (box.value !== text) box.value = text;
  state.search = text.trim();
  missed = false;
  position = "";
  state.list.page = 0;
  emit("view");
  updatePosition();
}

/** @param {number} direction */
export async function findNext(direction) {
  const { search } = state;
  if (!search) return;
  const found = await selectBy(
    () => ({ step: { search, direction, item: state.item?.id, at: String(direction > 0 ? view.from : viewEnd()) } }),
    reveal,
  );
  missed = !found && state.connection === "open" && search === state.search;
  showCount();
}

const updatePosition = oneAtATime(async () => {
  const { search, item } = state;
  const matches = search && item ? (await ask({ matches: { search, item: item.id } }))?.matches : undefined;
  if (search !== state.search) return;
  position = matches?.position ? `${count(matches.position)} of ${count(matches.total)}` : "";
  showCount();
});

function showCount() {
  const matches = state.frame?.matches ?? 0;
  byId("found").hidden = !state.search;
  if (position) setText(byId("matches"), position);
  else if (state.fresh) setText(byId("matches"), missed && !matches ? "No match" : `${count(matches)} in view`);
}

export function startSearch() {
  box.addEventListener("input", () => setSearch(box.value));
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter") findNext(event.shiftKey ? -1 : 1);
  });
  byId("previous").addEventListener("click", () => findNext(-1));
  byId("next").addEventListener("click", () => findNext(1));
  on(["frame"], showCount);
  on(["selection"], updatePosition);
}
