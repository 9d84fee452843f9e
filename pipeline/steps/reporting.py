"""Writing the files of a run that people read: the report, and the workbook."""

from pathlib import Path

from pipeline.core.text import plural
from pipeline.report import workbook
from pipeline.report.formats.files import table_and_chart_files
from pipeline.report.formats.markdown import markdown, summary
from pipeline.report.formats.page import html
from pipeline.report.junit import junit_xml
from pipeline.report.outline import outline
from pipeline.rundir.files import write_export
from pipeline.rundir.layout import REPORT_PAGE, REPORT_TEXT, SUMMARY, WORKBOOK
from pipeline.steps.finished import Run
from pipeline.steps.inputs import Inputs
from pipeline.steps.judging import Judged
from pipeline.steps.rows import rows_section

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
