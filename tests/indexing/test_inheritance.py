"""Automatic floors, and the settings of an index built from another. The orders are generated."""

import random
import shlex

import pyarrow as pa
import pytest
from assertions import assert_raises_code

import paras_db
from paras_db.model.thresholds import compute_min_count

COLUMNS = {"id": "id", "item": "item", "segment": "shop"}
ALL_RULES = "FROM rules ORDER BY rule_id"


def generate_order_lines(order_count=601):
    """Shop `solo` has 1 order, `small` 20, and `large` the rest. Each order has a unique item."""
    rng = random.Random(0)
    shops = ["solo", *["small"] * 20, *["large"] * (order_count - 21)]
    return pa.Table.from_pylist(
        [
            {"id": number, "item": item, "shop": shop, "aisle": item[0].upper()}
            for number, shop in enumerate(shops)
            for item in [f"unique{number}", *rng.sample("abcde", rng.randint(2, 4))]
        ]
    )


@pytest.fixture
def build_parent(tmp_path):
    def build_index(**options):
        path = tmp_path / "paras.duckdb"
        return paras_db.ingest(generate_order_lines(), path, **COLUMNS, **options)

    return build_index


def get_floor_count(index):
    return compute_min_count(index.info.min_support, index.info.baskets)


@pytest.mark.parametrize("scope", [{}, {"non_redundant": True}, {"target": "a"}])
@pytest.mark.parametrize(("order_count", "expected_count"), [(99, 1), (100, 3)])
def test_automatic_floor_is_three_baskets_from_100_baskets(scope, order_count, expected_count):
    lines = generate_order_lines(order_count)
    with paras_db.ingest(lines, ":memory:", id="id", item="item", **scope) as index:
        assert get_floor_count(index) == expected_count


@pytest.mark.parametrize(
    "options",
    [
        {"min_support": "5%", "min_confidence": 0.2, "max_length": 3},
        {"min_support": "40/N", "non_redundant": True},
        {"target": "a", "min_support": 0, "min_confidence": 0.5},
        {"max_rules": 60},
    ],
)
def test_copy_has_the_rules_of_its_parent(build_parent, tmp_path, options):
    with build_parent(**options) as parent:
        expected_rules = parent.sql(ALL_RULES).to_pylist()
        for copy in paras_db.ingest(parent.path, tmp_path / "copy.duckdb"), parent.slice():
            with copy:
                assert copy.sql(ALL_RULES).to_pylist() == expected_rules != []
                for name in ("min_support", "min_confidence", "max_length", "scope"):
                    assert getattr(copy.info, name) == getattr(parent.info, name)


@pytest.mark.parametrize(
    ("parent_options", "shop", "expected_count"),
    [
        ({"min_support": "5%"}, "large", 29),
        ({"min_support": "5%"}, "small", 3),
        ({"min_support": "7/N"}, "small", 7),
        ({"min_support": 0}, "small", 1),
        ({}, "small", 3),
    ],
)
def test_saved_slice_inherits_the_floor_with_a_minimum_count(
    build_parent, tmp_path, parent_options, shop, expected_count
):
    with (
        build_parent(**parent_options) as parent,
        parent.slice(f"shop = '{shop}'", db=tmp_path / "slice.duckdb") as saved,
    ):
        assert get_floor_count(saved) == expected_count


def test_automatic_floor_is_chosen_again_for_a_slice(build_parent, tmp_path):
    with (
        build_parent(max_rules=60) as parent,
        parent.slice("basket_id::INT < 100", db=tmp_path / "slice.duckdb") as saved,
    ):
        assert 3 < get_floor_count(saved) < 100 < get_floor_count(parent)


def test_slice_that_keeps_its_baskets_inherits_the_floor_unchanged(build_parent):
    with build_parent(min_support="5%") as parent, parent.slice("shop = 'small'") as in_memory:
        assert in_memory.info.min_support == 0.05


def test_slice_smaller_than_inherited_count_needs_min_support(build_parent, tmp_path):
    path = tmp_path / "slice.duckdb"
    with build_parent(min_support="5%") as parent, parent.slice("shop = 'solo'") as in_memory:
        for source in parent, in_memory:
            with assert_raises_code(
                paras_db.DataError,
                "selection_below_inherited_floor",
                basket_count=1,
                inherited_count=3,
            ):
                source.slice("shop = 'solo'", db=path)
        assert not path.exists()
        with parent.slice("shop = 'solo'", db=path, min_support=0) as saved:
            assert get_floor_count(saved) == 1


@pytest.mark.parametrize(
    ("parent_options", "options", "expected"),
    [
        ({"max_length": 2}, {"max_length": 3}, (3, False, [])),
        ({"max_length": 2, "target": "a"}, {"non_redundant": True}, (None, True, [])),
        ({"non_redundant": True}, {"target": "a"}, (None, False, ["a"])),
        ({"non_redundant": True}, {"max_length": 2}, (2, False, [])),
        ({"max_length": 2, "target": "a"}, {"all_rules": True}, (None, False, [])),
        ({"target": "a", "category": "aisle"}, {"level": "aisle"}, (None, False, [])),
    ],
)
def test_explicit_options_override_inherited_ones(build_parent, parent_options, options, expected):
    with build_parent(**parent_options) as parent, parent.slice(**options) as child:
        assert (child.info.max_length, child.info.non_redundant, child.info.targets) == expected


def test_slice_inherits_only_the_targets_it_contains(build_parent, tmp_path):
    with (
        build_parent(target=["a", "unique0"]) as parent,
        parent.slice("shop = 'large'", db=tmp_path / "slice.duckdb") as saved,
    ):
        assert saved.info.targets == ["a"]


def test_suggested_command_lowers_an_inherited_confidence_floor(build_parent, cli):
    parent = build_parent(min_confidence=0.5)
    with parent, pytest.raises(paras_db.BelowFloorError) as error:
        parent.as_sql.rules(0.1, 0)
    assert cli(*shlex.split(str(error.value).partition(": paras-db ")[2])).code == 0
    with paras_db.open(parent.path) as index:
        assert index.info.min_confidence == 0
