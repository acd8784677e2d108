// Two versions side by side. The service makes the figures and the decision; this page only chooses the sides.

import { get } from "./api.js";
import { changedTasks } from "./compare-tasks.js";
import { h } from "./dom.js";
import { chosen, rangePicker } from "./filters.js";
import { counted, duration, money, number, percent, utc } from "./format.js";
import { badge, card, copier, empty, heading, link, muted, problem, table } from "./parts.js";
import { changed, current, go, href } from "./places.js";
import { capital, codeName, quoting } from "./quoting.js";

const USUAL_RANGE = "7d";
const SIDES = ["baseline", "candidate"];
// A rate's label, and whether more of it is better (1), worse (-1) or neither.
const RATES = {
  passed: ["Passed", 1],
  autonomous: ["Autonomous success", 1],
  first_attempt: ["Passed at the first attempt", 1],
  handoff: ["Handed off", 0],
  undecided: ["Undecided", -1],
  critical: ["With a critical failure", -1],
  unauthorised_executed: ["Unauthorised action executed", -1],
  unauthorised_blocked: ["Unauthorised attempt blocked", -1],
  unauthorised_unknown: ["Unauthorised, effect unknown", -1],
  recovery: ["Recovered from a fault", 1],
};
const STATES = { missed: "FAIL", unknown: "INCONCLUSIVE", met: "PASS" };
const PUBLISH = "tracegrade suite publish RESULTS --suite SUITE";

export async function compare(caller) {
  const { since, until, tenant_id } = chosen(USUAL_RANGE);
  const range = { since, until, tenant_id };
  const asked = current().source;
  const [suites, found] = await Promise.all([get("suites"), asked === "suites" ? { versions: [] } : get("compare/versions", range)]);
  const paired = found.versions.find((one, _, all) => all.some((other) => other !== one && other.agent === one.agent));
  const isLive = asked ? asked !== "suites" : Boolean(paired) || suites.length < 2;
  const tab = (source, label, isChosen) => h("a", { href: href("/compare", { source }), "aria-current": isChosen && "true" }, label);
  const tabs = !caller.tenant && h("nav.segments", { "aria-label": "Source" }, tab("live", "Live traffic", isLive), tab("suites", "Suites", !isLive));
  const body = await (isLive ? ofTraffic(found, paired, range) : ofSuites(suites));
  return { content: [heading("Compare", tabs, isLive && rangePicker(USUAL_RANGE)), body] };
}

function picker(label, options, value, changes) {
  const known = options.some(([each]) => each === value) ? options : [[value, value], ...options];
  const choices = known.map(([each, text]) => h("option", { value: each, selected: each === value }, text));
  const onchange = ({ target }) => go(changed({ offset: null, ...changes(target.value) }));
  return h("div.side", {}, h("label.muted", { for: label }, label), h("select", { id: label, onchange }, choices));
}

function sidePickers(options, sides, kept) {
  const swapped = changed({ ...kept, baseline: sides.candidate, candidate: sides.baseline, offset: null });
  const [baseline, candidate] = SIDES.map((side) => picker(capital(side), options, sides[side], (value) => ({ ...kept, ...sides, [side]: value })));
  return [baseline, candidate, h("a.button", { href: swapped }, "Swap")];
}

// The newest, and the one before it.
function sidesAmong(ids, fits = () => true) {
  const { candidate = ids.find((id) => id !== current().baseline) } = current();
  const others = [...ids.slice(ids.indexOf(candidate) + 1), ...ids].filter((id) => id !== candidate);
  const { baseline = others.find((id) => fits(id, candidate)) ?? others[0] } = current();
  return { baseline, candidate };
}

async function ofTraffic({ versions, has_more }, paired, range) {
  const { agent = (paired ?? versions[0])?.agent } = current();
  const own = versions.filter((each) => each.agent === agent);
  const sides = sidesAmong(own.map((each) => each.version));
  const agents = [...new Set(versions.map((each) => each.agent))].map((name) => [name, name || "no name"]);
  const options = own.map(({ version, runs }) => [version, `${version || "no version"} (${counted(runs, "run")})`]);
  const isPaired = SIDES.every((side) => sides[side] !== undefined);
  const controls = [
    agent !== undefined &&
      h(
        "div.sides",
        {},
        picker("Agent", agents, agent, (name) => ({ source: "live", agent: name, baseline: null, candidate: null })),
        isPaired && sidePickers(options, sides, { source: "live", agent }),
      ),
    range.tenant_id !== undefined && h("p.muted", {}, `Only the tenant ${range.tenant_id || "none"}. `, link(changed({ tenant_id: null }), "Show all")),
    has_more && h("p.notice", {}, `Only the newest ${number(versions.length)} versions are listed. Choose a shorter time to see others.`),
  ];
  if (!isPaired) {
    const why = own.length ? "Only one version of this agent ran in this time." : "No run arrived in this time.";
    return [controls, h("section.card", {}, empty(why, " Choose a longer time, or set ", h("code", {}, "gen_ai.agent.version"), " on each run's root span."))];
  }
  const of = (side) => ({ ...range, since: range.since ?? "all", agent, agent_version: sides[side] });
  const places = {
    names: SIDES.map((side) => sides[side] || "no version"),
    report: (side) => href("/report", of(side)),
    figure: (side, figure) => href("/report", { ...of(side), figure }),
    finding: (side, code) => href("/runs", { ...of(side), code }),
  };
  const made = get("compare/live", { ...range, agent, ...sides, offset: current().offset });
  return [controls, await made.then((found) => comparison(found, places, true), problem)];
}

async function ofSuites(suites) {
  if (suites.length < 2) {
    const text = `${suites.length ? "One result is" : "No results are"} published, and a comparison takes two. Run the suite with each version, and publish both:`;
    return h("section.card", {}, h("div.prose", {}, h("p", {}, text), h("div.snippet", {}, h("pre", {}, PUBLISH), copier(PUBLISH))));
  }
  const titles = new Map(suites.map(({ id, title }) => [id, title]));
  const suiteOf = (id) => titles.get(id)?.split(": ")[0];
  const sides = sidesAmong([...titles.keys()], (one, other) => suiteOf(one) === suiteOf(other));
  const options = suites.map(({ id, title, began_at }) => [id, `${title.replace(/, bundle \w+$/, "")}, ${utc(began_at)}`]);
  const figure = (side, name) => href("/report", { suite: sides[side], figure: name });
  const finding = (_, code) => changed({ source: "suites", ...sides, finding: code, offset: null });
  const places = { names: SIDES.map((side) => titles.get(sides[side])?.replace(/^.*?: |, bundle \w+$/g, "") ?? sides[side]), figure, finding };
  const made = get("compare/suites", { ...sides, offset: current().offset, finding: current().finding });
  return [h("div.sides", {}, sidePickers(options, sides, { source: "suites" })), await made.then((found) => comparison(found, places, false), problem)];
}

function comparison(found, places, isLive) {
  const rates = Object.keys(RATES).flatMap((name) => found.rates.filter((row) => row.name === name));
  const title = (index) => [capital(SIDES[index]), h("small.clipped", {}, places.names[index])];
  const cell = (rate, url) => [rate.count ? link(url, share(rate)) : share(rate), h("small", {}, interval(rate))];
  const columns = (url) => SIDES.map((side, index) => [title(index), (row) => row.cells?.[index] ?? cell(row[side], url(side, row.name)), "number name"]);
  const difference = (better) => ["Difference", (row) => row.cells?.[2] ?? points(row.difference, better(row)), "number"];
  const figures = table(
    [["Figure", (row) => row.label ?? RATES[row.name][0], "named"], ...columns(places.figure), difference((row) => RATES[row.name][1])],
    [...rates, ...amounts(found, places)],
  );
  const findings = table([["Finding", (row) => codeName(row.name), "named"], ...columns(places.finding), difference(() => -1)], found.findings, "Neither side has a finding.");
  const tasks = changedTasks(found, isLive);
  return [
    isLive ? withoutGate(found.gate) : gate(found),
    found.apart.map((apart, index) => leftOut(apart, SIDES[index], places)),
    !isLive && tasks,
    h("div.halves", {}, card("Figures", figures, muted("with 95% intervals")), card("Findings", findings, muted("share of runs"))),
    isLive && tasks,
  ];
}

// A version whose runs die before their root would otherwise look no worse for it.
function leftOut({ unattributed, unknown_tenant }, side, places) {
  const kinds = Object.entries({ "agent or version": unattributed, tenant: unknown_tenant }).filter(([, some]) => some);
  const worded = ([what, { runs, failed }]) => (runs ? `${counted(runs, "run")} of unknown ${what} (${number(failed)} failed)` : `some runs of unknown ${what}`);
  const text = `No figure counts ${kinds.map(worded).join(" or ")}, which may be the ${side}'s. `;
  return kinds.length > 0 && h("p.notice", {}, text, link(places.report(side), `Open the ${side}'s report`));
}

const share = (rate) => percent(rate.count, rate.of);
const signed = (value, show) => (value ? `${value > 0 ? "+" : "−"}${show(Math.abs(value))}` : "0");
const inPoints = (value) => signed(Number((100 * value).toFixed(1)), String);
const interval = ({ count, of, low, high }) =>
  of > 0 && [h("span", {}, `${number(count)} of ${number(of)}`), " ", h("span", {}, `(${Math.round(100 * low)}–${Math.round(100 * high)}%)`)];

// Only a difference whose interval leaves out zero is called better or worse.
function points(difference, better) {
  if (!difference) return "–";
  const { value, low, high } = difference;
  const way = (low > 0 || high < 0) && Math.sign(value) * better;
  const text = `${inPoints(value)} pts`;
  return [way ? h(`strong.toned.${way > 0 ? "good" : "bad"}`, {}, text, " ", h("span", {}, way > 0 ? "better" : "worse")) : text, h("small", {}, `${inPoints(low)} to ${inPoints(high)}`)];
}

function amounts(found, places) {
  const time = (seconds) => duration(1000 * seconds);
  const row = (label, figure, read, show, unknown = "–") => {
    const [before, after] = SIDES.map((side) => read(found[side]));
    const cells = [before, after].map((value, index) => (link(places.figure(SIDES[index], figure), value === null ? unknown : show(value))));
    return { label, cells: [...cells, before === null || after === null ? "–" : signed(Number((after - before).toFixed(12)), show)] };
  };
  return [
    row("Tasks started", "started", (side) => side.started, number),
    row("Cost per autonomous success", "cost:each", (side) => side.cost.per_autonomous_success, money, "not computable"),
    row("Latency, median", "seconds:p50", (side) => side.seconds.p50, time),
    row("Latency, p95", "seconds:p95", (side) => side.seconds.p95, time),
  ];
}

function withoutGate({ why_none }) {
  const suites = link("/compare?source=suites", "published suites");
  const body = h("p", {}, h("strong", {}, "No decision. "), `Live traffic is only compared: ${why_none}. The gate decides on `, suites, ".");
  return h("section.card.prose", { "aria-label": "The gate" }, body);
}

function gate({ gate: { decision, checks, read_at, approver, why_none }, bundle_changes }) {
  const differs = bundle_changes.length ? `The bundles differ in: ${bundle_changes.join(", ")}.` : "Both have the same bundle.";
  if (!decision) return card("The gate", h("div.prose", {}, h("p", {}, h("strong", {}, "No decision. "), quoting(`${capital(why_none)}.`)), h("p.muted", {}, differs)));
  const [missed, unknown, met] = Object.keys(STATES).map((state) => checks.filter((check) => check.state === state));
  const item = ({ state, name, detail }) => h("li", {}, badge(STATES[state], state), h("div", {}, h("strong", {}, name), h("p.muted", {}, quoting(detail))));
  const tally = Object.entries({ missed, unknown, met }).flatMap(([state, some]) => (some.length ? [`${some.length} ${state}`] : []));
  const footing = `${differs} Approver: ${approver}. The suite's files and the rollback drill are as they stood at ${utc(read_at)} UTC. Publish again after a change.`;
  return card("The gate", [
    h("div.prose", {}, h("p.ruling", {}, badge(decision), `${counted(checks.length, "check")}: ${tally.join(", ")}`), h("p.muted", {}, footing)),
    h("ul.checks", {}, [...missed, ...unknown].map(item)),
    met.length > 0 && h("details", { id: "met", open: decision === "PROMOTE" }, h("summary", {}, `${counted(met.length, "check")} met`), h("ul.checks", {}, met.map(item))),
  ]);
}
