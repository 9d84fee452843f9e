"""Which rows are a labeller's to do, in what order, and which of them still wait."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.core.arrays import Mask
from pipeline.core.hashing import digest
from pipeline.core.labels import Label
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import as_text
from pipeline.human.ledger import Ledger, decided, is_adjudicated, looked_at, needs_adjudication
from pipeline.human.record import Answer, Labeller, Sheet


class Ask(NamedTuple):
    """One rubric's question on one row, as it stands for one labeller."""

    ledger: Ledger
    position: int
    waits: bool
    own: Answer | None
    others: list[Answer]  # what an adjudicator decides between; anyone else labels blind


class Reading(NamedTuple):
    """One row, with all that is asked about it."""

    position: int
    asks: list[Ask]

    @property
    def waits(self) -> bool:
        return any(ask.waits for ask in self.asks)

    @property
    def is_put_off(self) -> bool:
        return any(ask.waits and ask.own and ask.own.state == "later" for ask in self.asks)

    @property
    def is_swapped(self) -> bool:
        """Whether a pair is shown with response b first. That is the same for everyone, so their notes agree."""
        keys = [ask.ledger.keys[self.position] for ask in self.asks if ask.ledger.rubric.pairwise]
        return bool(keys) and int(digest("order", keys[0]), 16) % 2 == 1


def workload(ledgers: Sequence[Ledger], who: Labeller) -> list[Reading]:
    """List a labeller's rows, round by round.

    Each person has a shuffled order of their own. Whatever part they finish is then a random one, and two people who
    work at once rarely meet on a row.
    """
    readings: dict[int, Reading] = {}
    places: dict[int, tuple[int, str]] = {}
    for ledger in ledgers:
        rounds = {draw.name: draw.round for draw in ledger.draws}
        for ask in _asks(ledger, who):
            readings.setdefault(ask.position, Reading(ask.position, [])).asks.append(ask)
            drawn = ledger.drawn[ask.position]
            places.setdefault(ask.position, (rounds[drawn.draw], digest(who.person, drawn.row)))
    return [readings[position] for position in sorted(readings, key=places.__getitem__)]


def with_kept_part(ledgers: Sequence[Ledger], who: Labeller) -> Labeller:
    """Give a person who states no part the one that they had in the latest round that they worked on.

    Otherwise a second labeller who forgets `--second` would start to overrule the first.
    """
    if who.task != "label":
        return who
    rounds = {draw.name: draw.round for ledger in ledgers for draw in ledger.draws}
    work = [(answer.who, answer.on) for ledger in ledgers for answer in ledger.recorded()]
    work += [(sheet.who, cell.on) for sheet in ledgers[0].record.all(Sheet) for cell in sheet.cells]
    parts = defaultdict(set)
    for worker, row in work:
        if row.draw in rounds and (worker.person, worker.kind) == (who.person, who.kind):
            parts[rounds[row.draw]].add(worker.task)
    if not parts or "label" in parts[max(parts)]:
        return who
    return who.model_copy(update={"task": "second" if "second" in parts[max(parts)] else "adjudicate"})


def split_workload(ledgers: Sequence[Ledger], people: Sequence[Labeller]) -> list[list[Reading]]:
    """Deal each waiting row to one of the people for whom it waits, at random and as evenly as that allows."""
    waiting = [{one.position: one for one in workload(ledgers, who) if one.waits} for who in people]
    takers = defaultdict(list)
    for person, readings in enumerate(waiting):
        for position in readings:
            takers[position].append(person)
    shares: list[set[int]] = [set() for _ in people]
    # Rows that few people can take go first, so that the others can even the shares out.
    for position in sorted(takers, key=lambda position: (len(takers[position]), digest(ledgers[0].keys[position]))):
        min((shares[person] for person in takers[position]), key=len).add(position)
    return [
        [reading for position, reading in readings.items() if position in share]
        for readings, share in zip(waiting, shares, strict=True)
    ]


def labelled_in_columns(ledger: Ledger, who: Labeller) -> Mask:
    """Return the rows that came with a label. People do again what a model labelled."""
    return looked_at(ledger.in_columns) & (ledger.in_columns.kind in ("people", who.kind))


def _asks(ledger: Ledger, who: Labeller) -> list[Ask]:
    by_row, in_columns = ledger.answers(), labelled_in_columns(ledger, who)
    adjudicating = who.task == "adjudicate"
    asks = []
    for position in ledger.drawn:
        answers = [answer for answer in by_row.get(position, ()) if answer.who.kind in ("people", who.kind)]
        own = next((answer for answer in answers if _is_by(answer, who)), None)
        unanswered = own is None or not own.is_decided
        if who.task == "label":
            waits = not (decided(answers, "label", "adjudicate") or in_columns[position])
        elif who.task == "second":
            waits = unanswered
        elif own or needs_adjudication(answers, ledger):
            waits = unanswered and not is_adjudicated(answers, ledger)
        else:
            continue
        asks.append(Ask(ledger, position, waits, own, decided(answers, "label", "second") if adjudicating else []))
    return asks


def _is_by(answer: Answer, who: Labeller) -> bool:
    same_part = (answer.who.task == "adjudicate") == (who.task == "adjudicate")
    return same_part and (answer.who.person, answer.who.kind) == (who.person, who.kind)


CANNOT_DECIDE = "cannot decide"
LATER = "later"


def as_written(label: Label, swapped: bool) -> str:
    """Write a class or a score. With `swapped`, turn a pair's label from one order into the other."""
    if label.score is not None:
        return as_text(label.score)
    return {"a": "b", "b": "a"}.get(label.name, label.name) if swapped else label.name


def allowed_labels(rubric: Rubric) -> str:
    labels = "a score from {} to {}".format(*rubric.scale) if rubric.scale else ", ".join(rubric.choices)
    return f"{labels}, or `{CANNOT_DECIDE}`"


def shown_answer(answer: Answer, ask: Ask, reading: Reading) -> str:
    outcome = ask.ledger.outcome(answer)
    if isinstance(outcome, Label):
        return as_written(outcome, reading.is_swapped and ask.ledger.rubric.pairwise)
    return LATER if answer.state == "later" else CANNOT_DECIDE


def which_response(reading: Reading) -> str:
    """Name the one of a pair that a rubric for single responses is about."""
    return "Response B" if reading.is_swapped else "Response A"
