// The tasks or runs behind one figure of a report.

import { post } from "./api.js";
import { h } from "./dom.js";
import { counted, number, shortId, words } from "./format.js";
import { badge, clipped, empty, link, mono, muted } from "./parts.js";
import { changed, current, runUrl } from "./places.js";
import { conversationUrl } from "./runs.js";

const SHOWN_AT_FIRST = 3;
const OWN_PARAMETERS = { figure: null, slice: null, apart: null, others: null, from: null, to: null, part: null };
const ORDERS = {
  cost: "Those of unknown cost come first, then the dearest.",
  seconds: "The slowest come first.",
  chance: "Each task has its own chance, and the figure is the mean over all tasks.",
  tokens: "The largest come first.",
};

// `from` and `to` fix the period, so that runs which arrive later do not change the list.
export const membersUrl = ({ since, until }, opens) => changed({ ...OWN_PARAMETERS, ...opens, from: since, to: until });

export function paging(text, page, pages, name) {
  const step = (label, to) => to >= 1 && to <= pages && h("a.button", { href: changed({ [name]: to }) }, label);
  return pages > 1 && h("nav.paging", { "aria-label": "Pages" }, h("span", {}, text), step("Previous", page - 1), step("Next", page + 1));
}

export async function members(asked) {
  const { figure, slice, apart, others, part, from = asked.since, to = asked.until } = current();
  const found = await post("report/members", { ...asked, since: from, until: to, figure, slice, apart, others: Boolean(others), page: part });
  const noun = found.unit === "trial" && !asked.suite ? "task" : found.unit;
  const isSummed = ["calls", "findings"].includes(found.quantity) && found.unit === "run";
  const size = isSummed ? `${counted(found.total, found.quantity.slice(0, -1))} in ${counted(found.counted, noun)}` : counted(found.counted, noun);
  const tab = (label, value) => h("a", { href: changed({ others: value, part: null }), "aria-current": Boolean(others) === Boolean(value) && "true" }, label);
  const tabs = found.others !== null && [tab(`The ${size} counted`, null), tab(`The other ${number(found.others)}`, "1")];
  const scope = [found.title, slice !== undefined && (slice ? `${words(asked.by)} ${slice}` : `no ${words(asked.by)}`)].filter(Boolean).join(" · ");
  const isUnstored = found.members.some(({ runs }) => runs.some((run) => run.run_id && !run.is_stored));
  const rows = found.members.map((each) => member(each, found.unit));
  return {
    title: found.label,
    content: [
      h(
        "div.stack.members-head",
        {},
        h("div", {}, link(changed(OWN_PARAMETERS), "← Report")),
        h("div", {}, h("h1", {}, found.text ? `${found.label}: ${found.text}` : found.label), h("p.muted", {}, scope)),
        tabs ? h("nav.segments", { "aria-label": "Counted or not" }, tabs) : h("p", {}, h("strong", {}, `${size}.`), " ", ORDERS[found.quantity]),
        tabs && found.quantity && h("p.muted", {}, ORDERS[found.quantity]),
      ),
      isUnstored && h("p.notice", {}, "This store does not have the spans of the runs without a link. They are in ", mono("traces.jsonl"), " in the suite's folder."),
      h(
        "section.card",
        { "aria-label": "Behind the figure" },
        rows.length ? h("ul.members", {}, rows) : empty(`No ${noun} is in this list.`),
        paging(`Page ${number(found.page)} of ${number(found.pages)}`, found.page, found.pages, "part"),
      ),
    ],
  };
}

// The first few, and the rest on request.
function folded(items, noun) {
  if (items.length <= SHOWN_AT_FIRST + 1) return items;
  const rest = items.slice(SHOWN_AT_FIRST);
  return [items.slice(0, SHOWN_AT_FIRST), h("details", {}, h("summary", {}, counted(rest.length, `more ${noun}`)), rest)];
}

function member({ task_id, trial_id, tenant_id, result, cause, amount_text, runs }, unit) {
  const chat = runs.find((run) => run.conversation_id && run.is_stored);
  const about = [trial_id && `trial ${shortId(trial_id)}`, tenant_id, cause && `cause: ${words(cause)}`].filter(Boolean).join(" · ");
  // What went wrong must not be folded away behind turns that passed.
  const ordered = runs.length > SHOWN_AT_FIRST + 1 ? runs.toSorted((a, b) => (a.result === "PASS") - (b.result === "PASS")) : runs;
  return h(
    "li.member",
    { "data-key": JSON.stringify([tenant_id, task_id, trial_id, unit === "run" && runs[0].run_id]) },
    h(
      "div",
      {},
      h("div.inline", {}, badge(result), h("strong.clipped", { title: task_id }, shortId(task_id))),
      h("small", {}, clipped(about)),
      chat && h("small", {}, link(conversationUrl({ ...chat, tenant_id }), "Read the conversation")),
    ),
    h("div.member-runs", {}, folded(ordered.map((run) => attempt(run, runs.length > 1, !trial_id)), "run")),
    h("strong.number", {}, amount_text),
  );
}

function attempt(run, isOneOfSeveral, namesTrial) {
  const opening = (label, finding) => (run.is_stored ? link(runUrl(run.run_id, { finding }), label) : label);
  const remark = (each) =>
    h("p", {}, badge(each.waiver ? "waived" : each.severity), " ", opening(mono(each.code), each.code), " ", each.effect && effect(each.effect), " ", each.message);
  const calls = Object.entries(run.calls ?? {}).map(([tool, count]) => (count > 1 ? `${tool} ×${count}` : tool));
  const facts = [namesTrial && run.trial_id && `trial ${shortId(run.trial_id)}`, run.mishap ?? run.outcome, run.rerun_reason && "rerun"];
  const notes = [run.note, run.rerun_reason, !run.is_stored && calls.length && `Called ${calls.join(", ")}.`].filter(Boolean);
  return h(
    "div",
    {},
    h(
      "div.member-run",
      {},
      isOneOfSeveral && badge(run.result),
      run.run_id ? opening(mono(clipped(shortId(run.run_id)))) : muted("no run"),
      muted(words(facts.filter(Boolean).join(" · "))),
      run.request && clipped(run.request),
    ),
    folded(run.findings.map(remark), "finding"),
    run.gaps.map((code) => h("p", {}, badge("gap"), " ", opening(mono(code), code))),
    notes.map((note) => h("p.muted", {}, note)),
  );
}

export const effect = (name) => h("span.kind", {}, name === "unknown" ? "effect unknown" : name);
