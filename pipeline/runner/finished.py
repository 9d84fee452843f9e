"""A finished run: as the Python API returns it, and as it is read back from its directory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.core.manifest import Manifest
from pipeline.core.rubric import Rubric
from pipeline.core.text import as_typed
from pipeline.errors import InputError
from pipeline.migrations.runs import upgraded_labels_file
from pipeline.report.answer import answer_of
from pipeline.report.blocks import Answer, Block
from pipeline.report.gate import as_plain_text
from pipeline.report.outline import first_evidence
from pipeline.report.pages import notebook_html
from pipeline.report.summary import Excerpts, RunSummary
from pipeline.results import JudgeResult, Results
from pipeline.runner.analysing import is_complete
from pipeline.runner.config import Config
from pipeline.runner.directory import CONFIG, LABELS, REPORT_PAGE, read_manifest, scratch_folder
from pipeline.runner.label_files import read_labels, read_lines
from pipeline.runner.project import project_of_run
from pipeline.runner.tasks import Task, prepare_inputs

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Run:
    """A finished run. In a notebook it shows its answer and its table of judges.

    Attributes:
        results: The typed form of `results.json`.
        config: The config as it was used, with every column spelled out.
        rubrics: The rubrics as they were used.
        manifest: Calls, spend, versions and hashes.
        directory: The run directory, which holds `report.html`.
        config_file: The config file that the run was started from, if there was one.
        excerpts: What the report quotes of the rows.
        preface: The blocks that a study adds to the report.
    """

    results: Results
    config: Config
    rubrics: Sequence[Rubric]
    manifest: Manifest
    directory: Path
    config_file: Path | None = None
    excerpts: Excerpts = field(default_factory=Excerpts)
    preface: Sequence[Block] = ()

    @property
    def rubric(self) -> Rubric:
        """The rubric that the top level of `results` is about: the only one, or the first that the config lists."""
        return self.rubrics[0]

    @property
    def complete(self) -> bool:
        """Whether every judge has answered for every row."""
        return self.results.complete

    @property
    def labels(self) -> "pd.DataFrame":
        """A table with a line for each rubric, corpus, id, judge and repeat."""
        import pandas as pd

        return pd.DataFrame(read_lines(self.directory / LABELS))

    @property
    def counts(self) -> "pd.DataFrame":
        """A table of how often each judge gave each class."""
        return self._by_judge(lambda judge: judge.counts | {"unlabelled": sum(judge.unlabelled.values())})

    @property
    def screening(self) -> "pd.DataFrame":
        """A table of each judge's recall, specificity and status against the human labels."""
        return self._by_judge(
            lambda judge: judge.screening.model_dump(exclude={"error_rates"}) if judge.screening else {}
        )

    @property
    def rates(self) -> "pd.DataFrame":
        """A table of each judge's strict, lenient and corrected rate, with their intervals."""
        return self._by_judge(_rates)

    @property
    def answer(self) -> Answer:
        """What the report, the summary and the terminal open with: a headline, its evidence, and the next step."""
        return answer_of(self.summary)

    @property
    def summary(self) -> RunSummary:
        """All that the report is made from, other than the rows."""
        facts = self.manifest.judges
        return RunSummary(
            results=self.results,
            rubrics=self.rubrics,
            corpora={corpus.name: corpus for corpus in self.config.corpora},
            manifest=self.manifest,
            rules=self.config.rules,
            gate=self.config.gate,
            limit=self.config.limit,
            judges={judge.name: judge.describe(facts[judge.name].sent) for judge in self.config.judges},
            config_file=self.config_file or as_typed(self.directory / CONFIG),
            directory=as_typed(self.directory),
            excerpts=self.excerpts,
            preface=self.preface,
        )

    def assert_gate(self) -> None:
        """Raise `AssertionError` with the summary if the gate blocks the release. This makes a run a pytest test."""
        __tracebackhide__ = True  # so that pytest points at the caller
        if self.results.gate is None:
            raise InputError("This run has no gate. Give its config a `gate:`, or pass `gate=True` to `run`.")
        if self.results.gate.blocks:
            raise AssertionError(f"{as_plain_text(self.answer)}\nReport: {as_typed(self.directory) / REPORT_PAGE}")

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{name}: {corpus.verdict.status}" for name, corpus in self.results.corpora.items())
        return f"<Run in {self.directory} ({verdicts})>"

    def _repr_html_(self) -> str:
        answer = self.answer
        tables = [table for table in (answer.table, first_evidence(self.summary)) if table]
        return notebook_html(answer, tables, as_typed(self.directory) / REPORT_PAGE)

    def _by_judge(self, cells_of: Callable[[JudgeResult], Mapping[str, Any]]) -> "pd.DataFrame":
        """The index has the corpus and the judge, and before them the rubric where there are several."""
        import pandas as pd

        lines = {
            (task.rubric.name, task.corpus, name): cells_of(judge)
            for task in self.summary.tasks
            for name, judge in task.result.judges.items()
        }
        index = pd.MultiIndex.from_tuples(list(lines), names=["rubric", "corpus", "judge"])
        return pd.DataFrame(list(lines.values()), index=index if len(self.rubrics) > 1 else index.droplevel("rubric"))


def _rates(judge: JudgeResult) -> dict[str, float | None]:
    cells = {}
    for kind, rate in (("strict", judge.strict), ("lenient", judge.lenient), ("corrected", judge.corrected)):
        cells[kind] = rate.rate if rate else None
        cells[f"{kind}_low"] = rate.low if rate else None
        cells[f"{kind}_high"] = rate.high if rate else None
    return cells


@dataclass(frozen=True)
class StoredRun:
    """A finished run, read back from its directory alone. No judge is loaded or called for it."""

    manifest: Manifest
    config: Config
    tasks: list[Task]

    @property
    def complete(self) -> bool:
        return is_complete(self.config, self.tasks)


def read_run(directory: Path) -> StoredRun:
    """Read a run for its labels. The text of its rows cannot be read afterwards."""
    with scratch_folder() as scratch:
        return read_run_with_text(directory, scratch)


def read_run_with_text(directory: Path, scratch: Path) -> StoredRun:
    """Read a run whose rows can be read for as long as the folder `scratch` lasts."""
    manifest = read_manifest(directory)
    inputs = prepare_inputs(project_of_run(directory, manifest), scratch, may_write=False)
    try:
        tasks = read_labels(upgraded_labels_file(directory, scratch), inputs.tasks, manifest.judges)
    except (LookupError, ValueError, TypeError, FileNotFoundError) as error:
        raise InputError(f"{directory / LABELS} does not fit its run ({error!r}). Make the run again.") from None
    return StoredRun(manifest, inputs.config, tasks)
