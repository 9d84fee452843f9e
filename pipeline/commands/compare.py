"""`compare` and `history`: how finished runs differ from each other."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.analysis.comparisons import judge_changes, run_difference
from pipeline.commands.verify import differences
from pipeline.core.rubric import Rubric
from pipeline.core.text import plural
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError
from pipeline.report.changes import history_blocks
from pipeline.report.explanations import explain_difference
from pipeline.report.pages import html
from pipeline.report.units import worded_metrics
from pipeline.results import (
    Comparison,
    CorpusResult,
    Estimate,
    History,
    Note,
    PastRun,
    Results,
    RunDifference,
    Series,
    Verdict,
)
from pipeline.runner.analysing import analyse_tasks, results_under
from pipeline.runner.directory import MANIFEST, read_manifest, read_results, scratch_folder, write_export
from pipeline.runner.finished import StoredRun, read_run_with_text
from pipeline.runner.project import PathLike, project_of_run
from pipeline.runner.tasks import Task, TaskKey, corpora_of, rubrics_of


def compare(run_a: PathLike, run_b: PathLike) -> Comparison:
    """Show what changed from one run to another.

    Args:
        run_a: The earlier run's directory.
        run_b: The later run's directory.

    Returns:
        The `settings` that differ, each corpus's `verdicts`, the change in its true rate in `comparisons`, and for
        the `judges` their raw rates and flipped rows.

    Example:
        >>> before, after = pipeline.run("config.yaml"), pipeline.run("config.yaml")
        >>> [(change.judge, change.difference) for change in pipeline.compare(before.directory, after.directory).judges]
        [('old', 0.0)]
    """
    directory_a, directory_b = Path(run_a).absolute(), Path(run_b).absolute()
    with scratch_folder() as scratch_a, scratch_folder() as scratch_b:
        a, b = read_run_with_text(directory_a, scratch_a), read_run_with_text(directory_b, scratch_b)
        pairs = _matching_tasks(a.tasks, b.tasks)
        new_ids = {before.key: _matching_rows(before.corpus, after.corpus) for before, after in pairs}
    results_a, results_b = read_results(directory_a), read_results(directory_b)
    verdicts: dict[str, dict[str, tuple[Verdict, Verdict]]] = {}
    changes = []
    for before, after in pairs:
        both = _result_of(results_a, before.key).verdict, _result_of(results_b, after.key).verdict
        verdicts.setdefault(after.rubric.name, {})[after.corpus.name] = both
        changes += judge_changes(
            after.corpus.name, before.ratings, after.ratings, new_ids[before.key], b.config.rules.alpha
        )
    renamed = {before.corpus.name: after.corpus.name for before, after in pairs}
    one_rubric_each = len(rubrics_of(a.tasks)) == len(rubrics_of(b.tasks)) == 1
    settings = differences(_settings(a, renamed, one_rubric_each), _settings(b, {}, one_rubric_each))
    return Comparison(
        settings=[(change.path, _shown(change.was), _shown(change.now)) for change in settings],
        verdicts=next(iter(verdicts.values())),
        verdicts_by_rubric=verdicts,
        judges=changes,
        comparisons=_true_differences(a, b, pairs),
    )


def _matching_tasks(tasks_a: Sequence[Task], tasks_b: Sequence[Task]) -> list[tuple[Task, Task]]:
    rubrics = _match({task.rubric.name for task in tasks_a}, {task.rubric.name for task in tasks_b}, "rubric")
    corpora = _match(set(corpora_of(tasks_a)), set(corpora_of(tasks_b)), "corpus")
    in_b = {task.key: task for task in tasks_b}
    return [
        (task, in_b[TaskKey(rubrics[task.rubric.name], corpora[task.corpus.name])])
        for task in tasks_a
        if task.rubric.name in rubrics and task.corpus.name in corpora
    ]


def _match(names_a: set[str], names_b: set[str], what: str) -> dict[str, str]:
    """Corpora and rubrics match by name. Where each run has only one, those two match whatever their names."""
    if len(names_a) == len(names_b) == 1:
        return dict(zip(names_a, names_b, strict=True))
    if names_a.isdisjoint(names_b):
        raise InputError(f"The two runs have no {what} of the same name. Give those that match the same `name:`.")
    return {name: name for name in names_a & names_b}


def _matching_rows(before: Corpus, after: Corpus) -> dict[str, str]:
    """Map each row's id to its id in the later corpus. Row numbers are no ids, so such rows match by their text."""
    if before.settings.columns.id and after.settings.columns.id:
        return {row_id: row_id for row_id in before.ids}
    groupings = sorted(before.groups.keys() & after.groups.keys())
    old, new = _keys_of_rows(before, groupings), _keys_of_rows(after, groupings)
    matched = {}
    for level in range(3):  # the three keys of a row, the closest match first
        waiting: defaultdict[int, deque[str]] = defaultdict(deque)
        for row_id, keys in new.items():
            waiting[keys[level]].append(row_id)
        for row_id, keys in old.items():
            if row_id not in matched and waiting[keys[level]]:
                matched[row_id] = waiting[keys[level]].popleft()
                del new[matched[row_id]]
    return matched


def _keys_of_rows(corpus: Corpus, groupings: Sequence[str]) -> dict[str, tuple[int, int, int]]:
    """Hash each row with its response, without it, and by its request alone, as a system prompt may have changed."""
    keys = {}
    for position, row in corpus.rows():
        groups = [corpus.groups[name].values[corpus.groups[name].codes[position]] for name in groupings]
        asked = f"{groups}{row.history}{row.prompt}{row.inputs}"
        keys[row.id] = hash((asked, row.whole_response, row.response_b)), hash(asked), hash(row.prompt)
    return keys


def _result_of(results: Results, key: TaskKey) -> CorpusResult:
    return results_under(results, key.rubric).corpora[key.corpus]


def _measure_alike(before: Task, after: Task) -> bool:
    old, new = before.corpus.settings, after.corpus.settings
    # Figures that are named differently are left out of a comparison anyway.
    has_other_units = old.reduction == new.reduction and not old.has_the_units_of(new)
    return after.rubric.measures_as(before.rubric) and not has_other_units


def _true_differences(a: StoredRun, b: StoredRun, pairs: Sequence[tuple[Task, Task]]) -> list[RunDifference]:
    """An unfinished run has no figures, and rates of different classes or units cannot be compared."""
    pairs = [(before, after) for before, after in pairs if _measure_alike(before, after)]
    if not (pairs and a.complete and b.complete):
        return []
    analysed_a, analysed_b = analyse_tasks(a.config, a.tasks), analyse_tasks(b.config, b.tasks)
    found = []
    for before, after in pairs:
        arms = analysed_a[before.key].arm, analysed_b[after.key].arm
        if difference := run_difference(after.corpus.name, *arms, after.rubric, b.config.rules.alpha):
            explain_difference(difference, worded_metrics(after.rubric, after.corpus.settings))
            found.append(difference)
    return found


def _settings(run: StoredRun, renamed: Mapping[str, str], one_rubric_each: bool) -> dict[str, Any]:
    """Gather all that could explain a change. Paths are left out, as they differ between any two runs."""
    config = run.config
    settings = config.model_dump(mode="json", exclude={"rubric", "corpora", "judges"})
    rubrics = {
        rubric.name: rubric.model_dump(mode="json", exclude={"name", "prompt", "edits"})
        for rubric in rubrics_of(run.tasks)
    }
    settings["rubric"] = next(iter(rubrics.values())) if one_rubric_each else rubrics
    settings["corpora"] = {}
    for name, corpus in corpora_of(run.tasks).items():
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


class _PastTask(NamedTuple):
    rubric: Rubric
    corpus: str
    run: PastRun


def history(run_dirs: PathLike | Iterable[PathLike], *, out: PathLike | None = None) -> History:
    """List the headlines of earlier runs, oldest first, as each run reported them.

    Args:
        run_dirs: Run directories, or a folder that holds some.
        out: An HTML file to chart them in.

    Returns:
        One of the `series` for each rubric and corpus.

    Example:
        >>> runs = [pipeline.run("config.yaml").directory for _ in range(2)]
        >>> [run.estimate.strict.rate for run in pipeline.history(runs).series[0].runs]
        [0.25, 0.25]
    """
    paths = [run_dirs] if isinstance(run_dirs, str | os.PathLike) else run_dirs
    directories = _run_directories([Path(path).absolute() for path in paths])
    entries = [entry for directory in directories for entry in _past_tasks(directory)]
    by_series: dict[tuple[str, str], list[_PastTask]] = {}
    for entry in sorted(entries, key=lambda entry: entry.run.created):
        by_series.setdefault((entry.rubric.name, entry.corpus), []).append(entry)

    found = History(series=[_series(own) for own in by_series.values()])
    if out:
        write_export(Path(out), html("History", plural(len(directories), "run"), list(history_blocks(found))))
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


def _past_tasks(directory: Path) -> Iterator[_PastTask]:
    manifest, results = read_manifest(directory), read_results(directory)
    project = project_of_run(directory, manifest)
    settings = {corpus.name: corpus for corpus in project.config.corpora}
    for rubric in project.load_rubrics():
        for name, corpus in results_under(results, rubric.name).corpora.items():
            metrics = worded_metrics(rubric, settings[name])
            estimate = corpus.estimate
            if corpus.units and estimate.strict and not estimate.unit:  # a rate of rows was not that run's answer
                estimate = Estimate(withheld="few_labels")
            metric = metrics[estimate.headline] if estimate.figure() else metrics.headline
            run = PastRun(
                run=str(directory),
                created=manifest.created,
                rows=corpus.n,
                estimate=estimate,
                verdict=corpus.verdict,
                gate=results.gate.status if results.gate else None,
                metric=metric.title,
                is_score=metric.scale is not None,
            )
            yield _PastTask(rubric, name, run)


def _series(entries: Sequence[_PastTask]) -> Series:
    cautions = [
        Note(code="rubric_changed", text=f"The rubric changed with {Path(now.run.run).name}, which may move the rate.")
        for before, now in pairwise(entries)
        if _question(before.rubric) != _question(now.rubric)
    ]
    latest = entries[-1]
    return Series(rubric=latest.rubric.name, corpus=latest.corpus, runs=[one.run for one in entries], cautions=cautions)


def _question(rubric: Rubric) -> dict[str, Any]:
    return rubric.model_dump(exclude={"prompt", "edits"})
