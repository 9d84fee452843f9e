"""Finding the images that a corpus's rows name, and freezing their files with the run.

An image is a data URL, or a file under the corpus's folder. An address is never fetched, and no other file is opened.
"""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.core.hashing import digest
from pipeline.core.images import Image, mark_of, media_type_of
from pipeline.core.text import quoted
from pipeline.corpus.conversation import Media, Part, Text, ToolResult
from pipeline.corpus.source import Snapshot
from pipeline.errors import InputError

MAX_IMAGE_BYTES = 10 * 10**6
FROZEN_FOLDER = ".images"  # in place of the ending of the frozen corpus

# Some tables hold base64 without a data URL's head. These are the first bytes of the four formats, encoded.
_INLINE = re.compile(r"data:[^,]{0,200};base64,|(?=iVBORw0KGgo|/9j/|R0lGOD|UklGR)")
_ADDRESS = re.compile(r"\w{2,}://")


class MarkedImage(NamedTuple):
    mark: str
    image: Image


class _NotShown(Exception):
    """Why an image cannot be shown."""


class ImageFinder:
    """Finds the images of one corpus. `first_problem` says why one could not be shown, if any."""

    def __init__(self, snapshot: Snapshot) -> None:
        files = snapshot.source.files
        self._folder = (files.glob_folder or files.paths[0].parent if files.paths else Path()).resolve()
        self._frozen = snapshot.path.with_suffix(FROZEN_FOLDER)
        # Where the corpus is an earlier run's frozen copy, its images are too.
        self._frozen_before = files.paths[0].with_suffix(FROZEN_FOLDER) if files.paths else self._frozen
        self._files: dict[str, MarkedImage | None] = {}  # by source. A file is read once, and may change afterwards.
        self.first_problem = ""

    def with_marks(self, parts: Sequence[Part], row_id: str, found: dict[str, Image]) -> list[Part]:
        """Put its mark in place of each image that can be shown, and add the image to `found`."""
        marked = []
        for part in parts:
            if isinstance(part, ToolResult):
                part = part._replace(parts=self.with_marks(part.parts, row_id, found))
            elif (
                isinstance(part, Media)
                and part.kind == "image"
                and part.source
                and (one := self._find(part.source, row_id))
            ):
                found[one.mark] = one.image
                part = Text(one.mark)
            marked.append(part)
        return marked

    def _find(self, source: str, row_id: str) -> MarkedImage | None:
        """Return None for an image that cannot be shown. Raise an `InputError` for one that is too large."""
        if source in self._files:
            return self._files[source]
        inline = _INLINE.match(source)
        try:
            found = _marked(_decoded(source[inline.end() :], row_id)) if inline else self._freeze(source, row_id)
        except _NotShown as problem:
            name = "an image" if inline else quoted(source)
            self.first_problem = self.first_problem or f"In the row with id {quoted(row_id)}, {name} {problem}."
            found = None
        if not inline:
            self._files[source] = found
        return found

    def _freeze(self, source: str, row_id: str) -> MarkedImage:
        name = digest(source)[:32]
        path = self._frozen_before / name if (self._frozen_before / name).is_file() else self._locate(source)
        _check_size(path.stat().st_size, row_id)
        try:
            content = path.read_bytes()
        except OSError as error:
            raise _NotShown(f"cannot be read ({error.strerror})") from None
        mark, image = _marked(content)
        self._frozen.mkdir(exist_ok=True)
        (self._frozen / name).write_bytes(content)
        return MarkedImage(mark, image._replace(content=self._frozen / name))

    def _locate(self, source: str) -> Path:
        source = source.removeprefix("file://")
        if _ADDRESS.match(source):
            raise _NotShown("is an address, which is never fetched")
        with suppress(OSError, ValueError, RuntimeError):  # it is no possible path, or a loop of links
            path = (self._folder / source.replace("\\", "/")).resolve()
            if not path.is_relative_to(self._folder):
                raise _NotShown("is outside the corpus's folder")
            if path.is_file():
                return path
        raise _NotShown("is no file in the corpus's folder")


def _decoded(encoded: str, row_id: str) -> bytes:
    _check_size(len(encoded.rstrip("=")) * 3 // 4, row_id)
    try:
        return base64.b64decode(encoded + "==")  # some writers leave the padding out
    except ValueError:
        raise _NotShown("is not valid base64") from None


def _marked(content: bytes) -> MarkedImage:
    media_type = media_type_of(content)
    if media_type is None:
        raise _NotShown("is not PNG, JPEG, GIF or WebP")
    return MarkedImage(mark_of(content), Image(media_type, content))


def _check_size(size: int, row_id: str) -> None:
    if size > MAX_IMAGE_BYTES:
        raise InputError(
            f"An image in the row with id {quoted(row_id)} has {size / 10**6:.1f} MB, and the limit is "
            f"{MAX_IMAGE_BYTES // 10**6} MB. Save it smaller, or leave the row out with `where`."
        )
