"""Finding and opening users' files within the size limits, with a message for whatever goes wrong."""

import glob
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import unquote

from pipeline.errors import InputError, nearest

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile  # Inspect compresses its logs with zstd.

GIGABYTE = 10**9
MAX_FILE_BYTES = 100 * GIGABYTE
MAX_DOCUMENT_BYTES = 2 * GIGABYTE  # This holds for the formats that are read whole: JSON, xlsx and Inspect's zip.
MAX_ROW_CHARS = 20 * 10**6
MAX_DEPTH = 100

# Real text shrinks 3 to 20 times when packed. Far more than that could fill the memory, unless the result is small.
MAX_EXPANSION = 500
HARMLESS_BYTES = 30 * 10**6

# Text is read in blocks, so that the limits are checked once a block and not once a line.
BLOCK_CHARS = 2**20

# This is UTF-8 that drops the byte-order mark which Excel writes.
DEFAULT_ENCODING = "utf-8-sig"

READER_BY_ENDING = {
    "csv": "csv", "tsv": "csv", "tab": "csv", "txt": "csv", "jsonl": "jsonl", "ndjson": "jsonl", "json": "json",
    "parquet": "parquet", "pq": "parquet", "xlsx": "xlsx", "xlsm": "xlsx", "eval": "eval",
}  # fmt: skip

_ROTATION = re.compile(r"([-._][0-9]+)*(\.gz)?$")

# A `Path` keeps only one of the slashes of `hf://`.
_HUB_PATH = re.compile(
    r"hf:/datasets/(?P<repo>[^/@]+/[^/@]+)(@(?P<revision>refs/(convert|pr)/[^/]+|[^/]+))?/(?P<pattern>.+)"
)


class Files(NamedTuple):
    """The files that a path names."""

    paths: list[Path]
    glob_folder: Path | None  # the folder that a glob starts in; None for a single file
    revision: str | None = None  # the commit of a data set on the Hugging Face Hub


def is_on_hub(path: Path) -> bool:
    return path.parts[:1] == ("hf:",)


def as_written(path: Path) -> str:
    return path.as_posix().replace("hf:/", "hf://", 1) if is_on_hub(path) else str(path)


def find_files(path: Path, is_a_log: bool = False) -> Files:
    """Find the file or the files of a glob, after downloading any that are on the Hugging Face Hub.

    A log's files are also found under the names that rotation gives them, such as `app.jsonl.2.gz`.
    """
    if is_on_hub(path):
        return _download(path)
    folder = next(folder for folder in path.parents if folder.is_dir())
    pattern = glob.escape(path.name) if path.is_file() else str(path.relative_to(folder))
    matches = partial(glob.glob, root_dir=folder, recursive=True)
    candidates = matches(f"{pattern}[-._]*") if is_a_log else []
    rotated = {name for name in candidates if PurePath(_ROTATION.sub("", name)).match(PurePath(pattern).name)}
    if path.is_file() and not rotated:
        return Files([path], None)
    names = sorted({*matches(pattern), *rotated})
    # Excel keeps a "~$" lock file beside an open workbook.
    found = [folder / name for name in names if (folder / name).is_file() and not Path(name).name.startswith("~$")]
    if found:
        return Files(found, folder)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, or a glob such as {path.name}/*.jsonl.")
    siblings = sorted(sibling.name for sibling in folder.iterdir() if ending(sibling) in READER_BY_ENDING)
    hint = f" {nearest(path.name, siblings)}" if siblings else ""
    raise InputError(f"There is no file {path}. Paths in a config are relative to the config file.{hint}")


def _download(path: Path) -> Files:
    from huggingface_hub import snapshot_download  # It is slow to import, and most runs do not need it.

    parts = _HUB_PATH.fullmatch(path.as_posix())
    if parts is None or ".." in path.parts:
        raise InputError(f"{as_written(path)} names no file. Write hf://datasets/OWNER/NAME/FILE, or a glob of files.")
    pattern, revision = parts["pattern"], parts["revision"] and unquote(parts["revision"])
    try:
        # In the Hub's patterns, one star already reaches into folders.
        wanted = pattern.replace("**/", "*")
        folder = Path(snapshot_download(parts["repo"], repo_type="dataset", revision=revision, allow_patterns=wanted))
    except Exception as error:  # the library raises its own errors, its HTTP client's and the system's
        raise InputError(
            f"Cannot download {as_written(path)} ({type(error).__name__}). Check the name, the revision and the "
            "network, and set HF_TOKEN for a gated data set."
        ) from None
    if not any(match.is_file() for match in folder.glob(pattern)):
        raise InputError(f"The data set {parts['repo']} has no file '{pattern}'. Its page on the Hub lists its files.")
    return find_files(folder / pattern)._replace(revision=folder.name)


def ending(path: Path) -> str:
    """Return the ending that tells a file's format, which is `csv` for `a.CSV`, `a.csv.gz` and `a.csv.1`."""
    return Path(_ROTATION.sub("", path.name.lower())).suffix.removeprefix(".")


def open_zip(path: Path) -> zipfile.ZipFile:
    """Open a zip archive, unless it would unpack past the limits."""
    archive = zipfile.ZipFile(path)
    unpacked_size = sum(member.file_size for member in archive.infolist())
    try:
        _check_expansion(path, path.stat().st_size, unpacked_size)
        check_size(path, unpacked_size, MAX_DOCUMENT_BYTES)
    except InputError:
        archive.close()
        raise
    return archive


def lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield the lines of a text file, gzipped or not. Only CR and LF end a line."""
    check_size(path, path.stat().st_size, MAX_FILE_BYTES)
    is_gzipped = _is_gzipped(path)
    chars_read = 0
    lines_read = 0
    with path.open("rb") as on_disk:
        unpacked = gzip.open(on_disk) if is_gzipped else on_disk  # noqa: SIM115 (the wrapper closes it)
        with io.TextIOWrapper(unpacked, encoding or DEFAULT_ENCODING) as text:
            while block := _read_whole_lines(text):
                chars_read += len(block)
                if is_gzipped:
                    _check_expansion(path, on_disk.tell(), chars_read)
                # `str.splitlines` would also split at U+2028 and the like, which responses may hold.
                block_lines = io.StringIO(block, newline="\n").readlines()
                lines_read += len(block_lines)
                # Only a block's last line can be longer than a block.
                if len(block_lines[-1]) > MAX_ROW_CHARS:
                    raise InputError(
                        f"{path}, line {lines_read} is over the limit of {MAX_ROW_CHARS:,} characters. Shorten it."
                    )
                yield from block_lines


def whole_text(path: Path, encoding: str | None) -> str:
    """Return all the text of a file, gzipped or not."""
    size_on_disk = path.stat().st_size
    check_size(path, size_on_disk, MAX_DOCUMENT_BYTES)
    if not _is_gzipped(path):
        return path.read_text(encoding or DEFAULT_ENCODING)
    blocks = []
    with gzip.open(path, "rt", encoding=encoding or DEFAULT_ENCODING) as text:
        while block := text.read(BLOCK_CHARS):
            blocks.append(block)
            unpacked_size = len(blocks) * BLOCK_CHARS
            _check_expansion(path, size_on_disk, unpacked_size)
            check_size(path, unpacked_size, MAX_DOCUMENT_BYTES)
    return "".join(blocks)


@contextmanager
def reading(path: Path, encoding: str | None) -> Iterator[None]:
    """Turn whatever stops a read of `path` into a message with the remedy."""
    if encoding:
        _check_encoding(encoding)
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding beside its "
            "path, such as `encoding: cp1252` or `encoding: utf-16`."
        ) from None
    except PermissionError:
        raise InputError(f"{path} is locked or not yours to read. If it is open in Excel, close it.") from None
    except RecursionError:
        raise too_deep(path) from None
    except (zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged, or is not what its name says ({error}). Save it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None


def too_deep(where: object) -> InputError:
    """Return the error for a file or a row whose values are nested past the limit."""
    return InputError(f"{where} is nested past the limit of {MAX_DEPTH} levels. Flatten it.")


def check_size(path: Path, size: int, limit: int) -> None:
    """Refuse a file whose size in bytes is over the limit."""
    if size > limit:
        raise InputError(f"{path} is over the limit of {limit // GIGABYTE} GB for its format. Split it, or use JSONL.")


def _check_expansion(path: Path, packed_size: int, unpacked_size: int) -> None:
    if unpacked_size > HARMLESS_BYTES and unpacked_size > MAX_EXPANSION * packed_size:
        raise InputError(
            f"{path} unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it yourself and name the unpacked file."
        )


def _check_encoding(encoding: str) -> None:
    try:
        # `codecs.lookup` would also accept codecs that are not for text, such as `hex`.
        "".encode(encoding)
    except LookupError:
        raise InputError(f"encoding: '{encoding}' is unknown. Try cp1252, utf-16 or gb18030.") from None


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _read_whole_lines(text: io.TextIOBase) -> str:
    """Read a block and the rest of its last line, stopping once that line is over the limit on a row."""
    return text.read(BLOCK_CHARS) + text.readline(MAX_ROW_CHARS + 1)
