"""Findings on data without associations, with planted ones, and on permuted public data."""

from collections import Counter

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from null_data import (
    NULL_COLUMNS,
    NULL_GENERATORS,
    generate_skewed_baskets,
    generate_store_items,
    permute_items,
    plant_itemset,
)

import paras_db

pytestmark = pytest.mark.filterwarnings("ignore::paras_db.DerivedWarning")

ALPHA = 0.05
LIMITS = {"min_support": "5/N", "max_length": 3}
PAIR = ["planted0", "planted1"]
TRIPLE = [*PAIR, "planted2"]
RETAIL_LIMITS = {"min_support": "71/N", "max_length": 2}
PLANTED_KINDS = [kind for kind in NULL_GENERATORS if kind != "bimodal"]
"""Items added to baskets of exactly 2 or 20 determine the size, which then explains them."""


def ingest_lines(lines, **options):
    return paras_db.ingest(lines, ":memory:", **NULL_COLUMNS | LIMITS | options)


def get_finding_itemsets(index, **options):
    rows = index.findings(**options).to_pylist()
    return [sorted(row["antecedent"] + row["consequent"]) for row in rows]


def count_passing_rules(index, stratification_count):
    """Count the rules that pass Fisher's test and the first `stratification_count` others."""
    statement = f"""
        SELECT count(*) AS rule_count FROM _paras_store.sound_rules
        WHERE list_max(p_values[:{stratification_count + 1}]) <= {ALPHA} * unit_bound"""
    return index.sql(statement)["rule_count"][0].as_py()


@pytest.mark.slow
@pytest.mark.parametrize("kind", NULL_GENERATORS)
def test_at_least_19_of_20_null_datasets_have_no_findings(kind):
    findings_by_seed = {}
    for seed in range(20):
        with ingest_lines(NULL_GENERATORS[kind](seed)) as index:
            if itemsets := get_finding_itemsets(index):
                findings_by_seed[seed] = itemsets
    assert len(findings_by_seed) <= 1, findings_by_seed


@pytest.mark.parametrize("kind", ["skewed", "bimodal"])
def test_varying_basket_sizes_make_independent_items_sound(kind):
    with ingest_lines(NULL_GENERATORS[kind](0)) as index:
        assert count_passing_rules(index, stratification_count=0) > 0


@pytest.mark.parametrize(("kind", "keyword"), [("seasonal", "date"), ("store", "segment")])
def test_null_data_has_findings_without_the_column_that_explains_them(kind, keyword):
    with ingest_lines(NULL_GENERATORS[kind](0), **{keyword: None}) as index:
        assert get_finding_itemsets(index)


@pytest.mark.parametrize("kind", PLANTED_KINDS)
def test_planted_pair_is_the_only_finding(kind):
    with ingest_lines(plant_itemset(NULL_GENERATORS[kind](0), PAIR, seed=0)) as index:
        assert get_finding_itemsets(index) == [PAIR]


@pytest.mark.slow
@pytest.mark.parametrize("kind", PLANTED_KINDS)
def test_planted_triple_is_the_only_finding_with_three_items(kind):
    lines = plant_itemset(NULL_GENERATORS[kind](0), TRIPLE, seed=0, background_share=0.2)
    with ingest_lines(lines) as index:
        assert get_finding_itemsets(index, min_antecedent=2) == [TRIPLE]


def test_pair_that_replaces_items_in_baskets_of_2_or_20_is_found():
    original = NULL_GENERATORS["bimodal"](0)
    planted = plant_itemset(original, PAIR, seed=0, joint_share=0.15, background_share=0.2)
    # Planted names sort last, so each basket keeps them and drops as many of its other items.
    frame = planted.to_pandas().sort_values("item", ascending=False)
    original_sizes = frame["id"].map(original["id"].to_pandas().value_counts())
    with ingest_lines(frame[frame.groupby("id").cumcount() < original_sizes]) as index:
        assert get_finding_itemsets(index) == [PAIR]


def test_planted_pair_is_found_in_a_small_slice():
    lines = plant_itemset(
        generate_skewed_baskets(0, store_count=5),
        PAIR,
        seed=0,
        joint_share=0.25,
        background_share=0.15,
        where=pc.field("store") == "store00",
    )
    with ingest_lines(lines) as index:
        assert get_finding_itemsets(index, where="store = 'store00'") == [PAIR]
        assert get_finding_itemsets(index, where="store = 'store01'") == []


def test_three_way_interaction_is_found_in_a_small_slice():
    lines = generate_skewed_baskets(0, store_count=5)
    lines = plant_itemset(lines, PAIR, seed=0, joint_share=0, background_share=0.4)
    pair_lines = lines.filter(pc.field("item").isin(PAIR))
    pair_counts = pair_lines.group_by("id").aggregate([([], "count_all")])
    has_pair = pc.field("id").isin(pair_counts.filter(pc.field("count_all") == 2)["id"])
    lines = plant_itemset(lines, TRIPLE[2:], seed=1, joint_share=0.9, where=has_pair)
    with ingest_lines(lines) as index:
        assert get_finding_itemsets(index, where="store = 'store00'", min_antecedent=2) == [TRIPLE]


@pytest.mark.parametrize("items", [PAIR, TRIPLE], ids=["pair", "triple"])
def test_planted_itemset_is_found_with_a_segment_with_thousands_of_values(items):
    lines = generate_skewed_baskets(0, basket_count=5000, store_count=4000)
    assert len(lines["store"].unique()) > 2000
    with ingest_lines(plant_itemset(lines, items, seed=0, background_share=0.2)) as index:
        assert get_finding_itemsets(index, min_antecedent=len(items) - 1) == [items]


def test_planted_pair_is_found_with_store_specific_items_in_one_store():
    in_one_store = pc.field("store") == "store00"
    lines = plant_itemset(generate_store_items(0), PAIR, 0, joint_share=0.3, where=in_one_store)
    with ingest_lines(lines) as index:
        assert get_finding_itemsets(index) == [PAIR]


@pytest.fixture
def confounded_table():
    """A table whose `coat` and `boots` are exactly independent within each `climate`."""
    counts = Counter()
    for climate, yes_weight in [("cold", 4), ("warm", 1)]:
        weights = {"yes": yes_weight, "no": 5 - yes_weight}
        for coat, coat_weight in weights.items():
            for boots, boots_weight in weights.items():
                counts[coat, boots, climate] = 20 * coat_weight * boots_weight
    return pd.DataFrame(counts.elements(), columns=["coat", "boots", "climate"])


def test_table_has_no_findings_if_a_segment_explains_the_association(confounded_table):
    options = {"layout": "table", "segment": "climate"}
    with paras_db.ingest(confounded_table, ":memory:", **options, **LIMITS) as index:
        assert get_finding_itemsets(index) == []


def test_table_has_findings_without_the_segment_that_explains_them(confounded_table):
    options = {"layout": "table", "drop": "climate"}
    with paras_db.ingest(confounded_table, ":memory:", **options, **LIMITS) as index:
        assert sorted(get_finding_itemsets(index)) == [
            ["boots=no", "coat=no"],
            ["boots=yes", "coat=yes"],
        ]


@pytest.fixture(scope="module")
def retail_lines(real_data):
    """Online Retail's lines with a positive quantity, under the names in `NULL_COLUMNS`."""
    names = {"InvoiceNo": "id", "StockCode": "item", "InvoiceDate": "date", "Country": "store"}
    frame = pd.read_csv(
        real_data / "online_retail.csv.xz",
        dtype={"InvoiceNo": str, "StockCode": str},
        parse_dates=["InvoiceDate"],
    )
    sold = frame[frame["Quantity"] > 0].rename(columns=names)[list(names.values())]
    return pa.Table.from_pandas(sold.drop_duplicates(["id", "item"]), preserve_index=False)


@pytest.fixture(scope="module")
def retail_index(retail_lines):
    with ingest_lines(retail_lines, **RETAIL_LIMITS) as index:
        yield index


@pytest.mark.slow
def test_permuted_groceries_has_sound_rules_but_no_findings(real_data):
    baskets = (real_data / "groceries.csv").read_text().splitlines()
    lines = pa.Table.from_pylist(
        [
            {"id": basket_id, "item": item}
            for basket_id, basket in enumerate(baskets)
            for item in basket.split(",")
        ]
    )
    options = {"date": None, "segment": None, "min_support": "10/N"}
    with ingest_lines(permute_items(lines, seed=0), **options) as index:
        assert count_passing_rules(index, stratification_count=0) > 0
        assert get_finding_itemsets(index) == []


@pytest.mark.slow
def test_permuted_online_retail_has_sound_rules_but_no_findings(retail_lines):
    lines = permute_items(retail_lines, seed=0)
    with ingest_lines(lines, date=None, segment=None, **RETAIL_LIMITS) as index:
        assert count_passing_rules(index, stratification_count=0) > 10_000
        assert get_finding_itemsets(index) == []


@pytest.mark.slow
def test_online_retail_permuted_within_months_has_no_findings_after_period(retail_lines):
    lines = permute_items(retail_lines, seed=0, within="month")
    with ingest_lines(lines, segment=None, **RETAIL_LIMITS) as index:
        assert count_passing_rules(index, stratification_count=1) > 100
        assert get_finding_itemsets(index) == []


@pytest.mark.slow
def test_online_retail_has_4650_pairs_that_pass_size(retail_index):
    # Each pair is two rules, one in each direction. SciPy's hypergeom also gives 21,422 pairs.
    assert count_passing_rules(retail_index, stratification_count=0) == 2 * 21_422
    assert count_passing_rules(retail_index, stratification_count=1) == 2 * 4_650


@pytest.mark.slow
def test_online_retail_teacups_have_the_reference_expected_counts(retail_index):
    (rule,) = retail_index.rules("71/N", 0, antecedent="22697", consequent="22699").to_pylist()
    (result,) = retail_index.sql(
        f"FROM _paras_store.sound_rules WHERE rule_id = {rule['rule_id']}"
    ).to_pylist()
    unstratified_count, size_count, *_ = result["expected_counts"]
    assert (result["support_count"], round(unstratified_count), round(size_count)) == (768, 52, 186)
