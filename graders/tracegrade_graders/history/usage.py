"""Token counts. One that is not wholly known is None, never 0."""

from collections.abc import Iterable

from tracegrade_graders.base.values import count
from tracegrade_graders.history.run_history import History
from tracegrade_schemas.span import Attributes

_Fields = dict[str, int | None]
_SPELLINGS = {
    "input": ("input_tokens", "prompt_tokens"),
    "output": ("output_tokens", "completion_tokens"),
    "cache_read": (
        *("cache_read.input_tokens", "cache_read_input_tokens", "cache_read_tokens"),
        *("input_cached_tokens", "details.cache_read_tokens"),
    ),
    "cache_write": (
        *("cache_write.input_tokens", "cache_creation.input_tokens"),
        *("cache_creation_input_tokens", "cache_write_input_tokens", "cache_write_tokens"),
    ),
    "reasoning": ("reasoning.output_tokens",),
}
_MEANINGS = {f"gen_ai.usage.{name}": meaning for meaning, spellings in _SPELLINGS.items() for name in spellings}
_NAMES = frozenset(_MEANINGS)


def _counts(attributes: Attributes) -> dict[str, int]:
    present = sorted(_NAMES.intersection(attributes), reverse=True)
    return {_MEANINGS[name]: tokens for name in present if (tokens := count(attributes[name])) is not None}


def usage_of(history: History, *, is_complete: bool) -> tuple[_Fields, _Fields]:
    """As fields of `Usage` and `UsageDetails`.

    Model spans are summed; agent spans repeat that sum, so they count only where the model spans fall short.
    """
    if history.run.names.isdisjoint(_NAMES):
        return {}, {}
    levels = [[_counts(root.attributes) for root in history.run.roots]]
    if is_complete:
        levels.insert(0, [_counts(decision.attributes) for decision in history.decisions])
    if not any(map(any, levels)):
        return {}, {}

    def total(meaning: str, part_of: str) -> int | None:
        level = next((level for level in levels if level and all(part_of in counts for counts in level)), [])
        return sum(counts.get(meaning, 0) for counts in level) if any(meaning in counts for counts in level) else None

    given, produced = total("input", "input"), total("output", "output")
    read, written = total("cache_read", "input"), total("cache_write", "input")
    return {"input_tokens": given, "output_tokens": produced}, {
        "total_tokens": None if given is None or produced is None else given + produced,
        "uncached_input_tokens": None if given is None else max(given - (read or 0) - (written or 0), 0),
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "reasoning_tokens": total("reasoning", "output"),
    }


def tokens_shown(history: History) -> int:
    """The least that the run used, whatever its other spans hold."""

    def among(attributes: Iterable[Attributes]) -> int:
        return sum(counts.get("input", 0) + counts.get("output", 0) for counts in map(_counts, attributes))

    by_models = among(decision.attributes for decision in history.decisions)
    by_roots = among(root.attributes for root in history.run.roots)
    return by_models or by_roots
