"""A quick share of stress.py, and the seeds with which it has found faults."""

import pytest
import stress
from random_problems import draw

FOUND = {
    "float32 puts the dual objective above the optimum": [172, 273],
    "nearly equal rows have the same rounding errors": [7004],
    "nu=1 bounds the intercept on one side only": [127],
    "sparse rows are far from the origin": [1014, 1154],
    "huge kernel values multiply the drift of a sum": [4370],
    "the shortest coefficients fit differently": [50],
}


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_random_problems(first):
    for seed in range(first, first + 20):
        problem = draw(seed, most_rows=500)
        print(seed, problem)  # shown if it fails
        stress.check(problem)


@pytest.mark.parametrize("fault", FOUND)
def test_past_faults(fault):
    for seed in FOUND[fault]:
        stress.check(draw(seed))
