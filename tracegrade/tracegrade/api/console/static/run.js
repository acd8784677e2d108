import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { REASONS } from "./effects.js";
import { entryList, exhibit } from "./exhibits.js";
import { counted, duration, number, utc, when, words } from "./format.js";
import { badge, button, card, clipped, copier, empty, link, mono, muted, problem, redrawn, table } from "./parts.js";
import { blastUrl, current, href, remember } from "./places.js";
import { opinions } from "./review.js";
import { timeline } from "./timeline.js";

const MOST_REMARKS = 200;
const SETTLE_MS = 80;

export async function run(caller) {
  const { id } = current();
  const body = h("div.stack");
  let latest;
  let review; // made once, so that a redraw keeps what was typed into it
  const load = async () => (latest = await get("inspect", { run_id: id ?? "" }));
  const redraw = redrawn(body, load, (found) => page(found, (review ??= opinions(found.verdict.run_id, caller))));
  await redraw();
  // Only a run with gaps is still waiting for something.
  const refresh = async () => {
    const { verdict, status } = latest;
    if (status === "PENDING" || verdict.gaps.length) await redraw();
  };
  return { title: `${latest.status} ${latest.verdict.run_id}`, content: body, refresh };
}

function page({ status, settles_at, verdict, tree, spans_expired, history, conversation }, review) {
  const remarks = [
    ...verdict.findings.map((finding) => ({ ...finding, kind: finding.waiver ? "waived" : finding.severity })),
    ...verdict.gaps.map((gap) => ({ ...gap, kind: "gap" })),
    ...verdict.suspected.map((finding) => ({ ...finding, kind: "suspected" })),
    ...verdict.tried.filter((rule) => rule.result === "undecided").map((rule) => ({ ...rule, kind: "tried" })),
  ];
  const panel = h("section.card.panel", { "aria-label": "Detail" });
  const spans = timeline(tree, (row) => select(chosen, row));
  const buttons = remarks.slice(0, MOST_REMARKS).map((remark) => {
    const label = [h("span.inline", {}, badge(remark.kind), mono(remark.code)), h("span.message", {}, withCode(remark.message))];
    return button(label, () => select(remark));
  });
  let chosen;
  let selections = 0;

  async function select(remark, row) {
    const selection = ++selections;
    const lit = new Set(remark?.span_ids);
    const isHoleOf = (each) => each.status === remark?.code || (!each.status && /(root|parent)_missing/.test(remark?.code));
    if (!row || selection === 1 || row.span_id) {
      spans.show((each) => lit.has(each.span_id) || (each.kind === "missing" && isHoleOf(each)), row?.span_id);
    }
    chosen = remark;
    buttons.forEach((each, index) => each.setAttribute("aria-pressed", String(remarks[index] === remark)));
    if (selection > 1) remember({ finding: remark?.code, at: remark?.span_ids[0], span: row?.span_id || null });
    panel.setAttribute("aria-busy", "true");
    await new Promise((resolve) => setTimeout(resolve, selection > 1 && row ? SETTLE_MS : 0)); // while an arrow key is held
    if (selection !== selections) return;
    const back = remark && button("Back to the proof", () => select(remark), { class: "small" });
    const shown = await (row ? spanDetail(verdict, row, back) : proof(verdict, remark, tree.length > 0));
    if (selection !== selections) return;
    fill(panel, shown);
    panel.removeAttribute("aria-busy");
  }

  const query = current();
  const named = remarks.filter((remark) => remark.code === query.finding);
  const first = named.find((remark) => remark.span_ids[0] === query.at) ?? named[0] ?? remarks[0];
  const row = tree.find((each) => each.span_id === query.span) ?? (first ? undefined : tree[0]);
  select(first, row);

  const arrived = tree.filter((each) => each.kind !== "missing");
  const lost = spans_expired ? "Its spans have expired. The verdict is final." : "Its spans cannot be shown.";
  const unlisted = remarks.length > MOST_REMARKS && empty(`${number(remarks.length - MOST_REMARKS)} more are in the API and in SQL.`);
  return [
    summary(status, verdict, conversation),
    settles_at && h("p.notice", {}, `Waiting for what the gaps below name. If it has not come by ${utc(settles_at)} UTC, the run is INCONCLUSIVE.`),
    h(
      "div.inspection",
      {},
      h(
        "div.stack",
        {},
        remarks.length > 0 && card("Findings and gaps", h("div.remarks", {}, buttons, unlisted)),
        (tree.length > 0 || first) && panel,
        review,
      ),
      h(
        "div.stack.beside",
        {},
        card("Timeline", tree.length ? spans.element : empty(lost), muted(counted(arrived.length, "span"))),
        card("Verdict history", pastVerdicts(history)),
      ),
    ),
  ];
}

const withCode = (message) => message.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

function placeIn({ conversation_id, tenant_id, status, turn, turns }) {
  const all = link(href("/runs", { conversation_id, tenant_id }), clipped(conversation_id));
  return h("span.inline", {}, badge(status), all, muted(`turn ${number(turn)} of ${number(turns)}`));
}

function summary(status, verdict, conversation) {
  const { versions, usage, policy } = verdict;
  const others = (name, value) => value && link(href("/runs", { [name]: value }), value);
  const loose = [...new Set(verdict.unreconciled.map((end) => REASONS[end.reason]))].join(", ");
  const facts = {
    Agent: others("agent", verdict.agent),
    Version: versions.agent && link(href("/runs", { agent: verdict.agent, agent_version: versions.agent }), versions.agent),
    Tenant: others("tenant_id", verdict.tenant_id),
    User: others("user_id", verdict.user_id),
    Conversation: conversation ? placeIn(conversation) : others("conversation_id", verdict.conversation_id),
    Task: others("task_id", verdict.task_id),
    Claims: verdict.outcome && words(verdict.outcome),
    "Began, UTC": Number(verdict.started_ns) > 0 && utc(verdict.started_ns / 1e6),
    Took: duration(verdict.duration_ms),
    Model: versions.model,
    Tokens: usage.input_tokens !== null && usage.output_tokens !== null && number(usage.input_tokens + usage.output_tokens),
    Evidence: verdict.assurance,
    Policy: policy ? `${policy.name} ${policy.version}` : "none",
    "Left open": loose && link(href("/unreconciled", { any_id: verdict.run_id }), loose),
  };
  const fact = ([label, value]) => value && h("div", {}, h("dt", {}, label), h("dd.clipped", {}, value));
  const dimension = ([name, { verdict: result, score }]) =>
    h("li", { title: score !== null && `${Math.floor(100 * score)}% of its decided checks passed` }, words(name), badge(result, result === "NOT_APPLICABLE" ? "n/a" : result));
  return h(
    "section.card.summary",
    { "aria-label": "Verdict" },
    h(
      "div.heading",
      {},
      h("h1", {}, badge(status), verdict.request ? clipped(verdict.request) : muted("The request was not captured")),
      h("div.tools", {}, h("span.mono.muted.clipped", {}, verdict.run_id), copier(verdict.run_id, "Copy id")),
    ),
    h("dl.facts", {}, Object.entries(facts).map(fact)),
    h("ul.dimensions", { "aria-label": "Dimensions" }, Object.entries(verdict.dimensions).map(dimension)),
  );
}

async function proof(verdict, remark, hasSpans) {
  if (!remark) return null;
  const { kind, code, message, span_ids, waiver } = remark;
  const asked = { run_id: verdict.run_id, code, span_id: span_ids[0] };
  const side = (found) => h("div.exhibits", {}, found.map((each) => exhibit(each, verdict.run_id)));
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
    !["gap", "tried"].includes(kind) && hasSpans && asked.span_id && (await get("inspect/proof", asked).then(side, problem)),
  ];
}

async function spanDetail(verdict, row, back) {
  const head = h("header", {}, h("h2.inline", {}, h("span.kind", {}, row.kind), clipped(row.name)), back);
  if (row.kind === "missing") return [head, h("p", {}, row.detail || `Other spans name ${row.span_id} as their parent, and it has not arrived.`)];
  const draw = ({ entries, raw }) => [
    entryList(entries),
    h("details", {}, h("summary", {}, "Raw span ", mono(row.span_id)), h("div.snippet", {}, h("pre", {}, raw), copier(raw))),
  ];
  return [head, await get("inspect/span", { run_id: verdict.run_id, span_id: row.span_id }).then(draw, problem)];
}

function pastVerdicts(history) {
  const columns = [
    ["Published, UTC", (entry) => when(entry.published_at)],
    ["Verdict", (entry) => h("span.inline", {}, badge(entry.verdict), entry.current && muted("current"))],
    ["Codes", (entry) => mono(clipped(entry.codes.join(", "))), "wide"],
    ["Policy", ({ policy }) => policy && h("span", { title: policy.digest }, `${policy.name} ${policy.version}`)],
  ];
  return table(columns, history.toReversed(), "No verdict has been published yet.");
}
