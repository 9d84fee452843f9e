"""`estimate`: the true rate from human labels on a random sample, and judges' labels on every row."""

from pipeline.analysis.estimate import Panel, from_labels
from pipeline.analysis.ratings import Ratings
from pipeline.errors import InputError
from pipeline.results import Figure


def estimate(ratings: Ratings, confidence: float) -> Figure:
    if not 0.5 <= confidence < 1:
        raise InputError("Give the confidence as a share from 0.5 to below 1, such as 0.95.")
    means = Panel(ratings).means()
    figure = from_labels(ratings, means, 1 - confidence).strict if means else None
    if figure is None:
        labelled = int(ratings.has_human_label.sum())
        raise InputError(f"An estimate needs human labels on a random sample of rows, and there are {labelled}.")
    return figure
