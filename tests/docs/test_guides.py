"""Each guide, followed from top to bottom against the real product."""

import shutil
from pathlib import Path

import httpx2
import pytest

from support.walkthrough import ROOT, Reader

AGENT = Path(__file__).with_name("refund_desk.py")


@pytest.fixture
def reader(tmp_path):
    """Starts in a folder that has the clone's examples."""
    shutil.copytree(ROOT / "examples", tmp_path / "clone/examples")
    with Reader(tmp_path, tmp_path / "clone") as reader:
        yield reader


def test_the_first_ten_minutes(reader):
    reader.follow("docs/getting-started.md", until="Open a second terminal")
    reader.run(f"cd {reader.home}/clone")
    reader.follow("docs/getting-started.md", start="Open a second terminal")
    assert httpx2.get(f"{reader.url}/conversation?id=chat-1").is_success


def test_add_an_exporter(reader):
    (reader.folder / "agent.py").write_text("import tracing\n" + AGENT.read_text())
    reader.follow("docs/add-an-exporter.md")
