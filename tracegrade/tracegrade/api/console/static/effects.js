// What runs wrote, and the page of the writes that a person has yet to reconcile.

import { download, get } from "./api.js";
import { h, toast } from "./dom.js";
import { chosen, filterBar, rangePicker } from "./filters.js";
import { shortId, when } from "./format.js";
import { keyOf, reconciler } from "./marks.js";
import { badge, button, card, clipped, heading, link, mono, muted, pager, redrawn, table } from "./parts.js";
import { changed, current, runUrl } from "./places.js";

const ABOUT =
  "Writes that were repeated, left half done or never confirmed. Look each up in your system, undo it if need be, and mark it done.";

export async function unreconciled(caller) {
  const { cursor, show } = current();
  const isDone = show === "done";
  const filters = { ...chosen(), [isDone ? "reconciled" : "unreconciled"]: true };
  // A row that the user works on stays in view, so that its form or its Undo does not vanish under the hand.
  const kept = new Map();
  const load = async () => ({ ...(await get("effects", { ...filters, cursor })), kept: [...kept.keys()] });
  const draw = ({ effects, next_cursor }) => {
    const rows = [...effects];
    const listed = new Map(rows.map((write) => [keyOf(write), write]));
    for (const [key, row] of [...kept].sort((a, b) => a[1].place - b[1].place)) {
      if (listed.has(key)) row.write = listed.get(key);
      else rows.splice(row.place, 0, row.write);
    }
    const keep = (write, isKept) => (isKept ? kept.set(keyOf(write), { write, place: rows.indexOf(write) }) : kept.delete(keyOf(write)));
    const nothing = isDone ? "Nothing has been marked done." : "Nothing is left to reconcile.";
    return [effectTable(rows, caller, nothing, { keep }), pager(next_cursor)];
  };
  const list = h("section.card", { "aria-label": "Writes" });
  const refresh = redrawn(list, load, draw);
  await refresh();
  const segment = (label, value, isShown) => h("a", { href: changed({ show: value }), "aria-current": isShown && "page" }, label);
  return {
    content: [
      heading("Unreconciled side effects", rangePicker(), button("Export CSV", () => download("effects.csv", filters))),
      h("p.muted", {}, ABOUT),
      filterBar({ before: h("nav.segments", { "aria-label": "State" }, segment("Open", null, !isDone), segment("Done", "done", isDone)) }),
      list,
    ],
    refresh,
  };
}

// For a run's page. It is hidden while the run leaves nothing open and nothing of it is marked.
export function writesCard(verdict, caller) {
  const box = h("div", { hidden: true });
  const load = async () => (await get("reconciliations", { run_id: verdict.run_id })).effects;
  box.refresh = redrawn(box, load, (effects) => {
    box.hidden = !effects.length;
    return !box.hidden && card("Writes to reconcile", effectTable(effects, caller, "", { isOfOneRun: true }));
  });
  box.refresh().catch((error) => toast(`The writes to reconcile are not shown. ${error.message}`));
  return box;
}

export function effectTable(effects, caller, nothing, { keep, isOfOneRun } = {}) {
  const pair = (first, second) => [clipped(first), h("small", {}, clipped(second))];
  const run = (write) => [link(stepUrl(write), mono(clipped(shortId(write.run_id)))), h("small", {}, when(write.received_at))];
  const ofRun = [
    ["Tenant, user", (write) => pair(write.tenant_id, write.user_id), "owner"],
    ["Task, agent", (write) => pair(write.task_id, `${write.agent} ${write.agent_version}`), "owner"],
    ["Run", run, "owner"],
  ];
  const columns = [
    ["Record", record, "record"],
    ["Write", written, "written"],
    ...(isOfOneRun ? [] : ofRun),
    ["To reconcile", (write) => reconciler(write, caller, keep), "state"],
  ];
  return h("div.writes", {}, table(columns, effects, nothing));
}

const stepUrl = (write) => runUrl(write.run_id, { span: write.span_id });

function record(write) {
  const id = write.record_id ?? write.result_id;
  const repeated = write.repeats_record_id ?? write.repeats_result_id;
  const first = write.repeats_run_id && runUrl(write.repeats_run_id, { span: write.repeats_span_id });
  return [
    id ? mono(clipped(id)) : muted("no id"),
    id && !write.record_id && h("small", { title: "The tool returned this id. No receipt confirms it." }, "from the tool's result"),
    write.idempotency_key && h("small", {}, clipped(`key ${write.idempotency_key}`)),
    first && h("small", {}, link(first, clipped(`repeats ${repeated ?? "an earlier write"}`))),
  ];
}

function written(write) {
  const effect = write.unreconciled === "no_receipt" ? "unconfirmed" : write.effect;
  const flag = (title, ...sign) => h("span", { title }, badge(...sign));
  return [
    h(
      "div.actions",
      {},
      link(stepUrl(write), clipped(`${write.tool}, ${effect}`)),
      write.suspected && flag("Evidence is missing, so this is not proven.", "suspected"),
      write.run_status === "PENDING" && flag("Its run has not ended, or lacks spans. It may yet settle this itself.", "PENDING", "pending"),
    ),
    write.arguments && h("small", {}, clipped(write.arguments)),
    write.result && h("small", {}, clipped(`returned ${write.result}`)),
  ];
}
