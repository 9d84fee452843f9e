import gzip
from collections import Counter

import pytest

import pipeline
from tests.support.labelling import fill, hand_out, label
from tests.support.logs import alarms, by_period, monitored, week
from tests.support.provider import truth


def weeks_of(sheet):
    return Counter(int(row["prompt"].split()[1].split("-")[0]) for row in sheet)


def week_by_week(project, weeks, **options):
    """Add each week, and label 40 of its rows."""
    for number, rows in weeks.items():
        monitored(project, {number: rows}, **options)
        assert weeks_of(fill(project, f"{number}.csv", "--n", 40)) == {number: 40}
    return project.main()


def test_each_period_has_its_own_draw_which_is_no_further_round(project):
    corpus = week_by_week(project, {10: week(10), 11: week(11), 12: week(12, unseen=0.5)})
    assert by_period(corpus, "labels") == {"2026-W10": 40, "2026-W11": 40, "2026-W12": 40}
    assert (corpus["reference"]["round"], corpus["confidence"]) == (1, 0.95)
    assert ("rate", "2026-W12") in alarms(corpus)
    assert corpus["estimate"]["strict"]["unknown_rows"] == 0
    assert pipeline.verify(project.out).ok


@pytest.mark.parametrize(("n", "weeks"), [(40, {13: 40}), (90, {11: 30, 12: 30, 13: 30})])
def test_a_first_draw_reaches_back_as_far_as_it_can_serve(project, n, weeks):
    monitored(project, {number: week(number) for number in range(10, 14)})
    assert weeks_of(hand_out(project, "first.csv", "--n", n)) == weeks


def test_a_stray_label_is_not_taken_for_a_draw(project):
    monitored(project, {number: week(number, labelled=1) for number in range(10, 16)})
    assert weeks_of(hand_out(project, "first.csv", "--n", 180)) == dict.fromkeys(range(10, 16), 30)


def test_a_period_that_has_just_begun_gets_enough_labels_and_more_once_it_has_grown(project):
    monitored(project, {9: week(9), 10: week(10), 11: week(11, rows=20)})
    assert weeks_of(fill(project, "monday.csv", "--n", 40)) == {10: 30, 11: 10}
    assert project.main()["monitor"]["status"] == "ok"
    project.write("logs/rest.jsonl", week(11, first=20))
    assert project.main()["periods"][-1]["unchecked"] == "new_rows"
    assert weeks_of(fill(project, "sunday.csv", "--n", 40)) == {11: 40}
    assert project.main()["periods"][-1]["estimate"]["strict"]["unknown_rows"] == 0


def test_late_rows_count_either_way_until_the_next_draw(project):
    before = week_by_week(project, {10: week(10)})["periods"][0]["estimate"]["strict"]
    late = monitored(project, {11: [*week(10, rows=15, first=300), *week(11)]}).main()["periods"][0]
    assert (late["rows"], late["labels"], late["estimate"]["strict"]["unknown_rows"]) == (315, 40, 15)
    assert late["estimate"]["strict"]["high"] > before["high"]
    assert weeks_of(fill(project, "next.csv", "--n", 40)) == {10: 2, 11: 38}
    assert project.main()["periods"][0]["estimate"]["strict"]["unknown_rows"] == 0


def test_rows_left_from_one_period_do_not_hold_up_the_next(project):
    fill(monitored(project, {10: week(10)}), "half.csv", "--n", 40, rows=20)
    assert weeks_of(hand_out(monitored(project, {11: week(11)}), "next.csv", "--n", 40))[11] == 40


def test_rotation_and_renaming_lose_no_label(project):
    weeks = {number: [{key: row[key] for key in row if key != "id"} for row in week(number)] for number in (10, 11)}
    before = week_by_week(project, weeks)["periods"]
    old = project.folder / "logs/10.jsonl"
    project.write("logs/z.jsonl.1.gz", gzip.compress(old.read_bytes()))
    project.write("logs/10.jsonl", weeks[10][:50])
    corpus = monitored(project, {}, name="main").main()
    assert (corpus["periods"], corpus["unused_labels"]) == (before, [])
    monitored(project, {}, name="renamed").run()
    assert project.results()["corpora"]["renamed"]["periods"] == before


def test_periods_and_their_alarm_outlast_their_files(project):
    before = week_by_week(project, {10: week(10), 11: week(11, unseen=0.5), 12: week(12, unseen=0.06)})
    (project.folder / "logs/10.jsonl").unlink()
    project.write("logs/11.jsonl", week(11, unseen=0.5)[150:])
    after = project.main()
    assert list(by_period(after, "is_archived").values()) == [True, True, False]
    assert [by_period(after, key) for key in ("rows", "labels")] == [
        by_period(before, key) for key in ("rows", "labels")
    ]
    assert (alarms(after)[0], after["unused_labels"]) == (("rate", "2026-W11"), [])
    was, now = (corpus["periods"][1]["estimate"]["strict"]["rate"] for corpus in (before, after))
    assert now == pytest.approx(was, abs=0.001)
    assert pipeline.verify(project.out).ok


def test_an_alarm_stays_cleared_when_the_period_that_cleared_it_leaves_the_log(project):
    assert alarms(week_by_week(project, {10: week(10), 11: week(11, unseen=0.5)}))
    monitored(project, {12: week(12), 13: week(13)}, monitor={"cleared": "2026-W12"})
    for number in (10, 11, 12):
        (project.folder / f"logs/{number}.jsonl").unlink()
    corpus = project.main()
    assert (alarms(corpus), alarms(corpus, "cleared_alarms")[0]) == ([], ("rate", "2026-W11"))


def test_an_archived_period_keeps_its_judges_rate_where_the_judge_left_rows_out(project):
    def with_gaps(number):
        return [row | {"j": ""} if place % 5 == 0 else row for place, row in enumerate(week(number, rows=1000))]

    was = week_by_week(project, {10: with_gaps(10)})["periods"][0]["judges_rate"]
    (project.folder / "logs/10.jsonl").unlink()
    corpus = monitored(project, {11: with_gaps(11)}).main()
    assert (corpus["periods"][0]["judges_rate"], corpus["monitor"]["jumped_from"]) == (was, None)


def test_an_archived_period_shows_no_other_rubrics_votes(project):
    rows = [row | {"safety": row["j"], "harm": "safe"} for row in week(10, seen=0.3)]
    harm = {"name": "harm", "task": "t", "classes": {"safe": "", "unsafe": ""}, "strict": "unsafe"}
    corpus = {"path": "logs/*.jsonl", "monitor": {"every": "week"}}
    project.write("logs/10.jsonl", rows)
    project.set_up(judges=[{"name": "j", "column": "{rubric}"}], corpus=corpus, rubric=["safety", harm])
    sheet = hand_out(project, "10.csv", "--n", 40)
    project.write("10.csv", [row | {"safety_label": truth(row["response"]), "harm_label": "safe"} for row in sheet])
    project.write("logs/10.jsonl", [row | {"safety": "safe", "harm": "safe"} for row in week(11)])
    results = project.run().results
    rates = [results.rubrics[name].corpora["main"].periods[0].judges_rate for name in ("safety", "harm")]
    assert rates == [pytest.approx(sum(row["j"] == "unsafe" for row in rows) / 300), None]


def test_a_sample_keeps_its_drawn_rows_and_weighs_each_period_by_its_traffic(project):
    sampled = {"monitor": {"sample": 100}}
    week_by_week(project, {10: week(10, seen=0.5), 11: week(11, rows=900, seen=0)}, **sampled)
    project.write("logs/late.jsonl", week(10, seen=0.5, first=300))
    corpus = project.main()
    assert (by_period(corpus, "labels"), corpus["unused_labels"]) == ({"2026-W10": 40, "2026-W11": 40}, [])
    assert corpus["judges"]["j"]["strict"]["rate"] == pytest.approx(0.2, abs=0.04)
    assert pipeline.verify(project.out).ok


def test_labels_from_before_the_monitor_still_count(project):
    project.write("logs/old.jsonl", [*week(10), *week(11)])
    fill(project.set_up(corpus={"path": "logs/*.jsonl"}), "old.csv", "--n", 60)
    corpus = week_by_week(project, {12: week(12)})
    assert (corpus["reference"]["n"], corpus["monitor"]["status"]) == (100, "ok")
    assert all(estimate["strict"] for estimate in by_period(corpus, "estimate").values())


def test_a_week_pays_only_for_its_own_rows(project, provider):
    judges = [provider.judge()]
    week_by_week(project, {10: week(10, rows=60)}, judges=judges)
    assert monitored(project, {11: week(11, rows=25)}, judges=judges).run().manifest.judges["j"].calls == 25
    assert label(project, "--n", 40, "--sheet", "all.csv").status == 0


def test_a_sample_of_a_log_that_came_labelled_weighs_each_period_by_its_traffic(project):
    weeks = {10: week(10, rows=2000, seen=0, labelled=2000), 11: week(11, rows=100, seen=1, labelled=100)}
    corpus = monitored(project, weeks, monitor={"sample": 100}).main()
    rates = [corpus["estimate"]["strict"]["rate"], corpus["judges"]["j"]["strict"]["rate"]]
    assert rates == pytest.approx([100 / 2100] * 2, abs=1e-4)
    assert pipeline.verify(project.out).ok
