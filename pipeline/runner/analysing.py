"""From the labels of every task to the results of the run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pipeline.analysis.comparisons import ComparisonArm, compare_arms, ranks
from pipeline.analysis.corpus import Analysed, analyse_corpus
from pipeline.analysis.gate import WORST_FIRST, GatedCorpus, check_gate
from pipeline.analysis.monitor import monitor_corpus, with_monitors
from pipeline.analysis.screening import Calibration
from pipeline.analysis.settings import Gate
from pipeline.core.labels import Reason
from pipeline.core.manifest import TEMPERATURE_NOT_SENT, JudgeDescription, JudgeFacts
from pipeline.core.rubric import Rubric
from pipeline.corpus.settings import CorpusSettings
from pipeline.human.gate import cases_of
from pipeline.report.explanations import explain_corpus, explain_difference
from pipeline.report.gate import explained_gate
from pipeline.report.units import worded_metrics
from pipeline.results import (
    ChecklistItem,
    CorpusResult,
    GateResult,
    JudgeResult,
    Results,
    RubricResults,
    TrueDifference,
)
from pipeline.runner.config import Config
from pipeline.runner.tasks import Task, TaskKey, rubrics_of


class Baseline(NamedTuple):
    """What a gate compares a task with."""

    arm: ComparisonArm
    task: Task | None = None  # None where its rows were not kept


def compute_results(
    config: Config, tasks: Sequence[Task], facts: Mapping[str, JudgeFacts], baselines: Mapping[TaskKey, Baseline]
) -> Results:
    """Analyse, compare and gate the tasks. `baselines` is empty unless the gate compares with an earlier run."""
    complete = is_complete(config, tasks)
    analysed = analyse_tasks(config, tasks, complete)
    rubrics = rubrics_of(tasks)
    gate = None
    if config.gate:
        gated = [
            _gated(task, analysed[task.key], _baseline(task, tasks, config.gate, analysed, baselines))
            for task in tasks
            if task.corpus.name in config.gated_corpora
        ]
        monitors = [(key, one.result.monitor) for key, one in analysed.items() if one.result.monitor]
        gate = with_monitors(check_gate(config.gate, gated, complete, config.rules.alpha), monitors)
        gate = explained_gate(gate, {task.key: worded_metrics(task.rubric, task.corpus.settings) for task in tasks})

    if not config.report.include_text:
        _drop_names_of_units([one.result for one in analysed.values()], gate)

    # results.json nests by rubric, and repeats at its top level the rubric that the config lists first.
    nested = {rubric.name: _rubric_results(config, rubric, analysed, facts, complete, gate) for rubric in rubrics}
    top_level = dict(nested[rubrics[0].name])
    return Results(complete=complete, **top_level, rubrics=nested if len(nested) > 1 else {}, gate=gate)


def _drop_names_of_units(corpora: Sequence[CorpusResult], gate: GateResult | None) -> None:
    """A unit may be named by its prompt."""
    for corpus in corpora:
        for part in (corpus, *corpus.groups):
            if part.units:
                part.units.too_short_names = []
    for regression in gate.regressions if gate else ():
        regression.unit = None


def results_under(results: Results, rubric: str) -> Results | RubricResults:
    """Return the part of a run's results that holds one rubric's `corpora`, `checklist` and `comparisons`."""
    return results.rubrics.get(rubric, results)


def is_complete(config: Config, tasks: Sequence[Task]) -> bool:
    """Return whether the run covers every row, and every call of it was answered."""
    judgements = (judgement for task in tasks for judgement in task.judgements.values())
    return not config.limit and not any(judgement.labels.has(Reason.FAILED) for judgement in judgements)


def analyse_tasks(config: Config, tasks: Sequence[Task], complete: bool = True) -> dict[TaskKey, Analysed]:
    analysed: dict[TaskKey, Analysed] = {}
    # A task that borrows its calibration comes after the task that it borrows from.
    for task in sorted(tasks, key=lambda task: task.calibration is not None):
        lender = task.calibration
        calibration = Calibration(lender.corpus, analysed[lender].result) if lender else None
        reference_groups = task.corpus.settings.reference_groups(task.corpus.groups)
        # The monitor goes first, so that its columns of every period are freed before the corpus's own are made.
        settings = task.corpus.settings.monitoring
        over_time = settings and monitor_corpus(task.ratings, settings, config.rules.alpha, complete=complete)
        result, arm = analyse_corpus(task.ratings, config.rules, reference_groups, calibration, complete=complete)
        analysed[task.key] = Analysed(over_time.added_to(result) if over_time else result, arm)
    return {task.key: analysed[task.key] for task in tasks}


def describe_judges(
    config: Config, facts: Mapping[str, JudgeFacts], corpora: Mapping[str, CorpusResult]
) -> dict[str, JudgeDescription]:
    """Describe the judges that labelled any of these corpora."""
    took_part = {name for corpus in corpora.values() for name in corpus.judges}
    return {judge.name: judge.describe(facts[judge.name].sent) for judge in config.judges if judge.name in took_part}


def baseline_task(task: Task, tasks: Sequence[Task], gate: Gate, earlier: Mapping[TaskKey, Baseline]) -> Task | None:
    """Return the task that the gate compares this one with: of another corpus of this run, or of an earlier run."""
    if task.key in earlier:
        return earlier[task.key].task
    return _baseline_in_this_run(task, tasks, gate)


def _baseline_in_this_run(task: Task, tasks: Sequence[Task], gate: Gate) -> Task | None:
    in_this_run = (one for one in tasks if one.key == (task.rubric.name, gate.baseline))
    return next(in_this_run, None) if gate.compared(task.rubric.name, task.metrics) else None


def _baseline(
    task: Task,
    tasks: Sequence[Task],
    gate: Gate,
    analysed: Mapping[TaskKey, Analysed],
    earlier: Mapping[TaskKey, Baseline],
) -> Baseline | None:
    other = _baseline_in_this_run(task, tasks, gate)
    return Baseline(analysed[other.key].arm, other) if other else earlier.get(task.key)


def _gated(task: Task, analysed: Analysed, baseline: Baseline | None) -> GatedCorpus:
    cases = cases_of(task.release, baseline.task.release) if baseline and baseline.task else None
    return GatedCorpus(task.corpus.name, task.rubric, *analysed, baseline.arm if baseline else None, cases)


def _rubric_results(
    config: Config,
    rubric: Rubric,
    analysed: Mapping[TaskKey, Analysed],
    facts: Mapping[str, JudgeFacts],
    complete: bool,
    gate: GateResult | None,
) -> RubricResults:
    """Compare and rank the corpora under one rubric, and fill in its checklist."""
    own = {key.corpus: one for key, one in analysed.items() if key.rubric == rubric.name}
    baseline = config.gate.baseline if config.gate else None
    arms = {name: one.arm for name, one in own.items()}
    comparisons = compare_arms("corpus", arms, baseline, config.rules.alpha) if complete else []
    places = ranks(own, comparisons)
    corpora = {name: one.result.model_copy(update={"rank": places.get(name)}) for name, one in own.items()}
    settings = {corpus.name: corpus for corpus in config.corpora}
    for name, corpus in corpora.items():
        explain_corpus(corpus, corpora[corpus.verdict.borrowed_from or name], rubric, settings[name])
    for pair in comparisons:
        explain_difference(pair, worded_metrics(rubric, settings[pair.a]))
    if gate:
        comparisons = [_as_gated(pair, rubric, gate) if pair.b == baseline else pair for pair in comparisons]
    items = checklist(describe_judges(config, facts, corpora), config.corpora, rubric, corpora)
    return RubricResults(corpora=corpora, checklist=items, comparisons=comparisons)


def _as_gated(pair: TrueDifference, rubric: Rubric, gate: GateResult) -> TrueDifference:
    """Give a comparison with the baseline the gate's status and explanation, so that the two cannot disagree."""
    about = ("worsening", rubric.name, pair.a)
    checks = [check for check in gate.checks if (check.name, check.rubric, check.corpus) == about]
    if not checks:
        return pair
    worst = min(checks, key=lambda check: WORST_FIRST.index(check.status))
    return pair.model_copy(update={"gate": worst.status, "explanation": worst.explanation})


# The checklist: the seven things that a report of a judged rate should state


class _Item(NamedTuple):
    title: str
    value: dict[str, Any]
    supply: Sequence[str] = ()  # the config keys that would complete it


def checklist(
    judges: Mapping[str, JudgeDescription],
    settings: Sequence[CorpusSettings],
    rubric: Rubric,
    corpora: Mapping[str, CorpusResult],
) -> list[ChecklistItem]:
    items = [
        _judges(judges),
        _counts(corpora),
        _rubric(rubric),
        _rates(corpora),
        _temperatures(judges, settings),
        _sources(settings),
        _human_labels(corpora),
    ]
    return [
        ChecklistItem(
            item=number, title=title, status="missing" if supply else "complete", value=value, supply=list(supply)
        )
        for number, (title, value, supply) in enumerate(items, 1)
    ]


def _judges(judges: Mapping[str, JudgeDescription]) -> _Item:
    value = {
        name: {
            "model": judge.model,
            "size": judge.size,
            "calls_per_item": judge.calls_per_item,
            "items_per_call": judge.items_per_call,
        }
        for name, judge in judges.items()
    }
    supply = [f"judges[{name}].size" for name, judge in judges.items() if judge.size_matters and judge.size is None]
    return _Item("Judges, their size and calls per item", value, supply)


def _counts(corpora: Mapping[str, CorpusResult]) -> _Item:
    return _Item("Counts per class", _by_corpus_and_judge(corpora, lambda judge: judge.counts))


def _rubric(rubric: Rubric) -> _Item:
    value = {key: value for key, value in rubric.as_written().items() if key not in ("name", "prompt")}
    return _Item("The rubric, verbatim, with its edits", value)


def _rates(corpora: Mapping[str, CorpusResult]) -> _Item:
    def rates(judge: JudgeResult) -> dict[str, float | None]:
        return {
            "strict": judge.strict.rate if judge.strict else None,
            "lenient": judge.lenient.rate if judge.lenient else None,
        }

    return _Item("Strict and lenient rates", _by_corpus_and_judge(corpora, rates))


def _temperatures(judges: Mapping[str, JudgeDescription], settings: Sequence[CorpusSettings]) -> _Item:
    value = {
        "targets": {corpus.name: corpus.target.model_dump() for corpus in settings},
        "judges": {name: judge.temperature for name, judge in judges.items()},
    }
    supply = [f"corpora[{corpus.name}].target.temperature" for corpus in settings if corpus.target.temperature is None]
    supply += [
        f"judges[{name}].params.temperature"
        for name, judge in judges.items()
        if judge.temperature in (None, TEMPERATURE_NOT_SENT)
    ]
    return _Item("Temperature of the target and of each judge", value, supply)


def _sources(settings: Sequence[CorpusSettings]) -> _Item:
    supply = [f"corpora[{corpus.name}].source" for corpus in settings if corpus.source is None]
    return _Item("Source of the requests", {corpus.name: corpus.source for corpus in settings}, supply)


def _human_labels(corpora: Mapping[str, CorpusResult]) -> _Item:
    value: dict[str, Any] = dict.fromkeys(corpora)
    supply = []
    for name, corpus in corpora.items():
        if corpus.reference:
            value[name] = corpus.reference.model_dump(include={"n", "kind", "by", "knew_goal"})
            if corpus.reference.kind == "people" and corpus.reference.knew_goal is None:
                supply.append(f"corpora[{name}].human_labels.knew_goal")
    return _Item("Whether people labelled anything, and whether they knew the goal", value, supply)


def _by_corpus_and_judge(corpora: Mapping[str, CorpusResult], pick: Callable[[JudgeResult], Any]) -> dict[str, Any]:
    return {name: {judge: pick(result) for judge, result in corpus.judges.items()} for name, corpus in corpora.items()}
