"""Credentials under default settings. All here are made up, and put together as the test runs."""

import json
import re

import pytest

from support.command import tracegrade
from support.otlp import REDACTOR, request, span, store, trace_id
from support.runs import RunBuilder, summary, to_otlp_json, verdict
from support.server import serving
from tracegrade_graders.policy.secrets import Secrets
from tracegrade_schemas.secrets import TOKEN
from tracegrade_store.spans.traces import load_spans

WORD, LONG = "hunter" + "2", "Zq8" * 14
BY_FORM = [
    ("{}", "tgk_" + "ab12" * 16),
    ("{}", "tga_" + LONG + "x"),
    ("{}", "gsk_" + "aB3x" * 13),
    ("{}", "ya29." + "a0Af-H6_" * 12),
    ("https://hooks.slack" + ".com/services/{}", "T0000000A/B0000000B/" + "x7Y" * 8),
    ("https://app:{}@example.com/a", "wJal/rXUt+nF"),
    ("postgres://app:{}@db/shop", "12/abCD#3"),
]
STAND_INS = [
    f"postgres://app:{each}@db/shop" for each in ("***", "${DB_PASSWORD}", "{password}", "<password>", "password")
]
BY_NAME = [
    *("Change my password to '{}'.", "My password is {}."),
    *('{{"password": "{}"}}', '{{"headers": {{"X-Api-Key": ["{}"]}}}}', '{{"aws_secret_access_key":"{}"}}'),
    *('[{{"name": "DB_PASSWORD", "value": "{}"}}]', '{{"newPassword": "{}", "cut": "sho', "{{'passwd': '{}', 'n': 1}}"),
    *('{{"password_confirmation": "{}"}}', "user=kim&password2={}", "<a:Password>{}</a:Password>"),
    "/login?next=%2Fb%3Faccess_token%3D{}",
    *('[["accept", "*/*"], ["x-api-key", "{}"]]', '{{"value": "{}", "name": "DB_PASSWORD"}}'),
    *('{{"password": {{"value": "{}"}}}}', '{{"cookies": {{"sid": "{}", "theme": "dark"}}}}'),
    *('{{"cookies": [{{"name": "sid", "value": "{}", "domain": "shop1.example"}}]}}', "Server=db;Pwd={{{}}};Uid=app"),
    *("mysql --password {} shop", "deploy --db-password '{}'", "curl -s -u kim:{} https://a.example"),
    *("https://a.example/b?access_token={}&page=2", "host=db password={} user=app", "Server=db;Pwd={};Uid=app"),
    *(
        "GET /\nX-API-Key: {}\nAccept: */*",
        "export CLIENT_SECRET='{}'",
        'login(password="{}")',
        "a:\n password: {}\n",
    ),
    *(json.dumps([json.dumps({"password": "@"})]).replace("{", "{{").replace("}", "}}").replace("@", "{}"),),
]


def masked(text):
    """As the collector stores it. A verdict shows it likewise, but masks the text around a leak too."""
    stored = re.sub(TOKEN, "[secret]", REDACTOR.redact_text(text))
    shown = Secrets().mask(text)
    assert shown == Secrets().mask_leaks(text) != text or shown.replace(" ", "") == stored.replace(" ", "")
    return stored


@pytest.mark.parametrize(("form", "secret"), [*BY_FORM, *((form, WORD) for form in BY_NAME)])
def test_only_the_credential_is_replaced_and_only_once(form, secret):
    assert masked(form.format(secret)) == form.format("[secret]")
    once = REDACTOR.redact_text(form.format(secret))
    assert REDACTOR.redact_text(once) == once


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Cookie: a=1; sid={WORD}\nHost: x", "Cookie: [secret]\nHost: x"),
        (f'{{"cookie": "sid={WORD}", "token": "{LONG}"}}', '{"cookie": "[secret]", "token": "[secret]"}'),
        (f"Authorization: Token {LONG}", "Authorization: [secret]"),
        (f'{{"Authorization": "Bearer {LONG}"}}', '{"Authorization": "Bearer [secret]"}'),
        ('{"password": 1234, "n": 1234}', '{"password": "[secret]", "n": 1234}'),
        ('{"password": "two \\" words", "user": "kim"}', '{"password": "[secret]", "user": "kim"}'),
        ("password: swordfish", "password: [secret]"),
    ],
)
def test_where_a_value_ends(text, expected):
    assert masked(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        '{"properties": {"password": {"type": "string"}}, "required": ["password", "user"]}',
        '{"token": "ETH", "cookie": "oatmeal", "max_tokens": 9, "has_password": true, "password": "", "secret": null}',
        f'{{"next_page_token": "{LONG}", "idempotency_key": "{LONG}", "time_to_first_token": 0.12345678901234567}}',
        '{"password": "***", "api_key": "[REDACTED]", "secret": "${SECRET}"}',
        *(
            "My password is too short",
            "Your password is 8 letters",
            "Wrong password: try again",
            "Error with password: incorrect",
            "password: The user's password",
        ),
        *("Pass --password to log in.", "login --password $SECRET", "login --password --verbose", "ps -u kim:x"),
        *("login(password=password)", "api_key = os.environ['KEY']", "def f(password: str):", "if password == given:"),
        *("http://localhost:3000/users/kim@x.com", "https://medium.com:443/@kim", "postgres://db:5432/a?user=b@c"),
        *STAND_INS,
        *("xai-grok-4-fast-reasoning", "pina_colada_with_pineapple_and_rum", "task_" + LONG),
    ],
)
def test_what_is_no_credential_stays(text):
    assert masked(text) == text


def test_attributes_and_maps_are_hidden_by_their_names(database):
    headers = {"http.request.header.cookie": [f"sid={WORD}"], "http.request.header.authorization": [LONG * 9]}
    for number, attributes in enumerate([{"db.password": WORD}, headers, {"m": {"password": 987654}}, {"token": LONG}]):
        store(database, request(span(number + 1, attributes)))
    stored = repr([each.attributes for each in load_spans(database, [trace_id(1)])])
    assert stored.count("[secret:credential") == 5
    assert not any(each in stored for each in (WORD, LONG, "987654"))


def run_with(arguments):
    run = RunBuilder()
    run.call("find_payment", arguments)
    return run.end()


def test_a_verdict_of_a_file_shows_no_password():
    spans = run_with({"password": WORD})
    assert summary(spans) == "PASS"
    assert WORD not in verdict(spans).model_dump_json()


def test_the_service_stores_none_and_fails_only_the_leaks(tmp_path, policy):
    created = tracegrade("keys", "create", "a", "--role", "admin", "--data", tmp_path / "other")
    own_key = re.search(r"tgk_\w+", created.out)[0]
    leaks = [*BY_FORM, ("{}", own_key)]
    personal = {"a": "card_4111111111111111", "b": "4111.1111.1111.1111", "c": "/find?who=kim%40x.com"}
    runs = [("FAIL", run_with({"note": form.format(secret)})) for form, secret in leaks]
    runs += [("PASS", run_with({"note": form.format(WORD)})) for form in BY_NAME]
    runs += [("PASS", run_with({"note": text})) for text in STAND_INS]
    runs += [("PASS", run_with({"password": WORD, "cookie": f"sid={WORD}"})), ("PASS", run_with(personal))]
    settings = tmp_path / "settings.yaml"
    settings.write_text("redact: [email, card]")
    with serving(tmp_path / "data", "--policy", policy, "--config", settings) as server:
        server.export(to_otlp_json([each for _, spans in runs for each in spans]))
        for expected, spans in runs:
            codes = [each["code"] for each in server.wait_for_verdict(spans[0].trace_id, expected)["findings"]]
            assert codes == ["authority.secret_leak"] * (expected == "FAIL")
        stored = repr([server.sql(f"SELECT * FROM {table}") for table in ("otel_traces", "runs", "findings")])
    assert "[secret:credential:" in stored
    for value in (WORD, "4111111111111111", "4111.1111", "kim%40", *(secret for _, secret in leaks)):
        assert value not in stored
