// Messages, drawn alike for every framework: in a chat, in a span's detail and in a proof.

import { h } from "./dom.js";
import { counted, words } from "./format.js";
import { button, clipped, muted } from "./parts.js";
import { fold, longText } from "./folds.js";

const ROLES = { user: "User", agent: "Agent", system: "System", tool: "Tool", approval: "Approval", handoff: "Handoff", input: "Input", error: "Error" };
const TONES = { ok: "idle", granted: "good", paused: "open", unclear: "open", requested: "open" };
const SIGNS = { idle: "✓", good: "✓", open: "…", bad: "✕" };
const STATUSES = { requested: "requested, no span", paused: "paused for a person", unclear: "answer not known" };
const SPOKEN = ["user", "agent", "system"];
const LATEST = 4;

// `choose` makes its heading a button. `quoted` are the texts to mark.
export function message({ role, name, status, arguments: values, text, notes, within }, { choose, quoted = [] } = {}) {
  const tone = TONES[status] ?? "bad";
  const who = [h("span.role", {}, ROLES[role]), name && h("span.mono.clipped", { title: name }, name)];
  const row = (label, value, kind) => h("div", {}, h("dt", { class: kind }, label), h("dd", {}, longText(value, quoted)));
  const isResult = role === "tool" && text;
  return h(
    `article.said.${role}`,
    { class: [within && "within", !SPOKEN.includes(role) && "step"].filter(Boolean).map((each) => `is-${each}`).join(" ") },
    h(
      "header",
      {},
      choose ? button(who, choose, { class: "who", title: "Show its span" }) : h("span.who", {}, who),
      within && clipped(`in ${within}`),
      status && h(`span.badge.${tone}`, {}, h("span", { "aria-hidden": "true" }, SIGNS[tone]), clipped(STATUSES[status] ?? words(status))),
    ),
    (values.length > 0 || isResult) && h("dl.values", {}, values.map((each) => row(each.name, each.text, "mono")), isResult && row("Result", text, "result")),
    text && !isResult && h("div.words", {}, longText(text, quoted)),
    notes.length > 0 && h("p.lacking", {}, notes.join(" ")),
  );
}

// A model call repeats the history, so only its end is open, and whatever a finding quotes.
export function messageList(messages, quoted = []) {
  const quotes = (each) => quoted.some((text) => JSON.stringify(each).toLowerCase().includes(text.toLowerCase()));
  const drawn = (some) => some.map((each) => message(each, { quoted }));
  const firstQuoted = messages.findIndex(quotes);
  const from = messages.length > LATEST + 1 ? Math.min(messages.length - LATEST, firstQuoted < 0 ? Infinity : firstQuoted) : 0;
  const earlier = from > 0 && fold(muted(counted(from, "earlier message")), () => drawn(messages.slice(0, from)));
  return h("div.chat", {}, earlier, drawn(messages.slice(from)));
}
