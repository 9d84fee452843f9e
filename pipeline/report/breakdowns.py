"""What a headline is made of: each class's share, and the criteria that fail most."""

from collections.abc import Iterator

from pipeline.core.text import plural_of
from pipeline.report import cells
from pipeline.report.blocks import Block, Cell, Plot
from pipeline.report.summary import TaskSummary
from pipeline.report.wording import listed, sentences

FEW_CLASSES = 5  # a sentence has room for these
FEW_ROWS = 5  # a criterion with fewer may fail most by chance alone
MOST_CHARS, CHARS_IN_A_SENTENCE = 300, 100


def class_blocks(task: TaskSummary) -> Iterator[Block]:
    shares = _class_shares(task)
    if not shares:
        return
    lines = []
    for name, share in shares.items():
        columns = {"Share": share}
        for group in task.result.groups if len(task.result.groups) <= FEW_CLASSES else ():
            columns[", ".join(group.by.values())] = cells.figure_cell(group.estimate.classes.get(name), is_score=False)
        lines.append((Cell(name, link=task.link(label=name)), columns))
    note = f"Brackets and bars give the {task.run.confidence} interval of each share, as the labellers judge."
    yield cells.table(task.file_name("classes"), "Each class's share", "Class", lines, note=note, plot=Plot(1))


def classes_sentence(task: TaskSummary) -> str:
    shares = [f"{share} “{name}”" for name, share in _class_shares(task).items()]
    return f"By class: {listed(shares, FEW_CLASSES)}." if shares else ""


def _class_shares(task: TaskSummary) -> dict[str, Cell]:
    """Return the shares, the largest first. Of two classes, the headline has said all."""
    figures = task.result.estimate.classes
    if len(task.rubric.names) <= 2 or task.has_battles:
        return {}
    largest_first = sorted(figures, key=lambda name: -figures[name].value)
    shares = {name: cells.figure_cell(figures[name], is_score=False) for name in largest_first}
    return {name: share for name, share in shares.items() if share is not cells.EMPTY}


def criterion_blocks(task: TaskSummary) -> Iterator[Block]:
    lines = []
    for row_id, text, counts in task.criteria:
        name = Cell(_cut(text, MOST_CHARS) if text else f"That of row {row_id}", link=task.link(row=row_id))
        by_labels = cells.count_of(counts.labelled_failures, counts.labelled) if counts.labelled else cells.EMPTY
        columns = {"Fails": cells.count_of(counts.failures, counts.rows)}
        lines.append((name, columns if _is_all_labelled(task) else columns | {"By the labels alone": by_labels}))
    note = sentences(
        f"These are counts of {plural_of(task.nouns.unit)}.",
        "" if _is_all_labelled(task) else "A row without a human label goes by most of the judges, uncorrected.",
        "A criterion with negative points fails where it is met."
        if task.settings.unit and task.settings.unit.weight
        else "",
    )
    if lines:
        yield cells.table(task.file_name("criteria"), "The criteria that fail most", "Criterion", lines, note=note)


def criteria_sentence(task: TaskSummary) -> str:
    """Name the criterion that fails most, where one does."""
    if not task.criteria:
        return ""
    (_, text, counts), *others = task.criteria
    if not text or counts.rows < FEW_ROWS or any(other.counts.failures == counts.failures for other in others):
        return ""
    raw = "" if counts.labelled == counts.rows else ", with uncorrected votes"
    return f"“{_cut(text, CHARS_IN_A_SENTENCE)}” fails most ({counts.failures:,} of {counts.rows:,}{raw})."


def _is_all_labelled(task: TaskSummary) -> bool:
    return all(one.counts.labelled == one.counts.rows for one in task.criteria)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
