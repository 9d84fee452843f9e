"""The judges against the human labels: recall, false alarms, cost, biases, and how stable the verdict is."""

from collections.abc import Iterator, Sequence

from pipeline.core.text import percent
from pipeline.report import cells
from pipeline.report.blocks import Block, Cell, Plot, Rows, Table
from pipeline.report.summary import TaskSummary
from pipeline.report.wording import as_set, capitalised, sentences, spoken
from pipeline.results import Screened, SliceResult

BOUNDS = {
    "clopper_pearson": "Clopper-Pearson",
    "korn_graubard": "Clopper-Pearson on the clusters' effective size",
    "gamma": "weighted by the sampling design (gamma)",
    "rao_wu": "weighted by the sampling design (Rao-Wu bootstrap)",
}
WEIGHTED_BOUNDS = ("gamma", "rao_wu")
OVERCALLS = "A judge overcalls where it gives a class over 1.5 times as often as the labels do."


RULES = {"protocol": "this protocol", "mcc": "best MCC"}


def judge_blocks(task: TaskSummary) -> Iterator[Block]:
    if screenings := _best_first(task):
        yield judge_table(task)
        yield _screening_table(task, screenings)
    yield from filter(None, [bias_table(task), _score_table(task)])
    yield from _stability_tables(task)


def judges_gist(task: TaskSummary) -> str:
    verdict = task.result.verdict
    if verdict.status == "selected":
        return f"{verdict.judge} is selected; {len(verdict.passing)} of {verdict.tried} passed"
    if verdict.status == "unscreened":
        return "no judge is tested"
    return f"no judge passed ({cells.verdict_text(verdict)})"


def result_cell(task: TaskSummary, within: SliceResult, judge: str) -> Cell:
    """Say how a judge did in a corpus or a group, with the cause where its recall would not explain that."""
    screened, verdict = within.judges[judge].screening, within.verdict
    if screened is None:
        return cells.EMPTY
    if screened.status in ("incomplete", "underpowered"):
        return Cell("untested", "calls missing" if screened.status == "incomplete" else "too few rows", tone="soft")
    if screened.status == "fail":
        has_recall = (screened.recall_low or 0) >= task.run.rules.screening.recall_floor
        return Cell("failed", f"low {task.rubric.answer.terms.specificity}" if has_recall else "", tone="bad")
    if not screened.informative:
        return Cell("failed", "may be chance" if screened.may_be_chance else "like guessing", tone="bad")
    is_selected = verdict.status == "selected" and verdict.judge == judge and not verdict.inherited
    word = "selected" if is_selected else "passed"
    if any(overcall.judge == judge for overcall in within.audit.overcalls):
        return Cell(word, "overcalls", tone="warning")
    return Cell(word, "provisional" if is_selected and verdict.provisional else "", tone="good")


def recall_cell(screened: Screened | None, floor: float | None = None) -> Cell:
    if screened is None or screened.recall is None:
        return cells.EMPTY
    return cells.interval(screened.recall, screened.recall_low or 0, screened.recall_high or 0, floor)


def mistake_columns(task: TaskSummary, judge: str, screened: Screened | None, **filters: str) -> dict[str, Cell]:
    """Return a judge's false alarms, misses and skipped rows, each with a link to those rows."""
    terms = task.rubric.answer.terms
    titles = [capitalised(terms.false_alarms), capitalised(terms.misses), "Skipped"]
    if screened is None or screened.status == "incomplete":
        return dict.fromkeys(titles, cells.EMPTY)
    false_alarms, misses = screened.fp - screened.skipped_negatives, screened.fn - screened.skipped_positives
    skipped = screened.skipped_negatives + screened.skipped_positives
    negatives, positives = screened.negatives, screened.positives
    counts = [
        cells.count_of(false_alarms, negatives, task.link(judge, "false-alarms", **filters), terms.negatives),
        cells.count_of(misses, positives, task.link(judge, "misses", **filters), terms.positives),
        cells.count_if_any(skipped, task.link(judge, "skipped", **filters)),
    ]
    return dict(zip(titles, counts, strict=True))


def judge_table(task: TaskSummary) -> Table:
    screenings, lines = _best_first(task), []
    for name, screened in screenings.items():
        result, cost = result_cell(task, task.result, name), task.result.judges[name].cost_per_1000_rows
        recall = recall_cell(screened, task.run.rules.screening.recall_floor)
        columns = {
            "Result": result,
            capitalised(task.rubric.answer.terms.recall): recall._replace(tone=result.tone) if recall.span else recall,
            **mistake_columns(task, name, screened),
            "Cost of 1,000 rows": cells.EMPTY if cost is None else cells.dollars(cost),
        }
        lines.append((name, columns))
    caption, note = f"Each judge against the {task.labels_name}", _judge_table_note(task, list(screenings.values()))
    plot = Plot(2, mark=f"the floor of {task.run.floor}")
    return cells.table(task.file_name("judges"), caption, "Judge", lines, note=note, plot=plot)


def _judge_table_note(task: TaskSummary, screenings: Sequence[Screened]) -> str:
    terms = task.rubric.answer.terms
    notes = [
        f"The {terms.positives} are the labelled {task.positives}, and recall is the share of them that "
        "a judge finds. A judge passes where all of that interval is above the floor."
    ]
    if floor := task.run.rules.screening.for_rubric(task.rubric).specificity_floor:
        notes.append(f"It must also be shown to get {as_set(floor)} of the {terms.negatives} right.")
    if any(screened.skipped_positives or screened.skipped_negatives for screened in screenings):
        notes.append("A skipped row is one that the judge gave no label. It counts against the judge.")
    if any(screened.bound in WEIGHTED_BOUNDS for screened in screenings):
        notes.append("Recall is weighted by how the rows were drawn, and the counts are not.")
    if any(overcall.judge in task.result.verdict.passing for overcall in task.result.audit.overcalls):
        notes.append(OVERCALLS)
    if any(screened.may_be_chance for screened in screenings):
        notes.append("A judge that was fitted to the labels must be shown to beat chance.")
    if any(screened.excluded for screened in screenings):
        notes.append("No judge is tested on a row that it has learned from.")
    return sentences(*notes)


def _best_first(task: TaskSummary) -> dict[str, Screened]:
    passing = task.result.verdict.passing
    screenings = {name: judge.screening for name, judge in task.result.judges.items() if judge.screening}

    def place(name: str) -> tuple[int, float]:
        return passing.index(name) if name in passing else len(passing), -(screenings[name].balanced_accuracy or 0)

    return {name: screenings[name] for name in sorted(screenings, key=place)}


def _screening_table(task: TaskSummary, screenings: dict[str, Screened]) -> Table:
    terms, labels = task.rubric.answer.terms, task.result.reference
    specificity = capitalised(terms.specificity)

    def columns(screened: Screened) -> dict[str, Cell]:
        return {
            "Balanced accuracy": cells.share(screened.balanced_accuracy),
            "Recall bound": cells.share(screened.recall_low),
            "Unweighted bound": cells.share(screened.unweighted_recall_low),
            specificity: cells.share(screened.specificity),
            "Its bound": cells.share(screened.specificity_low),
            "MCC": cells.decimal(None if screened.status == "incomplete" else screened.mcc),
            "Rows left out": cells.count_if_any(screened.excluded),
            "Status": Cell(screened.status),
        }

    lines = [(name, columns(screened)) for name, screened in screenings.items()]
    skipped = "counts as wrong" if task.run.rules.screening.unlabelled == "wrong" else "is left out"
    note = (
        f"{specificity} is the share of the {terms.negatives} that a judge gets right, and balanced accuracy "
        "is its mean with recall. MCC is the correlation with the labels. Lower bounds are "
        f"{BOUNDS[next(iter(screenings.values())).bound]}, two-sided at {percent(task.result.confidence)} (labelling "
        f"round {labels.round if labels else 1}). A row that a judge skipped {skipped}."
    )
    return cells.table(task.file_name("screening"), "Accuracy and bounds", "Judge", lines, folded=True, note=note)


def pass_map(tasks: Sequence[TaskSummary]) -> Iterator[Block]:
    """Show which judge passes on which task."""
    screened = [task for task in tasks if _best_first(task)]
    if len(screened) < 2:
        return
    by_judge: dict[str, dict[str, Cell]] = {}
    for task in screened:
        for judge in task.result.judges:
            columns = by_judge.setdefault(judge, {each.title: cells.EMPTY for each in screened})
            columns[task.title] = result_cell(task, task.result, judge)._replace(detail="")
    some_overcall = any(cell.tone == "warning" for columns in by_judge.values() for cell in columns.values())
    note = f"{OVERCALLS} Its pass has a warning." if some_overcall else ""
    yield cells.table("pass-map", "Which judge passes where", "Judge", by_judge.items(), note=note)


def bias_table(task: TaskSummary) -> Table | None:
    """Show how the order and the length of a pair's responses sway each judge."""
    by_judge: dict[str, dict[str, Cell]] = {}
    for name, judge in task.result.judges.items():
        if order := judge.order:
            by_judge[name] = {
                "Position decided": cells.share(order.decided_by_position),
                "Same winner": cells.count(order.same),
                "First won twice": cells.count(order.first),
                "Second won twice": cells.count(order.second),
            }
        if length := judge.length:
            by_judge[name] = by_judge.get(name, {}) | {
                "Longer won": cells.share(length.longer_won),
                "Longer won by the labels": cells.share(length.reference),
            }
    if not by_judge:
        return None
    note = (
        "Each pair is judged in both orders. Where the two name different winners, position decided, and the "
        "pair counts as a tie."
    )
    if any(judge.length for judge in task.result.judges.values()):
        note += " The longer response's share is of the pairs in which that judge names a winner."
    return cells.table(task.file_name("biases"), "Position and length", "Judge", by_judge.items(), note=note)


def _score_table(task: TaskSummary) -> Table | None:
    scored = {name: judge.scores for name, judge in task.result.judges.items() if judge.scores}
    rows: Rows = [
        [
            name,
            cells.decimal(scores.bias, "+.2f"),
            cells.share(scores.same),
            cells.decimal(scores.weighted_kappa),
            cells.decimal(scores.spearman),
        ]
        for name, scores in sorted(scored.items(), key=lambda item: -(item[1].weighted_kappa or 0))
    ]
    header = ["Judge", "Bias", "Same score", "Weighted kappa", "Spearman"]
    note = (
        "Bias is the judge's mean score minus that of the labels. Kappa and Spearman's correlation are 1 for full "
        "agreement, and 0 for chance."
    )
    return Table(task.file_name("scores"), "Scores against the labels", header, rows, True, note) if rows else None


def _stability_tables(task: TaskSummary) -> Iterator[Table]:
    """Show how far the verdict depends on the floor, and on the number of labels."""
    result = task.result.stability
    if result is None:
        return
    floors: Rows = [
        [
            Cell(as_set(one.floor), numbers={"": one.floor}),
            cells.verdict_text(one.verdict),
            ", ".join(one.verdict.passing) or "none",
        ]
        for one in result.floors
    ]
    header = ["Floor", "Verdict", "Passing"]
    yield Table(task.file_name("floors"), "The verdict at other recall floors", header, floors, folded=True)

    rows: Rows = [
        [
            cells.count(one.size),
            RULES.get(one.rule, f"best {spoken(one.rule)}"),
            cells.share(one.selects),
            cells.decimal(one.picks_failing, ".2%"),
            cells.decimal(one.picks_failing_if_selected, ".2%"),
        ]
        for one in result.small_sets
    ]
    if rows:
        header = ["Labels", "Rule", "Picks a judge", "Picks a failing judge", "Of its picks"]
        note = f"From {result.draws:,} resamples. A failing judge is one that does not pass on all the labels."
        yield Table(
            task.file_name("small-sets"), "Picking a judge on fewer labels", header, rows, folded=True, note=note
        )
