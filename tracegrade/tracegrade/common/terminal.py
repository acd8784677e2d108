"""Where commands print. Span content is hostile, so nothing printed here is read as markup or emoji."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from tracegrade.common.errors import UserError

# Controls, line separators, bidirectional overrides, and the code points that UTF-8 or XML cannot hold.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # Rich would exit 1, which here means that a run failed.
        raise BrokenPipeError


console: Console = _Console(markup=False, emoji=False, highlight=False)
errors: Console = _Console(markup=False, emoji=False, highlight=False, stderr=True)
_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


def safe(text: str) -> str:
    """The text on one line, with each character that could steer a terminal shown as its escape."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def print_error(error: UserError) -> None:
    errors.print(Text.assemble(("error: ", "bold red"), safe(error.message)), soft_wrap=True)
    if error.hint:
        errors.print(Text.assemble(("help: ", "bold cyan"), safe(error.hint)), soft_wrap=True)


def warn(message: str) -> None:
    if (held := _held.get()) is not None:
        held.append(message)
    else:
        errors.print(Text.assemble(("warning: ", "bold yellow"), safe(message)), soft_wrap=True)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """They are listed and not printed, for work that is done out of order or may be done again."""
    token = _held.set(held := list[str]())
    try:
        yield held
    finally:
        _held.reset(token)


def progress() -> Progress:
    """Bars on standard error, shown only in a terminal and gone when the work ends."""
    return Progress(console=errors, transient=True, redirect_stdout=False, disable=not errors.is_terminal)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
