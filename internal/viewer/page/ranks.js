// The tab that compares the ranks of a job: who the others wait for, and each rank's time in collectives.

import { findingCard } from "./diagnosis.js";
import { bar, byId, el, refill, setText } from "./dom.js";
import { count, duration } from "./format.js";
import { remark } from "./sections.js";
import { on, state } from "./state.js";

/** @import {Rank, Ranks} from "./protocol.js" */

/** The heading of each column of times, with its explanation. */
const columns = [
  ["Compute", "All its work but the collectives"],
  ["Communication", "Its time in collectives"],
  ["Overlapped", "Its time in collectives beside compute"],
  ["Exposed", "Its time in collectives with no compute beside them. The rank with the least is the slowest."],
  ["Late a step", "How much less it waits in a step than the median of the other ranks"],
];

function headings() {
  const cells = columns.map(([text, title]) => Object.assign(el("th", "number", text), { title }));
  return el("tr", "", el("th", "", "Rank"), ...cells, el("th", "", "Compute and exposed"));
}

/** @type {(rank: Rank, jobs: number, longest: number) => HTMLElement} */
function rankRow({ name, job, compute, overlapped, exposed, steps, latePerStep, straggler }, jobs, longest) {
  const times = [compute, overlapped + exposed, overlapped, exposed].map((time) => duration(time));
  const label = job && jobs > 1 ? `${name}, job ${job}` : name;
  return el("tr", straggler ? "straggler" : "",
    el("td", "", label, straggler && " ", straggler && el("span", "chip alarm", "straggler")),
    ...[...times, steps ? duration(latePerStep) : "–"].map((text) => el("td", "number", text)),
    el("td", "", el("div", "bars", bar("busy", compute / longest), bar("wait", exposed / longest))));
}

/** @param {Ranks} ranks */
function comparison({ findings = [], rows, total, jobs, notes = [] }) {
  const longest = Math.max(1, ...rows.map(({ compute, exposed }) => compute + exposed));
  const table = el("table", "",
    el("thead", "", headings()),
    el("tbody", "", ...rows.map((rank) => rankRow(rank, jobs, longest))));
  return [
    ...findings.map((finding) => findingCard(finding)),
    table,
    rows.length < total && remark(`Those are the ${count(rows.length)} slowest of ${count(total)} ranks.`),
    ...notes.map((note) => remark(note)),
    remark("The figures are of all that has been read, whatever is in view."),
  ];
}

function updateRanks() {
  const ranks = state.panels?.ranks;
  const hasStraggler = Boolean(ranks?.findings);
  byId("tab-ranks").hidden = !ranks && byId("ranks").hidden;
  setText(byId("ranks-count"), hasStraggler ? "straggler" : count(ranks?.total ?? 0));
  byId("ranks-count").classList.toggle("alarm", hasStraggler);
  refill(byId("ranks"), ranks, () => ranks ? comparison(ranks) : [remark("There has been no collective.")]);
}

export function startRanks() {
  on(["panels"], updateRanks);
}
