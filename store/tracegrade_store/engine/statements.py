"""The statements that a migration may hold. Each is safe to run twice, and has a form for a cluster."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from tracegrade_store.engine.errors import StoreError


class Action(Enum):
    CREATE = auto()
    ADD_COLUMN = auto()
    REDEFINE_VIEW = auto()
    TUNE = auto()
    """Changes how rows are kept and found, and none of them."""


_FORMS = (
    (Action.CREATE, r"(CREATE (?:TABLE|VIEW|MATERIALIZED VIEW) IF NOT EXISTS) (\w+)(\s.*)"),
    (Action.ADD_COLUMN, r"(ALTER TABLE) (\w+)(\s+ADD COLUMN IF NOT EXISTS\s.*)"),
    (Action.REDEFINE_VIEW, r"(CREATE OR REPLACE VIEW) (\w+)(\s.*)"),
    (Action.REDEFINE_VIEW, r"(ALTER TABLE) (\w+)(\s+MODIFY QUERY\s.*)"),
    (Action.TUNE, r"(ALTER TABLE) (\w+)(\s+ADD (?:INDEX|PROJECTION) IF NOT EXISTS\s.*)"),
    (Action.TUNE, r"(ALTER TABLE) (\w+)(\s+(?:MATERIALIZE (?:INDEX|PROJECTION)|MODIFY SETTING)\s.*)"),
)
_SECOND_CHANGE = re.compile(r",\s*(ADD|CLEAR|COMMENT|DELETE|DROP|MATERIALIZE|MODIFY|RENAME|UPDATE)\s", re.IGNORECASE)
_NESTED_COLUMN = re.compile(r"\s+ADD COLUMN IF NOT EXISTS\s+`?\w+\.")


@dataclass(frozen=True)
class Statement:
    """Split around the table's or view's name, which a cluster writes otherwise."""

    action: Action
    verb: str
    name: str
    rest: str

    @property
    def text(self) -> str:
        return f"{self.verb} {self.name}{self.rest}"


def parse(text: str) -> Statement:
    for action, form in _FORMS:
        if found := re.fullmatch(form, text.strip(), re.DOTALL):
            statement = Statement(action, *found.groups())
            if action is Action.ADD_COLUMN:
                _check_column(statement)
            if action is Action.TUNE and _SECOND_CHANGE.search(statement.rest):
                raise _refusal("A statement for an index, a projection or settings can change nothing else", text)
            return statement
    raise _refusal("A migration cannot hold this statement", text)


def _check_column(statement: Statement) -> None:
    if _SECOND_CHANGE.search(statement.rest):
        raise _refusal("A statement that adds a column can change nothing else", statement.text)
    # Restoring an older backup would give it an empty array, which ClickHouse refuses beside longer ones.
    if _NESTED_COLUMN.match(statement.rest) and not re.search(r"\sDEFAULT\s", statement.rest):
        raise _refusal("A nested column needs a DEFAULT that is as long as its siblings", statement.text)


def _refusal(reason: str, text: str) -> StoreError:
    return StoreError(f"{reason}: {' '.join(text.split())[:80]}")
