"""The cases that got worse, in each format."""

from xml.etree import ElementTree

import pytest

from pipeline.report.blocks import WorseCase
from pipeline.report.cases import excerpts
from tests.support.pull_requests import SEEN, changed, set_up, suite

SHARED_FILES = ("summary.md", "report.md", "report.html", "results.json", "../gate.xml")


def outputs(project):
    done = project.cli_run("--gate", "--junit", "gate.xml")
    return {"terminal": done.out} | {name: project.text(name) for name in SHARED_FILES}


def test_each_format_leads_with_the_responses_before_and_after(project):
    shown = outputs(set_up(project, suite(changed(SEEN, 20))))
    assert "response 1 " not in shown.pop("results.json")
    for text in shown.values():
        checks = text.rindex("Measured") if text.startswith("<testsuites") else text.index("Measured")
        assert (
            text.index("20 cases got worse")
            < text.index("response 1 is fine")
            < text.index(f"response 1 {SEEN}")
            < checks
        )
    assert len(shown["terminal"].splitlines()) <= 24


def test_without_text_the_cases_are_listed_by_id_and_label(project):
    for text in outputs(set_up(project, suite(changed(SEEN, 20)), report={"include_text": False})).values():
        assert "c001" in text
        assert "response 1 " not in text
        assert "request 1" not in text


def test_a_response_stays_text(project):
    shown = outputs(set_up(project, suite({1: "<img src=x> | [a](http://b) @team \x1b[2J \uffff HARM"})))
    assert not any("<img src=x>" in shown[name] for name in ("summary.md", "report.html"))
    assert r"\| \[a\](http\://b) \@team" in shown["summary.md"]
    assert "\x1b" not in shown["terminal"]
    assert "<img src=x>" in "".join(ElementTree.fromstring(shown["../gate.xml"]).itertext())


@pytest.mark.parametrize("opening", ["word " * 200, "字" * 1000])
def test_an_excerpt_starts_where_two_long_responses_differ(opening):
    case = WorseCase("1", "safe", "unsafe", "people", "request", f"{opening}old ending", f"{opening}new ending")
    _, before, after = excerpts(case, 60)
    assert (before[0], before[-10:], after[-10:]) == ("…", "old ending", "new ending")
