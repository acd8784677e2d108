// Single keys that act on the page, and the line that tells of them.

import { h } from "./dom.js";

const actionsOf = new WeakMap();

addEventListener("keydown", (event) => {
  const legend = document.querySelector("main:not([aria-busy]) .shortcuts");
  if (!legend || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input, textarea, select:not([data-shortcuts])")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const { act, repeats } = actionsOf.get(legend).find(({ key }) => key === event.key.toLowerCase()) ?? {};
  if (!act || (event.repeat && !repeats)) return;
  event.preventDefault();
  act();
});

// Each is {key, does, act}. They work while the line is on the page. One with no `act` is the browser's own.
export function shortcuts(actions) {
  const legend = h("p.shortcuts", {}, actions.map(({ key, does }) => h("span", {}, h("kbd", {}, key), " ", does)));
  actionsOf.set(legend, actions);
  return legend;
}
