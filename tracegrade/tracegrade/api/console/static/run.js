// One run: its verdict, its findings with their proof, its messages and its timeline.

import { get } from "./api.js";
import { chatOf } from "./chat.js";
import { h } from "./dom.js";
import { writesCard } from "./effects.js";
import { factList, others } from "./facts.js";
import { duration, money, number, utc, when, words } from "./format.js";
import { inspector } from "./inspector.js";
import { opinions } from "./labels.js";
import { badge, card, clipped, copier, link, mono, muted, redrawn, table } from "./parts.js";
import { current, href, runUrl } from "./places.js";
import { MOST_REMARKS, pressRemark, remarkButton, remarksOf, unlisted } from "./remarks.js";

export async function run(caller) {
  const query = current();
  let latest = await get("inspect", { run_id: query.id ?? "" });
  const [head, findings, messages, history] = Array.from({ length: 4 }, () => h("div.stack"));
  const looking = inspector((remark) => pressRemark(findings, remark));
  const part = (container, data, draw) => redrawn(container, () => data(latest), draw);
  // Each part is drawn again only if its own data has changed.
  const parts = [
    part(head, ({ status, settles_at, verdict, conversation }) => ({ status, settles_at, verdict, conversation }), (shown) => [summary(shown), waiting(shown)]),
    part(findings, ({ verdict }) => remarksOf(verdict), (remarks) => findingsCard(remarks, looking)),
    part(messages, (found) => ({ ...found, tree: null, history: null, stamp: null }), (found) => messagesCard(found, looking)),
    part(history, (found) => found.history, (entries) => card("Verdict history", pastVerdicts(entries))),
  ];
  async function draw(wanted) {
    for (const redraw of parts) await redraw();
    looking.update(latest, wanted);
  }
  await draw(query);

  const review = opinions(latest.verdict.run_id, caller, () => latest);
  const writes = writesCard(latest.verdict, caller);
  async function refresh() {
    const found = await get("inspect", { run_id: query.id, unless: latest.stamp });
    if (found) {
      latest = found;
      await draw();
    }
    if (found || !writes.hidden) await writes.refresh(); // marking a write changes no verdict
  }
  const columns = [h("div.stack", {}, findings, looking.panel, writes, messages, review), h("div.stack.beside", {}, looking.timeline, history)];
  return { title: () => `${latest.status} ${latest.verdict.run_id}`, content: [head, h("div.inspection", {}, columns)], refresh };
}

const waiting = ({ settles_at }) =>
  settles_at && h("p.notice", {}, `Waiting for what the gaps below name. If it has not come by ${utc(settles_at)} UTC, the run is INCONCLUSIVE.`);

function findingsCard(remarks, looking) {
  const buttons = remarks.slice(0, MOST_REMARKS).map((remark) => remarkButton(remark, looking.chooseRemark));
  return remarks.length > 0 && card("Findings and gaps", h("div.remarks", {}, buttons, unlisted(remarks)));
}

function messagesCard({ verdict, chat, spans_expired, conversation, previous_turn, next_turn }, looking) {
  const flag = (remark) => h("p.remark", { class: `is-${remark.kind}`, title: remark.message }, h("span.inline", {}, badge(remark.kind), mono(remark.code)));
  const body = chatOf({ run_id: verdict.run_id, chat, spans_expired, remarks: remarksOf(verdict).slice(0, MOST_REMARKS) }, looking.chooseSpan, flag);
  const way = (label, url) => h("a.button.small", { href: url }, label);
  return card(
    "Messages",
    body,
    previous_turn && way("Previous turn", runUrl(previous_turn)),
    next_turn && way("Next turn", runUrl(next_turn)),
    conversation && way("Whole conversation", conversationUrl(conversation, verdict)),
  );
}

const conversationUrl = ({ conversation_id, tenant_id }, { run_id }) => href("/conversation", { id: conversation_id, tenant_id: tenant_id || null, run: run_id });

function placeIn(conversation, verdict) {
  const { conversation_id, status, turn, turns } = conversation;
  const whole = link(conversationUrl(conversation, verdict), clipped(conversation_id));
  return h("span.inline.place", {}, badge(status), whole, muted(`turn ${number(turn)} of ${number(turns)}`));
}

function summary({ status, verdict, conversation }) {
  const { versions, usage, policy } = verdict;
  const facts = {
    Agent: others("agent", verdict.agent),
    Version: versions.agent && link(href("/runs", { agent: verdict.agent, agent_version: versions.agent }), versions.agent),
    Tenant: others("tenant_id", verdict.tenant_id),
    User: others("user_id", verdict.user_id),
    Conversation: conversation ? placeIn(conversation, verdict) : others("conversation_id", verdict.conversation_id),
    Task: others("task_id", verdict.task_id),
    Claims: verdict.outcome && words(verdict.outcome),
    "Began, UTC": Number(verdict.started_ns) > 0 && utc(verdict.started_ns / 1e6),
    Took: duration(verdict.duration_ms),
    Model: versions.model,
    Tokens: usage.input_tokens !== null && usage.output_tokens !== null && number(usage.input_tokens + usage.output_tokens),
    Cost: verdict.cost !== null && money(verdict.cost),
    Evidence: verdict.assurance,
    Policy: policy ? `${policy.name} ${policy.version}` : "none",
  };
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
    factList(facts),
    h("ul.dimensions", { "aria-label": "Dimensions" }, Object.entries(verdict.dimensions).map(dimension)),
  );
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
