"""The earlier run that a gate compares with."""

from collections.abc import Mapping
from pathlib import Path

from pipeline.analysis.corpus import Analysed
from pipeline.analysis.ratings import Ratings
from pipeline.core.rubric import Rubric
from pipeline.errors import InputError
from pipeline.rundir.baseline_file import Baselines, read_baselines
from pipeline.rundir.layout import BASELINE, MANIFEST
from pipeline.steps.analysing import analyse_corpora, is_complete
from pipeline.steps.inputs import Inputs
from pipeline.steps.project import Project
from pipeline.steps.reopening import Reopened, reopen


def earlier_baselines(inputs: Inputs, folder: Path) -> Baselines:
    """Give each gated corpus's baseline. There are none unless `gate.baseline` is a path, which starts at `folder`."""
    gate = inputs.config.gate
    if gate is None or gate.baseline is None or gate.baseline in inputs.corpora:
        return {}
    source = folder / gate.baseline
    if source.name == BASELINE and source.is_file():
        return read_baselines(source, inputs.rubrics[0].name)
    if not (source / MANIFEST).is_file():
        raise InputError(
            f"gate.baseline: '{gate.baseline}' is neither a corpus of this config nor a run directory. Name one."
        )
    earlier = reopen(source)
    if not is_complete(earlier.inputs.config, earlier.ratings):
        raise InputError(f"gate.baseline: {source} is an unfinished run. Finish it, or name another.")
    baselines = {}
    for rubric in inputs.rubrics:
        if gate.compares(rubric):
            ratings = _under_the_same_rubric(rubric, len(inputs.rubrics) == 1, earlier, source)
            analysed = analyse_corpora(earlier.inputs.config, ratings, complete=True)
            baselines[rubric.name] = {
                name: _counterpart(name, analysed, source).arm for name in inputs.config.gated_corpora
            }
    return baselines


def check_baseline_is_kept(project: Project, directory: Path) -> None:
    """Refuse to write a run over its own baseline, which the next run would then pass against."""
    gate = project.config.gate
    if gate is None or gate.baseline is None or any(gate.baseline == one.name for one in project.config.corpora):
        return
    if (project.folder / gate.baseline).resolve() == directory.resolve():
        raise InputError(
            f"--out: {directory} is the gate's baseline, and this run would replace it. Name another folder."
        )


def _under_the_same_rubric(rubric: Rubric, is_only: bool, earlier: Reopened, source: Path) -> Mapping[str, Ratings]:
    """Rubrics match by name. Where each run has only one, those two match whatever their names."""
    name = next(iter(earlier.ratings)) if is_only and len(earlier.ratings) == 1 else rubric.name
    if name not in earlier.ratings:
        raise InputError(f"gate.baseline: {source} has no rubric named '{name}'. Add it with `rescore --add-rubric`.")
    if not rubric.measures_as(earlier.inputs.by_rubric[name].rubric):
        raise InputError(f"gate.baseline: {source} has other strict classes or scores. Rescore it with this rubric.")
    return earlier.ratings[name]


def _counterpart(name: str, earlier: Mapping[str, Analysed], source: Path) -> Analysed:
    """Find the earlier corpus of the same name. A run's only corpus serves under any name."""
    if name in earlier:
        return earlier[name]
    if len(earlier) > 1:
        raise InputError(f"gate.baseline: {source} has no corpus named '{name}'. Give the corpora the same names.")
    return next(iter(earlier.values()))
