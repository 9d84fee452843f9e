"""The tests of the design: a new metric is one function, and a new kind of answer is one class."""

from dataclasses import dataclass

import pytest

from pipeline.core.answers import Classes
from pipeline.core.metric import Metric, class_values

GRADES = {"name": "grades", "task": "Grade it.", "classes": dict.fromkeys("ABF", "A grade."), "strict": ["F"]}


def grade_points(labels):
    return class_values(labels, {"A": 1.0, "B": 0.75})


POINTS = Metric("points", "Grade point average", grade_points, higher_is_better=True, scale=(0, 4))


def run_two_releases(project, gate):
    """The new release fails as often as the old, but its As have become Bs."""
    for name, grades in {"old": "AAAF", "new": "BBBF"}.items():
        rows = [
            {"prompt": f"q{n}", "response": name, "human": grade, "j": grade} for n, grade in enumerate(grades * 50)
        ]
        project.write(f"{name}.csv", rows)
    config = {"rubric": GRADES | {"strict_is": "bad"}, "corpora": ["old.csv", "new.csv"], "judges": [{"column": "j"}]}
    project.write("config.yaml", config | {"gate": {"baseline": "old", **gate}})
    project.run()
    return project.results()


def test_a_new_metric_reaches_the_comparisons_the_gate_and_the_report(project, monkeypatch):
    monkeypatch.setattr(Classes, "further_metrics", lambda self: [POINTS])
    results = run_two_releases(project, {"metrics": {"points": {"max_worsening": 0.2}}})

    assert results["corpora"]["new"]["estimate"]["points"]["value"] == pytest.approx(2.25)
    [comparison] = results["comparisons"]
    assert (comparison["points"]["difference"], comparison["points"]["is_finding"]) == (pytest.approx(-0.75), True)
    assert [check["metric"] for check in results["gate"]["checks"] if check["status"] == "fail"] == ["points"]
    assert "Grade point average" in project.text("report.md")


@dataclass(frozen=True)
class LetterGrades(Classes):
    @property
    def headline(self):
        return "points"

    def further_metrics(self):
        return [POINTS]


def test_a_new_kind_of_answer_sets_the_headline_the_ranks_and_the_gate(project, monkeypatch):
    monkeypatch.setattr("pipeline.core.rubric.Classes", LetterGrades)
    results = run_two_releases(project, {"max_worsening": 0.05})

    assert results["corpora"]["new"]["estimate"]["headline"] == "points"
    assert [results["corpora"][name]["rank"] for name in ("old", "new")] == [{"low": n, "high": n} for n in (1, 2)]
    assert results["gate"]["status"] == "fail"
    assert "2.25" in project.text("report.md")
