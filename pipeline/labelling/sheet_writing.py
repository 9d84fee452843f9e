"""A labeller's waiting rows as a CSV or xlsx file."""

import csv
import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from pipeline.core.hashing import digest, file_hash
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric
from pipeline.core.text import MAX_XLSX_CELL, spreadsheet_safe, xlsx_safe
from pipeline.labelling.entries import Labeller, Question, Sheet, SheetCell
from pipeline.labelling.showing import CANNOT_DECIDE, shown_answer, which_response
from pipeline.labelling.workload import Reading
from pipeline.web.rows import Section, sections, spell_out_invisible

NOT_ASKED = "(not asked)"
NOTE = "note"
WIDTHS = {"key": 13, "id": 12, "prompt": 50, "response": 80, NOTE: 30, "labellers": 40}
LABEL_WIDTH = 16


def label_column(rubric_name: str, rubrics_in_sheet: int) -> str:
    return "label" if rubrics_in_sheet == 1 else f"{rubric_name}_label"


def write_sheet(path: Path, place: str, readings: Sequence[Reading], rows: Mapping[int, Row], who: Labeller) -> Sheet:
    """Write the file, and return the entry by which it is known when it comes back. `place` is the path to record."""
    rubrics = list({ask.ledger.rubric.name: ask.ledger.rubric for one in readings for ask in one.asks}.values())
    questions = [Question.of(rubric) for rubric in rubrics]
    columns = {rubric.name: label_column(rubric.name, len(rubrics)) for rubric in rubrics}
    lines, cells = [], []
    for reading in readings:
        row, asks = rows[reading.position], [ask for ask in reading.asks if ask.waits]
        drawn = [ask.ledger.drawn[reading.position] for ask in asks]
        # Spreadsheets turn the id 007 into 7, so rows are matched on a key that they leave alone. It says whose it is.
        unique = digest(place, [part.model_dump() for part in (who, *questions, *drawn)])[:10]
        key = f"k{unique}-{re.sub(r'[^a-z0-9]+', '-', who.person).strip('-')}".rstrip("-")
        line = {"key": key, "id": row.id} | _texts(row.swapped() if reading.is_swapped else row, reading, rubrics)
        line |= dict.fromkeys(columns.values(), NOT_ASKED) | {columns[ask.ledger.rubric.name]: "" for ask in asks}
        if who.task == "adjudicate":
            line["labellers"] = _what_labellers_said(reading)
        lines.append(line)
        for ask, on in zip(asks, drawn, strict=True):
            rubric = ask.ledger.rubric
            cells.append(SheetCell(key=key, rubric=rubric.name, on=on, swapped=reading.is_swapped and rubric.pairwise))

    lines = _with_long_texts_continued(lines)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".csv":
        _write_csv(path, lines)
    else:
        _write_workbook(path, [line | {NOTE: ""} for line in lines], rubrics, who)
    return Sheet(path=place, who=who, questions=questions, nothing_new=file_hash(path), cells=cells)


def _texts(row: Row, reading: Reading, rubrics: Sequence[Rubric]) -> dict[str, str]:
    parts = sections(row, rubrics)
    by_the_model = [part for part in parts if part.kind in ("step", "response")]
    before = [part for part in parts if part not in by_the_model]
    if any(rubric.pairwise for rubric in rubrics):
        of_one = [rubric.name for rubric in rubrics if not rubric.pairwise]
        before += [Section("input", f"For {name}, judge", which_response(reading)) for name in of_one]
    return {"prompt": _as_cell(before), "response": _as_cell(by_the_model)}


def _as_cell(parts: Sequence[Section]) -> str:
    text = parts[0].text if len(parts) == 1 else "\n\n".join(f"{part.title}: {part.text}" for part in parts)
    return spell_out_invisible(text)


def _with_long_texts_continued(lines: Sequence[Mapping[str, str]]) -> list[dict[str, str]]:
    """A spreadsheet cuts a long cell, even of a CSV file. The rest goes into `response (2)` and so on."""
    continued: list[dict[str, str]] = [{} for _ in lines]
    for column in lines[0]:
        cells = [_in_cells(line[column]) for line in lines]
        for number, pieces in enumerate(zip_longest(*cells, fillvalue=""), 1):
            for line, piece in zip(continued, pieces, strict=True):
                line[column if number == 1 else f"{column} ({number})"] = piece
    return continued


def _in_cells(text: str) -> list[str]:
    # The limit is in UTF-16 units, of which an emoji takes two.
    size = MAX_XLSX_CELL // 2 if max(text, default="") > "\uffff" else MAX_XLSX_CELL
    return [text[start : start + size] for start in range(0, len(text), size)] or [""]


def _what_labellers_said(reading: Reading) -> str:
    said = []
    for ask in reading.asks:
        under = f" ({ask.ledger.rubric.name})" if len(reading.asks) > 1 else ""
        for answer in ask.others:
            note = f" - {answer.note}" if answer.note else ""
            said.append(f"{answer.who.by}{under}: {shown_answer(answer, ask, reading)}{note}")
    return "; ".join(said)


def _write_csv(path: Path, lines: Sequence[Mapping[str, str]]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(
            map(spreadsheet_safe, cells) for cells in (lines[0], *(one.values() for one in lines))
        )


def _write_workbook(path: Path, lines: Sequence[Mapping[str, str]], rubrics: Sequence[Rubric], who: Labeller) -> None:
    import xlsxwriter

    header = list(lines[0])
    with path.open("wb") as binary, xlsxwriter.Workbook(binary, {"in_memory": True}) as book:
        wrapped, bold = book.add_format({"text_wrap": True, "valign": "top"}), book.add_format({"bold": True})
        labels, about = book.add_worksheet("labels"), book.add_worksheet("rubric")
        guide = [["for", who.by]]
        for rubric in rubrics:
            choices = [*map(list, rubric.choices.items()), [CANNOT_DECIDE, "It is counted, and widens the interval."]]
            guide += [[], [rubric.name, rubric.task], *choices]
            source = f"=rubric!$A${len(guide) - len(choices) + 1}:$A${len(guide)}"
            column = header.index(label_column(rubric.name, len(rubrics)))
            labels.data_validation(1, column, len(lines), column, {"validate": "list", "source": source})
            guide += [["boundary", rubric.boundary]] if rubric.boundary else []

        table = [header, *(list(line.values()) for line in lines)]
        widths = [WIDTHS.get(name.partition(" (")[0], LABEL_WIDTH) for name in header]
        for page, cells, page_widths in ((labels, table, widths), (about, guide, [LABEL_WIDTH, 100])):
            for column, width in enumerate(page_widths):
                page.set_column(column, column, width)
            for number, line in enumerate(cells):
                for column, cell in enumerate(line):
                    if cell:
                        page.write_string(number, column, xlsx_safe(cell), wrapped if number else bold)
        labels.freeze_panes(1, 0)
