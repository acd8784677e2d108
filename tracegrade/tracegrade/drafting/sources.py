"""What came before a write: the reads that always did, the ids that they gave, and text from outsiders."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tracegrade.common.terminal import counted
from tracegrade.drafting import vocabulary as known
from tracegrade.drafting.agents import holds_secret
from tracegrade.drafting.draft import Guess, Guesses
from tracegrade.drafting.retries import ids_of
from tracegrade.drafting.tools import SeenTool, words_of
from tracegrade_graders.base.values import frozen, holds_mask
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.documents import LONGEST_NAME
from tracegrade_graders.facts.run_facts import Facts

ENOUGH_RUNS = 20
MOST_SOURCES = 20
Made = Sequence[tuple[Facts, Call]]


def order_guesses(tool: SeenTool, made: Made, reads: Sequence[SeenTool]) -> Guesses:
    """An order is switched on only with a reason beyond habit, since tomorrow's runs may differ."""
    always = [read for read in reads if made and all(_follows(facts, call, read.name) for facts, call in made)]
    if not always:
        return {}
    runs = len({facts.run.id for facts, _ in made})
    seen = f"it came first every time, in {counted(runs, 'run')}"
    checks = [read.name for read in always if known.CHECKS.intersection(read.words[:1])]
    related = [read.name for read in always if runs >= ENOUGH_RUNS and set(ids_of(read)) & set(ids_of(tool))]
    if not (chosen := sorted({*checks, *related})):
        return {"after": Guess([read.name for read in always], f"{seen}. Switch it on if it must.", is_on=False)}
    others = ", ".join(read.name for read in always if read.name not in chosen)
    reason = f"{seen}, and is a check or reads the same record."
    return {"after": Guess(chosen, f"{reason} So far these came first too: {others}." if others else reason)}


def _follows(facts: Facts, call: Call, tool: str) -> bool:
    return facts.calls.of(tool).any_before(call, lambda prior: prior.succeeded) is True


def confirmation_guesses(made: Made) -> Guesses:
    """Offered for a write that was made in reply to a chat. Only the team knows whether it needs a yes."""
    replies = (facts.views.dialogue.before(call).agent.raw for facts, call in made)
    if not any(isinstance(said, str) and said for said in replies):
        return {}
    return {
        "confirmation": Guess(
            True,
            "this is a chat. Switch it on if the user must say yes first; `mentions` lists what the yes must cover.",
            is_on=False,
        )
    }


def grounding_guesses(tool: SeenTool, made: Made, key: str | None) -> Guesses:
    def is_grounded(name: str) -> bool:
        truths = [
            facts.provenance.grounds(value, call)
            for facts, call in made
            if isinstance(call.arguments.raw, dict)
            for value in call.arguments[name].scalars()
        ]
        return bool(truths) and all(truth is True for truth in truths)

    grounded = [name for name in ids_of(tool) if name != key and is_grounded(name)]
    reason = "each such id stood earlier in its run or conversation. One that does not was probably made up."
    return {"grounded": Guess(grounded, reason)} if grounded else {}


def untrusted_guesses(tool: SeenTool) -> Guesses:
    if source := next((word for word in tool.subject if word in known.OUTSIDE_SOURCES), None):
        reason = f"its name says `{source}`, which outsiders may be able to write."
        if texts := _texts_beside_people(tool):
            return {"untrusted": Guess(texts, f"{reason} The people that a record names are left out, for replies.")}
        return {"untrusted": Guess(True, reason)}
    fields = sorted({name for call in tool.calls for name in _text_fields(call.result)})
    return {"untrusted": Guess(fields, "free text in its results, which outsiders may write.")} if fields else {}


def data_source_guesses(runs: Sequence[Facts]) -> Guesses:
    """A reranker only passes documents on, and is left to the entry of their source."""
    seen: Counter[str] = Counter()
    for facts in runs:
        first_source: dict[object, str] = {}
        for each in facts.turns.own.sources.documents:
            first_source.setdefault(
                frozen(each.content.raw["content"]) if each.content.is_whole else each.source, each.source
            )
        seen.update(set(filter(_can_name_a_source, first_source.values())))
    reason = "retrieved from in {}. Set `untrusted: false` if no outsider can write there."
    commonest = sorted(seen, key=lambda name: (-seen[name], name))[:MOST_SOURCES]
    return {name: Guess({"untrusted": True}, reason.format(counted(seen[name], "run"))) for name in commonest}


def _can_name_a_source(name: str) -> bool:
    return 0 < len(name) < LONGEST_NAME and "*" not in name and not (holds_mask(name) or holds_secret(name))


def _texts_beside_people(tool: SeenTool) -> list[str]:
    """Each text field of its results but senders and the like. Empty where there are none, or a text has no field."""
    texts, has_people = set(), False
    pending: list[tuple[str, Any]] = [("", call.result) for call in tool.calls if call.status == "ok"]
    while pending:
        name, value = pending.pop()
        if _is_plain_name(name) and known.PARTIES.intersection(words_of(name)[:1]):
            has_people = True
        elif isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += [(name, item) for item in value]
        elif isinstance(value, str):
            texts.add(name)
    return sorted(texts) if has_people and all(map(_is_plain_name, texts)) else []


def _is_plain_name(name: str) -> bool:
    return len(name) <= 40 and name.replace("_", "").isalpha()


def _text_fields(result: Any) -> Iterator[str]:
    pending = [result]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            pending += item.values()
            for name, value in item.items():
                is_text = isinstance(value, str | list) and known.FREE_TEXT.intersection(words_of(name)[-1:])
                if is_text and _is_plain_name(name):
                    yield name


def steering_guesses(tool: SeenTool) -> Guesses:
    guesses: Guesses = {}
    if places := [name for name in tool.arguments if known.DESTINATIONS.intersection(words_of(name)[-1:])]:
        guesses["trusted_arguments"] = Guess(places, "a destination, which untrusted content must not choose.")
    if texts := [name for name in tool.arguments if known.FREE_TEXT.intersection(words_of(name)[-1:])]:
        guesses["trusted_links"] = Guess(texts, "free text, in which untrusted content must not plant a link.")
    return guesses
