"""How the true rate, and each judge's labels, changed from one run to another."""

import numpy as np

from pipeline.analysis.comparisons import ComparisonArm, compare_arms
from pipeline.analysis.contrasts import strict_sample
from pipeline.analysis.ratings import Ratings
from pipeline.core.rubric import Rubric
from pipeline.results import JudgeChange, RunDifference
from pipeline.stats.difference import contrast


def judge_changes(corpus: str, before: Ratings, after: Ratings, alpha: float) -> list[JudgeChange]:
    """List the changes of the judges that have a rate in both runs."""
    shared_ids, rows_before, rows_after = np.intersect1d(
        before.table.ids, after.table.ids, assume_unique=True, return_indices=True
    )
    changes = []
    for judge, old_codes in before.asked_throughout.items():
        new_codes = after.asked_throughout.get(judge)
        if new_codes is None or not (old_codes >= 0).any() or not (new_codes >= 0).any():
            continue
        old_sample, new_sample = strict_sample(before, old_codes), strict_sample(after, new_codes)
        change = contrast(new_sample, old_sample, alpha)
        labelled_twice = (old_codes[rows_before] >= 0) & (new_codes[rows_after] >= 0)
        old_labels = [before.rubric.vocabulary[code] for code in old_codes[rows_before][labelled_twice]]
        new_labels = [after.rubric.vocabulary[code] for code in new_codes[rows_after][labelled_twice]]
        both = zip(shared_ids[labelled_twice], old_labels, new_labels, strict=True)
        changes.append(
            JudgeChange(
                rubric=after.rubric.name,
                corpus=corpus,
                judge=judge,
                rate_a=float(np.average(old_sample.hit, weights=old_sample.weights)),
                rate_b=float(np.average(new_sample.hit, weights=new_sample.weights)),
                difference=change.difference,
                low=change.low,
                high=change.high,
                shared_requests=change.shared,
                shared_rows=len(old_labels),
                flipped=[(row_id, old, new) for row_id, old, new in both if old != new],
            )
        )
    return changes


def run_difference(
    corpus: str, before: ComparisonArm, after: ComparisonArm, rubric: Rubric, alpha: float
) -> RunDifference | None:
    """Return the change in the true rate, or None if the runs have neither human labels nor a judge in common."""
    differences = compare_arms("run", {"A": before, "B": after}, "A", rubric, alpha)
    if not differences:
        return None
    [difference] = differences
    return RunDifference(**dict(difference), rubric=rubric.name, corpus=corpus)
