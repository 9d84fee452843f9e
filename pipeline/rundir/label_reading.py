"""Reading a finished run's labels back from `labels.jsonl`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from pipeline.core.answers import PAIR_CLASSES
from pipeline.core.labels import OTHER, Caveat, Label, Labels, LabelsBuilder, Outcome, Reason
from pipeline.core.manifest import ColumnFacts, JudgeFacts
from pipeline.core.rubric import Rubric
from pipeline.rundir.layout import LABELS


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
