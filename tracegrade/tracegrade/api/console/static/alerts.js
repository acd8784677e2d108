import { get, getPage } from "./api.js";
import { h } from "./dom.js";
import { counted, when } from "./format.js";
import { badge, clipped, heading, link, mono, muted, pager, primary, redrawn, table } from "./parts.js";
import { changed, current } from "./places.js";
import { stopCards } from "./stops.js";

export async function alerts(caller) {
  const { cursor, undelivered } = current();
  const body = h("section.card", { "aria-label": "Alerts" });
  const delivery = ({ destination, state, attempts, error }) =>
    h("div.inline", {}, badge(state), destination, error && muted(state === "undeliverable" ? error : `${error}, ${counted(attempts, "attempt")}`));
  const columns = [
    ["Raised, UTC", (alert) => when(alert.raised_at)],
    ["Kind", (alert) => badge(alert.kind === "inconclusive" ? "gap" : "critical", alert.kind)],
    ["Alert", (alert) => primary(alert.url, clipped(alert.title)), "wide"],
    ["Versions", (alert) => clipped(alert.versions.join(", ")), "name"],
    ["Tenants", (alert) => clipped(alert.tenants.join(", ")), "name"],
    ["Example", (alert) => link(alert.run_url, "Open a run")],
    ["Delivery", (alert) => alert.deliveries.map(delivery)],
  ];
  const nothing = ["No alert has been raised. They need a destination, under ", mono("alerts"), " in ", mono("tracegrade.yaml"), "."];
  const stops = h("div.stack");
  const drawAlerts = redrawn(body, () => getPage("alerts", { cursor, undelivered }), ({ rows, next }) => [
    table(columns, rows, undelivered || cursor ? "There are none." : nothing),
    pager(next),
  ]);
  const tab = (label, value) => h("a", { href: changed({ undelivered: value }), "aria-current": Boolean(value) === Boolean(undelivered) && "true" }, label);
  const tabs = h("nav.segments", { "aria-label": "Delivery" }, tab("All", null), tab("Not delivered", "true"));
  const drawStops = redrawn(stops, () => get("stops"), (found) => stopCards(found, caller, drawStops));
  const refresh = () => Promise.all([drawStops(), drawAlerts()]);
  await refresh();
  return { content: [heading("Alerts", tabs), stops, body], refresh };
}
