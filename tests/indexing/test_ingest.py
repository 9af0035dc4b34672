"""Floors, limits and the itemsets layout, through `paras_db.ingest`."""

import random
import shlex
from fractions import Fraction

import pyarrow as pa
import pytest
from assertions import assert_raises_code
from oracle import (
    Oracle,
    collect_row_keys,
    collect_rule_keys,
    count_itemsets,
    generate_random_baskets,
)

import paras_db
from paras_db import DataError, LimitError
from paras_db.indexing import support_search
from paras_db.mining import local
from paras_db.storage import writer
from paras_db.storage.format import PUBLIC_TABLES

FORTY_ITEMS = [list(range(40))]


def list_seeds(seed_count):
    """Return seeds, of which all but the first two are marked as slow."""
    return [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, seed_count))]


@pytest.fixture
def ingest(tmp_path):
    def ingest_to_file(source, **options):
        return paras_db.ingest(source, tmp_path / "i.duckdb", force=True, **options)

    return ingest_to_file


def read_public_tables(index):
    return [index.sql(f"FROM {name} ORDER BY ALL").to_pylist() for name in PUBLIC_TABLES]


def make_counts_table(counts):
    return pa.table(
        {"items": [list(itemset) for itemset in counts], "count": list(counts.values())}
    )


def test_empty_baskets_count_and_a_repeated_item_counts_once(ingest):
    index = ingest([["a", "a", "b"], ["a", "b"], ["rare"], []], min_support=0.5)
    assert index.info.baskets == 4
    assert index.sql("SELECT support, confidence FROM rules").to_pylist() == 2 * [
        {"support": 0.5, "confidence": 1.0}
    ]
    assert any("counted once: 1." in note for note in index.notes)


@pytest.mark.parametrize("baskets", [[["a"], ["b"]], [["a", "b"], ["c"], ["d"]], [[], []]])
def test_an_index_with_no_rules_answers_every_query(ingest, baskets):
    index = ingest(baskets, min_support=0.5)
    (region,) = index.region(0.5, 0).to_pylist()
    assert (region["upper_support"], region["upper_confidence"], region["total_rules"]) == (1, 1, 0)
    assert len(index.neighbors(0.5, 0, None)) == 1
    for query in (index.rules, index.region_rules, index.dominators):
        assert len(query(0.5, 0)) == 0
    assert len(index.suggest(5)) == len(index.recommend_many([["a"]])) == 0


def test_small_write_batches_give_the_same_rows(ingest, monkeypatch):
    baskets = [*generate_random_baskets(2), list("uvwxyz")]
    expected = read_public_tables(ingest(baskets, min_support=0))
    monkeypatch.setattr(writer, "_ROW_GROUP_SIZE", 37)
    assert read_public_tables(ingest(baskets, min_support=0)) == expected


@pytest.mark.parametrize("seed", list_seeds(5))
@pytest.mark.parametrize("confidence", ["0", "3/5", "1"])
def test_automatic_floor_is_the_lowest_within_max_rules(ingest, monkeypatch, seed, confidence):
    monkeypatch.setattr(local, "_INITIAL_MAX_OCCURRENCES", [10**6, 40][seed % 2])
    baskets = generate_random_baskets(seed, max_baskets=80)
    oracle = Oracle(baskets, 0, Fraction(confidence))
    index = ingest(baskets, min_confidence=confidence, max_rules=40)
    floor = round(index.info.min_support * oracle.basket_count)

    def list_rules_at(count):
        return [rule for rule in oracle.rules if oracle.counts[rule.items] >= count]

    assert collect_row_keys(index.sql("FROM rules")) == collect_rule_keys(list_rules_at(floor))
    assert len(list_rules_at(floor)) <= 40
    assert floor == 1 or len(list_rules_at(floor - 1)) > 40
    assert "Chose the support floor" in " ".join(index.notes)


@pytest.mark.parametrize(("baskets", "floor"), [(99, 1), (100, 3)])
def test_automatic_floor_is_three_baskets_for_large_input(ingest, baskets, floor):
    assert ingest([["a", "b"]] * baskets).info.min_support == floor / baskets


def test_note_on_a_high_floor_suggests_a_max_length_that_lowers_it(ingest):
    baskets = generate_random_baskets(1, item_count=12, max_baskets=900)
    index = ingest(baskets, max_rules=2000)
    assert index.notes[-2] == "With max_length=3, the floor can be 0.01 or lower."
    assert ingest(baskets, max_rules=2000, max_length=3).info.min_support <= 0.01


@pytest.mark.slow
@pytest.mark.parametrize("confidence", [0, 0.9])
@pytest.mark.parametrize(
    ("baskets", "max_rules"), [(FORTY_ITEMS, 10**6), (generate_random_baskets(5, 12, 200), 500)]
)
def test_limit_error_suggests_options_within_max_rules(
    ingest, tmp_path, baskets, max_rules, confidence
):
    options = {"min_support": 0, "min_confidence": confidence, "max_rules": max_rules}
    with pytest.raises(LimitError) as error:
        ingest(baskets, **options)
    assert not list(tmp_path.iterdir())
    suggested_names = error.value.fields.keys() & {"min_support", "max_length"}
    assert suggested_names and suggested_names <= set(error.value.option_names)
    for name in suggested_names:
        suggestion = {name: error.value.fields[name]}
        assert ingest(baskets, **options | suggestion).info.rules <= max_rules


@pytest.mark.parametrize("seed", list_seeds(8))
def test_limit_error_has_the_exceeded_limit_and_the_greatest_max_length(ingest, monkeypatch, seed):
    rng = random.Random(seed)
    baskets = [rng.sample(range(30), rng.randint(1, 8)) for _ in range(25)]
    confidence, itemsets = [0, 1][seed % 2], [10**6, 900][seed // 2 % 2]
    monkeypatch.setattr(support_search, "_MIN_ITEMSET_LIMIT", itemsets)
    options = {"min_support": 0, "min_confidence": confidence, "max_rules": [2500, 9000][seed // 4]}
    with pytest.raises(LimitError) as error:
        ingest(baskets, **options)
    length = error.value.fields["max_length"]
    if error.value.code == "too_many_itemsets":
        assert len(count_itemsets(baskets)) > itemsets
    else:
        assert ingest(baskets, **options | {"max_rules": 10**6}).info.rules > options["max_rules"]
    assert ingest(baskets, max_length=length, **options).info.max_length == length
    with pytest.raises(LimitError):
        ingest(baskets, max_length=length + 1, **options)


def test_limit_error_suggests_only_max_rules_if_the_items_exceed_the_limit(ingest, monkeypatch):
    monkeypatch.setattr(support_search, "_MIN_ITEMSET_LIMIT", 30)
    with assert_raises_code(LimitError, "too_many_itemsets", limit=30) as error:
        ingest(FORTY_ITEMS, min_support=0, max_rules=10)
    assert error.value.option_names == ["max_rules", "target", "non_redundant"]
    assert "--max-rules above 300 " in error.value.message


def test_max_rules_counts_only_rules_above_the_confidence_floor(ingest):
    baskets = generate_random_baskets(4)
    total = len(Oracle(baskets, 0, 0.75).rules)
    options = {"min_support": 0, "min_confidence": 0.75}
    assert ingest(baskets, max_rules=total, **options).info.rules == total
    with pytest.raises(LimitError):
        ingest(baskets, max_rules=total - 1, **options)


def test_itemset_limit_applies_to_requested_and_automatic_floors(ingest, monkeypatch):
    monkeypatch.setattr(support_search, "_MIN_ITEMSET_LIMIT", 30)
    options = {"min_confidence": 1, "max_rules": 300}
    with assert_raises_code(LimitError, "too_many_itemsets", limit=30):
        ingest(generate_random_baskets(5, max_baskets=200), min_support=0, **options)
    assert 20 < ingest(generate_random_baskets(5, max_baskets=200), **options).info.itemsets <= 30


def test_info_records_max_length_and_whether_it_was_reached(ingest):
    info = ingest(FORTY_ITEMS, min_support=0, max_length=2).info
    assert (info.rules, info.max_length, info.cap_reached) == (40 * 39, 2, True)
    assert not ingest([["a", "b"]], max_length=3).info.cap_reached


@pytest.mark.parametrize("seed", list_seeds(3))
def test_itemset_counts_give_the_same_rows_and_ids_as_baskets(ingest, seed):
    baskets = generate_random_baskets(seed)
    counts = {itemset: k for itemset, k in count_itemsets(baskets).items() if k >= 2}
    index = ingest(make_counts_table(counts), layout="itemsets", baskets=len(baskets))
    assert index.info.min_support == min(counts.values()) / len(baskets)
    assert read_public_tables(index) == read_public_tables(
        ingest(baskets, min_support=index.info.min_support)
    )


@pytest.mark.parametrize(
    ("counts", "code", "fields"),
    [
        ({"a": 5, "ab": 2}, "missing_subset", {"itemset": "{a, b}", "subset": "{b}"}),
        (
            {"a": 5, "b": 5, "c": 5, "ab": 2, "ac": 2, "abc": 1},
            "missing_subset",
            {"subset": "{b, c}"},
        ),
        (
            {"a": 5, "b": 3, "ab": 4},
            "count_exceeds_subset",
            {"itemset": "{a, b}", "count": 4, "subset": "{b}", "subset_count": 3},
        ),
        ({"a": 5, "b": 5, "ab": 2, "ba": 3}, "conflicting_counts", {"itemset": "{a, b}"}),
    ],
)
def test_inconsistent_itemset_counts_are_rejected(ingest, counts, code, fields):
    with assert_raises_code(DataError, code, **fields):
        ingest(make_counts_table(counts), layout="itemsets", baskets=10)


def test_itemset_count_above_the_basket_count_is_rejected(ingest):
    with assert_raises_code(DataError, "count_exceeds_baskets") as error:
        ingest(make_counts_table({"a": 11}), layout="itemsets", baskets=10)
    assert error.value.option_names == ["baskets"]


def test_an_itemset_that_never_occurs_is_not_frequent(ingest):
    index = ingest(
        make_counts_table({"a": 5, "b": 3, "ab": 0}), layout="itemsets", baskets=10, min_support=0
    )
    assert (index.info.itemsets, index.info.rules) == (2, 0)


def test_the_floor_error_gives_a_command_that_covers_the_query(cli, examples, tmp_path):
    (tmp_path / "my orders.csv").write_bytes((examples / "orders.csv").read_bytes())
    reading = ["--id", "order", "--item", "product", "--quantity", "quantity"]
    cli("ingest", "my orders.csv", *reading, "--min-support", "10%", "--min-confidence", 0.5)
    code, out, err = cli("query", "q1", "5%", 0.4)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert "floor of 0.1" in err
    assert cli(*shlex.split(err.partition(": paras-db ")[2])).code == 0
    assert cli("query", "q1", "5%", 0.4).code == 0
    assert paras_db.open().info.baskets == 2000


def test_label_shared_with_an_infrequent_item_is_flagged():
    lines = pa.table({"id": [1, 1, 2, 2, 3], "item": list("ababc"), "name": list("XYXYX")})
    options = {"id": "id", "item": "item", "label": "name", "min_support": 0.5}
    with paras_db.ingest(lines, ":memory:", **options) as index:
        flags = index.sql("SELECT name, has_shared_label FROM _paras_store.items").to_pydict()
    assert flags == {"name": ["a", "b"], "has_shared_label": [True, False]}
