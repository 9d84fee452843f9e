"""The seven things that a report of a judged rate should state."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pipeline.core.manifest import TEMPERATURE_NOT_SENT, JudgeDescription
from pipeline.core.rubric import Rubric
from pipeline.corpus.settings import CorpusSettings
from pipeline.results import ChecklistItem, CorpusResult, JudgeResult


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
