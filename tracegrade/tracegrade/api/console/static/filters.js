// The controls that choose runs. Their names are the API's.

import { h, toast } from "./dom.js";
import { utc, words } from "./format.js";
import { button } from "./parts.js";
import { changed, current, go } from "./places.js";

const RANGES = { "15m": "15 minutes", "1h": "hour", "6h": "6 hours", "24h": "24 hours", "7d": "7 days", "30d": "30 days" };
const LABELS = {
  code: "Finding or gap",
  agent: "Agent",
  agent_version: "Version",
  tenant_id: "Tenant",
  user_id: "User",
  conversation_id: "Conversation",
  task_id: "Task",
  suspected: "Suspected of",
  any_id: "Id",
  outcome: "Outcome",
  waived: "Waived finding",
  tried: "Tried rule",
  tried_result: "Tried rule's result",
};
const CHOICES = {
  outcome: ["completed", "handed_off", "abstained", "failed", "suspended"],
  tried_result: ["fired", "undecided", "held", "not_applied"],
};
export const FILTERS = Object.keys(LABELS);

// The URL's filters, for the API and for links that keep them.
export function chosen(usualRange = "all") {
  const query = current();
  const names = [...FILTERS, "status", "until"].filter((name) => name in query);
  const since = query.since ?? (query.until ? "all" : usualRange);
  return { ...Object.fromEntries(names.map((name) => [name, query[name]])), since: since === "all" ? null : since };
}

export function rangePicker(usualRange = "all") {
  const { since, until } = chosen(usualRange);
  const isCustom = Boolean(until || (since && !(since in RANGES)));
  const field = (name, label, value) => {
    const shown = /^\d{4}-/.test(value) && !Number.isNaN(Date.parse(value)) && utc(value).replace(" ", "T");
    return h("label.inline", {}, h("span.muted", {}, label), h("input", { type: "datetime-local", step: 1, name, "aria-label": `${label}, UTC`, value: shown }));
  };
  const apply = (event) => {
    event.preventDefault();
    const [from, to] = [...new FormData(custom).values()].map((value) => (value ? `${value}Z` : null));
    if (from && to && Date.parse(from) >= Date.parse(to)) toast("The start must lie before the end.");
    else go(changed({ since: from ?? "all", until: to }));
  };
  const fields = [field("since", "From", since), field("until", "Until", until), "UTC"];
  const custom = h("form.inline.between", { hidden: !isCustom, onsubmit: apply }, fields, h("button", {}, "Apply"));
  const pick = ({ target }) => {
    custom.hidden = target.value !== "custom";
    if (custom.hidden) go(changed({ since: target.value, until: null }));
  };
  const options = [...Object.entries(RANGES).map(([value, label]) => [value, `Last ${label}`]), ["all", "All time"]];
  const select = h("select", { id: "range", "aria-label": "Time range", onchange: pick });
  select.append(...[...options, ["custom", "Between…"]].map(([value, label]) => h("option", { value }, label)));
  select.value = isCustom ? "custom" : (since ?? "all");
  return [select, custom];
}

export function filterBar({ fixed = [], before } = {}) {
  const query = current();
  const names = FILTERS.filter((name) => !fixed.includes(name));
  const chip = (name) =>
    h(
      "span.chip",
      {},
      h("span.muted", {}, LABELS[name]),
      h("span.clipped", {}, (name in CHOICES ? words(query[name]) : query[name]) || "none"),
      button("×", () => go(changed({ [name]: null })), { "aria-label": `Remove the filter ${LABELS[name]}` }),
    );
  const typed = h("input", { id: "filter", "aria-label": "Filter value", placeholder: "is…", required: true });
  let value = typed;
  const offer = () => {
    const options = CHOICES[kind.value]?.map((each) => h("option", { value: each }, words(each)));
    const next = options ? h("select", { "aria-label": "Filter value" }, options) : typed;
    value.replaceWith(next);
    value = next;
  };
  const kind = h("select", { "aria-label": "Filter by", onchange: offer }, names.map((each) => h("option", { value: each }, LABELS[each])));
  const add = (event) => {
    event.preventDefault();
    go(changed({ [kind.value]: value.value.trim() }));
  };
  const form = h("form.inline", { onsubmit: add }, kind, value, h("button", {}, "Filter"));
  return h("div.filters", {}, before, form, names.filter((name) => name in query).map(chip));
}
