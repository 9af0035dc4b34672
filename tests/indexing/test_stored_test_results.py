"""Every way to build an index stores the test results of a plain ingest. The data is generated."""

import pyarrow.compute as pc
import pytest
from stored_test_results import (
    ORDER_OPTIONS,
    generate_baskets_with_rules,
    generate_order_lines,
    read_test_results,
)
from streams import ignore_stream_warnings, make_stream

import paras_db
from paras_db.indexing import source as source_module
from paras_db.indexing.baskets.store import BasketRows
from paras_db.model.basket_store import BasketStore

pytestmark = pytest.mark.slow

FLOORS = {"min_support": 0.03, "min_confidence": 0, "max_length": 3}


def ingest_test_results(source, **options):
    """Return the results of an ingest in memory, which must have some sound rules."""
    with paras_db.ingest(source, ":memory:", **FLOORS, **options) as index:
        results = read_test_results(index)
    assert results.is_stratified
    assert results.sound_rules
    return results


def read_values_by_rule(index):
    """Return the stored values by antecedent and consequent, as ids differ between scopes."""
    items_by_id = {
        row["itemset_id"]: tuple(row["items"])
        for row in index.sql("FROM _paras_store.itemset_names").to_pylist()
    }
    return {
        (items_by_id[row["antecedent_id"]], items_by_id[row["consequent_id"]]): [
            row[name] for name in ("support_count", "unit_bound", "expected_counts", "p_values")
        ]
        for row in read_test_results(index).sound_rules
    }


@pytest.fixture(scope="module")
def lines():
    return generate_order_lines()


@pytest.fixture(scope="module")
def parent(lines, tmp_path_factory):
    """An index file that keeps `lines`, with their dates, stores and categories."""
    path = tmp_path_factory.mktemp("parent") / "parent.duckdb"
    options = {"category": "kind", "keep_baskets": True, **ORDER_OPTIONS, **FLOORS}
    with paras_db.ingest(lines, path, **options) as index:
        assert read_test_results(index).stratification_names == ["size", "period", "store"]
        yield index


@ignore_stream_warnings
@pytest.mark.parametrize("keep_baskets", [False, True])
@pytest.mark.parametrize(
    ("stream_options", "expected_note"),
    [({}, "A second pass made"), ({"max_itemsets": 50}, "Mined the baskets afresh")],
    ids=["exact", "mined again"],
)
def test_finished_stream_matches_ingest(stream_options, expected_note, keep_baskets):
    baskets = generate_baskets_with_rules()
    stream = make_stream(baskets, **FLOORS, **stream_options)
    with stream.finish(":memory:", keep_baskets=keep_baskets) as index:
        assert any(note.startswith(expected_note) for note in index.notes)
        assert read_test_results(index) == ingest_test_results(baskets)


def test_index_in_memory_matches_file(lines, parent):
    assert ingest_test_results(lines, **ORDER_OPTIONS) == read_test_results(parent)


def test_kept_baskets_match_baskets_that_are_only_mined():
    baskets = generate_baskets_with_rules()
    assert ingest_test_results(baskets, keep_baskets=True) == ingest_test_results(baskets)


def test_append_matches_single_ingest(lines, parent, tmp_path):
    path, is_early = tmp_path / "appended.duckdb", pc.field("receipt") < "R00400"
    # The first orders span under three months, so the append changes the period to a month.
    paras_db.ingest(lines.filter(is_early), path, **ORDER_OPTIONS, **FLOORS).close()
    with paras_db.ingest(lines.filter(~is_early), path, append=True) as index:
        assert read_test_results(index) == read_test_results(parent)


def test_copy_without_baskets_keeps_period_and_segment_tests(parent, tmp_path):
    with paras_db.ingest(parent, tmp_path / "copy.duckdb") as copy:
        assert not copy.info.keeps_baskets
        assert read_test_results(copy) == read_test_results(parent)


def test_copy_without_baskets_contains_no_segment_value_or_date(parent, tmp_path):
    def dump_tables(index):
        tables = index.sql("FROM duckdb_tables() WHERE schema_name = '_paras_store'")
        names = tables["table_name"].to_pylist()
        return repr([index.sql(f"FROM _paras_store.{name}").to_pylist() for name in names])

    with paras_db.ingest(parent, tmp_path / "copy.duckdb") as copy:
        parent_text, copy_text = dump_tables(parent), dump_tables(copy)
    for value in ("Harbour", "Hillside", "Airport", "R00001", "datetime(2024,"):
        assert value in parent_text
        assert value not in copy_text
    assert "2024-0" not in copy_text


def test_saved_slice_matches_ingest_of_its_orders(lines, parent, tmp_path):
    selected_lines = lines.filter(pc.field("store") != "Harbour")
    with parent.slice("store <> 'Harbour'", db=tmp_path / "slice.duckdb") as index:
        assert read_test_results(index) == ingest_test_results(selected_lines, **ORDER_OPTIONS)


def test_saved_level_matches_ingest_of_its_categories(lines, parent, tmp_path):
    expected = ingest_test_results(lines, **ORDER_OPTIONS | {"item": "kind"})
    with parent.slice(level="kind", db=tmp_path / "level.duckdb") as index:
        assert read_test_results(index) == expected


def test_non_redundant_scope_matches_full_index(lines):
    options = {"min_support": 0.05, **ORDER_OPTIONS}
    with (
        paras_db.ingest(lines, ":memory:", **options) as full,
        paras_db.ingest(lines, ":memory:", non_redundant=True, **options) as scoped,
    ):
        assert read_values_by_rule(scoped) == read_values_by_rule(full) != {}


def test_target_scope_matches_full_index(lines, parent):
    expected = {
        rule: values
        for rule, values in read_values_by_rule(parent).items()
        if rule[1] == ("tonic",)
    }
    assert (("gin", "lime"), ("tonic",)) in expected
    with paras_db.ingest(lines, ":memory:", target="tonic", **ORDER_OPTIONS, **FLOORS) as scoped:
        assert read_values_by_rule(scoped) == expected


def test_thread_count_does_not_change_any_bit():
    # Enough baskets for the moments to be summed over several tasks.
    lines = generate_order_lines(17_000)
    tables = []
    for threads in (1, 5):
        options = {"threads": threads, **ORDER_OPTIONS, **FLOORS}
        with paras_db.ingest(lines, ":memory:", **options) as index:
            tables.append(index.sql("FROM _paras_store.sound_rules ORDER BY 1").to_pylist())
    assert tables[0] == tables[1] != []


@pytest.mark.parametrize("options", [{"id": "receipt", "item": "item"}, ORDER_OPTIONS])
def test_baskets_that_spill_to_disk_give_the_same_results(lines, options, monkeypatch):
    expected = ingest_test_results(lines, **options)
    # The lowest `memory_limit` is far above the size of `lines`, so the buffers get no memory.
    monkeypatch.setattr(source_module, "BasketStore", lambda _, path: BasketStore(0, path))
    monkeypatch.setattr(source_module, "BasketRows", lambda _, path: BasketRows(0, path))
    assert ingest_test_results(lines, memory_limit="256MB", **options) == expected
