"""Each guide, followed from top to bottom against the real product."""

import csv
import shutil
import time
from pathlib import Path
from random import Random

import httpx2
import pytest
from playwright.sync_api import expect

from support.browser import chromium
from support.hooks import listening
from support.server import wait_until
from support.walkthrough import ROOT, Reader
from tracegrade.demo.billing import Refund
from tracegrade.files.writing import json_line

AGENT = "import tracing\n" + Path(__file__).with_name("refund_desk.py").read_text()


@pytest.fixture
def reader(tmp_path):
    """Starts in a folder with as much of a clone as the guides use."""
    for folder in ("examples", "tracegrade/tracegrade/demo"):
        shutil.copytree(ROOT / folder, tmp_path / "clone" / folder)
    with Reader(tmp_path, tmp_path / "clone") as reader:
        yield reader


def test_the_first_ten_minutes(reader):
    reader.follow("docs/getting-started.md", until="Open a second terminal")
    reader.run(f"cd {reader.home}/clone")
    reader.follow("docs/getting-started.md", start="Open a second terminal")
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"{reader.url}/conversation?id=chat-1")
        for text in ("Look up A-1", "Refund 80 on A-1", "needs an approval, and none was granted before it"):
            expect(page.locator("main")).to_contain_text(text)


def test_add_an_exporter(reader):
    (reader.folder / "agent.py").write_text(AGENT)
    reader.environment["TRACEGRADE_SETTLE"] = "1"
    reader.follow("docs/add-an-exporter.md")


def test_grade_production(reader):
    (reader.folder / "agent.py").write_text(AGENT)
    reader.save_files_of("docs/add-an-exporter.md")
    with listening() as slack:
        reader.environment["SLACK_WEBHOOK"] = slack.url
        reader.follow("docs/grade-production.md", until="## 4.")
        alert = wait_until(lambda: slack.taken)[0].body.decode()
        assert "authority.approval_missing" in alert
        assert "https://traces.example.com/" in alert
        assert httpx2.get(f"{reader.url}/api/v1/runs").status_code == 401
        reader.follow("docs/grade-production.md", start="## 4.")


def test_handle_an_incident(reader):
    reader.follow("docs/incident.md")
    with (reader.folder / "repair.csv").open(encoding="utf-8-sig") as file:
        assert sum(bool(row["record_id"] and row["repeats_record_id"]) for row in csv.DictReader(file)) == 9

    spans = Refund(Random(1), "2.4.0", "kestrel", 9001).spans("retried", time.time_ns())
    headers = {"content-type": "application/json"}
    httpx2.post(f"{reader.url}/v1/traces", content=json_line(spans), headers=headers).raise_for_status()
    reader.run("tracegrade stops  # exits 1")
    assert "double-refund" in reader.output


def test_release_a_version(reader):
    reader.follow("docs/release.md", until="## 6.")
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"{reader.url}/compare")
        for text in ("BLOCK", "regressed", "needs-approval"):
            expect(page.locator("main")).to_contain_text(text)
    (failed,) = httpx2.get(f"{reader.url}/api/v1/runs?code=authority.approval_missing").json()["runs"]
    httpx2.post(f"{reader.url}/api/v1/labels", json={"run_id": failed["run_id"], "label": "FAIL"}).raise_for_status()
    reader.follow("docs/release.md", start="## 6.")
