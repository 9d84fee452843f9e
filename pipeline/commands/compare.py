"""`compare` and `history`: how runs differ."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from pipeline.analysis.comparisons import judge_changes, run_difference
from pipeline.analysis.gate import WORST_FIRST
from pipeline.commands.verify import differences
from pipeline.core.rubric import Rubric
from pipeline.core.text import plural
from pipeline.errors import InputError
from pipeline.report.explanations import explain_difference
from pipeline.report.history import history_blocks
from pipeline.report.pages import html
from pipeline.results import (
    Comparison,
    Estimate,
    GateResult,
    History,
    Note,
    PastRun,
    Results,
    RunDifference,
    Series,
    Verdict,
)
from pipeline.runner.analysing import analyse_corpora, is_complete
from pipeline.runner.directory import MANIFEST, RESULTS, read_manifest, read_results, write_export
from pipeline.runner.finished import Reopened, reopen
from pipeline.runner.project import load_rubrics, project_of_run


def compare(run_a: Path, run_b: Path) -> Comparison:
    stored_a, stored_b = _stored_results(run_a), _stored_results(run_b)
    a, b = reopen(run_a), reopen(run_b)
    rubrics = _match(list(a.ratings), list(b.ratings), "rubric")
    corpora = _match(list(a.inputs.corpora), list(b.inputs.corpora), "corpus")
    verdicts: dict[str, dict[str, tuple[Verdict, Verdict]]] = {}
    changes = []
    for rubric_a, rubric_b in rubrics.items():
        for name_a, name_b in corpora.items():
            both = _verdict(stored_a, rubric_a, name_a), _verdict(stored_b, rubric_b, name_b)
            verdicts.setdefault(rubric_b, {})[name_b] = both
            before, after = a.ratings[rubric_a][name_a], b.ratings[rubric_b][name_b]
            changes += judge_changes(name_b, before, after, b.inputs.config.rules.alpha)
    one_rubric_each = len(a.ratings) == len(b.ratings) == 1
    settings = differences(_settings(a, corpora, one_rubric_each), _settings(b, {}, one_rubric_each))
    return Comparison(
        settings=[(change.path, _shown(change.was), _shown(change.now)) for change in settings],
        verdicts=next(iter(verdicts.values())),
        verdicts_by_rubric=verdicts,
        judges=changes,
        comparisons=_true_differences(a, b, rubrics, corpora),
    )


def _true_differences(
    a: Reopened, b: Reopened, rubrics: Mapping[str, str], corpora: Mapping[str, str]
) -> list[RunDifference]:
    """An unfinished run has no figures, and rates of different classes cannot be compared."""
    if not all(is_complete(run.inputs.config, run.ratings) for run in (a, b)):
        return []
    found = []
    for rubric_a, rubric_b in rubrics.items():
        rubric = b.inputs.by_rubric[rubric_b].rubric
        if not rubric.measures_as(a.inputs.by_rubric[rubric_a].rubric):
            continue
        before = analyse_corpora(a.inputs.config, a.ratings[rubric_a], complete=True)
        after = analyse_corpora(b.inputs.config, b.ratings[rubric_b], complete=True)
        for name_a, name_b in corpora.items():
            arms = before[name_a].arm, after[name_b].arm
            if difference := run_difference(name_b, *arms, rubric, b.inputs.config.rules.alpha):
                explain_difference(difference, rubric)
                found.append(difference)
    return found


def _stored_results(directory: Path) -> dict[str, Any]:
    read_manifest(directory)  # its error is the clearer one for a folder that is no run
    return read_results(directory)


def _verdict(results: Mapping[str, Any], rubric: str, corpus: str) -> Verdict:
    own = results.get("rubrics", {}).get(rubric, results)
    return Verdict.model_validate(own["corpora"][corpus]["verdict"])


def _match(names_a: Sequence[str], names_b: Sequence[str], what: str) -> dict[str, str]:
    """Corpora and rubrics match by name. Where each run has only one, those two match whatever their names."""
    if len(names_a) == len(names_b) == 1:
        return {names_a[0]: names_b[0]}
    shared = {name: name for name in names_a if name in names_b}
    if not shared:
        raise InputError(f"The two runs have no {what} of the same name. Give those that match the same `name:`.")
    return shared


def _settings(run: Reopened, renamed: Mapping[str, str], one_rubric_each: bool) -> dict[str, Any]:
    """Gather all that could explain a change. Paths are left out, as they differ between any two runs."""
    config = run.inputs.config
    settings = config.model_dump(mode="json", exclude={"rubric", "corpora", "judges"})
    rubrics = {
        rubric.name: rubric.model_dump(mode="json", exclude={"name", "prompt", "edits"})
        for rubric in run.inputs.rubrics
    }
    settings["rubric"] = next(iter(rubrics.values())) if one_rubric_each else rubrics
    settings["corpora"] = {}
    for name, corpus in run.inputs.corpora.items():
        keys = corpus.settings.model_dump(mode="json", exclude={"path": True, "human_labels": {"path"}})
        settings["corpora"][renamed.get(name, name)] = keys | {"content": corpus.content_hash[:12], "rows": len(corpus)}
    settings["judges"] = {}
    for judge in config.judges:
        keys = judge.model_dump(mode="json", exclude={"path"})
        if keys.get("prompt"):
            keys["prompt"] = Path(keys["prompt"]).name  # a template's copy has its hash in its name
        settings["judges"][judge.name] = keys | {"served": run.manifest.judges[judge.name].served}
    return settings


def _shown(value: Any) -> Any:
    return "(present)" if isinstance(value, dict) else value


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
