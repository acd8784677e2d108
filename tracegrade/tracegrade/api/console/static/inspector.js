// A run's timeline, and the detail of what is chosen in it: a finding's proof, or one span. The choice outlives a redraw.

import { get } from "./api.js";
import { noSpans } from "./chat.js";
import { fill, h } from "./dom.js";
import { entryList, exhibit } from "./exhibits.js";
import { counted, utc, words } from "./format.js";
import { badge, button, card, clipped, copier, empty, mono, muted, problem, redrawn } from "./parts.js";
import { blastUrl, remember } from "./places.js";
import { remarkKey, remarksOf, withCode } from "./remarks.js";
import { timeline } from "./timeline.js";

const SETTLE_MS = 80;

// `onChoice` is told of the chosen finding or gap, or of none.
export function inspector(onChoice) {
  const panel = h("section.card.panel", { "aria-label": "Detail", hidden: true });
  const spans = timeline((row, isByKey) => choose(chosen.remark, row, isByKey));
  const [count, lost] = [muted(), empty()];
  const timelineCard = card("Timeline", [spans.element, lost], count);
  let found;
  let chosen = {};
  let detail;

  const redraw = redrawn(panel, () => detail, (shown) => (shown.row ? spanDetail(shown, back) : proof(shown, jump)));
  const back = () => choose(chosen.remark);
  const rowOf = (spanId) => spanId && found.tree.find((row) => row.span_id === spanId);

  function jump(spanId) {
    spans.mark(spanId);
    spans.reveal();
    spans.element.querySelector("[role=tree]").focus({ preventScroll: true });
    timelineCard.scrollIntoView({ block: "nearest" });
  }

  function ask({ remark, row }) {
    const { run_id } = found.verdict;
    if (row) return row.kind === "missing" ? null : get("inspect/span", { run_id, span_id: row.span_id });
    const hasProof = !["gap", "tried"].includes(remark.kind) && found.tree.length > 0 && remark.span_ids[0];
    return hasProof ? get("inspect/proof", { run_id, code: remark.code, span_id: remark.span_ids[0] }) : [];
  }

  async function show(remark, row, wait = 0) {
    const mine = (chosen = { remark, row });
    const lit = new Set(remark?.span_ids);
    const isHoleOf = (each) => each.status === remark?.code || (!each.status && /(root|parent)_missing/.test(remark?.code));
    spans.light((each) => lit.has(each.span_id) || (each.kind === "missing" && isHoleOf(each)));
    if (!row || row.span_id) spans.mark(row?.span_id);
    onChoice(remark);
    panel.hidden = !remark && !row;
    if (panel.hidden) return;
    panel.ariaBusy = "true";
    await new Promise((resolve) => setTimeout(resolve, wait));
    if (mine !== chosen) return;
    const loaded = await Promise.resolve(ask(mine)).then((answer) => ({ answer }), ({ message }) => ({ error: { message } }));
    if (mine !== chosen) return;
    detail = { ...mine, ...loaded, runId: found.verdict.run_id };
    await redraw();
    panel.ariaBusy = null;
  }

  async function choose(remark, row, isByKey) {
    remember({ finding: remark?.code, at: remark?.span_ids[0], span: row?.span_id || null });
    const shown = show(remark, row, isByKey ? SETTLE_MS : 0); // an arrow key may be held
    spans.reveal();
    await shown;
    const { top } = panel.getBoundingClientRect();
    if (!isByKey && !panel.hidden && (top < 0 || top > innerHeight - 80)) panel.scrollIntoView({ block: "nearest" });
  }

  // `wanted` names a finding and a span as the URL does. Without it, the choice stays as it is.
  function update(inspection, wanted) {
    found = inspection;
    spans.setRows(found.tree);
    spans.element.hidden = !(lost.hidden = found.tree.length > 0);
    fill(lost, noSpans(found.spans_expired));
    fill(count, counted(found.tree.filter((row) => row.kind !== "missing").length, "span"));
    const before = wanted ? {} : chosen;
    const { finding, at, span } = wanted ?? { finding: before.remark?.code, at: before.remark?.span_ids[0], span: before.row?.span_id };
    const remarks = remarksOf(found.verdict);
    const named = remarks.filter((each) => each.code === finding);
    const same = named.find((each) => remarkKey(each) === (wanted?.key ?? remarkKey(before.remark)));
    const remark = same ?? named.find((each) => each.span_ids[0] === at) ?? named[0] ?? remarks[0];
    const row = rowOf(span) || undefined;
    show(remark, row);
    if (wanted) spans.reveal();
  }

  return {
    panel,
    timeline: timelineCard,
    update,
    remark: () => chosen.remark,
    chooseRemark: (remark) => choose(remark),
    chooseSpan: (spanId) => choose(chosen.remark, rowOf(spanId)),
  };
}

function proof({ remark, runId, answer, error }, jump) {
  const { kind, code, message, waiver } = remark;
  const radius = h("a.button.strong", { href: blastUrl(code) }, "Who else has this?");
  const caveats = {
    gap: `It leaves undecided: ${remark.dimensions?.map(words).join(", ")}.`,
    suspected: "A missing span could excuse this, so it fails nothing.",
    tried: "This rule is only tried, and could not be decided. That leaves nothing open.",
  };
  return [
    h("header", {}, h("h2.inline", {}, badge(kind), mono(code)), kind !== "tried" && radius),
    h("p", {}, withCode(message)),
    caveats[kind] && h("p.muted", {}, caveats[kind]),
    waiver && h("p.notice", {}, `Waived by ${waiver.owner} until ${utc(waiver.expires)} UTC: ${waiver.reason}`),
    error ? problem(error) : answer.length > 0 && h("div.exhibits", {}, answer.map((each) => exhibit(each, runId, jump))),
  ];
}

function spanDetail({ remark, row, answer, error }, back) {
  const title = h("h2.inline", {}, h("span.kind", {}, row.kind === "decision" ? "model" : row.kind), clipped(row.name));
  const head = h("header", {}, title, button(remark ? "Back to the proof" : "Close", back, { class: "small" }));
  if (error) return [head, problem(error)];
  if (!answer) return [head, h("p", {}, row.detail || `Other spans name ${row.span_id} as their parent, and it has not arrived.`)];
  const raw = h("div.snippet", {}, h("pre", {}, answer.raw), copier(answer.raw));
  return [head, entryList(answer.entries), h("details", {}, h("summary", {}, "Raw span ", mono(row.span_id)), raw)];
}
