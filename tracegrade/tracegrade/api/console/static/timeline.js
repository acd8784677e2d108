// The causal tree beside a time axis. Only the rows in view exist as elements, so its size does not matter.

import { fill, h } from "./dom.js";
import { duration } from "./format.js";

const ROW = 28;
const SPARE_ROWS = 8;
const DEEPEST = 14;
const KINDS = { decision: "model", authorization: "authz", observation: "input", span: "" };
const GOOD = ["ok", "allow", "committed", "granted", "completed", "replayed"];
const NEUTRAL = ["handed_off", "abstained", "suspended", "paused", "none"];

export function timeline(onChoose) {
  const sheet = h("div.sheet");
  const axis = h("div.axis", { "aria-hidden": "true" });
  const view = h("div.rows", { role: "tree", tabindex: 0, "aria-label": "Spans in causal order", onscroll: draw }, sheet);
  let rows = [];
  let end;
  let parallel;
  let isLit = () => false;
  let chosen = -1;

  function draw() {
    const first = Math.max(Math.floor(view.scrollTop / ROW) - SPARE_ROWS, 0);
    const shown = rows.slice(first, first + Math.ceil(Math.max(view.clientHeight, innerHeight) / ROW) + 2 * SPARE_ROWS);
    fill(sheet, shown.map((row, offset) => line(row, first + offset)));
  }

  function line(row, index) {
    const isHole = row.kind === "missing";
    const tone = GOOD.includes(row.status) ? "muted" : NEUTRAL.includes(row.status) ? "idle" : "odd";
    const [left, width] = row.offset_ms === null ? [0, 1] : [row.offset_ms / end, row.duration_ms / end];
    const lit = isLit(row);
    return h(
      `div.row.${row.kind}`,
      {
        id: `row-${index}`,
        role: "treeitem",
        class: lit && "lit",
        "aria-level": row.depth + 1,
        "aria-selected": String(index === chosen),
        title: row.detail,
        style: { top: `${index * ROW}px` },
        onclick: () => choose(index),
      },
      h("span.pointer", { role: lit && "img", "aria-label": lit && "Part of the finding" }, lit && "▶"),
      h(
        "span.what",
        { style: { paddingLeft: `${Math.min(row.depth, DEEPEST) * 12}px` } },
        (KINDS[row.kind] ?? row.kind) && h("span.kind", {}, KINDS[row.kind] ?? row.kind),
        h("span.clipped", {}, ["authorization", "receipt"].includes(row.kind) ? afterStatus(row) : isHole && row.span_id ? "a parent, not received" : row.name),
        !isHole && row.status && h(`span.status.${tone}`, {}, row.status),
        parallel.has(index) && h("span.parallel", { title: "Neither of these came before the other" }, "∥ parallel"),
      ),
      h("span.track", {}, h("span", { style: { left: `${100 * left}%`, width: `${100 * width}%` } })),
      h("span.length", {}, !isHole && row.duration_ms !== null && duration(row.duration_ms)),
    );
  }

  function reveal(index) {
    const top = index * ROW;
    if (top < view.scrollTop || top + ROW > view.scrollTop + view.clientHeight) view.scrollTop = top - 3 * ROW;
    draw();
  }

  function mark(index) {
    chosen = index;
    if (index < 0) view.removeAttribute("aria-activedescendant");
    else view.setAttribute("aria-activedescendant", `row-${index}`);
  }

  function choose(index, isByKey) {
    mark(index);
    reveal(index);
    onChoose(rows[index], isByKey);
  }

  view.addEventListener("keydown", (event) => {
    const page = Math.floor(view.clientHeight / ROW);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity }[event.key];
    if (!step) return;
    event.preventDefault();
    const from = chosen < 0 ? Math.max(rows.findIndex(isLit), 0) - Math.sign(step) : chosen;
    choose(Math.min(Math.max(from + step, 0), rows.length - 1), true);
  });
  // The first drawing may come before the element is on the page.
  const settle = (index) => (view.isConnected ? reveal(index) : requestAnimationFrame(() => reveal(index)));
  return {
    element: h("div.timeline", {}, axis, view),
    // The span at the top stays there, though spans may have come in above it.
    setRows(given) {
      const [top, scrolled] = [Math.floor(view.scrollTop / ROW), view.scrollTop];
      const moved = scrolled && rows[top]?.span_id ? given.findIndex((row) => row.span_id === rows[top].span_id) : -1;
      rows = given;
      end = rows.reduce((latest, row) => Math.max(latest, (row.offset_ms ?? 0) + (row.duration_ms ?? 0)), 0.001);
      parallel = parallelRows(rows);
      sheet.style.height = `${rows.length * ROW}px`;
      fill(axis, ["0", duration(end / 2), duration(end)].map((label) => h("span", {}, label)));
      if (moved >= 0) view.scrollTop = scrolled + (moved - top) * ROW;
    },
    light(lights) {
      isLit = lights;
      draw();
    },
    mark(spanId) {
      mark(spanId ? rows.findIndex((row) => row.span_id === spanId) : -1);
      draw();
    },
    // The marked span, or else the first step that is lit.
    reveal: () => settle(Math.max(chosen >= 0 ? chosen : rows.findIndex((row) => row.depth > 0 && isLit(row)), 0)),
  };
}

const afterStatus = (row) => row.detail.slice(row.status.length).trim();

// A row says whether it ran beside the sibling above it; that sibling is marked too.
function parallelRows(rows) {
  const marked = new Set();
  const lastAtDepth = [];
  rows.forEach((row, index) => {
    if (row.concurrent) marked.add(index).add(lastAtDepth[row.depth]);
    lastAtDepth[row.depth] = index;
  });
  return marked;
}
