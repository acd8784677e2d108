// A conversation as a chat, a page of turns at a time, beside the timeline of the chosen turn.

import { get } from "./api.js";
import { chatOf } from "./chat.js";
import { fill, h } from "./dom.js";
import { factList, others } from "./facts.js";
import { counted, number, when } from "./format.js";
import { inspector } from "./inspector.js";
import { badge, button, clipped, copier, link, problem, redrawn } from "./parts.js";
import { changed, current, href, remember, runUrl } from "./places.js";
import { pressRemark, remarkButton, remarkKey, remarksOf } from "./remarks.js";

const STATES = ["FAIL", "INCONCLUSIVE", "PENDING"];

export async function conversation() {
  const query = current();
  const asked = { conversation_id: query.id ?? "", tenant_id: query.tenant_id, user_id: query.user_id, run_id: query.run };
  let found;
  try {
    found = await get("inspect/conversation", { ...asked, turn: query.turn });
  } catch (error) {
    if (![404, 409].includes(error.status)) throw error;
    const all = href("/runs", { conversation_id: query.id, tenant_id: query.tenant_id });
    return { content: [problem(error), h("p", {}, link(all, "List the runs that have this conversation id"), ", and open it from one of them.")] };
  }
  const [head, turns, trouble] = [h("div.stack"), h("div.turns"), h("div.stack")];
  const looking = inspector(mark);
  const [turnName, turnLink] = [h("strong"), h("span")];
  const aside = h("aside.chosen", { "aria-label": "Chosen turn" }, h("div.heading", {}, turnName, turnLink), trouble, looking.timeline, looking.panel);
  const pageTurn = found.shown[0]?.turn;
  const isAsked = (turn) => (query.turn ? turn.turn === Number(query.turn) : turn.run_id === query.run);
  let chosen = found.shown.find(isAsked) ?? found.shown.find((turn) => turn.status === "FAIL") ?? found.shown[0];
  let inspected;
  let requests = 0;

  function mark() {
    aside.style.order = 2 * chosen.turn + 1; // on a narrow page, it follows its turn
    for (const each of turns.querySelectorAll(".turn")) {
      const isChosen = each.dataset.key === chosen.run_id;
      each.ariaCurrent = isChosen ? "true" : null;
      pressRemark(each, isChosen && inspected?.verdict.run_id === chosen.run_id ? looking.remark() : undefined);
    }
  }

  // Without `wanted`, it only brings the chosen turn up to date.
  async function inspect(wanted) {
    const request = wanted ? ++requests : requests;
    const isShown = inspected?.verdict.run_id === chosen.run_id;
    if (!wanted && !isShown) return;
    mark();
    const answer = wanted && isShown ? inspected : await get("inspect", { run_id: chosen.run_id, unless: isShown ? inspected.stamp : null });
    if (request !== requests || !answer) return;
    inspected = answer;
    fill(trouble);
    fill(turnName, `Turn ${number(chosen.turn)}`);
    fill(turnLink, link(runUrl(chosen.run_id), "Open its run, to review it"));
    looking.update(answer, wanted);
  }

  async function choose(turn, wanted = {}) {
    chosen = turn;
    remember({ run: turn.run_id, turn: null, finding: wanted.finding, at: wanted.at, span: wanted.span });
    await inspect(wanted).catch((error) => fill(trouble, problem(error)));
    if (getComputedStyle(aside).position !== "sticky") (looking.panel.hidden ? aside : looking.panel).scrollIntoView({ block: "nearest" });
  }

  function drawTurn(turn) {
    const chooseRemark = (remark) => choose(turn, { finding: remark.code, at: remark.span_ids[0], key: remarkKey(remark) });
    const name = `Turn ${number(turn.turn)}`;
    const title = h("h2", {}, button(name, () => choose(turn), { class: "small", title: "Show its timeline" }), badge(turn.status));
    return h(
      "section.card.turn",
      { "aria-label": name, "data-key": turn.run_id, style: { order: 2 * turn.turn } },
      h("header", {}, title, h("div.tools.muted", {}, when(turn.started_at), link(runUrl(turn.run_id), "Run"))),
      chatOf({ ...turn, remarks: remarksOf(turn) }, (span) => choose(turn, { span }), (remark) => remarkButton(remark, chooseRemark)),
    );
  }

  const redraws = [
    redrawn(head, () => ({ ...found, shown: null, stamp: null }), summary),
    redrawn(turns, () => [found.shown, found.turns.length], () => [pages(found, 0), found.shown.map(drawTurn), pages(found, 1e6)]),
  ];
  async function draw() {
    chosen = found.shown.find((turn) => turn.run_id === chosen.run_id) ?? found.shown[0];
    for (const redraw of redraws) await redraw();
    mark();
  }
  await draw();
  await inspect(query);
  if (chosen !== found.shown[0]) {
    // The frame scrolls a new page to its top. Back then returns to where the reader was.
    requestAnimationFrame(() => scrollY === 0 && turns.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" }));
  }

  async function refresh() {
    const answer = await get("inspect/conversation", { ...asked, turn: pageTurn, unless: found.stamp });
    if (!answer) return;
    found = answer;
    const before = chosen.run_id;
    await draw();
    await inspect(chosen.run_id === before ? undefined : {});
  }
  return { title: () => `${found.status} conversation ${found.conversation_id}`, content: [head, h("div.conversation", {}, turns, aside)], refresh };
}

const turnUrl = (run) => changed({ run, turn: null, finding: null, at: null, span: null });

function pages({ turns, shown }, order) {
  if (shown.length === turns.length || !shown.length) return null;
  const [first, last] = [shown[0].turn, shown.at(-1).turn];
  const to = (label, turn) => h("a.button", { href: turnUrl(turns[turn - 1].run_id) }, label);
  return h(
    "nav.turn-pages",
    { "aria-label": "Pages of turns", style: { order } },
    h("span.muted", {}, `Turns ${number(first)} to ${number(last)} of ${number(turns.length)}`),
    first > 1 && [to("First", 1), to("Earlier", first - 1)],
    last < turns.length && [to("Later", last + 1), to("Last", turns.length)],
  );
}

function summary({ conversation_id, tenant_id, user_id, agents, status, turns }) {
  const facts = {
    Agent: agents.length > 0 && agents.map((agent, index) => [index > 0 && ", ", others("agent", agent)]),
    Tenant: others("tenant_id", tenant_id),
    User: others("user_id", user_id),
    Length: link(href("/runs", { conversation_id, tenant_id }), counted(turns.length, "turn")),
  };
  const ofState = (state) => {
    const links = turns.flatMap((turn, index) => (turn.status === state ? h("a", { href: turnUrl(turn.run_id) }, `turn ${number(index + 1)}`) : []));
    return links.length > 0 && h("div.jumps", { role: "group", "aria-label": `${state} turns` }, badge(state), links);
  };
  return h(
    "section.card.summary.whole",
    { "aria-label": "Verdict" },
    h("div.heading", {}, h("h1", {}, badge(status), clipped(`Conversation ${conversation_id}`)), h("div.tools", {}, copier(conversation_id, "Copy id"))),
    factList(facts),
    STATES.map(ofState),
  );
}
