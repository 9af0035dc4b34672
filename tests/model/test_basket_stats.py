"""The summary's notes on basket sizes and common items."""

import pytest
from basket_stores import open_basket_store

import paras_db
from paras_db.messages import list_options


def describe_baskets(baskets, labels=None):
    with open_basket_store(baskets) as store:
        return store.describe_baskets(labels)


def test_sizes_and_shares_count_a_repeat_once_across_batches():
    baskets = [["a", "a", "b"]] * 600 + [["c"]] * 500 + [["d", "e", "c", "f"]] * 100 + [[]] * 300
    assert describe_baskets(baskets, {"a": "Apples"}) == [
        "Distinct items: 6. A sample basket: {Apples, b}",
        "Items in a basket: 0 to 4, with a median of 1.",
        "Commonest items: {Apples} 40%, {b} 40%, {c} 40%.",
        "Repeats of an item in a basket, each counted once: 600.",
    ]


def test_note_on_an_item_in_most_baskets_suggests_exclude():
    _, sizes, top_items = describe_baskets([["bag", n] for n in range(2000)] + [[1, 2]])
    assert sizes == "Every basket has 2 items."
    assert top_items.startswith("Commonest items: {bag} over 99%, {1} under 0.1%, {2} under 0.1%.")
    assert [option.name for option in list_options(top_items)] == ["exclude"]


def test_suggested_size_limit_keeps_baskets_that_add_few_pairs():
    baskets = [list(range(size)) for size in [3] * 960 + [30] * 39 + [700]]
    # 244,650 pairs of 264,495.
    assert describe_baskets(baskets)[2] == (
        "92% of all item pairs come from 1 basket (0.1%) of over 500 items, which can shape the "
        "rules. max_basket_size=500 leaves such baskets out."
    )


@pytest.mark.parametrize("sizes", [[40] * 100, [2] * 90 + [60] * 10, [9] * 99 + [30], [1], [0]])
def test_no_warning_unless_few_baskets_make_most_pairs(sizes):
    assert "max_basket_size" not in str(describe_baskets([list(range(size)) for size in sizes]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "warns"),
    [
        ("online_retail.csv.xz", {"id": "InvoiceNo", "item": "StockCode"}, True),
        ("groceries.csv", {}, False),
        ("retail.dat", {}, False),
    ],
)
def test_large_basket_warning_on_real_data(real_data, tmp_path, name, options, warns):
    index = paras_db.ingest(real_data / name, tmp_path / "i.duckdb", min_support=0.1, **options)
    assert ("max_basket_size=100 " if warns else "median") in str(index.notes)
    assert ("item pairs" in str(index.notes)) == warns
