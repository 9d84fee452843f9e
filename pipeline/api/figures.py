"""The public functions that read figures off finished work: runs over time, and what more labels would buy."""

import os
from collections.abc import Iterable
from pathlib import Path

from pipeline.commands import compare as charting
from pipeline.commands import plan as planning
from pipeline.results import History, LabelPlan
from pipeline.runner.project import ConfigLike, PathLike, open_project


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
    return charting.history([Path(path).absolute() for path in paths], Path(out) if out else None)


def plan(source: ConfigLike, *, margin: float | None = None, cache: PathLike | None = None) -> list[LabelPlan]:
    """Work out what more human labels would buy, from what they have been worth on each corpus. This makes no call.

    Args:
        source: A run directory, or a config as for `run` whose replies are stored.
        margin: How far the interval may reach either way. Five points are 0.05.
        cache: For a config, the store of replies.

    Returns:
        For each rubric and corpus: the `margin` now, its `outlook`, and the `more_labels` and `more_rows` that the
        wanted margin takes.

    Example:
        >>> [corpus] = pipeline.plan("config.yaml", margin=0.05)
        >>> corpus.rows, round(corpus.margin, 2), corpus.more_rows
        (80, 0.1, 239)
    """
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        return planning.plan_run(Path(source).absolute(), margin)
    return planning.plan_project(open_project(source, cache), margin)
