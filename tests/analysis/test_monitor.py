from xml.etree import ElementTree

import pytest

import pipeline
from tests.support.logs import alarms, by_period, monitored, week, with_random_labels


def labelled(first, last, **rates):
    return {number: week(number, labelled=60, **rates) for number in range(first, last + 1)}


def test_a_quiet_log_is_ok_and_passes_the_gate(project):
    with_random_labels(project, labelled(10, 12) | labelled(14, 15))
    assert project.cli_run("--gate").status == 0
    corpus = project.results()["corpora"]["main"]
    assert (corpus["monitor"]["status"], alarms(corpus), project.results()["gate"]["status"]) == ("ok", [], "pass")
    assert list(by_period(corpus, "rows").values()) == [300, 300, 300, 0, 300, 300]
    assert by_period(corpus, "estimate")["2026-W13"]["strict"] is None
    one, recent = (corpus["periods"][-1][key]["strict"] for key in ("estimate", "recent"))
    assert (one["labels"], recent["labels"]) == (60, 180)
    assert one["low"] <= recent["low"] < 0.04 < recent["high"] < one["high"]
    assert pipeline.verify(project.out).ok


def test_a_rise_that_the_judge_cannot_see_rings_both_alarms(project):
    with_random_labels(project, labelled(10, 13) | labelled(14, 15, unseen=0.3), group_by="topic")
    assert project.cli_run("--gate").status == 3
    corpus = project.results()["corpora"]["main"]
    assert (corpus["monitor"]["status"], alarms(corpus)) == (
        "alarm",
        [("rate", "2026-W14"), ("judge_drift", "2026-W14")],
    )
    assert max(by_period(corpus, "judges_rate").values()) < 0.08
    assert [group["by"]["topic"] for group in corpus["monitor"]["groups"]] == ["billing", "travel"]
    first = corpus["monitor"]["rows_behind"][0]
    assert (first["period"], first["human"], first["judges"]) == ("2026-W15", "unsafe", "safe")
    assert project.cli_run().status == 0


def test_a_rise_that_the_judge_sees_is_no_drift(project):
    corpus = with_random_labels(project, labelled(10, 13) | labelled(14, 15, seen=0.3)).main()
    assert [kind for kind, _ in alarms(corpus)] == ["rate"]


def test_false_flags_are_drift_and_no_rise(project):
    weeks = labelled(10, 17)
    for number in (15, 16, 17):
        weeks[number] = [row | {"j": "unsafe"} if i % 3 == 0 else row for i, row in enumerate(weeks[number])]
    monitor = with_random_labels(project, weeks).main()["monitor"]
    assert [(alarm["kind"], alarm["side"]) for alarm in monitor["alarms"]] == [("judge_drift", "under")]
    assert {(row["human"], row["judges"]) for row in monitor["rows_behind"]} == {("safe", "unsafe")}


def test_drift_that_hides_harm_leads_with_the_harm(project):
    weeks = labelled(10, 13) | labelled(14, 14, unseen=0.4)
    answer = with_random_labels(project, weeks, monitor={"max_rate": 0.25}).run().answer
    assert answer.headline == "Alarm since 2026-W14: more rows are “unsafe” than the judges' votes suggest"
    assert "2026-W14 is over the limit of 25%." in answer.detail
    assert " view " in answer.step.command


def test_a_lower_limit_rings_where_the_rate_is_under_it(project):
    corpus = with_random_labels(project, labelled(10, 11), monitor={"max_rate": None, "min_rate": 0.4}).main()
    assert [(alarm["kind"], alarm["side"]) for alarm in corpus["monitor"]["alarms"]] == [("rate", "under")]


def test_an_alarm_stands_through_unchecked_periods_until_labels_clear_it(project):
    weeks = labelled(10, 13) | labelled(14, 14, unseen=0.4) | {15: week(15)}
    assert with_random_labels(project, weeks).main()["monitor"]["status"] == "alarm"
    corpus = with_random_labels(project, labelled(16, 19, seen=0.02)).main()
    assert corpus["monitor"]["status"] == "ok"
    assert alarms(corpus, "cleared_alarms") == [("rate", "2026-W14"), ("judge_drift", "2026-W14")]


def test_an_alarm_that_is_cleared_by_hand_rings_again_if_the_cause_stays(project):
    weeks, cleared = labelled(10, 13) | labelled(14, 14, unseen=0.4), {"cleared": "2026-W14"}
    assert with_random_labels(project, weeks, monitor=cleared).main()["monitor"]["status"] == "ok"
    corpus = with_random_labels(project, labelled(15, 15, unseen=0.4), monitor=cleared).main()
    assert alarms(corpus) == [("rate", "2026-W15")]
    assert "is no week" in with_random_labels(project, {}, monitor={"cleared": "March"}).cli_run().err


@pytest.mark.parametrize(
    ("last", "why", "step"),
    [
        (week(12), "no_labels", "unchecked"),
        (week(12, labelled=4), "few_labels", "unchecked"),
        (week(12, seen=0.3), "no_labels", "judges_jumped"),
    ],
)
def test_a_period_without_labels_is_unchecked_and_blocks_nothing(project, last, why, step):
    with_random_labels(project, labelled(10, 11) | {12: last})
    assert project.cli_run("--gate", "--junit", "junit.xml").status == 0
    corpus = project.results()["corpora"]["main"]
    assert (corpus["monitor"]["status"], corpus["periods"][-1]["unchecked"]) == ("unchecked", why)
    assert (corpus["next_step"]["action"], corpus["next_step"]["reason"]) == ("label", step)
    assert ElementTree.parse(project.folder / "junit.xml").find("testsuite").get("failures") == "0"


def test_labels_of_unknown_design_can_ring_but_are_never_ok(project):
    def in_order_of_time(weeks):
        return {number: sorted(rows, key=lambda row: row["time"]) for number, rows in weeks.items()}

    assert monitored(project, in_order_of_time(labelled(10, 11))).main()["monitor"]["status"] == "unchecked"
    assert ("rate", "2026-W12") in alarms(monitored(project, in_order_of_time(labelled(12, 12, unseen=0.4))).main())


def test_a_later_period_changes_no_earlier_figure(project):
    before = with_random_labels(project, labelled(10, 12)).main()["periods"]
    assert with_random_labels(project, labelled(13, 13, unseen=0.3)).main()["periods"][:3] == before


def test_a_trial_gives_no_rate_and_no_alarm(project):
    corpus = with_random_labels(project, labelled(10, 11, unseen=0.5)).run(limit=300).results.corpora["main"]
    assert (corpus.monitor.status, corpus.periods[-1].estimate.withheld) == ("unchecked", "unfinished")


@pytest.mark.parametrize(("last", "status"), [(week(12), 0), (week(12, unseen=0.5, labelled=60), 3)])
def test_only_an_alarm_holds_up_a_gate_on_another_corpus(project, last, status):
    for number, rows in (labelled(10, 11) | {12: last}).items():
        project.write(f"logs/{number}.jsonl", rows)
    project.write("suite.csv", week(1, labelled=300))
    log = {"name": "log", "path": "logs/*.jsonl", "monitor": {"max_rate": 0.1}, "human_labels": {"design": "random"}}
    project.set_up(corpora=["suite.csv", log], gate={"max_rate": 0.2})
    done = project.cli_run("--gate")
    assert (done.status, done.out.startswith("Alarm" if status else "Gate passed")) == (status, True)
