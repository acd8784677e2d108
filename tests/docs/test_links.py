"""Every relative link leads somewhere, and every page can be found from the contents."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).parents[2].resolve()
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = (re.sub(r"\]\([^)]*\)", "", each) for each in re.findall(r"(?m)^#+ (.*)", prose(page)))
    names = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{number}" if number else name for name, count in names.items() for number in range(count)}


def links(page):
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if not re.match(r"[a-z]+:", target):
            path, _, anchor = unquote(target).partition("#")
            yield target, (page.parent / path).resolve() if path else page, anchor


def broken_links(page):
    return [text for text, file, anchor in links(page) if not file.exists() or (anchor and anchor not in anchors(file))]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_to_a_file_and_heading(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# 1. `A` b\n[x](#1-a-b) [`y`](#code) [two\nlines](gone.md)\n```sh\n# code\n```\n")
    assert broken_links(page) == ["#code", "gone.md"]


def test_the_contents_link_to_every_page():
    contents = ROOT / "docs/README.md"
    assert {*PAGES} - {file for _, file, _ in links(contents)} - {contents, ROOT / "README.md"} == set()
