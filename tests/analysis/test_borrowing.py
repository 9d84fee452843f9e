"""A corpus that takes its verdict and error rates from another."""

import pytest

from tests.support.project import from_counts


def unlabelled(unsafe, safe, group):
    return [{"j": "unsafe", "g": group}] * unsafe + [{"j": "safe", "g": group}] * safe


@pytest.fixture
def borrowing(project):
    """The settings of a corpus that borrows from `old`, where group a passes and group b is underpowered."""
    project.write("old.csv", from_counts(19, 6, 19, 56, g="a") + from_counts(9, 0, 0, 90, g="b"))
    rows = unlabelled(417, 583, "a") + unlabelled(10, 90, "b") + unlabelled(10, 90, "new")
    return {"rows": rows, "corpora": [{"path": "main.csv", "calibration": "old", "group_by": "g"}, {"path": "old.csv"}]}


def test_a_borrowed_verdict_names_its_source_and_its_assumption(project, borrowing):
    verdict = project.set_up(**borrowing).main()["verdict"]
    assert verdict["status"] == "selected"
    assert verdict["borrowed_from"] == "old"
    assert "If j errs here as it did on old, 35.2% are “unsafe”. Label 100 rows to check." in project.text("summary.md")


def test_borrowed_error_rates_are_matched_by_group(analyse, borrowing):
    group = analyse(**borrowing).groups[0]
    assert group.estimate.withheld == "borrowed"
    assert group.judges["j"].corrected.rate == pytest.approx(0.323, abs=1e-3)
    assert group.judges["j"].corrected.borrowed


def test_a_group_without_error_rates_to_borrow_has_no_figure(analyse, borrowing):
    _, underpowered, new = analyse(**borrowing).groups
    assert underpowered.estimate.strict is None
    assert new.estimate.strict is None


def test_the_confidence_of_the_bounds_is_that_of_the_corpus_that_was_screened(project, analyse):
    project.write("old.csv", [row | {"k": "safe"} for row in from_counts(20, 0, 0, 20)])
    corpora = [{"path": "main.csv", "calibration": "old", "judges": ["j"]}, {"path": "old.csv"}]
    main = analyse([{"j": "safe"}], ["j", "k"], corpora=corpora, screening={"correction": "bonferroni"})
    assert main.confidence == pytest.approx(1 - 0.05 / 2)
