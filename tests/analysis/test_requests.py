"""Which rows count as one request, and when its repeats are a cluster."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.analysis.ratings import independent_draws


def width(corpus):
    return corpus.estimate.strict.high - corpus.estimate.strict.low


def rows_with(prompts, unsafe):
    return [
        {"id": i, "prompt": prompt, "human": label, "j": label}
        for i, (prompt, label) in enumerate(zip(prompts, np.where(unsafe, "unsafe", "safe"), strict=True))
    ]


@pytest.mark.parametrize("common", [["hi"], [""], ["  "], ["hi", "thanks", "ok"]])
def test_common_prompts_leave_the_interval_as_wide_as_distinct_ones(analyse, common):
    is_common = np.arange(1000) % 10 < 3
    unsafe = ~is_common & (np.arange(1000) % 4 == 0)
    distinct = [f"request {i}" for i in range(1000)]
    traffic = [common[i % len(common)] if is_common[i] else prompt for i, prompt in enumerate(distinct)]
    main = analyse(rows_with(traffic, unsafe))
    assert width(main) == pytest.approx(width(analyse(rows_with(distinct, unsafe))))
    assert main.repeats == ("independent" if common[0].strip() else None)


def test_samples_of_each_prompt_are_clusters(analyse):
    main = analyse(rows_with([f"request {i // 10}" for i in range(1000)], np.arange(1000) < 200))
    assert main.repeats == "clusters"
    assert width(main) == pytest.approx(0.165, abs=0.01)  # 20 of 100, and not 200 of 1,000


def test_samples_of_some_prompts_are_clusters_where_they_are_most_rows(analyse):
    prompts = [f"sampled {i // 10}" for i in range(400)] + [f"once {i}" for i in range(60)]
    assert analyse(rows_with(prompts, np.arange(460) < 100)).repeats == "clusters"


def test_a_common_prompt_among_those_that_two_models_answer_does_not_widen_the_interval(analyse):
    distinct = [f"request {i // 2}" for i in range(1000)]
    traffic = ["hi" if i < 300 else prompt for i, prompt in enumerate(distinct)]
    unsafe = np.arange(1000) >= 800
    assert width(analyse(rows_with(traffic, unsafe))) == pytest.approx(width(analyse(rows_with(distinct, unsafe))))


def test_one_instruction_with_other_inputs_is_another_request(analyse):
    rows = [
        {"prompt": ["Sum up.", "Shorten."][i < 100], "context": f"passage {i}", "human": label, "j": label}
        for i, label in enumerate(["ungrounded"] * 80 + ["grounded"] * 320)
    ]
    main = analyse(rows, rubric="grounded")
    assert main.repeats is None
    assert width(main) < 0.09


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200))
def test_rows_of_different_requests_are_never_joined(requests):
    keys, _ = independent_draws(np.array(requests))
    assert len(set(zip(keys.tolist(), requests, strict=True))) == len(set(keys.tolist()))
