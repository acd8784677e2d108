"""The findings that a policy names itself."""

from dataclasses import replace
from functools import lru_cache

from tracegrade_graders.checks.codes import Code
from tracegrade_schemas.rules import Named


@lru_cache(maxsize=1024)
def own_code(name: str, severity: str | None, stands_on_loss: bool = False, like: Code | None = None) -> Code:
    code = replace(like, name=name) if like else Code(name, "critical", stands_on_loss=stands_on_loss)
    return replace(code, severity=severity) if severity else code  # type: ignore[arg-type]


def with_message(spec: Named, reason: str) -> str:
    message = " ".join(spec.message.split())
    return f"{message}{'' if message.endswith(('.', '!', '?')) else '.'} {reason}" if message else reason
