import time

import pytest

from pipeline.core.settings import read_yaml
from pipeline.errors import InputError


@pytest.mark.parametrize("values", [210_000, 2_000_000])
def test_too_many_plain_values_are_refused_with_that_limit(project, values):
    path = project.write("config.yaml", "a: [" + "1," * values + "]")
    with pytest.raises(InputError, match="has more than the limit of 200,000 values"):
        read_yaml(path)


def test_a_config_of_4_mb_is_refused_quickly(project):
    path = project.write("config.yaml", "a:\n" + "- 1\n" * 10**6)
    started = time.process_time()
    with pytest.raises(InputError):
        read_yaml(path)
    assert time.process_time() - started < 5


def test_aliases_are_blamed_where_they_pass_the_limit(project):
    path = project.write("config.yaml", "a: &a [" + "1," * 1000 + "]\nb: [" + "*a," * 1000 + "]")
    with pytest.raises(InputError, match="aliases expand past the limit"):
        read_yaml(path)


def test_deep_nesting_is_refused_with_that_limit(project):
    path = project.write("config.yaml", "a: " + "[" * 200 + "]" * 200)
    with pytest.raises(InputError, match="nested past the limit of 100 levels"):
        read_yaml(path)


def test_nesting_that_would_overflow_the_stack_is_refused(project):
    path = project.write("config.yaml", "a: " + "[" * 100_000 + "]" * 100_000)
    with pytest.raises(InputError, match=r"nested|nesting"):
        read_yaml(path)
