"""The CSVs that we export, read back in."""

import csv

from tracegrade.common.spreadsheet import csv_cell
from tracegrade.files.tables import rows_in
from tracegrade.review.calibration import Example
from tracegrade.rules.rows import load_rows

IDS = ["000123", "1234567890123456", "12e345", "@north/run", "'007", "'quoted", "1-2", "plain"]


def exported(file, rows):
    with file.open("w", newline="") as text:
        csv.writer(text).writerows(map(csv_cell, row) for row in rows)
    return file


def test_labels_keep_their_ids(tmp_path):
    file = exported(tmp_path / "labels.csv", [["run_id", "label"], *([each, "PASS"] for each in IDS)])
    assert [example.run_id for example, _ in load_rows(file, Example)] == IDS


def test_spans_keep_their_ids(tmp_path):
    file = exported(tmp_path / "spans.csv", [["TraceId", "SpanId"], *(["t", each] for each in IDS)])
    assert [row["SpanId"] for _, row, _ in rows_in("spans.csv", file.read_text())] == IDS


def test_a_program_gets_each_text_by_dropping_one_apostrophe():
    assert [csv_cell(each).removeprefix("'") for each in IDS] == IDS
    assert list(map(csv_cell, [-1.5, 10**14, True, None, "2026-01-05"])) == [
        "-1.5",
        str(10**14),
        "true",
        "",
        "2026-01-05",
    ]
