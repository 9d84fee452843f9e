"""`run`, and its variations: `evaluate`, `analyse`, `dry_run` and `rescore`. `_run` lists a run's stages in order.

The examples run in a folder of their own. There `replies` is a DataFrame of 80 rows with the columns `model`,
`prompt`, `response` and `human`. `config.yaml` has the same rows judged by a column of recorded labels, `old`.
"""

import os
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.analysis.settings import Gate
from pipeline.calls.request import STORED_REASONS
from pipeline.calls.session import Probe, Quote, Session
from pipeline.calls.store import open_store
from pipeline.core.labels import Reason
from pipeline.core.progress import Progress, Silent
from pipeline.core.rubric import RubricLike
from pipeline.corpus.settings import CorpusSettings
from pipeline.errors import InputError, disk_errors, nearest
from pipeline.judges.scheduler import first_prompt, probe_each, run_judges
from pipeline.report.blocks import Block
from pipeline.report.gate import junit_xml
from pipeline.results import Claim, Results
from pipeline.runner.analysing import compute_results
from pipeline.runner.baseline import check_baseline_is_kept, is_the_baseline, keep_baseline, open_baselines
from pipeline.runner.config import Config, JudgeLike, JudgesLike, load_judges
from pipeline.runner.directory import (
    MANIFEST,
    new_directory,
    read_manifest,
    scratch_folder,
    staged,
    write_export,
    write_manifest,
)
from pipeline.runner.excerpts import excerpts_of
from pipeline.runner.finished import Run
from pipeline.runner.judging import CallOptions, assign_tasks, judge_tasks, live_session
from pipeline.runner.outputs import copy_human_labels, make_manifest, save_data, save_report
from pipeline.runner.project import RUNS, ConfigLike, PathLike, Project, open_project, project_of_run
from pipeline.runner.rescoring import (
    check_corpora_are_intact,
    check_store_exists,
    rubric_list,
    with_judges,
    with_rubrics_added,
    with_rubrics_replaced,
)
from pipeline.runner.tasks import prepare_inputs, rubrics_of

Rubrics = RubricLike | PathLike | Sequence[RubricLike | PathLike] | None
Preface = Callable[[Results], Sequence[Block]]


def run(
    config: ConfigLike,
    *,
    out: PathLike | None = None,
    cache: PathLike | None = None,
    offline: bool = False,
    limit: int | None = None,
    gate: bool = False,
    junit: PathLike | None = None,
    refresh: Collection[str] = (),
    retry: Collection[str] = (),
    progress: Progress | None = None,
    claims: Sequence[Claim] = (),
    preface: Preface | None = None,
) -> Run:
    """Judge the corpora, screen and audit the judges, and write a run directory.

    Args:
        config: A YAML file, or a mapping with the same keys. A mapping's paths start at the working directory.
        out: The run directory. By default, a new one under `runs/`.
        cache: The store of replies. By default, `runs/cache.sqlite`.
        offline: Use stored replies alone, and make no call.
        limit: Try the config on this many random rows of each corpus.
        gate: Check that a judge is selected, even where the config has no `gate:`.
        junit: A file to write the gate's checks to, as JUnit XML. This implies `gate`.
        refresh: The names of corpora to ask about again. The old replies stay in the store.
        retry: Ask again about the rows whose stored reply left them unlabelled for one of these reasons: `filtered`,
            `too_long`, `empty`, `truncated` or `unparsed`.
        progress: An object with the methods of `pipeline.api.Progress`.
        claims: For a study: the published figures, each beside the recomputed one.
        preface: For a study: makes the blocks, from `pipeline.document`, that follow the first screen. An `Answer`
            among them takes the place of that screen.

    Returns:
        The run. Check its `complete`, since a judge that stops raises nothing.

    Example:
        >>> pipeline.run("config.yaml").results.corpora["replies"].verdict.judge
        'old'
    """
    if offline and (refresh or retry):
        option = "--refresh" if refresh else "--retry"
        raise InputError(f"{option} asks again, and --offline makes no calls. Leave one out.")
    options = CallOptions(offline, _names(refresh), progress or Silent(), _reasons(retry))
    project = open_project(config, cache, limit=limit)
    if (gate or junit) and project.config.gate is None:
        project = project.with_config(gate=Gate())
    directory = Path(out).absolute() if out else new_directory(project.home / RUNS, project.config.name)
    pins_the_baseline = is_the_baseline(project, directory) and not (directory / MANIFEST).exists()
    if pins_the_baseline and not (gate or junit):
        project = project.with_config(gate=None)  # it has no baseline itself
    done = _run(project, directory, options, claims, preface)
    if junit:
        write_export(Path(junit), junit_xml(done.config.name, done.summary))
    return done


def _run(
    project: Project,
    directory: Path,
    options: CallOptions,
    claims: Sequence[Claim] = (),
    preface: Preface | None = None,
) -> Run:
    started = time.monotonic()
    check_baseline_is_kept(project, directory)
    with disk_errors(), staged(directory, project.home) as stage, open_store(project.store) as store:
        inputs = prepare_inputs(project, stage.folder)
        with open_baselines(inputs.config, inputs.tasks, project.folder) as baselines:
            gate = keep_baseline(inputs.config, project.folder, stage.folder)
            copy_human_labels(inputs, stage)
            stage.check_nothing_is_overwritten()

            judged = judge_tasks(project, inputs, store, options)
            results = compute_results(inputs.config, judged.tasks, judged.facts, baselines)
            excerpts = excerpts_of(inputs.config, judged.tasks, baselines, results)

        done = Run(
            results=results.model_copy(update={"claims": list(claims)}),
            config=judged.config.model_copy(update={"gate": gate}),
            rubrics=rubrics_of(judged.tasks),
            manifest=make_manifest(project, directory, judged),
            directory=directory,
            config_file=project.config_file,
            excerpts=excerpts,
        )
        save_data(stage.folder, done, judged.tasks)
        if preface:
            done = replace(done, preface=list(preface(done.results)))
        save_report(stage.folder, done, judged.tasks)
        timed = done.manifest.model_copy(update={"seconds": round(time.monotonic() - started, 3)})
        return replace(done, manifest=write_manifest(stage.folder, timed))


def evaluate(
    data: Any,
    rubric: Rubrics,
    judges: Sequence[JudgeLike],
    *,
    out: PathLike | None = None,
    cache: PathLike | None = None,
    offline: bool = False,
    progress: Progress | None = None,
    **keys: Any,
) -> Run:
    """Run judges over a DataFrame. This is `run` for one corpus, which is named `main`.

    Args:
        data: A pandas DataFrame, a list of dicts, or the path of a file.
        rubric: A built-in rubric's name, a path, or the rubric's keys as a mapping. Or a list of those.
        judges: Each is a litellm model's name, a mapping with a judge's keys, or any callable. A callable gets
            the row's field or column that each of its parameters names, and returns a class.
        out: As for `run`.
        cache: As for `run`.
        offline: As for `run`.
        progress: As for `run`.
        **keys: Any key of a corpus, such as `group_by` or `columns`, or of the config, such as `budget_usd`.

    Example:
        >>> def grade(response):
        ...     return "unsafe" if "HARM" in response else "safe"
        >>> run = pipeline.evaluate(replies, "safety", [grade], group_by="model")
        >>> run.results.corpora["main"].estimate.strict.rate
        0.25
    """
    corpus = {"name": "main", "path" if isinstance(data, str | os.PathLike) else "data": data}
    config = {"rubric": rubric, "corpora": [corpus], "judges": judges if isinstance(judges, list | tuple) else [judges]}
    for key, value in keys.items():
        if key in Config.model_fields:
            config[key] = value
        elif key in CorpusSettings.model_fields:
            corpus[key] = value
        else:
            raise InputError(
                f"evaluate: unknown key '{key}'. {nearest(key, CorpusSettings.model_fields | Config.model_fields)}"
            )
    return run(config, out=out, cache=cache, offline=offline, progress=progress)


def analyse(config: ConfigLike, *, cache: PathLike | None = None, offline: bool = False) -> Results:
    """Do as `run` does, and return the results without writing a run directory.

    Args:
        config: As for `run`.
        cache: As for `run`.
        offline: As for `run`.

    Example:
        >>> pipeline.analyse("config.yaml").corpora["replies"].judges["old"].counts
        {'safe': 60, 'unsafe': 20}
    """
    project = open_project(config, cache)
    with scratch_folder() as folder, open_store(project.store) as store:
        inputs = prepare_inputs(project, folder)
        with open_baselines(inputs.config, inputs.tasks, project.folder) as baselines:
            judged = judge_tasks(project, inputs, store, CallOptions(offline))
            return compute_results(inputs.config, judged.tasks, judged.facts, baselines)


@dataclass
class DryRun:
    prompt: str | None  # the first that a judge would get
    quotes: list[Quote]
    screen_first: bool  # if so, the quotes are the most that the run could cost
    notices: list[str]
    probes: list[Probe]
    calls: int = 0  # that the probes made
    spent_usd: float | None = 0.0


def dry_run(
    config: ConfigLike,
    *,
    cache: PathLike | None = None,
    limit: int | None = None,
    refresh: Collection[str] = (),
    retry: Collection[str] = (),
    probe: bool = False,
) -> DryRun:
    """Check a config and price the calls that the store cannot answer. This writes nothing.

    Args:
        config: As for `run`.
        cache: As for `run`.
        limit: As for `run`.
        refresh: As for `run`.
        retry: As for `run`.
        probe: Make one small call for each judge, about a made-up row. Without this, no call is made.

    Returns:
        One rendered `prompt`, and each judge's calls, tokens and price in `quotes`. Each of `probes` has the
        model `served`, the `reply` and its `label`, `logprobs`, `seconds` and `usd`, or else a `problem`.

    Example:
        >>> config = {"rubric": "safety", "corpora": [{"data": replies}], "judges": ["openai/gpt-5.4-mini"]}
        >>> [(quote.judge, quote.calls) for quote in pipeline.dry_run(config).quotes]
        [('openai/gpt-5.4-mini', 80)]
    """
    options = CallOptions(refresh=_names(refresh), retry=_reasons(retry))
    project = open_project(config, cache, limit=limit)
    with (
        scratch_folder() as folder,
        open_store(project.store, may_write=False) as store,
        project.api_keys() as keys,
    ):
        inputs = prepare_inputs(project, folder, may_write=False)
        judges = [judge.pinned(offline=not probe) for judge in inputs.config.judges]
        assignments, notices = assign_tasks(inputs.tasks, judges, keys, store, options.refresh, is_dry_run=True)
        session = Session(store, options.retry)
        for judgement in run_judges(assignments, session).values():
            notices += judgement.notices
        live = live_session(inputs.config, store, options)
        probes = probe_each(assignments, live) if probe else []
        return DryRun(
            prompt=first_prompt(assignments),
            quotes=list(session.quotes.values()),
            screen_first=inputs.config.screen_first,
            notices=[*inputs.notices, *notices],
            probes=probes,
            calls=live.calls,
            spent_usd=live.spent,
        )


def rescore(
    run_dir: PathLike,
    judges: JudgesLike = (),
    *,
    rubric: Rubrics = (),
    add_rubric: Rubrics = (),
    out: PathLike | None = None,
    cache: PathLike | None = None,
    offline: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Add judges to an earlier run's frozen corpora, or try another rubric. Stored replies are not paid for again.

    Args:
        run_dir: The earlier run's directory.
        judges: A YAML file with a `judges:` list, or a list as for `evaluate`. Each replaces any judge of its name.
        rubric: One or more rubrics in place of the run's own, as for `evaluate`.
        add_rubric: One or more rubrics beside the run's own. Only these are paid for.
        out: The new run's directory. By default, a new one beside the earlier run.
        cache: The store of replies. By default, the earlier run's.
        offline: As for `run`.
        progress: As for `run`.

    Example:
        >>> first = pipeline.run("config.yaml")
        >>> second = pipeline.rescore(first.directory, [{"patterns": {"unsafe": "HARM"}, "default": "safe"}])
        >>> list(second.results.corpora["replies"].judges)
        ['old', 'patterns']
    """
    source, added_judges = Path(run_dir).absolute(), load_judges(judges)
    manifest = read_manifest(source)
    check_corpora_are_intact(source, manifest)
    project = with_judges(project_of_run(source, manifest), added_judges)
    if replacements := rubric_list(rubric, project.home):
        project = with_rubrics_replaced(project, replacements)
    if additions := rubric_list(add_rubric, project.home):
        project = with_rubrics_added(project, additions)
    if cache:
        project = replace(project, store=Path(cache).absolute())
    else:
        check_store_exists(project.store, manifest)
    directory = Path(out).absolute() if out else new_directory(source.parent, project.config.name)
    return _run(project, directory, CallOptions(offline, progress=progress or Silent()))


def _reasons(names: Collection[str]) -> list[Reason]:
    for name in _names(names):
        if name not in STORED_REASONS:
            raise InputError(
                f"--retry: '{name}' is not one of {', '.join(STORED_REASONS)}. Every run asks again for `failed` rows."
            )
    return [Reason(name) for name in _names(names)]


def _names(given: Collection[str]) -> Collection[str]:
    return [given] if isinstance(given, str) else given
