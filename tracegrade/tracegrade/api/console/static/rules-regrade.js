// The offer to grade runs again that other rules, or none, have graded.

import { get, post } from "./api.js";
import { fill, h } from "./dom.js";
import { counted, number } from "./format.js";
import { badge, button, card, link, problem } from "./parts.js";
import { href } from "./places.js";

const BATCH = 200;

export async function regradeOffer(caller, filters, onDone) {
  const { runs, without_policy } = await get("rules/outdated", filters);
  if (!runs) return null;
  const body = h("div.prose");
  const moves = new Map();
  const kinds = [[without_policy, "with no policy"], [runs - without_policy, "under other rules"]].filter(([count]) => count);
  const why = kinds.map(([count, how]) => `${counted(count, "run")} in this time ${count === 1 ? "was" : "were"} graded ${how}.`).join(" ");

  async function regrade() {
    const bar = h("progress", { max: runs, "aria-label": "Runs regraded" });
    const state = h("p", { role: "status" });
    fill(body, bar, state);
    let [cursor, unfinished] = [null, 0];
    try {
      do {
        bar.value = total(moves);
        state.textContent = `Regraded ${number(total(moves))} of ${counted(runs, "run")}. Leaving this page stops it, and you can go on later.`;
        const batch = await post("rules/regrade", { ...filters, limit: BATCH, cursor });
        for (const { before, after, runs: count } of batch.moves) moves.set(`${before} ${after}`, (moves.get(`${before} ${after}`) ?? 0) + count);
        [cursor, unfinished] = [batch.next_cursor, unfinished + batch.unfinished];
      } while (cursor && body.isConnected);
      fill(body, outcome(moves, unfinished, filters));
      if (body.isConnected) await onDone();
    } catch (error) {
      fill(body, moves.size > 0 && outcome(moves, 0, filters), problem(error), h("div", {}, button("Try again", regrade)));
    }
  }

  fill(
    body,
    h("p", {}, h("strong", {}, why), " Regrading publishes new verdicts by the rules in force, and may raise alerts. The old verdicts stay in each run's history."),
    caller.role === "admin" ? h("div", {}, button(`Regrade ${counted(runs, "run")}`, regrade, { class: "strong" })) : h("p.muted", {}, "It takes a key with the role admin."),
  );
  return card("Regrade", body);
}

const total = (moves) => [...moves.values()].reduce((sum, count) => sum + count, 0);

function outcome(moves, unfinished, filters) {
  const changes = [...moves].map(([pair, count]) => [...pair.split(" "), count]).filter(([before, after]) => before !== after);
  const count = changes.reduce((sum, [, , runs]) => sum + runs, 0);
  const line = ([before, after, runs]) => h("p", {}, badge(before), " → ", badge(after), ` ${counted(runs, "run")} · `, link(href("/runs", { ...filters, status: after }), `all that are ${after}`));
  return [
    h("p", { role: "status" }, h("strong", {}, `Regraded ${counted(total(moves), "run")}.`), ` ${count ? counted(count, "verdict") : "No verdict"} changed.`),
    changes.map(line),
    unfinished > 0 && h("p.notice", {}, `The worker has not finished ${counted(unfinished, "run")}. Load this page again to see what is left.`),
  ];
}
