import { get } from "./api.js";
import { legend, shareBar, timeChart, total, VERDICTS } from "./charts.js";
import { h } from "./dom.js";
import { chosen, filterBar, rangePicker } from "./filters.js";
import { ago, counted, duration, number, percent, utc } from "./format.js";
import { badge, card, clipped, copier, empty, figure, heading, link, mono, orNone, primary, redrawn, table, withWaived } from "./parts.js";
import { blastUrl, changed, href } from "./places.js";

const USUAL_RANGE = "24h";

export async function overview(caller) {
  const filters = chosen(USUAL_RANGE);
  const body = h("div.stack");
  const load = async () => {
    const [counts, { worker, rules }, attention] = await Promise.all([get("overview", filters), get("status"), get("attention")]);
    const lag = worker && Math.floor(worker.lag_seconds / 2) * 2;
    return { counts, worker: worker && { ...worker, lag_seconds: lag }, rules, attention };
  };
  const controls = rangePicker(USUAL_RANGE);
  const bar = filterBar();
  const refresh = redrawn(body, load, (data) => {
    bar.hidden = !data.counts.has_runs;
    return [troubles(data, caller), data.counts.has_runs ? traffic(data, filters) : connecting(data.rules, caller)];
  });
  await refresh();
  return { content: [heading("Overview", controls), bar, body], refresh };
}

function troubles({ counts, worker, rules, attention }, caller) {
  const trouble = (text, label, url) => h("p.problem", { role: "alert" }, text, url && [" ", link(url, label)]);
  const stop = ({ condition, text, agent, tools, stopped_at }) => {
    const what = `Stopped since ${utc(stopped_at)} UTC: gateways refuse ${tools.join(", ")}${agent && ` to ${agent}`}. The condition “${condition}” was breached: ${text}.`;
    return caller.tenant ? trouble(`${what} A reviewer of all tenants can resume it.`) : trouble(what, "Reconcile and resume", "/alerts");
  };
  const failing = ({ destination, alerts, error }) =>
    trouble(`${counted(alerts, "alert")} could not be delivered to ${destination}: ${error}.`, "See which", "/alerts?undelivered=true");
  return [
    worker?.error && trouble(`Grading has stopped: ${worker.error}`),
    rules.error && trouble(`The last good rules are still in force: ${rules.error}`),
    attention.stops.map(stop),
    attention.failing.map(failing),
    attention.has_undelivered && caller.tenant && trouble("Alerts cannot be delivered, so a failure may go unannounced. Tell whoever runs this service."),
    counts.has_runs && !rules.policies.length && h("p.notice", {}, "No policy is loaded, so no run can pass. ", link("/rules", "Draft one")),
  ];
}

function traffic({ counts, worker }, filters) {
  const { totals } = counts;
  const runsUrl = (more) => href("/runs", { ...filters, since: filters.since ?? "all", ...more });
  const status = ({ key, label }) =>
    figure(badge(label), number(totals[key]), `${percent(totals[key], total(totals))} of runs`, runsUrl({ status: label }));
  const lag = worker && (worker.lag_seconds < 2 ? "under 2 s" : duration(worker.lag_seconds * 1000));
  const backlog = typeof worker?.backlog === "boolean" ? (worker.backlog ? "some" : "none") : worker?.backlog;
  const rest = (...lists) => {
    const left = lists.reduce((sum, list) => sum + (counts.more[list] ?? 0), 0);
    return left > 0 && empty(`${number(left)} more. Narrow the time or add a filter to see them.`);
  };
  const codes = (rows, nothing) =>
    table(
      [
        ["Kind", (row) => badge(row.severity || "gap")],
        ["Code", (row) => primary(blastUrl(row.code, { ...filters, status: null, since: null, until: null }), mono(row.code)), "wide"],
        ["Runs", (row) => number(row.runs), "number"],
        ["First", (row) => ago(row.first_at), "number roomy"],
        ["Latest", (row) => ago(row.last_at), "number roomy"],
      ],
      rows,
      nothing,
    );
  const groups = (title, list, keys) => {
    const columns = [
      [title, (row) => groupLink(row, keys), "wide"],
      ["Runs", (row) => number(total(row)), "number"],
      ["Fail", (row) => percent(row.failed, total(row)), "number"],
      ["Inconcl.", (row) => percent(row.inconclusive, total(row)), "number"],
      ["", (row) => shareBar(row)],
    ];
    return card(`By ${title.toLowerCase()}`, [table(columns, counts[list], "No runs in this range."), rest(list)]);
  };
  return [
    h(
      "div.figures",
      {},
      VERDICTS.map(status),
      figure("Ingest lag", lag ?? "unknown", worker ? "from arrival to grading" : "this process has no worker"),
      figure("Backlog", backlog ?? "unknown", "large runs and regrades"),
    ),
    card("Verdicts over time", timeChart(counts.buckets, counts.step_seconds, VERDICTS, runsUrl), legend(VERDICTS)),
    h(
      "div.columns.capped",
      {},
      card("Top findings", [codes(withWaived(counts), "No findings in this range."), rest("findings", "waived")]),
      card("Top gaps", [codes(counts.gaps, "No evidence is missing in this range."), rest("gaps")]),
    ),
    h(
      "div.columns.capped",
      {},
      groups("Agent", "agents", ["agent"]),
      groups("Version", "versions", ["agent", "agent_version"]),
      groups("Tenant", "tenants", ["tenant_id"]),
    ),
  ];
}

function groupLink(row, keys) {
  const [first, version] = keys.map((key) => row[key]);
  const name = [first, version === "" && first ? "(no version)" : version].filter(Boolean).join(" ");
  return primary(changed(Object.fromEntries(keys.map((key) => [key, row[key]]))), orNone(name && clipped(name)));
}

function connecting(rules, caller) {
  const step = (title, text, lines) =>
    h("li", {}, h("h3", {}, title), h("p.muted", {}, text), h("div.snippet", {}, h("pre", {}, lines), copier(lines)));
  const variables = [
    `export OTEL_EXPORTER_OTLP_ENDPOINT=${location.origin}`,
    "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
    caller.name && "export OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20YOUR_AGENT_KEY",
  ];
  return card(
    "Connect an agent",
    h(
      "ol.steps",
      {},
      step(
        "Point its OpenTelemetry exporter here, and run it once",
        "Switch on your framework's own tracing, with message content. The run will appear on this page.",
        variables.filter(Boolean).join("\n"),
      ),
      !rules.policies.length &&
        step(
          "Draft a policy from what it did",
          "No policy is loaded, so no run can pass yet.",
          "tracegrade policy init --output policy.yaml\ntracegrade serve --policy policy.yaml",
        ),
      step("If nothing appears", "This says what arrived, what is missing and which lines to add.", "tracegrade doctor"),
      step("No agent at hand?", "The demo serves a day of traffic with an incident in it.", "tracegrade demo"),
    ),
    link(href("/sql", { query: "SELECT ServiceName, count() FROM otel_traces GROUP BY ALL" }), "See whether spans arrive"),
  );
}
