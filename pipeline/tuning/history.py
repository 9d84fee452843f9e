"""What was tried before on the same human labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from pipeline.analysis.ratings import Ratings
from pipeline.calls.store import Store
from pipeline.core.arrays import Ints
from pipeline.core.hashing import digest
from pipeline.core.labels import Labels
from pipeline.core.row import Row
from pipeline.core.settings import to_yaml_line
from pipeline.corpus.corpus import Corpus
from pipeline.judges.base import Transcript
from pipeline.judges.scheduler import Assignment, with_members
from pipeline.results import SinceLastTune, Tried, WrongRow
from pipeline.tuning.search import Candidate, ConfigLines


class LastTry(BaseModel, defer_build=True):
    balanced_accuracy: float | None
    right: set[str]
    wrong: set[str]


_LAST_TRIES = TypeAdapter(dict[str, LastTry], config=ConfigDict(defer_build=True))


def read_last_tries(path: Path) -> dict[str, LastTry]:
    """The file only serves to say what changed, so one that is missing or damaged is no error."""
    try:
        return _LAST_TRIES.validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return {}


def write_last_tries(path: Path, tries: dict[str, LastTry]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_LAST_TRIES.dump_json(tries))


@dataclass(frozen=True)
class Findings:
    corpus: Corpus
    ratings: Ratings  # of the tuning rows
    positions: Ints  # of those rows in the corpus
    transcripts: Mapping[str, Transcript]
    lines: ConfigLines
    last_tries: Mapping[str, LastTry]

    def of(self, candidate: Candidate) -> Tried:
        entry, accuracy = self.lines.entry(candidate), candidate.accuracy
        return Tried(
            name=candidate.name,
            balanced_accuracy=accuracy.balanced,
            recall=accuracy.recall,
            specificity=accuracy.specificity,
            cost_per_1000_rows=None if candidate.cost.unpriced_calls else 1000 * candidate.cost.dollars,
            asks=candidate.asks,
            config=entry and to_yaml_line(entry),
            replaces=self.lines.replaced_by(candidate),
            wrong=[self._wrong_row(candidate, place) for place in np.flatnonzero(accuracy.wrong).tolist()],
            change=self._change(candidate),
        )

    def as_last_try(self, candidate: Candidate) -> LastTry:
        accuracy, ids = candidate.accuracy, self.ratings.table.ids
        right, wrong = ids[accuracy.counted & ~accuracy.wrong], ids[accuracy.wrong]
        return LastTry(balanced_accuracy=accuracy.balanced, right=set(right), wrong=set(wrong))

    def _change(self, candidate: Candidate) -> SinceLastTune | None:
        if candidate.name not in self.last_tries:
            return None
        then, now = self.last_tries[candidate.name], self.as_last_try(candidate)
        return SinceLastTune(
            was=then.balanced_accuracy,
            now_right=sorted(then.wrong & now.right),
            now_wrong=sorted(then.right & now.wrong),
        )

    @cached_property
    def _rows(self) -> dict[int, Row]:
        return dict(self.corpus.rows(np.isin(np.arange(len(self.corpus)), self.positions)))

    def _wrong_row(self, candidate: Candidate, place: int) -> WrongRow:
        position = int(self.positions[place])
        row = self._rows[position]
        (said,) = self.transcripts.get(candidate.name, Transcript()).outputs(0, range(position, position + 1))
        return WrongRow(
            id=row.id,
            request=row.prompt,
            response=row.whole_response,
            human=_in_words(self.ratings.table.human_labels.labels, place),
            label=_in_words(candidate.labels, place),
            reason=said.explanation or said.reply,
        )


def _in_words(labels: Labels, place: int) -> str:
    one_row = labels.take(np.array([place]))
    label, reason = one_row.spell(one_row.settled()[0])
    return str(label or reason) if np.isnan(one_row.score[0]) else f"{one_row.score[0]:.3g}"


TRACKED_ROWS = 64


class VersionCounts(NamedTuple):
    rubrics: int | None = None  # wordings of a rubric, on any labelled rows
    on_test_half: int | None = None  # versions of rubric and prompts, since `tune` split the rows


def count_versions(assignments: Sequence[Assignment], store: Store) -> VersionCounts:
    """Add this run to the counts of the corpus that the assignments are about, and give the highest of any rubric."""
    by_rubric: dict[str, list[Assignment]] = {}
    for assignment in assignments:
        by_rubric.setdefault(assignment.task.rubric.name, []).append(assignment)
    counts = [_count(own, store, is_only_rubric=len(by_rubric) == 1) for own in by_rubric.values()]
    rubrics, on_test_half = np.max(counts, axis=0).tolist()
    return VersionCounts(rubrics or None, on_test_half or None)


def _count(assignments: Sequence[Assignment], store: Store, is_only_rubric: bool) -> tuple[int, int]:
    task = assignments[0].task
    rubric, own = task.rubric, task.own_labels
    # A few rows stand for all, so that the count outlives the adding of more.
    row_hashes = np.sort(task.corpus.index.content_hashes[own.labels.labelled])[:TRACKED_ROWS]

    def remembered(what: str, version: str) -> int:
        subjects = [f"{what} {row_hash} {rubric.name}" for row_hash in row_hashes]
        if is_only_rubric:
            # A run's only rubric is another try at the same question, whatever it is called.
            subjects += [f"{what} {row_hash}" for row_hash in row_hashes]
        store.remember(subjects, [version])
        return len(store.recall(subjects))

    wording = digest(rubric.task, rubric.classes, rubric.boundary, rubric.scale)
    if own.tuning is None:
        return remembered("rubric", wording), 0
    prompts = sorted({judge.user_text(task) for judge, task in with_members(assignments)} - {""})
    return remembered("rubric", wording), remembered("test half", digest(wording, prompts))
