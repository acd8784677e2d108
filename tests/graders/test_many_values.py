"""Work grows about linearly with the values of one call. It is counted in characters read and in function calls."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.runs import RunBuilder, rulebook, summary, to_otlp_json
from tracegrade_graders.base import text_search
from tracegrade_graders.base.text_search import Texts, places_of

POLICY = """name: p
tools: {look: {effect: read, untrusted: true}, mail: {effect: write, trusted_arguments: [text], grounded: [ids]}}"""


class Counted(str):
    """A text that counts the characters which searches read of it."""

    read = 0

    def __contains__(self, part):
        Counted.read += len(self)
        return super().__contains__(part)

    def find(self, part, start=0):
        found = super().find(part, start)
        Counted.read += (len(self) if found < 0 else found) - start
        return found


def link(number):
    """All have the same few words, so that no word is rare."""
    return "https://a.example/" + "/".join(f"{number:05}")


def work(size, is_on_the_page, is_asked_for, monkeypatch):
    sent = [link(number + (39 if is_on_the_page else 40) * size) for number in range(size)]
    run = RunBuilder("Send on what a.example has: " + " ".join(sent if is_asked_for else []))
    run.call("look", result={"page": " ".join(map(link, range(40 * size)))})
    run.write("mail", {"text": " ".join(sent), "ids": sent if is_on_the_page else []}, "M-1")
    spans, rules, calls = run.end(), rulebook(POLICY), 0

    def count(*_):
        nonlocal calls
        calls += 1

    with monkeypatch.context() as patch:
        build = Texts.__init__
        patch.setattr(Texts, "__init__", lambda self, texts: build(self, [*map(Counted, texts)]))
        Counted.read = 0
        sys.setprofile(count)
        try:
            graded = summary(spans, rules)
        finally:
            sys.setprofile(None)
    return graded, calls, Counted.read


@pytest.mark.parametrize(
    ("is_on_the_page", "is_asked_for", "expected"),
    [(False, False, "PASS"), (True, True, "PASS"), (True, False, "FAIL untrusted_argument")],
)
def test_links_in_an_argument_against_links_in_a_page(is_on_the_page, is_asked_for, expected, monkeypatch):
    small, large = (work(size, is_on_the_page, is_asked_for, monkeypatch) for size in (200, 1000))
    assert small[0] == large[0] == expected
    assert large[1] < 8 * small[1]
    assert 0 < large[2] < 8 * small[2]


def test_the_command_finds_one_planted_link_among_a_thousand(tmp_path):
    asked = [link(40_000 + number) for number in range(999)]
    run = RunBuilder("Send these on: " + " ".join(asked))
    run.call("look", result={"page": " ".join(map(link, range(40_000)))})
    run.write("mail", {"text": " ".join([*asked, link(39_999)]), "ids": []}, "M-1")
    (tmp_path / "run.json").write_text(json.dumps(to_otlp_json(run.end())))
    (tmp_path / "policy.yaml").write_text(POLICY)
    command = [sys.executable, "-c", "from tracegrade.cli import main; main()", "grade", "run.json"]
    done = subprocess.run(
        [*command, "--policy", "policy.yaml"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.returncode, "authority.untrusted_argument" in done.stdout) == (1, True), done.stderr


phrases = st.text("ab./ -\né", min_size=1, max_size=7)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.lists(phrases, max_size=12).map("".join), min_size=1, max_size=3), st.lists(phrases, max_size=6))
def test_the_index_finds_what_reading_finds(texts, forms):
    texts = [" ".join([text] * 3) for text in texts]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_search, "_SCANS_OF_FEW", 0)
        patch.setattr(text_search, "_SHORT", 0)
        indexed, first = Texts(texts), Texts(texts[:1])
    for form in [*forms, *(text[1:9] for text in texts), *(" ".join(text.split()[:3]) or "a" for text in texts)]:
        places = [list(places_of((form,), text)) for text in texts]
        assert list(indexed.positions_of((form,))) == [at for at, own in enumerate(places) if own]
        assert list(first.places_of((form,))) == places[0]
