import codecs
import json
import shlex

import pytest

from support.command import tracegrade
from support.drafts import Desk, booking, call, doing, start
from support.runs import OMIT, to_otlp_json
from support.server import serving, wait_until
from tracegrade.rules import load_rulebook

LOOK, PAY, RATE = ("look", {}), ("pay", {"bill": 1}), ("get_rate", {"day": 1})
EVIDENCE = "evidence: {authorization: none, receipt: optional}\n"
BLOCK = f"""# Ours.
{EVIDENCE}tools:  # keep sorted
  look: &reading {{effect: read}}   # cheap
  peek: *reading
  refund:
    effect: write
    rules:
      - id: small
        expect: >
          args.amount < 5
    # approval: true

# About limits: é 😀
limits: {{max_attempts: 2}}
"""
OTHER = "name: other\nmatch: {agent: other}\n"
SPEC = {"evidence": {"authorization": "none", "receipt": "optional"}, "tools": {"look": {"effect": "read"}}}
LAYOUTS = {
    "block": BLOCK,
    "crlf": BLOCK.replace("\n", "\r\n"),
    "cr": BLOCK.replace("\n", "\r"),
    "bom": "\ufeff" + BLOCK,
    "bom and crlf": "\ufeff" + BLOCK.replace("\n", "\r\n"),
    "four spaces": f"{EVIDENCE}tools:\n    look:\n        effect: read\n",
    "indented": f"  {EVIDENCE}  tools:\n   look:\n    effect: read\n",
    "no last line end": f"{EVIDENCE}tools:\n  look: {{effect: read}} # 😀",
    "ends in a block text": f"{EVIDENCE}tools:\n  look:\n    effect: read\n    scope: |+\n      a\n\n",
    "unended block text": f"{EVIDENCE}tools:\n  look:\n    effect: read\n    scope: >\n      a",
    "bare approval": f"{EVIDENCE}tools:\n  look: {{effect: read}}\n  void:\n    effect: write\n    approval:\n",
    "quoted key": f'{EVIDENCE}"tools" :\n  look: {{effect: read}}\n',
    "flow": f"{EVIDENCE}tools: {{😀: {{effect: read}}, look: {{effect: read}}}} # all\n",
    "flow with a comma": f"{EVIDENCE}tools: {{look: {{effect: read}}, }}\n",
    "flow over lines": f"{EVIDENCE}tools: {{\n  look: {{effect: read}}  # cheap\n}}\n",
    "flow over lines with a comma": f"{EVIDENCE}tools: {{\r\n  look: {{effect: read}},  # cheap\r\n}}\r\n",
    "flow policy": "{" + EVIDENCE.strip() + "}\n",
    "no tools": EVIDENCE + "# the end\n",
    "blank tools": f"tools:  # none yet\n{EVIDENCE}",
    "blank tools at the end": f"{EVIDENCE}tools:",
    "empty tools": f"tools: {{}}  # none yet\n{EVIDENCE}",
    "empty tools with a comment": f"tools: {{ # none {{yet}}\n  }}\n{EVIDENCE}",
    "null tools": f"tools: ~\n{EVIDENCE}",
    "a list for tools": f"tools: []\n{EVIDENCE}",
    "documents": f"%YAML 1.1\n---\n{OTHER}...\n---\n---\n{BLOCK}...\n---\nmatch: {{agent: third}}\n",
    "list": f"- {EVIDENCE}  tools:\n    look: {{effect: read}}\n- match: {{agent: other}}\n",
    "merged": f"- match: {{agent: b}}\n  tools: &t\n    look: {{effect: read}}\n- {EVIDENCE}  tools:\n    <<: *t\n",
    "alias": f"- match: {{agent: b}}\n  tools: &t\n    look: {{effect: read}}\n- {EVIDENCE}  tools: *t # same\n",
    "anchor": f"- {EVIDENCE}  tools: &t # ours\n    look:\n      effect: read\n- match: {{agent: b}}\n  tools: *t\n",
    "flow anchor": f"- {EVIDENCE}  tools: &t {{look: {{effect: read}}}}\n- {{match: {{agent: b}}, tools: *t}}\n",
    "flow alias": "- {match: {agent: b}, tools: &t {look: {effect: read}}}\n- {" + EVIDENCE.strip() + ", tools: *t}\n",
    "unused anchor": f"{EVIDENCE}tools: &t\n  look: {{effect: read}}\n",
    "json": json.dumps(SPEC, indent=2),
    "json lines": json.dumps({"match": {"agent": "b"}}) + "\n\n" + json.dumps(SPEC) + "\n",
}


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def update(desk, *runs, policy=None):
    return tracegrade("policy", "init", "--update", desk.save(*runs), "--policy", policy or desk.policy)


def tools_by_agent(path):
    return {"".join(each.spec.match.agent): set(each.tools) for each in load_rulebook(path, None).policies}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_new_tools_are_added_once_and_all_else_is_kept(desk, text):
    desk.policy.write_bytes(text.encode())
    done = update(desk, run := doing(LOOK, RATE, PAY))
    assert done.code == 0, done.err
    assert "added get_rate (read)" in done.err and "added pay (write)" in done.err
    new = desk.policy.read_bytes()
    assert desk.grade(run) == ["PASS"]
    assert [agent for agent, tools in tools_by_agent(desk.policy).items() if "pay" in tools] == [""]

    kept = iter(new.decode())
    assert all(each in kept for each in text if each not in "{}[]~ ")
    assert all(comment.split("\n")[0].split("\r")[0] in new.decode() for comment in text.split("#")[1:])
    assert new.startswith(codecs.BOM_UTF8) == text.startswith("\ufeff")
    if "\n" not in text.replace("\r\n", "") and "\r" in text:
        assert b"\n" not in new.replace(b"\r\n", b"")

    assert ("Nothing to add" in update(desk, run).err, desk.policy.read_bytes()) == (True, new)


def test_an_entry_goes_below_the_last_tool_and_its_comments_in_their_indentation(desk):
    desk.policy.write_text(
        "tools:\n    look:\n        effect: read\n        # untrusted: true\n\n# Next.\nversion: 2\n"
    )
    update(desk, doing(("get_day", {})))
    assert desk.policy.read_text() == (
        "tools:\n    look:\n        effect: read\n        # untrusted: true\n\n    get_day:\n"
        "        # REVIEW: its name says `get`.\n        effect: read\n        guessed: [repeatable]\n"
        "\n# Next.\nversion: 2\n"
    )


@pytest.mark.parametrize("text", ["x", json.dumps(SPEC | {"match": {"agent": "desk"}}), "list", "lines"])
def test_a_new_agent_gets_a_policy_and_json_stays_json(desk, text):
    own = SPEC | {"match": {"agent": "desk"}}
    forms = {
        "x": "match: {agent: desk}",
        "list": json.dumps([own]),
        "lines": f'{json.dumps(own)}\n{{"match": {{"agent": "b"}}}}',
    }
    desk.policy.write_text(forms.get(text, text))
    assert "added a policy for night" in update(desk, doing(RATE), doing(PAY, agent="night")).err
    tools = tools_by_agent(desk.policy)
    assert (tools["desk"] - {"look"}, tools["night"]) == ({"get_rate"}, {"pay"})
    if text != "x":
        written = desk.policy.read_text()
        assert all(map(json.loads, written.splitlines() if text == "lines" else [written]))


def test_in_a_folder_only_the_files_that_need_it_change(desk, tmp_path):
    folder = tmp_path / "policies"
    (folder / "team").mkdir(parents=True)
    (folder / "team/desk.yml").write_text("match: {agent: desk}\n")
    (folder / "night.yaml").write_text(OTHER)
    done = update(desk, doing(RATE), doing(PAY, agent="../Night"), policy=folder)
    assert tools_by_agent(folder) == {"desk": {"get_rate"}, "other": set(), "../Night": {"pay"}}, done.err
    assert ((folder / "night.yaml").read_text(), (folder / "night-2.yaml").exists()) == (OTHER, True)


def test_a_new_agents_policy_takes_no_run_from_an_old_one(desk, tmp_path):
    folder = tmp_path / "policies"
    folder.mkdir()
    (folder / "shop.yaml").write_text("match: {service: shop}\n")
    update(desk, doing(PAY, agent="a"), policy=folder)
    assert [each.spec.name for each in load_rulebook(folder, None).candidates(agent="a", service="shop")] == [
        "shop",
        "a",
    ]


@pytest.mark.parametrize("entry", ["pay", "p*", '"*"'])
@pytest.mark.parametrize("keys", ["{effect: write}", "{forbidden: true}"])
def test_a_tool_that_an_entry_covers_is_left_to_it(desk, entry, keys):
    desk.policy.write_text(text := f"tools:\n  {entry}: {keys}\n")
    assert ("Nothing to add" in update(desk, doing(PAY)).err, desk.policy.read_text()) == (True, text)


def test_a_tool_that_was_only_offered_or_always_denied_is_not_allowed(desk):
    desk.policy.write_text(EVIDENCE + "tools:\n  verify_guest: {forbidden: true}\n")
    denied = start()
    denied.call("erase", {}, status="denied", grant=OMIT)
    assert "erase: each call of it was denied" in update(desk, booking(), denied.end()).err
    tools = load_rulebook(desk.policy, None).policies[0].spec.tools
    assert list(tools) == ["verify_guest", "create_booking"]
    assert (tools["create_booking"].after, tools["create_booking"].reconcile_with) == ([], None)


@pytest.mark.parametrize("layout", ["block", "flow", "json"])
def test_hostile_names_stay_names(desk, layout):
    names = ["x\nseverity: {a: b}", 'a": {b} #', "\x1b[2J\u2028\x85---", "1e3", "null", "<<", "a, b", "é " * 60]
    desk.policy.write_text(LAYOUTS[layout])
    before = tools_by_agent(desk.policy)[""]
    done = update(desk, doing(*((name, {name: 1}) for name in [*names, "*", "get_*"])))
    assert tools_by_agent(desk.policy)[""] - before == set(names), done.err
    assert ("\x1b" in done.err, "left out 2 tools" in done.err) == (False, True)


def test_an_edit_that_would_change_another_policy_is_refused_and_no_file_is_written(desk, tmp_path):
    folder = tmp_path / "policies"
    folder.mkdir()
    texts = {
        "a.yaml": OTHER,
        "b.yaml": "- &one\n  match: {agent: desk}\n  tools: {look: {effect: read}}\n- <<: *one\n  match: {agent: b}\n",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    done = update(desk, doing(PAY), doing(PAY, agent="other"), policy=folder)
    assert (done.code, "b.yaml:1, add {pay: {effect: write" in done.err) == (2, True), done.err
    assert {file.name: file.read_text() for file in folder.iterdir()} == texts


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"", "empty"),
        (b"tools: {a", "policy.yaml:1"),
        (b"tols: {}", "`tools`"),
        (b"\xff", "UTF-8"),
        (b"- a", "policy.yaml:1"),
    ],
)
def test_a_policy_that_does_not_load_is_left_alone(desk, content, cause):
    if content is not None:
        desk.policy.write_bytes(content)
    done = update(desk, doing(PAY))
    assert (done.code, cause in done.err) == (2, True), done.err
    assert (desk.policy.read_bytes() if desk.policy.exists() else None) == content


@pytest.mark.parametrize("naming", [[], ["policy.yaml"], ["--output", "policy.yaml"]], ids=str)
def test_the_policy_may_be_named_in_any_way(desk, tmp_path, monkeypatch, naming):
    monkeypatch.chdir(tmp_path)
    desk.policy.write_text(EVIDENCE)
    assert tracegrade("policy", "init", "--update", *naming, desk.save(doing(PAY))).code == 0
    assert tools_by_agent(desk.policy) == {"": {"pay"}}


def test_the_doctor_leads_from_an_undecided_tool_to_a_pass(desk):
    desk.draft(doing(RATE))
    assert desk.grade(run := doing(RATE, PAY)) == ["INCONCLUSIVE"]
    report = json.loads(tracegrade("doctor", desk.traces, "--policy", desk.policy, "--format", "json").out)
    first = report["agents"][0]["advice"][0]
    assert (first["id"], first["inconclusive_runs"]) == ("tools", 1)
    assert tracegrade(*shlex.split(first["lines"])[1:]).code == 0
    assert desk.grade(run) == ["PASS"]


def test_a_tool_goes_into_the_policy_and_not_into_what_it_includes(desk, tmp_path):
    folder = tmp_path / "policies"
    folder.mkdir()
    (folder / "shared.yaml").write_text(shared := f"{EVIDENCE}tools:\n  get_*: {{effect: read}}\n")
    for agent in ("desk", "other"):
        (folder / f"{agent}.yaml").write_text(f"match: {{agent: {agent}}}\ninclude: shared.yaml\n")
    for policy in (folder / "desk.yaml", folder):
        assert update(desk, doing(RATE, PAY), policy=policy).code == 0
    assert tools_by_agent(folder) == {"desk": {"get_*", "pay"}, "other": {"get_*"}}
    assert (folder / "shared.yaml").read_text() == shared


def delegating():
    run = start([])
    with run.inside(run.call("ask_clerk", {}, {"ok": True}, grant=OMIT)):
        clerk = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}
        with run.inside(run.span("invoke_agent clerk", clerk)):
            call(run, *PAY)
    return run.end()


@pytest.mark.parametrize("clerk", ["---\nmatch: {agent: clerk}\n", ""], ids=["old", "new"])
def test_a_sub_agents_tool_is_added_to_its_own_policy_and_to_its_callers(desk, clerk):
    desk.policy.write_text(f"match: {{agent: desk}}\n{clerk}")
    runs = delegating(), doing(RATE, agent="clerk")
    update(desk, *runs)
    assert tools_by_agent(desk.policy) == {"desk": {"ask_clerk", "pay"}, "clerk": {"get_rate", "pay"}}
    assert "Nothing to add" in update(desk, *runs).err


def test_a_first_draft_covers_what_an_agent_calls_as_a_sub_agent(desk):
    desk.draft(run := delegating(), doing(RATE, agent="clerk"))
    assert desk.grade(run) == ["PASS"]


def test_a_new_agents_tools_are_named_and_a_denied_write_is_none_of_them(desk):
    desk.policy.write_text("match: {agent: other}\n")
    run = start([])
    call(run, *PAY)
    run.call("delete_guest", {}, status="denied", grant=OMIT)
    done = update(desk, run.end())
    assert "added pay (write) to desk" in done.err
    assert tools_by_agent(desk.policy)["desk"] == {"pay"}


def test_a_tool_is_added_from_stored_runs_while_the_service_runs(desk, tmp_path):
    desk.draft(booking())
    desk.policy.write_text(f"# Ours.\n{desk.policy.read_text()}")
    data, spans = tmp_path / "data", doing(("cancel_booking", {"booking_id": "B-1"}))
    with serving(data, "--settle", "0.2", "--policy", desk.policy) as server:
        server.export(to_otlp_json(spans))
        server.wait_for_verdict(spans[0].trace_id, "INCONCLUSIVE")
        done = tracegrade("policy", "init", "--update", "--policy", desk.policy, "--data", data)
        assert (done.code, "added cancel_booking (write)" in done.err) == (0, True), done.err
        wait_until(lambda: "Reloaded the rules" in server.log())
        assert tracegrade("regrade", "--data", data).code == 0
        server.wait_for_verdict(spans[0].trace_id, "PASS")
    assert "Nothing to add" in tracegrade("policy", "init", "--update", "--policy", desk.policy, "--data", data).err
    assert desk.policy.read_text().startswith("# Ours.\n")
