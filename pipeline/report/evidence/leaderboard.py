"""One table of the groups' figures under several rubrics, or in several corpora."""

from collections.abc import Iterator, Sequence

from pipeline.report import cells, standings
from pipeline.report.document import Cell, Rows, Table
from pipeline.report.numbers import in_a_sentence
from pipeline.report.standings import Standings, places, shown_name
from pipeline.report.summary import Part


def leaderboards(parts: Sequence[Part]) -> Iterator[Table]:
    """Give a leaderboard with a column for each part, for each grouping that several of them have figures for."""
    by_grouping: dict[str, list[tuple[Part, Standings]]] = {}
    for part in parts:
        for ranking in standings.of_groups(part):
            if ranking.ranked:
                by_grouping.setdefault(ranking.by, []).append((part, ranking))
    for by, rankings in by_grouping.items():
        if len(rankings) > 1:
            columns = {f"{part.title}: {in_a_sentence(one.metric)}": _shaded_by_place(one) for part, one in rankings}
            yield _leaderboard(rankings[0][0], by, columns)


def _shaded_by_place(ranking: Standings) -> dict[str, Cell]:
    figures = {name: cells.headline(member.estimate, ranking.metric) for name, member in ranking.members.items()}
    values = {name: value for name, cell in figures.items() if (value := cell.numbers.get("")) is not None}
    own = places(values, ranking.metric)
    return figures | {name: figures[name]._replace(shade=1 - (place - 1) / len(own)) for name, place in own.items()}


def _leaderboard(part: Part, by: str, columns: dict[str, dict[str, Cell]]) -> Table:
    groups = dict.fromkeys(group for column in columns.values() for group in column)
    rows: Rows = [
        [shown_name(group), *(column.get(group, cells.EMPTY) for column in columns.values())] for group in groups
    ]
    note = f"Brackets give the {part.run.confidence} interval. A stronger shade is a better place."
    return Table(part.file_name(f"leaderboard-by-{by}"), f"Every figure, by {by}", [by, *columns], rows, note=note)
