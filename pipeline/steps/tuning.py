"""Putting what `tune` found into results: the rows that each judge gets wrong, and what changed since last time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from pipeline.analysis.ratings import Ratings
from pipeline.core.arrays import Ints
from pipeline.core.labels import Labels
from pipeline.core.row import Row
from pipeline.core.settings import to_yaml_line
from pipeline.corpus.corpus import Corpus
from pipeline.judges.search import Candidate
from pipeline.judges.transcript import Transcript
from pipeline.judges.variants import ConfigLines
from pipeline.results import SinceLastTune, Tried, WrongRow


class LastTry(BaseModel):
    balanced_accuracy: float | None
    right: set[str]
    wrong: set[str]


_LAST_TRIES = TypeAdapter(dict[str, LastTry])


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
        (said,) = self.transcripts.get(candidate.name, Transcript()).said(0, range(position, position + 1))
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
