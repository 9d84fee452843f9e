"""Taking a filled sheet back into the record. Its keys say whose it is, whatever the file is called."""

import codecs
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.core.hashing import file_hash
from pipeline.core.labels import Label
from pipeline.core.spelling import as_key, fold
from pipeline.core.text import relative_if_possible
from pipeline.corpus.files import reading
from pipeline.corpus.settings import FileOptions
from pipeline.corpus.source import Source
from pipeline.errors import InputError
from pipeline.labelling.entries import Answer, Labeller, Question, Sheet, SheetCell
from pipeline.labelling.ledger import Ledger
from pipeline.labelling.record import Record
from pipeline.labelling.sheet_writing import NOT_ASKED, NOTE, label_column
from pipeline.labelling.showing import CANNOT_DECIDE, allowed_labels, as_written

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
