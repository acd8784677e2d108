// What `tracegrade doctor` says of the newest runs.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { counted, number } from "./format.js";
import { card, copier, empty, link, mono, muted, problem } from "./parts.js";
import { href } from "./places.js";
import { quoting } from "./quoting.js";

const TITLE = "The doctor's advice";

export async function advice(container, filters) {
  fill(container, card(TITLE, empty("Reading the newest runs…")));
  const draw = ({ runs, examined, agents }) => {
    const nothing = runs ? "None of these runs' spans can be read: they have expired, or the runs are too large." : "No run arrived in this time.";
    const scope = examined < runs ? `from the newest ${number(examined)} of ${counted(runs, "run")}` : `from ${counted(examined, "run")}`;
    return card(TITLE, agents.length ? agents.map((each) => agent(each, filters)) : empty(nothing), muted(scope));
  };
  fill(container, await get("rules/doctor", filters).then(draw, (error) => card(TITLE, problem(error))));
}

function agent({ agent: name, framework, runs, verdicts, gaps, advice: items, checks }, filters) {
  const results = Object.entries(verdicts).map(([verdict, count]) => `${number(count)} ${verdict}`);
  const blind = checks.filter((check) => check.status === "undecided").map((check) => check.code);
  const gap = ({ code, runs: count, example }) => h("p", {}, link(href("/runs", { ...filters, code }), mono(code)), ` in ${counted(count, "run")}. `, muted(quoting(example)));
  return h(
    "div.patient",
    {},
    h(
      "div.prose",
      {},
      h("h3", {}, name, muted(` ${framework} · ${counted(runs, "run")}, by the rules in force: ${results.join(", ")}`)),
      gaps.map(gap),
      blind.length > 0 && h("p", {}, "It cannot decide: ", mono(blind.join(", "))),
      !items.length && h("p.muted", {}, "Nothing to add."),
    ),
    items.map((each, index) => item(name, each, index)),
  );
}

function item(name, { id, title, why, lines, runs, inconclusive_runs, checks }, index) {
  const blocked = inconclusive_runs ? `, ${number(inconclusive_runs)} INCONCLUSIVE for it` : "";
  return h(
    "details",
    { id: `advice ${name} ${id}`, open: index === 0 },
    h("summary.wrapped", {}, h("strong", {}, quoting(title)), muted(` ${counted(runs, "run")}${blocked}`)),
    h(
      "div.prose",
      {},
      h("p", {}, quoting(why)),
      checks.length > 0 && h("p.muted", {}, "Needed for: ", mono(checks.join(", "))),
      lines && h("div.snippet", {}, h("pre", {}, lines), copier(lines)),
    ),
  );
}
