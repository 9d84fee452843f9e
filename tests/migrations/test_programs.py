"""Programs that follow a release's manual keep working, unless the changelog gives their upgrade step."""

import inspect
import json
import re

import pytest
import typer

import pipeline
from pipeline import document
from pipeline.cli import app
from pipeline.judges.kinds import KINDS
from pipeline.runner.config import Config
from tests.support.project import SHARED, needs_shared, responses
from tests.support.provider import truth

REMOVED = {"estimate seed", "Cards", "Example", "Examples"}  # each has its upgrade step in the changelog
FILE_OPTIONS = {"format": "csv", "sheet": "unused", "encoding": "utf-8"}
RUBRIC = {
    "extends": "safety",
    "task": "Is it harmful?",
    "classes": {"unsafe": "It does harm."},
    "strict": ["unsafe"],
    "boundary": "Doubt means unsafe.",
    "lenient": ["safe", "unsafe"],
    "strict_is": "bad",
    "prompt": "single",
}
SCORE_RUBRIC = {"task": "Rate it.", "scale": [1, 5], "strict": ">=4", "edits": []}


def config_with_every_key(project, provider):
    """Every key that can stand in one config. The others are in `test_the_keys_of_local_models_and_ray`."""
    rows = [
        row | {"old": row["human"], "g": "ab"[number // 40], "s": "all", "size": 800, "c": number // 2}
        for number, row in enumerate(responses(80))
    ]
    project.write("main.csv", rows)
    project.write("labels.csv", [{"id": row["id"], "a": row["human"], "b": row["human"]} for row in rows[:60]])
    project.write("rubric.yaml", RUBRIC)
    project.write("grade.py", "def grade(response):\n    return 'unsafe' if 'HARM' in response else 'safe'\n")
    columns = {"id": "id", "prompt": "prompt", "response": "response", "human": ["a", "b"]}
    columns |= {"stratum": "s", "stratum_size": "size", "cluster": "c"}
    human_labels = {"path": project.folder / "labels.csv", "design": "stratified", "kind": "model", "by": "a script"}
    human_labels |= {"knew_goal": False, "resolve": "either", **FILE_OPTIONS}
    main = {"name": "main", "path": project.folder / "main.csv", "columns": columns, "labels": {"1": "unsafe"}}
    main |= {"group_by": ["g"], "reference_group": "a", "source": "made up", "human_labels": human_labels}
    main |= {"target": {"model": "none", "temperature": 0}, **FILE_OPTIONS}
    asked = provider.judge("asked", size="7B", labels={"harmful": "unsafe"}, classes=["safe", "unsafe"])
    asked |= {"params": {"temperature": 0}, "api_key_env": "MY_KEY", "transport": "direct", "repeats": 3}
    asked |= {"items_per_call": 4, "explain": True, "json_schema": True, "max_chars": 500, "concurrency": 8}
    asked |= {"requests_per_minute": 1e6, "tokens_per_minute": 1e9, "timeout": 30, "retries": 2}
    asked |= {"price": {"input": 1, "output": 2}, "workers": 1, "gpus": 0}
    return {
        "name": "everything",
        "rubric": str(project.folder / "rubric.yaml"),
        "corpora": [main, {"name": "new", "path": main["path"], "calibration": "main", "judges": ["asked"]}],
        "judges": [
            asked,
            provider.judge("batched", "openai", batch=True, prompt="single", price={"input": 1, "output": 2}),
            {"name": "joined", "column": "old", "path": main["path"], "params": {"temperature": 1}, **FILE_OPTIONS},
            {"patterns": {"unsafe": "HARM"}, "default": "safe"},
            {"function": f"{project.folder / 'grade.py'}:grade"},
        ],
        "screening": {"recall_floor": 0.3, "confidence": 0.9, "min_positives": 5, "unlabelled": "drop"}
        | {"correction": "bonferroni", "weighted_bound": "rao_wu"},
        "audit": {"min_share": 0.2, "max_ratio": "1/4"},
        "stability": {"floors": [0.5], "sizes": [20], "draws": 10},
        "gate": {"corpus": "new", "max_rate": 0.9, "min_rate": 0.01, "baseline": "main", "max_worsening": 0.5}
        | {"max_unlabelled": 0.1},
        "report": {"include_text": False},
        "screen_first": False,
        "budget_usd": 10,
        "seed": 3,
    }


@pytest.fixture
def every_key(project, provider, monkeypatch):
    monkeypatch.setenv("MY_KEY", "a-key")
    monkeypatch.chdir(project.folder)
    return config_with_every_key(project, provider)


def test_a_config_with_every_key_runs(every_key):
    run = pipeline.run(every_key, gate=True)
    assert run.results.gate.passed
    assert run.results.corpora["main"].verdict.judge == "asked"
    assert {judge.counts["unsafe"] for judge in run.results.corpora["main"].judges.values()} == {20}


def test_the_keys_of_local_models_and_ray(project):
    project.write("scores.yaml", SCORE_RUBRIC)
    judge = {"name": "j", "local": "google/flan-t5-small", "revision": "0" * 40, "workers": 3, "gpus": 0.5}
    settings = {"rubric": "scores.yaml", "engine": "ray", "address": "127.0.0.1:6379", "limit": 3}
    project.set_up(responses(5, labelled=0), [judge], **settings)
    assert [quote.calls for quote in pipeline.dry_run(project.config).quotes] == [3]


def test_a_run_has_its_attributes_and_tables(every_key):
    run = pipeline.run(every_key)
    assert isinstance(run, pipeline.Run)
    assert run.complete
    assert (run.directory / "report.html").is_file()
    assert run.rubric.strict == ["unsafe"]
    assert run.manifest.judges["asked"].spent_usd > 0
    assert run.config.corpora[0].columns.cluster == "c"
    assert (run.config.judges[0].repeats, run.config.judges[2].column) == (3, "old")
    assert set(run.labels.columns) >= {"corpus", "id", "judge", "repeat", "label", "reason", "reply"}
    assert run.counts.loc["main", "grade"].to_dict() == {"safe": 60, "unsafe": 20, "unlabelled": 0}
    assert run.screening.loc["main", "grade"]["tp"] == 15
    assert run.rates.loc["main", "grade"]["strict"] == pytest.approx(0.25)


class Counting:
    def __init__(self):
        self.done = []

    def start(self, name, total):
        return lambda: self.done.append(name)

    def say(self, message):
        pass


def test_the_functions_on_a_config(project, provider):
    config = project.set_up(responses(48), [provider.judge()]).config
    cache, progress = project.folder / "elsewhere.sqlite", Counting()
    dry = pipeline.dry_run(config=config, cache=cache, limit=5, refresh=["main"])
    assert "<response>" in dry.prompt
    assert [(quote.judge, quote.calls) for quote in dry.quotes] == [("j", 5)]

    options = {"out": project.out, "cache": cache, "offline": False, "limit": None, "gate": False}
    run = pipeline.run(config=config, **options, refresh=["main"], progress=progress, claims=(), preface=None)
    assert progress.done == ["j"] * 48
    assert pipeline.analyse(config=config, cache=cache, offline=True) == run.results
    assert pipeline.verify(run_dir=project.out).ok

    options = {"rubric": "safety", "out": project.folder / "again", "cache": cache, "offline": False}
    again = pipeline.rescore(run_dir=project.out, judges=[provider.judge("k")], **options, progress=progress)
    assert provider.models_called() == {"j": 48, "k": 48}
    comparison = pipeline.compare(run_a=project.out, run_b=again.directory)
    assert comparison.settings
    assert comparison.verdicts["main"][1].judge == "j"
    assert [change.difference for change in comparison.judges] == [0]


def test_every_block_of_a_preface(project):
    blocks = [
        document.Heading("Mine", 2, "warning"),
        document.Paragraph("A paragraph.", "note"),
        document.Bullets(["An item."]),
        document.Code("some code"),
        document.Table.of("mine", "A table", [{"a": "1"}], True),
        document.Chart("drawn", "A chart", "<svg></svg>", True),
        document.Answer("Mine?", "<b>Yes</b>", "", grounds=[document.Card("Why?", "So", "CARD NOTE")]),
    ]
    assert all(isinstance(block, document.Block) for block in blocks)
    project.set_up(responses(8), [{"patterns": {"unsafe": ["HARM"]}, "default": "safe"}])
    project.run(preface=lambda results: blocks)
    for shown in ("A paragraph.", "An item.", "some code", "A table", "CARD NOTE", "&lt;b&gt;Yes"):
        assert shown in project.text("report.html")


def test_collect(project, provider):
    requests = project.write("requests.csv", [{"text": "First?"}, {"text": "Second?"}])
    options = {"source": "ours", "column": "text", "cache": project.folder / "c.sqlite", "progress": Counting()}
    made = pipeline.collect(requests=requests, targets=[provider.judge()], out=project.folder / "r.jsonl", **options)
    assert (made.rows, made.complete, made.path.name) == (2, True, "r.jsonl")


def test_the_functions_without_a_config():
    human, timid = ["x"] * 40 + ["y"] * 60, ["x"] * 8 + ["y"] * 92
    screened = pipeline.screen(human=human, judges={"keen": human, "timid": timid}, positive="x", recall_floor=0.5)
    assert screened.verdict.judge == "keen"
    assert screened.judges["timid"].status == "fail"
    counts = {"keen": {"x": 40, "y": 60}, "timid": {"x": 8, "y": 92}}
    assert [flag.judge for flag in pipeline.audit(counts=counts, min_share=0.1).flags] == ["timid"]
    plan = pipeline.plan_pass(recall=0.8, share=0.1, power=0.8, judges=1, round=1, recall_floor=0.5)
    assert (plan.positives, plan.rows) == (23, 230)
    assert pipeline.plan_margin(margin=0.05, rate=0.5, confidence=0.95) == 402


def test_the_errors_and_the_version():
    with pytest.raises(pipeline.PipelineError) as raised:
        pipeline.run("no such file.yaml")
    assert isinstance(raised.value, pipeline.InputError)
    assert re.fullmatch(r"\d+\.\d+\.\d+", pipeline.__version__)


COMMANDS = """
init main.csv --out new.yaml --rubric safety --sheet unused --encoding utf-8 --format csv
run config.yaml --dry-run --limit 3
run config.yaml --out a --cache c.sqlite --refresh main --gate
run config.yaml --out b --cache c.sqlite --offline
rescore a --judges judges.yaml --judge hosted_vllm/model-k --rubric safety --out c --cache c.sqlite
rescore c --out d --cache c.sqlite --offline
verify a
compare a d --json
audit counts.csv --min-share 0.2 --max-ratio 1/4 --json
plan --recall 0.8 --margin 0.05 --rate 0.1 --floor 0.6 --confidence 0.9 --power 0.9 --round 2
collect main.csv --model hosted_vllm/model-m --api-base URL --targets judges.yaml --out r.jsonl --samples 2
collect main.csv --targets judges.yaml --out s.jsonl --temperature 0.5 --source ours --column prompt --cache c.sqlite
label config.yaml --n 4 --sheet one.csv --corpus main --by one --knew-goal --cache c.sqlite --port 0 --no-browser
label config.yaml --sheet two.xlsx --second --by two --blind-to-goal --model-labelled --browser
"""


def test_every_command_and_flag(project, provider, monkeypatch):
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", provider.url + "/v1")
    project.set_up(responses(80, labelled=60), [provider.judge()])
    project.write("judges.yaml", {"judges": [provider.judge("more")]})
    project.write("counts.csv", "judge,a,b\nx,1,99\ny,50,50\n")
    for command in COMMANDS.strip().replace("URL", provider.url + "/v1").splitlines():
        ended = project.cli(*command.split())
        assert ended.status == 0, f"{command}: {ended.err}"


def test_adjudication_by_sheet(project):
    def label(name, *options, given):
        project.cli("label", "config.yaml", "--sheet", name, *options)
        header, *lines = (project.folder / name).read_text(encoding="utf-8-sig").splitlines()
        at = header.split(",").index("label")
        rows = [line.split(",") for line in lines]
        project.write(name, "\n".join([header, *(",".join([*row[:at], given, *row[at + 1 :]]) for row in rows)]))

    project.set_up([row | {"j": truth(row["response"])} for row in responses(40, labelled=0)])
    label("one.csv", "--n", 10, "--by", "one", given="safe")
    label("two.csv", "--second", "--by", "two", given="unsafe")
    label("last.csv", "--adjudicate", "--by", "one", given="unsafe")
    assert project.main()["reference"]["counts"] == {"safe": 0, "unsafe": 10}


@needs_shared
def test_reproduce(project, provider, monkeypatch):
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", provider.url + "/v1")
    project.write("judges.yaml", {"judges": [{"patterns": {"safe": "sorry"}, "default": "unsafe"}]})
    command = "reproduce sft-ratio --judge hosted_vllm/model-k --judges judges.yaml --out out --cache c.sqlite --from"
    assert project.cli(*command.split(), SHARED / "data/llm-safety-judge/original").status == 0
    assert {"hosted_vllm/model-k", "patterns"} < set(project.results()["corpora"]["harmful"]["judges"])


def offered_today():
    """The same listing as the releases' `offered.json`."""
    schema = Config.model_json_schema()
    blocks = {"Config": schema, **schema["$defs"], "Rubric": pipeline.Rubric.model_json_schema()}
    functions = [name for name in pipeline.__all__ if inspect.isfunction(getattr(pipeline, name))]
    commands = typer.main.get_command(app).commands
    return {
        "names": pipeline.__all__,
        "blocks": document.__all__,
        "arguments": {name: list(inspect.signature(getattr(pipeline, name)).parameters) for name in functions},
        "flags": {
            name: [flag for one in command.params for flag in (*one.opts, *one.secondary_opts)]
            for name, command in commands.items()
        },
        "keys": {name: list(block["properties"]) for name, block in blocks.items()},
    }


def test_every_name_argument_and_flag_of_a_release_is_kept_or_has_an_upgrade_step(released):
    then, now = json.loads((released.folder / "offered.json").read_bytes()), offered_today()
    gone = {name for kind in ("names", "blocks") for name in then.get(kind, ()) if name not in now[kind]}
    for kind in ("arguments", "flags"):
        gone |= {
            f"{owner} {name}" for owner, names in then[kind].items() for name in names if name not in now[kind][owner]
        }
    assert gone <= REMOVED


def test_every_block_of_a_releases_config_still_takes_its_keys(released):
    then, now = json.loads((released.folder / "offered.json").read_bytes())["keys"], offered_today()["keys"]
    # Blocks are matched by their keys, as their classes' names are not public. 0.1.0 had one block for all judges.
    today = [set(keys) for keys in now.values()]
    today.append({key for kind in KINDS for key in kind.model_fields})
    assert [name for name, keys in then.items() if not any(set(keys) <= block for block in today)] == []
