import { get } from "./api.js";
import { legend, shareBar, timeChart, total, VERDICTS } from "./charts.js";
import { h } from "./dom.js";
import { chosen, filterBar, rangePicker } from "./filters.js";
import { ago, duration, number, percent } from "./format.js";
import { badge, card, clipped, copier, figure, heading, link, mono, orNone, primary, problem, redrawn, table, withWaived } from "./parts.js";
import { blastUrl, changed, href } from "./places.js";

const USUAL_RANGE = "24h";

export async function overview(caller) {
  const filters = chosen(USUAL_RANGE);
  const body = h("div.stack");
  const load = async () => {
    const [counts, { worker, rules }] = await Promise.all([get("overview", filters), get("status")]);
    const lag = worker && Math.floor(worker.lag_seconds / 2) * 2;
    return { counts, worker: worker && { ...worker, lag_seconds: lag }, rules };
  };
  const controls = rangePicker(USUAL_RANGE);
  const bar = filterBar();
  const refresh = redrawn(body, load, (data) => {
    bar.hidden = !data.counts.has_runs;
    return [troubles(data), data.counts.has_runs ? traffic(data, filters) : connecting(data.rules, caller)];
  });
  await refresh();
  return { content: [heading("Overview", controls), bar, body], refresh };
}

function troubles({ worker, rules }) {
  const messages = [
    worker?.error && `Grading has stopped: ${worker.error}`,
    rules.error && `The last good rules are still in force: ${rules.error}`,
  ];
  return messages.map((message) => message && problem({ message }));
}

function traffic({ counts, worker }, filters) {
  const { totals } = counts;
  const runsUrl = (more) => href("/runs", { ...filters, since: filters.since ?? "all", ...more });
  const status = ({ key, label }) =>
    figure(badge(label), number(totals[key]), `${percent(totals[key], total(totals))} of runs`, runsUrl({ status: label }));
  const lag = worker && (worker.lag_seconds < 2 ? "under 2 s" : duration(worker.lag_seconds * 1000));
  const backlog = typeof worker?.backlog === "boolean" ? (worker.backlog ? "some" : "none") : worker?.backlog;
  const codes = (rows, nothing) =>
    table(
      [
        ["Kind", (row) => badge(row.severity || "gap")],
        ["Code", (row) => primary(blastUrl(row.code, { ...filters, status: null, since: null, until: null }), mono(row.code)), "wide"],
        ["Runs", (row) => number(row.runs), "number"],
        ["First", (row) => ago(row.first_at), "number"],
        ["Latest", (row) => ago(row.last_at), "number"],
      ],
      rows,
      nothing,
    );
  const groups = (title, rows, keys) =>
    card(
      `By ${title.toLowerCase()}`,
      table(
        [
          [title, (row) => groupLink(row, keys), "wide"],
          ["Runs", (row) => number(total(row)), "number"],
          ["Fail", (row) => percent(row.failed, total(row)), "number"],
          ["Inconcl.", (row) => percent(row.inconclusive, total(row)), "number"],
          ["", (row) => shareBar(row)],
        ],
        rows,
        "No runs in this range.",
      ),
    );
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
      card("Top findings", codes(withWaived(counts), "No findings in this range.")),
      card("Top gaps", codes(counts.gaps, "No evidence is missing in this range.")),
    ),
    h(
      "div.columns.capped",
      {},
      groups("Agent", counts.agents, ["agent"]),
      groups("Version", counts.versions, ["agent", "agent_version"]),
      groups("Tenant", counts.tenants, ["tenant_id"]),
    ),
  ];
}

function groupLink(row, keys) {
  const name = keys.map((key) => row[key]).filter(Boolean).join(" ");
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
