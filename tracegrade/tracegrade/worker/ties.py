"""A quick guess at which traces belong together, from the usual attributes. A wrong one costs only time."""

from collections.abc import Collection
from typing import NamedTuple

from tracegrade.worker.grader import is_outage
from tracegrade_graders.dialects.registry import all_frameworks
from tracegrade_schemas import attributes as names
from tracegrade_schemas.aliases import Aliases
from tracegrade_store.engine.database import Database, StoreError
from tracegrade_store.workers.stated_ids import Source, stated_ids

_THREAD_HOLDERS = ("metadata", "langfuse.observation.metadata")  # of LangGraph's `thread_id`


class Ties(NamedTuple):
    """Digests of the ids that a trace states; 0 where it states none."""

    conversation: int = 0
    task: int = 0
    run: int = 0


UNTIED = Ties()


def ties_of(db: Database, aliases: Aliases, trace_ids: Collection[str]) -> dict[str, Ties]:
    def spellings(*ours: str) -> list[Source]:
        return [Source(each) for name in ours for each in (name, *aliases.get(name, ()))]

    conversation = spellings(names.CONVERSATION_ID, names.GEN_AI_CONVERSATION_ID, names.SESSION_ID)
    conversation += [Source(name) for framework in all_frameworks() for name in framework.conversation_ids]
    conversation += [Source(name, "thread_id") for name in _THREAD_HOLDERS]
    try:
        found = stated_ids(db, trace_ids, [conversation, spellings(names.TASK_ID), spellings(names.RUN_ID)])
    except StoreError as error:
        if is_outage(error):
            raise
        found = {}  # grading will find the trace to blame
    return dict.fromkeys(trace_ids, UNTIED) | {trace_id: Ties(*ids) for trace_id, ids in found.items()}
