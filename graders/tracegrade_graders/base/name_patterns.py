"""Names with `*` for any text, such as `github_get_*`. No other character is special, and letter case counts."""

from collections.abc import Collection, Iterable, Iterator


def is_pattern(name: str) -> bool:
    return "*" in name


def fits(name: str, pattern: str) -> bool:
    """A pattern without `*` fits only itself. Given a pattern as `name`, it tells whether that one is no wider."""
    if "*" not in pattern:
        return name == pattern
    first, *middle, last = pattern.split("*")
    at, end = len(first), len(name) - len(last)
    if at > end or not name.startswith(first) or not name.endswith(last):
        return False
    for part in middle:
        if (at := name.find(part, at, end)) < 0:
            return False
        at += len(part)
    return True


def fits_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fits(name, pattern) for pattern in patterns)


def fitting(names: Collection[str], pattern: str) -> list[str]:
    if "*" not in pattern:
        return [pattern] if pattern in names else []
    return [name for name in names if fits(name, pattern)]


def overlap(first: str, second: str) -> bool:
    """Whether some name fits both."""
    if "*" not in first or "*" not in second:
        return fits(first, second) or fits(second, first)
    (head, *_, tail), (other_head, *_, other_tail) = first.split("*"), second.split("*")
    heads_agree = head.startswith(other_head) or other_head.startswith(head)
    return heads_agree and (tail.endswith(other_tail) or other_tail.endswith(tail))


class NameSet(Collection[str]):
    """Names and patterns. It holds each name that fits one, and each pattern that shares a name with one."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self._patterns = list(filter(is_pattern, self._names))

    def __contains__(self, name: object) -> bool:
        if name in self._names or not isinstance(name, str):
            return name in self._names
        return any(overlap(name, each) for each in (self._names if "*" in name else self._patterns))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
