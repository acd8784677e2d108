"""What effects are found by, so that a write meets only those that it may repeat."""

from tracegrade_schemas.verdict import Effect

HASHED = "hash:"
Facet = tuple[str, str, str]  # a tool, what is compared, and its value
_FORMS = ("", "hashed", "whole")


def form_of(effect: Effect) -> str:
    """Digests of hashed and of whole arguments cannot be compared."""
    return "hashed" if effect.operation.startswith(HASHED) else "whole" if effect.operation else ""


def _marks(effect: Effect) -> list[Facet]:
    named = (("operation", effect.operation), ("key", effect.key))
    return [(effect.tool, name, value) for name, value in named if value]


def facets_of(effect: Effect) -> list[Facet]:
    """Those under which a write that may repeat it finds it."""
    return [*_marks(effect), (effect.tool, "form", form_of(effect))]


def facets_sought_by(own: Effect) -> list[Facet]:
    """Its own operation and key, the operations that it cannot be compared with, and the runs that were not read."""
    form = form_of(own)
    unlike = [(own.tool, "form", other) for other in _FORMS if not form or other != form]
    return [*_marks(own), *unlike, ("", "form", "")]


def undoing_facets(effect: Effect, *, are_sought: bool) -> list[Facet]:
    """Those by which a write and a call that undoes it find each other."""
    own, named = ("undoes", "is") if are_sought else ("is", "undoes")
    facets = [("", own, name) for name in (effect.record_id, effect.key) if name]
    return facets + [("", named, name) for name in effect.names]
