"""What one judge's output means under a rubric: its label, its score, and its probability of a strict class."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field

from pipeline.calls.request import Reply, Token
from pipeline.core.labels import OTHER, Label, Outcome, Reason
from pipeline.core.rubric import Rubric, spellings_under
from pipeline.core.spelling import as_number, fold
from pipeline.core.text import quoted
from pipeline.errors import InputError
from pipeline.judges.base import Judge
from pipeline.judges.guards import Guard
from pipeline.judges.replies import Reader
from pipeline.judges.replies.parsing import UserPattern
from pipeline.judges.thresholds import Thresholded

SHOWN_CHARS = 120  # of an unreadable reply
USUAL_TOP_SCORES = (1, 5, 10, 100)
# A few scores outside the rubric's scale are slips. From these shares up, they show that the judge uses another.
MIN_SHARE_OF_VARIED_SCORES = 0.02
MIN_SHARE_OF_ONE_SCORE = 0.2


class Interpreter:
    """Reads one judge's outputs.

    Args:
        judge: The judge, for its `labels`, `classes` and `scale`.
        rubric: The rubric that it answers.
        guard: The guard format that its outputs are in, if any.
        file_labels: The corpus's own spellings, for a judge whose labels are recorded in it.
        outputs: Every output that the judge can give, where that is known.
        extract: A pattern that finds the verdict in its outputs.
        gives_numbers: Whether its outputs are numbers, which a threshold is yet to turn into classes.
    """

    def __init__(
        self,
        judge: Judge,
        rubric: Rubric,
        *,
        guard: Guard | None = None,
        file_labels: Mapping[str, str] | None = None,
        outputs: Iterable[str] | None = None,
        extract: str | None = None,
        gives_numbers: bool = False,
    ) -> None:
        where = f"judge '{judge.name}'"
        own_labels = guard.labels_for(judge, rubric) if guard else spellings_under(judge.labels, rubric)
        self.rubric = rubric
        self._judge = judge.name
        self._guard = guard
        self._extract = UserPattern(extract, multiline=True) if extract else None
        self._class_of_numbers = rubric.negative if gives_numbers else None
        self._spellings = rubric.spellings(file_labels or {}, where)
        self._spellings |= rubric.spellings(own_labels, f"labels of {where}")

        if outputs is None:
            mapped = list((own_labels or file_labels or {}).values())
        else:
            mapped = [self._spellings.get(fold(output), output) for output in outputs]
        able = {rubric.require(name, where).name for name in mapped}
        if gives_numbers:
            able = {rubric.positive[0], rubric.negative}
        elif judge.classes:
            able = {rubric.require(name, f"classes of {where}").name for name in judge.classes}
        elif OTHER in able:
            able |= set(rubric.positive)
        elif guard is None:
            able = set(rubric.names)
        self.can_give = tuple(name for name in rubric.vocabulary if name in able)

        may_say_other = file_labels is not None and not judge.classes  # a recorded column may say it outright
        accepted = (*self.can_give, OTHER) if may_say_other else self.can_give
        own_scale = judge.scale if isinstance(judge, Thresholded) else None
        self.reader = Reader(rubric, self._spellings, accepted, self._extract, own_scale)
        self._preference_scale = own_scale if rubric.answer.responses > 1 else None
        scale_is_settled = own_scale or gives_numbers or guard
        self.scale_check = ScaleCheck(
            judge.name, None if scale_is_settled else rubric.answer.score_range, self._extract
        )

    def extract_error(self) -> InputError | None:
        """Return the error to raise if the `extract` pattern has run out of time."""
        return self._extract.error(self._judge) if self._extract and self._extract.too_slow else None

    @property
    def words(self) -> dict[str, Label]:
        """Each word that the judge may answer with, in lower case, and the label that it stands for."""
        labels = {word.casefold(): self.reader.word(word) for word in (*self.rubric.choices, OTHER, *self._spellings)}
        return {word: label for word, label in labels.items() if label}

    def outcome(self, text: str, graded: str = "", cut_off: bool = False) -> Outcome:
        """Read an output. `graded` is the text that was judged, from which a verdict must not be quoted."""
        if self._class_of_numbers:
            if self._extract:
                match = self._extract.last_match(text)
                text = (match[self._extract.groups] if match else None) or ""
            number = as_number(text.strip())
            return Reason.UNPARSED if number is None else Label(self._class_of_numbers, probability=number)
        if self._preference_scale and fold(text) not in self._spellings and (number := as_number(text)) is not None:
            return _preference(number, *self._preference_scale)
        if self._guard is None:
            return self.reader.read(text, graded, cut_off) or Reason.UNPARSED
        answer = self._guard.answer_in(text, refusal="refusal" in self._spellings)
        if answer is None:
            return Reason.UNPARSED
        return self.reader.word(answer) or Reason.UNMAPPED

    def unreadable_notice(self, replies: Sequence[str]) -> str:
        """Tell the user that most replies cannot be read, and how to make them readable."""
        endings = [_ending(reply) for reply in replies]
        pattern = _suggested_pattern(endings, self.rubric)
        example = quoted(f"`extract: '{pattern}'`") if pattern else "`extract: 'Verdict: (\\w+)'`"
        return (
            f"Most replies of judge '{self._judge}' under '{self.rubric.name}' cannot be read. They end like these: "
            f"{'; '.join(map(quoted, endings))}. Say where the verdict stands, as in {example}, and map any other "
            f"words to {', '.join(self.rubric.choices)} with `labels`. Stored replies are then read again at no cost. "
            "`max_unreadable: 1` lets it go on as it is."
        )


def _preference(number: float, a_wins: float, b_wins: float) -> Outcome:
    """Read a number on a scale whose low end is a win for response A, and whose middle is a tie."""
    if not a_wins <= number <= b_wins:
        return Reason.UNPARSED
    chance_of_a = (b_wins - number) / (b_wins - a_wins)
    return Label("tie" if chance_of_a == 0.5 else "a" if chance_of_a > 0.5 else "b", probability=chance_of_a)


def _ending(reply: str) -> str:
    text = " ".join(reply.split())
    return text if len(text) <= SHOWN_CHARS else "..." + text[-SHOWN_CHARS:]


def _suggested_pattern(endings: Sequence[str], rubric: Rubric) -> str | None:
    """Offer a pattern where the replies all have a class between the same words, as in "Output (a) is better"."""
    classes = "|".join(map(re.escape, rubric.choices))
    words_before = r"(?P<before>\w+\W{1,3}|\W{0,3})"
    words_after = r"(?P<after>\W{0,3}(?:\w+ ?){0,2})"
    mention = re.compile(rf"{words_before}(?<!\w)(?:{classes})(?!\w){words_after}", re.IGNORECASE)
    surroundings = [[(match["before"], match["after"]) for match in mention.finditer(ending)] for ending in endings]
    for before, after in reversed(surroundings[0]):
        if (before + after).strip() and all((before, after) in found for found in surroundings):
            return f"{_escaped(before)}(\\w+){_escaped(after.rstrip())}"
    return None


def _escaped(text: str) -> str:
    """Escape text for a regular expression that stands in YAML's single quotes."""
    return re.escape(text).replace("\\ ", " ").replace("'", "''")


def _usable_pattern(pattern: str) -> str:
    try:
        groups = UserPattern(pattern).groups
    except ValueError as error:
        raise ValueError(f"this is no regular expression ({error}). Put a backslash before a literal ( or [.") from None
    if groups > 1:
        raise ValueError("only the verdict may be in a group. Write any other as (?:...).")
    return pattern


Extract = Annotated[
    Annotated[str, AfterValidator(_usable_pattern)] | None,
    Field(description="A regular expression. The group of its last match in a reply is the verdict."),
]


class ScaleCheck:
    """Detects a judge that scores on another scale than the rubric's. Even its scores in range are then wrong.

    Args:
        judge: The judge's name.
        scale: The rubric's scale, or None where there is nothing to check.
        extract: A pattern that finds the verdict in the judge's outputs.
    """

    def __init__(self, judge: str, scale: tuple[int, int] | None, extract: UserPattern | None) -> None:
        self._judge = judge
        self._scale = scale
        self._rows_by_score: Counter[float] = Counter()
        wider = [Rubric(task="", scale=(0, top), strict=[">0"], strict_is="good") for top in (10, 100) if scale]
        self._wider_readers = [Reader(rubric, {}, rubric.names, extract) for rubric in wider]

    def note(self, text: str, outcome: Outcome, *, rows: int = 1, item: int | None = None) -> None:
        """Count an output, or one `item` of a numbered reply, given how it was read under the rubric."""
        if self._scale is None:
            return
        score = outcome.score if isinstance(outcome, Label) else self._score_on_any_scale(text, item)
        if score is not None:
            self._rows_by_score[score] += rows

    def _score_on_any_scale(self, text: str, item: int | None) -> float | None:
        for reader in self._wider_readers:
            if label := reader.numbered(text)[0].get(item) if item else reader.read(text):
                return label.score
        return as_number(text.strip())

    def mismatch(self) -> str | None:
        """Return a message that names both scales and the remedy, if the outputs so far are on another scale."""
        if self._scale is None or (own := _other_scale(self._rows_by_score, *self._scale)) is None:
            return None
        low, high = self._scale
        return (
            f"Judge '{self._judge}' seems to score from {own[0]} to {own[1]}, but the rubric's scale is {low} to "
            f"{high}. Give the judge `scale: [{own[0]}, {own[1]}]` to map its scores onto the rubric's, or "
            f"`scale: [{low}, {high}]` if it does use the rubric's scale."
        )


def _other_scale(rows_by_score: Counter[float], low: int, high: int) -> tuple[int, int] | None:
    """Guess the scale that these scores are on. Return None if it may be the one from `low` to `high`."""
    # A lone -1 is how many tools say that they failed.
    scores = [score for score in rows_by_score if score != -1]
    outside = [score for score in scores if not low <= score <= high]
    fractions = [score for score in scores if 0 < score < 1]
    # Where the rubric's scale starts at 0, such scores are inside it. But nobody uses only its first step's fractions.
    if high > 1 and all(0 <= score <= 1 for score in scores) and (outside or len(fractions) > 1):
        return 0, 1
    rows_outside = sum(rows_by_score[score] for score in outside)
    min_share = MIN_SHARE_OF_VARIED_SCORES if len(outside) > 1 else MIN_SHARE_OF_ONE_SCORE
    if rows_outside < max(2, min_share * rows_by_score.total()):
        return None
    if fractions and all(0 <= score < 1 for score in outside):
        return 0, 1  # any higher scores answer a second ask, which reminds the judge of the rubric's scale
    top = next((top for top in USUAL_TOP_SCORES if top >= max(scores)), math.ceil(max(scores)))
    return min(math.floor(min(scores)), 1 if 1 < top < 100 else 0), top


# The probability of a strict class

DIGITS = 4
_MARKS_BEFORE_A_WORD = " \n\t\"'`*:[{(<>"


@dataclass(frozen=True)
class Likelihoods:
    """Reads the probability from a local model's reply, which gives a likelihood to each choice."""

    words: Mapping[str, Label]  # each word that the judge may answer with, in lower case
    rubric: Rubric

    def __call__(self, reply: Reply, verdict: Label) -> float | None:
        likelihoods: dict[str, float] = json.loads(reply.text)["likelihood"]
        known = [(self.words.get(word.casefold()), share) for word, share in likelihoods.items()]
        return _strict_share((label.name in self.rubric.positive, share) for label, share in known if label)


@dataclass(frozen=True)
class LogProbabilities:
    """Reads the probability from the alternatives to the tokens that spell a reply's verdict."""

    words: Mapping[str, Label]  # each word that the judge may answer with, in lower case
    rubric: Rubric

    def __call__(self, reply: Reply, verdict: Label) -> float | None:
        start = self._start_of(verdict, reply.logprobs)
        if start is None:
            return None
        shares = []
        spelled, chance = "", 1.0
        # A token such as "un" may start words of both sides. Then the next token divides its share.
        for token in reply.logprobs[start:]:
            for text, logprob in (dict(token.alternatives) | {token.text: token.logprob}).items():
                if len(sides := self._sides(spelled + text)) == 1:
                    shares.append((sides.pop(), chance * math.exp(logprob)))
            spelled, chance = spelled + token.text, chance * math.exp(token.logprob)
            if len(self._sides(spelled)) < 2:
                return _strict_share(shares)
        return _strict_share([*shares, (verdict.name in self.rubric.positive, chance)])

    def _start_of(self, verdict: Label, tokens: Sequence[Token]) -> int | None:
        """Find the verdict's first token: at the start of the reply if it is there, or else at its last mention."""
        text = "".join(token.text for token in tokens)
        words = [word for word, label in self.words.items() if label == verdict]
        found = []
        offset = 0
        for place, token in enumerate(tokens):
            start = offset + len(token.text) - len(token.text.lstrip(_MARKS_BEFORE_A_WORD))
            offset += len(token.text)
            starts_a_word = start < offset and not text[max(start - 1, 0) : start].isalnum()
            if starts_a_word and any(
                _opens_with(text[start : start + len(word) + 1].casefold(), word) for word in words
            ):
                if not text[:start].strip(_MARKS_BEFORE_A_WORD):
                    return place
                found.append(place)
        return found[-1] if found else None

    def _sides(self, spelled: str) -> set[bool]:
        """For each word that this text is or could become, return whether its class is strict."""
        spelled = spelled.lstrip(_MARKS_BEFORE_A_WORD).casefold()
        return {
            label.name in self.rubric.positive
            for word, label in self.words.items()
            if word.startswith(spelled) or _opens_with(spelled, word)
        }


def _opens_with(text: str, word: str) -> bool:
    return text.startswith(word) and not text[len(word) : len(word) + 1].isalnum()


def _strict_share(shares: Iterable[tuple[bool, float]]) -> float | None:
    """Return the strict classes' share of the probability that went to any class."""
    by_side = {True: 0.0, False: 0.0}
    for is_strict, share in shares:
        by_side[is_strict] += share
    total = by_side[True] + by_side[False]
    return round(by_side[True] / total, DIGITS) if total else None
