"""`labels.jsonl` and `labels.csv`: one line for each row, judge and repeat, written and read as a stream."""

import csv
import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from pipeline.core.answers import PAIR_CLASSES
from pipeline.core.labels import OTHER, Caveat, Label, Labels, LabelsBuilder, Outcome, Reason
from pipeline.core.manifest import ColumnFacts, JudgeFacts
from pipeline.core.rubric import Rubric
from pipeline.core.text import spreadsheet_safe
from pipeline.judges.base import Judgement, JudgeOutput
from pipeline.runner.directory import LABELS, LABELS_TABLE

CHUNK_ROWS = 2000
SCORE_DIGITS = 7  # all that a 32-bit float holds

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_OTHER_LINE_ENDS = re.compile("[\u2028\u2029\x85]")
_PLAIN_WORDS = re.compile(r"(?:\w[\w./:-]*+ ?)++")  # which JSON, CSV and a spreadsheet all take as they are

Line = dict[str, Any]


class JudgedColumn(NamedTuple):
    rubric: str
    corpus: str
    ids: Sequence[str]
    judge: str
    judgement: Judgement


def write_labels(folder: Path, columns: Iterable[JudgedColumn], rubrics: Sequence[Rubric]) -> None:
    keys = ["judge", "repeat", "label", "reason"]
    if any(rubric.scale for rubric in rubrics):
        keys.append("score")
    if len(rubrics) > 1:
        keys.append("rubric")
    with (
        (folder / LABELS).open("w", encoding="utf-8", newline="\n") as lines_file,
        (folder / LABELS_TABLE).open("w", encoding="utf-8-sig", newline="") as table_file,
    ):
        table_file.write(_as_csv(["corpus", "id", *keys]) + csv.excel.lineterminator)
        for column, repeat, rows in _chunks(columns):
            # Most lines differ in their id alone, so the rest is written out once for all that share it.
            json_ids, csv_ids = _written_ids(column.ids[rows.start : rows.stop])
            rests, rest_of_row = _distinct_rests(column, repeat, rows)

            start = _as_json({"rubric": column.rubric, "corpus": column.corpus}).removesuffix("}") + ', "id": '
            ends = [f", {_as_json(rest).removeprefix('{')}\n" for rest in rests]
            lines_file.write(_joined(start, json_ids, ends, rest_of_row))

            cells = [[(rest | {"rubric": column.rubric}).get(key) for key in keys] for rest in rests]
            ends = [f",{_as_csv(own)}{csv.excel.lineterminator}" for own in cells]
            table_file.write(_joined(_as_csv([column.corpus]) + ",", csv_ids, ends, rest_of_row))


def _joined(start: str, ids: Sequence[str], ends: Sequence[str], end_of_row: Sequence[int]) -> str:
    return "".join([f"{start}{one}{ends[at]}" for one, at in zip(ids, end_of_row, strict=True)])


def _written_ids(ids: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Give the ids as JSON and as CSV. Most need no escaping, and one look at them all is far quicker than it."""
    if _PLAIN_WORDS.fullmatch(" ".join(ids)):
        return [f'"{one}"' for one in ids], ids
    return [_as_json(one) for one in ids], [_as_csv([one]) for one in ids]


def _as_json(value: Line | str) -> str:
    text = _encode(value)
    # Some readers end a line at these marks, so a value that holds one is written in ASCII.
    return json.dumps(value) if not text.isascii() and _OTHER_LINE_ENDS.search(text) else text


def _as_csv(values: Iterable[object]) -> str:
    line = io.StringIO(newline="")
    csv.writer(line).writerow([spreadsheet_safe(value) if isinstance(value, str) else value for value in values])
    return line.getvalue().removesuffix(csv.excel.lineterminator)


def _chunks(columns: Iterable[JudgedColumn]) -> Iterator[tuple[JudgedColumn, int, range]]:
    for column in columns:
        for repeat in range(column.judgement.labels.repeats):
            for start in range(0, len(column.ids), CHUNK_ROWS):
                yield column, repeat, range(start, min(start + CHUNK_ROWS, len(column.ids)))


def _distinct_rests(column: JudgedColumn, repeat: int, rows: range) -> tuple[list[Line], list[int]]:
    """Give what follows the id on these rows' lines, each version once, and for each row the place of its own."""
    labels = column.judgement.labels
    said = column.judgement.transcript.outputs(repeat, rows)
    arrays = [labels.codes, labels.scores, labels.probabilities, labels.caveats]
    arrays += [order.codes for order in labels.orders or ()]
    # They are compared as bits, since NaN equals nothing.
    as_bits = [array[repeat, rows.start : rows.stop].view(f"i{array.itemsize}").tolist() for array in arrays]
    places: dict[tuple[Any, ...], int] = {}
    rests: list[Line] = []
    rest_of_row = []
    for position, facts in zip(rows, zip(said, *as_bits, strict=True), strict=True):
        place = places.get(facts)
        if place is None:
            place = places[facts] = len(rests)
            rests.append(_rest_of_line(column, repeat, position, facts[0]))
        rest_of_row.append(place)
    return rests, rest_of_row


def _rest_of_line(column: JudgedColumn, repeat: int, position: int, said: JudgeOutput) -> Line:
    labels = column.judgement.labels
    label, reason = labels.spell(labels.codes.item(repeat, position))
    line: Line = {"judge": column.judge, "repeat": repeat, "label": label, "reason": reason, "reply": said.reply}
    if not math.isnan(score := labels.scores.item(repeat, position)):
        line["score"] = float(f"{score:.{SCORE_DIGITS}g}")
    if not math.isnan(probability := labels.probabilities.item(repeat, position)):
        line["probability"] = float(str(np.float32(probability)))  # the shortest form that reads back the same
    if caveats := labels.caveats.item(repeat, position):
        line["caveats"] = [str(flag.name).lower() for flag in Caveat(caveats)]
    if said.number:
        line["number"] = said.number
    if said.explanation:
        line["explanation"] = said.explanation
    if labels.orders:
        line["orders"] = [_outcome_in(order, repeat, position) for order in labels.orders]
        line["reply_b_first"] = said.reply_b_first
    return line


def _outcome_in(labels: Labels, repeat: int, position: int) -> str | None:
    """The classes of a pair are a, b and tie, so one word can hold either a class or a reason."""
    label, reason = labels.spell(labels.codes[repeat, position])
    return label or reason


def read_lines(directory: Path) -> Iterator[dict[str, Any]]:
    with (directory / LABELS).open("rb") as lines:
        yield from map(from_json, lines)


def read_labels(
    directory: Path, ids: Mapping[str, Sequence[str]], rubrics: Sequence[Rubric], facts: Mapping[str, JudgeFacts]
) -> dict[str, dict[str, dict[str, Labels]]]:
    """Return the labels by rubric, corpus and judge. `ids` holds each corpus's."""
    positions = {corpus: {row_id: row for row, row_id in enumerate(own_ids)} for corpus, own_ids in ids.items()}
    columns = {}
    for rubric in rubrics:
        for judge, own in facts.items():
            for corpus, about in _columns_of(own, rubric).items():
                columns[rubric.name, corpus, judge] = _Column(rubric.vocabulary, about, len(ids[corpus]))
    for line in read_lines(directory):
        rubric_name = line["rubric"] if len(rubrics) > 1 else rubrics[0].name
        columns[rubric_name, line["corpus"], line["judge"]].add(positions[line["corpus"]][line["id"]], line)

    labels: dict[str, dict[str, dict[str, Labels]]] = {
        rubric.name: {corpus: {} for corpus in ids} for rubric in rubrics
    }
    for (rubric_name, corpus, judge), column in columns.items():
        labels[rubric_name][corpus][judge] = column.build()
    return labels


def _columns_of(facts: JudgeFacts, rubric: Rubric) -> Mapping[str, ColumnFacts]:
    if facts.columns:
        return facts.columns.get(rubric.name, {})
    return {corpus: ColumnFacts(can_give=tuple(classes)) for corpus, classes in facts.can_give.items()}


class _Column:
    """One judge's lines. How many repeats it had, and whether it judged two orders, shows only as they come."""

    def __init__(self, names: tuple[str, ...], about: ColumnFacts, rows: int) -> None:
        def by_repeat() -> defaultdict[int, LabelsBuilder]:
            return defaultdict(lambda: LabelsBuilder(names, rows, Reason.FAILED))

        self._about = about
        self._final = by_repeat()
        self._orders = (by_repeat(), by_repeat())

    def add(self, position: int, line: Mapping[str, Any]) -> None:
        outcome: Outcome
        if line["label"] is None:
            outcome = Reason(line["reason"])
        else:
            outcome = Label(line["label"], line.get("score"), line.get("probability"))
        caveats = sum(Caveat[name.upper()] for name in line.get("caveats", ()))
        self._final[line["repeat"]].set(position, outcome, caveats=caveats)
        for order, word in zip(self._orders, line.get("orders", ()), strict=False):
            order[line["repeat"]].set(position, Label(word) if word in (*PAIR_CLASSES, OTHER) else Reason(word))

    def build(self) -> Labels:
        labels = replace(self._stacked(self._final), cost_per_row=self._about.cost_per_row, fitted=self._about.fitted)
        a_first, b_first = self._orders
        return replace(labels, orders=(self._stacked(a_first), self._stacked(b_first))) if a_first else labels

    def _stacked(self, by_repeat: Mapping[int, LabelsBuilder]) -> Labels:
        return Labels.of_repeats([by_repeat[repeat].build(self._about.can_give) for repeat in sorted(by_repeat)])
