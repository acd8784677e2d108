"""Which runs are turns of one conversation. Files and the service both decide it here, from a few fields of each."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from operator import attrgetter
from typing import NamedTuple

from tracegrade_graders.base.values import Hidden, identifier, is_mask
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.messages import Message
from tracegrade_graders.runs.tree import Node, in_time_order
from tracegrade_schemas import attributes as names

MOST_TURNS = 500  # an id with more is taken for one that the application never changes
MOST_TURNS_PAUSED = 10  # a pause is resumed by one of the next so many
STRAY = "of unknown owner"  # in place of a run's id, which may be another tenant's
WITH_HISTORY = 1
_SOURCES = (names.CONVERSATION_ID, names.GEN_AI_CONVERSATION_ID, names.SESSION_ID, hints.THREAD)
_ANY_SOURCE = frozenset(_SOURCES)
_user_of = attrgetter("user_id")
_PLACEHOLDERS = frozenset({"default", "none", "null", "nil", "undefined", "unknown", "anonymous", "n/a"})


class TurnHeader(NamedTuple):
    """Sorts in the order of a conversation. A missing tenant or user is empty."""

    started_ns: int
    run_id: str
    tenant_id: str
    conversation_id: str
    user_id: str
    trial_id: str = ""
    opening: int = 0
    """See `opening_of`."""
    is_stray: bool = False
    """It has lost its root, or a span above it."""

    @property
    def names(self) -> tuple[str, str, str]:
        return self.tenant_id, self.trial_id, self.conversation_id

    @property
    def looser_names(self) -> list[tuple[str, str, str]]:
        """Those that a stray turn of its conversation would be left with."""
        found = {
            (tenant, trial, self.conversation_id) for tenant in ("", self.tenant_id) for trial in ("", self.trial_id)
        }
        return sorted(found - {self.names})


class GoneTurn(NamedTuple):
    """A turn whose spans cannot be had."""

    header: TurnHeader
    tools: frozenset[str] | None
    """Those that it called; None where that is not known."""

    @property
    def is_stray(self) -> bool:
        return self.header.run_id == STRAY


class Apart(Enum):
    """Why a run with a conversation id is not judged together with earlier ones."""

    TOO_MANY_TURNS = auto()
    USER_UNKNOWN = auto()
    PLACEHOLDER_ID = auto()
    OWNER_UNKNOWN = auto()


class Threads(NamedTuple):
    joined: list[list[TurnHeader]]
    """Each is what one user said under one id, in order."""
    apart: dict[TurnHeader, Apart]


def conversation_id_in(nodes: list[Node], present: set[str]) -> str | None:
    """Takes spans with parents first, and the names that they may have."""
    found = set()
    for name in present & _ANY_SOURCE:
        for node in nodes:
            if name in node.attributes:
                found.add(identifier(node.attributes[name]))
        if name in _SOURCES[:2] and name in nodes[0].span.resource:
            found.add(identifier(nodes[0].span.resource[name]))
    return _foremost_id(nodes) if len(found) > 1 else next(filter(_is_usable, found), None)


def _is_usable(conversation_id: str | None) -> bool:
    return bool(conversation_id and conversation_id.strip() and not is_mask(conversation_id))


def _foremost_id(nodes: list[Node]) -> str | None:
    """Ours outranks all others, and a sub-agent's gives way to its caller's."""
    holding = [node for node in nodes if not _ANY_SOURCE.isdisjoint(node.attributes)]
    inner = _within_sub_agents(nodes)
    outer = [node.attributes for node in holding if node not in inner]
    tiers = [outer, [node.attributes for node in holding if node in inner]]
    # A resource's `session.id` is left out: it may name the life of a server.
    tiers.append([{name: node.span.resource.get(name) for name in _SOURCES[:2]} for node in nodes[:1]])
    holders = [each for tier in tiers for each in tier]
    made_up = {
        each.get(names.GEN_AI_CONVERSATION_ID) for each in holders if each.get(hints.MADE_UP_CONVERSATION) is True
    }
    ids = [identifier(each.get(names.CONVERSATION_ID)) for each in holders]
    ids += [identifier(each.get(name)) for tier in tiers for name in _SOURCES[1:] for each in tier]
    stated = list(filter(_is_usable, ids))
    # One that a framework made up for want of any gives way to one that the application chose.
    return next((each for each in stated if each not in made_up), stated[0] if stated else None)


def _within_sub_agents(nodes: list[Node]) -> set[Node]:
    inner: set[Node] = set()
    for node in nodes:
        is_called = node.parent is not None and node.parent.stated_kind == "tool"
        if node.parent in inner or is_called or (node.stated_kind == "agent" and node.agent):
            inner.add(node)
    return inner


def opening_of(nodes: list[Node]) -> int:
    """How a turn begins: WITH_HISTORY; or a digest of its request and first call id, where the application sends the
    model its history and there was none; or 0.

    A user may well say the same twice, but the call then has a new id. Both repeat where a test or replay starts over.
    """
    models = sorted([node for node in nodes if node.stated_kind == "decision"], key=in_time_order)
    if not models:
        return 0
    for message in (given := _given_to(models[0])):
        if message.role == "assistant":
            return WITH_HISTORY
    first = _without_instructions(given)
    if len(models) < 2 or len(first) != 1 or not first[0].texts or first[0].results:
        return 0
    for model in models[1:]:  # in order, so that each message is read once
        given = _given_to(model, given)
    last = _without_instructions(given)
    call_id = next((call.id for message in last for call in message.calls), None)
    if call_id is None or last[0].texts != first[0].texts:
        return 0
    return int.from_bytes(hashlib.blake2b(ascii([first[0].texts, call_id]).encode(), digest_size=7).digest()) + 2


def _given_to(model: Node, earlier: list[Message] | None = None) -> list[Message]:
    try:
        given = model.given_after(earlier)
    except Exception:  # the run's own verdict will say so; here it would cost every other run its verdict
        return []
    return [] if isinstance(given, Hidden) else given


def _without_instructions(messages: list[Message]) -> list[Message]:
    return [each for each in messages if each.role not in ("system", "developer")]


def is_placeholder_id(conversation_id: str) -> bool:
    return not conversation_id.strip("0-") or conversation_id.lower() in _PLACEHOLDERS


def threads_of(headers: Iterable[TurnHeader]) -> Threads:
    """A turn's place depends only on the first MOST_TURNS of its id, and on as many of its id and user."""
    by_id: dict[tuple[str, str, str], list[TurnHeader]] = defaultdict(list)
    for header in sorted(headers):
        by_id[header.names].append(header)
    threads = Threads([], {})
    for turns in by_id.values():
        _split_by_user(turns, threads)
    return threads


def _split_by_user(turns: list[TurnHeader], threads: Threads) -> None:
    """Turns that name no user belong to the id's one user, as before a sign-in, until a second user appears."""
    is_placeholder = is_placeholder_id(turns[0].conversation_id)
    users = set(map(_user_of, turns))
    if len(users) == 1 and len(turns) <= MOST_TURNS and not is_placeholder:  # as most are
        threads.joined.extend(_split_at_restarts(turns))
        return
    by_user: dict[str, list[TurnHeader]] = {}
    for count, turn in enumerate(turns):
        if not turn.user_id and is_placeholder:
            threads.apart[turn] = Apart.PLACEHOLDER_ID
        elif not turn.user_id and (len(by_user) > 1 or count >= MOST_TURNS):
            threads.apart[turn] = Apart.TOO_MANY_TURNS if count >= MOST_TURNS else Apart.USER_UNKNOWN
        else:
            user = turn.user_id or next(iter(by_user), "")
            if user and "" in by_user and count < MOST_TURNS:
                by_user[user] = by_user.pop("")
            if len(thread := by_user.setdefault(user, [])) < MOST_TURNS:
                thread.append(turn)
            else:
                threads.apart[turn] = Apart.TOO_MANY_TURNS
    for thread in by_user.values():
        threads.joined.extend(_split_at_restarts(thread))


def _split_at_restarts(turns: list[TurnHeader]) -> list[list[TurnHeader]]:
    """Once a conversation has begun all over again, its id is known to be reused. Only a history joins turns then."""
    if turns[0].opening <= WITH_HISTORY:
        return [turns]
    threads, is_reused = [turns[:1]], False
    for turn in turns[1:]:
        is_reused = is_reused or turn.opening == turns[0].opening > WITH_HISTORY
        if is_reused and turn.opening != WITH_HISTORY:
            threads.append([])
        threads[-1].append(turn)
    return threads
