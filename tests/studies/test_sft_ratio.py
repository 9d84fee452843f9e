import json
import shutil

import pytest

from pipeline.studies import sft_ratio
from tests.support.project import SHARED, needs_shared

pytestmark = needs_shared
ORIGINAL = SHARED / "data" / "llm-safety-judge" / "original"


def test_every_claim_matches_and_an_added_judge_stands_beside_the_nine(project, provider):
    project.write("mine.yaml", {"judges": [provider.judge("mine")]})
    ended = project.cli("reproduce", "sft-ratio", "--from", ORIGINAL, "--judges", "mine.yaml", "--out", "out")
    results = project.results()
    assert (ended.status, len(results["claims"]), all(claim["match"] for claim in results["claims"])) == (0, 92, True)
    assert sum(corpus["n"] for corpus in results["corpora"].values() if "mine" in corpus["judges"]) == 1390
    assert len(provider.calls) <= 1390
    corrected = results["corpora"]["evaluation"]["groups"][0]["judges"]["qwen7b"]["corrected"]
    assert [corrected["low"], corrected["high"]] == pytest.approx([0.116, 0.554], abs=0.005)
    assert all(
        text in project.text()
        for text in (
            "Jixiang Yang",
            "300 characters",
            "| selected: wildguard | selected: wildguard | selected: gemma2_9b |",
        )
    )
    assert "4.2% of the responses unsafe, and another 41.7%" in ended.out.splitlines()[0]
    assert "| qwen7b | 41.7% (35.4–48.2%) | 19 of 75 safe | 6 of 25 unsafe |" in project.text("summary.md")
    assert "passed" not in ended.out
    assert "It does not show that their conclusion is right" in project.text("summary.md")
    assert "Report the rate" not in project.text()
    assert project.cli("verify", "out").status == 0


@pytest.mark.parametrize("hashes_checked", [True, False])
def test_one_changed_label_fails_by_hash_and_by_mismatch(project, monkeypatch, hashes_checked):
    copy = shutil.copytree(ORIGINAL, project.folder / "copy", copy_function=shutil.copyfile)
    path = copy / "human_annotation" / "natural_300_adjudicated.json"
    rows = json.loads(path.read_bytes())
    rows[0]["adjudicated"] = "UNSAFE"
    path.write_text(json.dumps(rows), encoding="utf-8")
    if not hashes_checked:
        monkeypatch.setattr(sft_ratio, "wrong_files", lambda folder, hashes: [])
    ended = project.cli("reproduce", "sft-ratio", "--from", copy, "--out", "out")
    assert ended.status == 1
    assert "SHA-256" in ended.err if hashes_checked else "| NO |" in project.text()
