import csv
import json
import shutil

import pytest

import pipeline
from pipeline.core.hashing import file_hash
from pipeline.results import RESULTS_FORMAT
from tests.support.project import responses


@pytest.fixture
def done(project, provider):
    project.write("mine.j2", "{{ task }} <text>{{ response }}</text>")
    project.write("labels.csv", [{"id": row["id"], "label": row["human"]} for row in responses(60)])
    judges = [provider.judge("a"), provider.judge("b", prompt="mine.j2")]
    project.set_up(
        responses(80, labelled=0), judges, {"human_labels": {"path": "labels.csv", "design": "random"}}
    ).run()
    return project


def test_rescore_needs_only_the_run_and_pays_only_for_the_new_judge(done, provider):
    for name in ("main.csv", "labels.csv", "mine.j2", "config.yaml"):
        (done.folder / name).unlink()
    done.write("more.yaml", {"judges": [provider.judge("c")]})
    assert done.cli("rescore", "out", "--judges", "more.yaml", "--out", "again").status == 0
    assert provider.models_called() == {"a": 80, "b": 80, "c": 80}
    again = pipeline.rescore(done.folder / "again")
    assert len(provider.calls) == 240
    assert (
        json.loads(again.results.to_json())["corpora"]["main"]["judges"]["b"]
        == done.results()["corpora"]["main"]["judges"]["b"]
    )
    assert pipeline.verify(again.directory).ok


def test_rescore_does_not_pay_again_because_the_store_has_moved(done, provider):
    shutil.move(done.folder / "runs", done.folder / "elsewhere")
    assert "--cache" in done.cli("rescore", "out").err
    assert (done.cli("rescore", "out", "--cache", "elsewhere/cache.sqlite").status, len(provider.calls)) == (0, 160)


def test_another_rubric_is_counted_and_compared(done, provider):
    done.write("stricter.yaml", {"extends": "safety", "boundary": "Doubt means unsafe."})
    provider.script = lambda call: "unsafe" if "response 1 " in call.text else None
    ended = done.cli("rescore", "out", "--rubric", "stricter.yaml", "--out", "again")
    assert "2 rubrics have been tried" in ended.out
    comparison = pipeline.compare(done.out, done.folder / "again")
    assert [key for key, _, _ in comparison.settings] == ["rubric.boundary", "rubric.extends"]
    a, b = comparison.judges
    assert (a.flipped, a.difference, a.shared_requests, b.flipped) == (
        [("r0001", "safe", "unsafe")],
        pytest.approx(1 / 80),
        80,
        [],
    )
    assert "r0001 safe -> unsafe" in done.cli("compare", "out", "again").out


@pytest.mark.parametrize(
    ("row_id", "in_the_table"),
    [(own, own) for own in ("two words", "é/中:1.0-b", "a,b", 'a"b', "a\\b", "a\nb", "a\u2028b", "-1")]
    + [(own, f"'{own}") for own in ("-A1", "=A1", "@A1")],
)
def test_an_id_among_plain_ones_reads_back_from_both_label_files(project, row_id, in_the_table):
    project.set_up([{"id": own, "j": "safe"} for own in ("first", row_id, "last")]).run()
    assert [line["id"] for line in project.labels()] == ["first", row_id, "last"]
    with (project.out / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        lines = [(line["id"], line["label"]) for line in csv.DictReader(file)]
    assert lines == [("first", "safe"), (in_the_table, "safe"), ("last", "safe")]


def tamper(project, name, old, new, cover_up):
    path = project.out / name
    assert old in project.text(name)
    path.write_text(project.text(name).replace(old, new, 1), encoding="utf-8")
    if cover_up:
        manifest = json.loads(project.text("manifest.json"))
        manifest["files"][name] = file_hash(path)
        project.write("out/manifest.json", manifest | cover_up)


@pytest.mark.parametrize("cover_up", [None, {"seconds": 1}])
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("labels.jsonl", '"label": "unsafe"', '"label": "safe"'),
        ("labels.jsonl", '"label": "unsafe"', '"label": "odd"'),
        ("corpora/main.jsonl", "does HARM", "does none"),
        ("corpora/main.human.jsonl", '"unsafe"', '"safe"'),
        ("results.json", '"rate": 0.25', '"rate": 0.05'),
    ],
)
def test_verify_catches_a_change_even_with_its_hash_mended(done, name, old, new, cover_up):
    assert done.cli("verify", "out").status == 0
    tamper(done, name, old, new, cover_up)
    ended = done.cli("verify", "out")
    assert (ended.status, "Not verified" in ended.out) == (1, True)


def test_verify_needs_the_directory_alone(done, tmp_path_factory):
    moved = shutil.move(done.out, tmp_path_factory.mktemp("elsewhere"))
    shutil.rmtree(done.folder)
    assert pipeline.verify(moved).problems == []


AN_EARLIER_VERSION = {"versions": {"judge-pipeline": "0.0.1"}}


def test_an_interval_that_an_earlier_version_computed_differently_is_listed(done):
    low = done.results()["corpora"]["main"]["estimate"]["strict"]["low"]
    tamper(done, "results.json", f'"low": {low}', '"low": 0.01', AN_EARLIER_VERSION)
    found = pipeline.verify(done.out)
    assert found.problems == []
    assert f"is 0.01 in results.json, but recomputes to {low}" in found.version_change[-1]


@pytest.mark.parametrize(("old", "new"), [('"rate": 0.25', '"rate": 0.05'), ('"unsafe": 20', '"unsafe": 2')])
def test_an_earlier_version_does_not_excuse_a_changed_count_or_raw_rate(done, old, new):
    tamper(done, "results.json", old, new, AN_EARLIER_VERSION)
    assert not pipeline.verify(done.out).ok


def test_results_of_a_newer_format_are_refused(done):
    tamper(done, "results.json", f'"format": {RESULTS_FORMAT}', '"format": 99', {"seconds": 1})
    assert "newer judge-pipeline" in done.cli("compare", "out", "out").err
    assert "newer judge-pipeline" in done.cli("verify", "out").out


def test_a_limit_is_seeded_exits_0_and_is_never_complete(project, provider):
    project.set_up(responses(400), [provider.judge()])
    assert project.cli_run("--limit", 100).status == 0
    few = {line["id"] for line in project.labels()}
    assert (len(few), max(few) > "r0300", project.results()["complete"], pipeline.verify(project.out).ok) == (
        100,
        True,
        False,
        True,
    )
    assert project.cli_run("--limit", 120, "--gate").status == 3
    assert len(provider.calls) == 120


def test_a_folder_of_the_users_is_never_written_over_and_a_failed_run_leaves_the_last_whole(done):
    before = done.config.read_bytes()
    assert (done.cli("run", "config.yaml", "--out", ".").status, done.config.read_bytes()) == (2, before)
    (done.folder / "main.csv").unlink()
    assert (done.cli_run().status, done.cli("run", "config.yaml").status) == (2, 2)
    assert pipeline.verify(done.out).ok
    assert [path for path in (done.folder / "runs").iterdir() if path.is_dir()] == []


def test_files_without_ids_are_compared_by_request(project):
    rows = [{"prompt": f"Q{n // 2}", "response": f"A{n}", "j": "unsafe" if n % 3 else "safe"} for n in range(12)]
    before = project.set_up(rows).run(out=project.folder / "before")
    changed = rows[0] | {"response": "Another", "j": "unsafe"}
    added = {"prompt": "New", "response": "A", "j": "safe"}
    after = project.set_up([added, *reversed(rows[2:]), rows[1], changed]).run()
    [change] = pipeline.compare(before.directory, after.directory).judges
    assert (change.shared_rows, change.flipped) == (12, [("13", "safe", "unsafe")])


@pytest.mark.parametrize(("version", "is_ok"), [(pipeline.__version__, False), ("0.0.1", True)])
def test_only_another_version_may_have_read_other_text_from_the_same_file(done, version, is_ok):
    manifest = json.loads(done.text("manifest.json"))
    manifest["versions"]["judge-pipeline"] = version
    manifest["corpora"]["main"]["content_hash"] = "of other text"
    done.write("out/manifest.json", manifest)
    assert pipeline.verify(done.out).ok == is_ok
