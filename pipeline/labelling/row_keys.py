"""The keys by which the record knows a row, wherever it stands in its file and whatever the other rows are.

A key is a hash of what a labeller is shown, then a dash and a tag. The tag only tells apart rows that read the same.
Stored labels are found by these keys, so what goes into them cannot change.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set

from pipeline.core.row import Row, Turn
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import as_key
from pipeline.corpus.corpus import Corpus

SHORT_HASH = 10  # digits; among 100,000 rows, a new row is taken for an old one about once in ten million


def content_hash(row: Row, rubric: Rubric) -> str:
    """Hash what one rubric asks about. Another rubric's inputs have no part in it, so adding one changes nothing."""
    inputs = [(name, list(map(_plain, row.inputs[name] or ()))) for name in sorted(rubric.inputs) if name in row.inputs]
    responses = [row.response, row.response_b] if rubric.pairwise else [row.response]
    answers = [None if text is None else _plain(text) for text in responses]
    return _hash(_turns(row.history), _plain(row.prompt), _turns(row.steps), answers, inputs)[:14]


def keys_of(corpus: Corpus, rubric: Rubric) -> list[str]:
    rows = corpus.with_inputs(rubric.inputs, rubric.name).rows()
    return tagged(corpus, (content_hash(row, rubric) for _, row in rows))


def tagged(corpus: Corpus, contents: Iterable[str]) -> list[str]:
    """Make keys of the rows' content hashes. Without ids, rows that read the same differ by group, then by place."""
    keys = []
    seen: Counter[str] = Counter()
    for position, content in enumerate(contents):
        groups = [factor.values[factor.codes[position]] for factor in corpus.groups.values()]
        key = f"{content}-{_hash(corpus.ids[position] if corpus.settings.columns.id else groups)[:4]}"
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key}.{seen[key]}")
    return keys


def short_key(key: str) -> str:
    """Shorten a key's hash, for the lists that name every row of a corpus. A label is always kept by the whole key."""
    content, _, tag = key.partition("-")
    return f"{content[:SHORT_HASH]}-{tag}"


def content_of(key: str) -> str:
    """Return the part of a key, whole or short, that rows with the same text share."""
    return key[:SHORT_HASH]


def as_recorded(keys: Sequence[str], recorded: Set[str]) -> list[str]:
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
    return [(turn["role"], _plain(turn["content"])) for turn in turns]


def _plain(text: str) -> str:
    """Leave out what changes when a file is merely saved again."""
    return as_key(text.replace("\r\n", "\n"))
