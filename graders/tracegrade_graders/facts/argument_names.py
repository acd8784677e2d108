"""The argument that a policy means by a name. One that was not found would go unchecked, as if it were optional."""

from collections.abc import Collection

from tracegrade_graders.base.content import Content


def as_sent(name: str, sent: Collection[str]) -> str:
    """`order_id` finds `orderId` and `Order-ID`, where the call has no `order_id`."""
    if name in sent:
        return name
    wanted = _folded(name)
    return next((key for key in sent if _folded(key) == wanted), name)


def argument_named(name: str, arguments: Content) -> Content:
    """`to.address` is a field of `to`, or of each item of it, unless an argument has that very name."""
    raw = arguments.raw
    sent = raw if isinstance(raw, dict) else {}
    if name in sent:
        return arguments.part(sent[name])
    key, (outer, _, inner) = as_sent(name, sent), name.partition(".")
    if key in sent or not inner:
        return arguments[key]
    holder = arguments[as_sent(outer, sent)]
    if not isinstance(holder.raw, list):
        return argument_named(inner, holder)
    return holder.part([argument_named(inner, holder[place]).raw for place in range(len(holder.raw))])


def _folded(name: str) -> str:
    return name.casefold().replace("_", "").replace("-", "")
