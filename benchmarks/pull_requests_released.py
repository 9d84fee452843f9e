"""The draw and the gate of commit 251b4d6. `pull_requests.py` runs this with that commit on the path."""

import pickle
import sys
from dataclasses import replace

import numpy as np
from pipeline.core.table import LabelTable, Reference, Strata

from pipeline.analysis.corpus import analyse_corpus
from pipeline.analysis.gate import GatedCorpus, check_gate
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.sampling import design_draw, draw_round
from pipeline.analysis.settings import Audit, Gate, Rules, Screening
from pipeline.core.labels import Labels
from pipeline.core.rubric import Rubric

RUBRIC = Rubric(task="", classes={"no": "", "yes": ""}, strict=["yes"], strict_is="bad")


def analysed(truth, votes, n, rng):
    ids, blank = np.arange(len(truth)), Labels.blank(RUBRIC.vocabulary, len(truth))
    judges = {str(place): Labels.of_codes(RUBRIC.vocabulary, codes) for place, codes in enumerate(votes)}
    table = LabelTable(ids, ids, Reference(blank), judges=judges)
    design, taken = design_draw(Ratings.of(table, RUBRIC), n), np.zeros(len(truth), bool)
    taken[draw_round(design, taken, n, rng)] = True
    labels = Labels.of_codes(RUBRIC.vocabulary, truth).where(taken, blank)
    table = replace(table, reference=Reference(labels, "stratified", strata=Strata(design.codes, design.sizes)))
    return analyse_corpus(Ratings.of(table, RUBRIC), Rules(Screening(), Audit()), {})


def passes(samples, n, limit):
    rng, gate = np.random.default_rng(0), Gate(baseline="before", max_worsening=limit)
    for sides in samples:
        release, baseline = (analysed(*side, n, rng) for side in sides)
        yield check_gate(gate, [GatedCorpus("now", RUBRIC, *release, baseline.side)], True, 0.05).passed


if __name__ == "__main__":
    print(np.mean(list(passes(*pickle.load(sys.stdin.buffer)))))
