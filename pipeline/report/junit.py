"""The gate's checks as JUnit XML, which CI services show as tests."""

from xml.etree import ElementTree

from pipeline.core.metric import STRICT
from pipeline.core.text import printable
from pipeline.results import GateCheck, GateResult


def junit_xml(name: str, gate: GateResult, inconclusive_blocks: bool) -> str:
    """Return a test for each check. An inconclusive one is a failure where it blocks a release, and else skipped."""
    outcomes = {
        "pass": "system-out",
        "fail": "failure",
        "inconclusive": "failure" if inconclusive_blocks else "skipped",
    }
    tags = [outcomes[check.status] for check in gate.checks]
    totals = {"tests": len(tags), "failures": tags.count("failure"), "errors": 0, "skipped": tags.count("skipped")}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {key: str(n) for key, n in totals.items()}, name=printable(name))
    for check, tag in zip(gate.checks, tags, strict=True):
        case = ElementTree.SubElement(suite, "testcase", classname=_subject(check, name), name=_title(check))
        outcome = ElementTree.SubElement(case, tag)
        outcome.text = printable(check.explanation)
        if not check.passed:
            outcome.set("message", f"{check.status}: {outcome.text}")
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=False) + "\n"


def _subject(check: GateCheck, run_name: str) -> str:
    return printable(f"{check.rubric}.{check.corpus}" if check.corpus else run_name)


def _title(check: GateCheck) -> str:
    """A rate can have two limits, and CI services tell tests apart by name."""
    name = check.name if check.metric in (None, STRICT) else f"{check.name} of {check.metric}"
    return f"{name} ({check.side} limit)" if check.side else name
