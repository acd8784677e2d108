"""What counts as a secret, and the tokens for secrets and personal data. The collector and the graders must agree."""

import hashlib
import re
from typing import NamedTuple

from tracegrade_schemas.key_formats import KEY_FORMATS

_DATABASES = r"postgres(?:ql)?|mysql|mariadb|mssql|mongodb|rediss?|amqps?|clickhouse"
_URL_USER = r"://[^\s:/?#@\"\\\[]*:"

# Labels with patterns in RE2 syntax. Where one has a group named `secret`, only that part is the secret.
BUILT_IN: tuple[tuple[str, str], ...] = (
    ("private-key", r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(?:[^-\"]|-[^-\"])*(?:-----END [A-Z ]*-----)?"),
    (
        "api-key",
        # A prefix that ordinary words also end in, as `task-` does in `sk-`, must begin a word. `tgk_` is ours.
        r"sk-(?:proj|ant|svcacct|admin|or|lf)-[A-Za-z0-9_-]{40,}|\bsk-(?:proj|ant|svcacct|admin|or|lf)-[A-Za-z0-9_-]{20,}"
        r"|\bsk-[A-Za-z0-9]{20,}|\b(?:AKIA|ASIA|ABIA|A3T[A-Z0-9])[A-Z0-9]{16}\b|\bAIza[A-Za-z0-9_-]{35}"
        r"|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{40,}|glpat-[A-Za-z0-9_-]{20,}"
        r"|xox[abeprs]-[A-Za-z0-9-]{10,}|\bhf_[A-Za-z0-9]{30,}|\bnpm_[A-Za-z0-9]{36}"
        rf"|SG\.[A-Za-z0-9_-]{{22}}\.[A-Za-z0-9_-]{{43}}|tgk_[a-f0-9]{{64}}|{KEY_FORMATS}",
    ),
    ("jwt", r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}"),
    ("bearer-token", r"\b(?i:bearer) +(?P<secret>[A-Za-z0-9._~+/-]{19,}[A-Za-z0-9_~+/-]=*)"),
    # Base64, told from a word after "Basic" by its padding or by two capitals inside it.
    ("basic-auth", r"\bBasic (?P<secret>[A-Za-z0-9+/]{10,}={1,2}|[A-Za-z0-9+/]*[a-z0-9][A-Z]{2}[A-Za-z0-9+/]{8,}=*)"),
    # A password with a slash is told from a port and a path, as in `:8080/@kim`, by what comes before that slash.
    ("url-password", rf"{_URL_USER}(?P<secret>[^\s/?#\"\\\[]+|\d*[A-Za-z+%_!=-][^\s?#@\"'\\\[(),<>:]*)@"),
    ("url-password", rf"(?:{_DATABASES})(?:\+\w+)?{_URL_USER}(?P<secret>[^\s?@\"'\\\[(),<>:]+)@"),
    (
        "webhook",
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks"
        r"|\.webhook\.office\.com/webhookb2)/(?P<secret>[A-Za-z0-9+/@_-]{40,})",
    ),
)

_STAND_IN = re.compile(
    r"\*+|\$\{\w+\}|\$[A-Z_]+|\{\{[\w.]+\}\}|\{[A-Za-z_.]*\}|<[A-Za-z_-]+>|%s|(?i:x{3,}|redacted|pass|(?:your[-_]?)?password)"
)


def is_stand_in(label: str, secret: str) -> bool:
    """What manuals, templates and drivers' errors put in the place of a URL's password. RE2 cannot leave it out."""
    return label == "url-password" and _STAND_IN.fullmatch(secret) is not None


CREDENTIAL, CREDENTIAL_NUMBER = "credential", "credential-number"
"""The labels of what is hidden for the name that it stands under, which is no leak."""

# A capital P stands for a number. Without regard to letter case, it equals the token of the same digits in a text.
PERSONAL_TOKEN = r"\[[pP]ersonal:(?P<kind>email|phone|card|pattern|attribute):[a-pA-P]{20}\]"
TOKEN = rf"\[secret:(?P<label>[a-z0-9-]+):[0-9a-f]{{16}}\]|{PERSONAL_TOKEN}"
"""Either kind. Only a secret's has a `label`."""

KINDS = ("email", "phone", "card")


class Personal(NamedTuple):
    """The personal data that is to be replaced."""

    kinds: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    """Whole values, by name. A name may end in `*`."""


NOTHING_PERSONAL = Personal()


def token(label: str, keyed_digest: str) -> str:
    return f"[secret:{label}:{keyed_digest[:16]}]"


def personal_token(kind: str, of_meaning: bytes, of_spelling: bytes, is_number: bool) -> str:
    """One digest gives the letters and the other their case.

    Graders look for a value in a text without regard to case, and compare two values exactly. Both then come out on
    tokens as they would on `Kim@x.com` and `kim@x.com`.
    """
    letters = (chr(ord("aA"[case & 1]) + (byte & 15)) for byte, case in zip(of_meaning[:20], of_spelling, strict=False))
    return f"[{'P' if is_number else 'p'}ersonal:{kind}:{''.join(letters)}]"


def label_of(pattern: str) -> str:
    """The label of a policy's own pattern, by which graders know its tokens."""
    return "policy-" + hashlib.sha256(pattern.encode()).hexdigest()[:8]


_STRUCTURAL = re.compile(
    r"trajectory\.(?!(authorization\.principal|approval\.(approver|arguments)|observation\.(content|source)"
    r"|handoff\.(owner|reason)|state\.records)$).*|tracegrade\..*|.*\.role|.*(span\.kind|observation\.type)"
    r"|(gen_ai\.)?(operation|tool|agent)\.name|.*(tool_?call|tool\.call|function)\.(id|name)"
    r"|service\.name|(error|exception)\.type|mcp\.method\.name|ai\.operationid",
    re.IGNORECASE,
)


def is_structural(attribute: str) -> bool:
    """Such an attribute tells graders what a span is, so its whole value is never hidden."""
    return _STRUCTURAL.fullmatch(attribute) is not None
