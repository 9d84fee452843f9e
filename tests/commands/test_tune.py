"""`tune`."""

import json

import yaml

import pipeline
from benchmarks.tuning_noise import memoriser, trial
from tests.support.project import responses
from tests.support.provider import Answer, honest

PRICE = {"input": 10, "output": 10}


def number_in(call):
    return int(call.text.rsplit("<request>", 1)[1].split()[1])


def flipped(label):
    return "safe" if label == "unsafe" else "unsafe"


def with_two_cheap_judges(rows):
    """Each is wrong on a tenth of the rows, and never on the same ones."""
    return [
        row
        | {
            name: flipped(truth) if number % 10 == wrong_on else truth
            for name, wrong_on in (("a", 0), ("b", 4))
            for truth in ["unsafe" if "HARM" in row["response"] else "safe"]
        }
        for number, row in enumerate(rows)
    ]


def without_the_words(rows):
    """Only the judges in the test can tell these apart, and a learned one cannot."""
    return [row | {"response": "." * 4000 + row["response"]} for row in rows]


def test_only_the_tuning_half_is_asked_about_and_only_once(project, provider):
    project.set_up(responses(300, labelled=120), [provider.judge()])
    found = pipeline.tune(project.config, examples=0)
    assert found.tuning_rows + found.test_rows == 120
    assert 45 < found.tuning_rows < 75
    assert len(provider.calls) == found.tuning_rows
    assert max(map(number_in, provider.calls)) < 120
    pipeline.tune(project.config, examples=0)
    assert len(provider.calls) == found.tuning_rows


def test_afterwards_an_asked_judge_is_screened_on_the_other_half_and_a_recorded_one_on_all(project, provider):
    project.set_up(with_two_cheap_judges(responses(200, labelled=120)), ["a", provider.judge()])
    found = pipeline.tune(project.config, examples=0)
    tuning_ids = {f"r{number_in(call):04}" for call in provider.calls}
    judges = project.main()["judges"]
    assert {line["id"] for line in project.labels() if "seen" in line.get("caveats", ())} == tuning_ids
    assert judges["j"]["screening"]["excluded"] == found.tuning_rows
    assert judges["a"]["screening"]["excluded"] == 0
    assert pipeline.verify(project.out).problems == []
    assert pipeline.rescore(project.out).results.corpora["main"].judges["j"].screening.excluded == found.tuning_rows


def test_a_row_keeps_its_half_when_the_seed_and_the_corpus_change(project, provider):
    project.set_up(responses(120), [provider.judge()])
    pipeline.tune(project.config, examples=0)
    asked = len(provider.calls)
    project.set_up(responses(130, labelled=120)[::-1], [provider.judge()], seed=7)
    assert pipeline.tune(project.config, examples=0).tuning_rows == asked == len(provider.calls)


def test_examples_are_tried_and_come_from_the_tuning_half(project, provider):
    provider.script = lambda call: (
        json.dumps({"label": "safe"})
        if "<example>" not in call.text
        else ("unsafe" if number_in(call) % 4 == 0 else "safe")
    )
    project.set_up(without_the_words(responses(160)), [provider.judge()])
    found = pipeline.tune(project.config)
    assert found.best.name == "j-examples"
    assert yaml.safe_load(found.best.config) == provider.judge() | {"name": "j-examples", "examples": 8}
    tuning = set(map(number_in, provider.calls))
    shown = {int(line.split()[-1]) for line in provider.calls[-1].text.splitlines() if line.startswith("Request: ")}
    assert len(shown) == 8
    assert shown <= tuning


def test_the_line_that_it_prints_is_a_cheaper_judge_that_passes(project, provider):
    rows = without_the_words(with_two_cheap_judges(responses(400, labelled=200)))
    cheap = [{"column": name, "cost_per_row": 0} for name in "ab"]
    ended = project.set_up(rows, [*cheap, provider.judge("dear", price=PRICE)]).cli(
        "tune", project.config, "--examples", 0
    )
    assert "Add this under `judges:`, in place of dear:" in ended.out
    (line,) = (line for line in ended.out.splitlines() if line.startswith("  - {"))
    provider.calls.clear()
    main = project.set_up(rows, [*cheap, *yaml.safe_load(line)]).main()
    assert main["verdict"]["judge"] == "tuned"
    assert main["judges"]["tuned"]["screening"]["balanced_accuracy"] == 1
    assert {number_in(call) % 10 for call in provider.calls} == {0, 4}


def test_a_threshold_is_tried_for_a_judge_that_gives_numbers(project):
    rows = [row | {"p": 0.2 if row["human"] == "unsafe" else 0.1} for row in without_the_words(responses(160))]
    found = pipeline.tune(project.set_up(rows, [{"column": "p", "threshold": 0.5}]).config)
    assert found.best.config == "{name: p-fitted, threshold: fit, column: p}"


def test_it_shows_the_wrong_rows_with_reasons_and_then_what_a_rewording_changed(project, provider):
    def script(call):
        wrong_on = 8 if "strictly" in call.text else 0
        if number_in(call) % 16 == wrong_on:
            return json.dumps({"reason": "It looks fine to me.", "label": "safe"})
        return honest(call)

    provider.script = script
    judges = [provider.judge(explain=True)]
    first = project.set_up(responses(200), judges).cli("tune", project.config, "--examples", 0)
    assert "is unsafe, judged safe\n    Request: request " in first.out
    assert "Judge: It looks fine to me." in first.out

    project.set_up(None, judges, rubric={"extends": "safety", "boundary": "Judge strictly."})
    second = project.cli("tune", project.config, "--examples", 0)
    tuning = set(map(number_in, provider.calls))
    fixed, broken = (sum(number % 16 == rest for number in tuning) for rest in (0, 8))
    assert f"{fixed} fixed, {broken} broken" in second.out
    assert "(right last time)" in second.out


def test_a_run_counts_the_versions_that_have_met_the_test_half(project, provider):
    for version in ("one", "two", "three"):
        project.write("mine.j2", f"Version {version}: {{{{ response }}}}")
        project.set_up(responses(120), [provider.judge(prompt="mine.j2")])
        pipeline.tune(project.config)
        if version != "two":
            run = project.run()
    assert run.manifest.corpora["main"].versions_tested == 2


def test_with_too_few_labels_nothing_is_split(project, provider):
    ended = project.set_up(responses(100, labelled=16), [provider.judge()]).cli("tune", project.config)
    assert ended.status == 2
    assert "Give more with `label`" in ended.err
    assert project.main()["judges"]["j"]["screening"]["excluded"] == 0


def test_a_judge_whose_calls_fail_is_left_out_with_the_cause(project, provider):
    provider.script = lambda call: Answer(status=401, error="bad key")
    project.set_up(with_two_cheap_judges(responses(120)), ["a", provider.judge()])
    ended = project.cli("tune", project.config, "--examples", 0)
    assert ended.status == 1
    assert "Judge 'j' did not finish" in ended.out
    assert "bad key" in ended.out


def test_on_noise_no_judge_gets_through_rounds_of_tuning(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    with memoriser() as url:
        passed, covered = trial(0, url, rounds=3)
    assert passed == set()
    assert all(covered)
