// The rules in force, and what came of them. The parts that read runs again load by themselves.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { chosen, filterBar, rangePicker } from "./filters.js";
import { counted, number, utc } from "./format.js";
import { badge, card, copier, empty, heading, link, mono, muted, pager, problem, table } from "./parts.js";
import { blastUrl, changed, current } from "./places.js";
import { codeName, quoting } from "./quoting.js";
import { advice } from "./rules-advice.js";
import { regradeOffer } from "./rules-regrade.js";
import { runTable } from "./runs.js";

const USUAL_RANGE = "7d";
const DRAFT = "tracegrade policy init --output policy.yaml\ntracegrade serve --policy policy.yaml";
const RESULTS = {
  fired: "fired",
  waived: "was waived",
  undecided: "was undecided",
  tried_fired: "was tried and fired",
  tried_undecided: "was tried and undecided",
  tried_held: "was tried and held",
  tried_not_applied: "was tried and did not apply",
};

export async function rules(caller) {
  const filters = chosen(USUAL_RANGE);
  if (current().rule) return runsOfRule(filters);
  const inForce = await get("rules");
  const [counts, waivers, doctor] = [h("div.stack"), h("div.stack"), h("div.stack")];
  const load = async () => {
    const found = await get("rules/counts", filters);
    const note = h("p.muted.footnote", {}, "Finding the undecided rules…");
    fill(counts, ruleCounts(found, {}, note), triedCounts(found.tried));
    fill(waivers, waiverCards(inForce.waivers, found.waivers));
    get("rules/undecided", filters).then(
      (undecided) => fill(counts, ruleCounts(found, undecided), triedCounts(found.tried)),
      (error) => fill(note, problem(error)),
    );
    advice(doctor, filters);
  };
  const [offer] = await Promise.all([regradeOffer(caller, filters, load), load()]);
  return {
    content: [
      heading("Rules", rangePicker(USUAL_RANGE)),
      filterBar({ fixed: ["code", "suspected", "any_id", "user_id", "conversation_id", "task_id"].filter((name) => !(name in filters)) }),
      inForce.error && h("p.problem", { role: "alert" }, "The files on disk could not be loaded, so the last good rules stay in force: ", quoting(inForce.error)),
      offer,
      inForce.policies.length ? inForce.policies.map((each) => policy(each, inForce, caller)) : noPolicy(caller),
      h("div.halves", {}, h("div.stack", {}, counts, waivers), doctor),
    ],
  };
}

async function runsOfRule(filters) {
  const { rule, result = "fired", owner, expires, cursor } = current();
  const page = await get("rules/runs", { ...filters, rule, result, owner, expires, cursor });
  const back = h("a.button", { href: changed({ rule: null, result: null, owner: null, expires: null }) }, "All rules");
  const isFinding = ["fired", "waived", "tried_fired"].includes(result);
  const title = h("span.wrapped", {}, "Runs in which ", mono(rule), ` ${RESULTS[result]}`, owner && ` by ${owner}`);
  return {
    title: rule,
    content: [
      heading(title, back, isFinding && h("a.button", { href: blastUrl(rule, filters) }, "Blast radius"), rangePicker(USUAL_RANGE)),
      filterBar(),
      h("section.card", { "aria-label": "Runs" }, runTable(page.runs, "No run matches.", isFinding ? rule : undefined), pager(page.next_cursor)),
    ],
  };
}

function noPolicy(caller) {
  if (caller.tenant) return card("No policy", empty("No policy in force has graded your runs. Ask whoever runs this service."));
  return card(
    "No policy",
    h(
      "div.prose",
      {},
      h("p", {}, "A policy lists an agent's tools, and what must hold when it calls them. No run can pass without one."),
      h("p", {}, "Draft one from the stored runs and read it through. Then start the service again with it, and this page will offer to regrade those runs."),
      h("div.snippet", {}, h("pre", {}, DRAFT), copier(DRAFT)),
    ),
  );
}

function policy({ name, version, digest, match, tools, lines }, { loaded_at, policies }, caller) {
  const stamp = muted(`version ${version} · digest `, mono(digest), ` · loaded ${utc(loaded_at)} UTC`);
  if (caller.tenant) return card(`Policy ${name}`, h("p.prose.muted", {}, "A policy may concern other tenants, so only a key without a tenant sees its text and its unused rules."), stamp);
  const whose = Object.entries(match).map(([key, values]) => `the ${key.replace("_", " ")} is ${values.map((value) => `\`${value}\``).join(" or ")}`);
  const scope = whose.length ? `It grades the runs where ${whose.join(" and ")}.` : `It grades every run${policies.length > 1 ? " that no other policy matches" : ""}.`;
  const entry = (title, own) => h("div.entry", {}, h("dt", {}, title), h("dd", {}, own.length ? own.map((line) => h("p", {}, quoting(line))) : muted("No rules of its own.")));
  const entries = [...tools.map((tool) => entry([mono(tool.name), " ", h("span.kind", {}, tool.effect)], tool.lines)), entry("The whole run", lines)];
  const summary = h("summary.wrapped", {}, quoting(scope), ` It lists ${counted(tools.length, "tool")}.`);
  return card(`Policy ${name}`, h("details", { id: `policy ${digest}`, open: policies.length === 1 && tools.length <= 10 }, summary, h("dl", {}, entries)), stamp);
}

const runsLink = (count, rule, result, more) => (count ? link(changed({ rule, result, ...more }), number(count)) : muted("0"));
const resultColumn = (title, result) => [title, (row) => runsLink(row.runs[result], row.code, result), "number count"];

function ruleName({ code, origin, stated_as }) {
  const where = origin === "built_in" ? "built in" : stated_as.join(", ");
  return [codeName(code), where && h("small", {}, quoting(where))];
}

function ruleCounts({ runs, rules: stated }, undecided, note) {
  const counts = new Map(Object.entries(undecided.rules ?? {}));
  const unlisted = [...counts.keys()].filter((code) => !stated.some((row) => row.code === code));
  const rows = [...stated, ...unlisted.map((code) => ({ code, origin: "other", stated_as: [], runs: {} }))];
  const isIdle = (row) => row.origin === "built_in" && !row.runs.fired && !row.runs.waived && !counts.has(row.code);
  const { examined, runs_with_gaps } = undecided;
  const isPartial = examined < runs_with_gaps;
  const open = (row) => (undecided.rules ? [isPartial && counts.has(row.code) && "≥ ", runsLink(counts.get(row.code), row.code, "undecided")] : muted("…"));
  const fired = (row) => (row.runs.fired || row.runs.waived ? runsLink(row.runs.fired, row.code, "fired") : muted("never"));
  const columns = [["Rule", ruleName, "named"], ["Fired", fired, "number count"], ["Undecided", open, "number count"], resultColumn("Waived", "waived")];
  const idle = rows.filter(isIdle);
  const isQuiet = (row) => Number(!row.runs.fired && !row.runs.waived && !counts.has(row.code));
  rows.sort((one, other) => isQuiet(one) - isQuiet(other));
  const partly = isPartial && h("p.muted.footnote", {}, `Undecided counts cover ${number(examined)} of the ${counted(runs_with_gaps, "run")} with gaps: the newest whose spans could be read. Choose a shorter time to see others.`);
  return card(
    "How often each rule fired",
    [
      table(columns, rows.filter((row) => !isIdle(row)), "No rule fired in this time."),
      note ?? partly,
      idle.length > 0 &&
        h("details.footnote", { id: "idle" }, h("summary", {}, `${counted(idle.length, "other built-in check")} never fired`), h("p.mono.wrapped", {}, idle.map((row) => row.code).join(", "))),
    ],
    muted(`in runs, of ${number(runs)} graded`),
  );
}

function triedCounts(rows) {
  const results = [["Fired", "tried_fired"], ["Undecided", "tried_undecided"], ["Held", "tried_held"], ["Not applied", "tried_not_applied"]];
  const columns = [["Rule", ruleName, "named"], ...results.map(([title, result]) => resultColumn(title, result))];
  return rows.length > 0 && card("Tried rules", table(columns, rows), muted("they warn, and fail no run"));
}

function waiverCards(stated, used) {
  const until = (expires) => utc(expires).replace(" 23:59:59", "");
  const about = (what, { owner, reason }) => [codeName(what), h("small", {}, `${owner}: ${reason}`)];
  const state = ({ has_expired, expires }) => {
    const days = Math.floor((new Date(expires) - Date.now()) / 864e5);
    return [until(expires), h("small", {}, has_expired ? badge("FAIL", "expired") : `${days ? counted(days, "day") : "under a day"} left`)];
  };
  const runs = (row) => runsLink(row.runs, row.code, "waived", { owner: row.owner, expires: row.expires });
  return [
    stated.length > 0 && card("Waivers", table([["Covers", (row) => [about(row.covers, row), h("small", {}, `In the policy ${row.policy}`)], "named"], ["Until, UTC", state]], stated)),
    used.length > 0 && card("Waived in this time", table([["Finding", (row) => about(row.code, row), "named"], ["Until, UTC", (row) => until(row.expires)], ["Runs", runs, "number count"]], used)),
  ];
}
