"""The candidates that `tune` tries."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import Accuracy, accuracy_of
from pipeline.analysis.settings import Screening
from pipeline.core.arrays import Mask
from pipeline.core.labels import Caveat, Labels
from pipeline.core.text import relative_if_possible
from pipeline.judges.base import Judge, JudgeTask
from pipeline.judges.classifiers import LearnedJudge
from pipeline.judges.composite import CompositeJudge, cascaded, rows_passed_on
from pipeline.judges.scheduler import Assignment

MOST_ACCURATE, CHEAP = 8, 4  # how many judges of each sort are combined
NEARLY_AS_GOOD = 0.02  # of balanced accuracy


class Cost(NamedTuple):
    """What a row costs. A call at an unknown price counts for more than any known one."""

    unpriced_calls: float
    dollars: float


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    keys: dict[str, Any]  # as in a config, with judges' names for members; empty for a judge as it is
    labels: Labels
    accuracy: Accuracy
    asks: dict[str, float]  # the share of the rows on which each member is needed
    cost: Cost

    @property
    def merit(self) -> float:
        return round(self.accuracy.balanced or 0, 12)


class Search:
    """Holds each judge's labels on the tuning rows.

    Args:
        ratings: The tuning rows.
        settings: How they are screened.
        origins: For each judge that may be a member, the judge that it is a variant of, or itself.
    """

    def __init__(self, ratings: Ratings, settings: Screening, origins: Mapping[str, str]) -> None:
        self._ratings, self._settings, self._origins = ratings, settings, origins
        self._labels = ratings.table.judges
        self.singles = {
            name: self._candidate(name, {}, labels, {name: 1.0}) for name, labels in ratings.table.judges.items()
        }

    def candidates(self) -> list[Candidate]:
        """List every judge that is tried, the simpler ones first."""
        pool = self._pool()
        found = list(self.singles.values())
        for pair in self._teams(pool, 2):
            found += [self._vote(pair, 1), self._vote(pair, 2), *self._cascades_on_doubt(pair)]
        for trio in self._teams(pool, 3):
            # Between two classes this is also their majority, at a lower cost.
            then = max(trio, key=lambda name: (self.singles[name].cost, self.singles[name].merit))
            found.append(self._cascade([name for name in trio if name != then], then))
        found += [self._vote(five, 3) for five in self._teams(pool[:5], 5)]
        return found

    def _pool(self) -> list[str]:
        ranked = sorted(self._origins, key=lambda name: (-self.singles[name].merit, name))
        dearest = max((self.singles[name].cost for name in ranked[:MOST_ACCURATE]), default=Cost(0, 0))
        cheaper = [name for name in ranked[MOST_ACCURATE:] if self.singles[name].cost < dearest]
        return [*ranked[:MOST_ACCURATE], *cheaper[:CHEAP]]

    def _teams(self, pool: Sequence[str], size: int) -> Iterator[tuple[str, ...]]:
        """Two variants of one judge make the same mistakes, so no team has both."""
        return (team for team in combinations(pool, size) if len({self._origins[name] for name in team}) == size)

    def _vote(self, members: Sequence[str], needed: int) -> Candidate:
        labels = self._ratings.rubric.answer.count_votes([self._labels[name] for name in members], needed)
        keys = {"vote": list(members), "at_least": needed}
        return self._candidate(f"{needed} of {', '.join(members)}", keys, labels, dict.fromkeys(members, 1.0))

    def _cascades_on_doubt(self, pair: Sequence[str]) -> Iterator[Candidate]:
        for first, then in (pair, reversed(pair)):
            if not np.isnan(self._labels[first].probabilities).all():
                yield self._cascade([first], then)

    def _cascade(self, first: Sequence[str], then: str) -> Candidate:
        first_labels = [self._labels[name] for name in first]
        passed_on = rows_passed_on(first_labels)
        labels = cascaded(first_labels, self._labels[then], passed_on)
        keys = {"cascade": {"first": list(first), "then": then}}
        asks = dict.fromkeys(first, 1.0) | {then: self._share(passed_on)}
        return self._candidate(f"{' and '.join(first)}, then {then}", keys, labels, asks)

    def _share(self, rows: Mask) -> float:
        return float(np.average(rows, weights=self._ratings.label_weights))

    def _candidate(self, name: str, keys: dict[str, Any], labels: Labels, asks: dict[str, float]) -> Candidate:
        labels = labels.marked(np.any([self._labels[member].seen for member in asks], axis=0), Caveat.SEEN)
        prices = [(self._labels[member].cost_per_row, share) for member, share in asks.items()]
        cost = Cost(
            unpriced_calls=sum(share for price, share in prices if price is None),
            dollars=sum(price * share for price, share in prices if price is not None),
        )
        return Candidate(name, keys, labels, accuracy_of(self._ratings, labels, self._settings), asks, cost)


def best_of(candidates: Sequence[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: (-candidate.merit, candidate.cost))


def cheapest_of(candidates: Sequence[Candidate]) -> Candidate:
    """Give the cheapest candidate that is nearly as accurate as the best."""
    good_enough = best_of(candidates).merit - NEARLY_AS_GOOD
    nearly_as_good = [candidate for candidate in candidates if candidate.merit >= good_enough]
    return min(nearly_as_good, key=lambda candidate: (candidate.cost, -candidate.merit))


@dataclass(frozen=True)
class Entrant:
    assignment: Assignment
    origin: str  # the name of the judge that it is a variant of, or its own
    changes: dict[str, Any] = field(default_factory=dict)  # to that judge's keys; empty for one of the config

    @property
    def may_be_a_member(self) -> bool:
        return not isinstance(self.assignment.judge, CompositeJudge)


def entrants(assignments: Sequence[Assignment], examples: int) -> dict[str, Entrant]:
    found = {assignment.judge.name: Entrant(assignment, assignment.judge.name) for assignment in assignments}
    for judge, task in assignments:
        for word, changes in judge.variants(task, examples).items():
            keys = {"name": f"{judge.name}-{word}", **changes}
            found.setdefault(keys["name"], Entrant(Assignment(judge.model_copy(update=keys), task), judge.name, keys))
    task = assignments[0].task
    if _can_learn(task) and not any(isinstance(judge, LearnedJudge) for judge, _ in assignments):
        learned = LearnedJudge(learned="words")
        found.setdefault(learned.name, Entrant(Assignment(learned, task), learned.name, {"learned": learned.learned}))
    return {name: one for name, one in found.items() if not one.assignment.judge.skip_reason(task)}


def _can_learn(task: JudgeTask) -> bool:
    has_inputs = all(task.corpus.input_column(name, task.rubric.name) for name in task.rubric.inputs)
    return task.corpus.has_responses and has_inputs


@dataclass(frozen=True)
class ConfigLines:
    """Writes a candidate as an entry of the `judges:` list."""

    entrants: Mapping[str, Entrant]
    as_written: Mapping[str, Judge]  # the config's judges, before their files were frozen
    folder: Path

    def entry(self, candidate: Candidate) -> dict[str, Any] | None:
        """None means that the config has this judge already."""
        if "vote" in candidate.keys:
            return {"name": "tuned", **candidate.keys, "vote": [self._member(name) for name in candidate.keys["vote"]]}
        if cascade := candidate.keys.get("cascade"):
            then = cascade["then"]
            # Only a member that is written in place is spared the rows that do not need it.
            members = {"first": [self._member(name) for name in cascade["first"]], "then": self._member(then, True)}
            return {"name": "tuned", "cascade": members}
        return self._in_place(candidate.name) if self.entrants[candidate.name].changes else None

    def replaced_by(self, candidate: Candidate) -> list[str]:
        """List the config's judges that would go on being asked about every row, though the entry has no need of it."""
        then = candidate.keys.get("cascade", {}).get("then")
        in_place = [self.entrants[name] for name in candidate.asks if name == then or self.entrants[name].changes]
        return [one.origin for one in in_place if one.assignment.judge.is_asked]

    def _member(self, name: str, on_call: bool = False) -> str | dict[str, Any]:
        entrant = self.entrants[name]
        return self._in_place(name) if entrant.changes or (on_call and entrant.assignment.judge.is_asked) else name

    def _in_place(self, name: str) -> dict[str, Any]:
        entrant = self.entrants[name]
        origin = self.as_written.get(entrant.origin)
        keys = origin.model_dump(mode="json", exclude_defaults=True) if origin else {}
        return {key: self._portable(value) for key, value in (keys | entrant.changes).items()}

    def _portable(self, value: Any) -> Any:
        is_own_file = isinstance(value, str) and Path(value).is_relative_to(self.folder)
        return relative_if_possible(Path(value), self.folder) if is_own_file else value
