"""A draw's sampling frame: every row that it could have picked, each with its stratum, packed to keep the record small.

A frame is stored as its difference from an earlier one, so only the first draw from a corpus lists all the rows.
"""

import base64
import zlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pipeline.labelling.entries import PackedFrame
from pipeline.labelling.row_keys import SHORT_HASH

Frame = dict[str, int]
"""Each row's stratum, by the row's `short_key`."""


def pack_frame(frame: Frame, earlier: Mapping[str, Frame]) -> PackedFrame:
    """Pack a frame against the most similar of the `earlier` ones, which are given by the names of their draws."""
    differences = {name: len(frame.keys() ^ other.keys()) for name, other in earlier.items()}
    name = min(differences, key=lambda name: (differences[name], earlier[name] != frame), default=None)
    if name is not None and differences[name] >= len(frame):
        name = None
    base = {} if name is None else earlier[name]
    return PackedFrame(
        base=name,
        added=_pack_keys(frame.keys() - base.keys()),
        removed=_pack_keys(base.keys() - frame.keys()),
        strata=None if frame == base else _pack([frame[key] for key in _in_order(frame)]),
    )


def unpack_frame(packed: PackedFrame, base: Frame) -> Frame:
    """Raises ValueError if the frame is damaged."""
    if packed.strata is None:
        return base
    keys = (base.keys() - _unpack_keys(packed.removed)).union(_unpack_keys(packed.added))
    return dict(zip(_in_order(keys), _unpack(packed.strata), strict=True))


def _in_order(keys: Iterable[str]) -> list[str]:
    return sorted(keys, key=_as_numbers)


def _as_numbers(key: str) -> tuple[int, int]:
    """Read a key's two hashes as one number. The second number tells apart rows that have both hashes in common."""
    hashes, _, repeat = key.partition(".")
    return int(hashes.replace("-", ""), 16), int(repeat or 1)


def _pack_keys(keys: Iterable[str]) -> str:
    """The steps between sorted keys are smaller numbers than the keys are, and so compress better."""
    numbers = np.array(sorted(map(_as_numbers, keys)), np.int64).reshape(-1, 2)
    return _pack(np.diff(numbers, axis=0, prepend=0).T.ravel().tolist())


def _unpack_keys(text: str) -> list[str]:
    hashes, repeats = np.array(_unpack(text), np.int64).reshape(2, -1).cumsum(axis=1).tolist()
    digits = (f"{number:0{SHORT_HASH + 4}x}" for number in hashes)
    return [
        f"{both[:SHORT_HASH]}-{both[SHORT_HASH:]}" + (f".{repeat}" if repeat > 1 else "")
        for both, repeat in zip(digits, repeats, strict=True)
    ]


def _pack(numbers: Sequence[int]) -> str:
    """Put the first byte of every number first, then the second, and so on. The high bytes then make runs of zeros."""
    by_byte = np.array(numbers, "<i8").view(np.uint8).reshape(-1, 8).T
    return base64.b64encode(zlib.compress(by_byte.tobytes())).decode()


def _unpack(text: str) -> list[int]:
    try:
        by_byte = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).reshape(8, -1)
    except zlib.error as error:
        raise ValueError(error) from None
    return [int(number) for number in by_byte.T.copy().view("<i8").ravel().tolist()]
