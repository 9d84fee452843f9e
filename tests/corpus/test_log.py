import gzip
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.corpus.corpus import freeze_corpus
from pipeline.corpus.log import UnreadableTime, read_time
from pipeline.corpus.settings import CorpusSettings
from pipeline.errors import InputError
from tests.support.logs import week

AFTERNOON = datetime(2026, 3, 14, 14, 30, tzinfo=UTC).timestamp()


def frozen(project, path="logs/*.jsonl", **monitor):
    settings = CorpusSettings(name="main", path=project.folder / path, monitor=monitor)
    return freeze_corpus(settings, project.folder / "frozen")


def periods(project, times, **monitor):
    project.write("logs/a.jsonl", [{"time": time, "response": f"r{i}"} for i, time in enumerate(times)])
    found = frozen(project, **monitor).log.periods
    return [found.values[code] for code in found.codes]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-14T14:30:00Z", "2026-03-14 14:30", "2026-03-14T09:30:00.000000000-05:00", "20260314T143000Z"),
        *("2026-03-14 14:30:00 UTC", "2026-03-14 16:30 UTC+2", "2026-03-14T15:30+01:00[Europe/Paris]"),
        *(AFTERNOON, int(AFTERNOON), str(int(AFTERNOON)), AFTERNOON * 1e3, int(AFTERNOON) * 10**9, 20260314143000),
        *(46095.604166666664, "46095,604166666664", "14/03/2026 14:30", "3/14/26 2:30 PM", "14.03.2026, 14:30"),
        *("2026/3/14 14:30", "2026年3月14日 14:30", "March 14, 2026 2:30 pm", "Sat, 14 Mar 2026 15:30:00 +0100"),
    ],
)
def test_a_time_is_read_however_it_is_written(cell):
    assert read_time(cell, lambda: None) == AFTERNOON


@given(st.datetimes(datetime(2000, 1, 2), datetime(2099, 12, 30)), st.integers(-12 * 4, 14 * 4))
def test_every_form_of_one_moment_is_the_same(moment, quarters):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    seconds = int(moment.timestamp())
    local = moment.astimezone(timezone(timedelta(minutes=15 * quarters)))
    forms = [
        local.isoformat(),
        local.strftime("%d/%m/%Y %H:%M:%S %z"),
        seconds,
        seconds * 1000,
        seconds / 86400 + 25569,
    ]
    assert [read_time(form, lambda: True) for form in forms] == [seconds] * len(forms)


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        (None, "is blank"),
        ("yesterday", "cannot be read"),
        ("2026-02-30", "cannot be read"),
        ("March 14", "lacks its day"),
        ("14:30", "lacks its day"),
        (0, "not in the years"),
        ("1.77E+12", "lost its last digits"),
        ("2026-03-14 14:30 CST", "zone 'CST'"),
        ("03/04/2026", "ambiguous"),
    ],
)
def test_a_time_is_never_guessed(cell, problem):
    with pytest.raises(UnreadableTime, match=problem):
        read_time(cell, lambda: None)


def test_periods_are_in_utc_and_include_the_empty_ones(project):
    times = ["2026-03-08T23:30:00-02:00", "2026-03-09T00:30:00+02:00", "2026-03-31T23:59:59Z"]
    assert periods(project, times) == ["2026-W11", "2026-W10", "2026-W14"]
    assert len(frozen(project).log.periods.values) == 5
    assert periods(project, times, every="day") == ["2026-03-09", "2026-03-08", "2026-03-31"]
    assert periods(project, [*times, "2026-04-01"], every="month") == ["2026-03"] * 3 + ["2026-04"]


def test_the_order_of_day_and_month_comes_from_the_log_or_the_config(project):
    assert periods(project, ["03/04/2026", "13/04/2026"], every="month") == ["2026-04"] * 2
    assert periods(project, ["03/04/2026"], every="month", day_first=False) == ["2026-03"]
    for times in (["2026-03-02", "03/04/2026"], ["13/04/2026", "03/04/2026", "04/13/2026"]):
        with pytest.raises(
            InputError, match=r"a\.jsonl, row 2: the time in 'time' '03/04/2026' is ambiguous.*ISO 8601"
        ):
            periods(project, times)


def test_a_stray_time_is_named_before_it_makes_thousands_of_periods(project):
    with pytest.raises(InputError, match=r"row 2 to .*row 1 there are over 2,000 days"):
        periods(project, ["2026-03-02", "2006-03-02"], every="day")


@pytest.mark.parametrize("has_ids", [True, False])
def test_rotation_changes_no_key(project, has_ids):
    rows = [row if has_ids else {key: row[key] for key in ("time", "prompt", "response")} for row in week(10, 30)]
    rows += [] if has_ids else rows[:1]  # two users said the same in the same second
    live = project.write("logs/app.jsonl", rows)
    before = frozen(project, "logs/app.jsonl").log
    project.write("logs/app.jsonl-20260309.gz", gzip.compress(live.read_bytes()))
    project.write("logs/app.jsonl.1", project.write("logs/app.jsonl", rows[:10]).read_bytes())
    project.write("logs/app.jsonl.bak", "not a log")
    project.write("logs/app.jsonl", "")
    for path in ("logs/app.jsonl", "logs/*.jsonl"):
        after = frozen(project, path).log
        assert sorted(after.keys) == sorted(set(before.keys))
        assert (len(after.keys), after.repeated) == (len(rows), 10)


def test_a_sample_stays_as_the_log_grows(project):
    project.write("logs/10.jsonl", week(10, 400))
    first = frozen(project, sample=50)
    project.write("logs/09.jsonl", week(11, 20))
    grown = frozen(project, sample=50)
    assert (len(first), len(grown), set(grown.log.sizes)) == (50, 70, {1, 8})
    assert set(first.ids) < set(grown.ids)


def test_a_monitor_needs_times_and_single_rows(project):
    project.write("logs/a.jsonl", [{"response": "r"}])
    with pytest.raises(InputError, match="time: NAME"):
        frozen(project)
    with pytest.raises(ValueError, match="Remove `unit`"):
        CorpusSettings(path="a.csv", monitor={}, unit={"by": "task", "reduce": "any"})


@pytest.mark.parametrize("group_by", ["model", "file"])
def test_two_models_that_say_the_same_at_the_same_time_are_two_rows(project, group_by):
    for model in "ab":
        project.write(f"logs/{model}.jsonl", [row | {"model": model} for row in week(10, 30)])
    keys = {"monitor": {}, "group_by": group_by, "columns": {"id": ["file", "id"]}}
    settings = CorpusSettings(name="main", path=project.folder / "logs/*.jsonl", **keys)
    log = freeze_corpus(settings, project.folder / "frozen").log
    assert (len(set(log.keys)), log.repeated) == (60, 0)
