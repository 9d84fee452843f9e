"""`view`: serve every row of a finished run, and its report. Nothing is written in the run directory."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pipeline.migrations.runs import upgraded_labels_file
from pipeline.runner.directory import LABELS, REPORT_PAGE, scratch_folder
from pipeline.runner.finished import read_run_with_text
from pipeline.viewer.listing import Listing
from pipeline.viewer.search import RowFinder, StoredText, TextIndex
from pipeline.viewer.site import rows_server


@contextmanager
def view(directory: Path, port: int = 0, show_text: bool = False) -> Iterator[str]:
    """Yield the address, and serve until the block ends. `show_text` overrules the run's `include_text: false`."""
    with scratch_folder() as scratch, closing(TextIndex(scratch)) as index:
        run = read_run_with_text(directory, scratch)
        config = run.config
        listings = [Listing(task.corpus, task.rubric, task.table, config.screening) for task in run.tasks]
        # A copy, since another run may take this directory while it is being served.
        labels_file = shutil.copyfile(upgraded_labels_file(directory, scratch), scratch / LABELS)
        text = StoredText(listings, labels_file, index, with_text=show_text or config.report.include_text)
        title = directory.resolve().name if config.name == "run" else config.name
        server = rows_server(title, RowFinder(listings, text), directory / REPORT_PAGE, port)
        with server.running():
            yield server.url
