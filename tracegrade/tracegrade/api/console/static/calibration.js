// How often each grader differs from people's labels. Every figure lists its runs below.

import { get } from "./api.js";
import { h } from "./dom.js";
import { chosen, filterBar, rangePicker } from "./filters.js";
import { counted, number, percent, shortId, words } from "./format.js";
import { reasonOf, reviewerOf } from "./labels.js";
import { badge, card, clipped, figure, heading, link, mono, muted, primary, problem, table } from "./parts.js";
import { changed, current, href, runUrl } from "./places.js";
import { rowKeys } from "./review.js";
import { stackedTable } from "./stacked.js";

const PAGE = 50;
const RESULTS = ["PASS", "FAIL", "INCONCLUSIVE"];
const RISKS = { high: "approval, or high-risk tool", write: "wrote, or may have", read: "only read" };
const LISTS = { disagreements: "Disagreements", contested: "Contested", all: "All" };
const UNCHOSEN = { show: null, risk: null, label: null, result: null, offset: null };
// Each has a title, what it is a share of, and how its runs are chosen.
const RATES = {
  false_pass: ["False PASS", "labelled FAIL", { show: "all", label: "FAIL", result: "PASS" }],
  false_accusation: ["False accusation", "labelled PASS", { show: "all", label: "PASS", result: "FAIL" }],
  undecided: ["Undecided", "labelled", { show: "all", result: "INCONCLUSIVE" }],
  disagreement: ["Disagreement", "labelled", { show: "disagreements" }],
};

const runsUrl = (choice) => changed({ ...UNCHOSEN, ...choice });
const interval = ({ low, high }) => `${Math.round(100 * low)}–${Math.round(100 * high)}%`;

export async function calibration() {
  const { grader, show, risk, label, result, offset } = current();
  const top = [heading("Calibration", rangePicker()), filterBar()];
  let page;
  try {
    page = await get("calibration", { ...chosen(), grader, show, risk, label, result, offset, limit: PAGE });
  } catch (error) {
    if (error.status !== 400) throw error;
    return { content: [top, problem(error), h("p", {}, link("/calibration?since=30d", "Show the last 30 days"))] };
  }
  if (!page.calibrations.length) return { content: [top, howToBegin(page.labelled)] };
  const found = page.calibrations.find((each) => each.grader === page.grader);
  const others = (page.calibrations.length > 1 || !found) && card("Graders", graders(page), muted("with 95% intervals"));
  if (!found) return { content: [top, h("p.notice", {}, "That grader graded none of these labelled runs. Choose another."), others] };
  const list = runList(page, found);
  // After the frame has drawn the page, and scrolled it to the top.
  if (show) setTimeout(() => scrollY === 0 && list.scrollIntoView());
  return {
    content: [
      top,
      others,
      h("div", {}, h("h2.wrapped", {}, found.grader), h("p.muted", {}, basis(found))),
      h("div.figures", {}, tiles(found.overall)),
      h("div.agreement", {}, card("Errors by risk", byRisk(found), muted("with 95% intervals")), confusion(found)),
      list,
    ],
  };
}

function howToBegin(labelled) {
  const isFiltered = Object.values(chosen()).some((value) => value !== null);
  const title = labelled ? "No labelled run has been graded yet" : isFiltered ? "No labelled run matches" : "No run has a label yet";
  const steps = [
    ["Open ", link(href("/review", { queue: "sampled" }), "the review queue"), ", or any of the ", link("/runs", "runs"), "."],
    "In the run's Review box, say what its result should be.",
    "Come back here to see how often the grader agrees with you, and where it does not.",
  ];
  const file = ["For labels that you have in a spreadsheet, run ", h("code", {}, "tracegrade calibrate --labels labels.csv"), "."];
  const body = h("div.how-to", {}, h("ol", {}, steps.map((step) => h("li", {}, step))), h("p.muted", {}, file));
  return card(title, body, isFiltered && link("/calibration", "Remove the filters"));
}

function basis({ overall, not_graded }) {
  const leftOut = not_graded ? ` It did not grade ${counted(not_graded, "other labelled run")}.` : "";
  return `Compared with the labels of ${counted(overall.disagreement.of, "run")}.${leftOut} The rates hold for all runs only if these were picked at random.`;
}

function tiles(slice) {
  const tile = ([name, [title, base, choice]]) => {
    const { count, of } = slice[name];
    const note = of ? [`${number(count)} of ${number(of)} ${base}`, h("br"), `95% interval ${interval(slice[name])}`] : `No run is ${base}`;
    return figure(title, percent(count, of), note, runsUrl(choice));
  };
  const contested = figure("Contested", number(slice.contested), "Reviewers differ, and the last label counts", runsUrl({ show: "contested" }));
  return [Object.entries(RATES).map(tile), contested];
}

// For rows that have a `slice`, and a `choice` that picks its runs.
function rateColumns() {
  const count = (title, of, more) => [title, ({ slice, choice }) => link(runsUrl({ ...choice, ...more }), number(of(slice))), "number"];
  const rate = ([name, [title, , more]]) => [
    title,
    ({ slice: { [name]: each }, choice }) =>
      each.of ? link(runsUrl({ ...choice, ...more }), `${percent(each.count, each.of)} `, muted(`(${number(each.count)} of ${number(each.of)})`), h("small", {}, interval(each))) : muted("–"),
    "number",
  ];
  return [
    count("Runs", (slice) => slice.disagreement.of, { show: "all" }),
    ...Object.entries(RATES).map(rate),
    count("Contested", (slice) => slice.contested, { show: "contested" }),
  ];
}

function graders(page) {
  const rows = page.calibrations.map(({ grader, about, overall }) => ({ about, slice: overall, choice: { grader } }));
  const name = ({ about, choice }) => [
    h("a.primary", { href: runsUrl(choice), "aria-current": choice.grader === page.grader && "true" }, clipped(choice.grader)),
    h("small", {}, about === "verdict" ? "The verdict" : `The model, on ${words(about)}`),
  ];
  return h("div.rates", {}, stackedTable([["Grader", name, "wide"], ...rateColumns()], rows.toSorted((a, b) => (b.about === "verdict") - (a.about === "verdict"))));
}

function byRisk({ slices, overall }) {
  const risks = [...new Set([...Object.keys(RISKS), ...Object.keys(slices)])].filter((risk) => risk in slices);
  const rows = [...risks.map((risk) => ({ slice: slices[risk], choice: { risk } })), { slice: overall, choice: {} }];
  const name = ({ choice: { risk } }) => [risk ?? "all", h("small", {}, RISKS[risk])];
  return h("div.rates", {}, stackedTable([["Risk", name], ...rateColumns()], rows));
}

function confusion({ slices, overall }) {
  const risk = Object.hasOwn(slices, current().risk) ? current().risk : null;
  const counts = (slices[risk] ?? overall).confusion;
  const cell = (result) => (label) => {
    const count = counts[label][result];
    const tone = count > 0 && (label === result ? "good" : result === "INCONCLUSIVE" ? "open" : "bad");
    const name = `${counted(count, "run")} labelled ${label} and graded ${result}`;
    return h("a", { href: runsUrl({ show: "all", risk, label, result }), class: tone, "aria-label": name, title: name }, number(count));
  };
  const columns = [["Labelled", (label) => label], ...RESULTS.map((result) => [result, cell(result), "number"])];
  return card("Confusion", h("div.confusion", {}, table(columns, RESULTS)), muted(`columns: as graded${risk ? `; risk ${risk}` : ""}`));
}

function mistake({ label, result }) {
  if (label === result) return "Agrees";
  if (result === "INCONCLUSIVE") return "Undecided";
  return { FAIL: "False PASS", PASS: "False accusation" }[label] ?? "Too sure";
}

function runList({ runs, total }, found) {
  const { show = "disagreements", risk, label, result } = current();
  const sizes = { disagreements: found.disagreements.length, contested: found.contested.length, all: found.overall.disagreement.of };
  const narrowing = [label && `labelled ${label}`, result && `graded ${result}`, risk && `risk ${risk}`].filter(Boolean).join(", ");
  const tab = ([name, title]) =>
    h("a", { href: runsUrl({ show: name }), "aria-current": name === show && !narrowing && "true" }, `${title} (${number(sizes[name])})`);
  const said = (each) => clipped([`${reviewerOf(each)}: ${each.label}.`, reasonOf(each)].join(" "));
  const changedSince = ({ result: then, run }) => found.about === "verdict" && run.status !== then && h("small", {}, `now ${run.status}`);
  const columns = [
    ["Comparison", (each) => [primary(runUrl(each.run_id), mistake(each)), each.is_contested && h("small", {}, "contested")]],
    ["Labelled", (each) => badge(each.label)],
    ["Graded", (each) => [badge(each.result), changedSince(each)]],
    ["Risk", (each) => each.risk],
    ["Reviewers", (each) => each.labels.map(said), "wide"],
    ["Request", (each) => clipped(each.run.request), "half"],
    ["Run", (each) => mono(clipped(shortId(each.run_id))), "name"],
  ];
  const nothing = { disagreements: "The grader agrees with every label here.", contested: "Reviewers differ on no run here." }[show];
  const body = stackedTable(columns, runs, total ? "This page is past the end of the list." : (nothing ?? "No run is counted in this figure."));
  const list = card(
    "Runs",
    [narrowing && h("p.narrowing", {}, `${LISTS[show]}, ${narrowing}: ${counted(total, "run")}`), body, pages(total, show)],
    runs.length > 0 && rowKeys(body),
    h("nav.segments.wrapping", { "aria-label": "List" }, Object.entries(LISTS).map(tab)),
  );
  list.classList.add("listing");
  return list;
}

function pages(total, show) {
  const offset = Number(current().offset ?? 0);
  if (!offset && total <= PAGE) return null;
  const step = (title, to) => h("a.button", { href: changed({ show, offset: to }) }, title);
  return h(
    "nav.pager.inline",
    { "aria-label": "Pages" },
    offset < total && muted(`${number(offset + 1)} to ${number(Math.min(offset + PAGE, total))} of ${number(total)}`),
    offset > 0 && step("Previous", Math.max(0, Math.min(offset, total) - PAGE)),
    offset + PAGE < total && step("Next", offset + PAGE),
  );
}
