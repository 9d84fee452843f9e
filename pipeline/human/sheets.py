"""Sheets: a labeller's pending rows as a table, written to CSV or xlsx and read back into the record.

Each line has a key. The record's `Sheet` entry maps the key to a row and a labeller, so renaming or sorting is safe.
"""

import codecs
import csv
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.core.hashing import digest, file_hash
from pipeline.core.labels import Label
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import as_key, fold
from pipeline.core.text import MAX_XLSX_CELL, spreadsheet_safe, xlsx_safe
from pipeline.corpus.files import reading
from pipeline.corpus.settings import CRITERION, SENTENCE, FileOptions
from pipeline.corpus.source import MemorySource, Source
from pipeline.errors import InputError
from pipeline.human.layout import lay_out
from pipeline.human.ledger import Ledger, finished
from pipeline.human.record import NO_FILE, Annotation, Labeller, Question, Record, Sheet, SheetCell, Slot
from pipeline.human.workload import CANNOT_DECIDE, Item, RowToLabel, allowed_labels, items_of, label_text, when_to_stop
from pipeline.web.rows import Section, sections, spell_out_invisible

HEADER = ("key", "id", "prompt", "response", "label")
NOTE, UNIT = "note", "unit"
NOT_ASKED = "(not asked)"
WIDTHS = {
    "key": 13,
    "id": 12,
    UNIT: 6,
    "prompt": 50,
    "response": 80,
    CRITERION: 50,
    SENTENCE: 50,
    NOTE: 30,
    "labellers": 40,
}
LABEL_WIDTH = 16

Line = dict[str, str]
"""One line of a sheet: each column's text."""


def label_column(rubric_name: str, rubrics_in_sheet: int) -> str:
    return "label" if rubrics_in_sheet == 1 else f"{rubric_name}_label"


# Writing


def make_sheet(location: str, rows: Sequence[RowToLabel], labeller: Labeller) -> tuple[Sheet, list[Line]]:
    """Return the entry to record and the lines to fill in. `location` becomes `Sheet.path`."""
    rubrics = _rubrics_of(rows)
    questions = [Question.of(rubric) for rubric in rubrics]
    columns = {rubric.name: label_column(rubric.name, len(rubrics)) for rubric in rubrics}
    owner = re.sub(r"[^a-z0-9]+", "-", labeller.person).strip("-")
    # A program reads each line of a DataFrame by itself, so there every line has all of its text.
    texts = _text_lines(rows, repeat_context=location == NO_FILE)
    lines, cells = [], []
    for row, text in zip(rows, texts, strict=True):
        # Spreadsheets turn the id 007 into 7, so lines are matched on a key that starts with a letter.
        parts = (labeller, *questions, *(question.drawn for question in row.pending))
        key = f"k{digest(location, [part.model_dump() for part in parts])[:10]}-{owner}".rstrip("-")
        line = {"key": key} | text | dict.fromkeys(columns.values(), NOT_ASKED)
        for question in row.pending:
            rubric = question.rubric
            line[columns[rubric.name]] = ""
            swapped = row.is_swapped and rubric.answer.responses > 1
            cells.append(SheetCell(key=key, rubric=rubric.name, on=question.drawn, swapped=swapped))
        if labeller.role == "adjudicate":
            line["labellers"] = _disputed_labels(row)
        lines.append(line)
    return Sheet(path=location, who=labeller, questions=questions, nothing_new=None, cells=cells), lines


def write_sheet(path: Path, record: Record, rows: Sequence[RowToLabel], labeller: Labeller) -> None:
    """Write a CSV or xlsx file, and record that it was handed out."""
    sheet, lines = make_sheet(record.location_of(path), rows, labeller)
    lines = _continue_long_texts(lines)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".csv":
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(map(spreadsheet_safe, cells) for cells in _as_table(lines))
    else:
        ledgers = {question.rubric.name: question.ledger for row in rows for question in row.questions}
        _write_workbook(path, _as_table([line | {NOTE: ""} for line in lines]), list(ledgers.values()), labeller)
    record.add([sheet.model_copy(update={"nothing_new": file_hash(path)})])


def _rubrics_of(rows: Sequence[RowToLabel]) -> list[Rubric]:
    return list({rubric.name: rubric for row in rows for rubric in row.rubrics}.values())


def _as_table(lines: Sequence[Line]) -> list[list[str]]:
    return [list(lines[0]), *(list(line.values()) for line in lines)]


def _text_lines(rows: Sequence[RowToLabel], repeat_context: bool) -> list[Line]:
    """Return the cells that a labeller reads. A response stands once, beside its first criterion or sentence."""
    lines = []
    for number, item in enumerate(items_of(rows), 1):
        unit = {UNIT: str(number)} if item[0].questions[0].ledger.units else {}
        shows_ids = _ids_are_blind(item)
        for layout in lay_out(item):
            line = {"id": layout.row.text.id if shows_ids else ""} | unit
            if layout.part is None:
                line |= _text_cells(layout.row, sections(layout.row.text, layout.row.rubrics))
            elif layout.repeats_context and not repeat_context:
                line |= dict.fromkeys(("prompt", "response"), f"(as above, in unit {number})")
            else:
                line |= _text_cells(layout.row, layout.context)
            lines.append(line | ({layout.part: _as_cell(layout.own)} if layout.part else {}))
    columns = dict.fromkeys((column for line in lines for column in line), "")
    return [columns | line for line in lines]


def _ids_are_blind(item: Item) -> bool:
    """Tell whether an item's ids are the same in each corpus, and so cannot tell an old response from a new one."""
    ids = defaultdict(set)
    for row in item:
        corpus, _ = row.ref
        ids[corpus].add(row.text.id)
    return len(set(map(frozenset, ids.values()))) == 1


def _text_cells(row: RowToLabel, parts: Sequence[Section]) -> Line:
    response = [part for part in parts if part.kind in ("step", "response")]
    prompt = [part for part in parts if part not in response]
    for rubric in row.rubrics:
        if which := row.response_to_judge(rubric):
            prompt.append(Section("input", f"For {rubric.name}, judge", which))
    return {"prompt": _as_cell(prompt), "response": _as_cell(response)}


def _as_cell(parts: Sequence[Section]) -> str:
    text = parts[0].text if len(parts) == 1 else "\n\n".join(f"{part.title}: {part.text}" for part in parts)
    return spell_out_invisible(text)


def _disputed_labels(row: RowToLabel) -> str:
    labels = []
    for question in row.questions:
        rubric = f" ({question.rubric.name})" if len(row.questions) > 1 else ""
        for annotation in question.disputed:
            note = f" - {annotation.note}" if annotation.note else ""
            labels.append(f"{annotation.who.by}{rubric}: {row.shown_answer(question, annotation)}{note}")
    return "; ".join(labels)


def _continue_long_texts(lines: Sequence[Line]) -> list[Line]:
    """Continue a long text in `response (2)` and so on. A spreadsheet would cut it short, even in a CSV file."""
    continued: list[Line] = [{} for _ in lines]
    for column in lines[0]:
        cells = [_split_into_cells(line[column]) for line in lines]
        for number, pieces in enumerate(zip_longest(*cells, fillvalue=""), 1):
            for line, piece in zip(continued, pieces, strict=True):
                line[column if number == 1 else f"{column} ({number})"] = piece
    return continued


def _split_into_cells(text: str) -> list[str]:
    # The limit is in UTF-16 units, of which an emoji takes two.
    size = MAX_XLSX_CELL // 2 if max(text, default="") > "\uffff" else MAX_XLSX_CELL
    return [text[start : start + size] for start in range(0, len(text), size)] or [""]


def _write_workbook(path: Path, table: list[list[str]], ledgers: Sequence[Ledger], labeller: Labeller) -> None:
    """Write two worksheets: the rows, and the rubrics, whose classes fill the label columns' drop-down lists."""
    import xlsxwriter

    header = table[0]
    with path.open("wb") as binary, xlsxwriter.Workbook(binary, {"in_memory": True}) as book:
        wrapped, bold = book.add_format({"text_wrap": True, "valign": "top"}), book.add_format({"bold": True})
        rows_page, guide_page = book.add_worksheet("labels"), book.add_worksheet("rubric")
        guide = [["for", labeller.by]]
        for ledger in ledgers:
            rubric = ledger.rubric
            choices = [*map(list, rubric.choices.items()), [CANNOT_DECIDE, "It is counted, and widens the interval."]]
            guide += [[], [rubric.name, rubric.task], *choices]
            source = f"=rubric!$A${len(guide) - len(choices) + 1}:$A${len(guide)}"
            column = header.index(label_column(rubric.name, len(ledgers)))
            rows_page.data_validation(1, column, len(table) - 1, column, {"validate": "list", "source": source})
            guide += [["boundary", rubric.boundary]] if rubric.boundary else []
            guide += [["units", when_to_stop(ledger)]] if ledger.stops_early else []

        widths = [WIDTHS.get(name.partition(" (")[0], LABEL_WIDTH) for name in header]
        for page, lines, page_widths in ((rows_page, table, widths), (guide_page, guide, [LABEL_WIDTH, 100])):
            for column, width in enumerate(page_widths):
                page.set_column(column, column, width)
            for number, line in enumerate(lines):
                for column, cell in enumerate(line):
                    if cell:
                        page.write_string(number, column, xlsx_safe(cell), wrapped if number else bold)
        rows_page.freeze_panes(1, 0)


# Reading


class FilledSheet(NamedTuple):
    name: str  # for messages
    location: str  # as `Sheet.path` has it
    records: Mapping[int, Mapping[str, Any]]  # by line number

    @classmethod
    def read(cls, path: Path, record: Record) -> "FilledSheet":
        with reading(path, None):
            options = FileOptions(encoding=_encoding(path.read_bytes()) if path.suffix.lower() == ".csv" else None)
        records = {number: cells for _, number, cells in Source(path, options, HEADER)}
        return cls(str(path), record.location_of(path), records)

    @classmethod
    def of_frame(cls, frame: Any) -> "FilledSheet":
        source = MemorySource(frame, FileOptions(), "")
        source.title = "The table of labels"
        return cls(source.title, NO_FILE, {number: cells for _, number, cells in source})


def _encoding(saved: bytes) -> str | None:
    """Choose an encoding that cannot fail. The texts are not read, so at worst a note is garbled."""
    if saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        saved.decode()
    except UnicodeDecodeError:
        return "latin-1"
    return None


class LabelsAdded(NamedTuple):
    """What a filled sheet added to the record."""

    new: int  # labels that the record lacked
    changed: int  # those new labels that replace the same person's earlier label
    outdated: int  # labels that were skipped, because their labeller has since replaced them
    skipped_rubrics: list[str]  # rubrics that the sheet asks about and the config lacks
    labellers: list[Labeller]


def import_sheets_filled_in_place(ledgers: Sequence[Ledger], except_for: Path | None) -> None:
    """Import each sheet that has been edited in the place where it was written."""
    record = ledgers[0].record
    for sheet in {sheet.path: sheet for sheet in record.all(Sheet)}.values():
        path = Path(os.path.normpath(record.places[0] / sheet.path))
        is_relevant = any(ledger.has_rubric(question.rubric) for ledger in ledgers for question in sheet.questions)
        if not (is_relevant and path.is_file()) or (except_for and except_for.exists() and path.samefile(except_for)):
            continue
        with reading(path, None):
            has_changed = file_hash(path) != sheet.nothing_new
        if has_changed:
            SheetImport(FilledSheet.read(path, record), ledgers, Labeller(by="")).save()


class _FilledCell(NamedTuple):
    """One cell for a label, and the line of the filled sheet that it is on."""

    sheet: Sheet
    cell: SheetCell
    number: int
    text: str
    note: str | None


class SheetImport:
    """Adds a filled sheet's new labels and notes to the record. A blank is left for later.

    The labels belong to the person for whom the sheet was written, unless `stated` names someone else.
    """

    def __init__(self, filled: FilledSheet, ledgers: Sequence[Ledger], stated: Labeller) -> None:
        self._name, self._location, self._ledgers, self._stated = filled.name, filled.location, ledgers, stated
        self._record = ledgers[0].record
        self._lines = {
            number: {fold(column): as_key(cell) for column, cell in cells.items()}
            for number, cells in filled.records.items()
        }

    def save(self, assign_role: Callable[[Labeller], Labeller] = lambda labeller: labeller) -> LabelsAdded:
        """Save every new label, or none if the sheet has an error. `assign_role` is for a newly named labeller."""
        cells = list(self._filled_cells())
        labellers = {
            addressee: self._who_filled([cell for cell in cells if cell.sheet.who == addressee], assign_role)
            for addressee in dict.fromkeys(cell.sheet.who for cell in cells)
        }
        history = defaultdict(list)
        for annotation in finished(self._record.all(Annotation)):
            history[annotation.slot].append(annotation)

        new: list[Annotation] = []
        changed, outdated, skipped_rubrics = 0, 0, set()
        for filled in cells:
            ledger = self._ledger_of(filled.cell)
            if ledger is None:
                skipped_rubrics.add(filled.cell.rubric)
            elif filled.text not in ("", NOT_ASKED):
                given, earlier = self._annotation(filled, labellers[filled.sheet.who], ledger, history)
                differs = bool(earlier) and earlier[-1].label != given.label
                if _is_new(given, earlier):
                    new.append(given)
                    changed += differs
                else:
                    outdated += differs
        labels = {annotation.slot: annotation.label for annotation in new}
        if twice := [annotation.on.id for annotation in new if labels[annotation.slot] != annotation.label]:
            raise InputError(f"{self._name} has the row '{twice[0]}' twice, with different labels. Remove one.")
        self._record.add_annotations(new)
        people = {labeller.person: labeller for labeller in labellers.values()}
        return LabelsAdded(len(new), changed, outdated, sorted(skipped_rubrics), list(people.values()))

    def _filled_cells(self) -> Iterator[_FilledCell]:
        """Match each line to the sheet that was handed out, by its key or else by its id."""
        columns = {column for line in self._lines.values() for column in line}
        key_column = "key" if "key" in columns else "id"
        sheets = self._record.all(Sheet) if key_column == "key" else [self._sheet_keyed_by_ids()]
        cells_by_key: dict[str, dict[int, list[SheetCell]]] = defaultdict(lambda: defaultdict(list))
        for index, sheet in enumerate(sheets):
            for cell in sheet.cells:
                cells_by_key[cell.key][index].append(cell)
        for number, line in self._lines.items():
            cells_by_sheet = cells_by_key.get(line.get(key_column, ""))
            if not cells_by_sheet:
                raise InputError(
                    f"{self._name}, row {number} is no row of a sheet that this project handed out. Keep the `key` "
                    f"column as it was written{self._or_write_anew}."
                )
            index = self._choose_sheet({index: sheets[index] for index in cells_by_sheet})
            for cell in cells_by_sheet[index]:
                column = label_column(cell.rubric, len(sheets[index].questions))
                if fold(column) not in columns:
                    raise InputError(f"{self._name} has no `{column}` column. Restore it{self._or_write_anew}.")
                yield _FilledCell(sheets[index], cell, number, line.get(fold(column), ""), line.get(NOTE) or None)

    @property
    def _or_write_anew(self) -> str:
        return "" if self._location == NO_FILE else ", or give a new file name to write a new sheet"

    def _choose_sheet(self, sheets: Mapping[int, Sheet]) -> int:
        """Return the index of the sheet that was filled in, where the keys alone leave several possible."""
        clues = (
            lambda sheet: sheet.path == self._location,
            lambda sheet: sheet.who.person == self._stated.person,
            lambda sheet: Path(sheet.path).name == Path(self._location).name,
            lambda sheet: True,
        )
        for clue in clues:
            matches = {index: sheet for index, sheet in sheets.items() if clue(sheet)}
            if len({sheet.who for sheet in matches.values()}) == 1 or (matches and self._stated.by):
                return max(matches, key=lambda index: (matches[index].who.role == self._stated.role, index))
        names = ", ".join(sorted({sheet.who.by for sheet in sheets.values()}))
        raise InputError(
            f"{self._name} does not say whose it is, and sheets went to: {names}. Name its labeller with --by."
        )

    def _sheet_keyed_by_ids(self) -> Sheet:
        """Make up the entry for a sheet without keys. It accepts each id that still means the row that was drawn."""
        ledgers = [ledger for ledger in self._ledgers if ledger.drawn]
        # Only a key says which rubric a label is for, and in which order a pair was shown.
        if len(ledgers) != 1 or ledgers[0].rubric.answer.responses > 1:
            raise InputError(f"{self._name} has no `key` column. Restore it{self._or_write_anew}.")
        [ledger], handed_out, who = ledgers, dict(enumerate(self._record.all(Sheet))), self._stated
        if not who.by and handed_out:
            who = handed_out[self._choose_sheet(handed_out)].who
        elif not who.by:
            who = who.model_copy(update={"by": f"the labeller of {Path(self._location).name}"})
        times_drawn = Counter(row.id for draw in ledger.draws for row in draw.drawn)
        cells = [
            SheetCell(key=row.id, rubric=ledger.rubric.name, on=row)
            for position, row in ledger.drawn.items()
            if row.id == ledger.ids[position] and times_drawn[row.id] == 1
        ]
        return Sheet(path=self._location, who=who, questions=[ledger.question], nothing_new=None, cells=cells)

    def _who_filled(self, cells: Sequence[_FilledCell], assign_role: Callable[[Labeller], Labeller]) -> Labeller:
        """Identify who filled in these cells, which were all written for one person."""
        sheet, stated, keys = cells[0].sheet, self._stated, {filled.cell.key for filled in cells}
        from_any_copy, from_this_file = [], []
        for annotation in self._record.all(Annotation):
            location, _, key = (annotation.sheet or "").rpartition("#")
            if key in keys:
                from_any_copy.append(annotation.who)
                from_this_file += [annotation.who] if location == self._location else []
        # A file that was imported before keeps the labeller that it was imported under.
        known = [sheet.who, *from_this_file]
        if stated.by:
            same_person = [who for who in known if who.person == stated.person]
            # Options that are not stated come from the sheet.
            as_known = same_person[-1] if same_person else sheet.who
            who = as_known.model_copy(update=stated.model_dump(exclude_defaults=True))
            return who if same_person else assign_role(who)
        who = known[-1].model_copy(update=stated.model_dump(include={"kind", "knew_goal"}, exclude_defaults=True))
        if not who.by:
            raise InputError(f"{self._name} does not say whose it is. Name its labeller with --by.")
        if from_any_copy and sheet.path != self._location and who.person not in {one.person for one in from_any_copy}:
            raise InputError(
                f"{self._name} was written for {who.by}, but a copy of it was filled in by {from_any_copy[-1].by}. "
                "Name this file's labeller with --by."
            )
        return who

    def _ledger_of(self, cell: SheetCell) -> Ledger | None:
        ledgers = [ledger for ledger in self._ledgers if ledger.has_rubric(cell.rubric)]
        with_the_draw = [ledger for ledger in ledgers if any(draw.name == cell.on.draw for draw in ledger.draws)]
        return next(iter(with_the_draw or ledgers), None)

    def _annotation(
        self, filled: _FilledCell, who: Labeller, ledger: Ledger, history: Mapping[Slot, list[Annotation]]
    ) -> tuple[Annotation, list[Annotation]]:
        """Read a cell. Also return the same person's earlier annotations of that row and question, oldest first."""
        cell, text, rubric = filled.cell, filled.text, ledger.rubric
        question = next(question for question in filled.sheet.questions if question.rubric == cell.rubric)
        source = f"{self._location}#{cell.key}"
        given = Annotation(note=filled.note, who=who, question=question, on=cell.on, sheet=source)
        earlier = [
            annotation
            for annotation in history.get(given.slot, ())
            if annotation.question == question or (ledger.asks(annotation.question) and ledger.asks(question))
        ]
        # A label that was imported before is not checked again, since the rubric may have lost that class.
        if known := [one.label for one in earlier if not cell.swapped and fold(one.label or "") == fold(text)]:
            update = {"label": known[0]}
        elif label := ledger.read_label(text):
            update = {"label": label_text(label, rubric, cell.swapped)}
        elif fold(text) in (fold(CANNOT_DECIDE), "?"):
            update = {"state": "cannot_decide"}
        elif not ledger.asks(question):  # another wording's classes are checked if that wording is used again
            update = {"label": label_text(Label(fold(text)), rubric, cell.swapped)}
        else:
            raise InputError(
                f"{self._name}, row {filled.number}: '{text[:60]}' is no label of the rubric '{rubric.name}'. Write "
                f"{allowed_labels(rubric)}. If it is the old name of a class, map it under the corpus with `labels:`."
            )
        return given.model_copy(update=update), earlier


def _is_new(given: Annotation, earlier: Sequence[Annotation]) -> bool:
    """Tell whether a cell adds anything to the same person's `earlier` annotations, of which the last is current.

    A label that its labeller has replaced is not new, so a copy of an old sheet never undoes a correction.
    """
    if not earlier:
        return True
    current = earlier[-1]
    if current.sheet == given.sheet:  # the current label came from this very file, so any difference is an edit
        return (current.label, current.note) != (given.label, given.note)
    if current.label == given.label:
        return given.note not in (None, *(annotation.note for annotation in earlier))
    return all(annotation.label != given.label for annotation in earlier)
