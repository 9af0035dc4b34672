"""Ids, dates, segments and amounts of baskets, and labels and categories of items."""

import json
import random
from collections import Counter
from datetime import datetime, timedelta

import pandas as pd
import pyarrow as pa
import pytest
from assertions import assert_raises_code
from loading import ORDER_COLUMNS, Basket, load_with_attributes

from paras_db.errors import DataError, UsageError
from paras_db.readers import limits

CATALOG_TEXT = "Name,item,Aisle\nApple, a ,fruit\nApple,a,\nCod,c,fish\n"


def list_item_attributes(dataset):
    return [tuple(row.values()) for row in dataset.item_attributes.to_pylist()]


def load_orders(source, threads=2, **options):
    return load_with_attributes(source, threads, **ORDER_COLUMNS, **options)[1]


def load_amounts(quantity_price_pairs, **options):
    """Return the amount of each pair, which is read as an order of one line."""
    lines = [
        {"id": index, "item": "a", "quantity": quantity, "price": price}
        for index, (quantity, price) in enumerate(quantity_price_pairs)
    ]
    options = {"quantity": "quantity", "price": "price"} | options
    return [basket.amounts["a"] for basket in load_orders(pa.Table.from_pylist(lines), **options)]


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3))])
def test_orders_match_brute_force(saved, monkeypatch, seed):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 512)
    monkeypatch.setattr(limits, "BATCH_CELLS", 50)
    generator = random.Random(seed)
    lines, expected, label_counts, net_quantities = [], {}, Counter(), Counter()
    for index in range(600):
        order_id = generator.randrange(90) if seed % 2 else index // 7
        item, label = generator.choice("abcde "), generator.choice("XY ")
        quantity = generator.randint(-1, 4)
        date = generator.choice([None, datetime(2020, 1, 1) + timedelta(hours=index)])
        region = generator.choice([None, f"region {order_id % 3}"])
        price = generator.randrange(40) / 4
        date_text = f"{date:%d/%m/%Y %H:%M}" if date else ""
        lines.append(f"{order_id},{item},{label},{quantity},{price},{date_text},{region or ''}\n")
        if quantity == 0 or (quantity < 0 and item == " "):
            continue
        empty_basket = Basket(str(order_id), {"date": None, "Region": None}, {})
        basket = expected.setdefault(order_id, empty_basket)
        net_quantities[order_id, item] += quantity
        if item != " ":
            basket.amounts[item] = basket.amounts.get(item, 0) + quantity * price
        if quantity < 0:
            continue
        basket.attributes["date"] = basket.attributes["date"] or date
        basket.attributes["Region"] = basket.attributes["Region"] or region
        if item != " " and label != " ":
            label_counts[item, "", label] += 1
    for (order_id, item), quantity in net_quantities.items():
        if quantity <= 0:
            del expected[order_id].amounts[item]
    dataset, baskets = load_with_attributes(
        saved("id,item,name,n,price,when,Region\n" + "".join(lines)),
        threads=1 + seed,
        **ORDER_COLUMNS,
        quantity="n",
        price="price",
        date="when",
        on_conflict="merge",
        segment="region",
        label="name",
    )
    assert baskets == [
        basket
        for order_id, basket in expected.items()
        if basket.amounts or net_quantities[order_id, " "]
    ]
    assert list_item_attributes(dataset) == sorted((*key, n) for key, n in label_counts.items())
    assert dataset.date_format == "%d/%m/%Y"


@pytest.mark.parametrize(
    ("header", "cells", "options", "items"),
    [
        ("a,b", "1,0", {}, {"a": 1}),
        ("a,b", "x,y", {"layout": "table"}, {"a=x": 1, "b=y": 1}),
        ("cart", '"[""x""]"', {}, {"x": 1}),
        (
            "cart",
            "x|y",
            {"layout": "baskets", "item": "cart", "item_separator": "|"},
            {"x": 1, "y": 1},
        ),
        ("cart", "x,y", {"layout": "baskets"}, {"x": 1, "y": 1}),
    ],
)
def test_each_row_layout_reads_id_date_and_segment(saved, header, cells, options, items):
    path = saved(f"no,day,Shop,{header}\n7,2024-01-02,north,{cells}\n8,,,{cells}\n")
    _, baskets = load_with_attributes(path, id="no", date="day", segment="shop", **options)
    assert baskets == [
        Basket("7", {"date": datetime(2024, 1, 2), "Shop": "north"}, items),
        Basket("8", {"date": None, "Shop": None}, items),
    ]


def test_order_with_two_segment_values_raises():
    lines = pa.table({"id": [1, 2, 1], "item": ["a", "a", "b"], "shop": ["n", "n", "s"]})
    fields = {"basket_id": "'1'", "first": "'n'", "second": "'s'", "column": "'shop'"}
    with assert_raises_code(DataError, "conflicting_segment_values", **fields):
        load_orders(lines, segment="shop")


def test_amounts_are_summed_by_item(saved):
    path = saved("id;item;sum\n1;a;1.234,50 €\n1;a;2,5\n1;b;\n")
    assert load_orders(path, amount="sum")[0].amounts == {"a": 1237, "b": 0}


def test_non_numeric_price_raises(saved):
    path = saved("id,item,p\n1,a,1\n1,b,free\n", "o.csv")
    with assert_raises_code(DataError, "invalid_number", location="Line 3 of o.csv") as raised:
        load_orders(path, price="p")
    assert raised.value.option_names == ["price"]


@pytest.mark.parametrize("pairs", [[("1", "1,234"), ("2", "5")], [("1,234", "2")]])
def test_comma_before_three_digits_is_ambiguous(pairs):
    with assert_raises_code(DataError, "ambiguous_decimal_mark", example="'1,234'"):
        load_amounts(pairs)


@pytest.mark.parametrize(("decimal", "expected"), [("point", 2468), ("comma", 2.468)])
def test_decimal_option_resolves_ambiguous_price(decimal, expected):
    assert load_amounts([("2", "1,234")], decimal=decimal) == [expected]


def test_ambiguous_quantity_is_accepted_without_price():
    assert load_amounts([("1,234", "")], price=None) == [1]


@pytest.mark.parametrize(
    ("quantity", "price", "expected"),
    [("1,000", "2.5", 2500), ("1,000", "2,5", 2.5), ("1.000", "2,5", 2500)],
)
def test_quantity_takes_decimal_mark_of_price(quantity, price, expected):
    assert load_amounts([(quantity, price)]) == [expected]


@pytest.mark.parametrize(
    ("other_price", "expected"),
    [("0,500", 1.234), ("1,000,000", 1234), ("$2.50", 1234), ("3,5 €", 1.234)],
)
def test_ambiguous_price_takes_decimal_mark_of_other_price(other_price, expected):
    assert load_amounts([("1", "1,234"), ("1", other_price)])[0] == expected


@pytest.fixture
def late_comma_path(saved, monkeypatch):
    """A file whose only decimal comma is several blocks after prices such as 1.000."""
    monkeypatch.setattr(limits, "BLOCK_BYTES", 64)
    return saved("id;item;p\n" + "1;a;1.000\n" * 200 + "2;a;7\n" * 200 + "2;b;2,5\n")


def test_late_decimal_comma_makes_earlier_points_ambiguous(late_comma_path):
    with assert_raises_code(DataError, "ambiguous_decimal_mark", example="'1.000'"):
        load_orders(late_comma_path, threads=1, price="p")


def test_decimal_option_applies_from_first_block(late_comma_path):
    assert load_orders(late_comma_path, price="p", decimal="comma")[0].amounts == {"a": 200_000}


def test_item_attributes_combine_catalog_and_order_lines(saved):
    dataset, _ = load_with_attributes(
        pa.table({"id": [1, 2], "item": ["a", "a"], "brand": ["Z", "Z"]}),
        **ORDER_COLUMNS,
        catalog=saved(CATALOG_TEXT, "catalog.csv"),
        label="name",
        category=["brand", "aisle"],
        exclude="c",
    )
    assert list_item_attributes(dataset) == [
        ("a", "", "Apple", 0),
        ("a", "aisle", "fruit", 0),
        ("a", "brand", "Z", 2),
    ]


def test_catalog_key_defaults_to_first_column(saved):
    catalog = pd.read_csv(saved(CATALOG_TEXT))
    dataset, _ = load_with_attributes([["Cod"]], catalog=catalog, category="Aisle")
    assert list_item_attributes(dataset) == [
        ("Apple", "Aisle", "fruit", 0),
        ("Cod", "Aisle", "fish", 0),
    ]


def test_catalog_with_two_values_for_item_raises(saved):
    fields = {"item": "'a'", "first": "'x'", "second": "'y'"}
    with assert_raises_code(DataError, "conflicting_catalog_values", **fields):
        load_with_attributes([["a"]], catalog=saved("item,kind\na,x\na ,y\n"), category="kind")


def test_label_of_baskets_requires_catalog():
    with assert_raises_code(UsageError, "catalog_required", column="'name'"):
        load_with_attributes([["a"]], label="name")


def test_table_spilled_to_disk_keeps_attributes(monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 1)
    monkeypatch.setattr(limits, "TABLE_BUFFER_BYTES", 30_000)
    shops = ["a", "b", None] * 1000
    table = pa.table({"no": range(3000), "n": range(3000), "shop": shops})
    _, baskets = load_with_attributes(table, bins=2, id="no", segment="shop")
    assert baskets == [
        Basket(str(row), {"shop": shop}, {"n=0..1499" if row < 1500 else "n=1500..2999": 1})
        for row, shop in enumerate(shops)
    ]


@pytest.mark.slow
def test_online_retail_attributes_match_reference_values(real_data):
    dataset, baskets = load_with_attributes(
        real_data / "online_retail.csv.xz",
        id="InvoiceNo",
        item="StockCode",
        quantity="Quantity",
        price="UnitPrice",
        date="InvoiceDate",
        segment="Country",
        label="Description",
    )
    itemset = {"22697", "22699", "22698"}
    matching = [basket for basket in baskets if itemset <= set(basket.amounts)]
    revenue = sum(basket.amounts[item] for basket in matching for item in itemset)
    assert (len(baskets), round(revenue, 2)) == (20_728, 41_880.69)
    assert sum(basket.attributes["Country"] == "France" for basket in baskets) == 392
    assert sum(basket.attributes["date"] < datetime(2011, 6, 1) for basket in baskets) == 8_455
    labels = [(n, label) for item, _, label, n in list_item_attributes(dataset) if item == "22197"]
    assert max(labels)[1] == "POPCORN HOLDER"


@pytest.mark.slow
def test_append_uses_date_order_and_decimal_mark_of_index(cli, saved):
    first = saved("id;item;p;d\n1;a;1,5;25/03/2024\n", "1.csv")
    later = saved("id;item;p;d\n2;a;1,250;01/04/2024 10:00\n3;b;5;2024-04-02\n", "2.csv")
    options = "--id", "id", "--item", "item", "--price", "p", "--date", "d"
    assert cli("ingest", first, *options).code == 0
    assert cli("ingest", later, "--append").code == 0
    result = cli("sql", "SELECT month(date), amount FROM baskets ORDER BY date", "--format", "json")
    assert [list(row.values()) for row in json.loads(result.out)] == [[3, 1.5], [4, 1.25], [4, 5]]
