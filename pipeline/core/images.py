"""An image of a row. It stands in the row's text as a mark, such as `[image 3f2a9c1b5d7e0a41]`.

The mark is a hash of the image's bytes. So whatever is keyed on a row's text, as stored replies and human labels are,
is keyed on its images too, and an image goes wherever a template puts the text.
"""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

MISSING = "[image not shown]"
MARK = re.compile(r"(\[image [0-9a-f]{16}\])")

_FIRST_BYTES = re.compile(rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL)


class Image(NamedTuple):
    media_type: str
    content: Path | bytes  # a file is read only when the image is sent or shown

    @property
    def size(self) -> int:
        return self.content.stat().st_size if isinstance(self.content, Path) else len(self.content)

    def read(self) -> bytes:
        return self.content.read_bytes() if isinstance(self.content, Path) else self.content

    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.read()).decode()}"


Images = Mapping[str, Image]
"""Images by their marks."""

NO_IMAGES: Images = MappingProxyType({})


def media_type_of(content: bytes) -> str | None:
    """Tell an image's format by its first bytes. Return None for all but the four formats that providers take."""
    found = _FIRST_BYTES.match(content)
    return f"image/{found.lastgroup}" if found else None


def mark_of(content: bytes) -> str:
    return f"[image {hashlib.sha256(content).hexdigest()[:16]}]"


def split_at_images(text: str, images: Images) -> Iterator[str | Image]:
    """Yield the pieces of a text, with each image in place of its mark. APIs refuse a blank piece."""
    return (images.get(piece, piece) for piece in MARK.split(text) if piece.strip())


def images_in(text: str, images: Images) -> Images:
    return {mark: images[mark] for mark in MARK.findall(text) if mark in images}


def without_images(text: str) -> str:
    """Say in each image's place that it is missing."""
    return MARK.sub(MISSING, text)


def with_data_urls(text: str, images: Images) -> str:
    return MARK.sub(lambda mark: images[mark[0]].data_url() if mark[0] in images else mark[0], text)
