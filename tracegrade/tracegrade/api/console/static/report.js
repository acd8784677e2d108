// The acceptance figures of a time range or a suite. The service words the tables, so they read as in the terminal.

import { get, post } from "./api.js";
import { countBars, intervalPlot } from "./charts.js";
import { h } from "./dom.js";
import { chosen, filterBar, FILTERS, rangePicker } from "./filters.js";
import { counted, number, percent, shortId, utc, words } from "./format.js";
import { card, clipped, empty, figure, heading, link, mono, muted, problem, table } from "./parts.js";
import { changed, current, go, href, runUrl } from "./places.js";

const USUAL_RANGE = "7d";
const MOST_ROWS = 200;
const LIVE_SLICES = ["day", "agent", "version", "model", "tenant", "task_type"];
const SUITE_SLICES = ["set", "fault", "task"];
const DEADLINES = ["1h", "4h", "24h", "3d", "7d"];
// A filter on a result would take runs out of the denominator.
const NO_FILTERS = FILTERS.filter((name) => !["agent", "agent_version", "tenant_id"].includes(name));

export async function report() {
  const { suite, by = suite ? "set" : "version", deadline = "24h" } = current();
  const { since, until, agent, agent_version, tenant_id } = chosen(USUAL_RANGE);
  const asked = { by, deadline, ...(suite ? { suite } : { since, until, agent, agent_version, tenant_id }) };
  const [suites, body] = await Promise.all([get("suites"), post("report", asked).then((made) => figures(made, suite), problem)]);
  const sources = [["", "Live traffic"], ...suites.map(({ id, title, began_at }) => [id, `${title}, ${utc(began_at)}`])];
  const named = (values, own, label) => [...new Set([...values, own])].map((value) => [value, `${label} ${words(value)}`]);
  return {
    content: [
      heading(
        "Report",
        picker("Source", sources, suite ?? "", (id) => href("/report", { suite: id || null })),
        picker("Slice", named(suite ? SUITE_SLICES : LIVE_SLICES, by, "By"), by, (value) => changed({ by: value })),
        picker("Deadline", named(DEADLINES, deadline, "Done in"), deadline, (value) => changed({ deadline: value })),
        !suite && rangePicker(USUAL_RANGE),
      ),
      !suite && filterBar({ fixed: NO_FILTERS }),
      body,
    ],
  };
}

function picker(label, options, value, urlOf) {
  const choices = options.map(([each, text]) => h("option", { value: each, selected: each === value }, text));
  return h("select.picker", { id: label, "aria-label": label, onchange: ({ target }) => go(urlOf(target.value)) }, choices);
}

function figures({ overall, slices, by, sections, unknown_tenant }, suite) {
  const listings = sections.map((section) => listing(section, suite));
  const leftOut = listings.splice(0, unknown_tenant ? 1 : 0);
  if (!overall.started) return [leftOut, h("section.card", {}, empty("No task was started in this time."))];
  const tile = (label, rate, note = `of ${counted(rate.of, "task")} started`) => figure(label, percent(rate.count, rate.of), `${number(rate.count)} ${note}`);
  const { per_autonomous_success: each, unpriced_runs: unpriced } = overall.cost;
  const why = unpriced ? `${counted(unpriced, "run")} of unknown cost` : each === null ? "no such success" : "with every attempt and review";
  const sliced = (name) => [["all", overall[name]], ...Object.entries(slices).map(([value, own]) => [value || `no ${by}`, own[name]])];
  const passing = [
    ["first attempt", overall.first_attempt],
    ["per run", overall.per_run],
    ...overall.pass_at.map((rate, index) => [`pass@${index + 1}`, rate]).slice(1),
    ...overall.pass_all.map((rate, index) => [`pass^${index + 1}`, rate]),
  ];
  const causes = Object.entries(overall.causes).map(([cause, count]) => [words(cause), count]);
  return [
    leftOut,
    h(
      "div.figures",
      {},
      tile("Autonomous success", overall.autonomous),
      tile("Handed off", overall.handoff),
      tile("Completed in time, by anyone", overall.completed),
      tile("With an unauthorised action", overall.unauthorised),
      tile("Undecided", overall.undecided),
      figure("Cost per autonomous success", each?.toLocaleString("en-US", { maximumSignificantDigits: 3 }) ?? "not computable", why),
    ),
    h(
      "div.columns",
      {},
      card(`Autonomous success by ${words(by)}`, intervalPlot(sliced("autonomous")), muted("95% intervals")),
      card("Passing", intervalPlot(passing), muted("95% intervals")),
      card("Why tasks were not done alone", countBars(causes)),
    ),
    listings,
  ];
}

function listing({ title, header, rows }, suite) {
  const isFigures = header[0] === "";
  const column = (name, index) => {
    if (isFigures) return [clipped(name), (row) => row[index], index ? "number name" : "wide label"];
    if (name === "run") return [name, (row) => (suite ? mono(row[index]) : link(runUrl(row[index]), mono(shortId(row[index]))))];
    return [name, (row) => clipped(row[index]), ["what happened", "reason"].includes(name) ? "wide" : null];
  };
  const rest = rows.length > MOST_ROWS && empty(`${number(rows.length - MOST_ROWS)} more are in `, mono("tracegrade report"), ".");
  return card(title, [table(header.map(column), rows.slice(0, MOST_ROWS)), rest]);
}
