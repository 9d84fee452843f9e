import pytest

from pipeline.runner.config import load_config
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
    models = {judge.model for judge in load_config(project.config).judges}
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
    assert load_config(project.config).rubric == rubric
    assert project.cli("run", "config.yaml", "--dry-run").status == 0


def test_repeated_ids_get_the_columns_that_are_unique_together(project):
    rows = [
        {"id": n, "seconds": f"{n}.{ord(model)}", "model": model, "judge": "safe"} for n in range(3) for model in "ab"
    ]
    project.write("rows.csv", rows)
    project.cli("init", "rows.csv")
    assert load_config(project.config).corpora[0].columns.id == ["id", "model"]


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
