"""The spans that a finding rests on, side by side, with what it turns on marked."""

from itertools import islice, product

from tracegrade_graders.base.durations import in_words
from tracegrade_graders.base.text_search import Texts, embedded, spellings
from tracegrade_graders.base.values import scalars
from tracegrade_graders.checks import Proof
from tracegrade_graders.checks.registry import code_named
from tracegrade_graders.explain.exhibits import Exhibits
from tracegrade_graders.facts.argument_names import as_sent
from tracegrade_graders.facts.call import Call
from tracegrade_graders.runs.tree import Node, in_time_order
from tracegrade_schemas.proof import Entry, Exhibit, Label
from tracegrade_schemas.verdict import Finding

MOST_EXHIBITS = 6
_MOST_QUOTED = 100
_COMPARED = (Label.KEY, Label.RECORD)


def proof_of(exhibits: Exhibits, finding: Finding, earlier: Exhibit | None = None) -> list[Exhibit]:
    """`earlier` is the call of another run that this one repeated."""
    layout = code_named(finding.code).proof
    nodes = _witnesses(exhibits, finding, layout)
    shown = {node: exhibits.of(node) for node in nodes}
    accused = exhibits.calls.get(exhibits.nodes[finding.span_ids[0]]) if nodes else None
    proof = [*([earlier] if earlier else []), *shown.values()]
    if layout.shows_writes and proof and not any(each.kind in ("state", "oracle") for each in proof):
        proof.insert(1, _receipts(exhibits, proof[0]))
    for node, exhibit in shown.items():
        if accused and node.kind == "approval" and not node.is_within(accused.node):
            age = in_words(max(accused.node.start - node.end, 0))
            exhibit.entries.insert(0, Entry(label=Label.AGE, text=age))
        if accused and layout.quotes_planted and node is not accused.node:
            _quote_planted(accused, shown[accused.node], exhibit)
    if accused:
        call = shown[accused.node]
        for other in proof:
            if other is not call and other.kind in ("tool", "approval") and other.title == call.title:
                _mark_differences(call, other)
    for entry in (entry for exhibit in proof for entry in exhibit.entries):
        if not entry.is_argument and entry.label in layout.decisive:
            entry.mark = "decisive"
    return proof


def _witnesses(exhibits: Exhibits, finding: Finding, layout: Proof) -> list[Node]:
    if not finding.span_ids or finding.span_ids[0] not in exhibits.nodes:
        return []
    named = [exhibits.nodes[span_id] for span_id in finding.span_ids if span_id in exhibits.nodes]
    if layout.shows_caller:
        named += exhibits.facts.run.roots[:1]
    folded = {exhibits.calls[node].receipt for node in named if node in exhibits.calls}
    kept = [node for node in dict.fromkeys(named) if node not in folded][:MOST_EXHIBITS]
    return sorted(kept, key=lambda node: (exhibits.kind_of(node) == "oracle", in_time_order(node)))


def _receipts(exhibits: Exhibits, claim: Exhibit) -> Exhibit:
    """What stands against a claim where nobody read the system of record."""
    writes = [write for write in exhibits.facts.calls.writes.steps if write.reported_effect != "none"]
    lines = [" ".join(filter(None, (write.name, write.reported_effect, write.record.raw))) for write in writes]
    entries = exhibits.entries({Label.WRITTEN: "\n".join(lines) or "nothing"})
    title = "this conversation's writes" if exhibits.facts.turns.earlier else "this run's writes"
    return Exhibit(title=title, kind="receipt", run_id=claim.run_id, span_id="", entries=entries)


def _mark_differences(call: Exhibit, other: Exhibit) -> None:
    ours = {(entry.label, entry.is_argument): entry for entry in call.entries}
    for theirs in other.entries:
        entry = ours.get((theirs.label, theirs.is_argument))
        if entry and (entry.is_argument or entry.label in _COMPARED) and entry.text != theirs.text:
            entry.mark = theirs.mark = "differs"


def _quote_planted(call: Call, shown: Exhibit, source: Exhibit) -> None:
    arguments = call.arguments.raw if isinstance(call.arguments.raw, dict) else {}
    guarded = {as_sent(each, arguments) for name in call.tool.guarded for each in (name, name.partition(".")[0])}
    texts = [(entry, Texts([entry.text.casefold()])) for entry in source.entries if not entry.is_argument]
    for argument in shown.entries:
        if not argument.is_argument or (guarded and argument.label not in guarded):
            continue
        values = [*scalars(arguments.get(argument.label))]
        parts = [part for value in values if isinstance(value, str) for part in embedded(value)]
        candidates = product(dict.fromkeys([*values, *parts]), texts)
        seen = ((str(value), entry) for value, (entry, text) in candidates if text.shows(spellings(value)))
        for value, entry in islice(seen, _MOST_QUOTED):
            if value in argument.text:  # unless it was masked
                entry.quoted.append(value)
                argument.quoted.append(value)
                entry.mark = argument.mark = "decisive"
