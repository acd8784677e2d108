// A run's findings and gaps, as one list.

import { h } from "./dom.js";
import { number } from "./format.js";
import { badge, button, empty, mono } from "./parts.js";

export const MOST_REMARKS = 200;

export const remarksOf = ({ findings, gaps, suspected, tried }) => [
  ...findings.map((finding) => ({ ...finding, kind: finding.waiver ? "waived" : finding.severity })),
  ...gaps.map((gap) => ({ ...gap, kind: "gap" })),
  ...suspected.map((finding) => ({ ...finding, kind: "suspected" })),
  ...tried.filter((rule) => rule.result === "undecided").map((rule) => ({ ...rule, kind: "tried" })),
];

// The same for a remark before and after a redraw.
export const remarkKey = (remark) => remark && JSON.stringify([remark.kind, remark.code, remark.span_ids, remark.message]);
export const withCode = (message) => message.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));
export const unlisted = (remarks) => remarks.length > MOST_REMARKS && empty(`${number(remarks.length - MOST_REMARKS)} more findings and gaps are in the API and in SQL.`);

export function remarkButton(remark, choose) {
  const label = [h("span.inline", {}, badge(remark.kind), mono(remark.code)), h("span.message", {}, withCode(remark.message))];
  return button(label, () => choose(remark), { class: `remark is-${remark.kind}`, "data-remark": remarkKey(remark) });
}

export function pressRemark(container, remark) {
  const key = remarkKey(remark);
  for (const each of container.querySelectorAll("button[data-remark]")) each.ariaPressed = String(each.dataset.remark === key);
}
