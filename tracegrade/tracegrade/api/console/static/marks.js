// Marking a record done: the form, who did it, and undoing it.

import { get, post } from "./api.js";
import { fill, h, toast } from "./dom.js";
import { utc } from "./format.js";
import { badge, button, muted, problem } from "./parts.js";

const REASONS = {
  duplicate: "written twice",
  partial: "half written",
  unknown: "may be written",
  unnoticed: "agent did not notice",
  no_receipt: "no receipt",
  stopped: "breached a stop",
};
const REVIEWER = "tracegrade.reviewer";
const NO_MARK = { reconciled_at: null, reconciled_by: null, note: null };

// What is typed in each open form, so that it outlasts a redraw.
const drafts = new Map();
export const forgetDrafts = () => drafts.clear();

export const mayReview = (caller) => caller.role !== "reader";
export const keyOf = (write) => JSON.stringify([write.span_id, write.record_id, write.run_id]);

// `keep(write, isKept)` is told whether the user is at work on the write, whose mark is changed in place.
export function reconciler(write, caller, keep) {
  if (!write.unreconciled && !write.reconciled_at) return muted("–");
  const key = keyOf(write);
  const cell = h("div.mark", { "data-key": key });
  let isSaving = false;

  const save = async (change) => {
    if (isSaving) return;
    isSaving = true;
    keep?.(write, true);
    const { run_id, span_id, record_id } = write;
    try {
      const refusal = await post("reconciliations", { run_id, span_id, record_id, ...change }).then(
        () => null,
        (error) => (error.status === 409 ? error : Promise.reject(error)),
      );
      const { effects } = await get("reconciliations", { run_id });
      const now = effects.find((each) => each.span_id === span_id && each.record_id === record_id) ?? NO_MARK;
      for (const name of Object.keys(NO_MARK)) write[name] = now[name];
      keep?.(write, true);
      // A note that was refused stays, to be saved once the first mark is undone.
      if (change.reconciled && !refusal) drafts.delete(key);
      else if (drafts.has(key)) drafts.get(key).refusal = refusal;
      draw();
      cell.querySelector(refusal ? "input" : "button")?.focus();
    } catch (error) {
      toast(error.message);
    }
    isSaving = false;
  };
  const cancel = () => {
    drafts.delete(key);
    keep?.(write, Boolean(write.reconciled_at));
    draw();
    cell.querySelector("button")?.focus();
  };
  const open = () => {
    keep?.(write, true);
    drafts.set(key, { note: "", by: "", asksName: !caller.name && !localStorage.getItem(REVIEWER) });
    draw();
    cell.querySelector("input").focus();
  };
  const form = (draft) => {
    const field = (name, label, more) => {
      const oninput = ({ target }) => (draft[name] = target.value);
      return h("input", { name, value: draft[name], "aria-label": label, placeholder: label, oninput, ...more });
    };
    const submit = (event) => {
      event.preventDefault();
      if (draft.asksName) localStorage.setItem(REVIEWER, draft.by.trim());
      save({ reconciled: true, note: draft.note, by: caller.name ? "" : (localStorage.getItem(REVIEWER) ?? "") });
    };
    const rename = () => {
      Object.assign(draft, { asksName: true, by: localStorage.getItem(REVIEWER) ?? "" });
      draw();
      cell.querySelector("[name=by]").select();
    };
    return h(
      "form",
      { onsubmit: submit, onkeydown: (event) => event.key === "Escape" && cancel() },
      field("note", "What was done", { maxlength: 2000 }),
      draft.asksName && field("by", "Your name", { maxlength: 200, required: true, pattern: ".*\\S.*" }),
      h(
        "div.actions",
        {},
        h("button.small.strong", {}, "Save"),
        button("Cancel", cancel, { class: "small" }),
        !caller.name && !draft.asksName && button(`as ${localStorage.getItem(REVIEWER)}`, rename, { class: "small who", title: "Change the name" }),
      ),
    );
  };
  const undo = () => save({ reconciled: false, by: caller.name ? "" : (localStorage.getItem(REVIEWER) ?? "") });
  const draw = () => {
    const draft = drafts.get(key);
    const action = write.reconciled_at ? ["Undo", undo] : ["Mark done", open];
    fill(
      cell,
      h("div.actions", {}, stateOf(write), mayReview(caller) && (write.reconciled_at || !draft) && button(...action, { class: "small" })),
      write.reconciled_at && [
        h("small.wrapped", {}, `${write.reconciled_by || "Someone"}, ${utc(write.reconciled_at)} UTC`),
        write.note && h("p.wrapped", {}, write.note),
      ],
      draft?.refusal && problem(draft.refusal),
      draft && form(draft),
    );
  };
  draw();
  return cell;
}

function stateOf(write) {
  if (write.reconciled_at) return badge("PASS", "reconciled");
  return badge("error", REASONS[write.unreconciled] ?? "open");
}
