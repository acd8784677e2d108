// The tasks that went differently on the two sides, each with its runs.

import { h } from "./dom.js";
import { counted, number, shortId, words } from "./format.js";
import { badge, card, empty, link, mono, muted } from "./parts.js";
import { changed, current, runUrl } from "./places.js";

const CHANGES = { regressed: "FAIL", less_certain: "INCONCLUSIVE", improved: "PASS" };

export function changedTasks({ tasks, shared_tasks, changed_tasks, next_offset, contract_changes }, isLive) {
  const finding = !isLive && current().finding;
  const none = shared_tasks
    ? "Every task that both sides ran went the same way."
    : "The two sides have no task in common. Runs are of one task when they have the same task id.";
  const isFirst = !Number(current().offset);
  const pages =
    (next_offset || !isFirst) &&
    h("nav.pager", { "aria-label": "Pages" }, !isFirst && h("a.button", { href: changed({ offset: null }) }, "First"), next_offset && h("a.button", { href: changed({ offset: next_offset }) }, "Next"));
  const rows = tasks.map((each) => task(each, contract_changes.includes(each.task_id), isLive));
  if (finding) {
    const all = link(changed({ finding: null, offset: null }), "Show the tasks that changed");
    return card(`Tasks with ${finding}`, [changed_tasks ? rows : empty("No task has this finding."), pages || null], all);
  }
  return card("Tasks that changed", [changed_tasks ? rows : empty(none), pages || null], muted(`${number(changed_tasks)} changed · ${counted(shared_tasks, "task")} in common`));
}

function tally({ trials, passed, failed }) {
  const undecided = trials - passed - failed;
  return trials ? `${passed} of ${trials} passed${undecided ? `, ${undecided} undecided` : ""}` : "not run";
}

function task({ tenant_id, task_id, change, baseline, candidate }, hasOtherContract, isLive) {
  const isUnimported = [...baseline.runs, ...candidate.runs].some((run) => run.run_id && !run.stored_as);
  return h(
    "details.task",
    { id: `task ${tenant_id} ${task_id}` },
    h(
      "summary",
      {},
      badge(CHANGES[change], words(change)),
      h("span.wrapped", {}, mono(task_id), isLive && tenant_id && muted(` ${tenant_id}`), hasOtherContract && muted(" (its contract changed)")),
      muted(`${tally(baseline)} → ${tally(candidate)}`),
    ),
    h("div.halves", {}, side("Baseline", baseline), side("Candidate", candidate)),
    isUnimported && h("p.muted", {}, "To open these runs, import the traces in each results folder: ", h("code", {}, "tracegrade import RESULTS/traces.jsonl")),
  );
}

function side(title, { runs, run_count, trials, autonomous }) {
  const item = ({ run_id, stored_as, result, is_rerun, codes, reason }) =>
    h(
      "li",
      {},
      badge(result),
      h(
        "div",
        {},
        stored_as ? link(runUrl(stored_as), mono(shortId(run_id))) : mono(shortId(run_id) || "no run"),
        is_rerun && muted(" rerun"),
        codes.length > 0 && h("p.mono", {}, codes.join(", ")),
        h("p.muted", {}, reason),
      ),
    );
  return h(
    "div",
    {},
    h("h3", {}, title, muted(trials ? ` ${autonomous} of ${trials} done alone` : " not run")),
    h("ul.checks", {}, runs.map(item)),
    run_count > runs.length && muted(`Its ${counted(run_count - runs.length, "other run")} went no worse than these.`),
  );
}
