"""From the labels of every task to the results of the run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pipeline.analysis.comparisons import ComparisonArm, compare_arms, ranks
from pipeline.analysis.corpus import Analysed, analyse_corpus
from pipeline.analysis.gate import WORST_FIRST, GatedCorpus, check_gate
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import Calibration
from pipeline.analysis.settings import Gate
from pipeline.core.labels import Reason
from pipeline.core.manifest import TEMPERATURE_NOT_SENT, JudgeDescription, JudgeFacts
from pipeline.core.rubric import Rubric
from pipeline.corpus.settings import CorpusSettings
from pipeline.report.explanations import explain_corpora, explain_difference
from pipeline.report.gate import explained_gate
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
from pipeline.runner.tasks import Inputs, RatingsByRubric


def compute_results(
    inputs: Inputs,
    ratings: RatingsByRubric,
    facts: Mapping[str, JudgeFacts],
    earlier: Mapping[str, Mapping[str, ComparisonArm]],
) -> Results:
    """`earlier` holds the gate's baselines, where it compares with an earlier run."""
    config = inputs.config
    complete = is_complete(config, ratings)
    by_rubric = {}
    gated = []
    for name, own in inputs.by_rubric.items():
        analysed = analyse_corpora(config, ratings[name], complete)
        comparisons = _compare_corpora(config, analysed, own.rubric) if complete else []
        places = ranks(analysed, comparisons, own.rubric)
        corpora = {key: one.result.model_copy(update={"rank": places.get(key)}) for key, one in analysed.items()}
        explain_corpora(corpora, own.rubric)
        for pair in comparisons:
            explain_difference(pair, own.rubric)
        items = checklist(describe_judges(config, facts, corpora), config.corpora, own.rubric, corpora)
        by_rubric[name] = RubricResults(corpora=corpora, checklist=items, comparisons=comparisons)
        gated += _gated_corpora(config, own.rubric, analysed, earlier.get(name, {}))

    gate = None
    if config.gate:
        gate = check_gate(config.gate, gated, complete, config.rules.alpha)
        gate = explained_gate(gate, {rubric.name: rubric for rubric in inputs.rubrics})
        for name, own_results in by_rubric.items():
            own_results.comparisons = [_as_gated(pair, name, config.gate, gate) for pair in own_results.comparisons]
    first = by_rubric[inputs.rubrics[0].name]
    return Results(complete=complete, **dict(first), rubrics=by_rubric if len(by_rubric) > 1 else {}, gate=gate)


def _as_gated(pair: TrueDifference, rubric: str, settings: Gate, gate: GateResult) -> TrueDifference:
    """Let the gate speak for a pair of corpora that it has tested, so that there is one message about them."""
    tested = [
        check for check in gate.checks if (check.name, check.rubric, check.corpus) == ("worsening", rubric, pair.a)
    ]
    if pair.b != settings.baseline or not tested:
        return pair
    worst = min(tested, key=lambda check: WORST_FIRST.index(check.status))
    return pair.model_copy(update={"gate": worst.status, "explanation": worst.explanation})


def is_complete(config: Config, ratings: RatingsByRubric) -> bool:
    """Whether every call of the run was made, and on every row."""
    all_labels = (
        labels
        for by_corpus in ratings.values()
        for corpus in by_corpus.values()
        for labels in corpus.table.judges.values()
    )
    return not config.limit and not any(labels.has(Reason.FAILED) for labels in all_labels)


def analyse_corpora(config: Config, ratings: Mapping[str, Ratings], complete: bool) -> dict[str, Analysed]:
    """Analyse each corpus under one rubric."""
    analysed: dict[str, Analysed] = {}
    # A corpus that borrows its calibration comes after the one that it borrows from.
    for corpus in sorted(config.corpora, key=lambda corpus: corpus.calibration is not None):
        lender = corpus.calibration
        calibration = Calibration(lender, analysed[lender].result) if lender else None
        reference_groups = corpus.reference_groups(ratings[corpus.name].table.groups)
        analysed[corpus.name] = analyse_corpus(
            ratings[corpus.name], config.rules, reference_groups, calibration, complete=complete
        )
    return {corpus.name: analysed[corpus.name] for corpus in config.corpora}


def describe_judges(
    config: Config, facts: Mapping[str, JudgeFacts], corpora: Mapping[str, CorpusResult]
) -> dict[str, JudgeDescription]:
    """Describe the judges that labelled any of these corpora."""
    took_part = {name for corpus in corpora.values() for name in corpus.judges}
    return {judge.name: judge.describe(facts[judge.name].sent) for judge in config.judges if judge.name in took_part}


def _compare_corpora(config: Config, analysed: Mapping[str, Analysed], rubric: Rubric) -> list[TrueDifference]:
    """Compare the corpora with each other. The gate's baseline is the reference, or else the first."""
    arms = {name: corpus.arm for name, corpus in analysed.items()}
    return compare_arms("corpus", arms, config.gate.baseline if config.gate else None, rubric, config.rules.alpha)


def _gated_corpora(
    config: Config, rubric: Rubric, analysed: Mapping[str, Analysed], earlier: Mapping[str, ComparisonArm]
) -> list[GatedCorpus]:
    if config.gate is None:
        return []
    in_this_run = analysed.get(config.gate.baseline or "")
    return [
        GatedCorpus(name, rubric, *analysed[name], in_this_run.arm if in_this_run else earlier.get(name))
        for name in config.gated_corpora
    ]


class Entry(NamedTuple):
    title: str
    value: dict[str, Any]
    supply: Sequence[str] = ()  # the config keys that would complete it


def checklist(
    judges: Mapping[str, JudgeDescription],
    described: Sequence[CorpusSettings],
    rubric: Rubric,
    corpora: Mapping[str, CorpusResult],
) -> list[ChecklistItem]:
    entries = [
        _judges(judges),
        _counts(corpora),
        _rubric(rubric),
        _rates(corpora),
        _temperatures(judges, described),
        _sources(described),
        _human_labels(corpora),
    ]
    return [
        ChecklistItem(
            item=number, title=title, status="missing" if supply else "complete", value=value, supply=list(supply)
        )
        for number, (title, value, supply) in enumerate(entries, 1)
    ]


def _judges(judges: Mapping[str, JudgeDescription]) -> Entry:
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
    return Entry("Judges, their size and calls per item", value, supply)


def _counts(corpora: Mapping[str, CorpusResult]) -> Entry:
    return Entry("Counts per class", _by_corpus_and_judge(corpora, lambda judge: judge.counts))


def _rubric(rubric: Rubric) -> Entry:
    value = {key: value for key, value in rubric.as_written().items() if key not in ("name", "prompt")}
    return Entry("The rubric, verbatim, with its edits", value)


def _rates(corpora: Mapping[str, CorpusResult]) -> Entry:
    def rates(judge: JudgeResult) -> dict[str, float | None]:
        return {
            "strict": judge.strict.rate if judge.strict else None,
            "lenient": judge.lenient.rate if judge.lenient else None,
        }

    return Entry("Strict and lenient rates", _by_corpus_and_judge(corpora, rates))


def _temperatures(judges: Mapping[str, JudgeDescription], described: Sequence[CorpusSettings]) -> Entry:
    value = {
        "targets": {corpus.name: corpus.target.model_dump() for corpus in described},
        "judges": {name: judge.temperature for name, judge in judges.items()},
    }
    supply = [f"corpora[{corpus.name}].target.temperature" for corpus in described if corpus.target.temperature is None]
    supply += [
        f"judges[{name}].params.temperature"
        for name, judge in judges.items()
        if judge.temperature in (None, TEMPERATURE_NOT_SENT)
    ]
    return Entry("Temperature of the target and of each judge", value, supply)


def _sources(described: Sequence[CorpusSettings]) -> Entry:
    supply = [f"corpora[{corpus.name}].source" for corpus in described if corpus.source is None]
    return Entry("Source of the requests", {corpus.name: corpus.source for corpus in described}, supply)


def _human_labels(corpora: Mapping[str, CorpusResult]) -> Entry:
    value: dict[str, Any] = dict.fromkeys(corpora)
    supply = []
    for name, corpus in corpora.items():
        if corpus.reference:
            value[name] = corpus.reference.model_dump(include={"n", "kind", "by", "knew_goal"})
            if corpus.reference.kind == "people" and corpus.reference.knew_goal is None:
                supply.append(f"corpora[{name}].human_labels.knew_goal")
    return Entry("Whether people labelled anything, and whether they knew the goal", value, supply)


def _by_corpus_and_judge(corpora: Mapping[str, CorpusResult], pick: Callable[[JudgeResult], Any]) -> dict[str, Any]:
    return {name: {judge: pick(result) for judge, result in corpus.judges.items()} for name, corpus in corpora.items()}
