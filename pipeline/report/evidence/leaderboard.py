"""One table of the groups' figures under several rubrics, or in several corpora."""

from collections.abc import Iterator, Sequence

from pipeline.analysis.orders import places
from pipeline.core.rubric import Rubric
from pipeline.report import cells, standings
from pipeline.report.document import Cell, Rows, Table
from pipeline.report.standings import Standings, shown_name
from pipeline.report.summary import Part


def leaderboards(parts: Sequence[Part]) -> Iterator[Table]:
    """Give a leaderboard with a column for each part, for each grouping that several of them have figures for."""
    by_grouping: dict[str, list[tuple[Part, Standings]]] = {}
    for part in parts:
        for ranking in standings.of_groups(part):
            if ranking.ranked:
                by_grouping.setdefault(ranking.by, []).append((part, ranking))
    for by, rankings in by_grouping.items():
        if len(rankings) < 2:
            continue
        first = rankings[0][0]
        # Ranks go by the shares, so those come first. Mean scores may order close groups otherwise.
        shares = {f"{part.title}: {part.run.strict}": _shares(ranking) for part, ranking in rankings}
        yield _leaderboard(first, by, "leaderboard", "Every figure", shares)
        means = {part.title: _means(ranking) for part, ranking in rankings if part.run.rubric.scale}
        if means:
            yield _leaderboard(first, by, "mean-scores", "Mean scores", means)._replace(folded=True)


def _shares(ranking: Standings) -> dict[str, Cell]:
    figures = {name: cells.headline(member.estimate) for name, member in ranking.members.items()}
    return _shaded_by_place(figures, ranking.run.rubric, sign=1)


def _means(ranking: Standings) -> dict[str, Cell]:
    figures = {name: cells.mean(member.estimate.mean) for name, member in ranking.members.items()}
    rubric = ranking.run.rubric
    return _shaded_by_place(figures, rubric, sign=1 if rubric.counts_high_scores else -1)


def _shaded_by_place(figures: dict[str, Cell], rubric: Rubric, sign: int) -> dict[str, Cell]:
    """Put the best group first. `sign` is -1 for a figure that falls as the rubric's rate rises."""
    values = {name: sign * value for name, cell in figures.items() if (value := cell.numbers.get("")) is not None}
    own = places(values, rubric)
    best_first = sorted(own, key=own.__getitem__)
    shaded = {name: figures[name]._replace(shade=1 - (own[name] - 1) / len(own)) for name in best_first}
    return shaded | {name: cell for name, cell in figures.items() if name not in shaded}


def _leaderboard(part: Part, by: str, name: str, caption: str, columns: dict[str, dict[str, Cell]]) -> Table:
    groups = dict.fromkeys(group for column in columns.values() for group in column)
    rows: Rows = [
        [shown_name(group), *(column.get(group, cells.EMPTY) for column in columns.values())] for group in groups
    ]
    note = f"Brackets give the {part.run.confidence} interval. A stronger shade is a better place."
    return Table(part.file_name(f"{name}-by-{by}"), f"{caption}, by {by}", [by, *columns], rows, note=note)
