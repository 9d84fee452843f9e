"""What sways a judge: the order and length of a pair's responses, and a leaning to high or low scores."""

from collections.abc import Iterator

from pipeline.report import cells
from pipeline.report.document import Block, Cell, Rows, Table
from pipeline.report.summary import Part
from pipeline.results import JudgeResult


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
