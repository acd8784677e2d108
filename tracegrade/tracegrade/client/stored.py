"""Reads stored runs a batch at a time, through the running service or from the store when none runs."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from pydantic import TypeAdapter

from tracegrade.client.connection import Client, connect
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import counted, warn
from tracegrade.config.settings import Settings
from tracegrade.conversations.outlines import Outline, TurnOutline
from tracegrade_graders import Run, assemble
from tracegrade_schemas.charges import MOST_RUNS_IN_TOTALS
from tracegrade_schemas.span import Event, Link, Span
from tracegrade_schemas.verdict import Effect

PAGE = 1000
BATCH_RUNS = 100
GROUP_SPANS = 10_000
_MAY_PASS = "without the rest, a run may pass a limit that it went over"

Expired = dict[str, tuple[Effect, ...]]
"""The runs whose spans are gone, each with the effects that it had."""
_EXPIRED = TypeAdapter(Expired)


def stored_runs(settings: Settings, *, limit: int | None = None, **filters: str | None) -> list[Run]:
    """Newest first. The filters are those of `GET /api/v1/runs`, such as `since`, `until`, `agent` and `status`."""
    with connect(settings) as client:
        run_ids = [run["run_id"] for run in listed_runs(client, limit, **filters)]
        places = {run_id: place for place, run_id in enumerate(run_ids)}
        runs = chain.from_iterable(run_batches(client, run_ids, settings, {}))
        return sorted(runs, key=lambda run: places.get(run.id, 0))


def listed_runs(client: Client, limit: int | None, **filters: str | None) -> Iterator[dict[str, Any]]:
    count, cursor = 0, None
    while limit is None or count < limit:
        page = client.get("runs", **filters, limit=min(limit - count, PAGE) if limit else PAGE, cursor=cursor)
        yield from page["runs"]
        count += len(page["runs"])
        if not (cursor := page["next_cursor"]):
            return


def in_batches(run_ids: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(run_ids)
    while batch := list(islice(remaining, BATCH_RUNS)):
        yield batch


def deliveries(client: Client, run_ids: Iterable[str]) -> list[str]:
    """The runs that share a task with another, among these and the other runs of their tasks."""
    found: dict[str, None] = {}
    for batch in in_batches(run_id for run_id in run_ids if run_id not in found):
        found |= dict.fromkeys(client.post("deliveries", {"run_ids": batch}))
    return list(found)


def verdicts_of(client: Client, run_ids: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Each run's result, findings and gaps; for a pending run, those so far."""
    return {
        run_id: {name: verdict[name] for name in ("run_id", "verdict", "findings", "gaps")}
        for batch in in_batches(run_ids)
        for run_id, verdict in client.post("verdicts", {"run_ids": batch}).items()
    }


def span_batches(
    client: Client, run_ids: Iterable[str], expired: Expired | None = None
) -> Iterator[tuple[list[Span], list[str]]]:
    """The spans of whole runs, and the runs that were left out for their size.

    Runs whose spans have expired are added to `expired`. Without that, they are an error.
    """
    for batch in in_batches(run_ids):
        while batch:
            answer = client.post("spans", {"run_ids": batch})
            if expired is not None:
                expired |= _EXPIRED.validate_python(answer["expired"])
            elif answer["expired"]:
                raise _has_expired(min(answer["expired"]))
            yield list(map(_span, answer["spans"])), answer["too_large"]
            batch = answer["rest"]


def outlines(client: Client, run_ids: list[str]) -> list[Outline]:
    return list(map(Outline.model_validate, client.post("turns", {"run_ids": run_ids})))


def whole_runs(client: Client, run_ids: Collection[str]) -> tuple[list[list[Span]], list[str]]:
    """Batches of all the spans that these runs' verdicts rest on, and the other runs among them."""
    needed = dict.fromkeys([*run_ids, *deliveries(client, run_ids)])
    added_up = [run_id for run_id in _in_totals(client, run_ids) if run_id not in needed]
    turns: dict[str, TurnOutline] = {}
    for batch in in_batches(run_id for run_id in (*needed, *added_up) if run_id not in turns):
        turns |= {turn.run_id: turn for outline in outlines(client, batch) for turn in outline.turns}
    # A turn that is gone must not keep the rest of a long conversation from being had.
    expired: Expired = {}
    context = [run_id for run_id, turn in turns.items() if turn.spans or run_id in needed]
    alone = [run_id for run_id in needed if run_id not in turns]
    batches = []
    for spans, too_large in chain(span_batches(client, alone), span_batches(client, context, expired)):
        if too_large:
            raise UserError(f"run {too_large[0]} is too large to load", "raise the setting `max_run_spans`")
        batches.append(spans)
    if expired.keys() >= set(run_ids):
        raise _has_expired(min(run_ids))
    taken = [run_id for run_id in (*alone, *context) if run_id not in expired]
    if lacking := len(alone) + len(turns) - len(taken):
        warn(f"{counted(lacking, 'turn')} left out, expired or erased; without them, later turns may grade otherwise")
    added_up, left_out = [run_id for run_id in added_up if run_id not in turns], set[str]()
    for spans, too_large in span_batches(client, added_up, expired):
        batches.append(spans)
        left_out.update(too_large)
    if left_out := left_out | (expired.keys() & added_up):
        warn(f"{counted(len(left_out), 'run')} left out, expired or too large; {_MAY_PASS}")
    return batches, [run_id for run_id in (*taken, *added_up) if run_id not in run_ids and run_id not in left_out]


def _in_totals(client: Client, run_ids: Collection[str]) -> list[str]:
    """The other runs in the totals that these did not pass."""
    found = dict.fromkeys(each for batch in in_batches(run_ids) for each in client.post("totals", {"run_ids": batch}))
    if len(found) > MOST_RUNS_IN_TOTALS:
        warn(f"only {MOST_RUNS_IN_TOTALS:,} of the other runs in a limit's total are included; {_MAY_PASS}")
    return list(found)[:MOST_RUNS_IN_TOTALS]


def run_batches(client: Client, run_ids: list[str], settings: Settings, expired: Expired) -> Iterator[list[Run]]:
    """Each turn is joined to its whole conversation, though only the runs asked for are given."""
    wanted, seen = set(run_ids), set[str]()

    def loaded(ids: Iterable[str]) -> Iterator[list[Run]]:
        for spans, too_large in span_batches(client, ids, expired):
            for run_id in too_large:
                warn(f"run {run_id} is left out: it is larger than `max_run_spans`")
            yield assemble(spans, aliases=settings.attributes)

    for batch in in_batches(run_id for run_id in run_ids if run_id not in seen):
        threads = outlines(client, batch)
        seen.update(turn.run_id for thread in threads for turn in thread.turns)
        yield from loaded(run_id for run_id in batch if run_id not in seen)
        for group in _in_groups(threads):
            turns = [turn.run_id for thread in group for turn in thread.to_load(wanted, settings.max_run_spans)]
            runs = {run.id: run for part in loaded(turns) for run in part}
            for thread in group:
                thread.join(runs)
            yield [run for run in runs.values() if run.id in wanted]


def _in_groups(threads: list[Outline]) -> Iterator[list[Outline]]:
    group: list[Outline] = []
    spans = 0
    for thread in threads:
        group.append(thread)
        if (spans := spans + sum(turn.spans for turn in thread.turns)) >= GROUP_SPANS:
            yield group
            group, spans = [], 0
    if group:
        yield group


def _has_expired(run_id: str) -> UserError:
    return UserError(f"the spans of run {run_id} have expired", "`show` has its verdict")


def _span(fields: dict[str, Any]) -> Span:
    fields["events"] = tuple(Event(**event) for event in fields["events"])
    fields["links"] = tuple(Link(**link) for link in fields["links"])
    return Span(**fields)
