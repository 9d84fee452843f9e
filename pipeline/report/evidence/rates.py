"""The rate that each judge would give on its own, and how far the judges differ."""

from collections.abc import Iterator

from pipeline.core.text import percent
from pipeline.report import cells
from pipeline.report.document import Block, Cell, Paragraph, Plot, Rows, Table
from pipeline.report.evidence.agreement import agreement_table
from pipeline.report.numbers import qualified, sentences, share_range
from pipeline.report.summary import Part
from pipeline.results import JudgeResult, Rate


def rates(part: Part) -> Iterator[Block]:
    if spread := _spread(part):
        yield Paragraph(spread)
    yield rate_table(part)
    if pairs := part.result.agreement:
        yield agreement_table(part.file_name("agreement"), "Agreement of each pair", "Rater", pairs, folded=True)


def gist(part: Part) -> str:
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
