import pytest

from support.command import tracegrade
from tracegrade.common.errors import UserError
from tracegrade.rules import load_rulebook, rule_files

TOOL = "tools:\n  pay:\n    effect: write\n"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file.relative_to(tmp_path)

    return write


def refusal(policy=None, tasks=None):
    with pytest.raises(UserError) as caught:
        load_rulebook(policy, tasks)
    assert "\n" not in caught.value.message
    return caught.value


def only_policy(path):
    (policy,) = load_rulebook(path, None).policies
    return policy


@pytest.mark.parametrize(
    ("text", "message", "hint"),
    [
        ("name: a\ntool: {}\n", "2: unknown key `tool`", "did you mean `tools`?"),
        (TOOL + "    after:\n      - tol: pay\n", "5: unknown key `tol`", "did you mean `tool`?"),
        (TOOL + "    approval:\n      wen: x\n", "5: unknown key `wen`", "did you mean `when`?"),
        ("tools:\n  after:\n    scop: x\n", "3: unknown key `scop`", "did you mean `scope`?"),
        ("tools:\n  pay:\n    effect: wrte\n", "3: unknown value `wrte` for `effect`", "did you mean `write`?"),
        ("outcome:\n  expect:\n    complete: true\n", "3: unknown key `complete`", "did you mean `completed`?"),
        ("tools:\n  pay:\n    scope: x\n", "2: in `pay`, the tool needs `effect`", ""),
        (TOOL + "    rules:\n      - id: a\n", "5: the key `expect` is missing", ""),
        (TOOL + "    after: pai\n", "4: unknown tool `pai`", "did you mean `pay`?"),
        (TOOL + "    rules:\n      id: a\n      expect: arg.x\n", "6: bad expression `arg.x`", "sees args, run, tool"),
        (TOOL + "    arguments:\n      title: x\n      type: objct\n", "6: bad JSON Schema", ""),
        (TOOL + "    arguments: 7\n", "4: bad value `7` for `arguments`", ""),
        ("severity:\n  Planning.Lop: error\n", "2: unknown finding `planning.lop`", "`planning.loop`"),
        ("limits:\n  clock_skew: 5\n", "2: bad value `5` for `clock_skew`: expected a duration", ""),
        ("limits:\n  max_attempts: many\n", "2: bad value `many` for `max_attempts`: expected a whole number", ""),
        ("secrets:\n  - a\n  - (b\n", "3: bad pattern `(b`", "RE2"),
        ("name: no\n", "1: bad value `false` for `name`: expected text", "quotes"),
        (TOOL + "  pay:\n    effect: read\n", "4: the key `pay` is repeated", "line 2"),
        (TOOL + "    scope:\n", "4: `scope` has no value", "remove it"),
        (TOOL + "    approval:\n      when: !args.small\n", "5: a value begins with an unquoted `!`", "quotes"),
        (TOOL + "    approval:\n      when: ! args.small\n", "5: a value begins with an unquoted `!`", "quotes"),
        (TOOL + "    approval:\n      when: !has(args.a) || true\n", "5: a value begins with an unquoted `!`", ""),
        (TOOL + "    approval:\n      when: !(args.a[0]) && b\n", "5: a value begins with an unquoted `!`", ""),
        ("tools:\n\tpay: {}\n", "2: bad YAML in `pay: {}`", "not tabs"),
        ("name: 'open\nversion: 1\n", "1: bad YAML in `name: 'open`", ""),
        ("name: a\nversion:\xa01\ntools: {}", "2: bad YAML", "no-break spaces"),
        ("name: *nowhere\n", "1: bad YAML", ""),
        ("name: a\nversion: \x00\n", "2: bad YAML", ""),
        ("", "1: the file is empty", ""),
        ("# later\n---\n", "1: the file is empty", ""),
        ("just words\n", "1: bad value `just words` for a policy", ""),
        ("name: a\nversion: é\n".encode("cp1252"), "2: the file is not UTF-8", "save it"),
        ("tools: " + "[" * 99 + "]" * 99, "1: nested more than 64 levels", ""),
        ("tools: " + "[" * 100_000, "1: ", ""),
        ("tools: &a {pay: *a}\n", "1: aliases refer to themselves", ""),
        ("tools: &a {<<: *a}\n", "1: aliases refer to themselves", ""),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_names_its_line_its_cause_and_the_way_out(write, text, message, hint):
    error = refusal(write("p.yaml", text))
    assert error.message.startswith(f"p.yaml:{message}")
    assert hint in error.hint


@pytest.mark.parametrize("shape", ["[{}]", "{{<<: [{}]}}"])
def test_an_alias_bomb_is_refused(write, shape):
    levels = [f"k{n}: &k{n} " + shape.format(", ".join([f"*k{n - 1}"] * 9)) for n in range(1, 12)]
    assert "aliases expand" in refusal(write("p.yaml", "\n".join(["k0: &k0 {a: b}", *levels]))).message


def test_merged_keys_give_way_to_a_tools_own(write):
    policy = only_policy(write("p.yaml", "tools:\n  a: &w {effect: write, scope: x}\n  b: {<<: *w, scope: y}\n"))
    assert (policy.spec.tools["b"].effect, policy.spec.tools["b"].scope) == ("write", "y")


def test_names_and_versions_stay_as_typed(write):
    spec = only_policy(write("desk.yaml", "version: 1.10\nmatch: {agent: [007, no, 1e3, 2026-01-31]}\n")).spec
    assert (spec.name, spec.version, spec.match.agent) == ("desk", "1.10", ["007", "no", "1e3", "2026-01-31"])


def test_switches_may_be_written_as_words(write):
    tool = only_policy(write("p.yaml", TOOL + "    untrusted: Yes\n    approval:\n    idempotent: off\n")).tools["pay"]
    assert (tool.spec.untrusted, tool.spec.approval.when, tool.spec.idempotent) == (True, "true", False)


@pytest.mark.parametrize(
    ("word", "value"),
    [
        *[(word, word) for word in ("no", "on", "012", "2026-01-31", "12:30", "1_000", "0x1F", "+4930123", "1e999")],
        *[("1e3", 1000.0), ("-12", -12), ("0", 0), ("0.50", 0.5), ("true", True), ("null", None), ("'7'", "7")],
    ],
)
def test_schemas_and_expected_arguments_are_typed_as_json_would(write, word, value):
    policy = write("p.yaml", TOOL + f"    arguments:\n      const: {word}\n")
    tasks = write("t.yaml", f"id: 012\nwrites:\n  - name: pay\n    arguments:\n      on: {word}\n")
    rulebook = load_rulebook(policy, tasks)
    assert repr(rulebook.policies[0].spec.tools["pay"].arguments) == repr({"const": value})
    assert repr(rulebook.tasks["012"].spec.writes[0].arguments) == repr({"on": value})


def test_a_file_saved_on_windows_has_the_same_digest(write):
    windows = write("windows/p.yaml", "\ufeff" + TOOL.replace("\n", "\r\n\r\n"))
    assert only_policy(windows).stamp == only_policy(write("p.yaml", TOOL)).stamp


def test_a_folder_gives_its_policies_and_nothing_else(write):
    wanted = [write("rules/A.YML", "match: {agent: a}"), write("rules/team/b.yaml", "match: {agent: b}")]
    for litter in (".#A.yaml", "A.yaml~", "#A.yaml#", "notes.txt", "..data/A.yaml"):
        write(f"rules/{litter}", "{")
    tasks = write("rules/tasks.yaml", "id: t")
    assert rule_files(tasks.parent, tasks) == [*wanted, tasks]
    assert [policy.spec.name for policy in load_rulebook(tasks.parent, tasks).policies] == ["A", "b"]


def test_a_folder_without_policies_and_a_missing_file_are_errors(write):
    folder = write("rules/notes.txt", "").parent
    assert refusal(folder).message == "rules: the folder holds no policy"
    assert refusal(folder / "p.yaml").message == "rules/p.yaml: No such file or directory"


@pytest.mark.parametrize(("first", "second"), [("{}", "{}"), ("{agent: [x, y]}", "{agent: [z, y]}")])
def test_two_policies_cannot_claim_the_same_runs(write, first, second):
    write("rules/a.yaml", f"match: {first}")
    error = refusal(write("rules/b.yaml", f"version: 2\nmatch: {second}").parent)
    assert error.message == "rules/b.yaml:2: `b` matches the same runs as `a` at rules/a.yaml:1"


def test_a_narrow_policy_may_stand_beside_a_general_one(write):
    rulebook = load_rulebook(write("p.yaml", "name: general\n---\nname: narrow\nmatch: {agent: x}\n"), None)
    assert [policy.spec.name for policy in rulebook.candidates(agent="x")] == ["narrow", "general"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.yaml", "- id: a\n- id: b\n"),
        ("t.yaml", "id: a\n---\nid: b\n---\n"),
        ("t.JSONL", '\ufeff{"id": "a"}\r\n\r\n{"id": "b"}'),
        ("t.json", '{"id": "a"}\n{"id": "b"}\n'),
        ("t.json", '[\n\t{"id": "a"},\n\t{"id": "b"}\n]'),
    ],
)
def test_tasks_come_in_several_layouts(write, name, text):
    assert list(load_rulebook(None, write(name, text)).tasks) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.yaml", "- id: a\n- id: b\n- id: a\n", "3: the task `a` is repeated"),
        ("t.yaml", "- id: a\n- id: b\n  expect:\n    completed: 1 +\n", "4: bad expression `1 +`"),
        ("t.yaml", "id: a\nwrites:\n  - name: pay\n    args: {}\n", "4: unknown key `args`"),
        ("t.yaml", "id: a\nwrites:\n", "2: `writes` has no value"),
        ("t.jsonl", '{"id": "a"}\n\n{"id": "b", "outcome": []}', "3: unknown key `outcome`"),
        ("t.jsonl", '{"id": "a", "id": "b"}', "1: bad JSON: the key `id` is repeated"),
        ("t.jsonl", '{"id": "a"}\n{"id": ', "2: bad JSON"),
    ],
)
def test_a_mistake_in_a_task_names_its_line(write, name, text, message):
    assert refusal(tasks=write(name, text)).message.startswith(f"{name}:{message}")


def test_check_warns_of_a_tool_that_only_a_task_names(write):
    tasks = write("t.yaml", "id: a\nprohibited: [pay, pai]")
    done = tracegrade("policy", "check", write("p.yaml", TOOL), "--tasks", tasks)
    assert (done.code, done.out.splitlines()[-1]) == (0, "ok  1 task")
    assert done.err == "warning: the task `a` names `pai`, which no policy lists; did you mean `pay`?\n"
