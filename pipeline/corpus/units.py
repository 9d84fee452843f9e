"""What stands above the row: units, such as the attempts at one task, and the two models of a battle.

`unit.expand` first makes a row of each part of a record, and the record is then the unit.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pipeline.core.arrays import Floats, Ints
from pipeline.core.labels import Battles, Factor, Units
from pipeline.core.row import Record, without_field
from pipeline.core.spelling import PLACEHOLDER, as_number, as_text, column_for
from pipeline.corpus.columns import AMBIGUOUS_HUMAN_NAMES, Needs, RowReader, find_columns
from pipeline.corpus.fields import USUAL, parse_cell
from pipeline.corpus.index import IdReader, RowIndex, check_unique, rows_wanted
from pipeline.corpus.sentences import sentences
from pipeline.corpus.settings import CRITERION, EXPANDED_FROM, PART, SENTENCE, Columns, CorpusSettings, UnitSettings
from pipeline.corpus.source import PlacedRecord, Snapshot, take_snapshot
from pipeline.errors import InputError
from pipeline.stats.bradley_terry import connected_sets

USUAL_HUMAN = [name for name in USUAL["human"] if name not in AMBIGUOUS_HUMAN_NAMES]
MAX_MODELS = 500
MAX_MODELS_LISTED = 5

Where = Callable[[int], str]
"""Names the row at a place in the index, as the user would look it up."""


# Expanding


def expand(snapshot: Snapshot, settings: CorpusSettings, needs: Needs) -> tuple[Snapshot, CorpusSettings]:
    """Give each part of a record a row. A run's frozen corpus has been expanded already, and is left as it is."""
    unit, given = settings.unit, settings.columns
    if unit is None or unit.expand is None or {EXPANDED_FROM, PART} <= snapshot.header.paths.keys():
        return snapshot, settings
    if unit.is_of_sentences and needs.pairs:
        raise InputError("unit.expand: the two responses of a pair cannot be split into sentences. Remove it.")
    columns = find_columns(snapshot, Columns(id=given.id, prompt=given.prompt, response=given.response), needs)
    names = given.human
    if names is None:
        names = [*USUAL_HUMAN, *(name for name in columns.human or () if PLACEHOLDER in name)]
    for_each_rubric = dict.fromkeys(column_for(name, rubric) for name in names for rubric in needs.rubric_names or [""])
    human = list(filter(None, map(snapshot.header.find, for_each_rubric)))
    if _labels_whole_records(snapshot, human):
        if unit.reduce == "mean":
            raise InputError(
                f"unit.expand: each human label in '{human[0]}' is about a whole response, and a mean needs one for "
                "each part. Give lists of labels, or leave these out with `columns: {human: []}`."
            )
        about_units = settings.human_labels.model_copy(update={"about": "unit"})
        settings = settings.model_copy(update={"human_labels": about_units})
    records = _expanded_records(snapshot, settings.model_copy(update={"columns": columns}), human, needs)
    expanded = take_snapshot(snapshot.source, snapshot.path.with_suffix(".expanded"), records)
    own_columns = {"id": [EXPANDED_FROM, PART], "prompt": columns.prompt, "response": columns.response}
    return expanded.moved_to(snapshot.path), settings.model_copy(
        update={"columns": given.model_copy(update=own_columns)}
    )


def _labels_whole_records(snapshot: Snapshot, human_columns: Sequence[str]) -> bool:
    cells = (snapshot.header.getter(column)(record) for column in human_columns for record in snapshot)
    return any(as_text(cell).strip() and not isinstance(_opened(cell), list) for cell in cells)


def _expanded_records(
    snapshot: Snapshot, settings: CorpusSettings, human_columns: Sequence[str], needs: Needs
) -> Iterator[PlacedRecord]:
    header, unit = snapshot.header, settings.unit
    assert unit and unit.expand
    list_column = header.find(unit.expand) if unit.is_of_sentences else header.require(unit.expand, "unit.expand")
    get_list = header.getter(list_column) if list_column else None
    ids, reader = IdReader(snapshot, settings.columns.id), RowReader(header, settings.columns, ())
    # Beside the list of parts, these columns may hold a list with a value for each part.
    beside = [*human_columns, *filter(None, map(header.find, [*needs.label_columns, unit.weight or ""]))]

    wanted = rows_wanted(snapshot, {name: values for name, values in settings.where.items() if header.find(name)})
    positions, seen_ids = np.flatnonzero(wanted).tolist(), []
    for position, record in zip(positions, snapshot.only(wanted), strict=True):
        where = snapshot.where(position)
        seen_ids.append(ids.read(position, record))
        if get_list:
            parts = _parts_in_list(get_list(record), unit, where)
        else:
            response = reader.read("", record).response
            parts = [{SENTENCE: sentence} for sentence in ([None] if response is None else sentences(response))]
        for column in beside:
            _deal_out(record.get(column), column, parts, where)
        # The list goes, since it may hold human labels, which no judge may see.
        shared = without_field(record, header.paths[list_column]) if list_column else record
        for number, part in enumerate(parts, 1):
            row = shared | part | {EXPANDED_FROM: seen_ids[-1], PART: number}
            yield snapshot.files[position], snapshot.numbers[position], row
    check_unique(snapshot, seen_ids, positions)


def _parts_in_list(cell: object, unit: UnitSettings, where: str) -> list[Record]:
    elements = _opened(cell)
    if not isinstance(elements, list) or not elements:
        raise InputError(
            f"unit.expand: {where} has no list with anything in it under '{unit.expand}'. Give it one, such as "
            '["Names the dose", "Is brief"], or remove the row.'
        )
    text_column = SENTENCE if unit.is_of_sentences else CRITERION
    return [dict(element) if isinstance(element, dict) else {text_column: element} for element in elements]


def _deal_out(cell: object, column: str, parts: list[Record], where: str) -> None:
    """Give each part its own value out of a list. Any other cell is left for all the parts to share."""
    values = _opened(cell)
    if not isinstance(values, list):
        return
    if len(values) != len(parts):
        raise InputError(
            f"unit.expand: {where} has {len(parts)} parts, but {len(values)} values in '{column}'. "
            "Give one for each part."
        )
    for part, value in zip(parts, values, strict=True):
        part.setdefault(column, value)


def _opened(cell: object) -> Any:
    return parse_cell(cell) if isinstance(cell, str) else cell


# Units


def with_unit_columns_found(settings: CorpusSettings, snapshot: Snapshot) -> CorpusSettings:
    unit, header = settings.unit, snapshot.header
    if unit is None:
        return settings
    by = [header.require(name, "unit.by") for name in unit.by or [EXPANDED_FROM]]
    weight = unit.weight and header.require(unit.weight, "unit.weight")
    return settings.model_copy(update={"unit": unit.model_copy(update={"by": by, "weight": weight})})


def units_of(unit: UnitSettings, index: RowIndex, dividers: Mapping[str, Factor], where: Where) -> Units:
    """Return each row's unit. `dividers` are the groups and strata, within one of which each unit must lie."""
    cells = {column: index.cells[column] for column in unit.by or ()}
    for column, own in cells.items():
        _check_filled(own, column, "unit.by", where)
    of_row = Factor.crossed(cells) if len(cells) > 1 else Factor.of(*cells.values())
    _, first_rows, sizes = np.unique(of_row.codes, return_index=True, return_counts=True)

    for name, divider in dividers.items():
        of_first_row = divider.codes[first_rows][of_row.codes]
        if (strays := divider.codes != of_first_row).any():
            row = int(strays.argmax())
            first, other = divider.values[of_first_row[row]], divider.values[divider.codes[row]]
            raise InputError(
                f"unit: '{of_row.values[of_row.codes[row]]}' has rows in both '{first}' and '{other}' of '{name}' "
                f"({where(row)}), and a unit cannot span two groups. If each has its own units, list that column "
                "under `unit.by` too. If not, do not group by it."
            )
    if max(unit.k, default=0) > sizes.max():
        raise InputError(f"unit.k: no unit has {max(unit.k)} rows. Give a k of at most {sizes.max()}.")
    points = _points(index.cells[unit.weight], of_row, first_rows, where) if unit.weight else None
    return Units(of_row, unit.reduction, points)


def _points(cells: Sequence[str], of_row: Factor, first_rows: Ints, where: Where) -> Floats:
    weights = Factor.of(cells)
    points = np.array([as_number(value) for value in weights.values], float)[weights.codes]
    if (is_no_number := ~np.isfinite(points)).any():
        row = int(is_no_number.argmax())
        raise InputError(f"unit.weight: {where(row)} has '{cells[row]}', which is no number. Give it its points.")
    if (lacks_points := np.bincount(of_row.codes, points > 0) == 0).any():
        unit = int(lacks_points.argmax())
        raise InputError(
            f"unit.weight: '{of_row.values[unit]}' ({where(first_rows[unit])}) has no positive points, and its score "
            "is a share of those. Give it some, or remove it."
        )
    return points


def _check_filled(cells: Sequence[str], column: str, key: str, where: Where) -> None:
    if "" in cells:
        raise InputError(f"{key}: {where(cells.index(''))} is blank in '{column}'. Fill it in, or remove the row.")


# Battles


def battles_of(columns: Columns, index: RowIndex, where: Where) -> Battles | None:
    """Return the two models of each pair, where the corpus names them. Their battles must link them all."""
    if not (columns.model_a and columns.model_b):
        return None
    for key, column in {"columns.model_a": columns.model_a, "columns.model_b": columns.model_b}.items():
        _check_filled(index.cells[column], column, key, where)
    both = Factor.of([*index.cells[columns.model_a], *index.cells[columns.model_b]])
    models, (a, b) = both.values, np.split(both.codes, 2)
    if len(models) > MAX_MODELS:
        raise InputError(
            f"columns.model_a: the battles name {len(models):,} models, and the limit is {MAX_MODELS}. "
            "Check that this column and `model_b` hold the models' names."
        )
    set_of_model = connected_sets(a, b, len(models))
    if set_of_model.any():
        first, second = (", ".join(np.array(models)[set_of_model == one][:MAX_MODELS_LISTED]) for one in (0, 1))
        raise InputError(
            f"No battle links {first} with {second}, directly or through other models, so they cannot share a "
            "leaderboard. Add battles between them, or make a corpus of each set with `where`."
        )
    return Battles(models, a, b) if len(models) > 1 else None
