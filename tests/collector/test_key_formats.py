"""Our key formats, held to the catalog of Kingfisher. Only its patterns are read: nothing is scanned or verified."""

import random
import re
from functools import cache
from re import _constants as op
from re import _parser
from string import ascii_letters, digits

import pytest
from kingfisher_sdk import Rules

from support.otlp import REDACTOR
from tracegrade_graders.policy.secrets import Secrets

# Such a rule finds a value by the words near it, as our names of credentials do.
BY_CONTEXT = re.compile(r"\(\?:=\|>\||\[\\w\.-\]\{0,|\(\?:\.\|\[\\n\\r\]\)|\[\\s\\S\]\{|\(\?s|\\s\*|\(\?x\)")
LEFT_OUT = {
    "is public, or meant for a browser": """
        configcat-sdk-key-extended devcycle-client-sdk-key devcycle-mobile-sdk-key flutterwave-public-key
        posthog-project-api-key""",
    "words, ids or base64 can have this form, and a false leak accuses a run": """
        azure-ad-client-secret brave-search-api-key clickhouse-cloud-api-secret-key devcycle-server-sdk-key
        exoscale-api-key facebook-access-token facebook-page-access-token jwt-base64 lichess-personal-access-token
        maxmind-license-key octopus-deploy-api-key persona-production-api-key pinterest-access-token
        proof-full-access-api-key salesforce-access-token.1 tableau-personal-access-token.1 thunderstore-api-token.1
        voyageai-api-key zai-api-key""",
    "ours takes only the usual form of it": """
        atlassian-api-token aws-access-token aws-amazon-bedrock-api-key-long-lived deepseek-api-key jwt kimi-api-key
        polar-oauth-access-token polar-organization-access-token polar-personal-access-token private-key
        sendgrid-api-token slack-legacy-workspace-token slack-session-cookie square-access-token stripe-access-token
        temporal-cloud-api-key.1 vault-service-token generic-credential-uri mongodb-connection-string
        secrets/bitbucketcredentials secrets/codecatalystcredentials secrets/codecommitcredentials""",
    "ours takes the password of such a URL, and leaves its host": "sidekiq-sensitive-url",
    "is told by the text around it": """
        azure-app-configuration-connection-string azure-servicebus-connection-string curl-auth-header curl-auth-user
        canadian-digital-service-notify-api-key gitlab-incoming-mail-address-token gitlab-session-cookie""",
}
SECRETS = Secrets()
NOT_OURS = {name for names in LEFT_OUT.values() for name in names.split()}


@pytest.fixture(scope="module")
def catalog():
    rules = Rules(cache=False)
    patterns = {each["id"]: rules.detail(each["id"])["pattern"] for each in rules.metadata() if each["visible"]}
    return {name.partition(".")[2]: pattern for name, pattern in patterns.items() if not BY_CONTEXT.search(pattern)}


def made_up(parts, chance):
    """A text that a parsed pattern matches."""
    text = ""
    for kind, given in parts:
        if kind is op.LITERAL:
            text += chr(given)
        elif kind is op.ANY:
            text += "."
        elif kind is op.IN:
            text += chance.choice(characters_of(tuple(given)))
        elif kind is op.SUBPATTERN:
            text += made_up(given[-1], chance)
        elif kind is op.BRANCH:
            text += made_up(chance.choice(given[1]), chance)
        elif kind in (op.MAX_REPEAT, op.MIN_REPEAT):
            least, most, part = given
            times = least + 12 if most is op.MAXREPEAT else chance.choice([least, most])
            text += "".join(made_up(part, chance) for _ in range(times))
    return text


@cache
def characters_of(members):
    allowed = set()
    for kind, given in members:
        if kind is op.CATEGORY:
            allowed |= set({op.CATEGORY_DIGIT: digits, op.CATEGORY_WORD: ascii_letters + digits}.get(given, " "))
        elif kind is not op.NEGATE:
            first, last = given if kind is op.RANGE else (given, given)
            allowed |= set(map(chr, range(first, last + 1)))
    return sorted(set(ascii_letters + ".") - allowed if members[0][0] is op.NEGATE else allowed)


def samples(pattern):
    pattern = re.sub(r"\(\?i\)|\(\?:\\\\\?\[['\"].*", "", pattern).replace("[:alnum:]", "A-Za-z0-9").replace(r"\z", "$")
    chance = random.Random(0)
    return [made_up(_parser.parse(pattern), chance) for _ in range(12)]


def is_hidden(sample):
    """Whether collector and graders both find it, and too little of its end is left to matter."""
    return sample[-16:] not in REDACTOR.redact_text(f"Use {sample} now") and SECRETS.mask_leaks(sample) != sample


def test_each_format_of_the_catalog_is_found_or_left_out_for_a_reason(catalog):
    ours = {name: pattern for name, pattern in catalog.items() if name not in NOT_OURS}
    missed = {name: sample for name, pattern in ours.items() for sample in samples(pattern) if not is_hidden(sample)}
    assert not missed
    assert len(ours) > 140
    assert catalog.keys() >= NOT_OURS
