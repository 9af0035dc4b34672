"""The public interface of `Index`."""

import os
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

import duckdb
import pytest
from assertions import assert_raises_code
from storage_tools import TIMEOUT_SECONDS, copy_index_file, read_public_tables

import paras_db
from paras_db import UsageError

PYTHON_MANUAL = Path(__file__).parents[1] / "docs" / "python.md"
HEAVY_PACKAGES = {"alembic", "jinja2", "numba", "sqlalchemy"}


def get_public_names(value):
    return {name for name in dir(value) if not name.startswith("_")}


def read_documented_names(table_header):
    """Return the names in the first column of the manual's table that starts with this header."""
    table = PYTHON_MANUAL.read_text("utf-8").split(f"\n| {table_header} |")[1].split("\n\n")[0]
    first_cells = [row.split("|")[1] for row in table.splitlines()[2:]]
    return {name for cell in first_cells for name in re.findall(r"`(\w+)[^`]*`", cell)}


def test_public_attributes_are_the_documented_ones(paper):
    documented_names = read_documented_names("Method") | read_documented_names("Attribute")
    assert get_public_names(paper) == documented_names | {"mlxtend_rules", "mlxtend_itemsets"}


def test_as_sql_has_only_the_documented_queries(paper):
    assert get_public_names(paper.as_sql) == read_documented_names("Method") - {
        "slice",
        "build_recommender",
    }


def test_as_batches_has_only_the_documented_queries_that_return_tables(paper):
    expected = read_documented_names("Method") - {"slice", "count", "build_recommender"}
    assert get_public_names(paper.as_batches) == expected


@pytest.mark.slow
def test_opening_and_querying_a_file_imports_no_heavy_package(shop):
    program = f"""import sys, paras_db
with paras_db.open({str(shop.path)!r}) as index:
    index.rules(0.02, 0.5, non_redundant=True, min_lift=1.5, limit=5)
    index.count(0.02, 0.5), index.region(0.02, 0.5), index.findings(), index.itemsets(0.1)
    index.explain(1), index.recommend("pasta"), index.suggest(20), index.sql("FROM info")
    index.as_sql.rules(0.02, 0.5), index.as_batches.rules(0.02, 0.5).read_all()
print(*sys.modules)"""
    modules = subprocess.check_output(
        [sys.executable, "-c", program], text=True, timeout=TIMEOUT_SECONDS
    )
    assert "duckdb" in modules.split()
    assert HEAVY_PACKAGES & set(modules.split()) == set()


def test_threshold_keywords_replace_positional_thresholds(paper):
    assert paper.rules(min_support=0.2, min_confidence=0.5) == paper.rules(0.2, 0.5)
    assert paper.region(0.2, min_confidence=0.5) == paper.region(support=0.2, confidence=0.5)
    assert paper.count(min_support=0.2, min_confidence=0.5) == 4
    assert len(paper.mlxtend_itemsets(min_support=0.5)) == 2


def test_missing_threshold_is_an_error(paper):
    with assert_raises_code(UsageError, "missing_threshold", axis="confidence") as exception_info:
        paper.region(min_support=0.2)
    assert exception_info.value.option_names == ["min_confidence"]


def test_missing_thresholds_of_rules_are_the_floors(case):
    index, _, _ = case
    floors = index.info.min_support, index.info.min_confidence
    assert index.rules(min_lift=1, sort="lift") == index.rules(*floors, min_lift=1, sort="lift")
    assert index.count() == index.info.rules
    assert index.count(0.5) == index.count(0.5, floors[1])
    assert index.count(min_confidence=0.9) == index.count(floors[0], 0.9)


def test_missing_support_of_a_slice_is_its_automatic_floor():
    baskets = [["a", "b"]] * 3 + [["a", "c"]] + [["d"]] * 4
    with paras_db.ingest(baskets, ":memory:", min_support=0.3, keep_baskets=True) as index:
        assert index.count() == 2
        assert index.count(where="list_contains(items, 'a')") == 4


def test_duplicate_threshold_is_an_error(paper):
    with assert_raises_code(UsageError, "duplicate_threshold", axis="support"):
        paper.rules(0.2, 0.5, min_support=0.3)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        *((name, (0.2, 0.5)) for name in ("rules", "count", "region", "neighbors", "compare")),
        *((name, ()) for name in ("findings", "recommend", "evaluate", "substitutes")),
        *((name, ()) for name in ("find_sequences", "find_repurchases")),
        *((name, (1,)) for name in ("itemsets", "suggest", "explain", "shorter_rules")),
        ("diff", (0.2, 0.5, 0.3, 0.5)),
        ("recommend_many", ([["X"]],)),
        ("export", ("unused",)),
    ],
)
def test_unknown_keyword_is_an_error_with_a_suggestion(paper, method, arguments):
    with assert_raises_code(UsageError, "unknown_option", name="wher", suggestion="where"):
        getattr(paper, method)(*arguments, wher="true")


@pytest.mark.parametrize(
    ("method", "keywords"),
    [
        ("rules", {"change": "gained"}),
        ("region", {"limit": 0}),
        ("region_steps", {"non_redundant": True}),
        ("neighbors", {"min_lift": 2}),
    ],
)
def test_keyword_of_another_query_is_an_error(paper, method, keywords):
    with assert_raises_code(UsageError, "inapplicable_option") as exception_info:
        getattr(paper, method)(0.2, 0.5, **keywords)
    assert exception_info.value.option_names == list(keywords)


def test_item_filter_can_be_an_iterator():
    baskets = [["tea", "jam"], ["tea", "jam", "oats"], ["oats"]]
    with paras_db.ingest(baskets, ":memory:", min_support=0, non_redundant=True) as index:
        expected = index.rules(0, 0, consequent=["jam"])
        assert index.rules(0, 0, consequent=iter(["jam"])) == expected
        assert 0 < len(expected) < index.count(0, 0)


def test_below_floor_error_has_the_threshold_and_the_floor(shop):
    expected_fields = {"axis": "support", "threshold": 0.005, "floor": 0.01}
    with assert_raises_code(paras_db.BelowFloorError, "below_floor", **expected_fields):
        shop.rules(0.005, 0.5)


def test_below_floor_error_has_a_command_that_covers_the_query(cli, saved):
    paras_db.ingest(saved("a;b\na;b\nc;d\n").name, layout="baskets", min_support=0.5).close()
    with paras_db.open() as index, pytest.raises(paras_db.BelowFloorError) as exception_info:
        index.rules(0.25, 0.5)
    program, *arguments = exception_info.value.fields["command"]
    assert (program, cli(*arguments).code) == ("paras-db", 0)
    with paras_db.open() as index:
        assert index.count(0.25, 0.5) == 4


def test_in_memory_index_equals_the_stored_one(shop, examples):
    with paras_db.ingest(examples / "shop.csv", ":memory:", min_support=0.01) as index:
        assert read_public_tables(index) == read_public_tables(shop)


def test_in_memory_index_writes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paras_db.ingest([["tea", "jam"]], ":memory:").close()
    assert os.listdir() == []


def test_in_memory_index_cannot_read_files(examples):
    with (
        paras_db.ingest([["tea", "jam"]], ":memory:") as index,
        pytest.raises(UsageError, match="other files"),
    ):
        index.sql(f"FROM '{examples / 'shop.csv'}'")


def test_ingest_command_refuses_an_in_memory_index(cli, examples):
    assert cli("ingest", examples / "shop.csv", "--db", ":memory:").code == 2
    assert os.listdir() == []


@pytest.mark.parametrize("stored_form", ["NFC", "NFD"])
@pytest.mark.parametrize("query_form", ["NFC", "NFD"])
def test_item_matches_in_either_unicode_normal_form(tmp_path, stored_form, query_form):
    path = tmp_path / "accents.duckdb"
    paras_db.ingest([["café", "tea"]], path).close()
    name, term = (unicodedata.normalize(form, "café") for form in (stored_form, query_form))
    with duckdb.connect(path) as connection:  # An earlier version stored names unnormalized.
        connection.execute("UPDATE _paras_store.items SET name = ? WHERE item_id = 1", [name])
    with paras_db.open(path) as index:
        assert index.count(1, 1, antecedent=term) == len(index.recommend(term, min_lift=0)) == 1
        assert len(index.sql(f"FROM find_rules(1, 1, antecedent := '{term}')")) == 1


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM _paras_store.items WHERE item_id = 1",
        "UPDATE _paras_store.items SET name = 'W' WHERE item_id = 1",
        "DELETE FROM _paras_store.itemsets WHERE itemset_id = 2",
        "DELETE FROM _paras_store.itemsets WHERE itemset_id = 5",
        "DELETE FROM _paras_store.itemset_names WHERE itemset_id = 5",
    ],
)
def test_edited_file_gives_the_same_names_as_sql_or_an_error(paper, tmp_path, statement):
    with paras_db.open(copy_index_file(paper, tmp_path, statement)) as index:
        try:
            rules = index.rules(0, 0, sort="lift")
        except paras_db.IndexFileError as error:
            assert error.code == "damaged_index"
        else:
            assert rules == index.sql(index.as_sql.rules(0, 0, sort="lift"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "child_code", ["sys.exit()", "index.close(); sys.exit()", "del index; gc.collect(); sys.exit()"]
)
def test_forked_child_exits_cleanly(paper, child_code):
    program = f"""import gc, os, sys, paras_db
index = paras_db.open({str(paper.path)!r})
index.rules(0.1, 0.1)
if not (child := os.fork()):
    {child_code}
print(os.waitpid(child, 0)[1], index.count(0.1, 0.1))"""
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, timeout=TIMEOUT_SECONDS
    )
    assert (result.stdout, result.stderr) == (b"0 12\n", b"")
