import pytest

from support.chat_builder import Chat, said, summaries
from support.examples import Example
from support.runs import OMIT, SHOP_POLICY, RunBuilder, rulebook, verdict

PAID = 'calls.exists(c, c.name == "pay" && c.ok)'
CLAIM = {
    "rules": {"id": "false_claim", "when": 'answer.contains("paid")', "expect": PAID, "message": "Nothing was paid"}
}
FEW = {"rules": {"id": "chatty", "dimension": "planning", "expect": 'calls.filter(c, c.name == "mail").size() <= 1'}}
NO_MAIL = {
    "rules": {"id": "mailed", "when": 'answer.contains("quiet")', "expect": '!calls.exists(c, c.name == "mail")'}
}
MAIL_LAST = {"rules": {"id": "untold", "expect": 'calls.since(c, c.name == "pay").exists(c, c.name == "mail")'}}


def mail(run, text="Hi", **options):
    return run.write("mail", {"text": text}, **options)


def answering(text, before=None, after=None):
    """A chat below one root, in which the user speaks again after this answer."""

    def story(run):
        if before:
            before(run)
        run.model(given=[said("user", "Pay invoice I-1.")], text=text)
        run.model(given=[said("user", "Thanks.")], text="Goodbye.")
        if after:
            after(run)

    return story


REFERS = {
    "rules": {"id": "not_referred", "when": 'user_message.contains("invoice")', "expect": 'answer.contains("Kim")'}
}
EXAMPLES = [
    Example("FAIL false_claim", answering("It is paid."), policy=CLAIM),
    Example("FAIL false_claim", answering("It is paid.", after=RunBuilder.pay), policy=CLAIM),
    Example("PASS", answering("It is paid.", before=RunBuilder.pay), policy=CLAIM),
    Example("FAIL not_referred", answering("No."), policy=REFERS),
    Example("PASS", answering("Kim will call."), policy=REFERS),
    Example("FAIL false_claim", lambda run: None, policy=CLAIM, answer="It is paid.", outcome=OMIT),
    Example("PASS", lambda run: run.pay(), policy=CLAIM, answer="It is paid."),
    Example("PASS", lambda run: None, policy=CLAIM, answer="I cannot."),
    Example("INCONCLUSIVE value_missing", lambda run: None, policy=CLAIM, answer=OMIT),
    Example("FAIL chatty", lambda run: [mail(run), mail(run, "Again")], policy=FEW),
    Example("PASS", lambda run: [run.pay(), mail(run)], policy=MAIL_LAST),
    Example("FAIL untold", lambda run: [mail(run), run.pay()], policy=MAIL_LAST),
    Example("INCONCLUSIVE clock_uncertain", lambda run: [run.pay(at=500), mail(run, at=500)], policy=MAIL_LAST),
]


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_example(example):
    example.verify()


def test_the_finding_gives_the_message_and_names_the_calls_that_were_counted():
    run = RunBuilder()
    sent = [mail(run), mail(run, "Again")]
    rules = rulebook(SHOP_POLICY, rules=FEW["rules"] | {"message": "One mail is enough"})
    (finding,) = verdict(run.end(), rules).findings
    assert (finding.code, finding.span_ids) == ("planning.chatty", [run.root.span_id, *(s.span_id for s in sent)])
    assert finding.message.startswith("One mail is enough. The run broke")


def test_it_counts_over_the_turns_and_blames_the_one_that_broke_it():
    chat = Chat()
    for story in (mail, lambda run: mail(run, "Again"), None):
        chat.say("Go on.", story)
    assert summaries(chat.spans, rulebook(SHOP_POLICY, **FEW)) == ["PASS", "FAIL chatty", "PASS"]


def test_an_earlier_turns_call_is_no_excuse_for_what_this_turn_says():
    chat = Chat()
    chat.say("Mail them.", mail)
    chat.say("Did you?", answer="I kept quiet.")
    assert summaries(chat.spans, rulebook(SHOP_POLICY, **NO_MAIL)) == ["PASS", "FAIL mailed"]
