"""The folders in which release 0.1.0 kept labels, and their contents as entries of the record.

A folder is named by a hash of the whole corpus and one of the strict classes. Inside, rows are known by id alone.
"""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from pipeline.core.hashing import digest, file_hash
from pipeline.core.paths import relative_if_possible
from pipeline.core.rubric import Rubric
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError
from pipeline.labelling.entries import Answer, Draw, DrawnRow, Entry, Labeller, Migration, Question, Sheet, SheetCell
from pipeline.labelling.frames import Frame, pack_frame
from pipeline.labelling.record import FOLDER
from pipeline.labelling.release_rows import release_hash, rows_then_and_now, showed_everything
from pipeline.labelling.row_keys import content_hash, short_key, tagged

STRATUM_SET_APART = 4  # of the labels that the corpus came with

# The folders have no times. These keep their order, come before any real one, and are the same for all who migrate.
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


class _OldLabel(Labeller):
    id: str
    label: str | None  # null takes back this labeller's label


class _OldSheet(Labeller):
    path: str  # relative to the folder
    read: str | None = None


class _OldDraw(BaseModel):
    corpus: str
    strata: list[int]  # of every row, in the order of their ids
    expected: list[float]
    by_votes: bool
    rounds: list[list[str]] = []
    sheets: list[_OldSheet] = []


def old_folders(place: Path) -> list["OldFolder"]:
    return [OldFolder(path.parent) for path in sorted((place / FOLDER).glob("*/draw.json"))]


class OldFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.corpus_hash, _, self._strict_hash = path.name.partition("-")
        log = path / "labels.jsonl"
        self.contents = digest([file_hash(file) for file in (path / "draw.json", log) if file.is_file()])[:10]
        try:
            self._draw = _OldDraw.model_validate_json((path / "draw.json").read_bytes())
        except ValidationError:
            raise InputError(f"{path / 'draw.json'} is damaged. Restore it from a run directory's copy.") from None
        self._labels = list(_read_labels(log)) if log.is_file() else []

    @property
    def corpus_name(self) -> str:
        return self._draw.corpus

    @property
    def label_count(self) -> int:
        latest = {(one.id, one.by, one.task == "adjudicate"): one.label for one in self._labels}
        return sum(label is not None for label in latest.values())

    def has_strict_classes_of(self, rubric: Rubric) -> bool:
        return digest(sorted(rubric.positive))[:4] == self._strict_hash

    def was_drawn_from(self, corpus: Corpus) -> bool:
        """Tell whether the corpus has the rows that were drawn from, if only with others appended."""
        return release_hash(corpus, len(self._draw.strata)).startswith(self.corpus_hash)

    def entries(self, corpus: Corpus, rubric: Rubric, question: Question) -> list[Entry]:
        """Write the folder as entries under a rubric. It `was_drawn_from` the corpus, and asked the `question`."""
        keys, shown_in_part = self._keys(corpus, rubric)
        draws = list(self._draws(keys, rubric))
        drawn = {row.id: row for draw in draws for row in draw.drawn}
        answers = [
            Answer(
                at=_LONG_AGO + timedelta(seconds=number),
                state="withdrawn" if old.label is None else "labelled",
                label=old.label,
                who=_labeller(old),
                question=question,
                on=drawn[old.id],
                shown_in_part=old.id in shown_in_part,
            )
            for number, old in enumerate(self._labels)
            if old.id in drawn
        ]
        sheets = [self._sheet(number, old, drawn, question) for number, old in enumerate(self._draw.sheets)]
        done = Migration(at=_LONG_AGO, folder=self.path.name, contents=self.contents, question=question)
        return [*draws, *answers, *sheets, done]

    def _keys(self, corpus: Corpus, rubric: Rubric) -> tuple[dict[str, str], set[str]]:
        """Return each id's key, and the ids of the rows that were shown in part. Their keys are of that part."""
        contents, shown_in_part = [], set()
        rows = rows_then_and_now(corpus.with_inputs(rubric.inputs, rubric.name))
        for then, now in islice(rows, len(self._draw.strata)):
            if not showed_everything(then, now if rubric.pairwise else now._replace(response_b=None)):
                shown_in_part.add(now.id)
            contents.append(content_hash(then if now.id in shown_in_part else now, rubric))
        return dict(zip(corpus.ids, tagged(corpus, contents), strict=False)), shown_in_part

    def _draws(self, keys: Mapping[str, str], rubric: Rubric) -> Iterator[Draw]:
        old, ids = self._draw, sorted(keys)
        codes = np.array(old.strata)
        if old.by_votes:
            codes[codes == STRATUM_SET_APART] = -1
        frame = {short_key(keys[row_id]): code for row_id, code in zip(ids, codes.tolist(), strict=True) if code >= 0}
        earlier: dict[str, Frame] = {}
        stratum_of = dict(zip(ids, old.strata, strict=True))
        left = Counter(old.strata)
        for number, drawn_ids in enumerate(old.rounds, 1):
            name = digest(self.path.name, rubric.name, number, drawn_ids)[:10]
            picked = Counter(stratum_of[row_id] for row_id in drawn_ids)
            chances = {stratum: round(count / left[stratum], 9) for stratum, count in picked.items()}
            left -= picked
            yield Draw(
                at=_LONG_AGO + timedelta(seconds=number),
                name=name,
                corpus=old.corpus,
                rubric=rubric.name,
                task=rubric.task,
                round=number,
                n=len(drawn_ids),
                drawn=[
                    DrawnRow(row=keys[one], id=one, draw=name, chance=chances[stratum_of[one]]) for one in drawn_ids
                ],
                expected=old.expected,
                frame=pack_frame(frame, earlier),
            )
            earlier = {name: frame}

    def _sheet(self, number: int, old: _OldSheet, drawn: Mapping[str, DrawnRow], question: Question) -> Sheet:
        return Sheet(
            at=_LONG_AGO + timedelta(seconds=number),
            path=relative_if_possible(Path(os.path.normpath(self.path / old.path)), self.path.parents[1]),
            who=_labeller(old),
            questions=[question],
            nothing_new=old.read,
            cells=[
                SheetCell(key="k" + digest(self.path.name, row_id)[:10], rubric=question.rubric, on=row)
                for row_id, row in drawn.items()
            ],
        )


def _labeller(old: Labeller) -> Labeller:
    return Labeller(by=old.by, knew_goal=old.knew_goal, kind=old.kind, task=old.task)


def _read_labels(log: Path) -> Iterator[_OldLabel]:
    for line in log.read_bytes().splitlines():
        try:
            yield _OldLabel.model_validate_json(line)
        except ValidationError:
            # A line that a crash cut short was never confirmed to the labeller. Any other is damage.
            if line.rstrip().endswith(b"}"):
                raise InputError(f"{log} has a damaged line: {line[:80]!r}. Mend or remove it.") from None
