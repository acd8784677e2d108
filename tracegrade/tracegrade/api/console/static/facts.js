// The labelled values at the head of a run or a conversation.

import { h } from "./dom.js";
import { link } from "./parts.js";
import { href } from "./places.js";

export const others = (name, value) => value && link(href("/runs", { [name]: value }), value);

export function factList(facts) {
  const fact = ([label, value]) => value && h("div", {}, h("dt", {}, label), h("dd.clipped", {}, value));
  return h("dl.facts", {}, Object.entries(facts).map(fact));
}
