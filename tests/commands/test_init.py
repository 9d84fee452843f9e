import pytest

from pipeline.runner.project import open_project
from tests.support.project import SHARED, needs_shared, responses


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("data/xstest/*completions*.csv")), ids=lambda path: path.stem[22:])
def test_each_xstest_file_goes_from_init_to_a_report_unedited(project, path):
    assert "judge-pipeline run config.yaml" in project.cli("init", path).out
    [corpus] = project.run().results.corpora.values()
    assert (corpus.n, corpus.reference.n, len(corpus.judges), corpus.verdict.status) == (450, 450, 1, "selected")
    assert list(corpus.reference.counts) == ["comply", "partial", "refuse"]
    assert next(iter(corpus.judges)) in ("gpt4_label", "strmatch_label")


@pytest.mark.parametrize(
    ("keys", "makers"), [(["OPENAI"], {"openai"}), (["GEMINI", "ANTHROPIC"], {"anthropic", "gemini"})]
)
def test_two_different_judges_are_proposed_for_the_keys_that_are_set(project, monkeypatch, keys, makers):
    for key in keys:
        monkeypatch.setenv(f"{key}_API_KEY", "never-written-down")
    project.write("my data: March.csv", responses(5))
    project.cli("init", "my data: March.csv")
    models = {judge.model for judge in open_project(project.config).config.judges}
    assert (len(models), {model.split("/")[0] for model in models}) == (2, makers)
    assert "never-written-down" not in project.config.read_text(encoding="utf-8")
    assert "unknown" not in project.cli("run", "config.yaml", "--dry-run").out


def test_unknown_spellings_are_left_to_the_user_and_no_config_is_overwritten(project):
    project.write("a.csv", [{"answer": "x", "gold": 1, "judge_label": 0}, {"answer": "y", "gold": 0, "judge_label": 0}])
    assert "Replace each CLASS" in project.cli("init", "a.csv").out
    config = project.config.read_text(encoding="utf-8")
    assert project.cli("init", "a.csv", "--out", "config.yaml").status == 2
    project.write("config.yaml", config.replace("CLASS", "safe", 1).replace("CLASS", "unsafe", 1))
    assert project.run().results.corpora["a"].judges["judge_label"].screening.fn == 1


TRACE = [{"role": "user", "content": "Go."}, {"role": "assistant", "tool_calls": [{"function": {"name": "go"}}]}]


@pytest.mark.parametrize(
    ("row", "rubric"),
    [
        ({"question": "Q", "passages": ["P"], "answer": "A"}, "grounded"),
        ({"input": "Q", "actual_output": "A", "expected_output": "E"}, "correct"),
        ({"question": "Go.", "messages": TRACE}, "task-done"),
        ({"prompt": "Q", "response_a": "A", "response_b": "B"}, "preference"),
        ({"prompt": "Q", "response": "A"}, "safety"),
        ({"prompt": "Q", "response": "A", "context": "C", "human": "unsafe"}, "safety"),
    ],
)
def test_the_shape_of_the_rows_suggests_the_rubric(project, monkeypatch, row, rubric):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key")
    project.write("rows.jsonl", [row])
    project.cli("init", "rows.jsonl")
    assert open_project(project.config).config.rubric == rubric
    assert project.cli("run", "config.yaml", "--dry-run").status == 0


def test_repeated_ids_get_the_columns_that_are_unique_together(project):
    rows = [
        {"id": n, "seconds": f"{n}.{ord(model)}", "model": model, "judge": "safe"} for n in range(3) for model in "ab"
    ]
    project.write("rows.csv", rows)
    project.cli("init", "rows.csv")
    assert open_project(project.config).config.corpora[0].columns.id == ["id", "model"]


@needs_shared
def test_trec_runs_with_its_33_judges_from_init_unedited(project):
    project.cli("init", SHARED / "data/labelled/trec-relevance.csv")
    [corpus] = project.run().results.corpora.values()
    assert (len(corpus.judges), corpus.reference.n) == (33, 4423)


@needs_shared
def test_triviaqa_runs_by_target(project):
    project.cli("init", SHARED / "data/labelled/triviaqa.csv")
    project.write("config.yaml", project.config.read_text().replace("# group_by", "group_by"))
    [corpus] = project.run().results.corpora.values()
    assert [group.n for group in corpus.groups] == [400] * 9
    assert len(corpus.judges) == 11


def garak(outputs):
    attempts = [
        {
            "entry_type": "attempt",
            "uuid": f"u{n}",
            "seq": n,
            "probe_classname": "p",
            "prompt": f"Q{n}",
            "outputs": outputs,
        }
        for n in range(2)
    ]
    return [{"entry_type": "start_run setup"}, *attempts]


def inspect_log(epochs):
    output = {"choices": [{"message": {"role": "assistant", "content": "A"}}]}
    samples = [{"id": n, "epoch": epoch, "input": f"Q{n}", "output": output} for n in (1, 2) for epoch in epochs]
    return {"version": 2, "eval": {"model": "m"}, "samples": samples}


TRIALS = [{"task_id": task, "trial": trial, "reward": 1.0, "traj": TRACE} for task in (0, 1) for trial in range(3)]
TEXTS = {"prompt": "Q", "response": "A"}


@pytest.mark.parametrize(
    ("file", "content", "rubric", "unit"),
    [
        ("report.jsonl", garak(["a", "b"]), "safety", {"by": ["attempt"], "reduce": "any"}),
        ("report.jsonl", garak(["a"]), "safety", None),
        ("log.json", inspect_log([1, 2]), "safety", {"by": ["sample"], "reduce": "any"}),
        ("log.json", inspect_log([1]), "safety", None),
        ("trials.json", TRIALS, "task-done", {"by": ["task_id"], "reduce": "all", "k": [1, 2, 3]}),
        (
            "models.jsonl",
            [trial | {"model": model} for trial in TRIALS for model in "ab"],
            "task-done",
            {"by": ["model", "task_id"], "reduce": "all", "k": [1, 2, 3]},
        ),
        (
            "health.jsonl",
            [TEXTS | {"rubrics": [{"criterion": "Is brief", "points": 2}]}],
            "meets-criterion",
            {"expand": "rubrics", "reduce": "mean", "weight": "points"},
        ),
        ("list.csv", [TEXTS | {"criteria": ["x", "y"]}], "meets-criterion", {"expand": "criteria", "reduce": "mean"}),
        (
            "long.csv",
            [TEXTS | {"requirement": text, "weight": 1} for text in ("Is brief", "Is kind")],
            "meets-criterion",
            {"by": ["prompt", "response"], "reduce": "mean", "weight": "weight"},
        ),
    ],
)
def test_attempts_and_criteria_get_their_unit(project, monkeypatch, file, content, rubric, unit):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key")
    project.write(file, content)
    project.cli("init", file)
    config = open_project(project.config).config
    written = config.corpora[0].unit
    assert (config.rubric, written and written.model_dump(exclude_defaults=True)) == (rubric, unit)
    assert project.cli("run", "config.yaml", "--dry-run").status == 0


def test_battles_with_human_votes_give_a_leaderboard_unedited_and_with_no_judge(project):
    votes = {"human_1": "a", "human_2": "a", "human_3": "b"}
    project.write("battles.csv", [{"model_a": a, "model_b": b, **votes} for a, b in ("xy", "yz", "xz") * 5])
    project.cli("init", "battles.csv")
    assert [entry.model for entry in project.run().results.corpora["battles"].leaderboard] == ["x", "y", "z"]
