"""A stray turn has lost a span that may have named its tenant, trial or user, so it may belong to several threads.

Each of them gets a stand-in for it, and none of its content, which may be another tenant's.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from heapq import merge
from itertools import islice

from tracegrade_graders.runs.conversations import (
    MOST_TURNS,
    STRAY,
    WITH_HISTORY,
    Apart,
    Threads,
    TurnHeader,
    is_placeholder_id,
    threads_of,
)

MOST_STRAYS = 20  # in one thread, where the first already leaves all later turns in doubt
Names = tuple[str, str, str]


def threads_among(headers: Collection[TurnHeader]) -> Threads:
    """Takes all the turns that there are."""
    strays: dict[Names, list[TurnHeader]] = defaultdict(list)
    for header in sorted(each for each in headers if each.is_stray):
        strays[header.names].append(header)
    if not strays:
        return threads_of(headers)
    claimed = {names for header in headers for names in header.looser_names}
    return threads_with_strays(
        headers,
        lambda turn: turn.names in claimed,
        lambda turn: [*merge(*(strays.get(names, ()) for names in turn.looser_names))],
    )


def threads_with_strays(
    headers: Collection[TurnHeader],
    is_claimed: Callable[[TurnHeader], bool],
    looser_strays: Callable[[TurnHeader], Sequence[TurnHeader]],
) -> Threads:
    """`is_claimed` says whether a turn's id is also in use under a tenant or trial that the turn does not name."""
    unowned = {each for each in headers if each.is_stray and is_claimed(each)}
    threads = threads_of(each for each in headers if each not in unowned)
    threads.apart.update(dict.fromkeys(unowned, Apart.OWNER_UNKNOWN))
    turns_of: dict[Names, list[TurnHeader]] = defaultdict(list)
    for header in sorted(headers):
        turns_of[header.names].append(header)
    candidates = {names: _Candidates(turns, looser_strays(turns[0]), unowned) for names, turns in turns_of.items()}
    for thread in threads.joined:
        if stand_ins := {each._replace(run_id=STRAY) for each in candidates[thread[0].names].of(thread)}:
            thread[:] = sorted([*thread, *stand_ins])
    return threads


class _Candidates:
    """The strays that may belong to the threads of one id."""

    def __init__(self, turns: list[TurnHeader], looser: Sequence[TurnHeader], unowned: Collection[TurnHeader]) -> None:
        is_shared = len({turn.user_id for turn in turns} - {""}) > 1
        own = (turn for turn in turns if turn.is_stray and (turn in unowned or (is_shared and not turn.user_id)))
        self._all = [*merge(looser, own)]
        self._by_user: dict[str, list[TurnHeader]] = defaultdict(list)
        for stray in self._all:
            if stray.user_id or not _names_no_conversation(stray, turns):
                self._by_user[stray.user_id].append(stray)

    def of(self, thread: list[TurnHeader]) -> Iterator[TurnHeader]:
        if not self._all:
            return iter(())
        user, members = max(turn.user_id for turn in thread), set(thread)
        strays: Iterable[TurnHeader] = merge(self._by_user[""], self._by_user[user]) if user else self._all
        # One that repeats the thread's opening began another conversation.
        others = (
            each for each in strays if each not in members and not each.opening == thread[0].opening > WITH_HISTORY
        )
        return islice(others, MOST_STRAYS)


def _names_no_conversation(stray: TurnHeader, turns: list[TurnHeader]) -> bool:
    """An id that never changes says nothing of whose a turn is."""
    return is_placeholder_id(stray.conversation_id) or (len(turns) > MOST_TURNS and stray > turns[MOST_TURNS - 1])
