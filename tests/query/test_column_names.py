"""Segments and categories whose names are also used internally. All data is generated."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from assertions import assert_raises_code

import paras_db
from paras_db.runtime.sql_quoting import quote_identifier

ORDER_LINES = {
    "order": [1, 1, 2, 2, 3],
    "sku": list("ababa"),
    "sold_at": ["2024-01-05", "2024-01-05", "2024-02-05", "2024-02-05", "2024-02-06"],
    "paid": [1, 2, 1, 2, 1],
    "title": list("ABABA"),
}
READ_OPTIONS = {"id": "order", "item": "sku", "min_support": 0}
DETAIL_OPTIONS = {"date": "sold_at", "amount": "paid", "label": "title"}
COLUMN_VALUES = {"segment": list("xxxxy"), "category": list("pqpqp")}
INTERNAL_NAMES = [
    *("basket_no", "id", "item_no", "item_nos", "amounts", "segments", "categories", "baskets"),
    *("value", "name", "top", "per", "slice", "month", "rowid", "select", "a.b", "İl", "x  y"),
    "a\"b' $text$ --",
]
ALLOWED_NAMES = {
    "segment": [*INTERNAL_NAMES, "date", "amount", "label", "item", "support", "_stored", "stored"],
    "category": [*INTERNAL_NAMES, "date", "items", "label", "revenue", "_stored"],
}


def ingest_with_columns(option, names, path=":memory:", **options):
    """Ingest ORDER_LINES with extra columns `names`, passed as the segment or category `option`."""
    lines = pa.table(ORDER_LINES | dict.fromkeys(names, COLUMN_VALUES[option]))
    return paras_db.ingest(lines, path, **READ_OPTIONS, **{option: names}, **options)


@pytest.fixture(scope="module")
def segment_index(tmp_path_factory):
    path = tmp_path_factory.mktemp("names") / "segments.duckdb"
    with ingest_with_columns("segment", ALLOWED_NAMES["segment"], path) as index:
        yield index


@pytest.fixture(scope="module")
def category_index(tmp_path_factory):
    path = tmp_path_factory.mktemp("names") / "categories.duckdb"
    with ingest_with_columns("category", ALLOWED_NAMES["category"], path) as index:
        yield index


@pytest.mark.parametrize(
    ("option", "name"),
    [("segment", name) for name in ("Items", "basket_id", "AMOUNT")]
    + [("category", name) for name in ("item_id", "Item", "label", "support", "revenue")],
)
def test_name_of_a_built_in_column_is_rejected(option, name, tmp_path):
    with assert_raises_code(paras_db.UsageError, "reserved_column_name", name=name) as error_info:
        ingest_with_columns(option, [name], tmp_path / "x.duckdb", **DETAIL_OPTIONS)
    assert error_info.value.option_names == [option]
    assert not (tmp_path / "x.duckdb").exists()


@pytest.mark.parametrize(("option", "view"), [("segment", "baskets"), ("category", "items")])
@pytest.mark.slow
def test_every_built_in_column_is_reserved(option, view):
    with ingest_with_columns(option, ["own"], **DETAIL_OPTIONS) as index:
        *built_in_columns, _ = index.sql(f"FROM {view}").column_names
    for name in built_in_columns:
        with pytest.raises(paras_db.UsageError) as error_info:
            ingest_with_columns(option, [name], **DETAIL_OPTIONS)
        assert option in error_info.value.option_names


@pytest.mark.parametrize(
    ("option", "code"), [("segment", "duplicate_segment"), ("category", "duplicate_column_name")]
)
def test_names_that_differ_only_in_case_are_rejected(option, code):
    with assert_raises_code(paras_db.UsageError, code) as error_info:
        ingest_with_columns(option, ["shop", "Shop"])
    assert option in error_info.value.option_names


def test_segments_with_internal_names_can_be_filtered(segment_index):
    predicate = " AND ".join(
        f"{quote_identifier(name)} = 'x'" for name in segment_index.info.segments
    )
    assert segment_index.slice(where=predicate).info.baskets == 2


@pytest.mark.slow
def test_segments_with_internal_names_break_down_a_rule(segment_index):
    for name in segment_index.info.segments:
        assert segment_index.explain(1, by=name)["slice"].to_pylist() == ["x", "y"], name


def test_segments_with_internal_names_are_listed_for_an_empty_slice(segment_index):
    with assert_raises_code(paras_db.DataError, "empty_selection") as error_info:
        segment_index.slice(where="false")
    assert "basket_no has values such as 'x', 'y'" in error_info.value.fields["available_values"]


def test_segments_with_internal_names_are_exported(segment_index, tmp_path):
    segment_index.export(tmp_path, baskets=True)
    expected = {name: ["x", "x", "y"] for name in segment_index.info.segments}
    assert pq.read_table(tmp_path / "baskets.parquet").select(expected).to_pydict() == expected


def test_categories_with_internal_names_are_columns_of_items(category_index):
    expected = {name: ["p", "q"] for name in ALLOWED_NAMES["category"]}
    assert category_index.sql("FROM items ORDER BY 1").select(expected).to_pydict() == expected


def test_categories_with_internal_names_group_substitutes(category_index):
    for name in ("name", "İl", "x  y"):
        assert len(category_index.substitutes(name)) == 0


def test_period_is_available_beside_a_segment_of_its_name():
    with ingest_with_columns("segment", ["month"], date="sold_at") as index:
        assert index.explain(1, by="month")["slice"].to_pylist() == ["x", "y"]
        assert index.explain(1, by="date:month")["slice"].to_pylist() == ["2024-01", "2024-02"]


@pytest.mark.parametrize("from_catalog", [False, True])
def test_category_option_may_differ_in_case_from_the_header(from_catalog):
    lines = pa.table(ORDER_LINES | {"aisle": COLUMN_VALUES["category"]})
    catalog = pa.table({"sku": ["a", "b"], "aisle": ["p", "q"]}) if from_catalog else None
    with paras_db.ingest(
        lines, ":memory:", category="AISLE", catalog=catalog, **READ_OPTIONS
    ) as index:
        assert index.sql("FROM items ORDER BY item")["AISLE"].to_pylist() == ["p", "q"]
