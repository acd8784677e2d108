"""Verdicts as an on-call engineer reads them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from rich.padding import Padding
from rich.text import Text

from tracegrade.acceptance.conversations import conversations_in, worst_of
from tracegrade.common.terminal import console, counted, safe
from tracegrade_schemas.dates import in_words
from tracegrade_schemas.verdict import Finding, Gap, Result, Verdict

STYLES = {
    "PASS": "bold green",
    "FAIL": "bold red",
    "INCONCLUSIVE": "bold yellow",
    "NOT_APPLICABLE": "dim",
    "critical": "bold red",
    "error": "red",
    "warning": "yellow",
    "waived": "cyan",
    "tried": "cyan",
    "gap": "yellow",
    "suspected": "magenta",
}
DIMENSION_WORDS = {"FAIL": "failed", "INCONCLUSIVE": "undecided", "PASS": "passed", "NOT_APPLICABLE": "not checked"}
MAX_SPANS_NAMED = 6
MAX_CONVERSATIONS_NAMED = 20


def print_verdict(verdict: Verdict, compact: bool = False) -> None:
    """With `compact`, a PASS takes one line and its warnings."""
    for indent, line in describe(verdict, compact):
        if console.is_terminal and indent:
            console.print(Padding(line, (0, 0, 0, indent), expand=False))
        else:
            # A log keeps each message on one line, where grep can find it.
            console.print(Text(" " * indent) + line, soft_wrap=True)


def report_text(verdict: Verdict, compact: bool) -> str:
    with console.capture() as captured:
        print_verdict(verdict, compact)
    return captured.get()


def print_report(verdicts: Sequence[Verdict], texts: Sequence[str]) -> None:
    """Takes each `report_text`. Failures come last, next to the summary, where a terminal leaves them in view."""
    by_result: dict[Result, list[str]] = {"PASS": [], "INCONCLUSIVE": [], "FAIL": []}
    for verdict, text in zip(verdicts, texts, strict=True):
        by_result[verdict.verdict].append(text)
    passes = "".join(by_result.pop("PASS"))
    console.file.writelines(f"{text}\n" for text in chain([passes] if passes else [], *by_result.values()))
    _print_summary(verdicts)


def _print_summary(verdicts: Sequence[Verdict]) -> None:
    _print_conversations(conversations_in(verdicts))
    _print_tally("run", (verdict.verdict for verdict in verdicts))
    if len(verdicts) > 1:
        codes = Counter(code for verdict in verdicts for code in reasons(verdict))
        for code, runs in codes.most_common():
            console.print(f"{runs:>7,}  {safe(code)}", soft_wrap=True)
        _print_softened(verdicts)


def _print_softened(verdicts: Sequence[Verdict]) -> None:
    waived = Counter(code for verdict in verdicts for code in {each.code for each in verdict.findings if each.waiver})
    for code, runs in sorted(waived.items()):
        console.print(safe(f"Waived: {code} in {counted(runs, 'run')}"), soft_wrap=True)
    results = Counter((rule.code, rule.result) for verdict in verdicts for rule in verdict.tried)
    for code in sorted({code for code, _ in results}):
        fired, undecided, held = (results[code, result] for result in ("fired", "undecided", "held"))
        line = f"Tried: {code} fired in {counted(fired, 'run')}, was undecided in {undecided:,} and held in {held:,}"
        console.print(safe(line), soft_wrap=True)


def _print_conversations(conversations: Sequence[Sequence[Verdict]]) -> None:
    """Where each has one turn, the runs say it all."""
    if all(len(turns) == 1 for turns in conversations):
        return
    judged = [(worst_of(turn.verdict for turn in turns), turns) for turns in conversations]
    _print_tally("conversation", (result for result, _ in judged))
    named = sorted((each for each in judged if each[0] != "PASS"), key=lambda each: each[0] != "FAIL")
    for result, turns in named[:MAX_CONVERSATIONS_NAMED]:
        first = next(number for number, turn in enumerate(turns, 1) if turn.verdict == result)
        about = _joined(turns[0].conversation_id, f"at turn {first:,} of {len(turns):,}", separator="  ")
        console.print(Text.assemble("  ", (result, STYLES[result]), "  ", about), soft_wrap=True)
    if len(named) > MAX_CONVERSATIONS_NAMED:
        console.print(f"  and {len(named) - MAX_CONVERSATIONS_NAMED:,} more", style="dim")


def _print_tally(noun: str, judged: Iterable[Result]) -> None:
    results = Counter(judged)
    order: tuple[Result, ...] = ("PASS", "FAIL", "INCONCLUSIVE")
    parts = (Text(f"{results[result]:,} {result}", STYLES[result] if results[result] else "") for result in order)
    console.print(Text(f"{counted(results.total(), noun)}: ") + Text(", ").join(parts), soft_wrap=True)


def reasons(verdict: Verdict) -> list[str]:
    """The codes that decided a verdict: its failing findings, or else its gaps."""
    failing = [finding.code for finding in verdict.findings if finding.severity != "warning"]
    return list(dict.fromkeys(failing or [gap.code for gap in verdict.gaps]))


def describe(verdict: Verdict, compact: bool = False) -> Iterator[tuple[int, Text]]:
    """The report's lines, each with its indent."""
    task = verdict.task_id and f"task {verdict.task_id}"
    conversation = verdict.conversation_id and f"conversation {verdict.conversation_id}"
    agent = verdict.agent or verdict.service
    about = _joined(verdict.run_id, agent, conversation, task, verdict.outcome, separator="  ")
    yield 0, Text.assemble((verdict.verdict, STYLES[verdict.verdict]), "  ", about)
    if not (compact and verdict.verdict == "PASS"):
        yield 2, Text(_circumstances(verdict), "dim")
        yield 2, Text("; ").join(_dimensions(verdict))
    if hearsay := sum(step.from_messages for step in verdict.steps):
        yield 2, Text(f"{counted(hearsay, 'call')} read from messages alone: weaker evidence than tool spans", "dim")
    names = {step.span_id: step.name for step in verdict.steps}
    for finding in verdict.findings:
        yield from _entry(finding.label, finding, names)
    for gap in verdict.gaps:
        yield from _entry("gap", gap, names)
    for finding in verdict.suspected:
        yield from _entry("suspected", finding, names)
    for rule in verdict.tried:
        if rule.result == "undecided" and not (compact and verdict.verdict == "PASS"):
            yield 2, Text.assemble(("tried", STYLES["tried"]), " ", (safe(rule.code), "bold"), ", undecided")
            yield 4, Text(safe(rule.message))


def _joined(*parts: str | None, separator: str = ", ") -> str:
    return safe(separator.join(filter(None, parts)))


def _circumstances(verdict: Verdict) -> str:
    policy = verdict.policy
    return _joined(
        f"policy {policy.name} version {policy.version}" if policy else "no policy",
        verdict.assurance,
        counted(len(verdict.steps), "step"),
        f"{verdict.duration_ms:,} ms",
        verdict.cause and f"cause: {verdict.cause}",
    )


def _dimensions(verdict: Verdict) -> Iterator[Text]:
    for result, word in DIMENSION_WORDS.items():
        names = [name + _share(each.score) for name, each in verdict.dimensions.items() if each.verdict == result]
        if names:
            yield Text.assemble((word, STYLES[result]), " ", ", ".join(names))


def _share(score: float | None) -> str:
    """Rounded down, so that one failure among many checks never shows as 100%."""
    return "" if score is None or score == 1 else f" ({int(score * 100 + 1e-9)}%)"


def _entry(label: str, entry: Finding | Gap, names: dict[str, str]) -> Iterator[tuple[int, Text]]:
    yield 2, Text.assemble((label, STYLES[label]), " ", (safe(entry.code), "bold"))
    yield 4, Text(safe(entry.message))
    if isinstance(entry, Finding) and (waiver := entry.waiver):
        yield 4, Text(safe(f"Waived by {waiver.owner} until {in_words(waiver.expires)}: {waiver.reason}"))
    if entry.span_ids:
        other_turns = entry.other_turns if isinstance(entry, Finding) else {}
        spans = [_span_text(span, names, other_turns) for span in entry.span_ids[:MAX_SPANS_NAMED]]
        more = len(entry.span_ids) - len(spans)
        yield 4, Text("at " + _joined(*spans, f"and {more} more" if more else None), "dim")


def _span_text(span_id: str, names: Mapping[str, str], other_turns: Mapping[str, str]) -> str:
    if span_id in other_turns:
        return f"{span_id} (in run {other_turns[span_id]})"
    return f"{span_id} ({names[span_id]})" if span_id in names else span_id
