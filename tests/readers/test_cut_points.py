"""The choice of cut points, and the names of range items. All data is generated."""

import math

import numpy as np
import pytest

from paras_db.model.ranges import drop_upper_bounds, get_item_column, merge_bounds, split_intervals
from paras_db.readers.layouts import cut_points


def count_classes(values, classes, candidates):
    counts = np.zeros((len(candidates) + 1, classes.max() + 1), np.int64)
    np.add.at(counts, (np.searchsorted(candidates, values, "right"), classes), 1)
    return counts


def choose_cut_values(values, classes):
    candidates = cut_points.list_candidate_cuts(values, len(values))
    counts = count_classes(values, classes.astype(np.int64), candidates)
    return candidates[cut_points.choose_cuts(counts)].tolist()


def compute_entropy(counts):
    return -sum(count / sum(counts) * math.log2(count / sum(counts)) for count in counts if count)


def check_mdl_criterion(left, right):
    """Fayyad and Irani's Theorem 3, as printed."""
    whole = left + right
    row_count = sum(whole)
    gain = compute_entropy(whole)
    delta = math.log2(3 ** np.count_nonzero(whole) - 2)
    delta -= np.count_nonzero(whole) * compute_entropy(whole)
    for part in (left, right):
        gain -= sum(part) / row_count * compute_entropy(part)
        delta += np.count_nonzero(part) * compute_entropy(part)
    return gain > (math.log2(row_count - 1) + delta) / row_count


def test_one_candidate_is_chosen_exactly_when_it_passes_the_mdl_criterion():
    tables = np.random.default_rng(0).integers(0, 25, (300, 2, 3))
    tables = [table for table in tables if table.sum(axis=1).all()]
    expected = [check_mdl_criterion(*table) for table in tables]
    assert 30 < sum(expected) < 270
    assert [cut_points.choose_cuts(table) == [0] for table in tables] == expected


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        (6849, 7298, 7000),
        (27, 28, 28),
        (0, 114, 100),
        (0.2991, 0.3004, 0.3),
        (0.3, 0.3004, 0.3004),
        (-3.2, 0.5, 0),
        (-3.2, -2.5, -3),
        (1e300, 3.5e300, 3e300),
        (1e-300, 1e300, 1e300),
        (0.1, 0.10000000000000002, 0.10000000000000002),
    ],
)
def test_cut_point_is_the_roundest_number_between_two_values(lower, upper, expected):
    assert cut_points.find_roundest_number(float(lower), float(upper)) == expected


def test_common_value_is_separated_from_its_neighbors():
    values = np.append(np.zeros(5000), np.random.default_rng(0).uniform(-50, 50, 1000))
    lower, upper = choose_cut_values(values, values == 0)
    assert np.array_equal((values >= lower) & (values < upper), values == 0)


def test_narrow_interval_is_cut_though_no_single_cut_point_passes():
    generator = np.random.default_rng(0)
    values = generator.integers(0, 100, 4000).astype(float)
    classes = generator.random(4000) < np.where((values >= 49) & (values < 51), 0.9, 0.3)
    counts = count_classes(values, classes.astype(np.int64), np.arange(1, 100))
    assert not any(
        check_mdl_criterion(counts[:cut].sum(axis=0), counts[cut:].sum(axis=0))
        for cut in range(1, 100)
    )
    assert choose_cut_values(values, classes) == [49, 51]


def test_column_gets_at_most_seven_cut_points():
    values = np.arange(4000.0)
    assert len(choose_cut_values(values, values // 200 % 2)) == 7


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["age<65", "age>=28", "job=x"], ["28<=age<65", "job=x"]),
        (["a<b<-1.5", "a<b>=-2"], ["-2<=a<b<-1.5"]),
        (["age<65", "pay>=28"], ["age<65", "pay>=28"]),
        (["age>=24", "age>=28"], ["age>=24", "age>=28"]),
    ],
)
def test_only_opposite_bounds_of_one_column_are_merged(names, expected):
    assert merge_bounds(names) == expected
    assert sorted(split_intervals(expected, ["age", "a<b"])) == sorted(names)


def test_interval_on_another_column_stays_one_term():
    assert split_intervals(["1<=size<5"], ["age"]) == ["1<=size<5"]


def test_interval_is_linked_to_its_lower_bound():
    assert drop_upper_bounds(["age<65", "age>=28", "pay<9"]) == ["age>=28", "pay<9"]


@pytest.mark.parametrize("name", ["pay>=28", "pay<28", "pay=<50", "pay=>=50", "pay=a=b"])
def test_column_of_a_range_item_or_a_value(name):
    assert get_item_column(name) == "pay"
