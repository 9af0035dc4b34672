"""`recommend_many` and `evaluate` read input as the index's own was read. The data is generated."""

import io
import json
import shutil

import duckdb
import pyarrow as pa
import pytest
from assertions import assert_raises_code
from pyarrow import csv

import paras_db

PAIRS = [["a", "b"], ["c", "d"]] * 10
ORDER_OPTIONS = {"id": "order", "item": "sku", "quantity": "quantity", "price": "price"}


def make_people(ages):
    return pa.table({"age": ages, "group": ["young" if age < 40 else "old" for age in ages]})


def make_order_lines(baskets, first_id=0):
    return pa.Table.from_pylist(
        [
            {"order": number, "sku": item, "quantity": 1, "price": 2.5}
            for number, basket in enumerate(baskets, first_id)
            for item in basket
        ]
    )


def recommend_top_items(index, source, **options):
    rows = index.recommend_many(source, limit=1, **options).to_pylist()
    return {row["basket_id"]: row["item"] for row in rows}


def get_basket_counts(index, source):
    (row,) = index.evaluate(source).to_pylist()
    return row["tested_on"], row["held_out"], row["known_count"]


def read_manifest(index):
    return json.loads(index.sql("FROM _paras_store.metadata")["manifest"][0].as_py())


def remove_manifest(path):
    """An index without baskets has none after an upgrade from format 1 or 2."""
    with duckdb.connect(path) as connection:
        connection.execute("UPDATE _paras_store.metadata SET manifest = NULL")
    paras_db.upgrade(path)


PEOPLE = make_people(list(range(20, 60)) * 5)


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    path = tmp_path_factory.mktemp("people") / "people.duckdb"
    with paras_db.ingest(PEOPLE, path, layout="table") as index:
        yield index


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    path = tmp_path_factory.mktemp("orders") / "orders.duckdb"
    with paras_db.ingest(make_order_lines(PAIRS), path, **ORDER_OPTIONS) as index:
        yield index


@pytest.mark.parametrize("options", [{}, {"layout": "table"}, {"bins": 4}])
def test_table_is_scored_with_stored_bins(people, options):
    ages = [*range(21, 36), 58, 95]
    recommendations = recommend_top_items(people, pa.table({"age": ages}), **options)
    assert list(recommendations.values()) == ["group=young"] * 15 + ["group=old"] * 2


def test_table_is_evaluated_with_stored_bins(people):
    (row,) = people.evaluate(make_people(list(range(33, 47)))).to_pylist()
    assert row["cart_hit_rate"] == 1


@pytest.mark.slow
def test_stream_index_stores_bins(tmp_path):
    stream = paras_db.Stream(min_support=0.1)
    stream.add(PEOPLE, layout="table")
    with stream.finish(tmp_path / "stream.duckdb") as index:
        assert recommend_top_items(index, pa.table({"age": [22]})) == {1: "group=young"}


def test_plain_baskets_are_scored_by_a_table_index(people, saved):
    expected = {1: "group=young", 2: "group=old"}
    assert recommend_top_items(people, iter([["age=20..29"], ["age=50..59"]])) == expected
    assert recommend_top_items(people, saved("age=20..29,x\nage=50..59,x\n")) == expected


def test_orders_are_scored_with_stored_columns(orders, saved):
    path = saved("order,sku,quantity\n7,a,1\n8,c,1\n8,d,-1\n")
    assert recommend_top_items(orders, path) == {"7": "b", "8": "d"}


def test_orders_to_score_need_only_id_and_item_columns(orders, saved):
    assert recommend_top_items(orders, saved("order,sku\n7,a\n8,c\n")) == {"7": "b", "8": "d"}


def test_explicit_columns_override_stored_ones(orders, saved):
    path = saved("cart,product\n7,a\n8,c\n")
    assert recommend_top_items(orders, path, id="cart", item="product") == {"7": "b", "8": "d"}


@pytest.mark.slow
def test_input_is_scored_at_a_category_level(saved):
    lines = make_order_lines(PAIRS)
    lines = lines.append_column("aisle", [[sku.upper() for sku in lines["sku"].to_pylist()]])
    with paras_db.ingest(lines, ":memory:", category="aisle", **ORDER_OPTIONS) as index:
        assert recommend_top_items(index, lines[:1], level="aisle") == {"0": "B"}
        assert recommend_top_items(index, saved("A,x\nC\n"), level="aisle") == {1: "B", 2: "D"}
        with index.slice(level="aisle") as aisles:
            assert recommend_top_items(aisles, lines[:1]) == {"0": "B"}


def test_missing_stored_column_is_named(orders, saved):
    with pytest.raises(paras_db.UsageError, match="no column 'order'"):
        recommend_top_items(orders, saved("cart,product\n7,x\n8,y\n"))


def test_bad_value_in_a_stored_column_is_an_error(orders, saved):
    with pytest.raises(paras_db.DataError, match="not a number"):
        recommend_top_items(orders, saved("order,sku,quantity\n7,a,1\n7,c,many\n8,a,1\n"))


def test_plain_baskets_on_stdin_are_scored_by_an_orders_index(orders, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"a,x\nc\n")))
    assert recommend_top_items(orders, "-") == {1: "b", 2: "d"}


@pytest.mark.slow
def test_upgraded_index_without_quantile_edges_rejects_tables(people, tmp_path):
    path = shutil.copy(people.path, tmp_path)
    remove_manifest(path)
    with paras_db.open(path) as index:
        for options in {}, {"layout": "table"}, {"bins": 4}:
            with assert_raises_code(paras_db.UsageError, "bin_edges_not_stored", columns=["age"]):
                recommend_top_items(index, PEOPLE, **options)
        assert recommend_top_items(index, pa.table({"age": ["20..29"]}), bins=0) == {
            1: "group=young"
        }


@pytest.mark.slow
def test_upgraded_index_recovers_stated_edges(tmp_path):
    path = tmp_path / "paras.duckdb"
    paras_db.ingest(PEOPLE, path, bins={"age": [30, 40]}).close()
    remove_manifest(path)
    with paras_db.open(path) as index:
        assert recommend_top_items(index, pa.table({"age": [25, 45]})) == {
            1: "group=young",
            2: "group=old",
        }


@pytest.mark.slow
def test_copy_without_baskets_stores_no_hashes_predicates_or_exclusions(saved, tmp_path):
    source = saved("a,b,secret\na,b\nc,d\n")
    with paras_db.ingest(source, ":memory:", keep_baskets=True, exclude="secret") as parent:
        assert read_manifest(parent)["seen"]
        with parent.slice("NOT list_contains(items, 'secret')", db=tmp_path / "copy") as copy:
            assert not read_manifest(copy)["seen"]
    assert b"secret" not in (tmp_path / "copy").read_bytes()


def test_manifest_omits_infrequent_onehot_columns():
    table = pa.table({"a": [1, 1, 1], "b": [1, 1, 0], "rare": [0, 0, 1]})
    with paras_db.ingest(table, ":memory:", layout="onehot", min_support=0.5) as index:
        assert "rare" not in repr(read_manifest(index))


def test_evaluate_leaves_out_and_counts_known_orders(orders, cli):
    lines = make_order_lines([["a", "b"]] * 5 + [["a", "x"]] * 3, first_id=15)
    assert get_basket_counts(orders, lines) == (3, 3, 5)
    csv.write_csv(lines, "new.csv")
    output = cli("evaluate", "new.csv", "--db", orders.path).out
    assert "tested on 3 others.\nLeft out 5 baskets that the index already ingested." in output


def test_evaluate_rejects_an_input_of_only_known_orders(orders):
    with assert_raises_code(paras_db.DataError, "all_baskets_known", basket_count=20):
        orders.evaluate(make_order_lines(PAIRS))


@pytest.mark.slow
def test_evaluate_recognises_input_without_ids_by_content(saved):
    known, new = saved("a,b\nc,d\n" * 10, "known.txt"), saved("a,b\na,c\n", "new.txt")
    with paras_db.ingest(known, ":memory:", layout="baskets", keep_baskets=True) as index:
        assert get_basket_counts(index, [known, new]) == (2, None, 20)
        for source in known, PAIRS:
            with assert_raises_code(paras_db.DataError, "all_baskets_known", basket_count=20):
                index.evaluate(source)


def test_evaluate_claims_no_holdout_with_another_key(orders):
    (row,) = orders.evaluate(make_order_lines(PAIRS), id=["order", "price"]).to_pylist()
    assert (row["tested_on"], row["held_out"]) == (20, None)


@pytest.mark.slow
def test_evaluate_claims_no_holdout_without_ids(people, orders, cli):
    assert get_basket_counts(orders, PAIRS) == (20, None, None)
    assert get_basket_counts(people, PEOPLE) == (200, None, None)
    csv.write_csv(PEOPLE, "people.csv")
    output = cli("evaluate", "people.csv", "--db", people.path).out
    assert "tested on 200 from the input" in output
    assert "cannot tell whether it was mined from these" in output


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("recommend_many", {"baskets": PAIRS}),
        ("evaluate", {"source": PAIRS}),
        ("evaluate", {"where": "amount > 0"}),
    ],
)
def test_unknown_keyword_is_named(orders, method, arguments):
    with pytest.raises(paras_db.UsageError, match=r"no option 'limt'\. Did you mean 'limit'"):
        getattr(orders, method)(**arguments, limt=1)
