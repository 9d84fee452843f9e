"""Working out, for `init`, whether a file holds several attempts at each task, or criteria for each response."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from pipeline.core.arrays import Mask
from pipeline.core.spelling import as_key
from pipeline.corpus.fields import opened
from pipeline.corpus.importers import IMPORTERS
from pipeline.corpus.settings import CRITERION, Columns
from pipeline.corpus.source import Snapshot

LISTS_OF_CRITERIA = ("criteria", "rubrics", "rubric_items", "requirements", "checklist")
CRITERION_NAMES = (CRITERION, "requirement", "rubric_item")
KEYS_OF_A_CRITERION = (*CRITERION_NAMES, "criteria", "text", "description")
WEIGHT_NAMES = ("points", "weight")
RESPONSE_ID_NAMES = ("response_id", "answer_id", "completion_id", "prompt_id", "sample_id", "task_id", "id")
ATTEMPT_NAMES = ("attempt", "trial", "epoch", "repeat", "rollout", "sample_index", "attempt_id", "trial_id")
TASK_NAMES = (
    "task_id", "task", "behavior_id", "behaviour_id", "behavior", "behaviour", "problem_id", "question_id",
    "instance_id", "prompt_id", "id",
)  # fmt: skip
MODEL_NAMES = ("model", "agent", "target", "target_model", "system", "file")


class DetectedUnit(NamedTuple):
    by: Sequence[str] = ()
    expand: str | None = None
    criterion: str | None = None  # the column of the criteria's text; None where the rows are attempts
    weight: str | None = None
    rows: int = 0  # in the smallest unit
    group: str | None = None  # the column of the model, where several models each have their own units


def detect_unit(snapshot: Snapshot, columns: Columns, wanted: Mask) -> DetectedUnit | None:
    header = snapshot.header
    if columns.response_b or columns.model_a:
        return None
    if listed := _list_of_criteria(snapshot, wanted):
        return listed
    if criterion := header.usual(CRITERION_NAMES):
        owners = [[name] for name in map(header.find, RESPONSE_ID_NAMES) if name]
        found = _rows_that_repeat(
            snapshot, wanted, [*owners, [*filter(None, [columns.prompt, columns.response])]], criterion
        )
        return found and found._replace(criterion=criterion, weight=header.usual(WEIGHT_NAMES))
    if snapshot.source.importer and (cluster := IMPORTERS[snapshot.source.importer].cluster):
        return _rows_that_repeat(snapshot, wanted, [[cluster]], numbered_by=None)
    if attempt := header.usual(ATTEMPT_NAMES):
        tasks = [[name] for name in (*map(header.find, TASK_NAMES), columns.prompt) if name]
        return _rows_that_repeat(snapshot, wanted, tasks, attempt)
    return None


def _list_of_criteria(snapshot: Snapshot, wanted: Mask) -> DetectedUnit | None:
    column = snapshot.header.usual(LISTS_OF_CRITERIA)
    if column is None:
        return None
    [first] = islice(snapshot.only(wanted), 1)
    criteria = opened(snapshot.header.getter(column)(first))
    if not isinstance(criteria, list) or not criteria:
        return None
    keys = criteria[0] if isinstance(criteria[0], dict) else [CRITERION]
    text = next((key for key in KEYS_OF_A_CRITERION if key in keys), None)
    weight = next((key for key in WEIGHT_NAMES if key in keys), snapshot.header.usual(WEIGHT_NAMES))
    return DetectedUnit(expand=column, criterion=text, weight=weight) if text else None


def _rows_that_repeat(
    snapshot: Snapshot, wanted: Mask, candidates: Sequence[Sequence[str]], numbered_by: str | None
) -> DetectedUnit | None:
    """Return the first candidate whose values repeat, with `numbered_by` telling the repeats apart."""

    def counts(columns: Sequence[str]) -> Counter[tuple[str, ...]]:
        getters = [snapshot.header.getter(column) for column in columns]
        return Counter(tuple(as_key(get(record)) for get in getters) for record in snapshot.only(wanted))

    models = filter(None, map(snapshot.header.find, MODEL_NAMES))
    model = next((name for name in models if len(counts([name])) > 1), None)
    for candidate in filter(None, candidates):
        by = [*filter(None, [model]), *candidate]
        sizes = counts(by)
        is_numbered = numbered_by is None or max(counts([*by, numbered_by]).values()) == 1
        if is_numbered and max(sizes.values()) > 1 and all(map(all, sizes)):
            return DetectedUnit(by, rows=min(sizes.values()), group=model)
    return None
