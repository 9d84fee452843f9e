import pytest


def battles(wins, judged_wins=None, n=200, is_labelled=True):
    """`wins` is the share of the n battles of each pair that its first model wins, by people and by the judge."""
    rows = []
    for (a, b), share in wins.items():
        judged = (judged_wins or {}).get((a, b), share)
        for at in range(n):
            human, judge = ("a" if at < n * one else "b" for one in (share, judged))
            rows.append({"model_a": a, "model_b": b, "human": human if is_labelled else "", "j": judge})
    return rows


CLEAR = {("ant", "bee"): 0.7, ("bee", "cat"): 0.7, ("cat", "ant"): 0.15}
CLOSE = {("ant", "bee"): 0.52, ("bee", "cat"): 0.8, ("cat", "ant"): 0.2}


def answer_to(project, rows, judges=("j",)):
    return project.set_up(rows, judges, rubric="preference").run().answer


@pytest.mark.parametrize(
    ("wins", "headline"),
    [
        (CLEAR, "ant is the best of the 3 models"),
        (CLOSE, "ant leads, but bee may be as good"),
        (dict.fromkeys(CLEAR, 0.51), "No model is shown to be better than another, of the 3"),
    ],
)
def test_the_headline_claims_no_more_than_the_ranks_show(project, wins, headline):
    assert answer_to(project, battles(wins), judges=[]).headline == headline


@pytest.mark.parametrize(
    ("wins", "judged", "said"),
    [
        (CLEAR, CLEAR, "The judge alone gives the same order."),
        (CLEAR, {("ant", "bee"): 0.1}, "would be wrong: it puts bee above ant"),
        (CLOSE, {("ant", "bee"): 0.4}, "only among close models: it puts bee above ant"),
    ],
)
def test_it_is_said_where_the_judges_order_differs(project, wins, judged, said):
    assert said in answer_to(project, battles(wins, judged)).detail


def test_the_table_the_chart_and_the_pairs_are_those_of_the_results(project):
    run = project.set_up(battles(CLEAR), rubric="preference").run()
    board = run.results.corpora["main"].leaderboard
    drawn = [(row[0].text, *row[1].span[:3], row[2].text) for row in run.answer.table.cells]
    assert drawn == [(one.model, one.rating, one.low, one.high, str(one.rank.low)) for one in board]
    assert project.text("charts/main-leaderboard.svg").count("<circle") == 3
    assert len(project.text("tables/main-leaderboard-pairs.csv").splitlines()) == 1 + 3


def test_without_labels_no_rating_is_shown(project):
    run = project.set_up(battles(CLEAR, is_labelled=False), rubric="preference").run()
    assert (run.answer.headline, run.answer.step.answer) == ("No leaderboard can be given yet", "Label 100 battles")
    assert run.answer.detail == "Unchecked, the judge puts ant first."
    assert f"{run.results.corpora['main'].judges['j'].ratings['ant']:.0f}" not in project.text()
