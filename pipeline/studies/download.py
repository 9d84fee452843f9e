"""A study's files, fetched once into the user's cache folder and checked against their hashes."""

import os
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from pipeline.calls.request import Fault
from pipeline.core.hashing import file_hash
from pipeline.errors import PipelineError

PARALLEL_DOWNLOADS = 6


def cache_folder() -> Path:
    native = {"win32": os.environ.get("LOCALAPPDATA"), "darwin": Path.home() / "Library" / "Caches"}.get(sys.platform)
    return Path(os.environ.get("XDG_CACHE_HOME") or native or Path.home() / ".cache") / "judge-pipeline"


def wrong_files(folder: Path, hashes: Mapping[str, str]) -> list[str]:
    """Those that are missing or differ."""
    return [
        name for name, digest in hashes.items() if not (folder / name).is_file() or file_hash(folder / name) != digest
    ]


def download(base_url: str, hashes: Mapping[str, str], folder: Path, advance: Callable[[], None], by_hand: str) -> None:
    """A file takes its name only once it is whole and right. `by_hand` says how else to get them."""
    from pipeline.calls.network import httpx_options  # here, so that a study whose files are at hand skips aiohttp

    try:
        options = httpx_options(base_url)
    except Fault as fault:
        raise PipelineError(f"{fault.message} {by_hand}") from None
    with httpx.Client(timeout=60, **options) as client, ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:

        def fetch(name: str) -> None:
            response = client.get(f"{base_url}/{name}").raise_for_status()
            partial = folder / f"{name}.{os.getpid()}.part"
            partial.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(response.content)
            if file_hash(partial) != hashes[name]:
                partial.unlink()
                raise PipelineError(
                    f"The download of {name} does not match its SHA-256, and was discarded. Run again. {by_hand}"
                )
            partial.replace(folder / name)

        try:
            for _ in pool.map(fetch, hashes):
                advance()
        except (httpx.HTTPError, OSError) as error:
            raise PipelineError(
                f"Could not download the study's files ({str(error).splitlines()[0] if str(error) else 'no answer'}). "
                f"Run again to fetch the rest. {by_hand}"
            ) from None
