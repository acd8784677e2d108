// What is long stays folded until it is asked for. An open <details> stays open over a live redraw.

import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { muted, problem } from "./parts.js";

const LONGEST = 1200;
const MOST_LINES = 14;

// `draw` is called when it is first opened, and may be asynchronous.
export function fold(summary, draw) {
  const body = h("div.folded");
  let isDrawn = false;
  const ontoggle = async ({ target }) => {
    if (isDrawn || !target.open) return;
    isDrawn = true;
    try {
      fill(body, await draw());
    } catch (error) {
      isDrawn = false;
      fill(body, problem(error));
    }
  };
  return h("details.fold", { ontoggle }, h("summary", {}, summary), body);
}

// A long text is cut around what a finding quotes.
export function longText(text, quoted) {
  const pattern = quoted.length && new RegExp(`(${[...quoted].sort((a, b) => b.length - a.length).map(literally).join("|")})`, "i");
  const marked = (part) => (pattern ? part.split(pattern).map((piece, index) => (index % 2 ? h("mark", {}, piece) : piece)) : part);
  if (text.length <= LONGEST && text.split("\n").length <= 2 * MOST_LINES) return marked(text);
  const at = pattern ? text.search(pattern) : -1;
  const from = Math.max(at - LONGEST / 3, 0);
  const part = text.slice(from, from + LONGEST);
  const preview = at < 0 ? part.split("\n", MOST_LINES).join("\n") : part;
  return [
    h("span.preview", {}, from > 0 && muted("… "), marked(preview), muted(" …")),
    fold(`Show all ${number(text.length)} characters`, () => marked(text)),
  ];
}

const literally = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
