"""The keys by which the record identifies rows, and sampling frames, which list the keys that a draw could pick.

A key is a hash of the row's content, a dash and a tag. The tag only tells apart rows with the same content. A key does
not depend on the row's position or on other rows. Stored labels are found by key, so what goes into one cannot change.
"""

import base64
import hashlib
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set

import numpy as np
from pydantic import BaseModel

from pipeline.core.arrays import Ints
from pipeline.core.row import Row, Turn
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import as_key
from pipeline.corpus.corpus import Corpus

SHORT_HASH = 10  # digits; among 100,000 rows, a new row is taken for an old one about once in ten million


def content_hash(row: Row, rubric: Rubric) -> str:
    """Hash the texts that one rubric asks about. Other rubrics' inputs are left out, so adding a rubric is safe."""
    inputs = [
        (name, list(map(_normalised, row.inputs[name] or ()))) for name in sorted(rubric.inputs) if name in row.inputs
    ]
    responses = [row.response, row.response_b][: rubric.answer.responses]
    texts = [None if text is None else _normalised(text) for text in responses]
    return _hash(_turns(row.history), _normalised(row.prompt), _turns(row.steps), texts, inputs)[:14]


def keys_of(corpus: Corpus, rubric: Rubric) -> list[str]:
    rows = corpus.with_inputs(rubric.inputs, rubric.name).rows()
    return add_tags(corpus, (content_hash(row, rubric) for _, row in rows))


def add_tags(corpus: Corpus, contents: Iterable[str]) -> list[str]:
    """Turn content hashes into keys. A tag is made from the id or, without ids, from the group and the order."""
    keys = []
    seen: Counter[str] = Counter()
    for position, content in enumerate(contents):
        groups = [factor.values[factor.codes[position]] for factor in corpus.groups.values()]
        key = f"{content}-{_hash(corpus.ids[position] if corpus.settings.columns.id else groups)[:4]}"
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key}.{seen[key]}")
    return keys


def short_key(key: str) -> str:
    """Shorten a key for a frame, which lists every row of a corpus. A label is always stored under the whole key."""
    content, _, tag = key.partition("-")
    return f"{content[:SHORT_HASH]}-{tag}"


def content_of(key: str) -> str:
    """Return the part of a key, whole or short, that rows with the same text share."""
    return key[:SHORT_HASH]


def match_to_record(keys: Sequence[str], recorded: Set[str]) -> list[str]:
    """Give each row the key that the record has for it. A row whose id has changed is found by its content alone.

    `recorded` holds short keys.
    """
    whole = {short_key(key): key for key in keys}
    unclaimed_tags = defaultdict(list)
    for key in sorted(recorded - whole.keys()):
        unclaimed_tags[content_of(key)].append(key.partition("-")[2])
    found = {}
    for key in sorted(whole[short] for short in whole.keys() - recorded):
        if tags := unclaimed_tags.get(content_of(key)):
            found[key] = f"{key.partition('-')[0]}-{tags.pop()}"
    return [found.get(key, key) for key in keys]


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _turns(turns: Sequence[Turn]) -> list[tuple[str, str]]:
    return [(turn["role"], _normalised(turn["content"])) for turn in turns]


def _normalised(text: str) -> str:
    """Remove the differences that saving a file again can cause."""
    return as_key(text.replace("\r\n", "\n"))


# Sampling frames

Frame = dict[str, int]
"""Each row's stratum, by the row's `short_key`."""


class PackedFrame(BaseModel, frozen=True, defer_build=True):
    """A frame as the record stores it: the difference from an earlier frame, so only a first draw lists every row."""

    base: str | None  # the draw from whose frame this one differs by `added` and `removed`
    added: str
    removed: str
    strata: str | None  # each row's; None where the frame is the same as its base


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
    return dict(zip(_in_order(keys), _unpack(packed.strata).tolist(), strict=True))


def unpack_numbers(packed: PackedFrame) -> tuple[Ints, Ints]:
    """Return the keys, as numbers, and the strata of a log's frame. Raises ValueError if the frame is damaged."""
    keys, _ = _unpack(packed.added).reshape(2, -1).cumsum(axis=1)
    return keys, _unpack(packed.strata or "").reshape(keys.shape)


def key_as_number(key: str) -> int:
    return _as_numbers(key)[0]


def number_as_key(number: int) -> str:
    digits = f"{number:0{SHORT_HASH + 4}x}"
    return f"{digits[:SHORT_HASH]}-{digits[SHORT_HASH:]}"


def _in_order(keys: Iterable[str]) -> list[str]:
    return sorted(keys, key=_as_numbers)


def _as_numbers(key: str) -> tuple[int, int]:
    """Read a key's two hashes as one number. The second number tells apart rows that have both hashes in common."""
    hashes, _, repeat = key.partition(".")
    return int(hashes.replace("-", ""), 16), int(repeat or 1)


def _pack_keys(keys: Iterable[str]) -> str:
    """Store the differences between sorted keys, which are smaller than the keys and so compress better."""
    numbers = np.array(sorted(map(_as_numbers, keys)), np.int64).reshape(-1, 2)
    return _pack(np.diff(numbers, axis=0, prepend=0).T.ravel().tolist())


def _unpack_keys(text: str) -> list[str]:
    numbers = _unpack(text).reshape(2, -1).cumsum(axis=1).T.tolist()
    return [number_as_key(hashes) + (f".{repeat}" if repeat > 1 else "") for hashes, repeat in numbers]


def _pack(numbers: Sequence[int]) -> str:
    """Put the first byte of every number first, then the second, and so on. The high bytes then make runs of zeros."""
    by_byte = np.array(numbers, "<i8").view(np.uint8).reshape(-1, 8).T
    return base64.b64encode(zlib.compress(by_byte.tobytes())).decode()


def _unpack(text: str) -> Ints:
    try:
        by_byte = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).reshape(8, -1)
    except zlib.error as error:
        raise ValueError(error) from None
    return by_byte.T.copy().view("<i8").ravel()
