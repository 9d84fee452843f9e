"""`labels.jsonl` and `labels.csv`: one line for each row, judge and repeat, written and read as a stream."""

import csv
import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from pipeline.core.answers import PAIR_CLASSES
from pipeline.core.labels import OTHER, Caveat, Label, Labels, LabelsBuilder, Outcome, Reason
from pipeline.core.manifest import ColumnFacts, JudgeFacts
from pipeline.core.text import spreadsheet_safe
from pipeline.judges.base import Judgement, JudgeOutput
from pipeline.judges.scheduler import JudgementKey
from pipeline.runner.directory import LABELS, LABELS_TABLE
from pipeline.runner.tasks import Task, TaskKey, corpora_of, rubrics_of

CHUNK_ROWS = 2000
SCORE_DIGITS = 7  # all that a 32-bit float holds

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_OTHER_LINE_ENDS = re.compile("[\u2028\u2029\x85]")
_PLAIN_WORDS = re.compile(r"(?:\w[\w./:-]*+ ?)++")  # which JSON, CSV and a spreadsheet all take as they are

Line = dict[str, Any]


class _JudgeColumn(NamedTuple):
    """One judge's labels on one task."""

    task: Task
    judge: str
    judgement: Judgement


def write_labels(folder: Path, tasks: Sequence[Task]) -> None:
    rubrics = rubrics_of(tasks)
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
        for column, repeat, rows in _chunks(tasks):
            rubric_name, corpus_name = column.task.key
            # Most lines differ in their id alone, so each distinct tail is encoded once.
            json_ids, csv_ids = _written_ids(column.task.corpus.ids[rows.start : rows.stop])
            tails, tail_of_row = _distinct_tails(column, repeat, rows)

            start = _as_json({"rubric": rubric_name, "corpus": corpus_name}).removesuffix("}") + ', "id": '
            ends = [f", {_as_json(tail).removeprefix('{')}\n" for tail in tails]
            lines_file.write(_joined(start, json_ids, ends, tail_of_row))

            cells = [[(tail | {"rubric": rubric_name}).get(key) for key in keys] for tail in tails]
            ends = [f",{_as_csv(own)}{csv.excel.lineterminator}" for own in cells]
            table_file.write(_joined(_as_csv([corpus_name]) + ",", csv_ids, ends, tail_of_row))


def _joined(start: str, ids: Sequence[str], ends: Sequence[str], end_of_row: Sequence[int]) -> str:
    return "".join([f"{start}{one}{ends[at]}" for one, at in zip(ids, end_of_row, strict=True)])


def _written_ids(ids: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Return the ids as JSON and as CSV. Most need no escaping, which one match on all of them shows quickly."""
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


def _chunks(tasks: Iterable[Task]) -> Iterator[tuple[_JudgeColumn, int, range]]:
    for task in tasks:
        rows = len(task.corpus)
        for judge, judgement in task.judgements.items():
            for repeat, start in product(range(judgement.labels.repeats), range(0, rows, CHUNK_ROWS)):
                yield _JudgeColumn(task, judge, judgement), repeat, range(start, min(start + CHUNK_ROWS, rows))


def _distinct_tails(column: _JudgeColumn, repeat: int, rows: range) -> tuple[list[Line], list[int]]:
    """Return the distinct tails of these rows' lines, and each row's index among them. A tail follows the id."""
    labels = column.judgement.labels
    outputs = column.judgement.transcript.outputs(repeat, rows)
    arrays = [labels.codes, labels.scores, labels.probabilities, labels.caveats]
    arrays += [order.codes for order in labels.orders or ()]
    # They are compared as bits, since NaN equals nothing.
    as_bits = [array[repeat, rows.start : rows.stop].view(f"i{array.itemsize}").tolist() for array in arrays]
    places: dict[tuple[Any, ...], int] = {}
    tails: list[Line] = []
    tail_of_row = []
    for position, facts in zip(rows, zip(outputs, *as_bits, strict=True), strict=True):
        place = places.get(facts)
        if place is None:
            place = places[facts] = len(tails)
            tails.append(_tail_of_line(column, repeat, position, facts[0]))
        tail_of_row.append(place)
    return tails, tail_of_row


def _tail_of_line(column: _JudgeColumn, repeat: int, position: int, output: JudgeOutput) -> Line:
    labels = column.judgement.labels
    label, reason = labels.spell(labels.codes.item(repeat, position))
    line: Line = {"judge": column.judge, "repeat": repeat, "label": label, "reason": reason, "reply": output.reply}
    if not math.isnan(score := labels.scores.item(repeat, position)):
        line["score"] = float(f"{score:.{SCORE_DIGITS}g}")
    if not math.isnan(probability := labels.probabilities.item(repeat, position)):
        line["probability"] = float(str(np.float32(probability)))  # the shortest form that reads back the same
    if caveats := labels.caveats.item(repeat, position):
        line["caveats"] = [str(flag.name).lower() for flag in Caveat(caveats)]
    if output.number:
        line["number"] = output.number
    if output.explanation:
        line["explanation"] = output.explanation
    if labels.orders:
        line["orders"] = [_outcome_in(order, repeat, position) for order in labels.orders]
        line["reply_b_first"] = output.reply_b_first
    return line


def _outcome_in(labels: Labels, repeat: int, position: int) -> str | None:
    """Return the class or else the reason. A pair's classes are a, b and tie, which no reason is called."""
    label, reason = labels.spell(labels.codes[repeat, position])
    return label or reason


def read_lines(path: Path) -> Iterator[Line]:
    with path.open("rb") as lines:
        yield from map(from_json, lines)


def read_labels(path: Path, tasks: Sequence[Task], facts: Mapping[str, JudgeFacts]) -> list[Task]:
    """Return the tasks with the judges' labels from `labels.jsonl`. Their judgements have no transcripts."""
    by_key = {task.key: task for task in tasks}
    positions = {name: {one: at for at, one in enumerate(corpus.ids)} for name, corpus in corpora_of(tasks).items()}
    readers = {
        (rubric, corpus, judge): _ColumnReader(by_key[TaskKey(rubric, corpus)], about)
        for judge, own in facts.items()
        for rubric, columns in own.columns.items()
        for corpus, about in columns.items()
    }
    for line in read_lines(path):
        readers[line["rubric"], line["corpus"], line["judge"]].add(positions[line["corpus"]][line["id"]], line)
    judgements = {JudgementKey(*key): Judgement(reader.build()) for key, reader in readers.items()}
    return [task.with_judgements(judgements) for task in tasks]


class _ColumnReader:
    """Collects one judge's lines on one task. Only the lines tell its repeats, and whether it judged both orders."""

    def __init__(self, task: Task, about: ColumnFacts) -> None:
        def by_repeat() -> defaultdict[int, LabelsBuilder]:
            return defaultdict(lambda: LabelsBuilder(task.rubric.vocabulary, len(task.corpus), Reason.FAILED))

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
