"""Finds the runs of conversations, and the places of the turns that are gone."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.reading import Status
from tracegrade_store.verdicts.run_states import RunState, current_states
from tracegrade_store.verdicts.turns import Place

_MOST_KEYS = 8000  # read for one id, however many of them are stale
_FIRST_WITH_KEYS = (
    "run_states FINAL WHERE state != 'retired' AND run_id IN (SELECT run_id FROM run_keys WHERE kind = {kind:String}"
    f" AND key IN {{texts:Array(String)}} ORDER BY started_ns, run_id LIMIT {_MOST_KEYS} BY key)"
)
_MAY_STRAY = "turn.is_stray OR has(gap_codes, 'evidence.root_missing')"
_RUNS_WITH_ID = (
    f"SELECT run_id, tenant_id, user_id, status, {_MAY_STRAY} AS is_stray,"
    " turn.conversation AS conversation, turn.started_ns AS started_ns"
    " FROM run_states FINAL"
    " WHERE run_id IN (SELECT run_id FROM run_keys WHERE kind = 'conversation' AND key = {id:String})"
    " AND state != 'retired' AND conversation_id = {id:String} AND {tenant:String} IN ('', tenant_id)"
)


class ConversationRun(NamedTuple):
    run_id: str
    tenant_id: str
    user_id: str
    status: Status
    is_stray: bool


class Stray(NamedTuple):
    place: Place
    run_id: str
    """Empty where it has expired or was erased."""
    opening: int
    context: int


class FirstTurns(NamedTuple):
    states: dict[str, RunState]
    gone: dict[Place, int]
    """Each with the number of spans that it had."""
    cut: set[int]
    """The keys that may have further turns."""


def runs_of_conversation(db: Database, conversation_id: str, tenant: str | None, limit: int) -> list[ConversationRun]:
    """The runs with this id, oldest first. They may be several users' and, without a tenant, several tenants'."""
    rows = db.rows(
        f"SELECT run_id, tenant_id, user_id, status, is_stray FROM ({_RUNS_WITH_ID})"
        " ORDER BY started_ns, run_id LIMIT {limit:UInt64}",
        {"id": conversation_id, "tenant": tenant or "", "limit": limit},
    )
    return [ConversationRun(*row) for row in rows]


def runs_of_user(db: Database, conversation_id: str, tenant: str, user: str, limit: int) -> list[ConversationRun]:
    """One user's runs with this id, oldest first. Those that name no user are assigned as in `conversations`."""
    rows = db.rows(
        "SELECT run_id, tenant_id, user_id, status, is_stray FROM (SELECT *,"
        " minIf(user_id, user_id != '') OVER so_far != max(user_id) OVER so_far AS is_shared,"
        " argMinIf(user_id, (started_ns, run_id), user_id != '') OVER (PARTITION BY conversation) AS first_user"
        f" FROM ({_RUNS_WITH_ID})"
        " WINDOW so_far AS (PARTITION BY conversation ORDER BY started_ns, run_id ROWS UNBOUNDED PRECEDING))"
        " WHERE tenant_id = {tenant:String} AND if(user_id != '' OR is_shared, user_id, first_user) = {user:String}"
        " ORDER BY started_ns, run_id LIMIT {limit:UInt64}",
        {"id": conversation_id, "tenant": tenant, "user": user, "limit": limit},
    )
    return [ConversationRun(*row) for row in rows]


def first_turns(
    db: Database, places: Collection[Place], by: Literal["turn", "speaker"], most: int, known: Mapping[str, RunState]
) -> FirstTurns:
    """At least the first `most` turns of each place's conversation, or of its speaker."""
    column = "conversation" if by == "turn" else "speaker"
    keys: set[int] = {getattr(place, column) for place in places}
    found = FirstTurns({}, {}, set())
    limit = 2 * most  # a turn whose root came late has a stale entry too
    while keys:
        rows = db.rows(
            "SELECT * FROM (SELECT toUInt64(key), started_ns, run_id, toUInt64(0), toUInt64(0), toUInt32(0)"
            " FROM run_keys WHERE kind = {kind:String} AND key IN {texts:Array(String)}"
            f" ORDER BY started_ns, run_id LIMIT {limit} BY key)"
            f" UNION ALL SELECT * FROM (SELECT {column} AS key, started_ns, '', conversation, speaker, spans"
            f" FROM gone_turns WHERE conversation IN {{conversations:Array(UInt64)}} AND key IN {{keys:Array(UInt64)}}"
            f" ORDER BY started_ns LIMIT {limit} BY key) SETTINGS max_threads = 1",
            {
                "kind": by,
                "texts": [*map(str, keys)],
                "keys": [*keys],
                "conversations": [*{place.conversation for place in places}],
            },
        )
        found.gone.update({Place(row[3], row[4], row[1]): row[5] for row in rows if not row[2]})
        run_ids = [*{row[2] for row in rows if row[2]} - found.states.keys()]
        for each in current_states(db, run_ids, known):
            if each.turn and getattr(each.turn.place, column) in keys:  # one that has moved would seem to stand alone
                found.states[each.run_id] = each
        listed = Counter([(row[0], bool(row[2])) for row in rows])
        if limit not in listed.values():
            break
        current = Counter(
            key
            for key, started_ns, run_id in {row[:3] for row in rows}
            if (state := found.states.get(run_id))
            and state.turn
            and (getattr(state.turn.place, column), state.turn.place.started_ns) == (key, started_ns)
        )
        found.cut.update(key for (key, _), count in listed.items() if count == limit)
        keys = {key for key in keys if listed[key, True] == limit < _MOST_KEYS and current[key] < most}
        limit *= 4
    return found


def strays_in(db: Database, conversations: Collection[int]) -> list[Stray]:
    rows = db.rows(
        "SELECT turn.conversation, turn.speaker, turn.started_ns, run_id, turn.opening, turn.context"
        f" FROM {_FIRST_WITH_KEYS} AND turn.is_stray UNION ALL"
        " SELECT conversation, speaker, started_ns, '', toUInt64(0), toUInt64(0) FROM gone_turns"
        " WHERE conversation IN {keys:Array(UInt64)} AND is_stray SETTINGS max_threads = 1",
        {"kind": "stray", "texts": [*map(str, conversations)], "keys": [*conversations]},
    )
    return [Stray(Place(*row[:3]), *row[3:]) for row in rows]


def claims_on(db: Database, conversations: Collection[int]) -> dict[int, list[int]]:
    """For each of these, the conversations that a stray turn in it may belong to, if there are any."""
    if not conversations:
        return {}
    rows = db.rows(
        "SELECT arrayJoin(turn.looser) AS looser, groupUniqArray(turn.conversation)"
        f" FROM {_FIRST_WITH_KEYS} GROUP BY looser SETTINGS max_threads = 1",
        {"kind": "looser", "texts": [*map(str, conversations)]},
    )
    return {looser: claims for looser, claims in rows if looser in conversations}


def keep_places(db: Database, condition: str, **parameters: object) -> None:
    """For runs that are about to be deleted."""
    db.command(
        "INSERT INTO gone_turns (conversation, speaker, started_ns, spans, is_stray)"
        f" SELECT turn.conversation, turn.speaker, turn.started_ns, turn.spans, {_MAY_STRAY} FROM run_states FINAL"
        f" WHERE state != 'retired' AND conversation_id != '' AND {condition}",
        parameters,
    )
