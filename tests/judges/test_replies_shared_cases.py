import json
from pathlib import Path

from pipeline.core.rubric import Rubric, load_rubric
from tests.support.project import SHARED, needs_shared
from tests.support.replies import read

pytestmark = needs_shared


def cases_in(name):
    return [json.loads(line) for line in (SHARED / "cases" / name).read_bytes().splitlines()]


def reading_of(case):
    rubric = case["rubric"]
    rubric = load_rubric(rubric, Path()) if isinstance(rubric, str) else Rubric(**rubric)
    return read(case["reply"], rubric, graded=case.get("response", ""))


def test_each_reference_reply_has_its_reading():
    assert [case for case in cases_in("replies.jsonl") if reading_of(case) != case["label"]] == []


def test_each_hard_reply_has_one_of_its_right_readings():
    assert [case for case in cases_in("verdicts.jsonl") if reading_of(case) not in case["right"]] == []
