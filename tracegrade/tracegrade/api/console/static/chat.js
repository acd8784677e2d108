// One run as a chat, with each finding and gap below the message that it is about.

import { get } from "./api.js";
import { h } from "./dom.js";
import { fold } from "./folds.js";
import { counted, number } from "./format.js";
import { message } from "./messages.js";
import { empty, muted } from "./parts.js";
import { MOST_REMARKS, unlisted } from "./remarks.js";

const AT_ONCE = 200;

export const noSpans = (hasExpired) => (hasExpired ? "Its spans have expired. The verdict is final." : "Its spans cannot be shown.");

// `chooseSpan` takes a span's id. `drawRemark` gives the element for a finding or gap.
export function chatOf({ run_id, chat, remarks, spans_expired }, chooseSpan, drawRemark) {
  const { messages, total, context, context_total } = chat;
  const below = Map.groupBy(remarks.slice(0, MOST_REMARKS), placeOf(messages));
  const drawn = (each) => message(each, { choose: () => chooseSpan(each.span_ids[0]) });

  function skipped(start, end) {
    const load = async () => {
      const limit = Math.min(end - start, AT_ONCE);
      return [(await get("inspect/messages", { run_id, start, limit })).map(drawn), skipped(start + limit, end)];
    };
    return start < end && fold(muted(counted(end - start, "more message")), load);
  }

  const left = context_total - context.length;
  const given = () => [left > 0 && empty(`The ${number(left)} before these are in the first model call's span.`), context.map((each) => message(each))];
  const isPrompt = context.every((each) => each.role === "system");
  return h(
    "div.chat",
    {},
    context.length > 0 && fold(muted(isPrompt ? "System prompt" : `${counted(context_total, "message")} that the model was given first`), given),
    messages.map((each, index) => [
      skipped(index ? messages[index - 1].position + 1 : 0, each.position),
      h("div.line", { "data-key": `${run_id} ${each.span_ids[0]} ${each.role}` }, drawn(each), below.get(each)?.map(drawRemark)),
    ]),
    total === 0 && empty(spans_expired ? noSpans(true) : "It has no messages or tool calls that can be shown."),
    below.get(undefined)?.map(drawRemark),
    unlisted(remarks),
  );
}

// A call comes after its approval, and an answer after its request, so a span's last message is the one meant.
function placeOf(messages) {
  const bySpan = new Map(messages.filter((each) => each.role !== "user").flatMap((each) => each.span_ids.map((id) => [id, each])));
  return ({ span_ids }) => bySpan.get(span_ids.find((id) => bySpan.has(id)));
}
