import { download, get } from "./api.js";
import { legend, rateBar, timeChart } from "./charts.js";
import { h } from "./dom.js";
import { effectTable } from "./effects.js";
import { chosen, filterBar, rangePicker } from "./filters.js";
import { ago, counted, number, percent, utc, when } from "./format.js";
import { badge, button, card, clipped, figure, heading, link, mono, muted, orNone, pager, primary, table, withWaived } from "./parts.js";
import { blastUrl, changed, current, href } from "./places.js";
import { runTable } from "./runs.js";

const SERIES = [{ key: "affected", label: "affected runs", tone: "bad" }];
const LATEST_RUNS = 5;

export async function blastRadius(caller) {
  const filters = chosen();
  const { code } = filters;
  if (!code) return chooser(filters);
  const [radius, latest, written] = await Promise.all([
    get("blast-radius", filters),
    get("runs", { ...filters, limit: LATEST_RUNS }),
    get("effects", { ...filters, limit: 25, cursor: current().cursor }),
  ]);
  const { totals } = radius;
  const runsUrl = (more) => href("/runs", { ...filters, ...more });
  const csv = () => button("Download CSV for repair", () => download("effects.csv", filters), { class: "strong" });
  const suspected = radius.suspected > 0 && [
    link(runsUrl({ code: null, suspected: code }), counted(radius.suspected, "run")),
    " with missing spans may have it too.",
  ];
  const counts = [
    ["Affected", (row) => `${number(row.affected)} of ${number(row.runs)}`, "number"],
    ["Share", (row) => rateBar(row.affected, row.runs)],
    ["First, UTC", (row) => when(row.first_at), "number"],
  ];
  const narrowed = (changes, name) => primary(changed(changes), orNone(name.trim() && clipped(name)));
  const version = ({ agent, agent_version }) => narrowed({ agent, agent_version }, `${agent} ${agent_version}`);
  const tenant = ({ tenant_id }) => narrowed({ tenant_id }, tenant_id);
  const users = ["Users", (row) => number(row.users), "number"];
  const body = totals.affected > 0 && [
    h(
      "div.figures",
      {},
      figure("Runs", number(totals.affected), `${percent(totals.affected, totals.runs)} of these agents' runs`, runsUrl()),
      figure("Began", ago(totals.first_at), `${utc(totals.first_at)} UTC`),
      origin(radius.versions),
      figure("Tenants", number(radius.tenant_count), counted(totals.users, "user")),
      figure("Latest", ago(totals.last_at), `${utc(totals.last_at)} UTC`),
    ),
    card("Over time", timeChart(radius.buckets, radius.step_seconds, SERIES, runsUrl), legend(SERIES)),
    h(
      "div.columns.capped",
      {},
      card("By version", table([["Version", version, "wide"], ...counts], radius.versions)),
      card("By tenant", table([["Tenant", tenant, "wide"], users, ...counts], radius.tenants)),
    ),
    card("Latest runs", runTable(latest.runs, "", code), link(runsUrl(), `All ${counted(totals.affected, "run")}`)),
    card("Records that they wrote", [effectTable(written.effects, caller, "These runs wrote nothing."), pager(written.next_cursor)]),
  ];
  return {
    title: code,
    content: [
      heading([muted("Blast radius of "), mono(code)], rangePicker(), csv()),
      filterBar({ fixed: ["code", "suspected"] }),
      suspected && h("p.notice", {}, suspected),
      h("div.stack", {}, body || h("section.card", {}, h("p.empty", {}, "No run in this range has it."))),
    ],
  };
}

function origin(versions) {
  const hit = versions.filter((each) => each.affected).sort((a, b) => Date.parse(a.first_at) - Date.parse(b.first_at))[0];
  const before = versions[versions.indexOf(hit) - 1];
  const note =
    before?.agent === hit.agent
      ? `${before.agent_version || "unversioned"} had ${number(before.affected)} in ${counted(before.runs, "run")}`
      : "no earlier version in this range";
  return figure("First seen in version", clipped(hit.agent_version || "unknown"), clipped(note));
}

async function chooser(filters) {
  const counts = await get("overview", filters);
  const columns = [
    ["Kind", (row) => badge(row.severity || "gap")],
    ["Code", (row) => primary(blastUrl(row.code, filters), mono(row.code)), "wide"],
    ["Runs", (row) => number(row.runs), "number"],
    ["First, UTC", (row) => when(row.first_at), "number"],
    ["Latest, UTC", (row) => when(row.last_at), "number"],
  ];
  return {
    content: [
      heading("Blast radius", rangePicker()),
      h("p.muted", {}, "Choose a finding or gap to see when it began, who has it, and what those runs wrote."),
      h("section.card", {}, table(columns, [...withWaived(counts), ...counts.gaps], "No findings or gaps in this range.")),
    ],
  };
}
