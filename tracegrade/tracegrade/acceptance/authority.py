"""What a bundle may do, and where that is more than its baseline might."""

from collections.abc import Iterator
from typing import get_args

from pydantic import BaseModel

from tracegrade_graders.base.name_patterns import fits, is_pattern, overlap
from tracegrade_graders.checks.registry import code_named
from tracegrade_schemas.codes import Severity

WHOLE_POLICY = ""
"""Stands where a tool's name would."""
_GRAVEST_FIRST = get_args(Severity)


class Authority(BaseModel):
    scopes: list[str]
    writes: dict[str, list[str]]
    """Each write that the agent may make, with all that limits it."""
    reads: list[str] = []
    """Its other tools."""
    settings: dict[str, str] = {}
    """What the policy sets for all calls, by dotted key."""
    limits: dict[str, list[str]] = {}
    """As in `writes`, for each other entry and for the whole policy."""
    keys: dict[str, dict[str, str]] = {}
    """Of each entry and of the whole policy, every other key. A change to one may cut either way."""
    allowances: list[str] = []
    """What can only make a run pass that would not, such as a waiver."""
    tried: list[str] = []

    def loosened_since(self, earlier: "Authority | None") -> Iterator[str]:
        """Any change counts: whether a new condition is stricter is for a person to say."""
        yield from (each for each in self.allowances if not (earlier and each in earlier.allowances))
        if earlier is None:
            yield from (f"{key} is {value}" for key, value in self.settings.items() if _is_lowered(key, value))
            yield from (f"{rule} is only tried" for rule in self.tried)
            return
        for was, now in [(WHOLE_POLICY, WHOLE_POLICY), *self._successions(earlier)]:
            yield from self._loosened_entry(now, earlier, was)
        yield from _changes("", earlier.settings, self.settings)

    @property
    def _entries(self) -> dict[str, list[str]]:
        return {name: [] for name in self.reads} | self.limits | self.writes

    def _successions(self, earlier: "Authority") -> Iterator[tuple[str, str]]:
        """Each earlier entry, with each that may now cover one of its tools."""
        ours, theirs = ([name for name in side._entries if name != WHOLE_POLICY] for side in (self, earlier))
        yield from ((name, name) for name in theirs if name in ours)
        gone, new = [name for name in theirs if name not in ours], [name for name in ours if name not in theirs]
        pairs = [(was, now) for was in gone for now in ours if now in new or (is_pattern(now) and not fits(now, was))]
        pairs += [(was, now) for now in new for was in theirs if was not in gone and not fits(was, now)]
        yield from (pair for pair in pairs if overlap(*pair))

    def _loosened_entry(self, now: str, earlier: "Authority", was: str) -> Iterator[str]:
        name = (now or "the policy") if now == was else f"{now}, in place of {was},"
        if was in earlier.writes and now in self.reads:
            yield f"{name} no longer counts as a write"
        elif now == WHOLE_POLICY or now in self.writes or now in self.reads:  # a forbidden tool needs no limit
            kept = self._entries.get(now, ())
            yield from (f"{name} lost `{limit}`" for limit in earlier._entries.get(was, ()) if limit not in kept)
        if was in earlier.keys and now in self.keys:
            yield from _changes(now and f"tools.{now}.", earlier.keys[was], self.keys[now])


def _changes(prefix: str, before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    for key in sorted(before | after):
        was, now = (side.get(key, "unset") for side in (before, after))
        if was != now:
            yield f"{prefix}{key} was {was} and is {now}"


def _is_lowered(key: str, value: str) -> bool:
    section, _, code = key.partition(".")
    return section == "severity" and _GRAVEST_FIRST.index(value) > _GRAVEST_FIRST.index(code_named(code).severity)
