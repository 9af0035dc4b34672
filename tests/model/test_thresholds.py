import random
from decimal import Decimal
from fractions import Fraction

import pytest
from assertions import assert_raises_code

from paras_db import UsageError
from paras_db.model.thresholds import (
    compute_min_count,
    format_threshold,
    format_threshold_exact,
    parse_threshold,
)


@pytest.mark.parametrize(
    "value", [0.011, "0.011", "1.1%", " 1.1 % ", "11/1000", "11/N", "1.1e-2", Decimal("0.011")]
)
def test_every_notation_gives_the_same_double(value):
    assert parse_threshold(value, "support", 1000) == 0.011


@pytest.mark.parametrize(
    "value", ["", "abc", "nan", "inf", "1/0", "0,5", "1e-999999999", None, True]
)
def test_non_numeric_threshold_is_rejected(value):
    with assert_raises_code(UsageError, "invalid_threshold"):
        parse_threshold(value, "support")


@pytest.mark.parametrize(
    ("value", "suggestions"),
    [
        ("12", ["12%", "12/N (that many baskets)"]),
        ("500", ["500/N (that many baskets)"]),
        ("1.5", ["1.5%"]),
        ("-1", []),
        ("101%", []),
    ],
)
def test_out_of_range_threshold_suggests_a_percentage_or_a_count(value, suggestions):
    with assert_raises_code(UsageError, "threshold_out_of_range", suggestions=suggestions):
        parse_threshold(value, "support")


def test_formatted_thresholds_and_min_counts_round_trip():
    rng = random.Random(1)
    for _ in range(3000):
        baskets = rng.randint(1, 10 ** rng.randint(1, 13))
        total = rng.randint(1, baskets)
        count = rng.randint(1, total)
        assert float(Fraction(format_threshold_exact(count / total, baskets))) == count / total
        assert compute_min_count(count / baskets, baskets) == count


def test_rounded_threshold_is_followed_by_its_fraction():
    assert (format_threshold(2 / 3, 100), format_threshold(0.00001, 10**5)) == (
        "0.667 (2/3)",
        "0.00001",
    )
