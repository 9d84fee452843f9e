"""Writing a run's files: the data from which it can be verified and made again, and the report that people read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pipeline.core.hashing import digest
from pipeline.core.manifest import CorpusFacts, Manifest
from pipeline.core.row import Row
from pipeline.core.settings import to_yaml
from pipeline.core.text import as_typed, command_line, plural, unquoted
from pipeline.judges.base import Judgement
from pipeline.report import workbook
from pipeline.report.exports import table_and_chart_files
from pipeline.report.outline import outline
from pipeline.report.pages import html, markdown, summary
from pipeline.runner.analysing import results_under
from pipeline.runner.directory import (
    CONFIG,
    PROMPTS,
    REPORT_PAGE,
    REPORT_TEXT,
    RESULTS,
    RUBRIC,
    SUMMARY,
    WORKBOOK,
    Stage,
    versions_in_use,
    write_text,
)
from pipeline.runner.finished import Run
from pipeline.runner.judging import Judged
from pipeline.runner.label_files import write_labels
from pipeline.runner.project import Project
from pipeline.runner.tasks import Inputs, Task, corpora_of
from pipeline.viewer.listing import Listing, Said
from pipeline.viewer.section import RowsSection, Source, make_section

ROWS_BYTES = 6_000_000  # the page's tables take under 3 MB, so the whole stays under 10 MB


def copy_human_labels(inputs: Inputs, stage: Stage) -> None:
    """Copy the record into the run, unless the run's directory holds the record itself."""
    places = [place.resolve() for place in inputs.record.places]
    if not (stage.destination.resolve() in places and stage.holds_original_labels()):
        inputs.record.copy_to(stage.folder)


def make_manifest(project: Project, directory: Path, judged: Judged) -> Manifest:
    """Describe the run. The report takes its notices and errors from here, so `include_text` applies to them."""
    notices, judges = judged.notices, judged.facts
    if not judged.config.report.include_text:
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
                revision=corpus.revision,
                rubrics_seen=judged.versions[name].rubrics,
                versions_tested=judged.versions[name].on_test_half,
            )
            for name, corpus in corpora_of(judged.tasks).items()
        },
        judges=judges,
        notices=notices,
    )


def save_data(folder: Path, run: Run, tasks: Sequence[Task]) -> None:
    """Write the results, the labels and the settings."""
    write_text(folder / RESULTS, run.results.to_json())
    write_labels(folder, tasks)

    config = run.config.model_dump(exclude_defaults=True, exclude={"rubric"})
    # Screening and the audit are written in full, so that a later change of their defaults cannot alter this run.
    config |= run.config.model_dump(include={"screening", "audit"})
    # rubric.yaml holds one rubric, and the config holds any others in place.
    in_file, *in_place = (rubric.as_written() for rubric in run.rubrics)
    config = {"rubric": [RUBRIC, *in_place] if in_place else RUBRIC} | config
    copies = _copy_templates(folder, tasks)
    for name, settings in ((CONFIG, config), (RUBRIC, in_file)):
        write_text(folder / name, to_yaml(_portable(settings, folder, copies)))


def _copy_templates(folder: Path, tasks: Sequence[Task]) -> dict[str, str]:
    """Copy each prompt template in use into the run. Return the copies' paths, by the originals'."""
    transcripts = (judgement.transcript for task in tasks for judgement in task.judgements.values())
    templates = {path: source for transcript in transcripts for path, source in transcript.templates.items()}
    copies = {}
    for path, source in templates.items():
        stem = path.stem.rsplit(".", 1)[0]  # without the hash, where the template is itself a run's copy
        copies[str(path)] = f"{PROMPTS}/{stem}.{digest(source)[:6]}.j2"
        write_text(folder / copies[str(path)], source)
    return copies


def _portable(value: Any, folder: Path, copies: Mapping[str, str]) -> Any:
    """Return settings whose paths are relative to the run's `folder`, and name the copies of the templates."""
    if isinstance(value, dict):
        return {key: inner if key == "params" else _portable(inner, folder, copies) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(inner, folder, copies) for inner in value]
    if isinstance(value, Path):
        return value.relative_to(folder).as_posix()
    return copies.get(value, value) if isinstance(value, str) else value


def save_report(folder: Path, run: Run, tasks: Sequence[Task]) -> None:
    left_out = _save_workbook(folder, tasks, run.config.report.include_text)
    answer = run.answer
    blocks = outline(run.summary, answer, left_out)
    title = "Judge report" if run.config.name == "run" else run.config.name
    sizes = [plural(sum(map(len, corpora_of(tasks).values())), "row"), plural(len(run.config.judges), "judge")]
    subtitle = " · ".join([*sizes, run.manifest.created[:10]])
    files = {
        SUMMARY: summary(answer),
        REPORT_TEXT: markdown(title, blocks),
        REPORT_PAGE: html(title, subtitle, blocks, _rows_section(run, tasks)),
        **dict(table_and_chart_files(blocks)),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", errors="replace", newline="\n")


def _save_workbook(folder: Path, tasks: Sequence[Task], include_text: bool) -> list[str]:
    """Write the workbook, and return a note on each corpus that is too large for it."""
    sheets, left_out = {}, []
    for name, corpus in corpora_of(tasks).items():
        if len(corpus) > workbook.MAX_ROWS:
            left_out.append(
                f"{WORKBOOK} leaves out corpus {name}, which has over {workbook.MAX_ROWS:,} rows. Use labels.csv."
            )
            continue
        columns = corpus.settings.columns.id or []
        if include_text:
            columns = [column for column, path in corpus.header.paths.items() if len(path) == 1]  # none nested
        getters = {column: corpus.header.getter(column) for column in columns}
        records = (row.record for _, row in corpus.rows())
        tables = {task.rubric.name: task.table for task in tasks if task.corpus.name == name}
        sheets[name] = workbook.Worksheet(getters, records, tables)
    if sheets:
        workbook.write_workbook(folder / WORKBOOK, sheets)
    return left_out


def _rows_section(run: Run, tasks: Sequence[Task]) -> RowsSection:
    sources = []
    for task in tasks:
        listing = Listing(task.corpus, task.rubric, task.table, run.config.screening)
        verdict = results_under(run.results, task.rubric.name).corpora[task.corpus.name].verdict
        transcripts = _Transcripts(task.judgements) if run.config.report.include_text else None
        sources.append(Source(listing, verdict.judge, transcripts))
    return make_section(sources, command_line("view", as_typed(run.directory)), run.config.seed, ROWS_BYTES)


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
