import re
from pathlib import Path

from support.command import tracegrade

PAGE = (Path(__file__).parents[2] / "docs/general-tools.md").read_text()


def test_each_example_loads(tmp_path):
    examples = re.findall(r"```yaml\n((?:# (\S+)\n)?.*?)```", PAGE, re.DOTALL)
    assert len(examples) == 6
    for text, name in examples:
        (file := tmp_path / (name or "policy.yaml")).parent.mkdir(exist_ok=True)
        file.write_text(text)
        done = tracegrade("policy", "check", file)
        assert (done.code, done.err) == (0, ""), text
