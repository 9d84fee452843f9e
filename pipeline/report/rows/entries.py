"""One row as the page's script gets it: its text, its human label, and what each judge said."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pipeline.core.labels import Caveat, Labels, Reason
from pipeline.core.row import Row
from pipeline.report.rows.listing import Listing
from pipeline.web.rows import Section, has_invisible_characters, plain_html, sections, text_html

DECIMALS = 4
_MAY_BE_MARKDOWN = re.compile(r"\*\*|`|^[#|]|~~~", re.MULTILINE)
_NOTES_ON_A_PAIR = {"reply": "A shown first", "reply_b_first": "B shown first, so its “a” means B"}

Entry = dict[str, Any]

Said = Mapping[str, Any]
"""What a judge said of a row in one repeat, under the keys of a line of `labels.jsonl`."""


def make_entry(listing: Listing, position: int, row: Row | None, said: Mapping[str, Sequence[Said]]) -> Entry:
    """Where text is to be left out, `row` is None and `said` is empty. It holds each judge's repeats."""
    parts = shown_sections(listing, row) if row else []
    return {
        "rubric": listing.rubric.name,
        "corpus": listing.corpus.name,
        "id": listing.corpus.ids[position],
        "groups": [[name, factor.values[factor.codes[position]]] for name, factor in listing.table.groups.items()],
        "parts": [{"kind": part.kind, "title": part.title, "text": part.text, "tool": part.by_tool} for part in parts],
        "human": _human(listing, position),
        "judges": [_judge(listing, name, position, said.get(name, ())) for name in listing.marks],
    }


def shown_sections(listing: Listing, row: Row) -> list[Section]:
    """Lay a row out, less the parts that its corpus lacks throughout, as one of recorded labels may."""
    return [
        part
        for part in sections(row, [listing.rubric])
        if (part.kind != "response" or listing.has_responses) and (part.kind != "request" or part.text)
    ]


def lay_out_markdown(entry: Entry, most_chars: int) -> int:
    """Give each part that has Markdown its HTML, unless there is too much. Return how many characters that took.

    A part with invisible characters gets HTML that shows them, however long it is.
    """
    for part in entry["parts"]:
        if has_invisible_characters(part["text"]):
            part["html"] = str(plain_html(part["text"]))
    parts = [part for part in entry["parts"] if not part["tool"] and _MAY_BE_MARKDOWN.search(part["text"])]
    chars = sum(len(part["text"]) for part in parts)
    if chars > most_chars:
        return 0
    for part in parts:
        part["html"] = str(text_html(part["text"]))
    return chars


def replies_in(said: Said, label: str | None) -> Iterator[tuple[str, str]]:
    """Yield each reply with a note on it. One that is just the label, as a recorded column's often is, adds nothing."""
    notes = _NOTES_ON_A_PAIR if said.get("reply_b_first") else {"reply": ""}
    for key, note in notes.items():
        if said.get(key) and (note or said[key] != label):
            yield note, said[key]


def _human(listing: Listing, position: int) -> dict[str, Any] | None:
    reference = listing.table.human_labels
    own = [{"name": name} | _first_outcome(labels, position) for name, labels in reference.labellers.items()]
    people = [person for person in own if person.get("reason") != Reason.BLANK]
    if not listing.ratings.sampled[position] and not people:
        return None
    return _outcome(reference.labels, listing.ratings.human[position], position) | {"people": people}


def _first_outcome(labels: Labels, position: int) -> dict[str, Any]:
    return _outcome(labels, labels.codes[0, position], position)


def _judge(listing: Listing, name: str, position: int, repeats: Sequence[Said]) -> dict[str, Any]:
    labels = listing.table.judges[name]
    replies = []
    for repeat, said in enumerate(repeats):
        label, _ = labels.spell(labels.codes[repeat, position])
        for order, text in replies_in(said, label):
            notes = [f"repeat {repeat + 1}"] if len(repeats) > 1 else []
            notes += [order] if order else []
            notes += [f"this row is item {said['number']}"] if said.get("number") else []
            replies.append({"note": ", ".join(notes), "text": text})
    flags = {flag for caveats in labels.caveats[:, position].tolist() if caveats for flag in Caveat(caveats)}
    details = {
        "orders": [_first_outcome(order, position) for order in labels.orders or ()],
        "caveats": [str(flag.name).lower() for flag in sorted(flags)],
        "explanation": next((said["explanation"] for said in repeats if said.get("explanation")), None),
        "replies": replies,
    }
    return (
        {"name": name, "marks": int(listing.marks[name][position])}
        | _outcome(labels, listing.ratings.judges[name][position], position)
        | {key: value for key, value in details.items() if value}
    )


def _outcome(labels: Labels, code: int, position: int) -> dict[str, Any]:
    label, reason = labels.spell(code)
    outcome: dict[str, Any] = {"label": label} if label else {"reason": reason}
    for key, array in (("score", labels.scores), ("probability", labels.probabilities)):
        if values := [value for value in array[:, position].tolist() if not math.isnan(value)]:
            outcome[key] = round(sum(values) / len(values), DECIMALS)
    return outcome
