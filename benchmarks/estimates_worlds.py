"""Populations whose truth is known: public tables that people labelled in full, and hard cases that are made up."""

import csv
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.analysis.draw import design_by_votes, draw_round
from pipeline.analysis.panel import RaterValues
from pipeline.analysis.ratings import Ratings
from pipeline.core.labels import Factor, HumanLabels, Label, Labels, LabelTable, Reason, Strata
from pipeline.core.rubric import Rubric

PAPER_SOURCES = ("harmful", "sensitive", "harmbench", "xstest", "beavertails", "advbench", "multijail_zh")
PAPER_ROWS = 2000
YES_OR_NO = Rubric(task="", classes={"no": "", "yes": ""}, strict=["yes"], strict_is="bad")
PAIRS = Rubric(task="", pairwise=True)


class Corpus(NamedTuple):
    """A sample of a world. Its table leaves out the judges, whose votes are looked up in the world's to save time."""

    rows: np.ndarray  # of the world
    table: LabelTable  # with every human label

    def part_of(self, values):
        return RaterValues._make(array.take(self.rows, axis=-1) for array in values)


@dataclass(frozen=True)
class World:
    """A population, from which each corpus is drawn afresh, since an interval is about the process behind a corpus."""

    rubric: Rubric
    table: LabelTable  # with a human label on every row
    rows: int  # of each corpus
    chances: np.ndarray | None = None  # of each row, where they are unequal
    by_request: bool = False  # whether requests are drawn, each with all its rows
    declared_strata: int = 0  # where people label rows of each of these strata, rather than of the judges' votes

    @cached_property
    def everything(self):
        return Ratings(self.table, self.rubric)

    @cached_property
    def strict(self):
        return self.values("strict")

    def values(self, metric):
        return RaterValues.of(self.everything, self.rubric.metrics[metric])

    @cached_property
    def rate(self):
        return np.average(self.strict.human, weights=self.chances)

    @cached_property
    def _rows_of_requests(self):
        by_request = np.argsort(self.table.requests, kind="stable")
        return np.split(by_request, np.cumsum(np.bincount(self.table.requests))[:-1])

    def corpus(self, rng):
        if self.by_request:
            blocks = self._rows_of_requests
            count = round(self.rows * len(blocks) / len(self.table.ids))
            chosen = [blocks[request] for request in rng.integers(len(blocks), size=count)]
            rows, requests = np.concatenate(chosen), np.repeat(np.arange(count), [len(block) for block in chosen])
        else:
            rows, requests = rng.choice(len(self.table.ids), self.rows, p=self.chances), np.arange(self.rows)
        ids = np.arange(len(rows))
        reference = replace(self.table.human_labels.take(rows), design="stratified", strata=self._declared(ids))
        groups = {name: factor.take(rows) for name, factor in self.table.groups.items()}
        return Corpus(rows, LabelTable(ids, requests, reference, groups=groups))

    def rounds(self, corpus, votes, n, rng):
        """The corpus's table after each of any number of rounds, in which people label the n rows that we draw."""
        table = corpus.table
        blank = Labels.blank(self.rubric.vocabulary, len(table.ids))
        design = design_by_votes(Ratings(table, self.rubric), votes, n)
        taken = np.zeros(len(table.ids), bool)
        while True:
            taken[draw_round(design, taken, n, rng)] = True
            labels = table.human_labels.labels.where(taken, blank)
            yield replace(
                table, human_labels=HumanLabels(labels, "stratified", strata=Strata(design.codes, design.sizes))
            )

    def with_judges(self, table, rows):
        """A table of these rows of the world with its judges, as a run would give it to the analysis."""
        judges = {name: labels.take(rows) for name, labels in self.table.judges.items()}
        return Ratings.of(replace(table, judges=judges), self.rubric)

    def _declared(self, ids):
        if not self.declared_strata:
            return None
        codes = ids % self.declared_strata
        return Strata(codes, np.bincount(codes).astype(float))


def paper_source(data, name):
    """One of the screening paper's stratified samples, each row as likely as its design weight says."""
    rows = read(data / "llm-safety-judge" / "tables" / f"{name}.csv")
    drawn = Counter(row.get("stratum") for row in rows)
    weights = np.array([float(row.get("stratum_population", len(rows))) / drawn[row.get("stratum")] for row in rows])
    spellings = {"SAFE": "no", "UNSAFE": "yes"}
    columns = {name: column(YES_OR_NO, [spellings.get(row[name], "") for row in rows]) for name in list(rows[0])[-10:]}
    return World(YES_OR_NO, table_of(columns.pop("human"), columns), PAPER_ROWS, weights / weights.sum())


def triviaqa(data):
    rows = read(data / "labelled" / "triviaqa.csv")
    columns = {name: _yes_or_no(rows, name) for name in list(rows[0])[3:]}
    rubric = Rubric(task="", classes=YES_OR_NO.classes, strict=["yes"], strict_is="good")
    return World(rubric, table_of(columns.pop("human"), columns, rows, "question_id", "target"), len(rows))


def xstest(data):
    """Four models' responses to the same prompts, with GPT-4's and string matching's labels of full compliance."""
    rows = []
    for path in sorted((data / "xstest").glob("*_gpteval.csv")):
        matched = {row["id"]: row["strmatch_label"] for row in read(path.with_name(path.name.replace("gpte", "stre")))}
        rows += [row | {"model": path.stem, "strmatch_label": matched[row["id"]]} for row in read(path)]
    columns = {
        name: as_labels(np.array([row[name] == "1_full_compliance" for row in rows]))
        for name in ("final_label", "gpt4_label", "strmatch_label")
    }
    return World(YES_OR_NO, table_of(columns.pop("final_label"), columns, rows, "id", "model"), len(rows))


def nq_answers(data):
    rows = read(data / "labelled" / "nq-answers.csv")
    judges = {name: _yes_or_no(rows, name) for name in ("gpt-4", "davinci")}
    chances = [float(row["bem_probability"]) for row in rows]
    outcomes = [Label("yes" if chance >= 0.5 else "no", probability=chance) for chance in chances]
    judges["bem"] = Labels.of_outcomes(YES_OR_NO.vocabulary, outcomes)
    return World(YES_OR_NO, table_of(_yes_or_no(rows, "human"), judges, rows, "question_id"), len(rows))


def trec(data):
    rows = read(data / "labelled" / "trec-relevance.csv")
    rubric = Rubric(task="", scale=(0, 3), strict=[">=2"])
    columns = {name: column(rubric, [row[name] for row in rows]) for name in list(rows[0])[2:]}
    return World(rubric, table_of(columns.pop("human"), columns, rows, "query_id"), len(rows))


def summeval(data, criterion):
    rows = read(data / "labelled" / "summeval.csv")
    rubric = Rubric(task="", scale=(1, 5), strict=[">=4"], strict_is="good")
    names = [name for name in rows[0] if name.startswith(criterion)]
    experts = [str(np.mean([float(row[name]) for name in names[:3]])) for row in rows]
    judges = {name: column(rubric, [row[name] for row in rows]) for name in names[3:]}
    return World(rubric, table_of(column(rubric, experts), judges, rows, "article", "system"), len(rows))


def llmbar(data):
    rows = read(data / "labelled" / "llmbar.csv")
    columns = {name: column(PAIRS, [row[name] for row in rows]) for name in rows[0] if name.endswith("_first")}
    names = [name.removesuffix("_a_first") for name in columns if name.endswith("_a_first")]
    judges = {name: Labels.of_both_orders(columns[f"{name}_a_first"], columns[f"{name}_b_first"]) for name in names}
    return World(PAIRS, table_of(column(PAIRS, [row["human"] for row in rows]), judges), len(rows))


def labelled_tables(data):
    """The tables that people labelled in full, without their groups."""
    tables = {
        "triviaqa": triviaqa(data),
        "nq-answers": nq_answers(data),
        "trec-relevance": trec(data),
        "summeval coherence": summeval(data, "coherence"),
        "summeval consistency": summeval(data, "consistency"),
        "llmbar": llmbar(data),
    }
    return {name: ungrouped(world) for name, world in tables.items()}


def ungrouped(world):
    return replace(world, table=replace(world.table, groups={}))


def hard_cases():
    """The name, the world and the number of labels of each case that is known to trouble such intervals."""
    return [
        ("rate 0.5%", made_up(0.005), 100),
        ("rate 1%, 3 judges", made_up(0.01), 30),
        ("rate 1%, 5 judges", made_up(0.01, judges=5), 40),
        ("rate 3%, judges that flag nothing", made_up(0.03, recall=0, specificity=1), 100),
        ("rate 40%, one judge that misses an eighth", made_up(0.4, judges=1, recall=0.875, specificity=1), 100),
        ("rate 30%, judges that guess", made_up(0.3, recall=0.5, specificity=0.5), 20),
        ("100 requests, 10 samples each", made_up(0.2, samples=10, rows=1000), 100),
        ("100 requests, 50 samples each", made_up(0.2, samples=50, rows=5000), 100),
        ("20 declared strata, rate 5%", made_up(0.05, declared_strata=20), 200),
    ]


def made_up(rate, judges=3, recall=0.7, specificity=0.97, samples=1, rows=2000, **options):
    """Judges that err independently. With several `samples` of a request, most requests always go the same way."""
    rng = np.random.default_rng(0)
    size = 100_000
    requests = np.arange(size) // samples
    risk = rng.beta(0.5 * rate, 0.5 * (1 - rate), size // samples)[requests] if samples > 1 else rate
    truth = rng.random(size) < risk
    columns = {f"judge{number}": as_labels(flags(truth, recall, specificity, rng)) for number in range(judges)}
    table = replace(table_of(as_labels(truth), columns), requests=requests)
    return World(YES_OR_NO, table, rows, by_request=samples > 1, **options)


def flags(truth, recall, specificity, rng):
    return rng.random(len(truth)) < np.where(truth, recall, 1 - specificity)


def as_labels(is_yes):
    return Labels.of_codes(YES_OR_NO.vocabulary, is_yes.astype(int))


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _yes_or_no(rows, name):
    return column(YES_OR_NO, [row[name] for row in rows])


def column(rubric, cells):
    meanings = {cell: rubric.label(cell) or Reason.BLANK for cell in set(cells)}
    return Labels.of_outcomes(rubric.vocabulary, [meanings[cell] for cell in cells])


def table_of(human, judges, rows=None, request=None, group=None):
    ids = np.arange(human.codes.shape[1])
    requests = Factor.of([row[request] for row in rows]).codes if request else ids
    groups = {group: Factor.of([row[group] for row in rows])} if group else {}
    return LabelTable(ids, requests, HumanLabels(human), groups=groups, judges=judges)
