"""A corpus that grows over time: reading its times, and giving each row a period and a key that outlasts rotation."""

import hashlib
import re
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
from dateutil import parser

from pipeline.core.arrays import Floats, Ints, Mask
from pipeline.core.labels import Factor
from pipeline.core.periods import Monitor, periods_of
from pipeline.core.spelling import as_key, as_number, as_text
from pipeline.corpus.fields import Header
from pipeline.corpus.settings import Columns
from pipeline.corpus.source import FILE_COLUMN, Snapshot
from pipeline.errors import InputError

DAY = 86_400  # seconds
EARLIEST, LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2000, 2100))
SPREADSHEET_EPOCH = 25_569  # 1 January 1970, in a spreadsheet's count of days
MAX_PERIODS = 2000
KEY_BYTES = 7  # as in the short keys of a frame
SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing

USUAL_NAMES = ("time", "timestamp", "created_at", "created", "datetime", "date", "start_time", "ts")
HOW_TO_WRITE = "Write it as ISO 8601, such as 2026-03-02T14:30:00Z, or as epoch seconds or milliseconds."

_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d),?(.*)")
_YEAR_FIRST = re.compile(r"(\d{4})[/.年] ?(\d\d?)[/.月] ?(\d\d?)日?(.*)")
_ROUNDED = re.compile(r"\d([.,]\d{0,5})?e\+?\d+", re.IGNORECASE)
_NAMED_OFFSET = re.compile(r"(?:UTC|GMT) ?(?=[-+]\d)|\[[\w/+-]+\]$|(?<=\d) \([\w ]+\)$")
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)  # a date that reads differently under each lacks a part


class UnreadableTime(ValueError):
    """Its message ends the sentence "The time ..."."""


def read_time(cell: object, day_first: Callable[[], bool | None]) -> float:
    """Return a time as epoch seconds. One without a zone is in UTC.

    `day_first` is called only for a date such as 03/04/2026, and returns None where the order is not known.

    >>> [read_time(cell, lambda: None) for cell in ("2026-03-02T01:00+01:00", 1772409600000, 46083, "2 Mar 2026")]
    [1772409600.0, 1772409600.0, 1772409600.0, 1772409600.0]
    """
    text = as_key(cell)
    starts_as_iso = text[:4].isdigit() and text[4:5] == "-"
    if starts_as_iso:
        readings = [_parsed(text, text).timestamp()]
    elif (number := as_number(text)) is not None:
        readings = _from_number(text, number)
    else:
        readings = [_from_words(text, day_first).timestamp()]
    for seconds in readings:
        if EARLIEST <= seconds < LATEST:
            return seconds
    raise UnreadableTime(f"'{text}' is not in the years 2000 to 2099. {HOW_TO_WRITE}")


def _from_number(text: str, number: float) -> list[float]:
    """Return the number's time in each unit. Their ranges do not overlap, so at most one is in this century."""
    if _ROUNDED.fullmatch(text):
        raise UnreadableTime(f"'{text}' has lost its last digits, as in a spreadsheet. Export it again, as text.")
    if text.isdigit() and len(text) in (8, 14) and text.startswith("20"):
        return [_parsed(text, text).timestamp()]
    in_each_unit = [(number - SPREADSHEET_EPOCH) * DAY, number, number / 1e3, number / 1e6, number / 1e9]
    return [round(seconds, 3) for seconds in in_each_unit]


def _from_words(text: str, day_first: Callable[[], bool | None]) -> datetime:
    if not text:
        raise UnreadableTime("is blank. Fill it in, or remove the row if it is not a response.")
    if found := _YEAR_FIRST.fullmatch(text):
        return _parsed("{}-{:0>2}-{:0>2}{}".format(*found.groups()), text)
    if not (found := _DAY_AND_MONTH.fullmatch(text)):
        return _parsed(text, text)
    first, _, second, year, rest = found.groups()
    is_day_first = True if int(first) == int(second) else _order_shown(text)
    if is_day_first is None and (is_day_first := day_first()) is None:
        raise UnreadableTime(
            f"'{text}' is ambiguous: the day or the month could come first. Write it as ISO 8601, such as 2026-03-02, "
            "or set `day_first: true` or `false` under `monitor`."
        )
    day, month = (first, second) if is_day_first else (second, first)
    return _parsed(f"{year if len(year) == 4 else '20' + year}-{month:0>2}-{day:0>2}{rest}", text)


def _order_shown(text: str) -> bool | None:
    """Return whether a date has its day before its month, or None if it does not show that."""
    found = _DAY_AND_MONTH.fullmatch(text)
    if found is None or max(int(found[1]), int(found[3])) <= 12:
        return None
    return int(found[1]) > 12


def _parsed(text: str, as_written: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        try:
            # dateutil would read UTC+2 as two hours behind, and fills in whatever a date lacks.
            plain = _NAMED_OFFSET.sub("", text)
            moment, other = (parser.parse(plain, default=default, tzinfos=_zone) for default in _DEFAULTS)
        except UnreadableTime:
            raise
        except (ValueError, OverflowError):
            raise UnreadableTime(f"'{as_written[:60]}' cannot be read. {HOW_TO_WRITE}") from None
        if moment != other:
            raise UnreadableTime(f"'{as_written}' lacks its day, its month or its year. {HOW_TO_WRITE}") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:  # CST, IST and BST each name several zones
        raise UnreadableTime(f"has the zone '{name}', which could be several. Give its offset, such as +01:00.")
    return offset


@dataclass(frozen=True, eq=False)
class Log:
    """When each row of a monitored corpus was written."""

    every: str
    periods: Factor
    days: Ints  # from 1 January 1970, in UTC
    keys: Ints  # hashes of each row's time, id and text, which no change to the files moves
    sizes: Floats | None  # under `sample`, how many rows of the log each stands for
    repeated: int  # rows that were left out as copies of others

    def take(self, rows: Ints) -> "Log":
        sizes = None if self.sizes is None else self.sizes[rows]
        return replace(self, periods=self.periods.take(rows), days=self.days[rows], keys=self.keys[rows], sizes=sizes)


def with_time_column(columns: Columns, header: Header) -> Columns:
    time = columns.time or header.usual(USUAL_NAMES)
    if time is None:
        raise InputError(
            f"monitor: {header.file} has no column of times under a usual name. Name it, as in "
            f"`columns: {{time: NAME}}`. Its columns are: {', '.join(list(header.paths)[:40])}."
        )
    return columns.model_copy(update={"time": time})


def read_log(
    snapshot: Snapshot,
    columns: Columns,
    monitor: Monitor,
    wanted: Mask,
    grouped_by: Sequence[str],
    drawn: Collection[int],
    seed: int,
) -> tuple[Log, Mask]:
    """Read the wanted records' times. Return the log, and which records are in it: no copy, and only the sample.

    `drawn` holds the keys of the rows that people were given to label.
    """
    positions = np.flatnonzero(wanted)
    days, keys = _days_and_keys(snapshot, columns, monitor, wanted)
    if days.max() - days.min() > MAX_PERIODS * {"day": 1, "week": 7, "month": 31}[monitor.every]:
        raise InputError(
            f"From {snapshot.where(positions[days.argmin()])} to {snapshot.where(positions[days.argmax()])} there are "
            f"over {MAX_PERIODS:,} {monitor.every}s, which is the limit. Check those times, or take longer periods."
        )
    is_copy = _tell_apart(snapshot, positions, keys, grouped_by, has_ids=bool(columns.id))
    log = Log(monitor.every, periods_of(days, monitor.every), days, keys, None, int(is_copy.sum()))
    rows = np.flatnonzero(~is_copy)
    if monitor.sample:
        sizes = np.zeros(len(keys))
        sizes[rows] = _sample(log.take(rows), monitor.sample, seed)
        log = replace(log, sizes=sizes)
        # A late row may push a drawn one out of the sample. That row stays for its label, and stands for no other.
        rows = rows[(sizes[rows] > 0) | np.isin(keys[rows], list(drawn))]
    kept = np.zeros(len(snapshot), bool)
    kept[positions[rows]] = True
    return log.take(rows), kept


def _days_and_keys(snapshot: Snapshot, columns: Columns, monitor: Monitor, wanted: Mask) -> tuple[Ints, Ints]:
    assert columns.time
    getter = snapshot.header.getter
    get_time = getter(columns.time)
    id_getters = [getter(column) for column in columns.id or () if column != FILE_COLUMN]  # a file may be renamed
    text_getters = [getter(column) for column in (columns.prompt, columns.response, columns.response_b) if column]

    @lru_cache
    def day_first() -> bool | None:
        if monitor.day_first is not None:
            return monitor.day_first
        shown = {_order_shown(as_key(get_time(record))) for record in snapshot} - {None}
        return shown.pop() if len(shown) == 1 else None

    days, keys = array("i"), bytearray()
    for record in snapshot.only(wanted):
        try:
            seconds = int(read_time(get_time(record), day_first))
        except UnreadableTime as problem:
            where = snapshot.where(int(np.flatnonzero(wanted)[len(days)]))
            raise InputError(f"{where}: the time in '{columns.time}' {problem}") from None
        days.append(seconds // DAY)
        # Stored labels are found by these keys, so what goes into them cannot change.
        text = str(seconds)
        for get in id_getters:
            text += f"\0{as_key(get(record))}"
        for get in text_getters:
            text += f"\0{get(record)}"
        keys += hashlib.sha256(text.encode(errors="replace")).digest()[:8]
    return np.frombuffer(days, np.int32), (np.frombuffer(keys, "<u8") >> (64 - 8 * KEY_BYTES)).astype(np.int64)


def _tell_apart(snapshot: Snapshot, positions: Ints, keys: Ints, grouped_by: Sequence[str], has_ids: bool) -> Mask:
    """Return which rows are copies of others, and give each remaining row that shares its key a key of its own.

    Rotated files may overlap. Without ids, two equal rows in one file are two users who said the same. Rows of
    different groups are never copies, even where the groups are the files.
    """
    in_order = np.sort(keys)
    repeated_keys = in_order[1:][in_order[1:] == in_order[:-1]]
    rows = np.flatnonzero(np.isin(keys, repeated_keys))
    shares_a_key = np.zeros(len(snapshot), bool)
    shares_a_key[positions[rows]] = True
    group_getters = [snapshot.header.getter(column) for column in grouped_by]
    is_copy = np.zeros(len(keys), bool)
    seen_in_file: Counter[tuple[str, int]] = Counter()  # by file and identity
    kept_by_identity: Counter[int] = Counter()
    kept_by_key: Counter[int] = Counter()
    for row, record in zip(rows.tolist(), snapshot.only(shares_a_key), strict=False):
        key, groups = int(keys[row]), tuple(as_key(get(record)) for get in group_getters)
        file = as_text(record.pop(FILE_COLUMN, None))
        identity = hash((key, groups, None if has_ids else repr(record)))
        seen_in_file[file, identity] += 1
        is_copy[row] = kept_by_identity[identity] >= (1 if has_ids else seen_in_file[file, identity])
        if not is_copy[row]:
            keys[row] = key ^ kept_by_key[key]  # the first keeps its key, and the rest are numbered in the last bits
            kept_by_identity[identity] += 1
            kept_by_key[key] += 1
    return is_copy


def _sample(log: Log, size: int, seed: int) -> Floats:
    """Return how many rows each stands for, if each period keeps those with the lowest tickets. The rest get 0."""
    tickets = log.keys.astype(np.uint64) + np.uint64(seed % 2**63)
    for _ in range(2):  # rows that say the same have keys that differ only in their last bits
        tickets *= SCRAMBLER
        tickets ^= tickets >> np.uint64(32)
    counts = np.bincount(log.periods.codes)
    by_period_then_ticket = np.lexsort((tickets, log.periods.codes))
    start_of_own_period = np.repeat(np.cumsum(counts) - counts, counts)
    place_in_period = np.empty(len(tickets), int)
    place_in_period[by_period_then_ticket] = np.arange(len(tickets)) - start_of_own_period
    return np.where(place_in_period < size, np.maximum(counts / size, 1)[log.periods.codes], 0.0)
