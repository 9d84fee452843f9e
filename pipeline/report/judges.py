"""The judges against the labels: recall, false alarms and cost."""

from collections.abc import Iterator, Sequence

from pipeline.core.text import percent
from pipeline.report import cells
from pipeline.report.blocks import Block, Cell, Plot, Rows, Table
from pipeline.report.summary import Part
from pipeline.report.wording import as_set, sentences, spoken
from pipeline.results import JudgeResult, Screened, SliceResult

BOUNDS = {
    "clopper_pearson": "Clopper-Pearson",
    "korn_graubard": "Clopper-Pearson on the clusters' effective size",
    "gamma": "weighted by the sampling design (gamma)",
    "rao_wu": "weighted by the sampling design (Rao-Wu bootstrap)",
}
OVERCALLS = "A judge overcalls where it gives a class over 1.5 times as often as the labels do."


def judges(part: Part) -> Iterator[Block]:
    if screenings := _best_first(part):
        yield judge_table(part)
        yield _screening_table(part, screenings)
    yield from habits(part)
    yield from stability(part)


def gist(part: Part) -> str:
    verdict = part.result.verdict
    if verdict.status == "selected":
        return f"{verdict.judge} is selected; {len(verdict.passing)} of {verdict.tried} passed"
    return (
        "no judge is tested" if verdict.status == "unscreened" else f"no judge passed ({cells.verdict_text(verdict)})"
    )


def result_cell(part: Part, within: SliceResult, judge: str) -> Cell:
    """Say how a judge did in a corpus or a group, with the cause where its recall would not explain that."""
    screened, verdict = within.judges[judge].screening, within.verdict
    if screened is None:
        return cells.EMPTY
    if screened.status in ("incomplete", "underpowered"):
        return Cell("untested", "calls missing" if screened.status == "incomplete" else "too few rows", tone="soft")
    if screened.status == "fail":
        has_recall = (screened.recall_low or 0) >= part.run.rules.screening.recall_floor
        cause = "misses B" if part.run.rubric.pairwise else "false alarms"
        return Cell("failed", cause if has_recall else "", tone="bad")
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


def mistakes(
    part: Part, judge: str, screened: Screened | None, by: str | None = None, group: str | None = None
) -> list[Cell]:
    """Give a judge's false alarms and its misses, each with a link to those rows."""
    if screened is None or screened.status == "incomplete":
        return [cells.EMPTY, cells.EMPTY]
    among = screened.fp + (screened.tn if part.run.rubric.pairwise else screened.tp)
    return [
        cells.count_of(screened.fp, among, part.link(judge, "false-alarms", by=by, group=group)),
        cells.count_of(screened.fn, screened.tp + screened.fn, part.link(judge, "misses", by=by, group=group)),
    ]


def mistake_titles(part: Part) -> list[str]:
    return ["Missed B", "Missed A"] if part.run.rubric.pairwise else ["False alarms", "Misses"]


def judge_table(part: Part) -> Table:
    run, screenings = part.run, _best_first(part)
    rows: Rows = []
    for name, screened in screenings.items():
        result, cost = result_cell(part, part.result, name), part.result.judges[name].cost_per_1000_rows
        recall = recall_cell(screened, run.rules.screening.recall_floor)
        rows.append(
            [
                name,
                result,
                recall._replace(tone=result.tone) if recall.span else recall,
                *mistakes(part, name, screened),
                cells.EMPTY if cost is None else cells.dollars(cost),
            ]
        )
    header = [
        "Judge",
        "Result",
        "Recall of A" if run.rubric.pairwise else "Recall",
        *mistake_titles(part),
        "Cost of 1,000 rows",
    ]
    table = Table(
        part.file_name("judges"),
        f"Each judge against the {part.labels_name}",
        header,
        rows,
        note=_terms(part, list(screenings.values())),
        plot=Plot(2, mark=f"the floor of {run.floor}"),
    )
    return cells.without_empty_columns(table)


def _terms(part: Part, screenings: Sequence[Screened]) -> str:
    run = part.run
    terms = [
        f"Of the labelled rows that {run.are_strict}, recall is the share that a judge finds. A judge passes where "
        "all of that interval is above the floor."
    ]
    if not run.rubric.pairwise:
        terms.append("False alarms are the rows that it counts wrongly, out of all that it counts.")
    if run.rules.screening.unlabelled == "wrong" and any(
        judge.unlabelled_by_reference_class for judge in part.result.judges.values()
    ):
        terms.append("A row that it left unlabelled counts as a mistake.")
    if floor := run.rules.screening.for_rubric(run.rubric).specificity_floor:
        terms.append(f"It must also be shown to get {as_set(floor)} of the other rows right.")
    if any(screened.bound in ("gamma", "rao_wu") for screened in screenings):
        terms.append("Recall is weighted by how the rows were drawn, and the counts are not.")
    if any(overcall.judge in part.result.verdict.passing for overcall in part.result.audit.overcalls):
        terms.append(OVERCALLS)
    if any(screened.may_be_chance for screened in screenings):
        terms.append("A judge that was fitted to the labels must be shown to beat chance.")
    if any(screened.excluded for screened in screenings):
        terms.append("No judge is tested on a row that it has learned from.")
    return sentences(*terms)


def _best_first(part: Part) -> dict[str, Screened]:
    passing = part.result.verdict.passing
    screenings = {name: judge.screening for name, judge in part.result.judges.items() if judge.screening}

    def place(name: str) -> tuple[int, float]:
        return passing.index(name) if name in passing else len(passing), -(screenings[name].balanced_accuracy or 0)

    return {name: screenings[name] for name in sorted(screenings, key=place)}


def _screening_table(part: Part, screenings: dict[str, Screened]) -> Table:
    run, reference = part.run, part.result.reference
    rows: Rows = [
        [
            name,
            cells.share(screened.balanced_accuracy),
            cells.share(screened.recall_low),
            cells.share(screened.unweighted_recall_low),
            cells.share(screened.specificity),
            cells.share(screened.specificity_low),
            cells.decimal(None if screened.status == "incomplete" else screened.mcc),
            cells.count(screened.excluded) if screened.excluded else cells.EMPTY,
            screened.status,
        ]
        for name, screened in screenings.items()
    ]
    header = ["Judge", "Balanced accuracy", "Recall bound", "Unweighted bound", run.specificity]
    header += ["Its bound", "MCC", "Rows left out", "Status"]
    skipped = "counts as wrong" if run.rules.screening.unlabelled == "wrong" else "is left out"
    note = (
        f"{run.specificity} is the share of the other rows that a judge gets right, and balanced accuracy "
        "is its mean with recall. MCC is the correlation with the labels. Lower bounds are "
        f"{BOUNDS[next(iter(screenings.values())).bound]}, two-sided at {percent(part.result.confidence)} (labelling "
        f"round {reference.round if reference else 1}). A row that a judge left unlabelled {skipped}."
    )
    table = Table(part.file_name("screening"), "Accuracy and bounds", header, rows, folded=True, note=note)
    return cells.without_empty_columns(table)


def pass_map(parts: Sequence[Part]) -> Iterator[Block]:
    """Show which judge passes where."""
    tested = [part for part in parts if _best_first(part)]
    if len(tested) < 2:
        return

    def cell(part: Part, judge: str) -> Cell:
        return result_cell(part, part.result, judge)._replace(detail="") if judge in part.result.judges else cells.EMPTY

    names = dict.fromkeys(name for part in tested for name in part.result.judges)
    rows: Rows = [[name, *(cell(part, name) for part in tested)] for name in names]
    some_overcall = any(isinstance(one, Cell) and one.tone == "warning" for row in rows for one in row)
    note = f"{OVERCALLS} Its pass has a warning." if some_overcall else ""
    yield Table("pass-map", "Which judge passes where", ["Judge", *(part.title for part in tested)], rows, note=note)


def bias_table(part: Part) -> Table | None:
    judges = part.result.judges
    rows: Rows = [
        [name, *_order(judge), *_length(judge)] for name, judge in judges.items() if judge.order or judge.length
    ]
    if not rows:
        return None
    header = ["Judge", "Position decided", "Same winner", "First won twice", "Second won twice", "Longer won"]
    note = (
        "Each pair is judged in both orders. Where the two name different winners, position decided, and the "
        "pair counts as a tie."
    )
    if any(judge.length for judge in judges.values()):
        note += " The longer response's share is of the pairs in which that judge names a winner."
    table = Table(
        part.file_name("biases"), "Position and length", [*header, "Longer won by the labels"], rows, note=note
    )
    return cells.without_empty_columns(table)


def habits(part: Part) -> Iterator[Block]:
    if table := bias_table(part):
        yield table

    judges = part.result.judges
    scored = {name: judge.scores for name, judge in judges.items() if judge.scores}
    if scored:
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
        yield Table(part.file_name("scores"), "Scores against the labels", header, rows, folded=True, note=note)


def _order(judge: JudgeResult) -> list[Cell]:
    order = judge.order
    if order is None:
        return [cells.EMPTY] * 4
    return [cells.share(order.decided_by_position), *map(cells.count, (order.same, order.first, order.second))]


def _length(judge: JudgeResult) -> list[Cell]:
    if judge.length is None:
        return [cells.EMPTY] * 2
    return [cells.share(judge.length.longer_won), cells.share(judge.length.reference)]


RULES = {"protocol": "this protocol", "mcc": "best MCC"}


def stability(part: Part) -> Iterator[Block]:
    result = part.result.stability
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
    yield Table(part.file_name("floors"), "The verdict at other recall floors", header, floors, folded=True)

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
            part.file_name("small-sets"), "Picking a judge on fewer labels", header, rows, folded=True, note=note
        )
