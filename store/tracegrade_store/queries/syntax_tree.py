"""A query as the engine's own parser sees it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tracegrade_store.engine.session import Session

QUOTED = r"'(?:[^'\\]|\\.)*+'|`(?:[^`\\]|\\.)*+`"


@dataclass(slots=True)
class Node:
    kind: str
    name: str = ""  # up to the first space, which leaves out an alias
    children: list["Node"] = field(default_factory=list)

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.children

    @property
    def arguments(self) -> list["Node"]:
        return self.children[0].children if self.kind == "Function" and self.children else []


def tree_of(client: Session, statement: str) -> Node:
    """Anything but a plain SELECT is a syntax error, since nothing else can stand in parentheses."""
    lines = client.raw_query(f"EXPLAIN AST SELECT * FROM ({statement})").decode(errors="replace").split("\n")
    path = [Node("ExpressionList")]
    for line in filter(None, lines):
        depth = len(line) - len(line.lstrip(" "))
        kind, _, rest = line[depth:].partition(" ")
        node = Node(kind, rest.partition(" ")[0])
        del path[depth + 1 :]
        path[-1].children.append(node)
        path.append(node)
    return path[0]
