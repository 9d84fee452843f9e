"""What is kept in memory of each row: its id, hashes, groups and label cells. The text stays on disk."""

import hashlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints, Mask
from pipeline.core.labels import Factor
from pipeline.core.row import Record, Row
from pipeline.core.spelling import as_key, fold
from pipeline.corpus.columns import RowReader, read_input
from pipeline.corpus.conversation import NOT_SHOWN
from pipeline.corpus.fields import Getter
from pipeline.corpus.settings import Columns, CorpusSettings
from pipeline.corpus.source import Snapshot
from pipeline.errors import InputError, nearest

ID_SEPARATOR = "/"
HASH_BYTES = 8
MAX_GROUPS = 500
MAX_VALUES_REMEMBERED = 1000  # of a column, to suggest the nearest


@dataclass(frozen=True, eq=False)
class RowIndex:
    ids: list[str]
    snapshot_positions: Ints
    content_hashes: Ints  # of each row's id, request and response
    prompts: Ints  # equal for rows with the same prompt and history, or in the same cluster
    requests: Ints  # the same, but rows also differ by their inputs, and a blank request equals no other
    has_response: Mask
    has_text: Mask  # whether the response, or a step before it, is more than blank
    has_steps: Mask
    has_images: Mask
    has_parts_not_shown: Mask  # such as a sound, or an image that is not at hand
    longer: Ints  # for pairs: 1 where the first response is the longer, -1 where the other is, else 0
    has_response_b: Mask
    cells: dict[str, list[str]]  # of the columns that hold labels, groups and strata

    def clustered_by(self, column: str) -> "RowIndex":
        """A row whose cell is blank is a cluster of its own."""
        keys = (cell or f"\0{row_id}" for cell, row_id in zip(self.cells[column], self.ids, strict=True))
        clusters = _hashes(keys)
        return replace(self, prompts=clusters, requests=clusters)

    def random_rows(self, count: int, seed: int, units: Factor | None) -> Ints:
        """Pick `count` rows, and the rest of their units. A larger sample holds every row of a smaller one."""
        ranks = _hashes(f"{seed}\0{key}" for key in (units.values if units else self.ids))
        ranks = ranks[units.codes] if units else ranks
        return np.flatnonzero(ranks <= np.sort(ranks)[:count][-1])

    def take(self, kept: Ints) -> "RowIndex":
        arrays = {name: value[kept] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        cells = {column: [cells[row] for row in kept] for column, cells in self.cells.items()}
        return RowIndex(ids=[self.ids[row] for row in kept], cells=cells, **arrays)


def index_rows(
    snapshot: Snapshot, columns: Columns, reader: RowReader, wanted: Mask, kept_columns: Iterable[str]
) -> RowIndex:
    getters = {column: snapshot.header.getter(column) for column in kept_columns}
    id_reader = IdReader(snapshot, columns.id)
    positions = np.flatnonzero(wanted).astype(np.int32)
    ids: list[str] = []
    cells: dict[str, list[str]] = {column: [] for column in getters}
    inputs = {
        name: snapshot.header.getter(column) for name, column in columns.inputs.items() if snapshot.header.find(column)
    }
    content_hashes, prompt_hashes, request_hashes, traits = bytearray(), bytearray(), bytearray(), bytearray()
    for position, record in zip(map(int, positions), snapshot.only(wanted), strict=True):
        row = reader.read(id_reader.read(position, record), record)
        # Stored human labels are found by these hashes, so what goes into them for a plain row cannot change.
        prompt = f"{row.history}{row.prompt}" if columns.prompt else row.id
        answer = row.response if not row.steps and row.response_b is None else (row.steps, row.response, row.response_b)
        content_hashes += _hash(f"{row.id}\0{prompt}\0{answer}")
        # One question about two images is two requests, also where the images cannot be shown.
        images = "".join(source or row.id for source in row.missing_images) if row.missing_images else ""
        prompt_hash = _hash(prompt + images)
        prompt_hashes += prompt_hash
        request_hashes += prompt_hash if row.prompt.strip() and not inputs else _hash(_request(row, inputs) + images)
        traits.extend(_traits(row))
        ids.append(row.id)
        for column, get in getters.items():
            cells[column].append(sys.intern(as_key(get(record))))
    check_unique(snapshot, ids, positions)
    by_trait = _Traits(*np.frombuffer(traits, bool).reshape(len(ids), -1).T)
    return RowIndex(
        ids=ids,
        snapshot_positions=positions,
        content_hashes=_as_integers(content_hashes),
        prompts=_as_integers(prompt_hashes),
        requests=_as_integers(prompt_hashes if request_hashes == prompt_hashes else request_hashes),
        has_response=by_trait.has_response,
        has_text=by_trait.has_text,
        has_steps=by_trait.has_steps,
        has_images=by_trait.has_images,
        has_parts_not_shown=by_trait.has_parts_not_shown,
        longer=by_trait.a_is_longer.astype(np.int8) - by_trait.b_is_longer,
        has_response_b=by_trait.has_response_b,
        cells=cells,
    )


def _request(row: Row, inputs: Mapping[str, Getter]) -> str:
    """Give the text that tells one request from another. A row that asks nothing has only its id."""
    given = {name: texts for name, get in sorted(inputs.items()) if (texts := read_input(get(row.record)))}
    # An expected answer alone, such as "yes", does not make rows with no prompt the same request.
    if not (row.prompt.strip() or row.history or given.keys() - {"reference"}):
        return row.id
    return f"{row.history}{row.prompt}{given or ''}"


class _Traits(NamedTuple):
    """Yes-or-no facts, each as an array over the rows."""

    has_response: Mask
    has_text: Mask
    has_steps: Mask
    has_images: Mask
    has_parts_not_shown: Mask
    has_response_b: Mask
    a_is_longer: Mask
    b_is_longer: Mask


def _traits(row: Row) -> tuple[bool, ...]:
    """Give the fields of `_Traits`, in their order. A named tuple would take twice as long."""
    response = row.response or ""
    has_parts_not_shown = NOT_SHOWN in row.prompt or ("]" in response and NOT_SHOWN in response)  # the first is quick
    for turn in (*row.history, *row.steps, *row.after):
        has_parts_not_shown |= NOT_SHOWN in turn["content"]
    longer_by = 0 if row.response_b is None else len(response) - len(row.response_b)
    has_response, has_response_b = row.response is not None, row.response_b is not None
    has_text, has_steps = bool(row.steps or (response and not response.isspace())), bool(row.steps)
    has_images, a_is_longer, b_is_longer = bool(row.images), longer_by > 0, longer_by < 0
    return has_response, has_text, has_steps, has_images, has_parts_not_shown, has_response_b, a_is_longer, b_is_longer


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()[:HASH_BYTES]


def _hashes(texts: Iterable[str]) -> Ints:
    return _as_integers(b"".join(map(_hash, texts)))


def _as_integers(hashes: bytes | bytearray) -> Ints:
    return np.frombuffer(hashes, "<i8")


# Ids


class IdReader:
    """Joins a record's id columns. Without any, its number among the data rows serves."""

    def __init__(self, snapshot: Snapshot, columns: Sequence[str] | None) -> None:
        self._snapshot = snapshot
        self._columns = columns or ()
        self._getters = [snapshot.header.getter(column) for column in self._columns]

    def read(self, position: int, record: Record) -> str:
        if not self._getters:
            return str(position + 1)
        if len(self._getters) == 1 and (only_part := as_key(self._getters[0](record))):
            return only_part
        parts = [as_key(get(record)) for get in self._getters]
        if not all(parts):
            raise InputError(
                f"{self._snapshot.where(position)} has no id in column '{', '.join(self._columns)}'. Fill it in, "
                "or remove the row if it is not a response."
            )
        return ID_SEPARATOR.join(parts)


def check_unique(snapshot: Snapshot, ids: Sequence[str], positions: Iterable[int]) -> None:
    """`positions` says where in the snapshot each id is from."""
    if len(set(ids)) == len(ids):
        return
    first_seen: dict[str, int] = {}
    for position, row_id in zip(positions, ids, strict=True):
        if row_id in first_seen:
            raise InputError(
                f"The id '{row_id}' is repeated: {snapshot.where(first_seen[row_id])} and {snapshot.where(position)}. "
                "Remove one, or list columns that are unique together, as in `columns: {id: [file, id]}`."
            )
        first_seen[row_id] = position


# Selecting and grouping


def rows_wanted(snapshot: Snapshot, where: Mapping[str, Sequence[str]]) -> Mask:
    """Return which records have, in every column of `where`, one of its values. Letter case does not matter."""
    wanted = np.ones(len(snapshot), bool)
    for name, values in where.items():
        get = snapshot.header.getter(snapshot.header.require(name, "where"))
        allowed = {fold(as_key(value)) for value in values}
        matches = np.fromiter((fold(as_key(get(record))) in allowed for record in snapshot), bool, len(snapshot))
        if not matches.any():
            present = dict.fromkeys(as_key(get(record)) for record in islice(snapshot, MAX_VALUES_REMEMBERED))
            first = values[0] if values else ""
            raise InputError(
                f"where: no row of {snapshot.source.title} has '{first}' in '{name}'. {nearest(first, present)}"
            )
        wanted &= matches
    if not wanted.any():
        raise InputError(f"where: no row of {snapshot.source.title} meets all the conditions. Loosen one.")
    return wanted


def groups_of(name: str, cells: Mapping[str, Sequence[str]]) -> Factor:
    """Group the rows by one column's cells, or by the combinations of several."""
    factor = Factor.crossed(cells) if len(cells) > 1 else Factor.of(*cells.values())
    if len(factor.values) > MAX_GROUPS:
        raise InputError(
            f"group_by: '{name}' has {len(factor.values):,} values, and the limit is {MAX_GROUPS}. "
            "Group by a coarser column."
        )
    return factor


def check_reference_group(settings: CorpusSettings, groups: Mapping[str, Factor]) -> None:
    def require(value: str, values: Sequence[str]) -> None:
        if value not in values:
            raise InputError(f"reference_group: no group of `group_by` is '{value}'. {nearest(value, values)}")

    if isinstance(settings.reference_group, dict):
        for column, value in settings.reference_group.items():
            require(value, groups[column].values if column in groups else ())
    elif settings.reference_group:
        require(settings.reference_group, [value for factor in groups.values() for value in factor.values])
