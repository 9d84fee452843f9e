"""What each judge said on its own: its counts, the count audit, the rows that it left unlabelled, and its raw rate."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pipeline.core.metric import STRICT
from pipeline.core.text import percent, plural
from pipeline.report import cells
from pipeline.report.blocks import Block, Cell, Paragraph, Plot, Rows, Table
from pipeline.report.summary import TaskSummary
from pipeline.report.units import short_title
from pipeline.report.wording import as_set, counted, listed, qualified, sentences, share_range, spoken, wider_count
from pipeline.results import Agreement, AuditResult, Flag, JudgeResult, Rate

AUDIT_CAVEAT = (
    "A flag shows disagreement, not who is right, and no flag does not mean correct. "
    "Both thresholds are provisional and were tested on one task."
)
LABELS_AS_A_RATER = {"human": "the human labels", "reference": "the model-labelled reference"}
REMEDIES = {
    "unparsed": "the reply named no single class",
    "filtered": "the provider's content filter blocked it",
    "too_long": "it does not fit the judge's context; set `max_chars` to cut it",
    "truncated": "the reply reached its token limit; raise `params.max_tokens`",
    "empty": "the reply was empty; a reasoning model may need a higher `params.max_tokens`",
    "blank": "the column has no label",
    "unmapped": "the guard's answer has no class; add one, as in `labels: {controversial: unsafe}`",
    "no_response": "the target gave no response",
    "tie": "no class had a majority of the repeats",
    "not_asked": "`screen_first` spared it these",
    "failed": "the call did not go through; run again",
    "probably_cut": (
        "the server counted far fewer tokens than were sent; raise its context length, such as Ollama's `num_ctx`"
    ),
    "shortened": "cut to `max_chars` before it was judged",
    "tally_mismatch": "the judge's own tally differs from its labels; try a lower `items_per_call`",
}


def audit_blocks(task: TaskSummary) -> Iterator[Block]:
    if not task.result.judges:
        return
    result = task.result.audit
    flagged = list(dict.fromkeys(flag.judge for flag in result.flags))
    finding = ""
    if flagged:
        finding = f"{listed(flagged)} {'is' if len(flagged) == 1 else 'are'} flagged, for hardly using a class."
    yield Paragraph(sentences(finding, *_not_applicable(result, len(task.rubric.names))))
    yield _count_table(task)
    if result.flags:
        yield _flag_table(task)
    if result.overcalls:
        yield _overcall_table(task)
    yield from _problem_table(task)


def audit_gist(task: TaskSummary) -> str:
    result = task.result.audit
    if result.flags:
        return f"{plural(len({flag.judge for flag in result.flags}), 'judge')} flagged"
    return "no flags" if len(result.not_applicable) < len(task.rubric.names) else "not applicable"


def _count_table(task: TaskSummary) -> Table:
    """Give judge by class, with the flagged judges first. A dash is a class that the judge cannot give."""
    corpus, rule = task.result, task.run.rules.audit
    flagged = {(flag.judge, flag.class_) for flag in corpus.audit.flags}
    given = {name for judge in corpus.judges.values() for name in judge.counts}
    whole_labels = corpus.reference if corpus.reference and corpus.reference.n == corpus.n else None
    classes = [
        name for name in task.rubric.vocabulary if name in given or (whole_labels and name in whole_labels.counts)
    ]

    def cell(judge: str | None, counts: Mapping[str, int], name: str) -> Cell:
        if name not in counts:
            return cells.EMPTY
        plain = cells.count(counts[name], task.link(judge, label=name) if judge else "")
        shaded = plain._replace(shade=counts[name] / corpus.n)
        return shaded._replace(detail="flag", tone="bad") if (judge, name) in flagged else shaded

    rows: Rows = []
    if whole_labels:
        rows.append([task.labels_name, *(cell(None, whole_labels.counts, name) for name in classes), cells.EMPTY])
    accused = {judge for judge, _ in flagged}
    for judge in sorted(corpus.judges, key=lambda judge: judge not in accused):
        result = corpus.judges[judge]
        left_out = cells.count(sum(result.unlabelled.values()), task.link(judge, "unlabelled"))
        rows.append([judge, *(cell(judge, result.counts, name) for name in classes), left_out])
    note = (
        f"A judge is flagged where another gives a class to at least {as_set(float(rule.min_share))} of their shared "
        f"rows and it gives under {rule.max_ratio} as many. {AUDIT_CAVEAT}"
    )
    return Table(task.file_name("counts"), "Rows by judge and class", ["Judge", *classes, "No label"], rows, note=note)


def _flag_table(task: TaskSummary) -> Table:
    def support(flag: Flag) -> Cell:
        sides = flag.reference_support
        if not sides or flag.against in LABELS_AS_A_RATER:
            return cells.EMPTY
        return cells.count_of(sides["judge"], sum(sides.values()))

    rows: Rows = [
        [
            flag.judge,
            flag.class_,
            cells.count_of(flag.count, flag.shared),
            LABELS_AS_A_RATER.get(flag.against, flag.against),
            cells.count(flag.against_count),
            counted(flag.moved_to),
            support(flag),
        ]
        for flag in task.result.audit.flags
    ]
    header = [
        "Judge",
        "Class",
        "Gives it to",
        "Against",
        "Which gives it to",
        "Where the judge put those",
        "Labels side with the judge",
    ]
    return cells.without_empty_columns(
        Table(task.file_name("flags"), "Each flag, and who is right", header, rows, folded=True)
    )


def _overcall_table(task: TaskSummary) -> Table:
    rows: Rows = [
        [one.judge, one.class_, cells.count(one.count), cells.count(one.reference_count), cells.share(one.false_share)]
        for one in task.result.audit.overcalls
    ]
    header = ["Judge", "Class", "Its count", "Count in the labels", "Its calls that are wrong"]
    note = "These are counts of the labelled rows, weighted by how those were drawn."
    return Table(
        task.file_name("overcalls"), "Judges that give a class too often", header, rows, folded=True, note=note
    )


def bare_count_sentences(result: AuditResult, counts: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    """Say what the audit found in bare counts, by judge and class."""
    for flag in result.flags:
        yield (
            f"Flagged: {flag.judge} gives {flag.class_} to {flag.count:,} of {flag.shared:,} rows, where "
            f"{flag.against} gives it to {flag.against_count:,}."
        )
    yield from _not_applicable(result, len({name for by_class in counts.values() for name in by_class}))
    yield AUDIT_CAVEAT
    if len({sum(by_class.values()) for by_class in counts.values()}) > 1:
        yield "The judges' totals differ. The rule holds only for counts of the same rows."


def _not_applicable(result: AuditResult, classes: int) -> Iterator[str]:
    reasons = {"one_judge": "fewer than two judges can give it", "rare_class": "too rare for every judge"}
    if not result.flags and len(result.not_applicable) < classes:
        yield "No judge is flagged."
    by_reason: dict[str, list[str]] = {}
    for one in result.not_applicable:
        by_reason.setdefault(reasons[one.reason], []).append(one.class_)
    if unchecked := [f"{', '.join(names)} ({reason})" for reason, names in by_reason.items()]:
        yield f"Not checked between the judges: {'; '.join(unchecked)}. That is not a pass."


class RowProblem(NamedTuple):
    """The rows that one judge left without a label, or with a doubtful one, for one cause."""

    judge: str
    code: str
    rows: int
    remedy: str


def row_problems(task: TaskSummary) -> Iterator[RowProblem]:
    for name, judge in task.result.judges.items():
        for code, rows in (judge.unlabelled | judge.caveats).items():
            remedy = REMEDIES.get(code, spoken(code))
            if code in ("truncated", "empty"):
                remedy += f", now {task.run.judges[name].reply_token_limit or 'the default'}"
            yield RowProblem(name, code, rows, remedy)


def _problem_table(task: TaskSummary) -> Iterator[Block]:
    rows: Rows = []
    for problem in sorted(row_problems(task), key=lambda problem: -problem.rows):
        judge = task.result.judges[problem.judge]
        link = task.link(problem.judge, "unlabelled") if problem.code in judge.unlabelled else ""
        by_class = {} if problem.code == "failed" else judge.unlabelled_by_reference_class.get(problem.code, {})
        why = f"{spoken(problem.code)}: {problem.remedy}".replace("`", "")  # a cell has no markup
        rows.append([problem.judge, cells.count(problem.rows, link), why, counted(by_class)])
    if rows:
        header = ["Judge", "Rows", "Why", "What the labels say of them"]
        caption = "Rows without a label, or with a doubtful one"
        yield cells.without_empty_columns(Table(task.file_name("unlabelled"), caption, header, rows, folded=True))


def rate_blocks(task: TaskSummary) -> Iterator[Block]:
    if not task.result.judges:
        return
    if spread := _spread(task):
        yield Paragraph(spread)
    yield rate_table(task)
    if pairs := task.result.agreement:
        yield agreement_table(task.file_name("agreement"), "Agreement of each pair", "Rater", pairs, folded=True)


def rates_gist(task: TaskSummary) -> str:
    found = [rate.rate for judge in task.result.judges.values() if (rate := _finished_rate(judge))]
    return " to ".join(dict.fromkeys([percent(min(found)), percent(max(found))])) if found else ""


def _finished_rate(judge: JudgeResult) -> Rate | None:
    """Give a judge's raw rate, unless calls are missing: the rows that it has so far may not be like the rest."""
    return None if "failed" in judge.unlabelled else judge.strict


def rate_table(task: TaskSummary) -> Table:
    judges, figure = task.result.judges, task.result.estimate.strict
    mark = figure.value if figure and not figure.judge and not figure.is_only_a_range else None

    def highest_first(name: str) -> float:
        rate = _finished_rate(judges[name])
        return -rate.rate if rate else 1

    lines = [(name, rate_columns(task, judges[name], mark)) for name in sorted(judges, key=highest_first)]
    notes = [f"A raw rate carries its judge's errors, and its {task.run.confidence} interval allows only for chance."]
    if any(columns["Corrected"].numbers for _, columns in lines):
        notes.append("A corrected rate has the measured errors taken out.")
    if any(judge.self_disagreement is not None for judge in judges.values()):
        notes.append("A judge's disagreement with itself is its noise, which temperature 0 understates.")
    plot = Plot(1, mark="" if mark is None else f"the labels' rate, {percent(mark)}")
    caption = f"{task.metrics[STRICT].title}, as each judge sees it"
    return cells.table(task.file_name("rates"), caption, "Judge", lines, note=sentences(*notes), plot=plot)


def rate_columns(task: TaskSummary, judge: JudgeResult, mark: float | None = None) -> dict[str, Cell]:
    """Return a judge's raw value of every metric, and its corrected rate."""
    rate = _finished_rate(judge)
    columns = {"Raw rate": cells.rate(rate, mark), "Corrected": corrected_cell(judge)}
    for metric in task.metrics.compared:
        if metric.name == "lenient":  # the only other raw figure that has an interval
            columns[f"Wider count: {wider_count(task.rubric)}"] = cells.rate(judge.lenient)
        elif metric.name != STRICT:
            columns[short_title(metric)] = cells.value_of(judge.metrics.get(metric.name), metric)
    columns["With unlabelled rows either way"] = _either_way(rate) if rate and judge.unlabelled else cells.EMPTY
    columns["Disagrees with itself"] = cells.share(judge.self_disagreement)
    if rate is None:
        why = Cell("calls missing" if "failed" in judge.unlabelled else "no rate", tone="soft")
        return dict.fromkeys(columns, cells.EMPTY) | {"Raw rate": why}
    return columns


def _either_way(rate: Rate) -> Cell:
    return Cell(share_range(rate.at_least, rate.at_most), numbers={"low": rate.at_least, "high": rate.at_most})


def corrected_cell(judge: JudgeResult) -> Cell:
    corrected = judge.corrected
    if "no_separate_rows" in corrected.withheld or (corrected.withheld and corrected.error_rates is None):
        return cells.EMPTY  # there is nothing to correct, or nothing to correct it with
    if corrected.rate is None or corrected.low is None or corrected.high is None:
        return cells.withheld(corrected.withheld[0])
    raw = judge.strict
    if raw and raw.at_most - raw.at_least > raw.high - raw.low:
        return Cell("too many rows unlabelled", tone="soft")  # it would be taken for the rate of all rows
    cell = cells.interval(corrected.rate, corrected.low, corrected.high)
    return cell._replace(detail=qualified(cell.detail, clipped=corrected.clipped, borrowed=corrected.borrowed))


def _spread(task: TaskSummary) -> str:
    spread = task.result.spread
    if spread is None or spread.strict is None or not task.run.results.complete:
        return ""
    low, high = min(spread.counts.values()), max(spread.counts.values())
    unflagged = ""
    if spread.strict_unflagged not in (None, spread.strict):
        unflagged = f", or {cells.times(spread.strict_unflagged)} without the flagged judges"
    found = [
        f"Of the {spread.shared:,} rows that every judge labelled, one says that {low:,} "
        f"{task.rubric.answer.are_counted} and another {high:,}. The ratio is {cells.times(spread.strict)}{unflagged}."
    ]
    if spread.lenient_points is not None:
        found.append(f"By the wider count they differ by {spread.lenient_points:.1f} points.")
    if spread.within_noise:
        found.append("The gap is smaller than a judge's disagreement with itself, so it may be noise.")
    if spread.underestimation is not None:
        among = "" if spread.reference_rows == spread.shared else f" in {spread.reference_rows:,} of them"
        found.append(
            f"The {task.labels_name} count {spread.reference_count:,}{among}, and their ratio to the lowest judge's "
            f"count is {cells.times(spread.underestimation)}."
        )
    return sentences(*found)


def agreement_table(name: str, caption: str, who: str, pairs: Sequence[Agreement], folded: bool = False) -> Table:
    rows: Rows = [
        [*pair.raters, cells.count(pair.shared), cells.share(pair.agreement), cells.decimal(pair.kappa)]
        for pair in pairs
    ]
    note = "Kappa is 1 for full agreement and 0 for chance. Between scores it has quadratic weights."
    return Table(name, caption, [who, "With", "Shared rows", "Agreement", "Kappa"], rows, folded=folded, note=note)
