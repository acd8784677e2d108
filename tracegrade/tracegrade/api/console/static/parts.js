// The pieces that several pages share. A state always shows as a sign and a word, never as a colour alone.

import { fill, h, toast } from "./dom.js";
import { words } from "./format.js";
import { changed, current } from "./places.js";
import { keepOpenRows, progressIn, restore } from "./progress.js";

const SIGNS = {
  PASS: ["good", "✓"],
  FAIL: ["bad", "✕"],
  INCONCLUSIVE: ["open", "?"],
  PENDING: ["idle", "…"],
  NOT_APPLICABLE: ["idle", "–"],
  PROMOTE: ["good", "✓"],
  BLOCK: ["bad", "✕"],
  critical: ["bad", "◆"],
  error: ["bad", "▲"],
  warning: ["idle", "△"],
  waived: ["idle", "◇"],
  tried: ["idle", "?"],
  gap: ["open", "◌"],
  suspected: ["open", "?"],
  delivered: ["good", "✓"],
  waiting: ["open", "…"],
  "given up": ["bad", "✕"],
  undeliverable: ["bad", "✕"],
};

export function badge(state, label = words(state)) {
  const [tone, sign] = SIGNS[state] ?? ["idle", "•"];
  return h(`span.badge.${tone}`, {}, h("span", { "aria-hidden": "true" }, sign), label);
}

export const withWaived = ({ findings, waived }) => [...findings, ...waived.map((row) => ({ ...row, severity: "waived" }))];
export const link = (url, ...children) => h("a", { href: url }, children);
export const mono = (text) => h("span.mono", {}, text);
export const muted = (...children) => h("span.muted", {}, children);
export const orNone = (text) => text || muted("none");
export const empty = (...children) => h("p.empty", {}, children);
export const problem = (error) => h("p.problem", { role: "alert" }, error.message);
export const button = (label, onclick, more) => h("button", { type: "button", onclick, ...more }, label);
export const clipped = (text) => h("span.clipped", { title: text }, text);

export function heading(title, ...tools) {
  return h("div.heading", {}, h("h1", {}, title), h("div.tools", {}, tools));
}

export function card(title, body, ...tools) {
  const head = h("header", {}, h("h2", {}, title), h("div.tools", {}, tools));
  return h("section.card", { "aria-label": title }, head, body);
}

export function figure(label, value, note, url) {
  const parts = [h("span.label", {}, label), h("strong", {}, value), h("span.muted", {}, note)];
  return h(url ? "a.figure" : "div.figure", { href: url }, parts);
}

// A column is [title, cell, class]. A click anywhere in a row follows its link of the class "primary".
export function table(columns, rows, nothing) {
  if (!rows.length) return empty(nothing);
  const follow = (event) => {
    if (event.target.closest("a, button, input, select") || !getSelection().isCollapsed) return;
    event.target.closest("tr")?.querySelector("a.primary")?.click();
  };
  const head = h("tr", {}, columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)));
  const body = rows.map((row) => h("tr", {}, columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)))));
  return h("div.scroll", {}, h("table", {}, h("thead", {}, head), h("tbody", { onclick: follow }, body)));
}

export const primary = (url, ...children) => h("a.primary", { href: url }, children);

export function pager(next) {
  const isFirst = !current().cursor;
  if (isFirst && !next) return null;
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    !isFirst && h("a.button", { href: changed({}) }, "Newest"),
    next && h("a.button", { href: changed({ cursor: next }) }, "Older"),
  );
}

export function copier(text, label = "Copy") {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  return navigator.clipboard && button(label, copy, { class: "small" });
}

// Draws again only when the data has changed, and keeps what the reader was doing, so that a live page can be used.
export function redrawn(container, load, draw) {
  let shown;
  let [asked, answered] = [0, 0];
  return async () => {
    const request = ++asked;
    const data = await load();
    const text = JSON.stringify(data);
    if (request < answered) return;
    answered = request;
    if (text === shown) return;
    shown = text;
    const progress = container.isConnected && progressIn(container);
    fill(container, draw(data));
    if (!progress) return;
    keepOpenRows(container, progress);
    restore(container, progress);
  };
}
