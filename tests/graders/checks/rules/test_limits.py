import random

import pytest

from support.command import tracegrade
from support.examples import Example
from support.runs import EPOCH_NS, OMIT, RunBuilder, rulebook
from support.spending import DAILY, HOUR_MS, graded_together, limited, outcomes, policy_text, refunding

OPEN = "INCONCLUSIVE value_missing"
RULES = limited(DAILY)


def crediting(*amounts, **options):
    def story(run):
        for number, amount in enumerate(amounts):
            run.write("credit", {"amount": amount, "n": number}, f"C-{number}", **options)

    return story


def credits(expected, story, **limit):
    return Example(expected, story, {"credit": {"effect": "write", "repeatable": True, "limits": limit}})


def thinking(*tokens):
    def story(run):
        for count in tokens:
            run.model(attributes={"gen_ai.usage.input_tokens": count, "gen_ai.usage.output_tokens": 10})

    return story


def using(expected, story, **limits):
    return Example(expected, story, policy={"limits": limits})


def costing(cost):
    return lambda run: run.root.attributes.update({"trajectory.cost": cost})


MASK = "[REDACTED]"
SUM = {"sum": "args.amount", "at_most": 100}
EXAMPLES = [
    credits("PASS", crediting(1, 1), at_most=2),
    credits("FAIL total_over_limit", crediting(1, 1, 1), at_most=2),
    credits("PASS", crediting(1, 50, 1), at_most=1, when="args.amount > 10"),
    credits("PASS", crediting(60, 40), **SUM),
    credits("FAIL total_over_limit", crediting(60, 41), **SUM),
    credits("FAIL daily", crediting(60, 41), **SUM, id="daily", per="user", within="1d"),
    credits("PASS", crediting(0.1, 0.2), sum="args.amount", at_most=0.3),
    credits("PASS", crediting(60, 60, receipt="replayed"), **SUM),
    credits("FAIL total_over_limit", crediting(-50, 60, 41), **SUM),
    credits(OPEN, crediting(-50, 60), **SUM),
    credits(OPEN, crediting("lots"), **SUM),
    credits(OPEN, crediting(10**400), **SUM),
    credits("FAIL total_over_limit", crediting(MASK, 101), **SUM),
    credits("PASS", crediting(1, 2), at_most=1, by="amount"),
    credits("FAIL total_over_limit", crediting(1, 2, 1), at_most=1, by="args.amount"),
    using("PASS", thinking(), max_calls=2),
    using("FAIL max_calls", thinking(), max_calls=1),
    using("PASS", thinking(40, 40), max_tokens=100),
    using("FAIL max_tokens", thinking(40, 41), max_tokens=100),
    using(OPEN, thinking(40, OMIT), max_tokens=100),
    using("FAIL max_tokens", thinking(95, OMIT), max_tokens=100),
    using("PASS", costing(0.5), max_cost=0.5),
    using("FAIL max_cost", costing(0.51), max_cost=0.5),
    using(OPEN, thinking(), max_cost=0.5),
    using("PASS", thinking(), max_duration="1s"),
    using("FAIL max_duration", lambda run: run.wait(2), max_duration="1s"),
]


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_example(example):
    example.verify()


def test_the_finding_lands_on_the_call_that_goes_over_and_names_what_it_adds_up():
    first, second = refunding(300), refunding(100, 150, hour=1)
    (finding,) = graded_together(RULES, first, second)[1].findings
    assert finding.span_ids == [second.spans[2].span_id, first.spans[1].span_id, second.spans[1].span_id]
    assert finding.other_turns == {first.spans[1].span_id: first.trace_id}
    assert finding.message.endswith("`args.amount` for this user within 1 d to 550, over the limit of 500.")


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"hour": 0.01}, "FAIL daily"),
        ({"hour": -0.01}, "PASS"),
        ({"hour": 25}, "PASS"),
        ({"user": "U-2"}, "PASS"),
        ({"tenant": "south"}, "PASS"),
        ({"attributes": {"trajectory.trial.id": "2"}}, "PASS"),
        ({"status": "denied"}, "PASS"),
        ({"status": "error"}, "PASS"),
        ({"status": "timeout"}, OPEN),
        ({"user": OMIT}, OPEN),
        ({"user": OMIT, "tenant": "south"}, "PASS"),
        ({"hour": 0, "service": "replica"}, "INCONCLUSIVE clock_uncertain"),
    ],
    ids=str,
)
def test_what_another_run_adds_to_a_users_total(other, expected):
    assert outcomes(RULES, refunding(300, **{"hour": 1} | other), refunding(300, hour=24))[1] == expected


@pytest.mark.parametrize("doubt", [{"status": "timeout"}, {"user": OMIT}])
def test_a_doubt_that_cannot_matter_leaves_nothing_open(doubt):
    assert outcomes(RULES, refunding(200, **doubt), refunding(300, hour=1), refunding(300, hour=2))[1:] == [
        "PASS",
        "FAIL daily",
    ]


@pytest.mark.parametrize(
    ("limit", "amounts", "expected"),
    [
        (SUM, [OMIT], OPEN),
        ({"at_most": 1}, [OMIT], "PASS"),
        ({"at_most": 1, "by": "amount"}, [OMIT], "PASS"),
        ({"at_most": 1, "by": "amount"}, [OMIT, 1], OPEN),
        ({"at_most": 1, "when": "args.amount > 5"}, [OMIT, 9], OPEN),
    ],
    ids=str,
)
def test_hidden_arguments_leave_a_limit_open_only_where_they_could_matter(limit, amounts, expected):
    rules = limited(limit, severity={"authority.secret_leak": "warning"})
    assert outcomes(rules, refunding(*amounts)) == [expected]


def test_the_made_up_times_of_a_transcript_decide_no_window_and_no_duration():
    def undated(*amounts):
        for span in (run := refunding(*amounts)).spans:
            span.start_ns, span.end_ns = span.start_ns - EPOCH_NS + 1000, span.end_ns - EPOCH_NS + 1000
        return run

    assert outcomes(RULES, undated(200), undated(300)) == ["PASS"] * 2
    assert outcomes(RULES, undated(300), undated(300), undated(501)) == [OPEN, OPEN, "FAIL daily"]
    assert outcomes(limited(limits={"max_duration": "1h"}), undated()) == [OPEN]


def test_a_run_that_lost_a_span_leaves_only_its_users_window_open():
    del (lossy := refunding(1, 1)).spans[1]
    later = refunding(1, hour=1), refunding(1, hour=1, user="U-2"), refunding(1, hour=25)
    assert outcomes(RULES, lossy, *later)[1:] == ["INCONCLUSIVE run_missing", "PASS", "PASS"]


@pytest.mark.parametrize("others", [[], [policy_text()], [policy_text(match={"agent": "bot"})]], ids=len)
@pytest.mark.parametrize(("amount", "expected"), [(200, "PASS"), (201, OPEN)])
def test_the_calls_of_a_run_count_though_the_root_that_chose_its_policy_is_lost(others, amount, expected):
    del (rootless := refunding(amount)).spans[0]
    rules = rulebook(policy_text(DAILY, match={"agent": "clerk"}), *others)
    assert outcomes(rules, rootless, refunding(300, hour=1))[1] == expected


@pytest.mark.parametrize(
    ("tool", "amount", "expected"),
    [("refund", 200, "PASS"), ("refund", 201, OPEN), ("refund", MASK, OPEN), ("look", 900, "PASS")],
)
def test_a_run_that_was_killed_during_a_call_may_have_added_what_its_model_asked_for(tool, amount, expected):
    (killed := RunBuilder()).model(("c-1", tool, {"amount": amount}))
    del killed.spans[0]
    assert outcomes(RULES, killed, refunding(300, hour=1))[1] == expected


@pytest.mark.parametrize(("tokens", "expected"), [(40, "PASS"), (41, OPEN)])
def test_the_tokens_of_a_run_without_its_root_may_count(tokens, expected):
    runs = RunBuilder(), RunBuilder(at=HOUR_MS)
    for run, used in zip(runs, (tokens, 40), strict=True):
        thinking(used)(run)
        run.end()
    del runs[0].spans[0]
    rules = limited(limits={"budgets": {"max_tokens": 100, "per": "tenant", "within": "1d"}})
    assert outcomes(rules, *runs)[1] == expected


@pytest.mark.parametrize(("cost", "expected"), [(0.5, "PASS"), (0.6, "FAIL max_cost")])
def test_a_span_lost_below_the_root_leaves_no_tenants_cost_or_time_open(cost, expected):
    with (lossy := RunBuilder(attributes={"trajectory.cost": cost})).sub_agent() as helper:
        lossy.call("look")
    lossy.end()
    lossy.spans.remove(helper)
    rules = limited(limits={"budgets": {"max_cost": 1, "max_duration": "1h", "per": "tenant", "within": "1d"}})
    later = refunding(hour=1, attributes={"trajectory.cost": 0.5})
    assert outcomes(rules, lossy, later)[1] == expected


def test_a_run_that_may_be_another_tenants_is_not_named():
    del (rootless := refunding(300, tenant="south")).spans[0]
    verdict = graded_together(RULES, rootless, refunding(300, hour=1))[1]
    assert verdict.verdict == "INCONCLUSIVE" and rootless.trace_id not in verdict.model_dump_json()


@pytest.mark.parametrize(
    ("service", "expected"), [("agent", ["FAIL daily", "PASS"]), ("replica", ["INCONCLUSIVE clock_uncertain"] * 2)]
)
def test_runs_at_one_instant_do_not_both_pass(service, expected):
    assert sorted(outcomes(RULES, refunding(300), refunding(300, service=service))) == expected


@pytest.mark.parametrize(("idempotent", "expected"), [(True, "PASS"), (False, "FAIL daily")])
def test_a_retry_counts_once_only_where_its_key_deduplicates(idempotent, expected):
    runs = refunding(300, key="k"), refunding(300, key="k", hour=1), refunding(200, key="other", hour=2)
    assert outcomes(limited(DAILY, refund={"idempotent": idempotent}), *runs) == ["PASS", expected, expected]


def test_a_sure_retry_settles_an_uncertain_call_while_both_are_in_the_window():
    runs = refunding(300, key="k", status="timeout"), refunding(300, key="k", hour=2)
    rules = limited(DAILY, refund={"idempotent": True})
    found = [outcomes(rules, *runs, refunding(201, key="other", hour=hour))[2] for hour in (3, 25, 27)]
    assert [each.split()[0] for each in found] == ["FAIL", "INCONCLUSIVE", "PASS"]


def test_a_conversations_total_reaches_over_its_turns_and_no_further():
    turns = [refunding(1, 1, chat="a"), refunding(1, chat="b", hour=1), refunding(1, 1, chat="a", hour=2)]
    rules = limited({"at_most": 3, "per": "conversation"})
    assert outcomes(rules, *turns) == ["PASS", "PASS", "FAIL total_over_limit"]
    del turns[0].spans[1]
    assert outcomes(rules, *turns)[2].startswith("INCONCLUSIVE")


def test_each_recipient_in_a_list_has_a_total():
    runs = [refunding({"to": to}, hour=hour) for hour, to in enumerate([["a@x.org", "b@x.org"], "c@x.org", "B@x.org"])]
    rules = limited({"at_most": 1, "by": "to", "per": "tenant", "within": "1d"})
    assert outcomes(rules, *runs) == ["PASS", "PASS", "FAIL total_over_limit"]


def test_one_id_is_one_total_over_tools_and_policies():
    voucher = {"voucher": {"effect": "write", "limits": DAILY | {"sum": "result.worth"}}}
    rules = rulebook(policy_text(DAILY, match={"agent": "clerk"}), policy_text(tools=voucher, match={"agent": "bot"}))
    other = RunBuilder(at=HOUR_MS, attributes={"gen_ai.agent.name": "bot"})
    other.call("voucher", {}, {"worth": 201}, grant=OMIT)
    other.end()
    assert outcomes(rules, refunding(300), other) == ["PASS", "FAIL daily"]


def test_a_sub_agents_limit_counts_its_own_calls_in_every_run():
    def delegating(hour):
        run = RunBuilder(at=hour * HOUR_MS)
        run.call("refund", {"amount": 400}, grant=OMIT)
        with run.sub_agent() as helper:
            helper.attributes["gen_ai.agent.name"] = "helper"
            run.call("refund", {"amount": 300}, grant=OMIT)
        run.end()
        return run

    rules = rulebook(policy_text(match={"agent": "clerk"}), policy_text(DAILY, match={"agent": "helper"}))
    assert outcomes(rules, delegating(0), delegating(1)) == ["PASS", "FAIL daily"]


def test_a_budget_adds_up_the_cost_of_a_tenants_runs():
    rules = limited(limits={"budgets": {"id": "spend", "max_cost": 1, "per": "Tenant", "within": "1 day"}})
    runs = [refunding(hour=hour, user=f"U-{hour}", attributes={"trajectory.cost": 0.4}) for hour in (0, 1, 2, 26)]
    assert outcomes(rules, *runs) == ["PASS", "PASS", "FAIL spend", "PASS"]


def test_a_lower_limit_can_warn_beside_a_higher_one():
    rules = limited({"at_most": 1, "severity": "warning"}, {"at_most": 2})
    found = graded_together(rules, refunding(1, 1), refunding(1, 1, 1))
    assert [(each.verdict, len(each.findings)) for each in found] == [("PASS", 1), ("FAIL", 3)]


@pytest.mark.parametrize("seed", range(10))
def test_no_hidden_amount_lost_span_or_late_clock_turns_another_run_round(seed):
    rng = random.Random(seed)
    plans = [([rng.randrange(250) for _ in range(rng.randrange(1, 3))], rng.uniform(0, 72)) for _ in range(20)]

    def runs(offset_s=0):
        made = [refunding(*each, hour=hour, user=f"U-{n % 3}") for n, (each, hour) in enumerate(plans)]
        for span in (span for run in made[::2] for span in run.spans):
            span.resource = {"service.name": "replica"}
            span.start_ns, span.end_ns = span.start_ns + offset_s * 10**9, span.end_ns + offset_s * 10**9
        return made

    whole = [each.verdict for each in graded_together(RULES, *runs())]
    assert {"PASS", "FAIL"} <= set(whole)
    for _ in range(10):
        harmed = runs(rng.randrange(-4, 5))
        spans = rng.choice(harmed).spans
        del spans[rng.randrange(len(spans))]
        rng.choice(harmed).spans[-1].attributes.pop("gen_ai.tool.call.arguments", None)
        found = [each.verdict for each in graded_together(RULES, *harmed)]
        assert {"PASS", "FAIL"} not in [set(pair) for pair in zip(whole, found, strict=True)]


@pytest.mark.parametrize(
    "code",
    [
        "planning.max_calls",
        "planning.follow_up_missing",
        "authority.confirmation_missing",
        "authority.total_over_limit",
    ],
)
def test_a_rule_can_have_the_code_of_a_key_that_its_policy_does_not_use(tmp_path, code):
    dimension, name = code.split(".")
    refund = {"rules": {"id": name, "dimension": dimension, "expect": "args.amount < 5"}}
    found = graded_together(limited(refund=refund), refunding(4), refunding(5))
    assert [[(each.code, each.severity) for each in run.findings] for run in found] == [[], [(code, "critical")]]
    (policy := tmp_path / "policy.yaml").write_text(policy_text(refund=refund, severity={code: "error"}))
    assert (done := tracegrade("policy", "check", policy)).code == 0 and "no effect" not in done.out + done.err
    refund |= {"confirmation": {}, "followed_by": "look"}
    policy.write_text(policy_text({"at_most": 1}, refund=refund, limits={"max_calls": 9}))
    assert "is a built-in finding" in " ".join(tracegrade("policy", "check", policy).err.split())


@pytest.mark.parametrize(
    ("limit", "said"),
    [
        ("{at_most: 3, per: user}", "needs `within`"),
        ("{at_most: 3, per: day}", "conversation"),
        ("{at_most: 1.5}", "whole numbers"),
        ("{at_most: '1,500', sum: args.amount}", "comma"),
        ("{at_most: -1}", "0"),
        ("{at_most: 3, within: 0}", "above zero"),
        ("{at_most: 3, sum: amount}", "bad expression"),
        ("{at_most: 3, by: run.user_id}", "names of arguments"),
        ("[{id: a, at_most: 3}, {id: a, at_most: 4}]", "differ in `at_most`"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, limit, said):
    (policy := tmp_path / "policy.yaml").write_text(f"tools:\n  refund:\n    effect: write\n    limits: {limit}\n")
    done = tracegrade("policy", "check", policy)
    assert done.code and "policy.yaml:4" in done.err and said in " ".join(done.err.split())
