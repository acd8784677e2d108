// The runs that wait for a person, and those that have a label.

import { download, get } from "./api.js";
import { h } from "./dom.js";
import { chosen, filterBar, rangePicker } from "./filters.js";
import { number, shortId, when, words } from "./format.js";
import { reasonOf, reviewerOf } from "./labels.js";
import { badge, button, clipped, heading, link, mono, muted, pager, primary } from "./parts.js";
import { changed, current, href, runUrl } from "./places.js";
import { keepQueue, pageOf, QUEUES } from "./review-queue.js";
import { runTable } from "./runs.js";
import { shortcuts } from "./shortcuts.js";
import { stackedTable } from "./stacked.js";

const USUAL_RANGE = "7d";

export async function review() {
  const { queue = "inconclusive", cursor } = current();
  const filters = chosen(USUAL_RANGE);
  const isLabelled = queue === "labelled";
  const [page, counts = page] = await Promise.all([
    pageOf({ ...filters, queue, cursor }),
    isLabelled ? get("review", { ...filters, limit: 1 }) : undefined,
  ]);
  keepQueue({ ...filters, queue });
  const lengths = { ...counts.lengths, labelled: counts.labelled };
  const tab = ([name, [label]]) =>
    h("a", { href: changed({ queue: name }), "aria-current": name === queue && "true" }, `${label} (${number(lengths[name])})`);
  const older = (filters.since || filters.until) && [" ", link(changed({ since: "all", until: null }), "Look in all time")];
  const rows = isLabelled ? labelled(page, ["No run here has a label.", older]) : runTable(page.runs, ["No run waits in this queue.", older]);
  const list = h("section.card.listing", { "aria-label": isLabelled ? "Labelled" : "Queue" }, rows, pager(page.next_cursor));
  const start = !isLabelled && page.runs.length > 0 && h("a.button.strong", { href: runUrl(page.runs[0].run_id) }, "Start reviewing");
  return {
    content: [
      heading("Review", rangePicker(USUAL_RANGE), button("Export labels", () => download("labels.csv", filters)), start),
      h(
        "p.muted",
        {},
        "Open a run and say what its result should be. A label never changes the verdict: it shows ",
        link(href("/calibration"), "how often the grader is right"),
        ".",
      ),
      filterBar({ before: h("nav.segments.wrapping", { "aria-label": "Queue" }, Object.entries(QUEUES).map(tab)) }),
      h("div.heading", {}, h("p.muted", {}, QUEUES[queue][1]), page.runs.length > 0 && rowKeys(list)),
      list,
    ],
  };
}

export function rowKeys(list) {
  const move = (step) => () => {
    const rows = [...list.querySelectorAll("tbody tr")];
    const at = rows.findIndex((row) => row.contains(document.activeElement));
    rows[Math.max(0, Math.min(at + step, rows.length - 1))].querySelector("a.primary").focus();
  };
  return shortcuts([
    { key: "j", does: "down", act: move(1), repeats: true },
    { key: "k", does: "up", act: move(-1), repeats: true },
    { key: "Enter", does: "open" },
  ]);
}

function labelled({ runs, labels }, nothing) {
  const rows = runs.flatMap((run) => labels.filter((label) => label.run_id === run.run_id).map((label) => ({ ...label, run })));
  const seen = ({ about, graded, grader, run }) => [
    graded ? h("span", { title: grader }, badge(graded)) : muted("no grade"),
    h("small", {}, about === "verdict" ? graded !== run.status && `now ${run.status}` : words(about)),
  ];
  const columns = [
    ["Should be", (each) => primary(runUrl(each.run_id), badge(each.label))],
    ["Was graded", seen],
    ["Why", (each) => reasonOf(each) && clipped(reasonOf(each)), "wide"],
    ["Request", (each) => clipped(each.run.request), "half"],
    ["Labelled, UTC", (each) => [when(each.at), h("small", {}, clipped(reviewerOf(each)))], "name"],
    ["Run", (each) => mono(clipped(shortId(each.run_id))), "name"],
  ];
  return stackedTable(columns, rows, nothing);
}
