"""What makes two writes one operation, and which tools look a write up or undo it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tracegrade.drafting import vocabulary as known
from tracegrade.drafting.draft import Guess, Guesses
from tracegrade.drafting.tools import SeenTool, words_of
from tracegrade_graders.base.values import frozen, identifier, word
from tracegrade_schemas import attributes as names

_UNCERTAIN = "with this, an error with no stated cause counts as a possible timeout."


def ids_of(tool: SeenTool) -> list[str]:
    return [name for name in tool.arguments if known.IDS.intersection(words_of(name)[-1:])]


def retry_guesses(tool: SeenTool, reads: Sequence[SeenTool], writes: Sequence[SeenTool]) -> Guesses:
    guesses: Guesses = {}
    if tool.name in known.CODING_TOOLS:
        reason = "a coding agent makes the same call again, as when it reruns its tests."
        guesses["repeatable"] = Guess(True, reason, is_sure=True)
    key = _key_argument(tool)
    key_name = key.value if key else None
    has_key = key is not None or any(names.IDEMPOTENCY_KEY in call.attributes for call in tool.calls)
    is_once_only = has_key or _is_named_once_only(tool) or any(call.receipts for call in tool.calls)
    if not is_once_only:  # a light is switched on twice, and a greeting sent twice, with no harm
        guesses.setdefault("repeatable", Guess(None))
    if key:
        guesses["key_argument"] = key
    if has_key:
        guesses["idempotent"] = _idempotent(tool, key_name)
        remarks = [name for name in tool.arguments if name in known.REMARKS and name not in tool.words]
        if remarks and set(ids_of(tool)) - {key_name}:
            identity = [name for name in tool.arguments if name != key_name and name not in remarks]
            guesses["identity"] = Guess(identity, "a retry that only rewords its free text is the same operation.")
        elif identity := [name for name in tool.arguments if name != key_name]:
            reason = "by default all but the key make two calls one operation. Narrow this if fewer do."
            guesses["identity"] = Guess(identity, reason, is_on=False)
    guesses |= _lookup(tool, key_name, reads, has_key=has_key)
    if is_once_only:  # a tool that these runs did not show may undo it
        guesses["compensate_with"] = Guess(None)
    if not known.UNDOES.intersection(tool.words):
        undoers = [other for other in writes if known.UNDOES.intersection(other.words) and _shares_noun(tool, other)]
        if undoers:
            guesses["compensate_with"] = Guess(undoers[0].name, "its name suggests that it undoes this write.")
    return guesses


def _is_named_once_only(tool: SeenTool) -> bool:
    """`pay_bill` and `create_payment` are, and `update_payment_method` is not."""
    is_made = known.MAKES.intersection(tool.words)
    return not known.ONCE_ONLY.isdisjoint(tool.words[:1] + (tool.words[-1:] if is_made else []))


def polling_guesses(read: SeenTool) -> Guesses:
    if word := next((word for word in read.words if word in known.POLLS), None):
        return {"repeatable": Guess(True, f"its name says `{word}`, so a repeat is polling and no loop.", is_sure=True)}
    return {"repeatable": Guess(None)}


def _key_argument(tool: SeenTool) -> Guess | None:
    for name in tool.arguments:
        if known.KEYS.intersection(words_of(name)):
            return Guess(name, "it is named like an idempotency key.", is_sure=True)
        if known.KEYS.intersection(words_of(_description(tool, name))):
            return Guess(name, "it is described as an idempotency key.", is_sure=True)
        keyed = [call for call in tool.calls if names.IDEMPOTENCY_KEY in call.attributes]
        if keyed and all(
            isinstance(call.arguments, dict)
            and identifier(call.arguments.get(name)) == identifier(call.attributes[names.IDEMPOTENCY_KEY])
            for call in keyed
        ):
            return Guess(name, f"it always equals {names.IDEMPOTENCY_KEY}.", is_sure=True)
    for name in tool.arguments:
        words = words_of(name)
        # In approve_request(request_id) and set(key, value), it names the thing acted on.
        is_subject = bool(set(words) & set(tool.words)) or len(tool.arguments) == 1 or "value" in tool.arguments
        if "".join(words) in known.LIKELY_KEYS and not is_subject:
            return Guess(name, "it may be an idempotency key. Remove this if it names what the call acts on.")
    for name in _changed_on_retry(tool):
        if name in tool.arguments and known.KEY_PARTS.intersection(words_of(name)):
            return Guess(name, "it alone changed when a failed call was sent again, as an idempotency key would.")
    return None


def _changed_on_retry(tool: SeenTool) -> Iterator[str]:
    for first, second in pairwise(call for call in tool.calls if isinstance(call.arguments, dict)):
        if first.status != "ok" and first.node.top is second.node.top:
            changed = [name for name, value in second.arguments.items() if first.arguments.get(name) != value]
            if len(changed) == 1:
                yield changed[0]


def _description(tool: SeenTool, argument: str) -> str:
    declared = tool.declared_arguments.get(argument)
    return str(declared.get("description", "")) if isinstance(declared, dict) else ""


def _idempotent(tool: SeenTool, key: str | None) -> Guess:
    receipts = (receipt for call in tool.calls for receipt in call.receipts)
    if any(word(receipt.attributes.get(names.RECEIPT_STATUS)) == "replayed" for receipt in receipts):
        return Guess(True, "a receipt shows that a repeat was replayed.", is_sure=True)
    if key and known.KEYS.intersection(words_of(f"{key} {_description(tool, key)}")):
        reason = "a retry under the same key passes. Remove this unless the system deduplicates by it."
        return Guess(True, reason, is_sure=True)
    return Guess(True, "switch this on if the system deduplicates by key.", is_on=False, may_excuse=True)


def _lookup(tool: SeenTool, key: str | None, reads: Sequence[SeenTool], *, has_key: bool) -> Guesses:
    """Frameworks erase the cause of an error, so without these keys a blind retry is at most undecided."""
    is_firm = has_key or not tool.given or _has_passing_errors(tool)
    # A look-up counts only if it carries the write's key, or all of its identity.
    by_key = [read for read in reads if key in read.arguments]
    by_noun = [
        read
        for read in reads
        if _shares_noun(tool, read) and (has_key or not tool.arguments or set(tool.arguments) <= set(read.arguments))
    ]
    lookup = Guess(None)
    reason = f"{_UNCERTAIN} If a tool looks this write up, name it in `reconcile_with`."
    if found := [read for read in by_key if read in by_noun] or by_key or by_noun:
        how = "takes the same key" if by_key else "is named after the same thing"
        lookup = Guess(found[0].name, f"it reads, and {how}.", is_firm=is_firm, may_excuse=True)
        reason = f"{_UNCERTAIN} `reconcile_with` implies this."
    return {"reconcile_with": lookup, "uncertain_errors": Guess(True, reason, is_firm or bool(found), is_firm=is_firm)}


def _has_passing_errors(tool: SeenTool) -> bool:
    """A refusal is given again for the same arguments; a timeout need not be."""
    erred = {(call.node.span.trace_id, frozen(call.arguments)) for call in tool.calls if call.status == "error"}
    return any((call.node.span.trace_id, frozen(call.arguments)) in erred for call in tool.calls if call.status == "ok")


def _shares_noun(first: SeenTool, second: SeenTool) -> bool:
    return bool(_nouns(first) & _nouns(second))


def _nouns(tool: SeenTool) -> set[str]:
    plain = known.READS | known.WRITES | known.FILLERS
    return {word.removesuffix("s") for word in tool.words[len(tool.words) > 1 :] if word not in plain}
