"""`history`: the headlines of earlier runs over time, as each run reported them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from pipeline.analysis.gate import WORST_FIRST
from pipeline.core.rubric import Rubric
from pipeline.core.text import plural
from pipeline.errors import InputError
from pipeline.report.formats import html
from pipeline.report.history import history_blocks
from pipeline.results import Estimate, GateResult, History, Note, PastRun, Results, Series
from pipeline.rundir.files import read_results, write_export
from pipeline.rundir.layout import MANIFEST, RESULTS
from pipeline.rundir.manifest_file import read_manifest
from pipeline.steps.project import project_of_run
from pipeline.steps.rubrics import load_rubrics


class _Entry(NamedTuple):
    rubric: Rubric
    corpus: str
    run: PastRun


def history(paths: Sequence[Path], page: Path | None) -> History:
    directories = _run_directories(paths)
    entries = [entry for directory in directories for entry in _entries(directory)]
    # Where each run has one corpus, they are one series whatever their names, such as those of weekly files.
    one_corpus_each = len({(entry.run.run, entry.corpus) for entry in entries}) == len(directories)
    by_series: dict[tuple[str, str], list[_Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.run.created):
        by_series.setdefault((entry.rubric.name, "" if one_corpus_each else entry.corpus), []).append(entry)

    found = History(series=[_series(own) for own in by_series.values()])
    if page is not None:
        write_export(page, html("History", plural(len(directories), "run"), list(history_blocks(found))))
    return found


def _run_directories(paths: Sequence[Path]) -> list[Path]:
    """Take a folder of runs for the runs in it. `runs/*` also names the store, so other files are passed over."""
    directories = []
    for path in paths:
        if path.is_file():
            continue
        inside = [manifest.parent for manifest in sorted(path.glob(f"[!.]*/{MANIFEST}"))]
        directories += inside if inside and not (path / MANIFEST).exists() else [path]
    if not directories:
        raise InputError("Name the directories of earlier runs, or the folder that holds them, such as runs/.")
    return list(dict.fromkeys(directories))


def _entries(directory: Path) -> Iterator[_Entry]:
    manifest = read_manifest(directory)
    try:
        results = Results.model_validate(read_results(directory))
    except ValidationError:
        raise InputError(f"{directory / RESULTS} is damaged. Leave that run out.") from None
    for rubric in load_rubrics(project_of_run(directory, manifest)):
        for name, corpus in (results.rubrics.get(rubric.name) or results).corpora.items():
            run = PastRun(
                run=str(directory),
                created=manifest.created,
                rows=corpus.n,
                # Release 0.1.0 gave an unfinished run a headline.
                estimate=corpus.estimate if results.complete else Estimate(withheld="unfinished"),
                verdict=corpus.verdict,
                gate=_gate_status(results.gate, rubric.name, name) if results.gate else None,
            )
            yield _Entry(rubric, name, run)


def _gate_status(gate: GateResult, rubric: str, corpus: str) -> str | None:
    """Give the worst answer among the checks of one corpus. Release 0.1.0 named no rubric in them."""
    own = [check.status for check in gate.checks if check.corpus == corpus and check.rubric in (rubric, None)]
    return min(own, key=WORST_FIRST.index, default=None)


def _series(entries: Sequence[_Entry]) -> Series:
    cautions = [
        Note(code="rubric_changed", text=f"The rubric changed with {Path(now.run.run).name}, which may move the rate.")
        for before, now in pairwise(entries)
        if _question(before.rubric) != _question(now.rubric)
    ]
    latest = entries[-1]
    return Series(rubric=latest.rubric.name, corpus=latest.corpus, runs=[one.run for one in entries], cautions=cautions)


def _question(rubric: Rubric) -> dict[str, Any]:
    return rubric.model_dump(exclude={"prompt", "edits"})
