"""Verdicts as JUnit XML. FAIL is a failure; INCONCLUSIVE is an error, since CI shows a skipped test as green."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tracegrade.acceptance.verdict_text import describe, reasons
from tracegrade.common.terminal import counted, safe
from tracegrade_schemas.verdict import Verdict

_ELEMENTS = {"PASS": "system-out", "FAIL": "failure", "INCONCLUSIVE": "error"}


def to_junit(verdicts: Sequence[Verdict], cases: Sequence[Element], rejections: Sequence[str]) -> bytes:
    """Takes the `case_of` each verdict."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite")
    suite.extend(cases)
    if rejections:
        case = SubElement(suite, "testcase", classname="tracegrade", name="every span can be read")
        error = SubElement(case, "error", message=f"{counted(len(rejections), 'span')} rejected")
        error.text = "\n".join(map(safe, rejections))
    for element in (root, suite):
        element.attrib.update(
            name="tracegrade",
            tests=str(len(suite)),
            failures=str(len(suite.findall("testcase/failure"))),
            errors=str(len(suite.findall("testcase/error"))),
            time=f"{sum(verdict.duration_ms for verdict in verdicts) / 1000:.3f}",
        )
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def case_of(verdict: Verdict) -> Element:
    case = Element(
        "testcase",
        classname=safe(verdict.agent or verdict.service or "agent"),
        name=safe(f"{verdict.task_id} ({verdict.run_id})" if verdict.task_id else verdict.run_id),
        time=f"{verdict.duration_ms / 1000:.3f}",
    )
    detail = SubElement(case, _ELEMENTS[verdict.verdict])
    detail.text = "\n".join(" " * depth + line.plain for depth, line in describe(verdict))
    if verdict.verdict != "PASS":
        detail.attrib.update(type=verdict.verdict, message=safe(", ".join(reasons(verdict))))
    return case
