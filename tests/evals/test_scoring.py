"""Intervals and tests of significance, against their published values and definitions."""

from math import comb

import pytest

from mobpack.evals.scoring import sign_test, wilson_interval
from mobpack.evals.wording import percent


@pytest.mark.parametrize(
    ("passed", "cases", "interval"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611))],
)
def test_the_interval_is_wilsons(passed, cases, interval):
    assert wilson_interval(passed / cases, cases) == pytest.approx(interval, abs=5e-5)


@pytest.mark.parametrize(("better", "worse"), [(0, 0), (5, 0), (0, 6), (7, 7), (1100, 1000)])
def test_the_sign_test_is_exact(better, worse):
    tail = sum(comb(better + worse, count) for count in range(min(better, worse) + 1))
    assert sign_test(better, worse) == pytest.approx(min(2 * tail / 2 ** (better + worse), 1))


def test_rounding_hides_no_failure():
    assert [percent(share) for share in (0, 0.0001, 0.9999, 1)] == [
        "0.0%",
        "0.1%",
        "99.9%",
        "100.0%",
    ]
