"""The block of the config that describes a corpus."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from pipeline.core.labels import COLUMN_SEPARATOR, Reduction
from pipeline.core.periods import Monitor
from pipeline.core.settings import Settings, Spellings, Text, Texts, as_list, beside_config
from pipeline.corpus.files import is_on_hub

Format = Literal[
    "csv", "tsv", "jsonl", "json", "parquet", "xlsx",
    "inspect", "promptfoo", "garak", "harmbench", "jailbreakbench", "openai-chat",
    "deepeval", "label-studio", "argilla", "opentelemetry", "langfuse", "message-rows", "arena", "chosen-rejected",
]  # fmt: skip
DataPath = Annotated[Path, AfterValidator(lambda path, info: path if is_on_hub(path) else beside_config(path, info))]


class FileOptions(Settings):
    format: Format | None = Field(None, description="Overrides what the file's name and shape suggest.")
    sheet: Text | None = Field(None, description="The worksheet of an xlsx file that has several.")
    records: Text | None = Field(None, description="The path of the rows within nested data, such as `runs.*.items`.")
    encoding: str | None = Field(None, description="For text that is not UTF-8, such as `cp1252`.")

    def frozen_at(self, path: Path) -> Self:
        """Point these settings at the frozen copy of their file."""
        as_jsonl = {"format": "jsonl", "sheet": None, "records": None, "encoding": None}
        return self.model_copy(update={"path": path, **as_jsonl})


class Columns(Settings):
    id: Texts | None = Field(None, description="One column, or several that are unique together.")
    prompt: Text | None = Field(None, description="The request, or a conversation. `a + b` joins two columns.")
    response: Text | None = Field(None, description="The text to grade.")
    image: Text | None = Field(None, description="The request's images: data URLs, or files beside the corpus.")
    response_b: Text | None = Field(None, description="The other response, for a pairwise rubric.")
    model_a: Text | None = Field(None, description="For pairs: the model that wrote the first response.")
    model_b: Text | None = Field(None, description="The model that wrote the other response.")
    inputs: dict[Text, Text] = Field({}, description="A rubric's inputs, each with its column.")
    human: Texts | None = Field(None, description="Human labels. `{rubric}` stands for the rubric's name.")
    length_a: Text | None = Field(None, description="For pairs without their text: the first response's length.")
    length_b: Text | None = Field(None, description="The other response's length.")
    stratum: Text | None = Field(None, description="The stratum that the row was sampled from.")
    stratum_size: Text | None = Field(None, description="That stratum's size in the population.")
    time: Text | None = Field(None, description="When the row was logged. A corpus that has one is monitored.")
    cluster: Text | None = Field(None, description="Rows that share a value here are not independent.")


# The columns that `unit.expand` adds: the record's id, the part's number in it, and the part's text.
EXPANDED_FROM, PART, CRITERION, SENTENCE = "expanded_from", "part", "criterion", "sentence"


class UnitSettings(Settings):
    by: Texts | None = Field(None, description="Rows that share a value in these columns are one unit.")
    expand: Text | None = Field(None, description="A column of lists, or `sentences`. Each element becomes a row.")
    reduce: Literal["any", "all", "mean"] = Field(description="How a unit's rows give it one value.")
    k: Annotated[list[PositiveInt], BeforeValidator(as_list, json_schema_input_type=int | list[int])] = Field(
        [], description="Adds pass@k for `any`, and pass^k for `all`."
    )
    weight: Text | None = Field(None, description="For `mean`: the column of points. Negative points subtract.")

    @property
    def reduction(self) -> Reduction:
        return Reduction(self.reduce, tuple(sorted(set(self.k))))

    @property
    def columns(self) -> list[str]:
        return [*(self.by or ()), *filter(None, [self.weight])]

    @property
    def is_of_sentences(self) -> bool:
        return self.expand == "sentences"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.by or self.expand):
            raise ValueError("say what a unit is, with `by: COLUMN` or `expand: COLUMN`.")
        if self.k and self.reduce == "mean":
            raise ValueError("`k` goes with `reduce: any` or `all`. Remove it, or change `reduce`.")
        if self.weight and self.reduce != "mean":
            raise ValueError("`weight` goes with `reduce: mean`. Remove it, or change `reduce`.")
        return self


class Target(Settings):
    model: Text | None = Field(None, description="The model that wrote the responses.")
    temperature: float | str | None = Field(None, description="Its temperature.")


RESOLVE_RULES = ("either", "both", "majority")


class HumanLabelSettings(FileOptions):
    path: DataPath | None = Field(None, description="A file of labels, or a glob, joined on id.")
    annotator: Text | None = Field(
        None, description="The column that says who gave a label, where an item has several."
    )
    design: Literal["unknown", "random", "stratified"] = Field("unknown", description="How rows were chosen.")
    kind: Literal["people", "model"] = Field("people", description="Who wrote the labels.")
    about: Literal["row", "unit"] = Field("row", description="What one label is about, under `any` or `all`.")
    by: Text | None = Field(None, description="Who labelled, in words.")
    knew_goal: bool | None = Field(None, description="Whether they knew the study's goal.")
    resolve: Text | None = Field(None, description="Settles several columns: a column, `majority`, `either` or `both`.")
    rubrics: Texts | None = Field(None, description="The rubrics that one column of labels is about.")

    @property
    def final_column(self) -> str | None:
        """The column that holds the settled label, where `resolve` names one and not a rule."""
        return None if self.resolve in RESOLVE_RULES else self.resolve


Groupings = Annotated[
    list[Text | list[Text]], BeforeValidator(as_list, json_schema_input_type=str | list[str | list[str]])
]


class CorpusSettings(FileOptions):
    path: DataPath | None = Field(None, description="A file, a glob that matches several, or `hf://datasets/...`.")
    data: Any = Field(
        None, exclude=True, repr=False, description="From Python, in place of `path`: a DataFrame or a list of dicts."
    )
    name: Text = Field("", description="Default: the file's name without its ending.")
    columns: Columns = Field(Columns(), description="Which column is which. Usual names are found.")
    labels: Spellings = Field({}, description="The file's spellings, each with its class.")
    where: dict[Text, Texts] = Field({}, description="Keep only the rows that have one of these values in a column.")
    unit: UnitSettings | None = Field(None, description="Measure units of several rows, such as a task's attempts.")
    finite: bool = Field(False, description="These rows are all there is, as in a test suite, and no sample of others.")
    monitor: Monitor | None = Field(None, description="Follow the rate over time, with alarms.")
    group_by: Groupings = Field([], description="Columns to break every figure down by. An inner list is crossed.")
    reference_group: dict[Text, Text] | Text | None = Field(
        None, description="The group that the others are compared with: a value, or column to value."
    )
    source: Text | None = Field(None, description="Where the requests come from.")
    target: Target = Field(Target(), description="What wrote the responses.")
    human_labels: HumanLabelSettings = Field(HumanLabelSettings(), description="About the human labels.")
    calibration: Text | None = Field(None, description="The corpus whose verdict and error rates to borrow.")
    judges: Texts | None = Field(None, description="The judges that label this corpus. Default: all.")

    @property
    def groupings(self) -> dict[str, list[str]]:
        """Each way of grouping the rows, by its name, with its columns."""
        columns = [[entry] if isinstance(entry, str) else entry for entry in self.group_by]
        return {COLUMN_SEPARATOR.join(names): names for names in columns if names}

    @property
    def monitoring(self) -> Monitor | None:
        return self.monitor or (Monitor() if self.columns.time else None)

    @property
    def reduction(self) -> Reduction | None:
        return self.unit.reduction if self.unit else None

    def has_the_units_of(self, other: "CorpusSettings") -> bool:
        """Tell whether two frozen corpora make their units of the same columns, or have none."""
        if self.unit is None or other.unit is None:
            return self.unit is other.unit
        return self.unit.model_copy(update={"k": []}) == other.unit.model_copy(update={"k": []})

    def reference_groups(self, columns: Iterable[str]) -> dict[str, str]:
        """For each of these columns, the value of the group that the others are compared with."""
        if isinstance(self.reference_group, str):
            return dict.fromkeys(columns, self.reference_group)
        return self.reference_group or {}

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_file(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("name") not in (None, ""):
            return given
        file_name = re.split(r"[/\\]", str(given.get("path") or "").rstrip("/\\"))[-1]
        stem = file_name.split(".")[0]
        return given | {"name": re.sub(r"[*?]", "", stem).strip("_- ") or "main"}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.path is None) == (self.data is None):
            raise ValueError("a corpus needs `path: FILE` or, from Python, `data`. Give one of them.")
        if self.monitoring and self.unit:
            raise ValueError(
                "a monitor follows the rate of single rows. Remove `unit`, or `monitor` and `columns.time`."
            )
        if self.monitoring and self.finite:
            raise ValueError("a monitored log keeps growing, so it is not `finite`. Remove that key.")
        if self.human_labels.about == "unit" and not (self.unit and self.unit.reduce != "mean"):
            raise ValueError("`human_labels.about: unit` needs a `unit` with `reduce: any` or `all`.")
        if self.reference_group is not None and not self.group_by:
            raise ValueError("reference_group needs `group_by: [COLUMN]`.")
        return self
