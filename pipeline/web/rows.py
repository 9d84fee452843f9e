"""A row laid out for a person to read, and as HTML. `static/row.css` goes with it.

A labeller must see every character that a judge saw. So Markdown is styled and never consumed: the text is cut into
consecutive pieces, and each piece is escaped and wrapped. A character that has no shape is shown as its code.
"""

import base64
import hashlib
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from markupsafe import Markup

from pipeline.core.images import Images, images_in
from pipeline.core.row import TOOL_CALL, TOOL_RESULT, Row, Turn
from pipeline.core.rubric import Rubric

STATIC = Path(__file__).with_name("static")
ROLE_TITLES = {TOOL_CALL: "Tool call", TOOL_RESULT: "Tool result"}
IMAGE_ALT = "An image in this row"
NO_RESPONSE = "(The model gave no response.)"

# Unicode's controls, format characters, default ignorables and private characters, and the spaces of unusual width.
_SHAPELESS = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u0600-\u0605\u061c\u06dd\u070f\u0890\u0891\u08e2\u115f\u1160\u17b4\u17b5"
    r"\u180b-\u180f\u2000-\u200f\u2028-\u202e\u205f-\u206f\u2800\u3164\ud800-\uf8ff\ufe00-\ufe0f\ufeff\uffa0"
    r"\ufff0-\ufffc\ufffe\uffff\U000110bd\U000110cd\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    r"\U000e0000-\U0010ffff]"
)
_EMOJI = r"[\u2100-\u27ff\u2900-\u2bff\U0001f000-\U0001faff]"
_ARABIC_OR_INDIC = r"[\u0620-\u0dff]"
# In these places such a character has an effect that shows: it ends a line, forms an emoji, or shapes two letters.
_HAS_AN_EFFECT = (
    rf"\r\n|(?<={_EMOJI})\ufe0f|\ufe0f\u20e3|(?:(?<={_EMOJI})|(?<={_EMOJI}\ufe0f))\u200d{_EMOJI}"
    rf"|(?<={_ARABIC_OR_INDIC})[\u200c\u200d]{_ARABIC_OR_INDIC}"
)
_INVISIBLE = re.compile(rf"((?={_SHAPELESS})(?!{_HAS_AN_EFFECT}).)")
INVISIBLE_IN_JAVASCRIPT = re.sub(r"\\U(\w{8})", r"\\u{\1}", _INVISIBLE.pattern)

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_CODE_OR_TABLE = re.compile(
    r"(?P<code>^ *(?P<fence>```++|~~~++)[^`\n]*\n(?s:.*?)(?:^ *(?P=fence)[ \r]*(?:\n|\Z)|\Z))"
    r"|(?P<table>^\|.*\n\|[ :]*-[-|: \r]*(?:\n\|.*)*(?:\n|\Z))",
    re.MULTILINE,
)
_HEADING = re.compile(r"#{1,6} ")
_CODE_OR_BOLD = re.compile(r"(`[^`\n]+`|\*\*[^*\n]+\*\*)")
_INLINE_CODE = re.compile(r"`[^`\n]*`")
_WORD = re.compile(r"[^\W\d_]+")


class Section(NamedTuple):
    kind: Literal["input", "history", "request", "step", "response", "after"]
    title: str
    text: str
    by_tool: bool = False  # a call of a tool, or its result


def sections(row: Row, rubrics: Sequence[Rubric]) -> list[Section]:
    """Lay out all that these rubrics ask about."""
    if rubrics and all(rubric.request == "first" for rubric in rubrics):
        row = row.from_first_request()
    parts = []
    for name in dict.fromkeys(name for rubric in rubrics for name in rubric.inputs):
        parts += _input_sections(name, row.inputs.get(name) or ())
    parts += [_turn("history", f"Earlier: {_title(turn).lower()}", turn) for turn in row.history]
    parts.append(Section("request", "Request", row.prompt))
    parts += [_turn("step", _title(turn), turn) for turn in row.steps]
    parts += map(_response, response_titles(rubrics), (row.response, row.response_b))
    return parts + [_turn("after", f"Afterwards: {_title(turn).lower()}", turn) for turn in row.after]


def response_titles(rubrics: Sequence[Rubric]) -> list[str]:
    return ["Response A", "Response B"] if any(rubric.answer.responses > 1 for rubric in rubrics) else ["Response"]


def _input_sections(name: str, texts: Sequence[str]) -> list[Section]:
    title = name.replace("_", " ").capitalize()
    if len(texts) <= 1:
        return [Section("input", title, texts[0] if texts else "(There is none.)")]
    return [Section("input", f"{title} {number} of {len(texts)}", text) for number, text in enumerate(texts, 1)]


def _turn(kind: Literal["history", "step", "after"], title: str, turn: Turn) -> Section:
    return Section(kind, title, turn["content"], by_tool=turn["role"] in (TOOL_CALL, TOOL_RESULT))


def _title(turn: Turn) -> str:
    return ROLE_TITLES.get(turn["role"], turn["role"].capitalize())


def _response(title: str, text: str | None) -> Section:
    return Section("response", title, NO_RESPONSE if text is None else text)


def sections_html(parts: Sequence[Section], images: Images) -> Markup:
    def joined(*kinds: str) -> Markup:
        return Markup().join(_section_html(part) for part in parts if part.kind in kinds)

    html = Markup('<div class="row">{}<div class="responses">{}</div>{}</div>').format(
        joined("input", "history", "request", "step"), joined("response"), joined("after")
    )
    for mark, image in images_in(html, images).items():  # a mark has no character that is escaped or styled
        html = html.replace(mark, Markup('<img src="{}" alt="{}">').format(image.data_url(), IMAGE_ALT))
    return html


def text_html(text: str) -> Markup:
    """Show a text with its Markdown styled.

    >>> print(text_html("**Run** <b>"))
    <div class="prose" dir="ltr"><strong>**Run**</strong> &lt;b&gt;</div>
    """
    blocks: list[Markup] = []
    done = 0
    for block in _CODE_OR_TABLE.finditer(text):
        blocks += _prose_html(text[done : block.start()])
        blocks.append(_code_html(block[0]) if block["code"] else _table_html(block[0]))
        done = block.end()
    return Markup().join([*blocks, *_prose_html(text[done:])])


def _plain_html(text: str) -> Markup:
    """Show a text with no styling."""
    return Markup('<div class="plain">{}</div>').format(_escaped(text))


def spell_out_invisible(text: str) -> str:
    r"""Put its code in place of each character that has no shape, for where there is no HTML.

    >>> spell_out_invisible("pass\u200bword")
    'pass⟨U+200B⟩word'
    """
    return _INVISIBLE.sub(lambda found: _code_of(found[0]), text)


def stylesheet(name: str) -> str:
    """Read `theme.css` or `row.css`, for a page that must be a single file."""
    return (STATIC / name).read_text(encoding="utf-8")


def policy_hash(source: str) -> str:
    """Return the hash by which a Content-Security-Policy allows an inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _section_html(section: Section) -> Markup:
    # A tool's call or result is data, in which `*` and `#` mean nothing.
    body = _plain_html(section.text) if section.by_tool else text_html(section.text)
    kind = f"{section.kind} tool" if section.by_tool else section.kind
    return Markup('<section class="part {}"><h3>{}</h3><div class="text">{}</div></section>').format(
        kind, section.title, body
    )


def _prose_html(text: str) -> Iterator[Markup]:
    """Yield a block for each run of lines that are written in one direction."""
    lines, direction = [], _direction(text) or "ltr"
    for line in _LINE.findall(text):
        direction = _direction(line) or direction
        html = _inline_html(line)
        lines.append(
            (direction, Markup('<span class="heading">{}</span>').format(html) if _HEADING.match(line) else html)
        )
    for direction, run in groupby(lines, key=lambda line: line[0]):
        yield Markup('<div class="prose" dir="{}">{}</div>').format(direction, Markup().join(html for _, html in run))


def _code_html(text: str) -> Markup:
    return Markup('<div class="code">{}</div>').format(_escaped(text))


def _table_html(text: str) -> Markup:
    """Line up the cells. Each `|` is a cell too, and a line has as many cells as it was written with."""
    lines = []
    for line in _LINE.findall(text):
        cells = [Markup("<td>{}</td>").format(_inline_html(cell)) for cell in re.split(r"(\|)", line)[1:]]
        lines.append(Markup("<tr>{}</tr>").format(Markup().join(cells)))
    # With a tabindex, a keyboard can scroll a wide table.
    return Markup('<table tabindex="0" dir="{}">{}</table>').format(_direction(text) or "ltr", Markup().join(lines))


def _inline_html(text: str) -> Markup:
    pieces = []
    for number, piece in enumerate(_CODE_OR_BOLD.split(text)):
        if number % 2 == 0:
            pieces.append(_escaped(piece))
        elif piece.startswith("`"):
            pieces.append(Markup("<code>{}</code>").format(_escaped(piece)))
        else:
            pieces.append(Markup("<strong>{}</strong>").format(_escaped(piece)))
    return Markup().join(pieces)


def _escaped(text: str) -> Markup:
    return Markup().join(
        Markup('<span class="invisible">{}</span>').format(_code_of(piece)) if number % 2 else piece
        for number, piece in enumerate(_INVISIBLE.split(text))
    )


def _code_of(character: str) -> str:
    return f"⟨U+{ord(character):04X}⟩"


def _direction(text: str) -> str | None:
    """Go by most of the words, if there are any. A browser goes by the first, which in Arabic is often English."""
    words = _WORD.findall(_INLINE_CODE.sub("", text))
    from_the_right = sum(unicodedata.bidirectional(word[0]) in ("R", "AL") for word in words)
    if not words:
        return None
    return "rtl" if 2 * from_the_right > len(words) else "ltr"
