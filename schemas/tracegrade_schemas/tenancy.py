"""Senders choose a run's name, so under a key with a tenant its id is `@tenant/name`, which no other can claim."""

import re

_QUALIFIED = re.compile(r"@([^/]*)/(.*)", re.DOTALL)


def run_id_of(tenant: str, name: str) -> str:
    return f"@{tenant}/{name}" if tenant or _QUALIFIED.match(name) else name


def tenant_of(run_id: str) -> str:
    """Empty for a run that no key with a tenant sent, whatever tenant it claims."""
    return match[1] if "@" in run_id and (match := _QUALIFIED.match(run_id)) else ""


def name_of(run_id: str) -> str:
    return match[2] if "@" in run_id and (match := _QUALIFIED.match(run_id)) else run_id
