"""The keys of a tool that a draft can mark as guessed."""

from typing import Annotated, Literal

from tracegrade_schemas.fields import AnyCase, CommaSeparated

GuessedKey = Literal[
    "effect",
    "arguments",
    "after",
    "approval",
    "grounded",
    "untrusted",
    "trusted_arguments",
    "trusted_links",
    "identity",
    "key_argument",
    "repeatable",
    "idempotent",
    "reconcile_with",
    "uncertain_errors",
    "compensate_with",
]
GuessedKeys = Annotated[list[Annotated[GuessedKey, AnyCase]], CommaSeparated]
