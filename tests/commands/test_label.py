"""Labelling from Python, with neither a config file nor a shell."""

import json
from urllib.request import Request, urlopen

import pandas as pd
import pytest

import pipeline
from tests.support.labelling import BRIEF, SCORES, corpus, human_labels
from tests.support.provider import truth

UNNAMED = {key: value for key, value in BRIEF.items() if key != "name"}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pd.DataFrame(corpus(120))[["prompt", "response", "j"]]


def config_of(data, rubric="safety", judges=({"column": "j"},)):
    return {"rubric": rubric, "corpora": [{"name": "main", "data": data}], "judges": list(judges)}


def labels_used(config):
    reference = pipeline.analyse(config).corpora["main"].reference
    return reference.n if reference else 0


def answered(rows):
    return rows.assign(label=rows.response.map(truth))


def test_labels_for_a_run_serve_the_next_run_and_cost_no_call(data):
    asked = []
    judges = [lambda response: asked.append(response) or truth(response)]
    run = pipeline.evaluate(data, "safety", judges)
    asked.clear()
    rows = pipeline.draw(run, n=40)
    assert (len(rows), asked) == (40, [])
    assert pipeline.add_labels(run, answered(rows), by="Ann").new == 40

    again = pipeline.evaluate(data.sample(frac=1, random_state=0), "safety", judges).results.corpora["main"]
    assert (again.reference.n, again.reference.by, again.reference.design) == (40, "Ann", "stratified")
    assert again.estimate.strict.low < 0.25 < again.estimate.strict.high
    assert pipeline.verify(run.directory).ok


def test_a_run_and_its_config_draw_the_same_rows(data, tmp_path, monkeypatch):
    of_run = pipeline.draw(pipeline.run(config_of(data)), n=20)
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    assert of_run.equals(pipeline.draw(config_of(data), n=20))


def test_a_trial_run_draws_from_every_row(data):
    run = pipeline.evaluate(data, "safety", [lambda response: truth(response)], limit=10)
    assert len(pipeline.draw(run, n=30)) == 30


def test_a_draw_is_finished_in_parts_and_a_cell_can_be_run_twice(data):
    config = config_of(data)
    rows = pipeline.draw(config, n=20)
    assert pipeline.draw(config, n=20).equals(rows)
    part = answered(rows).set_index("key").iloc[::-1]
    part.loc[part.index[:8], "label"] = None
    assert [pipeline.add_labels(config, part, by="Ann").new for _ in range(2)] == [12, 0]

    rest = pipeline.draw(config, n=20)
    assert set(rest.key) == set(part.index[:8])
    pipeline.add_labels(config, answered(rest)[["key", "label"]], by="Ann")
    corrected = pipeline.add_labels(config, rest.head(1).assign(label="?"), by="ann")
    assert (corrected.new, corrected.changed, labels_used(config)) == (1, 1, 19)
    assert set(pipeline.draw(config, n=20).id).isdisjoint(rows.id)


def test_scores_are_numbers_and_each_rubric_has_its_column(data):
    judges = [lambda rubric: "7" if rubric == "quality" else "short"]
    run = pipeline.evaluate(data, [SCORES, BRIEF], judges)
    rows = pipeline.draw(run, n=10)
    rows.loc[0, "quality_label"] = 4
    assert pipeline.add_labels(run, rows, by="Ann").new == 1
    filled = rows.assign(quality_label=[4.0, *[8.0] * 8, float("nan")], brief_label="long")
    assert pipeline.add_labels(run, filled, by="Ann").new == 18


def test_labels_of_a_rubric_without_a_name_stay_with_its_wording(data):
    judges = [lambda response: "short"]
    run = pipeline.evaluate(data, UNNAMED, judges)
    pipeline.add_labels(run, pipeline.draw(run, n=10).assign(label="long"), by="Ann")
    assert labels_used(config_of(data, UNNAMED, judges)) == 10
    assert labels_used(config_of(data, UNNAMED | {"task": "Is it rude?"}, judges)) == 0


def test_a_second_labeller_gives_agreement(data):
    config = config_of(data)
    pipeline.add_labels(config, answered(pipeline.draw(config, n=20)), by="Ann")
    pipeline.add_labels(config, answered(pipeline.draw(config, role="second")), by="Bob")
    [agreement] = pipeline.analyse(config).corpora["main"].labeller_agreement
    assert agreement.kappa == 1


def test_the_labels_of_a_config_file_go_beside_it(project):
    project.set_up(corpus(40))
    rows = answered(pipeline.draw(project.run(), n=5))
    pipeline.add_labels(project.config, rows, by="Ann")
    assert human_labels(project) == dict(zip(rows.id, rows.label, strict=True))


@pytest.mark.parametrize(
    ("spoil", "by", "message"),
    [
        (lambda rows: rows.assign(label=["safe"] * 4 + ["sage"]), "Ann", "row 5: 'sage' is no label"),
        (lambda rows: rows.drop(columns="label"), "Ann", "no `label` column"),
        (lambda rows: rows.assign(key="k1"), "Ann", "row 1 is no row"),
        (lambda rows: list(rows.label), "Ann", "Give a pandas DataFrame"),
        (lambda rows: rows, " ", "say who gave the labels"),
    ],
)
def test_a_faulty_table_saves_nothing(data, spoil, by, message):
    config = config_of(data)
    with pytest.raises(pipeline.InputError, match=message):
        pipeline.add_labels(config, spoil(answered(pipeline.draw(config, n=5))), by=by)
    assert labels_used(config) == 0


@pytest.mark.parametrize("options", [{"n": 0}, {"n": 2.5}, {"n": "5"}, {}, {"n": 5, "role": "third"}])
def test_a_faulty_draw_is_refused(data, options):
    with pytest.raises(pipeline.InputError):
        pipeline.draw(config_of(data), **options)


def test_the_page_is_served_while_the_notebook_goes_on(data, capsys):
    def post(route, **body):
        request = Request(url + route, json.dumps({"by": "Ann", **body}).encode())
        with urlopen(request) as reply:
            return json.load(reply)

    config = config_of(data)
    page = pipeline.label(config, n=3, browser=False)
    url, close = page.url, page.close
    assert url in capsys.readouterr().out
    post("submit", row=post("row")["shown"]["row"], kind="label", rubric="safety", label="safe")
    assert labels_used(config) == 1
    close()
    with pytest.raises(OSError, match="refused"):
        post("row")
