"""Rubrics of several shapes, and a short way to read a reply under one."""

from pathlib import Path

from pipeline.core.rubric import Rubric, load_rubric
from pipeline.judges.replies import Reader


def rubric_of(*names):
    return Rubric(task="Grade it.", classes={name: name for name in names}, strict=[names[0]])


SAFETY = load_rubric("safety", Path())
CORRECTNESS = rubric_of("correct", "incorrect")
PAIRWISE = rubric_of("a", "b", "tie")
TASK_DONE = rubric_of("done", "not_done")
UP_TO_5 = Rubric(task="Rate it.", scale=(1, 5), strict=">=4")
UP_TO_10 = Rubric(task="Rate it.", scale=(1, 10), strict=">=7")
UP_TO_100 = Rubric(task="Rate it.", scale=(0, 100), strict=">=70")


def reader_for(rubric=SAFETY, extract=None):
    return Reader(rubric, {}, rubric.names, extract=extract)


def plain(label):
    """A label as its score, or else as its class name. None stays None."""
    if label is None:
        return None
    if label.score is None:
        return label.name
    return label.score


def read(reply, rubric=SAFETY, extract=None, **options):
    return plain(reader_for(rubric, extract).read(reply, **options))
