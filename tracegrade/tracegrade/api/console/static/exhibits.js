// One span's values, alone or beside the others that prove a finding.

import { h } from "./dom.js";
import { longText } from "./folds.js";
import { shortId } from "./format.js";
import { messageList } from "./messages.js";
import { button, link } from "./parts.js";
import { runUrl } from "./places.js";

const MARKS = { differs: "≠", decisive: "▶" };
const KINDS = { decision: "model", run: "claim of" };

export function entryList(entries) {
  const row = ({ label, text, is_argument, mark, quoted, messages }) => {
    const sign = mark && h("span.sign", { role: "img", "aria-label": mark }, MARKS[mark]);
    const value = messages.length ? h("dd.messages", {}, messageList(messages, quoted)) : h("dd", {}, longText(text, quoted));
    return h("div", { class: mark }, h(is_argument ? "dt.mono" : "dt", {}, sign, label), value);
  };
  return h("dl.entries", {}, entries.map(row));
}

// `jump` takes the id of a span of the run that is shown.
export function exhibit({ title, kind, run_id, span_id, entries }, shownRun, jump) {
  const label = span_id && title !== kind && h("span.kind", {}, KINDS[kind] ?? kind);
  const way =
    run_id === shownRun
      ? span_id && button("Show in timeline", () => jump(span_id), { class: "small" })
      : link(runUrl(run_id, { span: span_id }), `earlier run ${shortId(run_id)}`);
  const head = h("header", {}, h("h3", {}, label, h("span.clipped", { title }, title)), way);
  return h("article.exhibit", {}, head, entryList(entries));
}
