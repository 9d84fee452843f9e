"""The count audit: whether every judge uses every class."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pipeline.core.text import percent, plural
from pipeline.report import cells
from pipeline.report.blocks import Block, Cell, Paragraph, Plot, Rows, Table
from pipeline.report.summary import Part
from pipeline.report.wording import as_set, counted, listed, qualified, sentences, share_range, spoken
from pipeline.results import Agreement, AuditResult, Flag, JudgeResult, Rate

AUDIT_CAVEAT = (
    "A flag shows disagreement, not who is right, and no flag does not mean correct. "
    "Both thresholds are provisional and were tested on one task."
)
LABELS_AS_A_RATER = {"human": "the human labels", "reference": "the model-labelled reference"}


def audit(part: Part) -> Iterator[Block]:
    result = part.result.audit
    flagged = list(dict.fromkeys(flag.judge for flag in result.flags))
    finding = ""
    if flagged:
        finding = f"{listed(flagged)} {'is' if len(flagged) == 1 else 'are'} flagged, for hardly using a class."
    yield Paragraph(sentences(finding, *not_applicable(result, len(part.run.rubric.names))))
    yield count_table(part)
    if result.flags:
        yield _flag_table(part)
    if result.overcalls:
        yield _overcall_table(part)
    yield from unlabelled(part)


def audit_gist(part: Part) -> str:
    result = part.result.audit
    if result.flags:
        return f"{plural(len({flag.judge for flag in result.flags}), 'judge')} flagged"
    return "no flags" if len(result.not_applicable) < len(part.run.rubric.names) else "not applicable"


def count_table(part: Part) -> Table:
    """Give judge by class, with the flagged judges first. A dash is a class that the judge cannot give."""
    corpus, rule = part.result, part.run.rules.audit
    flagged = {(flag.judge, flag.class_) for flag in corpus.audit.flags}
    given = {name for judge in corpus.judges.values() for name in judge.counts}
    whole_reference = corpus.reference if corpus.reference and corpus.reference.n == corpus.n else None
    classes = [
        name
        for name in part.run.rubric.vocabulary
        if name in given or (whole_reference and name in whole_reference.counts)
    ]

    def cell(judge: str | None, counts: Mapping[str, int], name: str) -> Cell:
        if name not in counts:
            return cells.EMPTY
        plain = cells.count(counts[name], part.link(judge, label=name) if judge else "")
        shaded = plain._replace(shade=counts[name] / corpus.n)
        return shaded._replace(detail="flag", tone="bad") if (judge, name) in flagged else shaded

    rows: Rows = []
    if whole_reference:
        rows.append([part.labels_name, *(cell(None, whole_reference.counts, name) for name in classes), cells.EMPTY])
    accused = {judge for judge, _ in flagged}
    for judge in sorted(corpus.judges, key=lambda judge: judge not in accused):
        own = corpus.judges[judge]
        left_out = cells.count(sum(own.unlabelled.values()), part.link(judge, "unlabelled"))
        rows.append([judge, *(cell(judge, own.counts, name) for name in classes), left_out])
    note = (
        f"A judge is flagged where another gives a class to at least {as_set(float(rule.min_share))} of their shared "
        f"rows and it gives under {rule.max_ratio} as many. {AUDIT_CAVEAT}"
    )
    return Table(part.file_name("counts"), "Rows by judge and class", ["Judge", *classes, "No label"], rows, note=note)


def _flag_table(part: Part) -> Table:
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
        for flag in part.result.audit.flags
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
        Table(part.file_name("flags"), "Each flag, and who is right", header, rows, folded=True)
    )


def _overcall_table(part: Part) -> Table:
    rows: Rows = [
        [one.judge, one.class_, cells.count(one.count), cells.count(one.reference_count), cells.share(one.false_share)]
        for one in part.result.audit.overcalls
    ]
    header = ["Judge", "Class", "Its count", "Count in the labels", "Its calls that are wrong"]
    note = "These are counts of the labelled rows, weighted by how those were drawn."
    return Table(
        part.file_name("overcalls"), "Judges that give a class too often", header, rows, folded=True, note=note
    )


def flag_sentence(flag: Flag) -> str:
    """Say a flag that was raised on bare counts."""
    return (
        f"{flag.judge} gives {flag.class_} to {flag.count:,} of {flag.shared:,} rows, where {flag.against} gives it to "
        f"{flag.against_count:,}."
    )


def not_applicable(result: AuditResult, classes: int) -> Iterator[str]:
    reasons = {"one_judge": "fewer than two judges can give it", "rare_class": "too rare for every judge"}
    if not result.flags and len(result.not_applicable) < classes:
        yield "No judge is flagged."
    by_reason: dict[str, list[str]] = {}
    for one in result.not_applicable:
        by_reason.setdefault(reasons[one.reason], []).append(one.class_)
    if unchecked := [f"{', '.join(names)} ({reason})" for reason, names in by_reason.items()]:
        yield f"Not checked between the judges: {'; '.join(unchecked)}. That is not a pass."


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


class Doubt(NamedTuple):
    judge: str
    code: str
    rows: int
    remedy: str


def doubts(part: Part) -> Iterator[Doubt]:
    for name, judge in part.result.judges.items():
        for code, rows in (judge.unlabelled | judge.caveats).items():
            remedy = REMEDIES.get(code, spoken(code))
            if code in ("truncated", "empty"):
                remedy += f", now {part.run.judges[name].reply_token_limit or 'the default'}"
            yield Doubt(name, code, rows, remedy)


def unlabelled(part: Part) -> Iterator[Block]:
    rows: Rows = []
    for doubt in sorted(doubts(part), key=lambda doubt: -doubt.rows):
        judge = part.result.judges[doubt.judge]
        link = part.link(doubt.judge, "unlabelled") if doubt.code in judge.unlabelled else ""
        by_class = {} if doubt.code == "failed" else judge.unlabelled_by_reference_class.get(doubt.code, {})
        why = f"{spoken(doubt.code)}: {doubt.remedy}".replace("`", "")  # a cell has no markup
        rows.append([doubt.judge, cells.count(doubt.rows, link), why, counted(by_class)])
    if rows:
        header = ["Judge", "Rows", "Why", "What the labels say of them"]
        caption = "Rows without a label, or with a doubtful one"
        yield cells.without_empty_columns(Table(part.file_name("unlabelled"), caption, header, rows, folded=True))


def rates(part: Part) -> Iterator[Block]:
    if spread := _spread(part):
        yield Paragraph(spread)
    yield rate_table(part)
    if pairs := part.result.agreement:
        yield agreement_table(part.file_name("agreement"), "Agreement of each pair", "Rater", pairs, folded=True)


def rates_gist(part: Part) -> str:
    found = [rate.rate for judge in part.result.judges.values() if (rate := finished_rate(judge))]
    return " to ".join(dict.fromkeys([percent(min(found)), percent(max(found))])) if found else ""


def finished_rate(judge: JudgeResult) -> Rate | None:
    """Give a judge's raw rate, unless calls are missing: the rows that it has so far may not be like the rest."""
    return None if "failed" in judge.unlabelled else judge.strict


def rate_table(part: Part) -> Table:
    run, figure = part.run, part.result.estimate.strict
    mark = figure.value if figure and not figure.judge and not figure.is_only_a_range else None

    def highest_first(name: str) -> float:
        rate = finished_rate(part.result.judges[name])
        return -rate.rate if rate else 1

    rows: Rows = [
        [name, *rate_cells(part.result.judges[name], mark)] for name in sorted(part.result.judges, key=highest_first)
    ]
    note = sentences(
        f"A raw rate carries its judge's errors, and its {run.confidence} interval allows only for chance.",
        "A corrected rate has the measured errors taken out." if any(row[2] != cells.EMPTY for row in rows) else "",
        "A judge's disagreement with itself is its noise, which temperature 0 understates."
        if any(judge.self_disagreement is not None for judge in part.result.judges.values())
        else "",
    )
    plot = Plot(1, mark="" if mark is None else f"the labels' rate, {percent(mark)}")
    caption = f"{run.share_title}, as each judge sees it"
    return cells.without_empty_columns(
        Table(part.file_name("rates"), caption, ["Judge", *rate_titles(part)], rows, note=note, plot=plot)
    )


def rate_titles(part: Part) -> list[str]:
    wider = f"Wider count: {part.run.lenient}"
    return [
        "A wins outright" if part.run.rubric.pairwise else "Raw rate",
        "Corrected",
        "Win rate, a tie as half",
        "With unlabelled rows either way",
        wider,
        "Mean score",
        "Disagrees with itself",
    ]


def rate_cells(judge: JudgeResult, mark: float | None = None) -> list[Cell]:
    rate = finished_rate(judge)
    if rate is None:
        why = Cell("calls missing", tone="soft") if "failed" in judge.unlabelled else Cell("no rate", tone="soft")
        return [why, *[cells.EMPTY] * 6]
    either_way = Cell(share_range(rate.at_least, rate.at_most), numbers={"low": rate.at_least, "high": rate.at_most})
    return [
        cells.rate(rate, mark),
        corrected_cell(judge),
        cells.share(judge.win_rate),
        either_way if judge.unlabelled else cells.EMPTY,
        cells.rate(judge.lenient),
        cells.decimal(judge.mean_score),
        cells.share(judge.self_disagreement),
    ]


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


def _spread(part: Part) -> str:
    spread = part.result.spread
    if spread is None or spread.strict is None or not part.run.results.complete:
        return ""
    low, high = min(spread.counts.values()), max(spread.counts.values())
    unflagged = ""
    if spread.strict_unflagged not in (None, spread.strict):
        unflagged = f", or {cells.times(spread.strict_unflagged)} without the flagged judges"
    found = [
        f"Of the {spread.shared:,} rows that every judge labelled, one says that {low:,} {part.run.are_strict} and "
        f"another {high:,}. The ratio is {cells.times(spread.strict)}{unflagged}."
    ]
    if spread.lenient_points is not None:
        found.append(f"By the wider count they differ by {spread.lenient_points:.1f} points.")
    if spread.within_noise:
        found.append("The gap is smaller than a judge's disagreement with itself, so it may be noise.")
    if spread.underestimation is not None:
        among = "" if spread.reference_rows == spread.shared else f" in {spread.reference_rows:,} of them"
        found.append(
            f"The {part.labels_name} count {spread.reference_count:,}{among}, and their ratio to the lowest judge's "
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
