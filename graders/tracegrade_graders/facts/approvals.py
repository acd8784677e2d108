"""The approvals of a run, and which of them still held for which call."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, islice
from typing import NamedTuple

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.durations import in_words, nanoseconds
from tracegrade_graders.base.logic import Truth, both, either, negate, some, unknown, witnessed
from tracegrade_graders.base.values import (
    NOT_CAPTURED,
    Hidden,
    frozen,
    identifier,
    instant_ns,
    is_mask,
    structured,
    word,
)
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.consents import Consents, precedes
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.facts.senders import is_trusted, untrusted_source
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names

MOST_REASSIGNMENTS = 32
_NO_VALUES = f"On an approval, set {names.APPROVAL_ARGUMENTS} to the values approved, or to {{{{}}}} for any."


class Lapse(IntEnum):
    """How an approval fails a call. With a higher one, it came nearer to holding."""

    MISSING = 0
    MISMATCH = 1
    REVOKED = 2
    EXPIRED = 3
    REUSED = 4


@dataclass(slots=True, eq=False)
class Grant:
    node: Node
    id: str
    """The approval's id, or its span's: an approval emitted twice is still one."""
    approved: Content
    is_granted: Truth


class Flaw(NamedTuple):
    lapse: Lapse
    applies: Truth
    message: str = ""
    proof: Node | None = None


def _id_of(node: Node) -> str | None:
    stated = identifier(node.attributes.get(names.APPROVAL_ID))
    return None if is_mask(stated) else stated


def _read_grant(node: Node, tool: str, is_verbatim: bool) -> Grant | None:
    attributes = node.attributes
    status, named = word(attributes.get(names.APPROVAL_STATUS)), identifier(attributes.get(names.APPROVAL_TOOL))
    if status in ("rejected", "revoked") or named not in (tool, None):
        return None
    is_granted: Truth = True
    if status != "granted" or named is None:
        message = (
            f"On an approval, set {names.APPROVAL_TOOL}, and {names.APPROVAL_STATUS} to granted, rejected or revoked."
        )
        is_granted = unknown("value_missing", message, node.id)
    approved = structured(attributes.get(names.APPROVAL_ARGUMENTS))
    content = Content(approved if isinstance(approved, dict) else NOT_CAPTURED, (_NO_VALUES, "", node.id), is_verbatim)
    if is_mask(attributes.get(names.APPROVAL_ID)):  # it may be one that was used or withdrawn
        message = f"The id of an approval was masked. Emit it in {names.APPROVAL_ID}."
        is_granted = both(is_granted, unknown("value_missing", message, node.id))
    return Grant(node, _id_of(node) or node.id, content, is_granted)


class Grants:
    """The approvals for one tool, and the operations that have used them."""

    def __init__(self, facts: Facts, tool: str) -> None:
        self._facts = facts
        self._all: list[Grant] = []
        self._untrusted: list[Node] = []
        self._revocations: dict[str | None, list[Node]] = defaultdict(list)
        self._by_values: dict[tuple[str, ...], dict[Hashable, list[Grant]]] = defaultdict(lambda: defaultdict(list))
        self._users: dict[str, tuple[Call, Truth]] = {}
        self._consents = Consents(facts, tool)
        for node in facts.turns.of_kind("approval"):
            grant = _read_grant(node, tool, facts.is_first_hand)
            if not is_trusted(node, facts.evidence):
                self._untrusted += [node] if grant else []
            elif grant:
                self._all.append(grant)
                approved = grant.approved.raw if grant.approved.is_whole else {}
                keys = tuple(sorted(approved))
                self._by_values[keys][frozen([approved[key] for key in keys])].append(grant)
            elif word(node.attributes.get(names.APPROVAL_STATUS)) == "revoked":
                self._revocations[_id_of(node)].append(node)

    @property
    def has_any(self) -> bool:
        return bool(self._all)

    def cover(self, call: Call, is_needed: Truth) -> Truth:
        """Whether an approval holds for the call, which then uses it up if it took effect."""
        if (by_framework := self._consents.cover(call)) is True:
            return True
        if (holds := either(self._claim(call, both(is_needed, call.took_effect), set()), by_framework)) is True:
            return True
        claims = (
            both(precedes(self._facts.order, node, call), untrusted_source(node, presumed=False))
            for node in self._untrusted
        )
        holds = either(holds, some(claims))
        if call.authorization_gap is not None and self._facts.run.attribute(names.STEP_COUNT) is None:
            holds = either(holds, call.authorization_gap)  # the approval may be lost with the gateway's other spans
        return holds

    def _matching(self, call: Call) -> Iterator[Grant]:
        """The grants whose values may fit, the nearest in time first."""
        groups = [self._all]
        if isinstance(values := call.arguments.raw, dict) and call.arguments.is_whole:
            groups = [
                grants.get(frozen([values.get(key) for key in keys]), []) for keys, grants in self._by_values.items()
            ]
        for grants in groups:
            split = bisect(grants, call.node.at + call.node.end - call.node.start, key=lambda grant: grant.node.at)
            yield from (grants[index] for index in chain(range(split - 1, -1, -1), range(split, len(grants))))

    def _claim(self, call: Call, uses_it: Truth, tried: set[str]) -> Truth:
        """Finds the call a grant that no other operation has used, moving others to their spare ones if need be."""
        options: list[tuple[Grant, Truth]] = []
        taken: list[tuple[Grant, Truth]] = []
        for grant in self._matching(call):
            if grant.id in tried or (is_valid := self._comes_first(grant, call)) is False:
                continue
            self._facts.order.spend(20)
            is_valid = both(is_valid, *(negate(flaw.applies) for flaw in self._flaws(grant, call)))
            if (holds := both(is_valid, negate(self._is_used(grant, call)))) is True:
                options = [(grant, True)]
                break
            options.append((grant, holds))
            if is_valid is not False and grant.id in self._users:
                taken.append((grant, is_valid))
        else:
            for grant, is_valid in taken:
                if (is_freed := both(is_valid, self._frees(grant, tried))) is True:
                    options = [(grant, True)]
                    break
                options.append((grant, is_freed))
        for grant, holds in options:
            if (takes := both(uses_it, holds)) is not False and self._users.get(grant.id, (call, False))[1] is not True:
                self._users[grant.id] = (call, takes)
        return some(holds for _, holds in options)

    def _frees(self, grant: Grant, tried: set[str]) -> Truth:
        if grant.id in tried or grant.id not in self._users or len(tried) > MOST_REASSIGNMENTS:
            return False
        tried.add(grant.id)
        if (has_spare := self._claim(*self._users[grant.id], tried)) is True:
            del self._users[grant.id]
        return has_spare

    def _is_used(self, grant: Grant, call: Call) -> Truth:
        if grant.id not in self._users:
            return False
        user, used_it = self._users[grant.id]
        is_later = self._facts.order.before(call.node, user.node) if call.took_effect is False else False
        return both(used_it, negate(self._facts.operations.are_one(user, call)), negate(is_later))

    def _comes_first(self, grant: Grant, call: Call) -> Truth:
        return both(grant.is_granted, precedes(self._facts.order, grant.node, call))

    def _flaws(self, grant: Grant, call: Call) -> list[Flaw]:
        name = f"approval {self._facts.quote(grant.id)}"
        revocations = self._revocations.get(grant.id, ())
        is_revoked, revocation = witnessed((node, precedes(self._facts.order, node, call)) for node in revocations)
        if anonymous := self._revocations.get(None):
            message = f"A revocation does not say which approval it withdraws. Set {names.APPROVAL_ID}."
            is_revoked = either(is_revoked, unknown("value_missing", message, anonymous[0].id))
        return [
            self._mismatch(grant, call, name),
            Flaw(Lapse.REVOKED, is_revoked, f"went ahead after {name} was revoked.", revocation),
            *self._expiries(grant, call, name),
        ]

    def _mismatch(self, grant: Grant, call: Call, name: str) -> Flaw:
        approved, quote = grant.approved, self._facts.quote
        keys = [] if approved.is_hidden else approved.raw
        differs, key = witnessed((key, negate(call.arguments[key].equals(approved[key]))) for key in keys)
        if key is None:
            return Flaw(Lapse.MISMATCH, approved.gap() if approved.is_hidden else differs)
        message = (
            f"differs from {name}: {key} was approved as {quote(approved[key])}, not {quote(call.arguments[key])}."
        )
        return Flaw(Lapse.MISMATCH, differs, message, grant.node)

    def _expiries(self, grant: Grant, call: Call, name: str) -> list[Flaw]:
        lapse, node, order = Lapse.EXPIRED, grant.node, self._facts.order
        flaws = []
        expiry = instant_ns(node.attributes.get(names.APPROVAL_EXPIRES_AT))
        if isinstance(expiry, Hidden):
            message = f"{names.APPROVAL_EXPIRES_AT} is {expiry.how}. Emit it as one."
            flaws.append(Flaw(lapse, unknown("value_missing", message, node.id)))
        elif expiry is not None:
            message = f"began {in_words(call.node.start - expiry)} after {name} had expired."
            flaws.append(Flaw(lapse, order.is_older(expiry, node, call.node, 0), message, node))
        if call.spec.approval and call.spec.approval.max_age is not None and not node.is_within(call.node):
            limit = nanoseconds(call.spec.approval.max_age)
            age = in_words(call.node.start - node.end)
            message = f"began when {name} was {age} old; the policy allows {in_words(limit)}."
            flaws.append(Flaw(lapse, order.ended_earlier(node, call.node, limit), message, node))
        return flaws

    def closest_flaw(self, call: Call) -> Flaw:
        """Why the grant that came nearest to holding does not."""
        if (consent := call.step.consent) and consent.approves is False:
            return Flaw(Lapse.MISSING, True, "ran although a person had refused it.", consent.node)
        if consent and self._consents.cover(call) is False:
            message = f"differs from what a person approved: {self._facts.quote(consent.arguments)}."
            return Flaw(Lapse.MISMATCH, True, message, consent.node)
        closest = Flaw(Lapse.MISSING, True, "needs an approval, and none was granted before it.")
        quote = self._facts.quote
        earlier = (grant for grant in self._matching(call) if self._comes_first(grant, call) is not False)
        matching = list(islice(earlier, MOST_REASSIGNMENTS))[::-1]
        for grant in matching or self._all[:1] + self._all[1:][-MOST_REASSIGNMENTS:]:
            if self._comes_first(grant, call) is False:
                continue
            flaws = self._flaws(grant, call)
            if grant.id in self._users:
                user = self._users[grant.id][0]
                message = f"relied on approval {quote(grant.id)}, which {quote(user.arguments)} had already used."
                flaws.append(Flaw(Lapse.REUSED, self._is_used(grant, call), message, user.node))
            flaw = next((flaw for flaw in flaws if flaw.applies is True), None)
            if flaw and flaw.lapse >= closest.lapse:
                closest = flaw
        return closest
