"""The record's files: merging them, and what crashes and editors do to them."""

import errno
import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.human.record import Annotation, Record, TuningSplit
from pipeline.human.row_keys import pack_frame, unpack_frame
from pipeline.runner.finished import read_run
from pipeline.runner.project import open_project
from pipeline.runner.tasks import prepare_inputs
from tests.support.labelling import corpus, fill, hand_out, human_labels, label
from tests.support.provider import truth


@pytest.fixture
def log(project):
    """Ann's file, with ten labels."""
    fill(project.set_up(corpus(60)), "ann.csv", "--n", 10, "--by", "Ann")
    human_labels(project)
    (project.folder / "ann.csv").unlink()
    return project.folder / "human-labels" / "by-ann.jsonl"


@pytest.mark.skipif(not shutil.which("git"), reason="git is not on the PATH")
def test_two_peoples_additions_merge_in_git(project, log):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *identity, *arguments], cwd=project.folder, check=True, capture_output=True)

    def commit():
        git("add", "human-labels")
        git("commit", "-m", "Add labels")

    git("init", "-b", "start")
    commit()
    labelled = set(human_labels(project))
    for name, n in (("bob", 8), ("cy", 12)):
        git("checkout", "-b", name, "start")
        labelled |= {row["id"] for row in fill(project, f"{name}.csv", "--n", n, "--by", name)}
        human_labels(project)
        (project.folder / f"{name}.csv").unlink()
        commit()
    git("merge", "bob")
    assert human_labels(project) == {row["id"]: truth(row["response"]) for row in corpus(60) if row["id"] in labelled}


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda lines: b"\n".join(lines[::-1] + lines),
        lambda lines: b"\xef\xbb\xbf" + b"\r\n".join(lines),
        lambda lines: b"\n".join([b"<<<<<<< ours", *lines[:5], b"=======", *lines[5:], b">>>>>>> theirs"]),
    ],
    ids=["reordered and doubled", "saved on Windows", "conflict marks"],
)
def test_a_rewritten_file_gives_the_same_labels(project, log, rewrite):
    before = human_labels(project)
    log.write_bytes(rewrite(log.read_bytes().splitlines()))
    assert human_labels(project) == before


def test_a_line_cut_at_any_byte_is_passed_over(project, log):
    whole = log.read_bytes()
    last = whole.splitlines()[-1].replace(b'"note":null', '"note":"é\\n"'.encode())
    for end in range(1, len(last)):
        log.write_bytes(whole + last[:end])
        assert len(Record([project.folder], writable=False).all(Annotation)) == 10


def test_labels_after_a_cut_line_are_kept(project, log):
    log.write_bytes(log.read_bytes() + b'{"format":3,"at":"20')
    fill(project, "more.csv", "--n", 5, "--by", "Ann")
    assert project.main()["reference"]["n"] == 15
    assert "line 11 was cut short" in project.text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(b'"who"', b'"whom"', "line 1 is damaged"), (b'"format":3', b'"format":4', "newer judge-pipeline")],
)
def test_a_line_that_cannot_be_read_stops_the_run(project, log, old, new, message):
    log.write_bytes(log.read_bytes().replace(old, new, 1))
    assert message in project.cli_run().err


KEYS = st.builds(
    "{:010x}-{:04x}{}".format,
    st.sampled_from([0, 1, 2**40 - 1]) | st.integers(0, 2**40 - 1),
    st.sampled_from([0, 7, 2**16 - 1]),
    st.sampled_from(["", ".2", ".10", ".70000"]),
)
FRAMES = st.dictionaries(KEYS, st.integers(0, 300), min_size=1)


@given(FRAMES, FRAMES, FRAMES)
def test_a_frame_is_unpacked_as_it_was_packed(shared, removed, added):
    earlier = {"first": shared | removed}
    for frame in (shared | added, shared, earlier["first"], dict.fromkeys(earlier["first"], 1)):
        packed = pack_frame(frame, earlier)
        assert unpack_frame(packed, earlier.get(packed.base, {})) == frame


@pytest.mark.parametrize(
    "spoil", [lambda text: text.partition("\n")[2], lambda text: text.replace('"added":"', '"added":"AAAA')]
)
def test_a_draw_whose_frame_cannot_be_read_stops_the_run(project, log, spoil):
    hand_out(project, "more.csv", "--n", 5)
    draws = log.with_name("draws.jsonl")
    draws.write_text(spoil(draws.read_text()))
    assert "Restore the file" in project.cli_run().err


def test_a_change_stands_though_the_clock_has_gone_back(project, log):
    record = Record([project.folder], writable=True)
    first = record.current()[0]
    record.add_annotations([first.model_copy(update={"note": "again", "at": first.at - timedelta(days=1)})])
    assert record.current()[0].note == "again"


def test_a_full_disk_is_named_as_the_cause(project, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    fill(project.set_up(corpus(60)), "ann.csv", "--n", 10)
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left on device" in label(project, "--sheet", "ann.csv").err


def test_labels_given_through_a_runs_config_go_to_the_project(project, log):
    project.run()
    shutil.rmtree(project.folder / "human-labels")
    assert project.cli("label", "out/config.yaml", "--n", 5, "--sheet", "more.csv").status == 0
    assert len(hand_out(project, "again.csv")) == 5
    assert len(human_labels(project)) == 10
    assert pipeline.verify(project.out).ok


def tuning_salt(run):
    return run.tasks[0].human.tuning_salt


def test_the_earliest_tuning_split_wins_and_reaches_the_run_directory(project, log, tmp_path_factory):
    assert tuning_salt(prepare_inputs(open_project(project.config), tmp_path_factory.mktemp("frozen"))) is None
    early, late = datetime(2030, 1, 1, tzinfo=UTC), datetime(2030, 1, 2, tzinfo=UTC)
    splits = [("safety", "a", late), ("safety", "c", early), ("safety", "b", early), ("other", "0", early)]
    Record([project.folder], writable=True).add(TuningSplit(rubric=name, salt=salt, at=at) for name, salt, at in splits)
    assert tuning_salt(read_run(project.run().directory)) == "b"
