"""Handing a run's rows, with what its judges said of them, to the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.core.row import Row
from pipeline.core.text import as_typed, command_line
from pipeline.judges.base import Judgement
from pipeline.report.rows.entries import Said
from pipeline.report.rows.listing import Listing
from pipeline.report.rows.section import RowsSection, Source, make_section
from pipeline.steps.finished import Run
from pipeline.steps.inputs import Inputs, LabelsByCorpus
from pipeline.steps.judging import Judged


def rows_section(run: Run, inputs: Inputs, judged: Judged, max_bytes: int) -> RowsSection:
    """Make the Rows section of `report.html`, in no more than `max_bytes` of UTF-8."""
    sources = []
    for listing in listings_of(inputs, judged.labels):
        rubric, corpus = listing.rubric.name, listing.corpus.name
        verdict = (run.results.rubrics.get(rubric) or run.results).corpora[corpus].verdict
        transcripts = _Transcripts(judged.of(rubric, corpus)) if run.config.report.include_text else None
        sources.append(Source(listing, verdict.judge, transcripts))
    return make_section(sources, command_line("view", as_typed(run.directory)), run.config.seed, max_bytes)


def listings_of(inputs: Inputs, labels: Mapping[str, LabelsByCorpus]) -> list[Listing]:
    return [
        Listing(corpus, own.rubric, own.table(name, labels[rubric][name]), inputs.config.screening)
        for rubric, own in inputs.by_rubric.items()
        for name, corpus in own.corpora.items()
    ]


@dataclass(frozen=True)
class _Transcripts:
    judgements: Mapping[str, Judgement]

    def said(self, position: int) -> dict[str, Sequence[Said]]:
        only_this_row = range(position, position + 1)
        return {
            judge: [
                done.transcript.outputs(repeat, only_this_row)[0]._asdict() for repeat in range(done.labels.repeats)
            ]
            for judge, done in self.judgements.items()
        }

    def prompt(self, judge: str, row: Row) -> str | None:
        return self.judgements[judge].transcript.prompt(row)
