"""Writing a run's files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pipeline.core.manifest import CorpusFacts, Manifest
from pipeline.core.row import Row
from pipeline.core.text import as_typed, command_line, plural, unquoted
from pipeline.judges.base import Judgement
from pipeline.report import exports as workbook
from pipeline.report.exports import table_and_chart_files
from pipeline.report.gate import junit_xml
from pipeline.report.outline import outline
from pipeline.report.pages import html, markdown, summary
from pipeline.runner.baseline import Baselines, write_baselines
from pipeline.runner.config import Config
from pipeline.runner.directory import (
    BASELINE,
    CONFIG,
    REPORT_PAGE,
    REPORT_TEXT,
    RESULTS,
    RUBRIC,
    SUMMARY,
    WORKBOOK,
    Stage,
    versions_in_use,
    write_export,
    write_settings,
    write_text,
)
from pipeline.runner.finished import Run
from pipeline.runner.judging import Judged
from pipeline.runner.label_files import JudgedColumn, write_labels
from pipeline.runner.project import Project
from pipeline.runner.tasks import Inputs, LabelsByCorpus
from pipeline.viewer.listing import Listing, Said
from pipeline.viewer.section import RowsSection, Source, make_section


def copy_human_labels(inputs: Inputs, stage: Stage) -> None:
    """Labels that are kept in the run's own directory need no copy, which would take their place."""
    places = [place.resolve() for place in inputs.record.places]
    if not (stage.destination.resolve() in places and stage.holds_original_labels()):
        inputs.record.copy_to(stage.folder)


def config_as_used(inputs: Inputs, judged: Judged, baselines: Baselines) -> Config:
    """Give the config that makes this run again from inside its directory."""
    config = inputs.config.model_copy(update={"judges": judged.judges})
    if config.gate and baselines:
        return config.model_copy(update={"gate": config.gate.model_copy(update={"baseline": BASELINE})})
    return config


def describe_run(project: Project, directory: Path, inputs: Inputs, judged: Judged) -> Manifest:
    """Every report takes its notices and errors from the manifest, so this is where quoted text is left out."""
    notices, judges = [*inputs.notices, *judged.notices], judged.facts
    if not inputs.config.report.include_text:
        notices = [unquoted(notice) for notice in notices]
        judges = {
            name: facts.model_copy(update={"problem": facts.problem and unquoted(facts.problem)})
            for name, facts in judges.items()
        }
    return Manifest(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=versions_in_use(),
        config_folder=str(project.home),
        store=str(project.store),
        directory=str(directory),
        corpora={
            name: CorpusFacts(
                content_hash=corpus.content_hash,
                source_file=corpus.source_name,
                rubrics_seen=judged.tries[name].rubrics,
                versions_tested=judged.tries[name].on_test_half,
            )
            for name, corpus in inputs.corpora.items()
        },
        judges=judges,
        notices=notices,
    )


def save_evidence(folder: Path, run: Run, inputs: Inputs, judged: Judged, baselines: Baselines) -> None:
    """Write the results, the labels, the settings and the baseline."""
    write_text(folder / RESULTS, run.results.to_json())
    columns = [
        JudgedColumn(place.rubric, place.corpus, inputs.corpora[place.corpus].ids, place.judge, judgement)
        for place, judgement in judged.judgements.items()
    ]
    write_labels(folder, columns, run.rubrics)
    if baselines:
        write_baselines(folder, baselines, run.rubrics)

    config = run.config.model_dump(exclude_defaults=True, exclude={"rubric"})
    # Screening and the audit are written in full, so that a later change of their defaults cannot alter this run.
    config |= run.config.model_dump(include={"screening", "audit"})
    templates = {path: source for column in columns for path, source in column.judgement.transcript.templates.items()}
    further = [rubric.as_written() for rubric in run.rubrics[1:]]
    settings = {CONFIG: {"rubric": [RUBRIC, *further] if further else RUBRIC} | config, RUBRIC: run.rubric.as_written()}
    write_settings(folder, settings, templates)


ROWS_BYTES = 6_000_000  # the page's tables take under 3 MB, so the whole stays under 10


def save_report(folder: Path, run: Run, inputs: Inputs, judged: Judged) -> None:
    left_out = _save_workbook(folder, inputs, judged)
    answer = run.answer
    blocks = outline(run.summaries, answer, run.preface, left_out)
    title = "Judge report" if run.config.name == "run" else run.config.name
    sizes = [plural(sum(map(len, inputs.corpora.values())), "row"), plural(len(run.config.judges), "judge")]
    subtitle = " · ".join([*sizes, run.manifest.created[:10]])
    files = {
        SUMMARY: summary(answer),
        REPORT_TEXT: markdown(title, blocks),
        REPORT_PAGE: html(title, subtitle, blocks, rows_section(run, inputs, judged, ROWS_BYTES)),
        **dict(table_and_chart_files(blocks)),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", errors="replace", newline="\n")


def save_junit(path: Path, run: Run) -> None:
    if run.results.gate and run.config.gate:
        write_export(path, junit_xml(run.config.name, run.results.gate, run.config.gate.inconclusive == "fail"))


def _save_workbook(folder: Path, inputs: Inputs, judged: Judged) -> list[str]:
    """Return a note on each corpus that is too large for it."""
    sheets, left_out = {}, []
    for name, corpus in inputs.corpora.items():
        if len(corpus) > workbook.MAX_ROWS:
            left_out.append(
                f"{WORKBOOK} leaves out corpus {name}, which has over {workbook.MAX_ROWS:,} rows. Use labels.csv."
            )
            continue
        columns = corpus.settings.columns.id or []
        if inputs.config.report.include_text:
            columns = [column for column, path in corpus.header.paths.items() if len(path) == 1]
        getters = {column: corpus.header.getter(column) for column in columns}
        records = (row.record for _, row in corpus.rows())
        tables = {rubric: own.table(name, judged.labels[rubric][name]) for rubric, own in inputs.by_rubric.items()}
        sheets[name] = workbook.Worksheet(getters, records, tables)
    if sheets:
        workbook.write_workbook(folder / WORKBOOK, sheets)
    return left_out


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
