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
const NO_MORE = "There are no more.";
const LATEST_RUNS = 5;
const GROUPS_A_PAGE = 50;

export async function blastRadius(caller) {
  const filters = chosen();
  const { code } = filters;
  if (!code) return chooser(filters);
  const { versions_offset, tenants_offset, cursor } = current();
  const [radius, latest, written] = await Promise.all([
    get("blast-radius", { ...filters, versions_offset, tenants_offset }),
    get("runs", { ...filters, limit: LATEST_RUNS }),
    get("effects", { ...filters, limit: 25, cursor }),
  ]);
  const { totals } = radius;
  const runsUrl = (more) => href("/runs", { ...filters, ...more });
  const csv = () => button("Download CSV for repair", () => download("effects.csv", filters), { class: "strong" });
  const suspected = radius.suspected > 0 && [
    link(runsUrl({ code: null, suspected: code }), counted(radius.suspected, "run")),
    ` with missing evidence may have it${totals.affected ? " too" : ""}. Their writes are listed below and in the CSV, marked as suspected.`,
  ];
  const counts = [
    ["Affected", (row) => `${number(row.affected)} of ${number(row.runs)}`, "number"],
    ["Share", (row) => rateBar(row.affected, row.runs), "wide-only"],
    ["First, UTC", (row) => when(row.first_at), "number"],
  ];
  const narrowed = (changes, name) => primary(changed({ ...changes, versions_offset: null, tenants_offset: null }), orNone(name.trim() && clipped(name)));
  const version = ({ agent, agent_version }) => [narrowed({ agent, agent_version }, agent_version), h("small", {}, clipped(agent))];
  const tenant = ({ tenant_id }) => narrowed({ tenant_id }, tenant_id);
  const users = ["Users", (row) => number(row.users), "number wide-only"];
  const body = totals.affected > 0 && [
    h(
      "div.figures",
      {},
      figure("Runs", number(totals.affected), `${percent(totals.affected, totals.runs)} of these agents' runs`, runsUrl()),
      figure("Began", ago(totals.first_at), `${utc(totals.first_at)} UTC`),
      origin(radius.origin),
      figure("Tenants", number(radius.tenant_count), counted(totals.users, "user")),
      figure("Latest", ago(totals.last_at), `${utc(totals.last_at)} UTC`),
    ),
    card("Over time", timeChart(radius.buckets, radius.step_seconds, SERIES, runsUrl), legend(SERIES)),
    h(
      "div.columns.capped.hit-groups",
      {},
      card("By version", [table([["Version", version, "wide"], ...counts], radius.versions, NO_MORE), groupPager(radius, "versions")]),
      card("By tenant", [table([["Tenant", tenant, "wide"], users, ...counts], radius.tenants, NO_MORE), groupPager(radius, "tenants")]),
    ),
    card("Latest runs", runTable(latest.runs, "", code), link(runsUrl(), `All ${counted(totals.affected, "run")}`)),
  ];
  const records =
    (body || suspected) &&
    card("Records that they wrote", [effectTable(written.effects, caller, "These runs wrote nothing."), pager(written.next_cursor)]);
  return {
    title: code,
    content: [
      heading([muted("Blast radius of "), mono(code)], rangePicker(), csv()),
      filterBar({ fixed: ["code", "suspected"] }),
      suspected && h("p.notice", {}, suspected),
      h("div.stack", {}, body, records || h("section.card", {}, h("p.empty", {}, "No run in this range has it."))),
    ],
  };
}

function groupPager(radius, name) {
  const parameter = `${name}_offset`;
  const offset = Number(current()[parameter] ?? 0);
  const end = offset + radius[name].length;
  const more = radius.more[name] ?? 0;
  const to = (place, label) => h("a.button", { href: changed({ [parameter]: place > 0 ? place : null }) }, label);
  if (!offset && !more) return null;
  return h(
    "nav.pager.group-pager",
    { "aria-label": `Pages of ${name}` },
    end > offset && muted(`${number(offset + 1)} to ${number(end)} of ${number(end + more)}`),
    offset > 0 && to(offset - GROUPS_A_PAGE, "Previous"),
    more > 0 && to(end, "Next"),
  );
}

function origin({ agent_version, before }) {
  const note = before
    ? `${before.agent_version || "unversioned"} had ${number(before.affected)} in ${counted(before.runs, "run")}`
    : "no earlier version in this range";
  return figure("First seen in version", clipped(agent_version || "unknown"), h("span.wrapped", {}, note));
}

async function chooser(filters) {
  const counts = await get("overview", filters);
  const suspected = counts.suspected.map((row) => ({ ...row, severity: "suspected" }));
  const rows = [...withWaived(counts), ...suspected, ...counts.gaps];
  const more = ["findings", "waived", "suspected", "gaps"].reduce((sum, name) => sum + (counts.more[name] ?? 0), 0);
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
      filterBar({ fixed: ["suspected"] }),
      h("section.card", {}, table(columns, rows, "No findings or gaps in this range.")),
      more > 0 && h("p.notice", {}, `Left out: ${counted(more, "rarer code")}. Narrow the range, or filter by the code.`),
    ],
  };
}
