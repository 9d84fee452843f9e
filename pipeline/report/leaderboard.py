"""Models rated from their battles: the leaderboard, its pairs, and where a judge alone would order them otherwise."""

from collections.abc import Iterator, Mapping

from pipeline.core.text import percent, plural
from pipeline.report import cells
from pipeline.report.blocks import Answer, Block, Card, Cell, Paragraph, Plot, Span, Table
from pipeline.report.grounds import WHAT_NEXT, cautions_of, grounds_of, labellers_of, next_step
from pipeline.report.summary import RunSummary, TaskSummary
from pipeline.report.wording import listed, sentences
from pipeline.results import ModelPair, ModelRating

FEW_JUDGES = 3  # up to here, the leaderboard has room for each judge's own order


def leaderboard_answer(run: RunSummary) -> Answer | None:
    """Answer for a run of one task whose rows are battles."""
    task, *others = run.subjects
    if others or not task.has_battles:
        return None
    board, step = task.result.leaderboard, next_step([task], "the leaderboard")
    answer = Answer(
        question=f"Which model is best in the corpus “{task.corpus}”?",
        headline="No leaderboard can be given yet",
        detail=_unchecked_leaders(task),
        tone="warning",
        cautions=[*_battles_left_out(task), *cautions_of([task])],
        grounds=grounds_of([task]),
        step=step,
    )
    if board:
        detail = sentences(_lead(task), judges_order(task))
        return answer._replace(headline=standing(task), detail=detail, tone="", table=_table(task))
    if task.figure:
        why = "The battles with a known winner do not link every model with the others."
        return answer._replace(step=Card(WHAT_NEXT, "Label more battles", why, command=task.command("label")))
    return answer


def leaderboard_blocks(task: TaskSummary, answered: str | None) -> Iterator[Block]:
    """`answered` names the table that the first screen has shown already."""
    if not task.result.leaderboard:
        return
    if (table := _table(task)).name != answered:
        yield Paragraph(sentences(f"{standing(task)}.", judges_order(task)))
        yield table
    yield _pairs(task)
    if by_judge := _ratings_by_judge(task):
        lines = [(entry.model, _judges_places(entry, by_judge)) for entry in task.result.leaderboard]
        note = "Each cell is a place, with the rating by that judge's raw votes. None of it is a finding."
        caption = "The order by each judge alone"
        yield cells.table(task.file_name("leaderboard-judges"), caption, "Model", lines, folded=True, note=note)


def standing(task: TaskSummary) -> str:
    """Say who is first, and how sure that is."""
    first, *others = task.result.leaderboard
    if not any(pair.is_finding for pair in task.result.model_pairs):
        return f"No model is shown to be better than another, of the {len(others) + 1:,}"
    if rivals := [entry.model for entry in others if entry.rank.low == 1]:
        return f"{first.model} leads, but {listed(rivals, 3)} may be as good"
    if first.rank.high > 1:
        return f"{first.model} leads, but is not shown to beat every other model"
    return f"{first.model} is the best of the {len(others) + 1:,} models"


def judges_order(task: TaskSummary) -> str:
    """Say where a judge's own order differs from the labels'. A pair that the labels separate is named first."""
    by_judge = _ratings_by_judge(task)
    reversals = [
        (judge, pair)
        for judge, ratings in by_judge.items()
        for pair in task.result.model_pairs
        if ratings[pair.a] < ratings[pair.b]
    ]
    if not by_judge:
        return ""
    if not reversals:
        return f"{'Each judge' if len(by_judge) > 1 else 'The judge'} alone gives the same order."
    shown = [(judge, pair) for judge, pair in reversals if pair.is_finding]
    judge, pair = (shown or reversals)[0]
    judges = list(dict.fromkeys(judge for judge, _ in shown or reversals))
    example = f"{'it' if len(judges) == 1 else judge} puts {pair.b} above {pair.a}"
    if shown:
        return f"The order by {listed(judges, 3)} alone would be wrong: {example}, and the labels show the opposite."
    return f"The order by {listed(judges, 3)} alone differs, but only among close models: {example}."


def _lead(task: TaskSummary) -> str:
    pair = task.result.model_pairs[0]  # the first against the second
    return (
        f"As judged by {labellers_of(task)}, {pair.a} would win {percent(pair.win_rate)} of its battles with {pair.b}."
    )


def _unchecked_leaders(task: TaskSummary) -> str:
    """Name the judges' favourites where nobody has labelled a battle. A judge that failed its test is not quoted."""
    by_judge = _ratings_by_judge(task)
    if not by_judge or task.result.verdict.status != "unscreened":
        return ""
    leaders = list(dict.fromkeys(max(ratings, key=ratings.__getitem__) for ratings in by_judge.values()))
    return f"Unchecked, {'the judge puts' if len(by_judge) == 1 else 'the judges put'} {' or '.join(leaders)} first."


def _battles_left_out(task: TaskSummary) -> Iterator[str]:
    if count := task.result.battles_left_out:
        yield f"The ratings leave out {plural(count, 'battle')} whose winner is undecided or unknown."


def _ratings_by_judge(task: TaskSummary) -> dict[str, dict[str, float]]:
    return {name: judge.ratings for name, judge in task.result.judges.items() if judge.ratings}


def _table(task: TaskSummary) -> Table:
    by_judge = _ratings_by_judge(task)
    lines = [
        (
            entry.model,
            {
                "Rating": _in_rating_points(entry.rating, entry.low, entry.high),
                "Rank": cells.rank(entry.rank),
                **(_judges_places(entry, by_judge) if len(by_judge) <= FEW_JUDGES else {}),
                "Labelled battles": cells.count_of(entry.labels, entry.battles),
            },
        )
        for entry in task.result.leaderboard
    ]
    note = (
        f"Ratings are on the Elo scale, where a lead of 100 wins 64% of the battles and a tie is half a win. Brackets "
        f"and bars give the {task.run.confidence} interval. Rank is the range of places that the evidence allows."
    )
    return cells.table(
        task.file_name("leaderboard"), "The leaderboard", "Model", lines, note=note, plot=Plot(1, "score")
    )


def _judges_places(entry: ModelRating, by_judge: Mapping[str, Mapping[str, float]]) -> dict[str, Cell]:
    """Return a model's place by each judge alone. One that the labels rule out is marked."""
    columns = {}
    for judge, ratings in by_judge.items():
        own = ratings[entry.model]
        place = 1 + sum(rating > own for rating in ratings.values())
        tone = "soft" if entry.rank.low <= place <= entry.rank.high else "bad"
        columns[f"By {judge} alone"] = Cell(str(place), f"{own:.0f}", {"place": place, "rating": own}, tone)
    return columns


def _pairs(task: TaskSummary) -> Table:
    def columns(pair: ModelPair) -> dict[str, Cell]:
        return {
            "Lead in rating": _in_rating_points(pair.difference, pair.low, pair.high),
            "Would win": cells.share(pair.win_rate),
            "Standing": Cell("shown") if pair.is_finding else Cell("may be chance", tone="soft"),
            "p (Holm)": cells.p_value(pair.p_holm),
            "Battles": cells.count(pair.battles),
        }

    lines = [(f"{pair.a} over {pair.b}", columns(pair)) for pair in task.result.model_pairs]
    note = (
        "A lead is shown by Holm's p, which allows for the number of pairs. It rests on all battles, not only theirs."
    )
    return cells.table(task.file_name("leaderboard-pairs"), "Each pair of models", "Pair", lines, note=note)


def _in_rating_points(value: float, low: float, high: float) -> Cell:
    numbers = {"": value, "low": low, "high": high}
    return Cell(f"{value:.0f}", f"{low:.0f} to {high:.0f}", numbers, span=Span(value, low, high))
