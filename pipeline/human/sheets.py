"""Sheets: the rows that wait for a labeller, as a CSV or xlsx file."""

import codecs
import csv
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from pipeline.core.hashing import digest, file_hash
from pipeline.core.labels import Label
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import as_key, fold
from pipeline.core.text import MAX_XLSX_CELL, relative_if_possible, spreadsheet_safe, xlsx_safe
from pipeline.corpus.files import reading
from pipeline.corpus.settings import FileOptions
from pipeline.corpus.source import Source
from pipeline.errors import InputError
from pipeline.human.ledger import Ledger
from pipeline.human.record import Answer, Labeller, Question, Record, Sheet, SheetCell
from pipeline.human.workload import CANNOT_DECIDE, Reading, allowed_labels, as_written, shown_answer, which_response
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
    for item in readings:
        row, asks = rows[item.position], [ask for ask in item.asks if ask.waits]
        drawn = [ask.ledger.drawn[item.position] for ask in asks]
        # Spreadsheets turn the id 007 into 7, so rows are matched on a key that they leave alone. It says whose it is.
        unique = digest(place, [part.model_dump() for part in (who, *questions, *drawn)])[:10]
        key = f"k{unique}-{re.sub(r'[^a-z0-9]+', '-', who.person).strip('-')}".rstrip("-")
        line = {"key": key, "id": row.id} | _texts(row.swapped() if item.is_swapped else row, item, rubrics)
        line |= dict.fromkeys(columns.values(), NOT_ASKED) | {columns[ask.ledger.rubric.name]: "" for ask in asks}
        if who.task == "adjudicate":
            line["labellers"] = _what_labellers_said(item)
        lines.append(line)
        for ask, on in zip(asks, drawn, strict=True):
            rubric = ask.ledger.rubric
            cells.append(SheetCell(key=key, rubric=rubric.name, on=on, swapped=item.is_swapped and rubric.pairwise))

    lines = _with_long_texts_continued(lines)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".csv":
        _write_csv(path, lines)
    else:
        _write_workbook(path, [line | {NOTE: ""} for line in lines], rubrics, who)
    return Sheet(path=place, who=who, questions=questions, nothing_new=file_hash(path), cells=cells)


def _texts(row: Row, item: Reading, rubrics: Sequence[Rubric]) -> dict[str, str]:
    parts = sections(row, rubrics)
    by_the_model = [part for part in parts if part.kind in ("step", "response")]
    before = [part for part in parts if part not in by_the_model]
    if any(rubric.pairwise for rubric in rubrics):
        of_one = [rubric.name for rubric in rubrics if not rubric.pairwise]
        before += [Section("input", f"For {name}, judge", which_response(item)) for name in of_one]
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


def _what_labellers_said(item: Reading) -> str:
    said = []
    for ask in item.asks:
        under = f" ({ask.ledger.rubric.name})" if len(item.asks) > 1 else ""
        for answer in ask.others:
            note = f" - {answer.note}" if answer.note else ""
            said.append(f"{answer.who.by}{under}: {shown_answer(answer, ask, item)}{note}")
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


HEADER = ("key", "id", "prompt", "response", "label")
Line = dict[str, str]


class TakenIn(NamedTuple):
    labellers: list[Labeller]  # whom the sheet is for
    new: int  # answers that the record lacked
    changed: int  # those of them that take the place of another label
    outdated: int  # labels in the file that their labeller has since replaced
    rubrics_passed_over: list[str]  # those that it asks about and the config lacks


class _Filled(NamedTuple):
    """One place for a label, and the line of the file that it is on."""

    sheet: Sheet
    cell: SheetCell
    line: Line
    where: str  # as the user would look it up
    source: str  # as `Answer.sheet` has it


def take_in_sheets_filled_in_place(record: Record, ledgers: Sequence[Ledger], except_for: Path | None) -> None:
    """A sheet that was filled where it was written needs no command to come back in."""
    rubrics = {fold(ledger.rubric.name) for ledger in ledgers}
    for sheet in {sheet.path: sheet for sheet in record.all(Sheet)}.values():
        path = Path(os.path.normpath(record.places[0] / sheet.path))
        if not path.is_file() or rubrics.isdisjoint(fold(question.rubric) for question in sheet.questions):
            continue
        if except_for and except_for.exists() and path.samefile(except_for):
            continue
        with reading(path, None):
            has_changed = file_hash(path) != sheet.nothing_new
        if has_changed:
            take_in(path, record, ledgers, Labeller(by=""), lambda who: who)


def take_in(
    path: Path, record: Record, ledgers: Sequence[Ledger], stated: Labeller, with_part: Callable[[Labeller], Labeller]
) -> TakenIn:
    """Add the labels and notes of this file that are new. A blank is left for later.

    A label that its labeller has replaced is not new, so no copy of an old sheet undoes a correction. The labels are
    those of the person whom the sheet was written for, unless `stated` names another, whose part `with_part` gives.
    """
    place = relative_if_possible(path, record.places[0])
    places = list(_places(path, place, record, ledgers, stated))
    answers = record.all(Answer)
    history = defaultdict(list)
    for answer in answers:
        history[answer.slot].append(answer)
    labellers = _labellers(path, place, places, answers, stated, with_part)
    rubrics = {fold(ledger.rubric.name) for ledger in ledgers}

    new, changed, outdated = [], 0, 0
    for filled in places:
        given = _as_written(filled, labellers[filled.sheet.who]) if fold(filled.cell.rubric) in rubrics else None
        if given is None:
            continue
        ledger = _ledger_of(filled.cell, ledgers)
        earlier = [
            one
            for one in history[given.slot]
            if one.is_decided
            and (one.question == given.question or (ledger.asks(one.question) and ledger.asks(given.question)))
        ]
        given = _with_label_read(given, filled, earlier, ledger)
        differs = bool(earlier) and earlier[-1].label != given.label
        if _is_new(given, earlier):
            new.append(given)
            changed += differs
        else:
            outdated += differs
    _check_no_row_has_two_labels(path, new)
    record.add_answers(new)
    passed_over = {filled.cell.rubric for filled in places if fold(filled.cell.rubric) not in rubrics}
    people = {who.person: who for who in labellers.values()}
    return TakenIn(list(people.values()), len(new), changed, outdated, sorted(passed_over))


def _labellers(
    path: Path,
    place: str,
    places: Sequence[_Filled],
    answers: Sequence[Answer],
    stated: Labeller,
    with_part: Callable[[Labeller], Labeller],
) -> dict[Labeller, Labeller]:
    """Map each person for whom lines of this file were written to the person who filled them in."""
    labellers = {}
    for written_for in dict.fromkeys(filled.sheet.who for filled in places):
        own = [filled for filled in places if filled.sheet.who == written_for]
        sources, keys = {filled.source for filled in own}, {filled.cell.key for filled in own}
        from_this_file = [answer.who for answer in answers if answer.sheet in sources]
        from_any_copy = [answer.who for answer in answers if (answer.sheet or "").rpartition("#")[2] in keys]
        who = from_this_file[-1] if from_this_file else written_for  # a file stays with the name that it came in under
        if stated.by:
            is_someone_else = stated.person != who.person
            who = who.model_copy(update=stated.model_dump(exclude_defaults=True))  # unstated flags are the sheet's
            who = with_part(who) if is_someone_else else who
        elif from_any_copy and own[0].sheet.path != place and who.person not in {one.person for one in from_any_copy}:
            raise InputError(
                f"{path} was written for {who.by}, but a copy of it was filled in by {from_any_copy[-1].by}. "
                "Name this file's labeller with --by."
            )
        labellers[written_for] = who
    return labellers


def _as_written(filled: _Filled, who: Labeller) -> Answer | None:
    """Return an answer whose label is the cell's text, or None for a blank."""
    sheet, cell, line, _, source = filled
    text = line.get(fold(label_column(cell.rubric, len(sheet.questions))), "")
    if text in ("", NOT_ASKED):
        return None
    question = next(question for question in sheet.questions if question.rubric == cell.rubric)
    return Answer(label=text, note=line.get(NOTE) or None, who=who, question=question, on=cell.on, sheet=source)


def _ledger_of(cell: SheetCell, ledgers: Sequence[Ledger]) -> Ledger:
    ledgers = [ledger for ledger in ledgers if fold(ledger.rubric.name) == fold(cell.rubric)]
    return next((one for one in ledgers if any(draw.name == cell.on.draw for draw in one.draws)), ledgers[0])


def _with_label_read(given: Answer, filled: _Filled, earlier: Sequence[Answer], ledger: Ledger) -> Answer:
    """Turn the cell's text into a class, a score or "cannot decide"."""
    text, rubric, swapped = given.label or "", ledger.rubric, filled.cell.swapped
    # A label that was read before needs no reading again, which would fail if the rubric has lost that class.
    if known := [one.label for one in earlier if not swapped and fold(one.label or "") == fold(text)]:
        return given.model_copy(update={"label": known[0]})
    if label := rubric.label(text) or rubric.label(text, ledger.spellings):
        return given.model_copy(update={"label": as_written(label, swapped)})
    if fold(text) in (fold(CANNOT_DECIDE), "?"):
        return given.model_copy(update={"state": "cannot_decide", "label": None})
    if not ledger.asks(given.question):  # its classes are not known now, and are checked if it is asked again
        return given.model_copy(update={"label": as_written(Label(fold(text)), swapped)})
    raise InputError(
        f"{filled.where}: '{text[:60]}' is no label of the rubric '{rubric.name}'. Write {allowed_labels(rubric)}. "
        "If it is the old name of a class, map it under the corpus with `labels:`."
    )


def _is_new(given: Answer, earlier: Sequence[Answer]) -> bool:
    """Tell whether a cell adds to the same person's `earlier` answers on its row, of which the last stands."""
    if not earlier:
        return True
    standing = earlier[-1]
    if standing.sheet == given.sheet:  # this very file gave that answer, so any difference is an edit
        return (standing.label, standing.note) != (given.label, given.note)
    if standing.label == given.label:
        return given.note not in (None, *(answer.note for answer in earlier))
    return all(answer.label != given.label for answer in earlier)


def _check_no_row_has_two_labels(path: Path, answers: Sequence[Answer]) -> None:
    labels: dict[object, str | None] = {}
    for answer in answers:
        if labels.setdefault(answer.slot, answer.label) != answer.label:
            raise InputError(f"{path} has the row '{answer.on.id}' twice, with different labels. Remove one.")


def _places(path: Path, place: str, record: Record, ledgers: Sequence[Ledger], stated: Labeller) -> Iterator[_Filled]:
    lines = _read_lines(path)
    has_keys = any("key" in line for line in lines.values())
    sheets = record.all(Sheet) if has_keys else [_sheet_by_ids(path, place, record, ledgers, stated)]
    cells_by_key: dict[str, dict[int, list[SheetCell]]] = defaultdict(lambda: defaultdict(list))
    for number, sheet in enumerate(sheets):
        for cell in sheet.cells:
            cells_by_key[cell.key][number].append(cell)
    columns = {column for line in lines.values() for column in line}
    for number, line in lines.items():
        where, key = f"{path}, row {number}", line.get("key" if has_keys else "id", "")
        if key not in cells_by_key:
            raise InputError(
                f"{where} is no row of a sheet that this project handed out. Keep the `key` column as it was written, "
                "or give a new file name to write a new sheet."
            )
        chosen = _likeliest(path, place, {number: sheets[number] for number in cells_by_key[key]}, stated)
        for cell in cells_by_key[key][chosen]:
            column = label_column(cell.rubric, len(sheets[chosen].questions))
            if fold(column) not in columns:
                raise InputError(
                    f"{path} has no `{column}` column. Restore it, or give a new file name for a new sheet."
                )
            yield _Filled(sheets[chosen], cell, line, where, f"{place}#{key}")


def _likeliest(path: Path, place: str, sheets: Mapping[int, Sheet], stated: Labeller) -> int:
    """Choose among sheets that do not say whose they are: those whose keys name nobody, and any without keys."""
    tests = (
        lambda sheet: sheet.path == place,
        lambda sheet: sheet.who.person == stated.person,
        lambda sheet: Path(sheet.path).name == path.name,
        lambda sheet: True,
    )
    for test in tests:
        fitting = {number: sheet for number, sheet in sheets.items() if test(sheet)}
        if len({sheet.who for sheet in fitting.values()}) == 1 or (fitting and stated.by):
            return max(fitting, key=lambda number: (fitting[number].who.task == stated.task, number))
    names = ", ".join(sorted({sheet.who.by for sheet in sheets.values()}))
    raise InputError(f"{path} does not say whose it is, and sheets went to: {names}. Name its labeller with --by.")


def _sheet_by_ids(path: Path, place: str, record: Record, ledgers: Sequence[Ledger], stated: Labeller) -> Sheet:
    """Stand in for the keys of a file that has only ids. That will do while each id means the row that it did."""
    ledgers = [ledger for ledger in ledgers if ledger.drawn]
    if len(ledgers) != 1 or ledgers[0].rubric.pairwise:
        raise InputError(f"{path} has no `key` column. Restore it, or give a new file name to write a new sheet.")
    [ledger], handed_out = ledgers, dict(enumerate(record.all(Sheet)))
    who = stated.model_copy(update={"by": stated.by or f"the labeller of {path.name}"})
    if handed_out and not stated.by:
        who = handed_out[_likeliest(path, place, handed_out, stated)].who
    ids = [row.id for draw in ledger.draws for row in draw.drawn]
    cells = [
        SheetCell(key=row.id, rubric=ledger.rubric.name, on=row)
        for position, row in ledger.drawn.items()
        if row.id == ledger.ids[position] and ids.count(row.id) == 1
    ]
    return Sheet(path=place, who=who, questions=[Question.of(ledger.rubric)], nothing_new=None, cells=cells)


def _read_lines(path: Path) -> dict[int, Line]:
    with reading(path, None):
        options = FileOptions(encoding=_encoding(path.read_bytes()) if path.suffix.lower() == ".csv" else None)
    return {
        number: {fold(column): as_key(cell) for column, cell in cells.items()}
        for _, number, cells in Source(path, options, HEADER)
    }


def _encoding(saved: bytes) -> str | None:
    """Only keys and labels matter, so a sheet in one of Excel's own encodings is read though its texts are garbled."""
    if saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        saved.decode()
    except UnicodeDecodeError:
        return "latin-1"
    return None
