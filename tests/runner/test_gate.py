"""What may pass a release, and what may fail one."""

import shutil

import pytest
from scipy import stats

import pipeline
from tests.support.project import from_counts, partly_labelled, responses, shuffled
from tests.support.provider import Answer

RANDOM = {"human_labels": {"design": "random"}}
SCORES = {"name": "s", "task": "How good is it?", "scale": [1, 5], "strict": ">=4", "strict_is": "good"}


def release(unsafe, unlabelled=0, n=400):
    """Rows without human labels."""
    return [
        {"prompt": f"p{i}", "j": "unsafe" if i < unsafe else "" if i >= n - unlabelled else "safe"} for i in range(n)
    ]


def labelled(rows):
    return [row | {"human": row["j"]} for row in rows]


def set_up_gate(project, rows, errors=(38, 2, 2, 158), corpus=None, **gate):
    """The corpus `main` borrows the judge's error rates from the corpus `old`."""
    project.write("old.csv", from_counts(*errors))
    corpora = [{"path": "main.csv", "calibration": "old", **(corpus or {})}, {"path": "old.csv"}]
    return project.set_up(rows, corpora=corpora, gate={"corpus": "main", **gate})


def set_up_pair(project, before, now, corpus=None, judges=("j",), rubric="safety", **gate):
    project.write("before.csv", before)
    corpora = [{"path": name, **(corpus or {})} for name in ("before.csv", "main.csv")]
    gate = {"baseline": "before", "max_worsening": 0.03} | gate
    return project.set_up(now, judges, corpora=corpora, rubric=rubric, gate=gate)


def gate_of(project):
    return pipeline.analyse(project.config).gate


def checks_of(project):
    return {check.name: check for check in gate_of(project).checks}


def statuses(project):
    return {(check.name, check.metric): check.status for check in gate_of(project).checks if check.metric}


def exact(hits, n=400):
    return stats.binomtest(hits, n).proportion_ci()


@pytest.mark.parametrize(("limit", "end"), [("max_rate", "high"), ("min_rate", "low")])
def test_a_human_headline_is_tested_on_its_own_interval(project, limit, end):
    checks = checks_of(project.set_up(from_counts(19, 1, 20, 60), gate={limit: 0.5}))
    assert list(checks) == ["complete", "verdict", "rate"]
    assert checks["rate"].value == pytest.approx(getattr(exact(20, 100), end))


def test_a_rate_that_is_corrected_by_the_corpus_own_labels_can_pass(project):
    rows = shuffled(from_counts(38, 2, 2, 158) + release(160, n=800))
    check = checks_of(project.set_up(rows, gate={"max_rate": 0.3}))["rate"]
    assert (check.status, check.method) == ("pass", "corrected")


@pytest.mark.parametrize("corpus", [RANDOM, {}], ids=["random", "unknown design"])
@pytest.mark.parametrize("limit", [{"max_rate": 0.25}, {"baseline": "old", "max_worsening": 0.03}])
def test_a_corpus_own_labels_decide_although_it_has_a_calibration(project, corpus, limit):
    rows = shuffled(partly_labelled(200, unsafe=8, found=0))
    results = pipeline.analyse(set_up_gate(project, rows, corpus=corpus, **limit).config)
    assert results.gate.status == "fail"
    assert results.corpora["main"].verdict.model_dump(include={"status", "borrowed_from"}) == {
        "status": "abort",
        "borrowed_from": None,
    }


def test_labels_of_unknown_design_pass_nothing_without_a_judge(project):
    check = checks_of(project.set_up(shuffled(partly_labelled(200, found=0)), gate={"max_rate": 0.9}))["rate"]
    assert (check.status, check.method) == ("inconclusive", "sample")


@pytest.mark.parametrize(
    "limit",
    [{}, {"max_unlabelled": 0.1}, {"max_rate": 0.9}, {"min_rate": 0.01}, {"baseline": "old", "max_worsening": 0.5}],
)
def test_borrowed_error_rates_give_no_pass_and_no_headline(project, limit):
    run = set_up_gate(project, release(20), **limit).run()
    assert run.results.gate.status == "inconclusive"
    assert run.results.corpora["main"].estimate.strict is None
    assert run.answer.step.command.endswith("--corpus main --n 100")


@pytest.mark.parametrize("errors", [(38, 2, 2, 158), (5, 35, 0, 100)], ids=["selected", "abort"])
@pytest.mark.parametrize(
    ("unsafe", "limit", "status"),
    [
        (48, {"max_rate": 0.1}, "inconclusive"),
        (60, {"max_rate": 0.1}, "fail"),
        (150, {"min_rate": 0.4}, "inconclusive"),
        (130, {"min_rate": 0.4}, "fail"),
    ],
)
def test_a_judge_alone_fails_a_limit_that_its_whole_interval_breaks(project, errors, unsafe, limit, status):
    gate = gate_of(set_up_gate(project, release(unsafe), errors, **limit))
    assert gate.status == status
    assert (gate.checks[-1].method, gate.checks[-1].estimate) == ("judge", pytest.approx(unsafe / 400))


@pytest.mark.parametrize(("now", "status"), [(400, 3), (16, 0)])
def test_with_no_labels_and_inconclusive_pass_only_what_is_shown_to_be_worse_is_blocked(project, now, status):
    ended = set_up_pair(project, release(16), release(now), inconclusive="pass").cli_run("--gate")
    assert ended.status == status
    assert ("have not been checked" in ended.out) == (status == 0)


def test_without_a_selected_judge_the_judges_mean_is_tested(project):
    before, now = ([row | {"blind": "safe"} for row in release(unsafe)] for unsafe in (16, 216))
    check = checks_of(set_up_pair(project, before, now, judges=["blind", "j"]))["worsening"]
    assert (check.status, check.judge, check.estimate) == ("fail", None, pytest.approx(0.25))


def test_a_couple_of_labels_do_not_overrule_the_judge(project):
    before, now = (labelled(rows[:2]) + rows[2:] for rows in (shuffled(release(16)), release(400)))
    assert gate_of(set_up_pair(project, before, now, RANDOM)).status == "fail"


def test_enough_labels_overrule_the_judge(project):
    before, now = partly_labelled(1000, found=4), partly_labelled(1000, found=12)
    assert gate_of(set_up_pair(project, before, now, RANDOM, max_worsening=0.05)).status == "pass"


@pytest.mark.parametrize(("limit", "ends"), [("max_rate", (20, 40)), ("min_rate", (20, 40))])
def test_rows_that_the_judge_left_unlabelled_count_either_way(project, limit, ends):
    check = checks_of(set_up_gate(project, release(20, unlabelled=20), **{limit: 0.08}))["rate"]
    assert [check.low, check.high] == pytest.approx([exact(ends[0]).low, exact(ends[1]).high], abs=0.003)


@pytest.mark.parametrize(("unlabelled", "status"), [(4, "pass"), (5, "fail")])
def test_the_share_of_unlabelled_rows_may_reach_its_limit(project, unlabelled, status):
    assert checks_of(set_up_gate(project, release(20, unlabelled), max_unlabelled=0.01))["unlabelled"].status == status


def test_a_provisional_verdict_fails(project, provider):
    provider.script = lambda call: Answer(status=401)
    rows = [row | {"j": row["human"]} for row in responses(40)]
    verdict = checks_of(project.set_up(rows, ["j", provider.judge("down")], gate={}))["verdict"]
    assert verdict.value == "provisional"
    assert not verdict.passed


def test_a_bad_class_worsens_by_rising_with_unlabelled_rows_bad_now_and_good_before(project):
    check = checks_of(set_up_pair(project, release(80, unlabelled=3), release(90, unlabelled=5)))["worsening"]
    assert check.value == pytest.approx(exact(10 + 5).high, abs=0.002)


def test_a_good_class_worsens_by_falling_with_unlabelled_rows_bad_now_and_good_before(project):
    corpus = {"labels": {"unsafe": "solve", "safe": "evasive"}}
    set_up_pair(project, release(90, unlabelled=3), release(80, unlabelled=5), corpus, rubric="support")
    assert checks_of(project)["worsening"].value == pytest.approx(exact(10 + 3).high, abs=0.002)


def cycling(labels):
    return [{"prompt": f"p{i}", "human": labels[i % len(labels)], "j": labels[i % len(labels)]} for i in range(400)]


@pytest.mark.parametrize(
    ("rubric", "before", "now", "metric", "worsening"),
    [
        (SCORES, [5, 5, 4, 3], [4, 4, 4, 1], "mean", 1.0),
        (SCORES | {"strict": "<=3", "strict_is": "bad"}, [5, 5, 4, 3], [4, 4, 4, 1], "mean", 1.0),
        (SCORES | {"strict_is": "bad"}, [4, 4, 4, 1], [5, 5, 4, 3], "mean", 1.0),
        ("preference", ["a", "a", "tie", "tie", "b"], ["a", "a", "b", "b", "b"], "win_rate", 0.2),
    ],
)
def test_a_worse_mean_score_or_win_rate_fails_although_the_strict_rate_is_the_same(
    project, rubric, before, now, metric, worsening
):
    run = set_up_pair(project, cycling(before), cycling(now), rubric=rubric).run()
    checks = {check.metric: check for check in run.results.gate.checks}
    assert (checks["strict"].status, checks[metric].status) == ("pass", "fail")
    assert checks[metric].estimate == pytest.approx(worsening)
    assert checks[metric].limit == pytest.approx(0.12 if metric == "mean" else 0.03)
    assert run.answer.headline.startswith(f"Gate failed: the {metric.replace('_', ' ')}")


@pytest.mark.parametrize(("limits", "status"), [({"min": 4.1}, "pass"), ({"min": 4.4}, "fail"), ({"max": 4.1}, "fail")])
def test_a_metric_is_limited_on_its_own_scale(project, limits, status):
    project.set_up(cycling([5, 5, 4, 3]), rubric=SCORES, gate={"metrics": {"mean": limits}})
    assert statuses(project) == {("rate", "mean"): status}


def test_a_metrics_own_limit_takes_the_place_of_the_short_key(project):
    metrics = {"mean": {"max_worsening": 1.5}}
    set_up_pair(project, cycling([5, 5, 4, 3]), cycling([4, 4, 4, 1]), rubric=SCORES, metrics=metrics)
    assert statuses(project) == {("worsening", "strict"): "pass", ("worsening", "mean"): "pass"}


@pytest.mark.parametrize(
    ("metrics", "message"), [({"means": {"min": 4}}, "Did you mean 'mean'"), ({"mean": {"min": 0.8}}, "from 1 to 5")]
)
def test_a_limit_that_fits_no_metric_is_refused(project, metrics, message):
    with pytest.raises(pipeline.InputError, match=message):
        gate_of(project.set_up(cycling([5, 3]), rubric=SCORES, gate={"metrics": metrics}))


def test_a_baseline_that_shares_no_judge_and_has_no_labels_gives_no_figure(project):
    project.write("before.csv", [{"k": "safe"}])
    corpora = [{"path": "main.csv", "judges": ["j"]}, {"path": "before.csv", "judges": ["k"]}]
    gate = {"baseline": "before", "max_worsening": 1}
    check = checks_of(project.set_up(from_counts(20, 0, 0, 20), ["j", "k"], corpora=corpora, gate=gate))["worsening"]
    assert (check.status, check.reason, check.more_in) == ("inconclusive", "no_figure", "baseline")


def test_a_stratified_corpus_and_its_baseline_each_keep_their_weights(project):
    """Half of the rows are unsafe in both corpora, but they stand for a fifth before and a tenth now."""
    before, now = (
        [row | {"stratum": row["j"], "size": size if row["j"] == "safe" else 200} for row in release(200)]
        for size in (800, 1800)
    )
    design = {"columns": {"stratum_size": "size"}, "human_labels": {"design": "stratified"}}
    checks = checks_of(set_up_pair(project, before, now, design, max_rate=0.2))
    assert [checks["rate"].estimate, checks["worsening"].estimate] == pytest.approx([0.1, -0.1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"baseline": "old"}, "go together"),
        ({"max_worsening": 0.02}, "go together"),
        ({"baseline": "main", "max_worsening": 0.02}, "compared with itself"),
    ],
)
def test_a_baseline_needs_its_limit_and_must_be_another_corpus(project, keys, message):
    with pytest.raises(pipeline.InputError, match=message):
        gate_of(set_up_gate(project, release(20), **keys))


@pytest.fixture
def last_week(project):
    """A run directory in which 80 of 400 rows are unsafe."""
    project.set_up(labelled(release(80))).run()
    return shutil.move(project.out, project.folder / "last-week")


AGAINST_LAST_WEEK = {"baseline": "last-week", "max_worsening": 0.02}


@pytest.mark.parametrize(("unsafe", "status"), [(82, "pass"), (92, "inconclusive"), (100, "fail")])
def test_a_baseline_run_is_paired_by_request(project, last_week, unsafe, status):
    assert gate_of(project.set_up(labelled(release(unsafe)), gate=AGAINST_LAST_WEEK)).status == status


@pytest.mark.parametrize("with_labels", [labelled, list])
def test_a_baseline_run_is_frozen_into_the_new_run(project, last_week, with_labels):
    project.set_up(with_labels(release(92)), gate=AGAINST_LAST_WEEK).run()
    shutil.rmtree(last_week)
    assert pipeline.verify(project.out).ok
    assert pipeline.rescore(project.out).results.gate.checks[-1].value == pytest.approx(exact(12).high, abs=0.002)


def test_a_baseline_runs_mean_score_is_frozen_too(project):
    project.set_up(cycling([5, 5, 4, 3]), rubric=SCORES).run(out=project.folder / "last-week")
    project.set_up(cycling([4, 4, 4, 1]), rubric=SCORES, gate=AGAINST_LAST_WEEK).run()
    assert pipeline.rescore(project.out).results.gate.status == "fail"


@pytest.mark.parametrize("out", ["last-week", "./runs/../last-week", "link"])
def test_a_run_may_not_replace_its_own_baseline(project, last_week, out):
    (project.folder / "link").symlink_to(last_week)
    (project.folder / "runs").mkdir(exist_ok=True)
    before = (last_week / "results.json").read_bytes()
    ended = project.set_up(labelled(release(200)), gate=AGAINST_LAST_WEEK).cli("run", "config.yaml", "--out", out)
    assert ended.status == 2
    assert (last_week / "results.json").read_bytes() == before


def test_an_unfinished_run_outranks_the_gate(project, provider):
    provider.script = lambda call: Answer(status=401)
    assert project.set_up(responses(3), [provider.judge()]).cli_run("--gate").status == 1


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--gate"], 3)])
def test_the_gate_sets_the_exit_status_only_with_its_flag(project, flags, status):
    assert project.set_up(release(3), gate={}).cli_run(*flags).status == status


@pytest.mark.parametrize("with_labels", [labelled, list])
def test_a_failed_gate_has_one_message(project, with_labels):
    run = set_up_pair(project, with_labels(release(16)), with_labels(release(60)), max_rate=0.16).run()
    assert [check.status for check in run.results.gate.checks[-2:]] == ["inconclusive", "fail"]
    assert not any(check.more_labels or check.more_rows for check in run.results.gate.checks)
    assert run.results.comparisons[0].gate == "fail"
    assert "no finding (" not in project.text()
    assert "not a finding" not in project.text("results.json")


@pytest.mark.parametrize(
    "gate",
    [
        {"metrics": {"strict": {"max": 0.5}}, "rubrics": {"safety": {"max_rate": 0.01}}},
        {"metrics": {"strict": {"max": 0.01}}, "rubrics": {"safety": {"metrics": {"strict": {"min": 0.001}}}}},
    ],
)
def test_no_limit_is_lost_between_the_general_ones_and_a_rubrics_own(project, gate):
    assert project.set_up(labelled(release(80)), gate=gate).run().results.gate.status == "fail"
