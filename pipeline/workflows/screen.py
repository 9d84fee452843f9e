"""`screen`: test judges against human labels that come as plain columns."""

from typing import NamedTuple

from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import decide, screen_all
from pipeline.analysis.settings import Audit, Rules, Screening
from pipeline.results import Screened, Verdict


class ScreenResult(NamedTuple):
    verdict: Verdict
    judges: dict[str, Screened]


def screen(ratings: Ratings, settings: Screening) -> ScreenResult:
    screenings = screen_all(ratings, Rules(settings, Audit()))
    return ScreenResult(decide(screenings, settings, costs={}), screenings)
