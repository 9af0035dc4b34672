"""Exporting an index as Parquet files."""

import math
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from assertions import assert_raises_code
from storage_tools import (
    assert_error_line,
    assert_unchanged,
    build_file_size_limit,
    copy_index_file,
    read_directory_tree,
    read_public_tables,
    run_command,
)

import paras_db
from paras_db import IndexFileError
from paras_db.storage import export
from paras_db.storage.format import PUBLIC_TABLES

FILE_NAMES = sorted(f"{name}.parquet" for name in PUBLIC_TABLES)
DUCKDB_ROW_GROUP_ROWS = 122_880
SPECIAL_NAMES = [
    "a b",
    "a,b",
    '"q"',
    "it's",
    "=1+1",
    "[x]",
    "007",
    "7",
    "é",
    "日本",
    "\x1b[2J",
    "NULL",
]


@pytest.fixture(scope="module")
def index_with_baskets():
    with paras_db.ingest([["a", "b"], ["a"]], ":memory:", keep_baskets=True) as index:
        yield index


def assert_round_trip(index, directory):
    index.export(directory / "out")
    source = directory / "out" / "itemsets.parquet"
    with paras_db.ingest(source, directory / "rebuilt.duckdb", layout="itemsets") as rebuilt:
        assert read_public_tables(rebuilt) == read_public_tables(index)
        for field in ("baskets", "min_support", "min_confidence", "max_length", "cap_reached"):
            assert getattr(rebuilt.info, field) == getattr(index.info, field)


@pytest.mark.parametrize("batch_rows", [1000, DUCKDB_ROW_GROUP_ROWS])
def test_files_contain_the_relations_in_id_order(shop, tmp_path, monkeypatch, batch_rows):
    monkeypatch.setattr(export, "_MAX_BATCH_ROWS", batch_rows)
    paths = shop.export(tmp_path / "out")
    assert os.listdir(tmp_path) == ["out"]
    assert sorted(os.listdir(tmp_path / "out")) == FILE_NAMES
    assert {path.stem: pq.read_table(path).to_pydict() for path in paths} == read_public_tables(
        shop
    )
    row_group_count = pq.read_metadata(tmp_path / "out" / "rules.parquet").num_row_groups
    assert row_group_count == math.ceil(shop.info.rules / batch_rows)


def test_files_are_compressed_and_describe_the_index(shop, tmp_path):
    for path in shop.export(tmp_path):
        file_metadata = pq.read_metadata(path)
        assert file_metadata.row_group(0).column(1).compression == "ZSTD"
        assert file_metadata.metadata[b"paras_db.baskets"] == str(shop.info.baskets).encode()
        assert file_metadata.metadata[b"paras_db.min_support"] == b"0.01"
        assert file_metadata.metadata[b"paras_db.max_length"] == b""


@pytest.mark.slow
def test_id_order_is_preserved_across_stored_row_groups(tmp_path):
    baskets = [list("abcdefghijk")[:size] for size in range(1, 12)]
    with paras_db.ingest(baskets, tmp_path / "long.duckdb", min_support=0.01) as index:
        index.export(tmp_path)
        assert index.info.rules > DUCKDB_ROW_GROUP_ROWS
    for name in ("rules", "dominating_locations"):
        ids = pq.read_table(tmp_path / f"{name}.parquet", columns=["rule_id"])["rule_id"]
        assert np.array_equal(ids, np.arange(1, index.info.rules + 1))


@pytest.mark.slow
def test_export_of_random_index_rebuilds_it(case, tmp_path):
    index, _, _ = case
    assert_round_trip(index, tmp_path)


@pytest.mark.parametrize(
    ("baskets", "support"),
    [
        pytest.param([["a"], ["b"]], 1, id="no itemsets", marks=pytest.mark.slow),
        pytest.param([["a"], ["b"]], 0.5, id="no rules", marks=pytest.mark.slow),
        pytest.param(
            [SPECIAL_NAMES[start : start + 3] for start in range(len(SPECIAL_NAMES))],
            1 / 12,
            id="special characters",
        ),
    ],
)
def test_export_of_edge_case_rebuilds_it(baskets, support, tmp_path):
    with paras_db.ingest(baskets, tmp_path / "first.duckdb", min_support=support) as index:
        assert_round_trip(index, tmp_path)


def test_replacing_an_export_requires_force(shop, paper, tmp_path):
    paper.export(tmp_path)
    with assert_unchanged(tmp_path), assert_raises_code(IndexFileError, "export_exists") as raised:
        shop.export(tmp_path)
    assert raised.value.option_names == ["force"]


def test_force_replaces_an_export_and_preserves_other_files(cli, shop, paper, saved):
    notes_path = saved("original", "notes.txt")
    assert cli("export", ".", "--db", paper.path).code == 0
    assert cli("export", ".", "--db", shop.path, "--force").code == 0
    assert sorted(os.listdir()) == sorted([*FILE_NAMES, "notes.txt"])
    assert pq.read_metadata("rules.parquet").num_rows == shop.info.rules
    assert notes_path.read_text() == "original"


@pytest.mark.parametrize(
    ("directory_name", "code"),
    [
        ("spark", "target_is_directory"),
        (".", "target_is_database"),
        ("rules.parquet", "export_target_is_file"),
        ("no/such", "directory_not_found"),
    ],
)
def test_force_rejects_an_invalid_target(paper, tmp_path, directory_name, code):
    (tmp_path / "spark" / "regions.parquet").mkdir(parents=True)
    copy_index_file(paper, tmp_path, name="rules.parquet")
    with assert_unchanged(tmp_path), assert_raises_code(IndexFileError, code):
        paper.export(tmp_path / directory_name, force=True)


@pytest.mark.slow
@pytest.mark.parametrize("directory_name", ["existing", "new"])
def test_full_disk_changes_nothing(shop, paper, tmp_path, directory_name):
    paper.export(tmp_path / "existing")
    arguments = ["export", tmp_path / directory_name, "--db", shop.path, "--force"]
    with assert_unchanged(tmp_path):
        process = run_command(*arguments, setup=build_file_size_limit(100_000))
    assert_error_line(process.stderr, "Nothing was changed")


@pytest.mark.parametrize("is_after_rename", [False, True])
@pytest.mark.parametrize("rename_number", [1, 5, 6, 10])
def test_interrupt_between_renames_leaves_one_complete_export(
    index_with_baskets, paper, tmp_path, monkeypatch, rename_number, is_after_rename
):
    paper.export(tmp_path)
    old_files, original_replace, targets = read_directory_tree(tmp_path), os.replace, []

    def replace_and_interrupt(source, target):
        targets.append(target)
        if len(targets) != rename_number or is_after_rename:
            original_replace(source, target)
        if len(targets) == rename_number:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", replace_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        index_with_baskets.export(tmp_path, force=True)
    files = read_directory_tree(tmp_path)
    is_committed = is_after_rename and rename_number == 2 * len(FILE_NAMES)
    assert sorted(files) == FILE_NAMES
    assert {files[name] != old_files[name] for name in FILE_NAMES} == {is_committed}


def test_force_removes_baskets_of_earlier_export(index_with_baskets, tmp_path):
    index_with_baskets.export(tmp_path, baskets=True)
    index_with_baskets.export(tmp_path, force=True)
    assert sorted(os.listdir(tmp_path)) == FILE_NAMES


def test_removing_baskets_of_earlier_export_requires_force(index_with_baskets, tmp_path):
    index_with_baskets.export(tmp_path, baskets=True)
    for name in FILE_NAMES:
        (tmp_path / name).unlink()
    with assert_raises_code(IndexFileError, "export_exists", path=tmp_path / "baskets.parquet"):
        index_with_baskets.export(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["baskets.parquet", "items.parquet"]


def test_force_preserves_unrelated_files_with_export_names(tmp_path):
    pq.write_table(pa.table({"order": [1]}), tmp_path / "baskets.parquet")
    pq.write_table(pa.table({"order": [2]}), tmp_path / "itemsets.parquet")
    (tmp_path / "items.parquet").write_text("not Parquet")
    initial_files = read_directory_tree(tmp_path)
    with paras_db.ingest([["a", "b"], ["a"]], ":memory:", target="b") as index:
        index.export(tmp_path, force=True)
    assert initial_files.items() < read_directory_tree(tmp_path).items()


def test_force_does_not_overwrite_unrelated_baskets_file(index_with_baskets, tmp_path):
    pq.write_table(pa.table({"order": [1]}), tmp_path / "baskets.parquet")
    with assert_unchanged(tmp_path), assert_raises_code(IndexFileError, "not_an_exported_file"):
        index_with_baskets.export(tmp_path, force=True, baskets=True)


def test_column_type_that_parquet_lacks_is_reported(cli, paper):
    outcome = cli("sql", "SELECT union_value(a := 1)", "--db", paper.path, "-o", "out.parquet")
    assert_error_line(outcome.err, "Cast that column")
