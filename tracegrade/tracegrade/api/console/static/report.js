// The acceptance figures of a time range or a suite. The service words the tables, so they read as in the terminal.

import { get, post } from "./api.js";
import { countBars, intervalPlot } from "./charts.js";
import { h } from "./dom.js";
import { chosen, filterBar, FILTERS, rangePicker } from "./filters.js";
import { counted, number, percent, shortId, utc, words } from "./format.js";
import { effect, members, membersUrl, paging } from "./members.js";
import { card, clipped, empty, figure, heading, link, mono, muted, problem, table } from "./parts.js";
import { changed, current, go, href, runUrl } from "./places.js";

const USUAL_RANGE = "7d";
const MOST_ROWS = 200;
const MOST_SUITES = 200; // as many as the service lists
const LIVE_SLICES = ["day", "agent", "version", "model", "tenant", "task_type"];
const SUITE_SLICES = ["set", "fault", "task"];
const DEADLINES = ["1h", "4h", "24h", "3d", "7d"];
// A filter on a result would take runs out of the denominator.
const NO_FILTERS = FILTERS.filter((name) => !["agent", "agent_version", "tenant_id"].includes(name));

export async function report() {
  const { suite, by = suite ? "set" : "version", deadline = "24h", page, figure: opened } = current();
  const { since, until, agent, agent_version, tenant_id } = chosen(USUAL_RANGE);
  const asked = { by, deadline, ...(suite ? { suite } : { since, until, agent, agent_version, tenant_id }) };
  if (opened) return members(asked);
  const [suites, body] = await Promise.all([get("suites"), post("report", { ...asked, page }).then((made) => figures(made, suite), problem)]);
  const sources = [["", "Live traffic"], ...suites.map(({ id, title, began_at }) => [id, `${title}, ${utc(began_at)}`])];
  if (suite && !suites.some(({ id }) => id === suite)) sources.push([suite, `Suite ${suite}`]);
  const named = (values, own, label) => [...new Set([...values, own])].map((value) => [value, `${label} ${words(value)}`]);
  return {
    content: [
      heading(
        "Report",
        picker("Source", sources, suite ?? "", (id) => href("/report", { suite: id || null })),
        picker("Slice", named(suite ? SUITE_SLICES : LIVE_SLICES, by, "By"), by, (value) => changed({ by: value, page: null })),
        picker("Deadline", named(DEADLINES, deadline, "Done in"), deadline, (value) => changed({ deadline: value })),
        !suite && rangePicker(USUAL_RANGE),
      ),
      !suite && filterBar({ fixed: NO_FILTERS }),
      suites.length >= MOST_SUITES && h("p.muted", {}, `Source offers the newest ${MOST_SUITES} suites. An older one opens at `, mono("/report?suite=ID"), "."),
      body,
    ],
  };
}

function picker(label, options, value, urlOf) {
  const choices = options.map(([each, text]) => h("option", { value: each, selected: each === value }, text));
  return h("select.picker", { id: label, "aria-label": label, onchange: ({ target }) => go(urlOf(target.value)) }, choices);
}

function figures(made, suite) {
  const urlOf = (opens) => membersUrl(made, opens);
  const tables = (kind) => made.sections.filter((section) => section.kind === kind).map((section) => listing(section, urlOf, suite));
  const apart = made.sections.filter(({ kind }) => kind === "left_out").map((section) => leftOut(section, urlOf));
  if (!made.overall.started) return [apart, h("section.card", {}, empty("No task was started in this time."))];
  const shown = `Page ${made.page} of ${made.pages} of the ${number(made.slice_count)} slices by ${words(made.by ?? "")}. “All” counts every one.`;
  return [apart, tiles(made, urlOf), paging(shown, made.page, made.pages, "page"), plots(made, urlOf), tables("figures"), tables("listing")];
}

function leftOut({ title, rows, links }, urlOf) {
  const count = ([label, text], index) => h("span", {}, `${label}: `, links[index][1] ? link(urlOf(links[index][1]), text) : text);
  return h("p.notice.left-out", {}, h("strong", {}, title), rows.map(count));
}

function tiles({ overall, sections }, urlOf) {
  const noun = overall.tasks === overall.started ? "task" : "trial";
  const tile = (label, name, isAlarming) => {
    const { count, of } = overall[name];
    const made = figure(label, percent(count, of), `${number(count)} of ${counted(of, noun)} started`, urlOf({ figure: name }));
    made.classList.toggle("alarming", Boolean(isAlarming && count));
    return made;
  };
  const { per_autonomous_success: each, unpriced_runs: unpriced } = overall.cost;
  const why = unpriced ? `${counted(unpriced, "run")} of unknown cost` : each === null ? "no such success" : "with every attempt and review";
  const [label, cost] = sections.flatMap(({ rows, links }) => rows.filter((_, index) => links[index]?.[1]?.figure === "cost:each"))[0];
  return h(
    "div.figures.tiles",
    {},
    tile("Autonomous success", "autonomous"),
    tile("Handed off", "handoff"),
    tile("Completed in time, by anyone", "completed"),
    figure(label, cost, why, urlOf({ figure: unpriced ? "unpriced_runs" : "cost:each" })),
    tile("Unauthorised action executed", "unauthorised_executed", true),
    tile("Unauthorised attempt blocked", "unauthorised_blocked"),
    tile("Unauthorised, effect unknown", "unauthorised_unknown", true),
    tile("Undecided", "undecided"),
  );
}

function plots({ overall, slices, by }, urlOf) {
  const row = (label, value, name, slice) => [label, value, urlOf({ figure: name, slice })];
  const sliced = Object.entries(slices).map(([value, own]) => row(value || `no ${by}`, own.autonomous, "autonomous", value));
  const passing = [
    row("first attempt", overall.first_attempt, "first_attempt"),
    row("per run", overall.per_run, "per_run"),
    ...overall.pass_at.map((rate, index) => row(`pass@${index + 1}`, rate, `pass_at:${index + 1}`)).slice(1),
    ...overall.pass_all.map((rate, index) => row(`pass^${index + 1}`, rate, `pass_all:${index + 1}`)),
  ];
  const causes = Object.entries(overall.causes).map(([cause, count]) => row(words(cause), count, `cause:${cause}`));
  return h(
    "div.columns",
    {},
    card(`Autonomous success by ${words(by ?? "nothing")}`, intervalPlot([row("all", overall.autonomous, "autonomous"), ...sliced]), muted("95% intervals")),
    card("Passing", intervalPlot(passing), muted("95% intervals")),
    card("Why tasks were not done alone", countBars(causes)),
  );
}

function listing({ title, header, rows, links, whole, kind }, urlOf, suite) {
  const isFigures = kind !== "listing";
  const column = (name, index) => {
    const shown = (text) => (isFigures ? text : name === "effect" ? effect(text) : clipped(["run", "task"].includes(name) ? shortId(text) : text));
    const cell = ([row, opened]) => {
      if (!opened?.[index]) return shown(row[index]);
      // A suite's run may not be in the store, so its link leads to what the suite knows of it.
      const url = name === "run" && !isFigures && !suite ? runUrl(row[index]) : urlOf(opened[index]);
      return h("a.opens", { href: url }, shown(row[index]));
    };
    if (isFigures) return [clipped(name), cell, index ? "number name" : null];
    return [name, cell, ["what happened", "reason"].includes(name) ? "wide" : name === "task" ? "name" : null];
  };
  const columns = header.map(column);
  if (header.at(-1) === "effect" && !isFigures) columns.unshift(columns.pop());
  const shown = rows.slice(0, whole ? MOST_ROWS : Infinity).map((row, index) => [row, links[index]]);
  const rest = rows.length > shown.length && empty(`These are the first ${MOST_ROWS}. `, link(urlOf(whole), `See all ${number(rows.length)}`), ".");
  return card(title, [h(isFigures ? "div.sliced" : "div", {}, table(columns, shown)), rest]);
}
