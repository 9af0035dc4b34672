"""The reading that is suggested for an export, and the checks of any reading of order lines."""

# ruff: noqa: E501
import random
import shlex
from pathlib import Path

import pandas as pd
import pytest
import xlsxwriter
from assertions import assert_raises_code
from export_generator import generate_export, is_first_candidate_right, is_read_correctly
from loading import load, load_with_attributes, load_with_notes
from shop_exports import BASKETS, REVENUE, SHOP_EXPORTS

import paras_db
from paras_db.errors import DataError
from paras_db.readers import ReadOptions, limits, read_dataset
from paras_db.readers.ambiguity import AmbiguousInputError
from paras_db.readers.previews import CandidatePreviewer
from paras_db.readers.sources.files import open_file

EXPORTS = Path(__file__).parent / "exports"
ORDER = {"id": "order", "item": "product"}
RECEIPT = {"id": "receipt", "item": "product"}
FIVE_BASKETS = [
    ["scone", "soup"],
    ["jam", "soup"],
    ["juice", "scone", "soup"],
    ["juice", "roll"],
    ["juice", "scone"],
]


@pytest.fixture
def without_previews(monkeypatch):
    """Skips the trial of each candidate, which takes most of an error's time."""
    monkeypatch.setattr(CandidatePreviewer, "_update_candidates", lambda *_: None)


def get_error(source, code="ambiguous_layout", **options):
    """Return the error of an ingest's reader."""
    with assert_raises_code(AmbiguousInputError, code) as exception_info:
        list(read_dataset(source, ReadOptions(**options), is_ingest=True).batches)
    return exception_info.value


def get_first_changes(source, code="ambiguous_layout", **options):
    return get_error(source, code, **options).candidates[0].option_changes


def load_totals(source, **options):
    """Return the number of baskets and their revenue."""
    _, baskets = load_with_attributes(source, **options)
    return len(baskets), pytest.approx(sum(sum(basket.amounts.values()) for basket in baskets))


def format_lines(header, format_line, order_count=40):
    """Return `header` and `format_line(order, position, item)` for orders of 1 to 3 lines."""
    lines = (
        format_line(order, position, f"item {(5 * order + 3 * position) % 11}")
        for order in range(order_count)
        for position in range(1 + order % 3)
    )
    return "\n".join([header, *lines]) + "\n"


def fetch_rows(index, query):
    return [tuple(row.values()) for row in index.sql(query).to_pylist()]


def list_commands(stderr):
    return [shlex.split(line)[1:] for line in stderr.splitlines() if line.startswith("  paras-db")]


@pytest.mark.parametrize(
    ("name", "key", "item", "basket_count"),
    [
        ("restart_day", ["day", "receipt"], "product", 9),
        ("restart_store", ["sale_date", "store", "receipt_no"], "product", 12),
        ("date_over_id", ["Order ID"], "Product Name", 10),
        ("choice_over_item", ["order_id"], "item_name", 12),
        ("variant_over_product", ["No. Pesanan"], "Nama Produk", 12),
        ("customer_date", ["id_customer", "tanggal"], "nama_barang", 30),
        ("money_as_id", ["Дата", "Заказчик"], "Товар", 12),
        ("id_first_line", ["order"], "product", 5),
        ("subtotals", ["order"], "product", 5),
        ("excel_subtotals", ["order"], "product", 5),
        ("quoted_header", ["receipt"], "product", 5),
    ],
)
def test_first_candidate_has_key_and_item(without_previews, name, key, item, basket_count):
    changes = get_first_changes(EXPORTS / f"{name}.csv")
    assert (changes["id"], changes["item"]) == (key, item)
    assert len(load(EXPORTS / f"{name}.csv", **changes)) == basket_count


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("web shop", {"date": ["Created at"], "price": "Lineitem price", "customer": "Email"}),
        (
            "card reader",
            {"date": ["Date", "Time"], "amount": "Gross Sales", "customer": "Customer Name"},
        ),
        ("craft market", {"date": ["Sale Date"], "label": "Item Name", "customer": "Buyer"}),
        (
            "marketplace",
            {
                "date": ["purchase-date"],
                "amount": "item-price",
                "label": "product-name",
                "customer": None,
            },
        ),
        (
            "german till",
            {"date": ["Tag"], "price": "Einzel", "label": "Bezeichnung", "customer": None},
        ),
        ("japanese shop", {"date": ["注文日時"], "price": "単価", "customer": "注文者"}),
    ],
)
def test_wide_export_is_read_with_attributes_and_then_without(
    without_previews, saved, name, attributes
):
    path = saved(SHOP_EXPORTS[name], "export.csv")
    first, second = (candidate.option_changes for candidate in get_error(path).candidates[:2])
    assert {name: first.get(name) for name in attributes} == attributes
    assert load_totals(path, **first) == (len(BASKETS), REVENUE * (100 if "japan" in name else 1))
    assert second.keys() == {"id", "item", "quantity"}
    assert sorted(load(path, **second)) == BASKETS


@pytest.mark.slow
def test_first_candidate_is_right_for_95_percent_of_generated_exports(tmp_path):
    path = tmp_path / "export.csv"
    wrong_seeds = [seed for seed in range(40) if not is_first_candidate_right(seed, path)]
    assert len(wrong_seeds) <= 2, wrong_seeds


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("key_kind", "id_roles", "amount_role", "code"),
    [
        ("daily", ["receipt"], "amount", "key_merges_orders"),
        ("store_daily", ["receipt"], "amount", "key_merges_orders"),
        ("store_daily", ["receipt", "date"], "amount", "key_merges_orders"),
        ("first_line", ["receipt"], "amount", "id_on_first_line"),
        ("number", ["receipt"], "total", "order_total_as_amount"),
    ],
)
def test_generated_contradiction_stops_with_right_options(
    without_previews, saved, seed, key_kind, id_roles, amount_role, code
):
    export = generate_export(seed, key_kind, required_roles=["amount", "total", "clock"])
    path, names = saved(export.text, "export.csv"), export.names
    options = {
        "id": [names[role] for role in id_roles],
        "item": names["item"],
        "amount": names[amount_role],
    }
    assert is_read_correctly(path, export, options | get_first_changes(path, code, **options))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("summary", ["footer", "id_subtotals", "item_subtotals"])
def test_generated_summary_rows_are_skipped(saved, seed, summary):
    export = generate_export(seed, "number", summary)
    options = {
        name: export.names[role]
        for name, role in [("id", "receipt"), ("item", "item"), ("amount", "amount")]
    }
    assert is_read_correctly(saved(export.text, "export.csv"), export, options)


@pytest.mark.parametrize("date", ["day", None])
def test_receipts_that_restart_each_day_need_compound_key_or_merge(date):
    path = EXPORTS / "restart_day.csv"
    error = get_error(path, "key_merges_orders", **RECEIPT, date=date)
    changes = [candidate.option_changes for candidate in error.candidates]
    assert changes == [{"id": ["receipt", "day"]}, {"on_conflict": "merge"}]
    assert [len(load(path, **RECEIPT | change, date=date)) for change in changes] == [9, 3]


@pytest.mark.parametrize("column", ["day", "store"])
def test_receipts_that_restart_after_sample_are_found(saved, monkeypatch, column):
    monkeypatch.setattr(limits, "SAMPLE_ROWS", 100)

    def format_line(order, _, item):
        part = 1 + order // 150
        day, store = (part, 1) if column == "day" else (1, part)
        return f"2025-03-0{day},S{store},{order % 150},{item}"

    path = saved(format_lines("day,store,receipt,product", format_line, 450))
    assert get_first_changes(path, "key_merges_orders", **RECEIPT) == {"id": ["receipt", column]}


@pytest.mark.parametrize(
    ("code", "options"), [("ambiguous_layout", {}), ("key_merges_orders", RECEIPT)]
)
def test_day_is_extracted_if_receipts_restart_and_each_line_has_its_time(saved, code, options):
    def format_line(order, position, item):
        return f"2025-03-0{1 + order // 10} 1{order % 10}:00:0{position},{order % 10},{item}"

    path = saved(format_lines("scanned,receipt,product", format_line))
    error = get_error(path, code, **options)
    assert error.previews[0].startswith("The sample has 40 baskets")
    assert len(load(path, **options | error.candidates[0].option_changes)) == 40


def test_table_with_column_of_mostly_zeros_is_not_taken_for_orders(saved):
    generator = random.Random(1)
    rows = (
        f"{generator.choice([0] * 9 + [n])},{generator.randrange(9**6)},{generator.choice('abc')}\n"
        for n in range(400)
    )
    assert get_first_changes(saved("gain,weight,class\n" + "".join(rows)))["layout"] == "table"


def format_shipped_line(order, position, item):
    return f"{order},2025-03-{1 + order // 2:02},2025-03-{2 + order // 2 + 2 * position:02},{item}"


def test_shipping_date_is_replaced_by_order_date_or_merged(saved):
    path = saved(format_lines("order,placed,shipped,product", format_shipped_line))
    error = get_error(path, "key_merges_orders", **ORDER, date="shipped")
    changes = [candidate.option_changes for candidate in error.candidates[:2]]
    assert changes == [{"date": ["placed"]}, {"on_conflict": "merge"}]
    assert len(load(path, **ORDER, date="shipped", on_conflict="merge")) == 40


def test_append_accepts_shipping_dates_that_first_ingest_merged(saved, tmp_path):
    text = format_lines("order,placed,shipped,product", format_shipped_line)
    header, *lines = text.splitlines(keepends=True)
    path = tmp_path / "index.duckdb"
    options = {**ORDER, "date": "shipped", "on_conflict": "merge"}
    paras_db.ingest(saved("".join([header, *lines[:36]]), "a.csv"), path, **options).close()
    with paras_db.ingest(
        saved("".join([header, *lines[36:]]), "b.csv"), path, append=True
    ) as index:
        assert index.info.baskets == 40


LEGITIMATE_LINES = {
    "times cross midnight": lambda o, p, item: f"{o},2025-03-{1 + o // 2 + (p > 0):02} {'00:02' if p else '23:58'},{item},1,2.5",
    "a few days cross midnight": lambda o, p, item: f"{o},2025-03-{1 + o // 2 + (p > 0 and o % 5 == 0):02},{item},1,2.5",
    "one price": lambda o, p, item: f"{o},2025-03-01,{item},{1 + o % 2},1.25",
    "one price that rises": lambda o, p, item: f"{o},2025-03-01,{item},1,{1 + o // 15}.25",
    "total divided evenly": lambda o, p, item: f"{o},2025-03-01,{item},1,{(30 + o) / (1 + o % 3):.2f}",
    "returns weeks later": lambda o, p, item: f"{o},2025-0{4 if p == 2 else 3}-01,{item},{-1 if p == 2 else 1},{len(item)}",
}  # fmt: skip


@pytest.mark.parametrize("name", LEGITIMATE_LINES)
def test_legitimate_orders_pass(saved, name):
    path = saved(format_lines("order,day,product,qty,price", LEGITIMATE_LINES[name]))
    assert len(load(path, **ORDER, date="day", quantity="qty", price="price")) == 40


def test_single_line_orders_pass(saved):
    lines = (
        f"{order},2025-03-{1 + order % 9:02},item {order % 7},{order}.5\n" for order in range(30)
    )
    path = saved("order,day,product,total\n" + "".join(lines))
    assert load_totals(path, **ORDER, date="day", amount="total") == (30, 450)


def test_online_retail_is_suggested_with_attributes_and_passes(real_data):
    path = real_data / "online_retail_head.csv"
    changes = get_first_changes(path)
    assert changes == {
        "id": ["InvoiceNo"], "item": "StockCode", "quantity": "Quantity", "date": ["InvoiceDate"],
        "price": "UnitPrice", "label": "Description", "customer": "CustomerID",
    }  # fmt: skip
    assert len(load(path, **changes | {"quantity": None})) == 1406


def test_order_total_as_amount_is_rejected():
    error = get_error(EXPORTS / "order_total.csv", "order_total_as_amount", **ORDER, amount="total")
    assert error.fields["total"] == "48.00"
    assert [candidate.option_changes for candidate in error.candidates] == [{"amount": None}]


def test_order_total_on_first_line_is_replaced_by_line_price(saved):
    options = {"id": "Name", "item": "Lineitem name", "amount": "Total"}
    changes = get_first_changes(saved(SHOP_EXPORTS["web shop"]), "order_total_as_amount", **options)
    assert changes == {"amount": None, "price": "Lineitem price", "quantity": "Lineitem quantity"}


@pytest.mark.parametrize("name", ["subtotals", "excel_subtotals", "footer_ru"])
def test_summary_rows_are_neither_baskets_nor_revenue(name):
    path, options = EXPORTS / f"{name}.csv", {"id": "1", "item": "2", "header": True}
    baskets, notes = load_with_notes(path, **options)
    assert baskets == FIVE_BASKETS
    assert "of totals" in notes
    assert load_totals(path, **options, amount="4") == (5, 48)


@pytest.mark.parametrize("footer", ["Gesamt,alle,48", ",Gesamt,48"])
def test_footer_with_item_is_recognized_by_its_sum(saved, footer):
    path = saved(f"order,product,amount\nT1,a,20\n,b,8\nT2,a,20\n{footer}\n")
    assert load_totals(path, **ORDER, amount="amount", fill_down="order") == (2, 48)


def test_append_skips_subtotal_label_of_first_ingest(saved, tmp_path):
    path = tmp_path / "index.duckdb"
    paras_db.ingest(EXPORTS / "subtotals.csv", path, **ORDER, amount="amount").close()
    later = saved("order,product,qty,amount\nT6,jam,1,2\nT6,Subtotal,1,2\n", "later.csv")
    with paras_db.ingest(later, path, append=True) as index:
        assert fetch_rows(index, "SELECT count(*), sum(amount) FROM baskets") == [(6, 50)]


def test_id_on_first_line_needs_fill_down():
    path = EXPORTS / "id_first_line.csv"
    error = get_error(path, "id_on_first_line", **ORDER)
    filled, skipped = (load(path, **ORDER, **c.option_changes) for c in error.candidates)
    assert error.candidates[0].option_changes == {"fill_down": ["order"]}
    assert filled == FIVE_BASKETS
    assert skipped == [["scone"], ["jam"], ["soup"], ["roll"], ["juice"]]


def test_merged_id_cells_need_fill_down(tmp_path):
    path = tmp_path / "merged.xlsx"
    with xlsxwriter.Workbook(path) as workbook:
        sheet, row = workbook.add_worksheet(), 1
        sheet.write_row(0, 0, ["order", "product"])
        for order, basket in enumerate(FIVE_BASKETS):
            sheet.merge_range(row, 0, row + len(basket) - 1, 0, order)
            sheet.write_column(row, 1, basket)
            row += len(basket)
    assert get_first_changes(path, "id_on_first_line", **ORDER) == {"fill_down": ["order"]}
    assert load(path, **ORDER, fill_down="order") == FIVE_BASKETS


def test_fill_down_continues_across_batches_of_typed_column():
    frame = pd.DataFrame(
        {"order": [7.0, *[None] * 70_000, 8.0], "product": ["a"] * 70_000 + ["b", "c"]}
    )
    assert load(frame, **ORDER, fill_down="order") == [["a", "b"], ["c"]]


def test_fill_down_does_not_continue_into_next_file(saved):
    paths = [saved("order,product\n1,a\n,b\n", "a.csv"), saved("order,product\n,c\n2,d\n", "b.csv")]
    assert load(paths, **ORDER, fill_down="order") == [["a", "b"], ["d"]]


def test_append_fills_down_and_joins_dates_as_first_ingest(saved, tmp_path):
    path, header = tmp_path / "index.duckdb", "order,day,time,product\n"
    first = saved(header + "1,2025-03-01,09:30,a\n,,,b\n", "a.csv")
    paras_db.ingest(first, path, **ORDER, fill_down="order", date=["day", "time"]).close()
    with paras_db.ingest(
        saved(header + "2,2025-03-02,17:05,a\n,,,c\n", "b.csv"), path, append=True
    ) as index:
        rows = fetch_rows(index, "SELECT date::VARCHAR, items FROM baskets ORDER BY basket_id")
    assert rows == [("2025-03-01 09:30:00", ["a", "b"]), ("2025-03-02 17:05:00", ["a", "c"])]


@pytest.mark.parametrize(
    ("day", "time", "expected"),
    [
        ("25.03.2025", "1:05 PM", "2025-03-25 13:05:00"),
        ("3/25/2025 0:00", "1899-12-31 09:30:00", "2025-03-25 09:30:00"),
        ("2025-03-25", "", "2025-03-25 00:00:00"),
        ("", "09:30", "None"),
    ],
)
def test_repeated_date_joins_day_and_time(saved, day, time, expected):
    path = saved(f"order,product,day,time\n1,a,{day},{time}\n")
    _, [basket] = load_with_attributes(path, **ORDER, date=["day", "time"])
    assert str(basket.attributes["date"]) == expected


@pytest.mark.parametrize(
    ("name", "revenue"),
    [
        ("real_sign", 53.5),
        ("lira", 53.5),
        ("rub", 7),
        ("yen", 1500),
        ("euro_code", 7),
        ("rupiah_sign", 240_000),
    ],
)
def test_currency_of_export_is_removed(name, revenue):
    assert (
        load_totals(EXPORTS / f"{name}.csv", id="1", item="2", price="-1", header=True)[1]
        == revenue
    )


def load_amount(*cells):
    frame = pd.DataFrame({"order": 1, "product": "a", "amount": cells})
    return load_totals(frame, **ORDER, amount="amount")[1]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("$(5.00)", -5),
        ("-US$5", -5),
        ("1,23,456.00", 123456),
        ("Rs.5", 5),
        ("$.50", 0.5),
        ("12 345,50 Kč", 12345.5),
        ("S/. 4.50", 4.5),
    ],
)
def test_amount_notation_is_parsed(cell, expected):
    assert load_amount(cell) == expected


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (["$5", "€5"], "mixed_currencies"),
        (["5 EUR", "5 USD"], "mixed_currencies"),
        (["900", "1.2k"], "invalid_number"),
        (["5%"], "invalid_number"),
    ],
)
def test_amounts_in_several_units_are_rejected(cells, code):
    with assert_raises_code(DataError, code):
        load_amount(*cells)


def test_price_with_three_digits_after_point_needs_decimal():
    options = {"id": "nota", "item": "barang", "price": "harga"}
    error = get_error(EXPORTS / "rupiah.csv", "ambiguous_decimal_mark", **options)
    assert [c.option_changes for c in error.candidates] == [
        {"decimal": "comma"},
        {"decimal": "point"},
    ]
    assert "worth 240,000.00" in error.previews[0]
    assert "worth 240.00" in error.previews[1]


def test_first_candidate_has_decimal_mark_that_it_needs():
    path = EXPORTS / "rupiah.csv"
    assert load_totals(path, **get_first_changes(path)) == (5, 240_000)


def test_header_in_one_quoted_cell_is_split():
    assert load(EXPORTS / "quoted_header.csv", **RECEIPT) == FIVE_BASKETS


def test_onehot_counts_keep_item_of_every_basket():
    assert get_first_changes(EXPORTS / "onehot_counts.csv") == {"layout": "onehot"}


def test_nan_is_absent_in_onehot():
    path = EXPORTS / "nan_onehot.csv"
    assert load(path, **get_first_changes(path)) == [
        ["jam", "tea"],
        ["tea"],
        ["jam", "roll"],
        ["jam", "tea"],
    ]


@pytest.mark.parametrize("target", ["income", "INCOME", "income=high"])
def test_target_that_names_column_implies_table(saved, target):
    rows = (f"{20 + n},{1000 + 37 * n},{'ab'[n % 2]},{['low', 'high'][n % 2]}\n" for n in range(40))
    path = saved("age,fnlwgt,education,Income\n" + "".join(rows))
    with paras_db.ingest(path, ":memory:", target=target, min_support=0.5) as index:
        rules = fetch_rows(index, "SELECT antecedent, consequent FROM rules")
        assert index.info.layout == "table"
    assert (["education=b"], ["Income=high"]) in rules


@pytest.mark.parametrize(
    ("text", "layout"),
    [("milk,tea\nmilk,jam\ntea,jam\n", "baskets"), ("milk,tea\n1,0\n1,1\n", "onehot")],
)
def test_target_that_names_item_implies_no_table(saved, text, layout):
    assert read_dataset(saved(text), ReadOptions(), targets=["milk"]).layout == layout


def test_error_shows_preview_and_variant_without_attributes(cli):
    lines = cli("ingest", EXPORTS / "restart_day.csv").err.splitlines()
    command = f"  paras-db ingest {shlex.quote(str(EXPORTS / 'restart_day.csv'))} --id day --id receipt --item product --quantity qty"
    assert lines[5:12] == [
        "If each row is one 'product' of an order:",
        f"{command} --date day --price price",
        "    The sample has 9 baskets, 6 items, worth 91.00, such as {'juice', 'scone'} on 2025-03-14",
        "    --date and --price keep the orders in the index, to slice, compare and append later.",
        "If so, and only the rules are needed:",
        command,
        "    The sample has 9 baskets, 6 items, such as {'juice', 'scone'}",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "restart_store.csv",
        "rupiah.csv",
        "restart_day.csv --id receipt --item product --date day",
        "id_first_line.csv --id order --item product",
        "order_total.csv --id order --item product --amount total",
    ],
)
def test_every_printed_command_succeeds(cli, arguments):
    name, *options = arguments.split()
    commands = list_commands(cli("ingest", EXPORTS / name, *options, "--force").err)
    assert {cli(*command).code for command in commands} == {0}


def test_stream_is_offered_no_attributes():
    with pytest.raises(AmbiguousInputError) as exception_info:
        load(EXPORTS / "restart_day.csv")
    assert exception_info.value.candidates[0].option_changes.keys() == {"id", "item", "quantity"}


def test_escaped_zero_byte_in_json_lines_is_padding(saved):
    path = saved('["tea\\u0000", "tea", "a\\\\u0000"]\n', "baskets.jsonl")
    assert load(path) == [["a\\u0000", "tea"]]


def test_spark_partition_skips_subtotals():
    spark_orders = pytest.importorskip("paras_db.spark.orders")

    def open_partition(_, context):
        yield 0, open_file(EXPORTS / "subtotals.csv", context)

    fragments, _ = spark_orders.read_fragments(open_partition, ReadOptions(**ORDER), [])
    assert list(map(sorted, fragments["item"].to_pylist())) == FIVE_BASKETS
