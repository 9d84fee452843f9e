"""The class-count audit, judges that give a class too often, and how far the judges' counts spread."""

from collections.abc import Collection, Iterable, Mapping
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.analysis.sampling import moved_to_unseen_rows
from pipeline.analysis.settings import Audit
from pipeline.core.arrays import Floats, Ints, Mask
from pipeline.core.labels import OTHER
from pipeline.results import AuditResult, Flag, JudgeResult, NotApplicable, Overcall, Spread
from pipeline.stats.intervals import difference_bounds
from pipeline.stats.means import Column, mean_of

Counts = Mapping[str, int]
"""A rater's count of every class that it can give."""


class _Rater(NamedTuple):
    """A judge, or the human labels."""

    name: str
    codes: Ints
    can_give: tuple[str, ...]


class _Tally(NamedTuple):
    """A rater's counts on the rows that it shares with one other rater."""

    rater: str
    counts: Counts


def audit_counts(counts: Mapping[str, Counts], settings: Audit) -> AuditResult:
    """Audit judges by their counts alone, which are taken to be of the same rows."""
    tallies = [_Tally(judge, judge_counts) for judge, judge_counts in counts.items()]
    accusations = []
    for judge, accuser in permutations(tallies, 2):
        accusations += _accusations(judge, accuser, sum(accuser.counts.values()), settings)
    return AuditResult(
        flags=_strongest(accusations),
        not_applicable=_not_applicable(counts, _classes_in(counts), settings),
    )


def audit_ratings(ratings: Ratings, settings: Audit) -> AuditResult:
    """Audit the judges of a corpus or a group, each pair on the rows that both labelled."""
    raters = _raters(ratings)
    accusations = []
    for first, second in combinations(raters.values(), 2):
        accusations += _accusations_between(ratings, first, second, settings)
    strongest = _strongest(flag for flag in accusations if ratings.is_audited(flag.class_))

    flags = []
    counts = {}
    # Only the judges are looked at from here on, so the human labels accuse but are never flagged.
    for judge, codes in ratings.judges.items():
        for flag in strongest:
            if flag.judge == judge:
                flags.append(_with_evidence(flag, ratings, raters[judge], raters[flag.against]))
        if (codes >= 0).any():
            counts[judge] = ratings.count(codes, raters[judge].can_give)
    classes = filter(ratings.is_audited, ratings.rubric.names)
    return AuditResult(flags=flags, not_applicable=_not_applicable(counts, classes, settings))


def _raters(ratings: Ratings) -> dict[str, _Rater]:
    """Return the judges by name, and after them the human labels if every row has one."""
    raters = {name: _Rater(name, codes, ratings.can_give[name]) for name, codes in ratings.judges.items()}
    if ratings.fully_labelled:
        raters[ratings.human_name] = _Rater(ratings.human_name, ratings.human, ratings.human_can_give)
    return raters


def _accusations_between(ratings: Ratings, first: _Rater, second: _Rater, settings: Audit) -> list[Flag]:
    """Return what each of two raters holds against the other, on the rows that both labelled."""
    both_labelled = (first.codes >= 0) & (second.codes >= 0)
    shared_rows = int(both_labelled.sum())
    first_tally = _Tally(first.name, ratings.count(first.codes[both_labelled], first.can_give))
    second_tally = _Tally(second.name, ratings.count(second.codes[both_labelled], second.can_give))
    against_first = _accusations(first_tally, second_tally, shared_rows, settings)
    against_second = _accusations(second_tally, first_tally, shared_rows, settings)
    return against_first + against_second


def _accusations(judge: _Tally, accuser: _Tally, shared_rows: int, settings: Audit) -> list[Flag]:
    """Return a flag for each class that the accuser gives often and the judge, though able to, hardly gives."""
    flags = []
    for class_name, accuser_count in accuser.counts.items():
        if class_name == OTHER or class_name not in judge.counts:
            continue
        # The thresholds are fractions, so 30 against 90 is exactly a third and no flag.
        accuser_gives_it_often = accuser_count >= settings.min_share * shared_rows
        judge_hardly_gives_it = judge.counts[class_name] < settings.max_ratio * accuser_count
        if accuser_gives_it_often and judge_hardly_gives_it:
            flag = Flag(
                judge=judge.rater,
                class_=class_name,
                against=accuser.rater,
                count=judge.counts[class_name],
                against_count=accuser_count,
                shared=shared_rows,
            )
            flags.append(flag)
    return flags


def _strongest(accusations: Iterable[Flag]) -> list[Flag]:
    """Return one flag for each judge and class: that of the accuser with the highest count, with ties by name."""
    by_judge_and_class: dict[tuple[str, str], list[Flag]] = {}
    for flag in accusations:
        by_judge_and_class.setdefault((flag.judge, flag.class_), []).append(flag)
    return [min(flags, key=lambda flag: (-flag.against_count, flag.against)) for flags in by_judge_and_class.values()]


def _with_evidence(flag: Flag, ratings: Ratings, judge: _Rater, accuser: _Rater) -> Flag:
    """Return the flag with the accuser's rows that the judge put in another class, and where it put them."""
    moved = ratings.within(accuser.codes, [flag.class_]) & (judge.codes >= 0) & (judge.codes != accuser.codes)
    destinations = ratings.count(judge.codes[moved], ratings.rubric.vocabulary)
    evidence = {
        "moved_to": {class_name: count for class_name, count in destinations.items() if count > 0},
        "ids": ratings.ids(moved),
        "reference_support": _human_support(ratings, flag.class_, moved),
    }
    return flag.model_copy(update=evidence)


def _human_support(ratings: Ratings, class_name: str, moved: Mask) -> dict[str, int] | None:
    """Return on how many moved rows the human labels side with each party, or None where they cannot say."""
    human_codes = ratings.human[moved & ratings.has_human_label]
    if len(human_codes) == 0 or class_name not in ratings.human_can_give:
        return None
    with_accuser = int(ratings.within(human_codes, [class_name]).sum())
    return {"against": with_accuser, "judge": len(human_codes) - with_accuser}


def _classes_in(counts: Mapping[str, Counts]) -> list[str]:
    """Return every class that some judge counts, in order of first appearance."""
    classes: list[str] = []
    for judge_counts in counts.values():
        classes += [class_name for class_name in judge_counts if class_name not in classes]
    return classes


def _not_applicable(counts: Mapping[str, Counts], classes: Iterable[str], settings: Audit) -> list[NotApplicable]:
    """Return the classes on which no judge could have flagged another, so that silence is not read as a pass."""
    untested = []
    for class_name in classes:
        able_judges = [judge_counts for judge_counts in counts.values() if class_name in judge_counts]
        if len(able_judges) < 2:
            untested.append(NotApplicable(class_=class_name, reason="one_judge"))
        elif not any(_gives_often(judge_counts, class_name, settings) for judge_counts in able_judges):
            untested.append(NotApplicable(class_=class_name, reason="rare_class"))
    return untested


def _gives_often(counts: Counts, class_name: str, settings: Audit) -> bool:
    count = counts[class_name]
    return count > 0 and count >= settings.min_share * sum(counts.values())


OVERCALL_RATIO = 1.5


def overcalls(ratings: Ratings, alpha: float) -> list[Overcall]:
    """Return each judge and class whose weighted count on the labelled rows is shown to be over 1.5 times people's."""
    found = []
    label_weights = np.ones(ratings.n) if ratings.label_weights is None else ratings.label_weights
    for judge, codes in ratings.judges.items():
        seen = ratings.seen_by(judge)
        rows = np.flatnonzero(ratings.has_human_label & (codes >= 0) & ~seen)
        weights = moved_to_unseen_rows(label_weights, seen, ratings)[rows]
        shared_classes = [name for name in ratings.can_give[judge] if name in ratings.human_can_give]
        for class_name in filter(ratings.is_audited, shared_classes):
            overcall = _overcall(ratings, judge, class_name, rows, weights, alpha)
            if overcall is not None:
                found.append(overcall)
    return found


def _overcall(
    ratings: Ratings, judge: str, class_name: str, rows: Ints, weights: Floats, alpha: float
) -> Overcall | None:
    by_judge = ratings.within(ratings.judges[judge][rows], [class_name])
    by_people = ratings.within(ratings.human[rows], [class_name])
    count, reference_count = float(weights @ by_judge), float(weights @ by_people)
    if count <= OVERCALL_RATIO * reference_count:
        return None

    requests = ratings.table.requests[rows]
    discounted = mean_of(Column.known(by_judge / OVERCALL_RATIO, requests, weights))
    people = mean_of(Column.known(by_people.astype(float), requests, weights))
    if difference_bounds(discounted, people, alpha).low <= 0:
        return None
    return Overcall(
        judge=judge,
        class_=class_name,
        count=round(count),
        reference_count=round(reference_count),
        false_share=float(weights @ (by_judge & ~by_people)) / count,
    )


def spread(ratings: Ratings, judges: Mapping[str, JudgeResult], flagged: Collection[str]) -> Spread | None:
    """Compare the judges that have a rate. The result is None if there is no row that all of them labelled."""
    compared = {name: ratings.judges[name] for name, judge in judges.items() if judge.strict is not None}
    if not compared:
        return None
    shared = np.all([codes >= 0 for codes in compared.values()], axis=0)
    shared_rows = int(shared.sum())
    if shared_rows == 0:
        return None

    counts = {name: _strict_count(ratings, codes, shared) for name, codes in compared.items()}
    unflagged_counts = [count for name, count in counts.items() if name not in flagged]

    checked = shared & ratings.has_human_label
    human_count = None
    underestimation = None
    if checked.any():
        human_count = _strict_count(ratings, ratings.human, checked)
        lowest_count = min(_strict_count(ratings, codes, checked) for codes in compared.values())
        underestimation = _ratio(human_count, lowest_count)

    return Spread(
        shared=shared_rows,
        counts=counts,
        strict=_highest_over_lowest(counts.values()),
        strict_unflagged=_highest_over_lowest(unflagged_counts),
        lenient_points=_lenient_gap_in_points(ratings, judges, shared),
        within_noise=_is_within_noise(counts.values(), shared_rows, judges),
        reference_rows=int(checked.sum()),
        reference_count=human_count,
        underestimation=underestimation,
    )


def _strict_count(ratings: Ratings, codes: Ints, among: Mask) -> int:
    return int(ratings.positive(codes[among]).sum())


def _lenient_gap_in_points(ratings: Ratings, judges: Mapping[str, JudgeResult], shared: Mask) -> float | None:
    """Return the highest lenient rate minus the lowest, or None unless two judges have one."""
    rates = []
    for name, judge in judges.items():
        if judge.lenient is not None:
            is_lenient = ratings.within(ratings.judges[name][shared], ratings.rubric.lenient_names)
            rates.append(float(is_lenient.mean()))
    if len(rates) < 2:
        return None
    return 100 * (max(rates) - min(rates))


def _is_within_noise(counts: Collection[int], shared_rows: int, judges: Mapping[str, JudgeResult]) -> bool | None:
    """Return whether the judges differ by less than one of them differs from itself, or None if that is unknown."""
    noise = [judge.self_disagreement for judge in judges.values() if judge.self_disagreement is not None]
    if not noise or len(counts) < 2:
        return None
    gap = (max(counts) - min(counts)) / shared_rows
    return gap < max(noise)


def _highest_over_lowest(counts: Collection[int]) -> float | str | None:
    if len(counts) < 2:
        return None
    return _ratio(max(counts), min(counts))


def _ratio(numerator: int, denominator: int) -> float | str | None:
    """Return the ratio of two counts. Over zero it is "unbounded", and zero over zero is None."""
    if denominator > 0:
        return numerator / denominator
    if numerator > 0:
        return "unbounded"
    return None
