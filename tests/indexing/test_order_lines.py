"""Corrections, returns and overlaps of orders, in appends and in the files of one ingest."""

import shutil

import pytest
from assertions import assert_raises_code
from storage_tools import assert_unchanged

import paras_db
from paras_db import DataError

HEADER = "order,date,sku,qty,price,buyer\n"
JANUARY = """\
1,2026-01-05,A,1,10,x
1,2026-01-05,B,1,5,x
2,2026-01-06,A,1,10,y
2,2026-01-06,B,1,5,y
3,2026-01-07,A,100,10,x
3,2026-01-07,B,1,5,x
"""
CORRECTION = "2,2026-01-06,A,1,10,y\n2,2026-01-06,C,1,2,y\n"
PLAIN_COLUMNS = {"id": "order", "item": "sku", "quantity": "qty", "min_support": 0}
COLUMNS = PLAIN_COLUMNS | {"price": "price", "date": "date"}
JANUARY_BASKETS = {"1": ("AB", 15), "2": ("AB", 15), "3": ("AB", 1005)}


@pytest.fixture
def write_files(saved):
    return lambda *texts: [saved(HEADER + text, f"{index}.csv") for index, text in enumerate(texts)]


@pytest.fixture(scope="module")
def january_index_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("january")
    (directory / "0.csv").write_text(HEADER + JANUARY)
    path = directory / "january.duckdb"
    paras_db.ingest(directory / "0.csv", path, **COLUMNS, max_basket_size=3).close()
    return path


@pytest.fixture(params=["append", "one ingest"])
def ingest_in_turn(request, write_files, january_index_path, tmp_path):
    """Ingests the lines of `JANUARY` and then of each text, as appends or as files of one input."""

    def ingest(*texts, **options):
        paths = write_files(JANUARY, *texts)
        if request.param == "one ingest":
            return paras_db.ingest(paths, ":memory:", **COLUMNS, max_basket_size=3, **options)
        db = shutil.copyfile(january_index_path, tmp_path / "paras.duckdb")
        for path in paths[1:-1]:
            paras_db.ingest(path, db, append=True, **options).close()
        return paras_db.ingest(paths[-1], db, append=True, **options)

    return ingest


def read_baskets(index):
    """Return the items and the amount of each basket by its id, and close `index`."""
    with index:
        rows = index.sql("FROM baskets").to_pylist()
    return {row["basket_id"]: ("".join(row["items"]), row["amount"]) for row in rows}


def test_changed_order_raises_and_suggests_on_conflict(ingest_in_turn):
    with assert_raises_code(DataError, "order_changed", order_id="2") as error:
        ingest_in_turn(CORRECTION)
    assert error.value.option_names[:1] == ["on_conflict"]


@pytest.mark.parametrize(("policy", "expected"), [("replace", ("AC", 12)), ("merge", ("ABC", 27))])
def test_policy_applies_once_to_a_changed_order(ingest_in_turn, policy, expected):
    index = ingest_in_turn(CORRECTION, CORRECTION, on_conflict=policy)
    assert read_baskets(index) == JANUARY_BASKETS | {"2": expected}


def test_repeated_order_counts_once(ingest_in_turn):
    index = ingest_in_turn("2,2026-01-06,B,1,5,y\n2,2026-01-06,A,1,10,y\n4,2026-01-08,C,1,2,y\n")
    assert index.ingest_counts.skipped_count == 1
    assert read_baskets(index) == JANUARY_BASKETS | {"4": ("C", 2)}


def test_equal_returns_count_once_for_each_date(ingest_in_turn):
    first, second = "3,2026-02-02,A,-30,10,x\n", "3,2026-02-09,A,-30,10,x\n"
    index = ingest_in_turn(first, first + second, JANUARY)
    assert read_baskets(index)["3"] == ("AB", 405)


def test_returned_item_and_cancelled_order_leave_the_baskets(ingest_in_turn):
    index = ingest_in_turn(
        "3,2026-02-02,A,-100,10,x\n1,2026-02-02,A,-1,10,x\n1,2026-02-02,B,-1,5,x\n"
    )
    assert read_baskets(index) == {"2": ("AB", 15), "3": ("B", 5)}


def test_credit_note_reduces_the_latest_earlier_purchases_of_its_customer(write_files):
    later = "C,2026-01-09,A,-100.5,10,x\n5,2026-01-10,A,1,10,x\nD,2026-01-09,B,-3,5,y\n"
    index = paras_db.ingest(write_files(JANUARY + later), ":memory:", **COLUMNS, customer="buyer")
    assert "returns of 1,010.00" in " ".join(index.notes)
    assert "Another 10.00 match none" in " ".join(index.notes)
    assert read_baskets(index) == {"1": ("AB", 10), "2": ("AB", 10), "3": ("AB", 5), "5": ("A", 10)}


def test_credit_note_without_customers_is_stated(write_files):
    index = paras_db.ingest(
        write_files(JANUARY, "C,2026-02-02,A,-100,10,x\n"), ":memory:", **COLUMNS
    )
    assert "Returns of 1,000.00" in " ".join(index.notes)
    assert read_baskets(index) == JANUARY_BASKETS


def test_deleting_a_credit_note_restores_the_amount(write_files, tmp_path):
    db, paths = tmp_path / "paras.duckdb", write_files(JANUARY, "C,2026-02-02,A,-100,10,x\n")
    paras_db.ingest(paths, db, **COLUMNS, customer="buyer").close()
    index = paras_db.ingest(None, db, append=True, where="basket_id <> 'C'")
    assert read_baskets(index) == JANUARY_BASKETS


def test_slice_keeps_net_amounts_and_refuses_an_append(write_files, tmp_path):
    *paths, later_path = write_files(JANUARY, "C,2026-02-02,A,-100,10,x\n", CORRECTION)
    db = tmp_path / "slice.duckdb"
    with paras_db.ingest(paths, ":memory:", **COLUMNS, customer="buyer") as index:
        saved_slice = index.slice("customer = 'x'", db=db, keep_baskets=True)
    assert read_baskets(saved_slice) == {"1": ("AB", 15), "3": ("AB", 5)}
    with assert_raises_code(paras_db.UsageError, "append_to_credited_slice"):
        paras_db.ingest(later_path, db, append=True)


def test_predicate_on_the_amount_keeps_credit_notes(write_files):
    paths = write_files(JANUARY, "C,2026-02-02,A,-50,10,x\n")
    index = paras_db.ingest(paths, ":memory:", **COLUMNS, customer="buyer", where="amount > 100")
    assert read_baskets(index) == {"3": ("AB", 505)}


def test_order_split_between_files_is_merged_but_not_by_an_append(write_files, january_index_path):
    db, paths = january_index_path, write_files(JANUARY, "3,2026-01-07,C,1,2,x\n")
    assert read_baskets(paras_db.ingest(paths, ":memory:", **COLUMNS))["3"] == ("ABC", 1007)
    with assert_unchanged(db.parent), assert_raises_code(DataError, "order_changed"):
        paras_db.ingest(paths[1], db, append=True)


def test_returns_in_an_earlier_file_are_netted_without_kept_baskets(write_files):
    paths = write_files("3,2026-02-02,A,-100,10,x\n", JANUARY)
    with paras_db.ingest(paths, ":memory:", **PLAIN_COLUMNS, on_conflict="replace") as index:
        assert (index.info.baskets, index.info.keeps_baskets) == (3, False)
        assert index.sql("FROM itemsets WHERE items = ['A']")["support_count"].to_pylist() == [2]


def test_replacement_above_max_basket_size_removes_the_order(ingest_in_turn):
    lines = CORRECTION + "2,2026-01-06,D,1,2,y\n2,2026-01-06,E,1,2,y\n"
    index = ingest_in_turn(lines, on_conflict="replace")
    assert list(read_baskets(index)) == ["1", "3"]


def test_order_of_only_excluded_items_stays_a_basket(write_files):
    paths = write_files(JANUARY, "4,2026-01-08,P,1,3,y\n4,2026-01-08,A,-1,10,y\n")
    index = paras_db.ingest(paths, ":memory:", **COLUMNS, exclude="p")
    assert read_baskets(index) == JANUARY_BASKETS | {"4": ("", 0)}


def test_lines_of_an_order_must_agree_on_the_customer(write_files):
    paths = write_files(JANUARY + "3,2026-01-07,C,1,2,\n3,2026-01-07,C,1,2,y\n")
    with assert_raises_code(DataError, "conflicting_customers", first="'x'", second="'y'"):
        paras_db.ingest(paths, ":memory:", **COLUMNS, customer="buyer")


@pytest.mark.slow
def test_cancelled_order_of_online_retail_has_no_revenue(real_data):
    columns = {"id": "InvoiceNo", "item": "StockCode", "quantity": "Quantity", "price": "UnitPrice"}
    columns |= {"date": "InvoiceDate", "customer": "CustomerID", "min_support": 0.05}
    with paras_db.ingest(real_data / "online_retail.csv.xz", ":memory:", **columns) as index:
        assert index.sql("FROM baskets WHERE basket_id = '581483'")["amount"].to_pylist() == [0]
