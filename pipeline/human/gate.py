"""People's labels for a gate. They belong to a request and its response, so one label serves every later release.

The gate's draws are of changed cases, and belong to no corpus. So their labels never weigh in a corpus's own figures.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from pipeline.analysis.cases import CaseDraw, Cases, Side
from pipeline.analysis.ratings import Ratings
from pipeline.core.arrays import Ints
from pipeline.core.hashing import digest
from pipeline.core.labels import OTHER, HumanLabels, Label, Labels, LabelsBuilder, Outcome, Reason
from pipeline.core.metric import Metric
from pipeline.corpus.corpus import Corpus
from pipeline.human.ledger import Ledger, finished
from pipeline.human.record import Annotation, Draw, DrawnRow
from pipeline.human.row_keys import pack_frame

MIN_SHARE_OF_DISTINCT_TEXTS = 0.05

TAG = "gate"
"""Ends the key of a row that was drawn for a gate. No corpus has such a key, so none takes the label for its own."""


@dataclass(frozen=True, eq=False)
class Release:
    """A gated corpus or its baseline, under one rubric."""

    corpus: Corpus
    ratings: Ratings
    ledger: Ledger

    @property
    def positions(self) -> Ints:
        """Where in the corpus each row of the ratings is."""
        assert self.ratings.positions is not None
        return self.ratings.positions

    @cached_property
    def text_hashes(self) -> list[str]:
        """A hash of all that a labeller is shown of each row."""
        keys = self.ledger.read_keys()
        return [_text_hash_in(keys[position]) for position in self.positions]

    @cached_property
    def has_texts(self) -> bool:
        """Whether the rows hold what was graded. A few texts that stand for them all are placeholders."""
        if not self.corpus.has_responses:
            return False
        return len(set(self.text_hashes)) > MIN_SHARE_OF_DISTINCT_TEXTS * len(self.text_hashes)

    @cached_property
    def prompt_hashes(self) -> Ints:
        """A hash of each row's prompt, which is 0 for a blank one."""
        prompts = (row.prompt.strip().encode(errors="replace") for _, row in self.corpus.rows())
        return np.fromiter(map(zlib.crc32, prompts), np.int64)[self.positions]

    @cached_property
    def contents(self) -> Ints:
        """The texts' hashes as numbers, salted by the request where no prompt tells two requests apart."""
        requests = np.where(self.prompt_hashes == 0, self.corpus.index.requests[self.positions], 0)
        return np.array([int(text, 16) for text in self.text_hashes], np.int64) + requests


class _Given(NamedTuple):
    outcome: Outcome
    by_model: bool


def cases_of(release: Release, baseline: Release) -> Cases:
    """Lay the two side by side, each with every label that either project has for its rows."""
    if not (release.has_texts and baseline.has_texts):
        return Cases(_side(release, None, {}), _side(baseline, None, {}))
    ledger, texts = release.ledger, [*release.text_hashes, *baseline.text_hashes]
    present = set(texts)
    wanted = present.union(_text_hash_in(row.row) for draw in gate_draws(ledger) for row in draw.drawn)
    annotated = _annotated(baseline.ledger, wanted) | _annotated(ledger, wanted)

    given = dict(chain(_own_labels(baseline), _own_labels(release)))
    contents = np.concatenate([release.contents, baseline.contents]).tolist()
    given |= {content: annotated[text] for content, text in zip(contents, texts, strict=True) if text in annotated}
    draws = [draw for draw in gate_draws(ledger) if not _was_mended(draw, ledger, annotated, present)]
    after, before = (_side(one, one.contents, given) for one in (release, baseline))
    return Cases(after, before, [_as_case_draw(draw, ledger) for draw in draws])


def gate_draws(ledger: Ledger) -> list[Draw]:
    draws = [draw for draw in ledger.record.all(Draw) if draw.cases and ledger.has_rubric(draw.rubric)]
    return list({draw.name: draw for draw in draws}.values())


def _text_hash_in(key: str) -> str:
    """A row's key starts with the hash of its text, up to the first dash."""
    return key.partition("-")[0]


def _annotated(ledger: Ledger, texts: Set[str]) -> dict[str, _Given]:
    """Return the label of each of these texts that was read under this rubric, for any corpus or gate."""
    by_text: dict[str, list[Annotation]] = defaultdict(list)
    for annotation in finished(ledger.record.current(ledger.asks)):
        if (text := _text_hash_in(annotation.on.row)) in texts and annotation.question.scale == ledger.question.scale:
            by_text[text].append(annotation)
    given = {}
    for text, annotations in by_text.items():
        by_people = [annotation for annotation in annotations if annotation.who.kind == "people"]
        given[text] = _Given(ledger.resolve(by_people or annotations), by_model=not by_people)
    return given


def _own_labels(release: Release) -> Iterator[tuple[int, _Given]]:
    ratings, contents = release.ratings, release.contents
    labels, by_model = ratings.table.human_labels.labels, ratings.table.human_labels.kind == "model"
    rows = ratings.has_human_label
    for content, code, score in zip(contents[rows].tolist(), ratings.human[rows], labels.score[rows], strict=True):
        yield content, _Given(Label(labels.names[code], None if np.isnan(score) else score), by_model)


def _side(release: Release, contents: Ints | None, given: Mapping[int, _Given]) -> Side:
    ratings = release.ratings
    own = ratings.table.human_labels
    shared = LabelsBuilder(own.labels.names, ratings.n, Reason.BLANK)
    by_model = ratings.has_human_label & (own.kind == "model")
    for row, content in enumerate(() if contents is None else contents.tolist()):
        if content in given and not ratings.has_human_label[row]:
            outcome, by_model[row] = given[content]
            # The baseline's rubric has the same strict classes, but may have other classes beside them.
            is_foreign = isinstance(outcome, Label) and outcome.name not in own.labels.names
            shared.set(row, Label(OTHER) if is_foreign else outcome)
    labels = own.labels.where(ratings.has_human_label, shared.build())
    return Side(ratings, contents, release.prompt_hashes, labels, by_model)


def _was_mended(draw: Draw, ledger: Ledger, annotated: Mapping[str, _Given], present: Set[str]) -> bool:
    """Tell whether a response that this draw found at fault is gone.

    The labels that remain would flatter the cases that nobody read, so they then speak only for their own rows.
    """
    gone = [text for row in draw.drawn if (text := _text_hash_in(row.row)) in annotated and text not in present]
    metric = ledger.rubric.metrics_for(None).headline
    values = metric.values(Labels.of_outcomes(ledger.rubric.vocabulary, [annotated[text].outcome for text in gone]))
    is_a_fault = values < 1 if metric.higher_is_better else values > 0
    return bool(is_a_fault.any())


# Drawing and labelling


def draw_cases(release: Release, baseline: Release, metric: Metric, n: int, seed: int) -> Draw | None:
    """Draw changed cases until about `n` rows wait for a label. Return None if no case is left to draw."""
    cases, ledger = cases_of(release, baseline), release.ledger
    if not len(cases.unread_rows(~cases.picked_by(cases.draws))):
        return None
    earlier = gate_draws(ledger)
    drawn = cases.draw(metric, n, np.random.default_rng([seed, len(earlier)]))
    frame = {_format_case_key(key): stratum for key, stratum in drawn.strata.items()}
    picked = sorted(map(_format_case_key, drawn.picked))
    name = digest(ledger.rubric.name, len(earlier), picked, frame)[:10]
    return Draw(
        name=name,
        corpus=ledger.corpus,
        rubric=ledger.rubric.name,
        task=ledger.rubric.task,
        round=len(earlier) + 1,
        n=n,
        drawn=[row.drawn for row in _rows_in(cases, release, baseline, drawn, name)],
        expected=[],
        frame=pack_frame(frame, {}),
        cases=picked,
    )


@dataclass(frozen=True, eq=False)
class _SideLedger(Ledger):
    """The rows of the release, or of its baseline, that are in a drawn case."""

    drawn: dict[int, DrawnRow] = field(default_factory=dict)

    @cached_property
    def draws(self) -> list[Draw]:
        return gate_draws(self)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {row.row: position for position, row in self.drawn.items()}


def gate_ledgers(release: Release, baseline: Release) -> list[Ledger]:
    """Return a ledger for each side, of the rows that a labeller gets. Both keep labels in the release's record."""
    cases, own = cases_of(release, baseline), release.ledger
    asked_before = {annotation.on.row for annotation in own.record.current(own.asks)}
    rows: dict[str, _RowInCase] = {}
    for draw in gate_draws(own):
        for row in _rows_in(cases, release, baseline, _as_case_draw(draw, own), draw.name):
            if not row.is_read or row.drawn.row in asked_before:  # so that a labeller can go back to an answer
                rows.setdefault(row.drawn.row, row)
    return [
        _SideLedger(
            record=own.record,
            corpus=name,
            ids=side.corpus.ids,
            read_keys=side.ledger.read_keys,
            rubric=own.rubric,
            spellings=own.spellings,
            in_columns=HumanLabels(Labels.blank(own.rubric.vocabulary, len(side.corpus))),
            read_rows=side.ledger.read_rows,
            drawn={row.position: row.drawn for row in rows.values() if row.side is side},
        )
        for name, side in (("release", release), ("baseline", baseline))
    ]


class _RowInCase(NamedTuple):
    side: Release
    position: int  # in that side's corpus
    drawn: DrawnRow
    is_read: bool


def _rows_in(cases: Cases, release: Release, baseline: Release, draw: CaseDraw, name: str) -> Iterator[_RowInCase]:
    """Yield the rows of each case that a draw picked, and that is still a changed one."""
    sizes, picks = Counter(draw.strata.values()), Counter(draw.strata[key] for key in draw.picked)
    in_a_picked_case = cases.per_row(cases.picked_by([draw]), otherwise=False)
    for row in np.flatnonzero(in_a_picked_case).tolist():
        side, place = (release, row) if cases.is_after[row] else (baseline, row - release.ratings.n)
        key, position = int(cases.keys[cases.of_row[row]]), int(side.positions[place])
        drawn = DrawnRow(
            row=f"{side.text_hashes[place]}-{TAG}",
            id=side.corpus.ids[position],
            draw=name,
            chance=round(picks[draw.strata[key]] / sizes[draw.strata[key]], 9),
            item=_format_case_key(key),
        )
        yield _RowInCase(side, position, drawn, bool(cases.is_read[row]))


# A case's key is written as a row's short key is, so that the record can pack a frame of cases as it does one of rows.


def _format_case_key(key: int) -> str:
    return f"{key >> 16:010x}-{key & 0xFFFF:04x}"


def _parse_case_key(key: str) -> int:
    return int(key.replace("-", ""), 16)


def _as_case_draw(draw: Draw, ledger: Ledger) -> CaseDraw:
    frame = ledger.record.frame_of(draw)
    return CaseDraw(
        {_parse_case_key(key): stratum for key, stratum in frame.items()}, set(map(_parse_case_key, draw.cases or ()))
    )
