// What people and a model have said of one run, and the form by which a reviewer says it.

import { get, post } from "./api.js";
import { fill, h, toast } from "./dom.js";
import { money, when, words } from "./format.js";
import { badge, button, card, empty, link, muted, problem } from "./parts.js";
import { lastQueue, openNext, QUEUES, queueUrl } from "./review-queue.js";
import { shortcuts } from "./shortcuts.js";

const REVIEWER = "tracegrade.reviewer";
const RESULTS = ["PASS", "FAIL", "INCONCLUSIVE"];
const CAUSES = ["agent", "environment", "ambiguous_task", "grader_error", "insufficient_evidence"];

const wrapped = (...text) => h("span.wrapped", {}, text);
export const reviewerOf = (label) => label.reviewer || "no name";
export const reasonOf = ({ cause, note }) => [cause && `Cause: ${words(cause)}.`, note].filter(Boolean).join(" ");

// `seen` gives the run as the page has drawn it.
export function opinions(runId, caller, seen) {
  const [grades, writing, trail] = [h("div"), h("div"), h("div")];
  const mayLabel = caller.role !== "reader";
  let said;
  let form;
  const drawTrail = () => fill(trail, labelList(said, form), !mayLabel && !said.labels.length && empty("Nobody has labelled this run."));
  const load = async () => {
    said = await get("opinions", { run_id: runId });
    fill(grades, said.model_grades.length > 0 && h("ul.opinions", { "aria-label": "Model grades" }, said.model_grades.map(modelGrade)));
    if (mayLabel && !form) {
      form = labelForm({ runId, caller, seen, said: () => said, load, drawTrail });
      fill(writing, form.element);
    }
    form?.update();
    drawTrail();
  };
  load().catch((error) => fill(trail, problem(error)));
  const asked = lastQueue();
  return card("Review", [grades, writing, trail], asked && link(queueUrl(asked), `Back to the list: ${QUEUES[asked.queue][0]}`));
}

function modelGrade({ about, grader, result, reason }) {
  return h("li", {}, h("div.opinion-head", { title: grader }, badge(result), `The model, on ${words(about)}`), wrapped(reason));
}

function labelList({ labels, earlier }, form) {
  const entry = (each) =>
    h(
      "li",
      {},
      h(
        "div.opinion-head",
        {},
        badge(each.label),
        wrapped(reviewerOf(each)),
        h("span.muted", { title: each.grader }, `${words(each.about)} was ${each.graded || "not given"}`),
        muted(when(each.at), " UTC"),
        each.cost > 0 && muted(`cost ${money(each.cost)}`),
        each.ended && muted(`${each.ended} `, when(each.ended_at)),
        !each.ended && form?.isOwn(each) && button("Withdraw", (event) => event.detail > 1 || form.withdraw(each), { class: "small" }),
      ),
      reasonOf(each) && wrapped(reasonOf(each)),
    );
  const list = (name, some) => h("ul.opinions", { "aria-label": name }, some.toReversed().map(entry));
  return [
    labels.length > 0 && list("Labels", labels),
    earlier.length > 0 && h("details.ended", {}, h("summary", {}, `Corrected or withdrawn (${earlier.length})`), list("Ended", earlier)),
  ];
}

function labelFields(subjects, caller) {
  const select = (name, values, none, more) =>
    h("select", { name, ...more }, none && h("option", { value: "" }, none), values.map((value) => h("option", { value }, words(value))));
  const field = (title, control) => h("label", { class: control.name === "note" && "whole-line" }, h("span", { "aria-hidden": "true" }, title), named(control, title));
  const named = (control, title) => Object.assign(control, { ariaLabel: title });
  return [
    subjects.length > 1 && field("About", select("about", subjects)),
    field("Should be", select("label", RESULTS, "Choose…", { required: true, "data-shortcuts": true })),
    field("Cause", select("cause", CAUSES, "none")),
    field("Cost of the review", h("input", { name: "cost", type: "number", min: 0, step: "any" })),
    !caller.name && field("Your name", h("input", { name: "by", maxlength: 200, value: localStorage.getItem(REVIEWER) })),
    field("Note", h("input", { name: "note", placeholder: "Why", maxlength: 2000 })),
  ];
}

function labelForm({ runId, caller, seen, said, load, drawTrail }) {
  const message = h("div");
  const save = h("button.strong", {}, "Label");
  const saveAndGo = lastQueue() && h("button", {}, "Label, and open the next");
  const form = h(
    "form.labelling",
    {
      onsubmit: (event) => {
        event.preventDefault();
        attempt(() => submit(event.submitter === saveAndGo));
      },
      // The second half of a double click may land on the next run's form.
      onclick: (event) => event.detail > 1 && event.target.matches("button") && event.preventDefault(),
      oninput: ({ target }) => edit(target.name),
    },
    labelFields(["verdict", ...said().model_grades.map((grade) => grade.about)], caller),
  );
  const fields = form.elements;
  const edited = new Set();
  let judged; // what was on the page when the label was chosen
  let isBusy = false;

  const about = () => fields.about?.value ?? "verdict";
  const by = () => fields.by?.value.trim();
  const isOwn = (label) => label.reviewer === (caller.name || by());
  const next = () => openNext(runId, () => form.isConnected);

  function shown() {
    const grade = said().model_grades.find((each) => each.about === about());
    if (grade) return { result: grade.result, grader_version: grade.grader };
    if (!seen) return { result: said().status };
    const { status, verdict } = seen();
    return { result: status, grader_version: verdict.grader_version, policy_digest: verdict.policy?.digest ?? "" };
  }

  // Starts from the reviewer's own label, so that a correction loses nothing.
  function update() {
    const own = said().labels.filter((each) => isOwn(each) && each.about === about());
    const values = {
      label: own.at(-1)?.label,
      cause: own.findLast((each) => each.cause)?.cause,
      cost: own.reduce((sum, each) => sum + each.cost, 0),
      note: own.at(-1)?.note,
    };
    for (const [name, value] of Object.entries(values)) if (!edited.has(name)) fields[name].value = value || "";
    save.textContent = own.length ? "Correct my label" : "Label";
  }

  function edit(name) {
    edited.add(name);
    if (name === "label" || name === "about") judged = shown();
    if (name === "by") localStorage.setItem(REVIEWER, by());
    if (name !== "by" && name !== "about") return;
    update();
    drawTrail();
  }

  async function attempt(action) {
    if (isBusy) return;
    isBusy = true;
    fill(message);
    await action().catch((error) => fill(message, problem(error)));
    isBusy = false;
  }

  async function submit(goesOn) {
    const { label, cause, cost, note } = fields;
    const word = { label: label.value, cause: cause.value || null, cost: Number(cost.value), note: note.value };
    const asked = { run_id: runId, about: about(), by: by(), ...word, seen: judged ?? shown() };
    edited.clear();
    const given = await post("labels", asked).catch((error) => {
      for (const name of Object.keys(word)) edited.add(name);
      throw error;
    });
    judged = undefined;
    await load();
    const now = given.about === "verdict" ? said().status : shown().result;
    if (now !== given.graded) {
      const text = `Your label is of the ${given.graded} that you saw. The result has since changed to ${now}: look again, and label it again.`;
      fill(message, h("p.notice", { role: "alert" }, text));
      return;
    }
    toast(`Labelled ${given.label}.`);
    if (goesOn) await next();
  }

  const withdraw = (label) =>
    attempt(async () => {
      await post("labels/withdraw", { run_id: runId, about: label.about, by: by() });
      toast("Your label is withdrawn.");
      await load();
    });

  const choose = (result) => () => {
    fields.label.value = result;
    fields.label.dispatchEvent(new Event("input", { bubbles: true }));
    save.focus();
  };
  const skip = saveAndGo && button("Skip", (event) => event.detail > 1 || attempt(next));
  const keys = [
    ...RESULTS.map((result) => ({ key: result[0].toLowerCase(), does: result, act: choose(result) })),
    { key: "w", does: "write a note", act: () => fields.note.focus() },
    { key: "l", does: "label", act: () => save.click() },
    saveAndGo && { key: "n", does: "label and next", act: () => saveAndGo.click() },
    skip && { key: "s", does: "skip", act: () => skip.click() },
    { key: "Esc", does: "leave a field" },
  ];
  form.append(h("div.label-buttons", {}, save, saveAndGo, skip, caller.name && muted(`as ${caller.name}`)), message, shortcuts(keys.filter(Boolean)));
  return { element: form, update, isOwn, withdraw };
}
