// The list that a reviewer works through. Each tab has its own.

import { get } from "./api.js";
import { toast } from "./dom.js";
import { go, href, runUrl } from "./places.js";

const LAST_QUEUE = "tracegrade.queue";

export const QUEUES = {
  inconclusive: ["INCONCLUSIVE", "The grader could not decide these runs."],
  high_risk: ["High risk", "These runs have a critical finding, or call a high-risk tool."],
  sampled: ["Sampled", "A fixed share of all runs. Only here do you meet false passes at their true rate."],
  model: ["Failed by the model", "The model grader failed these runs on a rubric."],
  labelled: ["Labelled", "The runs that have a label, the newest run first. Open one to correct yours."],
};

export const keepQueue = (asked) => sessionStorage.setItem(LAST_QUEUE, JSON.stringify(asked));
export const forgetQueue = () => sessionStorage.removeItem(LAST_QUEUE);
export const lastQueue = () => JSON.parse(sessionStorage.getItem(LAST_QUEUE));
export const queueUrl = (asked) => href("/review", { ...asked, since: asked.since ?? "all" });
export const pageOf = ({ queue, ...more }) => (queue === "labelled" ? get("labels", more) : get("review", { ...more, queue }));

export async function openNext(runId, isWanted) {
  const asked = lastQueue();
  const [next] = (await pageOf({ ...asked, after: runId, limit: 1 })).runs;
  if (!isWanted()) return;
  if (!next) toast("That was the last run in this list.");
  go(next ? runUrl(next.run_id) : queueUrl(asked));
}
