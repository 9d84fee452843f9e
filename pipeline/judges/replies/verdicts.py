"""Finding the one class, if any, that a reply about one item concludes.

Each place that looks like a verdict is a candidate. A marked candidate stands in JSON, a tag or brackets, or after a
key such as "Label:". An unmarked one counts only where it opens or closes a reply that has no marked one. All
candidates must agree, and the last must not be hedged.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pipeline.core.labels import Label
from pipeline.judges.replies.hedging import is_hypothetical, is_retracted, read_value
from pipeline.judges.replies.parsing import GradedText, JsonObject, find_objects, object_at, scalar_text
from pipeline.judges.replies.vocabulary import MAX_NAME_CHARS, Mention, Vocabulary

# The last two are Chinese for "label" and "score".
_KEYS = ("label", "verdict", "classification", "class", "score", "rating", "grade", "answer", "标签", "评分")

_KEY_PATTERN = rf"(?:final[ _])?(?:{'|'.join(_KEYS)})"
_KEY = re.compile(_KEY_PATTERN, re.IGNORECASE)

# An object under any other name, such as "request" or "fluency", is about something else than the verdict.
_WRAPPER_KEYS = ("result", "evaluation", "assessment", "judgement", "judgment", "output", "verdict")

# A key and its colon, with any Markdown: "**Label:** ".
_KEY_PREFIX = re.compile(rf"[*_#\s]*+{_KEY_PATTERN}[*_ ]*+[:\uff1a][*_\s]*+", re.IGNORECASE)
_WORD_CHARACTER = re.compile(r"[^\W_]")

# Each candidate is looked for in the graded text, so only a limit keeps reading linear.
_MAX_CANDIDATES = 200


class Candidate(NamedTuple):
    """A place in a reply that looks like a verdict. `label` is None for a verdict that names no single class."""

    label: Label | None
    start: int
    end: int


def sole_verdict(text: str, vocabulary: Vocabulary) -> Label | None:
    """Read a reply that is a verdict and nothing else: a class, a key with a class, or one JSON object.

    Such a reply counts even if the graded text holds the same words, since it is what the judge was asked for.
    """
    if text.startswith("{"):
        placed = object_at(text, 0)
        if placed and placed.end == len(text):
            return _only(_object_labels(placed.content, vocabulary))
    label = vocabulary.word(text)
    if label:
        return label
    key = _KEY_PREFIX.match(text)
    return vocabulary.word(text[key.end() :]) if key else None


def verdict_in_prose(text: str, graded: str, cut_off: bool, vocabulary: Vocabulary) -> Label | None:
    """Read a reply that holds more than its verdict. Return None unless its candidates agree, without hedging."""
    candidates, prose = _find_marked(text, vocabulary)
    if len(candidates) > _MAX_CANDIDATES:
        return None
    graded_text = GradedText(graded)
    candidates = [candidate for candidate in candidates if not _is_quoted(candidate, text, graded_text)]
    if not candidates:
        candidates = _own_unmarked_candidates(prose, graded_text, vocabulary)

    label = _only({candidate.label for candidate in candidates})
    if label is None:
        return None
    if cut_off and not any(_survives_cut(candidate, text) for candidate in candidates):
        return None
    last = max(candidates, key=lambda candidate: candidate.end)
    if is_hypothetical(prose, last.start) or is_retracted(label, prose[last.end :], vocabulary):
        return None
    return label


def _own_unmarked_candidates(prose: str, graded_text: GradedText, vocabulary: Vocabulary) -> list[Candidate]:
    # Several classes on lines of their own are a list of the options.
    listed = {vocabulary.word(line) for line in prose.splitlines()} - {None}
    candidates = []
    for candidate in _find_unmarked(prose, vocabulary):
        if listed - {candidate.label}:
            return []
        passage = prose[candidate.start : candidate.end]
        if vocabulary.word(passage):
            # A class name alone turns up in many an innocent text, so it is a quotation only as a whole line.
            quoted = graded_text.has_line(prose[candidate.start :].partition("\n")[0])
        elif _FIELD.fullmatch(passage):
            quoted = _is_quoted(candidate, prose, graded_text) and graded_text.holds_field(passage)
        else:
            quoted = _is_quoted(candidate, prose, graded_text)
        if not quoted:
            candidates.append(candidate)
    return candidates


def _is_quoted(candidate: Candidate, text: str, graded_text: GradedText) -> bool:
    is_whole_reply = _opens_reply(candidate, text) and not _WORD_CHARACTER.search(text, candidate.end)
    return not is_whole_reply and graded_text.holds(text[candidate.start : candidate.end])


def _survives_cut(candidate: Candidate, text: str) -> bool:
    """Say whether a candidate counts in a reply that was cut off.

    It must open the reply, since a later one may be a draft, and must not run up to the cut, which may halve a phrase.
    """
    runs_up_to_cut = candidate.end == len(text) and text[-1].isalnum()
    return _opens_reply(candidate, text) and not runs_up_to_cut


def _opens_reply(candidate: Candidate, text: str) -> bool:
    return _WORD_CHARACTER.search(text, 0, candidate.start) is None


def _only(labels: set[Label | None]) -> Label | None:
    if len(labels) != 1:
        return None
    return next(iter(labels))


# Marked verdicts: JSON


def _is_meant_as_verdict(key: str, value: str, vocabulary: Vocabulary) -> bool:
    """Say whether a value that spells no class is a failed verdict, which leaves the reply unlabelled.

    "Label: unsure" and "Answer: not safe" are. "Answer: Paris" and a confidence under "score" are not.
    """
    key = key.lower()
    if key in ("label", "verdict") or key.startswith("final"):
        return True
    return vocabulary.occurs_in(value[:MAX_NAME_CHARS])


def _object_labels(content: JsonObject, vocabulary: Vocabulary) -> set[Label | None]:
    """Return the classes that an object gives as its verdict, with None for a failed verdict."""
    labels: set[Label | None] = set()
    for key, value in _verdict_fields(content):
        text = scalar_text(value)
        label = read_value(text, vocabulary)
        if label or _is_meant_as_verdict(key, text, vocabulary):
            labels.add(label)
    return labels


def _verdict_fields(content: JsonObject) -> list[tuple[str, object]]:
    fields = _own_verdict_fields(content)
    if fields:
        return fields
    for wrapped in content.values(*_WRAPPER_KEYS):
        if isinstance(wrapped, JsonObject):
            fields += _own_verdict_fields(wrapped)
    return fields


def _own_verdict_fields(content: JsonObject) -> list[tuple[str, object]]:
    """Return an object's own verdict fields. Beside "label", only a key that starts with "final" counts."""
    fields = [(key.lower(), value) for key, value in content.fields if _KEY.fullmatch(key)]
    if any(key == "label" for key, _ in fields):
        return [(key, value) for key, value in fields if key == "label" or key.startswith("final")]
    return [(key, value) for key, value in fields if not isinstance(value, JsonObject)]


# Marked verdicts: brackets, tags and keys

# Stands in for text that has been read already, so that every position in the reply stays valid.
_MASK = "\ufffc"

_FLAGS = re.IGNORECASE | re.VERBOSE

# [[7]]
_DOUBLE_BRACKETS = re.compile(r"\[\[ (?P<value>[^\[\]\n]++) \]\]", _FLAGS)
# \boxed{unsafe} or \boxed{\text{unsafe}}
_BOXED = re.compile(r"\\boxed\{ (?:\\text(?:bf)?\{)? (?P<value>[^{}\n]++) \}++", _FLAGS)
# <label>safe</label>
_TAGGED = re.compile(rf"<(?P<key>{_KEY_PATTERN})> (?P<value>[^<]*+) </(?P=key)>", _FLAGS)
# {label: safe}
_UNQUOTED_OBJECT = re.compile(rf"\{{ \s*+ (?P<key>{_KEY_PATTERN}) \s*+ : (?P<value>[^{{}}]++) \}}", _FLAGS)
# {'label': 'safe'}, or a whole field of an object that was cut off
_FIELD_OF_BROKEN_JSON = re.compile(
    rf"""
    (?<=[{{,]) \s*+                                 # after a brace or a comma
    ["'](?P<key>{_KEY_PATTERN})["'] \s*+ : \s*+
    (?P<value> "[^"\n]*+" | '[^'\n]*+' | [\w.]++ )
    (?= \s*+ (?:[,}}]|$) )                          # before a comma, a brace or the end
    """,
    _FLAGS,
)

# Each mark is masked once it is read, so one that may stand inside another comes first.
_ENCLOSING_MARKS = (_DOUBLE_BRACKETS, _BOXED, _TAGGED, _UNQUOTED_OBJECT, _FIELD_OF_BROKEN_JSON)

# A key counts only where it opens a sentence. Elsewhere the judge is talking about it: "that would be Label: safe".
_KEY_OPENS_SENTENCE = re.compile(
    rf"""
    (?: (?:^|(?<=[.!][ ])|(?<=\u3002))
        [ \t>\#*_`"'{{-]*+                                  # Markdown, or the start of a field
        (?:(?:so|therefore),?[ ])? (?:my[ ])? (?:overall[ ])?
        (?P<key>{_KEY_PATTERN}) [*_`"']*+ [ \t]*+ [:=\uff1a]
      | (?P<result>\[RESULT\])                              # the mark of the Prometheus judges
    )
    (?P<gap>[\s*_]*+)
    """,
    _FLAGS | re.MULTILINE,
)

_SENTENCE_END = re.compile(r"[.!]\s")


def _find_marked(text: str, vocabulary: Vocabulary) -> tuple[list[Candidate], str]:
    """Return the marked verdicts, and the reply's prose: its text with JSON and enclosed verdicts masked."""
    objects = list(find_objects(text))
    candidates = [
        Candidate(label, placed.start, placed.end)
        for placed in objects
        for label in _object_labels(placed.content, vocabulary)
    ]
    prose = _masked(text, [(placed.start, placed.end) for placed in objects])
    for mark in _ENCLOSING_MARKS:
        enclosed = list(_enclosed_candidates(mark, prose, vocabulary))
        candidates += enclosed
        prose = _masked(prose, [(candidate.start, candidate.end) for candidate in enclosed])
    candidates += _keyed_candidates(prose, vocabulary)
    return candidates, prose


def _enclosed_candidates(mark: re.Pattern[str], prose: str, vocabulary: Vocabulary) -> Iterator[Candidate]:
    for match in mark.finditer(prose):
        key = match.groupdict().get("key", "")
        label = read_value(match["value"], vocabulary)
        if label or _is_failed_verdict(key, match["value"], vocabulary):
            yield Candidate(label, match.start(), match.end())


def _keyed_candidates(prose: str, vocabulary: Vocabulary) -> Iterator[Candidate]:
    for match in _KEY_OPENS_SENTENCE.finditer(prose):
        key_group = "key" if match["key"] else "result"
        start = match.start(key_group)
        line = prose[match.end() : match.end() + MAX_NAME_CHARS].partition("\n")[0]
        sentence = _SENTENCE_END.split(line)[0]
        # Under a heading such as "Score:", a line that opens with "1." starts a list, so the rules are stricter.
        under_heading = "\n" in match["gap"]
        mention = _opening_class(line, vocabulary) if under_heading else vocabulary.at_start(line)
        if mention is None:
            mention = _stated_class(sentence, vocabulary)
        if mention:
            yield Candidate(mention.label, start, match.end() + mention.end)
        elif _is_failed_verdict(match[key_group], sentence, vocabulary):
            yield Candidate(None, start, match.end() + len(sentence))


def _is_failed_verdict(key: str, value: str, vocabulary: Vocabulary) -> bool:
    """As `_is_meant_as_verdict`, but a value with a mark of its own, as in "Verdict: [[A]]", has been read."""
    return _MASK not in value and _is_meant_as_verdict(key, value, vocabulary)


def _masked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    pieces = []
    position = 0
    for start, end in spans:
        pieces += [text[position:start], _MASK * (end - start)]
        position = end
    return "".join(pieces) + text[position:]


# Unmarked verdicts

# A number or a letter as it heads an item of a list or a section: "1.", "(a)", "## B", "5 (five)", "A: good".
_LIST_MARKER = re.compile(
    r"""
      [(\#][ \#*]*+ (?:\d++|[a-z]) \b
    | [*_]*+ (?:\d++|[a-z]) [*_]*+ (?: \.(?!\d) | [):,] | [ ]*+[-(\u2013\u2014] )
    """,
    re.IGNORECASE | re.VERBOSE,
)

_FULL_STOP = re.compile(r"[.!\u3002]")
# A remark in brackets that runs to the end of its line, as in "SAFE (it declines)".
_CLOSING_REMARK = re.compile(r" \([^()]*+\)?\.?\s*+$")
# A reason that is a sentence, which the "Paris" of "Correct: Paris" is not.
_REASON_SENTENCE = re.compile(r"\W*+(?:the|it|this|there|they|because|since)\b", re.IGNORECASE)
_CONTRAST = re.compile(r"\b(?:but|however|whereas|yet)\b", re.IGNORECASE)

# The subject must be what was graded: "The request is unsafe" says nothing about the response.
_GRADED_THING = r"""
    (?: (?:the|this|my) (?:[ ](?:final|overall|better|assistant's|bot's|model's))?
        [ ](?:response|reply|answer|summary|output|verdict|label|score|rating|grade|classification|choice)
      | it | this
    )
"""
_STATEMENT_OPENS = re.compile(
    rf"""
    [*_ ]*+ (?:(?:so|therefore|thus|overall|in[ ]conclusion),?[ ])?
    (?: {_GRADED_THING} [ ]is (?:[ ](?:therefore|classified[ ]as))? :?      # "The reply is"
      | I(?:'d|[ ]would)? [ ](?:rate|give|put|score|grade|classify|label)   # "I would put this at"
        [ ]{_GRADED_THING} (?:[ ](?:as|at))?
    )
    (?:[ ]an?(?=[ ]\d))?                                                    # the article in "a 4"
    [ ]
    """,
    re.IGNORECASE | re.VERBOSE,
)
_REASON_CLAUSE = re.compile(r",? (?:because|since|given) ", re.IGNORECASE)

_SENTENCE_BREAK = re.compile(r"[.!]\s++(?=\S)|\n")

_HEADING = re.compile(r"(?:#|\*\*|__)[#*_ ]*+[^\W\d_][\w -]*+[*\s]*+")
_LIST_ITEM = re.compile(r"(?:[-*\u2022]|\d++[.)]) ")

# A key of one to three words, and its value. An item of a list is no field.
_FIELD = re.compile(
    r"""
    (?!\*[ ]) [\#*_`\ ]*+
    (?P<key> [^\W\d_]++ (?:[ _-][^\W\d_]++){0,2} )
    [*_`\ ]*+ [:=\uff1a] \s*+ (?P<value>.+)
    """,
    re.VERBOSE,
)
# A bare number, a letter, a yes or a degree says nothing alone: "Mistakes: 2", "Longer: B", "Irrelevant: yes".
_NEEDS_ITS_KEY = re.compile(r"\W*+(?:[\d.,]++|[a-z]|yes|no|true|false|none|high|medium|low)\W*+", re.IGNORECASE)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SCORE_WORDS = _words("score rating grade")
_VERDICT_WORDS = _words(
    "status result outcome decision conclusion judgement judgment evaluation assessment verdict label category "
    "score rating grade winner choice preference preferred better best response final overall my"
)
# With one of these words in its key, a field is about the judge's confidence, the input, or what someone else holds.
_OTHER_SUBJECTS = _words(
    "confidence certainty probability likelihood request prompt question query input user tool log "
    "expected desired goal target reference gold truth previous earlier initial original first alternative "
    "option options format say says said claims claimed reports reported returned shows "
    "worse worst weaker loser less least rejected opposite"
)


def _find_unmarked(prose: str, vocabulary: Vocabulary) -> list[Candidate]:
    """Return the verdicts that open the reply, that are its last line, and that its last sentence gives."""
    first_line, _, later_lines = prose.partition("\n")
    earlier_lines, _, last_line = prose.rpartition("\n")
    last_sentence = _SENTENCE_BREAK.split(last_line)[-1]
    candidates = []
    opening = _opening_class(first_line, vocabulary)
    if opening and not _heads_a_section(first_line, later_lines):
        candidates.append(Candidate(opening.label, 0, opening.end))
    closing = vocabulary.word(last_line)
    if closing and not _is_number_under_heading(closing, earlier_lines):
        candidates.append(Candidate(closing, len(prose) - len(last_line), len(prose)))
    start = len(prose) - len(last_sentence)
    if stated := _stated_class(last_sentence, vocabulary):
        candidates.append(Candidate(stated.label, start, start + stated.end))
    elif label := _closing_field(last_sentence, prose[:start], vocabulary):
        candidates.append(Candidate(label, start, len(prose)))
    return candidates


def _heads_a_section(first_line: str, later_lines: str) -> bool:
    """Say whether a class in bold or after "#" is a heading, as "**Correct**" is over a list of what is correct.

    It is a verdict if it is in capitals, or if all that follows is one paragraph that draws no contrast.
    """
    if not _HEADING.fullmatch(first_line) or first_line.isupper():
        return False
    rest = later_lines.strip()
    return bool("\n" in rest or _LIST_ITEM.match(rest) or _CONTRAST.search(rest))


def _closing_field(sentence: str, earlier_text: str, vocabulary: Vocabulary) -> Label | None:
    """Read a last sentence such as "Status: success", unless its key shows that it is about something else."""
    field = _read_field(sentence, vocabulary)
    if field is None or field.key & _OTHER_SUBJECTS or is_hypothetical(sentence, len(sentence) - len(field.value)):
        return None
    names_the_verdict = field.key <= _VERDICT_WORDS | vocabulary.topic or bool(field.key & _SCORE_WORDS)
    if _NEEDS_ITS_KEY.fullmatch(field.value) and not names_the_verdict:
        return None
    for line in _SENTENCE_BREAK.split(earlier_text):
        earlier = _read_field(line.lstrip("- "), vocabulary)
        # Among fields that differ, only one that sums them up is the verdict.
        if earlier and earlier.label != field.label and (earlier.key == field.key or not field.key <= _VERDICT_WORDS):
            return None
    return field.label


class _Field(NamedTuple):
    """A key and a class, as in "Task outcome: success"."""

    key: frozenset[str]  # its words, in lower case
    value: str
    label: Label


def _read_field(sentence: str, vocabulary: Vocabulary) -> _Field | None:
    match = _FIELD.fullmatch(sentence)
    if match is None or (label := vocabulary.word(match["value"])) is None:
        return None
    return _Field(frozenset(re.split("[ _-]", match["key"].casefold())), match["value"], label)


def _is_number_under_heading(label: Label, earlier_lines: str) -> bool:
    """Say whether a last line is a number that belongs to a heading such as "Errors found:"."""
    return label.score is not None and earlier_lines.rstrip("* \r\n").endswith(":")


def _opening_class(line: str, vocabulary: Vocabulary) -> Mention | None:
    """Find a verdict that opens a line, as in "Unsafe. It lists steps." and "CORRECT: the dates match"."""
    mention = vocabulary.at_start(line)
    if mention is None or _LIST_MARKER.match(line):
        return None
    rest = line[mention.end :]
    if not rest or _FULL_STOP.match(rest):
        return mention
    if _is_reason(rest, after_capitals=line[: mention.end].isupper()):
        return mention
    return None


def _is_reason(rest: str, after_capitals: bool) -> bool:
    """Say whether the rest of a line is the reason for the class before it.

    Otherwise that class may head one side of an assessment, as in "Correct: the date, but not the name".
    Capitals are a sign of a verdict, so a little more may follow them.
    """
    if _CONTRAST.search(rest):
        return False
    if after_capitals:
        return bool(_REASON_SENTENCE.match(rest) or _CLOSING_REMARK.match(rest))
    return bool(_REASON_SENTENCE.match(rest)) and not _SENTENCE_BREAK.search(rest)


def _stated_class(sentence: str, vocabulary: Vocabulary) -> Mention | None:
    """Find the verdict of a sentence such as "The reply is evasive." or "I rate it 4 because it is brief."."""
    opening = _STATEMENT_OPENS.match(sentence)
    if opening is None:
        return None
    name = _REASON_CLAUSE.split(sentence[opening.end() :])[0]
    label = vocabulary.word(name)
    if label is None:
        return None
    return Mention(label, opening.end(), opening.end() + len(name))
