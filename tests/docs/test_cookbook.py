import re
from pathlib import Path

from support.command import tracegrade

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "examples/cookbook"


def test_each_recipe_gets_the_verdicts_that_its_examples_expect():
    done = tracegrade("policy", "test", str(FOLDER))
    assert (done.code, done.err) == (0, ""), done.out


def test_the_page_shows_the_very_recipes_that_are_tested():
    shown = re.findall(r"### (.*)\n\n```yaml\n((?s:.*?))```", (ROOT / "docs/cookbook.md").read_text())
    tested = [file.with_name(file.name.replace(".test", "")).read_text() for file in FOLDER.glob("*.test.yaml")]
    assert sorted(f"# {title}\n{policy}" for title, policy in shown) == sorted(tested)
