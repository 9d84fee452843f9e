"""Labels from several annotators: a row for each item and annotator, or lists of labels within each item's row.

Both become one record for each item, with a column for each annotator, as if people had filled in one wide sheet.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Mask
from pipeline.core.row import without_field
from pipeline.core.spelling import as_key, fits_pattern
from pipeline.corpus.fields import EVERY, USUAL, Header, opened, snake_case
from pipeline.corpus.settings import Columns
from pipeline.corpus.source import SAMPLE_ROWS, PlacedRecord, Snapshot, take_snapshot

ANNOTATOR_NAMES = (
    "annotator", "annotator_id", "rater", "rater_id", "worker", "worker_id", "labeler", "labeller", "labeler_id",
    "labeller_id", "reviewer", "reviewer_id", "coder", "completed_by", "_annotator_id",
)  # fmt: skip
LABEL_NAMES = (
    *USUAL["human"],
    "label",
    "verdict",
    "choice",
    "rating",
    "annotation",
    "class",
    "score",
    "value",
    "accept",
)
# A crowd would need a column for each of its members. Past this many, an item's labels are only numbered.
MAX_ANNOTATORS = 50
UNNAMED = "annotator"
RAW_ANNOTATIONS = ("annotations",)  # Label Studio's own copy of the labels, which no judge may see

Labels = list[tuple[str, str]]
"""One item's labels, each after its annotator."""


class Annotations(NamedTuple):
    """The values of `columns.human` and `human_labels.annotator`."""

    label: str
    annotator: str


def by_annotator(
    snapshot: Snapshot,
    label_columns: Sequence[str],
    annotator: str,
    item_columns: Sequence[str],
    wanted: Mask | None = None,
) -> tuple[Snapshot, list[str]]:
    """Rewrite a snapshot with one record for each item, and return it with the names of the annotators' columns.

    Args:
        snapshot: It is of no further use afterwards.
        label_columns: The columns of labels, in which `{rubric}` may stand for a rubric's name.
        annotator: The column that says whose each label is.
        item_columns: Rows that agree in these columns are about one item. Without any, each row is an item.
        wanted: The rows to keep. Default: all.
    """
    header = snapshot.header
    annotator = header.require(annotator, "human_labels.annotator")
    patterns = {column: pattern for pattern in label_columns for column in _matching(header, pattern)}
    wanted = np.ones(len(snapshot), bool) if wanted is None else wanted
    labels_by_first_row = _labels_of_items(snapshot, list(patterns), annotator, item_columns, wanted)
    every_list = [labels for by_column in labels_by_first_row.values() for labels in by_column.values()]
    is_crowd = len({name for labels in every_list for name, _ in labels}) > MAX_ANNOTATORS
    new_columns: dict[str, None] = {}

    def records() -> Iterator[PlacedRecord]:
        for position, record in enumerate(snapshot):
            if position not in labels_by_first_row:
                continue
            for column, labels in labels_by_first_row[position].items():
                path = header.paths[column]
                record = without_field(record, path[: path.index(EVERY)] if EVERY in path else path)
                for name, label in _by_distinct_name(labels, is_crowd).items():
                    record[f"{_stem(column)}.{name}"] = label
                    new_columns[f"{_stem(patterns[column])}.{name}"] = None
            yield snapshot.files[position], snapshot.numbers[position], without_field(record, RAW_ANNOTATIONS)

    rewritten = take_snapshot(snapshot.source, snapshot.path.with_suffix(".items"), records())
    # Names that differ only in letter case have become one column.
    found = dict.fromkeys(rewritten.header.find(column) or column for column in new_columns)
    return rewritten.moved_to(snapshot.path), list(found)


def item_columns(snapshot: Snapshot, columns: Columns, id_is_given: bool) -> tuple[list[str], list[str]]:
    """Return the id columns of a table with a row for each annotator, and all the columns that tell its items apart.

    Such a table may have an id for each row beside that of the item. The item's is the one that repeats with its text.
    """
    named = (columns.prompt, columns.response, columns.response_b, columns.model_a, columns.model_b)
    texts = [column for column in (*named, *columns.inputs.values()) if column and snapshot.header.find(column)]
    ids = list(columns.id or ())
    if not id_is_given:
        usual = list(filter(None, map(snapshot.header.find, (*USUAL["id"], "task_id", "question_id"))))
        counts = {column: count_distinct(snapshot, [column]) for column in usual}
        fitting = [column for column in usual if count_distinct(snapshot, [column, *texts]) == counts[column]]
        ids = sorted(fitting, key=counts.__getitem__)[:1]
        if ids and texts and counts[ids[0]] == len(snapshot) > count_distinct(snapshot, texts):
            ids = []  # texts repeat, and this id never does
    return ids, [*ids, *texts]


def count_distinct(snapshot: Snapshot, columns: Sequence[str]) -> int:
    return len(set(_item_keys(snapshot, columns)))


def annotations_in_lists(snapshot: Snapshot) -> list[Annotations]:
    """Find the fields that hold a list of labels in each row, each label with its annotator."""
    header, records = snapshot.header, list(islice(snapshot, SAMPLE_ROWS))
    found = []
    for column, path in list(header.paths.items()):
        if snapshot.source.importer in ("label-studio", "argilla") and path[0] != "responses":
            continue
        if f"{column}.users" in header.paths:  # Argilla's flat export has two lists side by side
            found.append(Annotations(column, f"{column}.users"))
        lists = [value for value in map(header.getter(column), records) if isinstance(value, list)]
        keys = {snake_case(key): key for items in lists for item in items if isinstance(item, dict) for key in item}
        label, annotator = (
            next((keys[name] for name in names if name in keys), None)
            for names in (LABEL_NAMES, (*ANNOTATOR_NAMES, "user_id"))
        )
        if label and annotator:
            found.append(Annotations(f"{column}.{EVERY}.{label}", f"{column}.{EVERY}.{annotator}"))
    return found


def cells_of(snapshot: Snapshot, column: str) -> set[str]:
    """Return the distinct values of a column, or those within its lists."""
    get = snapshot.header.getter(snapshot.header.require(column, "columns"))
    return {cell for record in snapshot for cell in _listed(get(record))} - {""}


def _labels_of_items(
    snapshot: Snapshot, columns: Sequence[str], annotator: str, item_columns: Sequence[str], wanted: Mask
) -> dict[int, dict[str, Labels]]:
    """For the first row of each item, list the item's labels in each column."""
    get_annotator = snapshot.header.getter(annotator)
    getters = {column: snapshot.header.getter(column) for column in columns}
    first_rows: dict[object, int] = {}
    found: dict[int, dict[str, Labels]] = {}
    for position, (key, record) in enumerate(zip(_item_keys(snapshot, item_columns), snapshot, strict=True)):
        if not wanted[position]:
            continue
        cells = {column: opened(get(record)) for column, get in getters.items()}
        # A row that lists its annotators is a whole item, even if another reads the same.
        is_whole_item = not item_columns or isinstance(opened(get_annotator(record)), list)
        first_row = position if is_whole_item else first_rows.setdefault(key, position)
        by_column = found.setdefault(first_row, {column: [] for column in columns})
        names = _listed(get_annotator(record))
        for column, cell in cells.items():
            labels = _listed(cell)
            own_names = names if len(names) == len(labels) else [""] * len(labels)
            by_column[column] += [(name, label) for name, label in zip(own_names, labels, strict=True) if label]
    return found


def _by_distinct_name(labels: Labels, is_crowd: bool) -> dict[str, str]:
    """A label that an annotator repeats counts once. A different one is kept beside the first, as `NAME 2`."""
    distinct = [*dict.fromkeys(one for one in labels if one[0]), *(one for one in labels if not one[0])]
    times_seen: Counter[str] = Counter()
    named = {}
    for annotator, label in distinct:
        name = UNNAMED if is_crowd or not annotator else annotator
        times_seen[name] += 1
        named[name if times_seen[name] == 1 and name != UNNAMED else f"{name} {times_seen[name]}"] = label
    return named


def _item_keys(snapshot: Snapshot, columns: Sequence[str]) -> Iterator[bytes]:
    getters = [snapshot.header.getter(column) for column in columns]
    for record in snapshot:
        yield hashlib.sha256(repr([as_key(get(record)) for get in getters]).encode()).digest()


def _matching(header: Header, pattern: str) -> list[str]:
    exact = header.find(pattern)
    return [exact] if exact else [column for column in header.paths if fits_pattern(column, pattern)]


def _stem(column: str) -> str:
    return column.partition(f".{EVERY}")[0]


def _listed(cell: object) -> list[str]:
    cell = opened(cell)
    return [as_key(item) for item in cell] if isinstance(cell, list) else [as_key(cell)]
