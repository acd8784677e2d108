// What a person has done on a page that its URL does not hold: typed text, open folds, scroll positions and the focus.
// It is carried over a live redraw, and comes back with the Back button.

const edited = new WeakSet();
const FIELDS = "input:not([type=password], [type=file]), textarea, form select";

addEventListener("input", ({ target }) => edited.add(target), true);
addEventListener("toggle", ({ target }) => edited.add(target), true);
for (const kind of ["submit", "reset"]) {
  addEventListener(kind, ({ target }) => [...target.elements].forEach((field) => edited.delete(field)), true);
}

// For a form that goes away once it is accepted. Until then, what was typed in it is kept.
export const keepTyped = (form) => [...form.elements].forEach((field) => edited.add(field));

const isChoice = (field) => ["checkbox", "radio"].includes(field.type);

// It is the same for an element and for the one that a redraw puts in its place.
function keyOf(element) {
  if (element.id) return element.id;
  const around = ["[data-key]", "section[aria-label]"].map((kind) => element.closest(kind));
  const title = element.matches("details") ? element.querySelector("summary") : element.matches("button") && element;
  const names = ["name", "aria-label", "href"].map((name) => element.getAttribute(name));
  const choice = element.type === "radio" && element.value;
  return JSON.stringify([around[0]?.dataset.key, around[1]?.ariaLabel, element.tagName, names, choice, title?.textContent]);
}

const placeOf = (container, element) => ({
  key: keyOf(element),
  tag: element.tagName,
  index: alike(container, { key: keyOf(element), tag: element.tagName }).indexOf(element),
});
const alike = (container, { key, tag }) => [...container.getElementsByTagName(tag)].filter((each) => keyOf(each) === key);
const at = (container, place) => alike(container, place)[place.index];

export function progressIn(container) {
  const touched = (kinds) => [...container.querySelectorAll(kinds)].filter((each) => edited.has(each));
  const place = (element, state) => ({ ...placeOf(container, element), ...state });
  const scrolled = [...container.querySelectorAll("div, ol, ul, pre, section, textarea")].filter((each) => each.scrollTop || each.scrollLeft);
  const focus = document.activeElement;
  return {
    // A choice outside a form has taken effect already, and the URL has it.
    fields: touched(FIELDS)
      .filter((field) => field.form || !isChoice(field))
      .map((field) => place(field, { value: field.value, checked: field.checked, row: field.closest("[data-key]") })),
    folds: touched("details").map((fold) => place(fold, { open: fold.open })),
    scrolls: scrolled.map((each) => place(each, { top: each.scrollTop, left: each.scrollLeft })),
    focus: focus !== container && container.contains(focus) && place(focus, { range: [focus.selectionStart, focus.selectionEnd], row: focus.matches(FIELDS) && focus.closest("[data-key]") }),
    page: [scrollX, scrollY],
  };
}

// A form that a click has opened is not in the new row, so the old row stays.
export function keepOpenRows(container, { fields, focus }) {
  for (const field of [...fields, focus].filter((each) => each?.row && !at(container, each))) {
    [...container.querySelectorAll("[data-key]")].find((row) => row.dataset.key === field.row.dataset.key)?.replaceWith(field.row);
  }
}

export function restore(container, progress) {
  for (const saved of progress.fields) {
    const [field, another] = alike(container, saved);
    if (!field || another || edited.has(field)) continue; // text must never land in another row
    if (isChoice(field)) field.checked = saved.checked;
    else field.value = saved.value;
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
  for (const saved of progress.folds) at(container, saved)?.toggleAttribute("open", saved.open);
  const focus = progress.focus && at(container, progress.focus);
  if (focus) focus.focus({ preventScroll: true });
  if (Number.isInteger(focus?.selectionStart)) focus.setSelectionRange(...progress.focus.range);
  for (const saved of progress.scrolls) at(container, saved)?.scrollTo(saved.left, saved.top);
  scrollTo(...progress.page);
}
