"""A command that only reads changes nothing on disk, and still finds the stored replies."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import pipeline
from tests.support.project import responses, wait_until
from tests.support.provider import Answer

READERS = ["run config.yaml --dry-run", "run config.yaml --dry-run --probe --refresh main", "plan config.yaml"]


def on_disk(project):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in project.folder.rglob("*")}


def as_first_format(path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "ALTER TABLE replies DROP COLUMN reasoning; ALTER TABLE replies DROP COLUMN logprobs;"
            "PRAGMA user_version = 1"
        )


def read_only(path):
    path.chmod(0o444)
    path.parent.chmod(0o555)


@pytest.mark.parametrize("change", [as_first_format, read_only, lambda path: None])
def test_reading_leaves_a_store_as_it_is(project, provider, change):
    project.set_up(responses(40), [provider.judge(examples=2)]).run()
    store = project.folder / "runs" / "cache.sqlite"
    change(store)
    project.set_up(None, [provider.judge(examples=2)], seed=1)
    before = on_disk(project)
    for command in [*READERS, "verify out", "compare out out", "plan out"]:
        assert (project.cli(*command.split()).status, on_disk(project)) == (0, before), command
    assert pipeline.dry_run(project.config).quotes[0].calls == 0
    store.parent.chmod(0o755)


@pytest.mark.parametrize("command", READERS)
def test_reading_makes_no_store(project, provider, command):
    before = on_disk(project.set_up(responses(8), [provider.judge(examples=2)]))
    project.cli(*command.split())
    assert on_disk(project) == before


def test_a_dry_run_counts_the_replies_in_the_log_of_a_killed_run(project, provider):
    provider.script = lambda call: Answer(delay=60 * (call.number >= 5))
    process = project.set_up(responses(8), [provider.judge(concurrency=1)]).spawn("run", "config.yaml")
    wait_until(lambda: len(provider.calls) == 6)
    assert pipeline.dry_run(project.config).quotes[0].calls == 3
    process.kill()
    process.communicate()
    shutil.copytree(project.folder / "runs", project.folder / "copy", ignore=shutil.ignore_patterns("*-shm"))
    before = on_disk(project)
    for folder in ("runs", "copy"):
        assert pipeline.dry_run(project.config, cache=project.folder / folder / "cache.sqlite").quotes[0].calls == 3
    assert on_disk(project) == before
