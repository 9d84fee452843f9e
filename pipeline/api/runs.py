"""The public functions that make runs and work on them.

In the examples, `replies` is a DataFrame of 80 rows with the columns `model`, `prompt`, `response` and `human`.
`config.yaml` has the same rows judged by a column of recorded labels, `old`.
"""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.analysis.settings import Gate
from pipeline.calls.request import STORED_REASONS
from pipeline.commands import collect as collecting
from pipeline.commands import compare as comparing
from pipeline.commands import run as analysing
from pipeline.commands import run as dry_running
from pipeline.commands import run as rescoring
from pipeline.commands import run as running
from pipeline.commands import verify as verifying
from pipeline.core.labels import Reason
from pipeline.core.progress import Progress, Silent
from pipeline.core.rubric import RubricLike
from pipeline.core.settings import validate
from pipeline.corpus.settings import CorpusSettings
from pipeline.errors import InputError, nearest
from pipeline.report.blocks import PrefaceBlock
from pipeline.results import Claim, Comparison, Results
from pipeline.runner.config import Config
from pipeline.runner.directory import new_directory
from pipeline.runner.finished import Run
from pipeline.runner.judging import CallOptions
from pipeline.runner.outputs import save_junit
from pipeline.runner.project import RUNS, STORE, ConfigLike, JudgeLike, JudgesLike, PathLike, load_judges, open_project

Rubrics = RubricLike | PathLike | Sequence[RubricLike | PathLike] | None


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
    preface: Callable[[Results], Sequence[PrefaceBlock]] | None = None,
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
    project = open_project(config, cache, limit=limit)
    if (gate or junit) and project.config.gate is None:
        project = replace(project, config=project.config.model_copy(update={"gate": Gate()}))
    directory = Path(out).absolute() if out else new_directory(project.home / RUNS, project.config.name)
    options = CallOptions(offline, _names(refresh), progress or Silent(), _reasons(retry))
    done = running.run(project, directory, options, running.Study(claims, preface))
    if junit:
        save_junit(Path(junit), done)
    return done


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
    return analysing.analyse(open_project(config, cache), CallOptions(offline))


def dry_run(
    config: ConfigLike,
    *,
    cache: PathLike | None = None,
    limit: int | None = None,
    refresh: Collection[str] = (),
    retry: Collection[str] = (),
    probe: bool = False,
) -> dry_running.DryRun:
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
    return dry_running.dry_run(open_project(config, cache, limit=limit), options, probe)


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
    options = CallOptions(offline, progress=progress or Silent())
    return rescoring.rescore(
        Path(run_dir).absolute(),
        load_judges(judges),
        _rubric_list(rubric),
        _rubric_list(add_rubric),
        _absolute(out),
        _absolute(cache),
        options,
    )


def verify(run_dir: PathLike) -> verifying.Verification:
    """Check a run's hashes and recompute every figure, from its directory alone.

    Args:
        run_dir: The run's directory.

    Returns:
        `ok`, the `problems` that were found, and in `version_change` the figures that a newer version computes
        differently.

    Example:
        >>> pipeline.verify(pipeline.run("config.yaml").directory).ok
        True
    """
    return verifying.verify(Path(run_dir).absolute())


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
    return comparing.compare(Path(run_a).absolute(), Path(run_b).absolute())


def collect(
    requests: PathLike,
    targets: JudgesLike,
    out: PathLike,
    *,
    source: str | None = None,
    column: str | None = None,
    samples: int = 1,
    temperature: float | None = None,
    budget_usd: float | None = None,
    cache: PathLike | None = None,
    progress: Progress | None = None,
) -> collecting.Collected:
    """Put a file of requests to target models, and write their responses as a corpus.

    Args:
        requests: A table with a column of requests.
        targets: The models to ask, written as judges are. A target's `repeats` are its samples for each request.
        out: The JSONL file to write. If it exists, it is replaced only where nothing in it would be lost.
        source: Where the requests come from, for the checklist.
        column: The column of requests, where its name is not a usual one.
        samples: The responses to each request, for targets without `repeats`.
        temperature: For targets that set none.
        budget_usd: The most that this call may spend.
        cache: The store of replies. By default, `runs/cache.sqlite` beside `out`.
        progress: As for `run`.

    Returns:
        The corpus's `path`, its `rows`, whether it is `complete`, and which targets are `missing` and why.

    Example:
        >>> target = {"model": "hosted_vllm/my-model", "api_base": server_url}
        >>> pipeline.collect("replies.csv", [target], "responses.jsonl", samples=2).rows
        160
    """
    keys = {"path": Path(requests), "source": source, "columns": {"prompt": column}}
    store = Path(cache) if cache else Path(out).parent / RUNS / STORE
    return collecting.collect(
        validate(CorpusSettings, keys, "collect"),
        load_judges(targets),
        collecting.Sampling(samples, temperature),
        Path(out),
        store,
        progress or Silent(),
        budget_usd,
    )


def _reasons(names: Collection[str]) -> list[Reason]:
    for name in _names(names):
        if name not in STORED_REASONS:
            raise InputError(
                f"--retry: '{name}' is not one of {', '.join(STORED_REASONS)}. Every run asks again for `failed` rows."
            )
    return [Reason(name) for name in _names(names)]


def _names(given: Collection[str]) -> Collection[str]:
    return [given] if isinstance(given, str) else given


def _absolute(path: PathLike | None) -> Path | None:
    return Path(path).absolute() if path else None


def _rubric_list(rubrics: Any) -> list[RubricLike]:
    """A path starts at the working directory, and not at the run's."""
    listed = []
    for rubric in rubrics if isinstance(rubrics, list | tuple) else filter(None, [rubrics]):
        if isinstance(rubric, str | os.PathLike):
            rubric = str(Path(rubric).absolute() if Path(rubric).is_file() else rubric)
        listed.append(rubric)
    return listed
