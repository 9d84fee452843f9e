"""Choosing a corpus's rows by `where`, and dividing them into groups."""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from pipeline.core.arrays import Mask
from pipeline.core.labels import Factor
from pipeline.core.spelling import as_key, fold
from pipeline.corpus.settings import CorpusSettings
from pipeline.corpus.snapshot import Snapshot
from pipeline.errors import InputError, nearest

MAX_GROUPS = 500
MAX_VALUES_REMEMBERED = 1000  # of a column, to suggest the nearest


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
