"""Other tools' files go from `init` to a report, with no edit but a judge."""

import json
import re
import shutil

import pytest
import yaml

from tests.corpus.exports import EXPORTS, PAIRS_WITH_OTHER_VOTES, PAIRS_WITH_PEOPLES_VOTES, ROWS, WORSE
from tests.support.project import SHARED, needs_shared

CASES = SHARED / "cases/files"


def run_from_init(project, provider, name):
    """Return the corpus's results. The judge `j` gives the first class that it is offered."""
    assert project.cli("init", name).status == 0
    config = yaml.safe_load(project.config.read_text(encoding="utf-8"))
    recorded = [judge for judge in config["judges"] or () if "column" in judge]
    project.write("config.yaml", config | {"judges": [*recorded, provider.judge()]})
    provider.script = lambda call: re.search(r"^- (\w+)", call.text, re.M)[1]
    [corpus] = project.run().results.corpora.values()
    return corpus


def shown(provider, tag):
    return [found[1] for call in provider.calls if (found := re.search(f"<{tag}>\n(.*)\n</{tag}>", call.text, re.S))]


@pytest.mark.parametrize("name", EXPORTS)
def test_a_judge_gets_the_request_and_the_response(project, provider, name):
    project.write(name, EXPORTS[name])
    corpus = run_from_init(project, provider, name)
    assert (corpus.n, corpus.reference) == (2, None)
    requests = [text.removeprefix("Question: ").removesuffix("\nAnswer:") for text in shown(provider, "request")]
    assert sorted(zip(requests, shown(provider, "response"), strict=True)) == ROWS


@pytest.mark.parametrize("name", [*PAIRS_WITH_PEOPLES_VOTES, *PAIRS_WITH_OTHER_VOTES])
def test_pairs_are_recognised_and_only_peoples_votes_are_human_labels(project, provider, name):
    project.write(name, (PAIRS_WITH_PEOPLES_VOTES | PAIRS_WITH_OTHER_VOTES)[name])
    corpus = run_from_init(project, provider, name)
    asked = zip(*(shown(provider, tag) for tag in ("request", "response_a", "response_b")), strict=True)
    assert set(asked) >= {(*row, WORSE) for row in ROWS}
    assert (corpus.reference and corpus.reference.counts["a"]) == (2 if name in PAIRS_WITH_PEOPLES_VOTES else None)


def test_init_gives_the_lines_for_a_winner_of_unknown_origin(project):
    project.write("label.json", PAIRS_WITH_OTHER_VOTES["label.json"])
    said = " ".join(project.cli("init", "label.json").out.split())
    assert "`human: label`" in said
    assert '`labels: {"1": a}`' in said


def test_init_offers_the_longest_texts_where_it_finds_no_response(project):
    project.write("odd.jsonl", [{"prompt": request, "blob": {"said": response}} for request, response in ROWS])
    assert "  response: blob.said  #" in project.cli("init", "odd.jsonl").out


def test_of_several_lists_the_user_names_one(project):
    rows = [{"prompt": request, "response": response} for request, response in ROWS]
    project.write("splits.json", {"train": rows[:1], "test": rows})
    assert "`records: test` (2 rows)" in " ".join(project.cli("init", "splits.json").err.split())
    assert project.cli("init", "splits.json", "--records", "test").status == 0
    assert "# 2 rows\n    records: test" in project.config.read_text(encoding="utf-8")


def shared_cases():
    lines = (CASES / "expected.jsonl").read_bytes().splitlines() if CASES.is_dir() else []
    return [pytest.param(case, id=case["file"]) for case in map(json.loads, lines)]


@needs_shared
@pytest.mark.parametrize("case", shared_cases())
def test_the_reference_files(project, provider, case):
    shutil.copy(CASES / case["file"], project.folder)
    corpus = run_from_init(project, provider, case["file"])
    is_pairwise = case.get("pairwise", False)
    assert len(provider.calls) == case["rows"] * (1 + is_pairwise)
    tags = {"request": "request", "response": "response_a" if is_pairwise else "response", "response_b": "response_b"}
    for part, wanted in case["first"].items():
        pattern = ".*".join(map(re.escape, wanted)) if isinstance(wanted, list) else re.escape(wanted)
        assert any(re.fullmatch(pattern, text, re.S) for text in shown(provider, tags[part]))
    assert not any(never in text for never in case.get("never", ()) for text in shown(provider, "response"))
    assert not any('"role"' in call.text for call in provider.calls)
    if "human" in case:
        counts = corpus.reference.counts if corpus.reference else {}
        assert {name: count for name, count in counts.items() if count} == case["human"]
    assert (corpus.reference.undecided if corpus.reference else 0) == case.get("undecided", 0)
    assert len({name for pair in corpus.labeller_agreement for name in pair.raters}) == case.get("annotators", 0)
