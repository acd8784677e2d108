"""A condition over a list that is not wholly known is decided only if it gives that for every list it may be."""

import random
from itertools import chain, combinations, permutations, product

import pytest

from tracegrade_graders.base.logic import Unknown, unknown
from tracegrade_graders.policy.conditions import Condition, Stretch, Trail, Undecided

DOUBT = unknown("value_missing", "Not known.")
CONDITIONS = {
    'calls.exists(c, c.name == "a" && c.n > 1)': lambda calls: any(c["name"] == "a" and c["n"] > 1 for c in calls),
    'calls.all(c, c.name != "a" || c.n > 1)': lambda calls: all(c["name"] != "a" or c["n"] > 1 for c in calls),
    'calls.exists_one(c, c.name == "a")': lambda calls: len(named(calls, "a")) == 1,
    'calls.filter(c, c.name in ["a", "b"] && c.n > 0).size() < 2': lambda calls: (
        sum(c["n"] > 0 for c in named(calls, "ab")) < 2
    ),
    'sum(calls.filter(c, c.name == "a").map(c, c.n)) + 0.5 <= 2.0': lambda calls: (
        sum(c["n"] for c in named(calls, "a")) + 0.5 <= 2
    ),
    'calls.since(c, c.name == "a").exists(c, c.name == "b")': lambda calls: bool(named(since(calls), "b")),
    'calls.since(c, c.name == "a").size() >= 1': lambda calls: len(since(calls)) >= 1,
    'calls.since(c, c.name == "a" && c.n > 0) == []': lambda calls: not since(calls, least=1),
    'calls.since(c, c.name == "a").latest(c, c.name == "b").n == 2': lambda calls: (
        named(since(calls), "b")[-1]["n"] == 2
    ),
    'calls.latest(c, c.name == "a").n > 0': lambda calls: named(calls, "a")[-1]["n"] > 0,
    'calls.filter(c, c.name == "b")[0].n > 0': lambda calls: named(calls, "b")[0]["n"] > 0,
    'calls[1].name == "a"': lambda calls: calls[1]["name"] == "a",
    '"b" in calls.map(c, c.name)': lambda calls: bool(named(calls, "b")),
    'calls.map(c, c.name) == ["a", "b"]': lambda calls: [c["name"] for c in calls] == ["a", "b"],
    'calls.map(c, c.name).join() == "ab"': lambda calls: [c["name"] for c in calls] == ["a", "b"],
}
STRANGERS = [[], *([{"name": name, "n": n}] for name in "ab" for n in (-1, 2))]


def named(calls, names):
    return [call for call in calls if call["name"] in names]


def since(calls, least=-1):
    return calls[max((i + 1 for i, c in enumerate(calls) if c["name"] == "a" and c["n"] >= least), default=0) :]


def element(rng):
    def items(most):
        return [{"name": rng.choice("abc"), "n": rng.choice([-1, 0, 1, 2, DOUBT])} for _ in range(rng.randint(0, most))]

    if rng.random() < 0.65:
        return {"name": rng.choice("abc"), "n": rng.choice([-1, 0, 1, 2, 2, DOUBT])}
    return Stretch(Undecided((DOUBT,)), items(2), items(1), rng.random() < 0.2)


def readings(item):
    if not isinstance(item, Stretch):
        return [[item | {"n": n}] for n in ((-1, 2) if item["n"] is DOUBT else (item["n"],))]
    chosen = chain.from_iterable(combinations(item.possible, n) for n in range(len(item.possible) + 1))
    groups = ([*item.sure, *some, *more] for some in chosen for more in (STRANGERS if item.is_open_ended else [[]]))
    return [[*chain(*filled)] for g in groups for order in permutations(g) for filled in product(*map(readings, order))]


@pytest.mark.parametrize("text", CONDITIONS)
def test_it_is_never_wrong_and_is_decided_where_all_is_known(text):
    condition, rng, decided = Condition(text, ("calls",)), random.Random(text), 0
    for _ in range(250):
        listed = [element(rng) for _ in range(rng.randint(0, 4))]
        found = condition.evaluate({"calls": listed}, trail=Trail())
        decided += not isinstance(found, Unknown) and any(isinstance(item, Stretch) for item in listed)
        for _ in range(12):
            calls = [call for item in listed for call in rng.choice(readings(item))]
            try:
                right = CONDITIONS[text](calls)
            except IndexError:
                continue
            assert isinstance(found, Unknown) or found is right, (listed, calls)
            relevant = [call for call in calls if condition.can_turn_on(call)]
            assert condition.evaluate({"calls": relevant}, trail=Trail()) is right, calls
            assert condition.tools is None or {call["name"] for call in relevant} <= condition.tools
    assert decided or "map(c, c.name)" in text
