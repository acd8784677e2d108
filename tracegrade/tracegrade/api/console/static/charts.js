// Bars, drawn as elements. Each series has a pattern as well as a colour.

import { h } from "./dom.js";
import { number, percent, utc } from "./format.js";

export const VERDICTS = [
  { key: "failed", label: "FAIL", tone: "bad" },
  { key: "inconclusive", label: "INCONCLUSIVE", tone: "open" },
  { key: "pending", label: "PENDING", tone: "idle" },
  { key: "passed", label: "PASS", tone: "good" },
];

export const total = (row, series = VERDICTS) => series.reduce((sum, { key }) => sum + row[key], 0);
const spoken = (row, series) => series.map(({ key, label }) => `${number(row[key])} ${label}`).join(", ");

function pieces(row, series) {
  return series.map(({ key, tone }) => row[key] > 0 && h(`span.fill.${tone}`, { style: { flexGrow: row[key] } }));
}

export function legend(series) {
  return h("div.legend", {}, series.map(({ label, tone }) => h("span", {}, h(`span.fill.${tone}`), label)));
}

export function shareBar(row, series = VERDICTS) {
  const label = spoken(row, series);
  return h("span.share", { role: "img", "aria-label": label, title: label }, pieces(row, series));
}

export function rateBar(part, whole) {
  const series = [{ key: "part", label: "affected", tone: "bad" }, { key: "rest", label: "not affected", tone: "idle" }];
  return h("span.rate", {}, shareBar({ part, rest: whole - part }, series), percent(part, whole));
}

// `urlOf` gives the page for one bucket's time range. The arrow keys move between bars.
export function timeChart(buckets, stepSeconds, series, urlOf) {
  const most = Math.max(2, ...buckets.map((bucket) => total(bucket, series)));
  const unit = 10 ** Math.floor(Math.log10(most / 2));
  const top = 2 * unit * Math.ceil(most / 2 / unit);
  const bars = buckets.map((bucket, index) => {
    const until = new Date(Date.parse(bucket.start) + stepSeconds * 1000).toISOString();
    const label = `${utc(bucket.start)} UTC: ${spoken(bucket, series)}`;
    const stack = h("span", { style: { height: `${(100 * total(bucket, series)) / top}%` } }, pieces(bucket, series));
    const tabindex = index === buckets.length - 1 ? 0 : -1;
    return h("a", { href: urlOf({ since: bucket.start, until }), title: label, "aria-label": label, tabindex }, stack);
  });
  const move = ({ key, target }) =>
    ({ ArrowLeft: target.previousElementSibling, ArrowRight: target.nextElementSibling })[key]?.focus();
  const [from, to] = stepSeconds >= 86400 ? [0, 10] : stepSeconds >= 3600 ? [5, 16] : [11, stepSeconds < 60 ? 19 : 16];
  const every = Math.ceil(buckets.length / 7);
  const ticks = buckets.map(({ start }, index) => h("span", {}, index % every === 0 && utc(start).slice(from, to)));
  return h(
    "div.chart",
    {},
    h("div.scale", { "aria-hidden": "true" }, [top, top / 2, 0].map((value) => h("span", {}, number(value)))),
    h("div.bars", { onkeydown: move }, bars),
    h("div.ticks", { "aria-hidden": "true" }, ticks),
  );
}

function plot(rows, draw, axis) {
  const line = ([label, value, url]) => h(url ? "a.plotted" : "div.plotted", { href: url }, h("span.clipped", { title: label }, label), draw(value));
  return h("div.plot", {}, rows.map(line), axis && h("span.axis-labels", { "aria-hidden": "true" }, axis.map((text) => h("span", {}, text))));
}

// Each row is [label, rate, url]: a dot for its value, on a line for its interval.
export function intervalPlot(rows) {
  const place = (share) => `${100 * share}%`;
  const draw = ({ value, low, high }) => {
    const label = `${percent(value, 1)}, between ${percent(low, 1)} and ${percent(high, 1)}`;
    const marks = [h("span.reach", { style: { left: place(low), width: place(high - low) } }), h("span.dot", { style: { left: place(value) } })];
    return [h("span.lane", { role: "img", "aria-label": label, title: label }, marks), h("span.number", {}, percent(value, 1))];
  };
  return plot(rows, draw, ["0%", "50%", "100%"]);
}

export function countBars(rows) {
  const most = Math.max(1, ...rows.map(([, count]) => count));
  const bar = (count) => h("span.lane.bare", {}, h("span.amount", { style: { width: `${(100 * count) / most}%` } }));
  return plot(rows, (count) => [bar(count), h("span.number", {}, number(count))]);
}
