"""Names for the kinds of numpy array that pass between the stages, and the few steps that they all need."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


def distinct(keys: Ints) -> Ints:
    """Return each key once, in order."""
    # On a million keys, np.unique takes 100 times as long to fill its hash table, or with counts twice the memory.
    in_order = np.sort(keys)
    is_first = np.ones(len(keys), bool)
    is_first[1:] = in_order[1:] != in_order[:-1]
    return in_order[is_first]


def mean_where_given(values: Floats) -> Floats:
    """Return the mean of each column's numbers that are not NaN, or NaN where all are."""
    if len(values) == 1:
        return np.asarray(values[0], float)
    total, count = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    for line in values:  # one at a time, so that a million rows need no second copy
        given = ~np.isnan(line)
        total += np.where(given, line, 0)
        count += given
    return total / np.where(count > 0, count, np.nan)


def ones(count: int) -> Floats:
    """Return ones that cannot be changed, and take no memory."""
    return np.broadcast_to(1.0, count)


def crossed(columns: Iterable[Ints], rows: int) -> Ints:
    """Give each row a code for its combination of codes in these columns. Codes are -1 or more."""
    codes: Ints = np.zeros(rows, int)
    for column in columns:
        digits = column.astype(int) + 1  # from 0 up
        _, codes = np.unique(codes * (digits.max(initial=0) + 1) + digits, return_inverse=True)
    return codes


def weights_at(weights: Floats | None, rows: Ints | Mask) -> Floats | None:
    """Return the weights of these rows, or None where there are no weights."""
    if weights is None:
        return None
    return weights[rows]
