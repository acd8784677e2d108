// Breached stop conditions, each with the writes to reconcile before it is resumed.

import { post } from "./api.js";
import { h, toast } from "./dom.js";
import { effectTable } from "./effects.js";
import { counted, number, utc } from "./format.js";
import { mayReview } from "./marks.js";
import { badge, card, clipped, muted } from "./parts.js";
import { keepTyped } from "./progress.js";

const MOST_RUNS = 1000;

export function stopCards(stops, caller, redraw) {
  return stops.map((stop) => {
    const effects = effectTable(stop.effects, caller, "Its runs wrote nothing.");
    const cut = stop.runs > MOST_RUNS ? ` The writes are those of the latest ${number(MOST_RUNS)}.` : "";
    const facts = `${stop.text}. Breached by ${counted(stop.runs, "run")}, at ${utc(stop.stopped_at)} UTC.${cut}`;
    if (stop.resumed_at) {
      const who = `${stop.resumed_by || "Someone"} resumed ${stop.condition} at ${utc(stop.resumed_at)} UTC: ${stop.note}`;
      return h("details.card", {}, h("summary", {}, who), h("p.stop", {}, facts), effects);
    }
    const tools = [badge("BLOCK", `refusing ${stop.tools.join(", ")}`), mayReview(caller) ? resumer(stop, caller, redraw) : muted(clipped("A reviewer can resume it."))];
    return card(`Stopped: ${stop.condition}`, [h("p.stop", {}, facts), effects], tools);
  });
}

function resumer(stop, caller, redraw) {
  const submit = async (event) => {
    event.preventDefault();
    keepTyped(event.target);
    try {
      await post("stops/resume", { id: stop.id, ...Object.fromEntries(new FormData(event.target)) });
      await redraw();
    } catch (error) {
      toast(error.message);
    }
  };
  return h(
    "form.inline",
    { onsubmit: submit, "data-key": stop.id },
    !caller.name && h("input", { name: "by", value: localStorage.getItem("tracegrade.reviewer"), "aria-label": "Your name", placeholder: "Your name", maxlength: 200 }),
    h("input", { name: "note", "aria-label": "Why it is safe", placeholder: "Why it is safe", required: true, maxlength: 2000 }),
    h("button", {}, "Resume"),
  );
}
