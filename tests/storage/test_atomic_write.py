"""Whatever happens to a process or a disk, the file is the old index or a complete new one."""

import os
import stat
import subprocess
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from assertions import assert_raises_code
from storage_tools import (
    assert_error_line,
    assert_unchanged,
    build_command,
    build_file_size_limit,
    read_public_tables,
    run_command,
    start_paused_command,
    start_process,
)

import paras_db
from paras_db import IndexFileError
from paras_db.storage import atomic_write

PUBLISH_FILES = "paras_db.storage.atomic_write.publish_files"


def replace_index(path):
    paras_db.ingest([["a", "b"]], path, force=True).close()


@pytest.mark.slow
def test_readers_see_a_complete_index_during_replacement(
    shop, paper, index_path, reingest_arguments
):
    observed_counts = set()
    with start_process(build_command(*reingest_arguments)) as writer:
        while writer.poll() is None:
            with paras_db.open(index_path) as index:
                observed_counts.add((index.info.rules, len(index.sql("SELECT rule_id FROM rules"))))
            with suppress(subprocess.TimeoutExpired):
                writer.wait(0.05)
        assert writer.returncode == 0
    assert observed_counts
    assert observed_counts <= {(index.info.rules, index.info.rules) for index in (paper, shop)}


def test_open_reader_keeps_the_old_index(cli, shop, paper, index_path, reingest_arguments):
    with paras_db.open(index_path) as old_index:
        assert cli(*reingest_arguments).code == 0
        assert read_public_tables(old_index) == read_public_tables(paper)
        with paras_db.open(index_path) as new_index:
            assert read_public_tables(new_index) == read_public_tables(shop)


@pytest.mark.slow
def test_second_writer_is_rejected(index_path, reingest_arguments):
    with start_paused_command(PUBLISH_FILES, *reingest_arguments):
        for write in (replace_index, paras_db.upgrade):
            with assert_raises_code(IndexFileError, "concurrent_writer"):
                write(index_path)


@pytest.mark.slow
def test_next_writer_removes_files_of_killed_writer(cli, shop, index_path, reingest_arguments):
    initial_bytes = index_path.read_bytes()
    with start_paused_command(PUBLISH_FILES, *reingest_arguments) as writer:
        writer.kill()
    assert index_path.read_bytes() == initial_bytes
    assert len(os.listdir()) > 1
    assert cli(*reingest_arguments).code == 0
    assert os.listdir() == [index_path.name]
    with paras_db.open(index_path) as index:
        assert read_public_tables(index) == read_public_tables(shop)


@pytest.mark.slow
@pytest.mark.parametrize("max_bytes", [5_000, 400_000])
def test_full_disk_leaves_the_old_index(index_path, reingest_arguments, max_bytes):
    with assert_unchanged(index_path.parent):
        process = run_command(*reingest_arguments, setup=build_file_size_limit(max_bytes))
    assert_error_line(process.stderr, "Nothing was changed")


def test_file_is_synced_before_rename_and_directory_after(index_path, monkeypatch):
    events, original_fsync, original_replace = [], os.fsync, os.replace

    def record_fsync(descriptor):
        events.append(os.fstat(descriptor).st_ino)
        original_fsync(descriptor)

    def record_replace(source, target):
        events.append("rename")
        original_replace(source, target)

    monkeypatch.setattr(os, "fsync", record_fsync)
    monkeypatch.setattr(os, "replace", record_replace)
    replace_index(index_path)
    assert events[-3:] == [index_path.stat().st_ino, "rename", index_path.parent.stat().st_ino]


def test_replacement_through_symlink_keeps_link_and_mode_and_removes_wal(index_path):
    real_path = index_path.rename(index_path.with_name("real.duckdb"))
    index_path.symlink_to(real_path)
    real_path.chmod(0o600)
    real_path.with_name("real.duckdb.wal").touch()
    replace_index(index_path)
    assert index_path.is_symlink()
    assert stat.S_IMODE(real_path.stat().st_mode) == 0o600
    assert sorted(os.listdir(index_path.parent)) == [index_path.name, real_path.name]


def test_replacement_requires_force(index_path):
    with assert_raises_code(IndexFileError, "index_exists", path=index_path) as raised:
        paras_db.ingest([["a"]], index_path)
    assert raised.value.option_names == ["append", "force", "db"]


def test_force_does_not_replace_other_data(saved):
    path = saved("a,b\n")
    with assert_raises_code(IndexFileError, "not_an_index"):
        replace_index(path)
    assert path.read_text() == "a,b\n"


def test_force_replaces_an_empty_file(saved):
    with paras_db.ingest([["a", "b"]], saved(""), force=True) as index:
        assert index.info.rules == 2


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("paras.duckdb", "target_is_database"),
        ("link", "target_is_database"),
        ("paras.duckdb.wal", "target_is_wal"),
        (".", "target_is_directory"),
    ],
)
def test_output_file_never_replaces_the_index(index_path, tmp_path, name, code):
    (tmp_path / "link").symlink_to(index_path)
    with (
        assert_unchanged(tmp_path),
        assert_raises_code(IndexFileError, code),
        atomic_write.open_output_file(tmp_path / name) as file,
    ):
        file.write(b"result")


def test_output_option_never_replaces_the_index(cli, index_path):
    with assert_unchanged(index_path.parent):
        outcome = cli("sql", "FROM rules", "--format", "csv", "-o", index_path.name)
    assert_error_line(outcome.err, index_path.name)


@pytest.mark.parametrize("format_name", ["csv", "json", "parquet"])
def test_query_that_fails_after_first_rows_leaves_no_file(cli, paper, format_name):
    query = "SELECT CASE WHEN range = 1999999 THEN error('late') END::BOOL FROM range(2000000)"
    outcome = cli("sql", query, "--db", paper.path, "-o", f"out.{format_name}")
    assert (outcome.code, outcome.err, os.listdir()) == (2, "Error: late\n", [])


@pytest.mark.slow
def test_dev_stdout_appends_to_a_redirected_file(index_path):
    log_path = index_path.with_name("log")
    log_path.write_text("earlier\n")
    argv = build_command(
        "sql", "SELECT 1 AS n", "--format", "csv", "-o", "/dev/stdout", "--db", index_path
    )
    with log_path.open("a") as file:
        subprocess.run(argv, stdout=file, check=True)
    assert log_path.read_text() == 'earlier\n"n"\n1\n'


@pytest.fixture
def windows_locked_paths(monkeypatch):
    """Simulates Windows: a file that this process has open, or that is listed, is irreplaceable."""
    descriptor_directory = Path("/proc/self/fd")
    if not descriptor_directory.is_dir():
        pytest.skip("needs /proc to list open files")
    locked_paths, original_replace = [], os.replace

    def replace_unless_open(source, target):
        open_paths = {os.path.realpath(link) for link in descriptor_directory.iterdir()}
        if os.path.realpath(target) in {*open_paths, *map(str, locked_paths)}:
            raise PermissionError(13, "Access is denied")
        original_replace(source, target)

    monkeypatch.setattr(atomic_write, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "replace", replace_unless_open)
    return locked_paths


def test_replacement_on_windows_closes_own_open_index(index_path, windows_locked_paths):
    old_index = paras_db.open(index_path)
    with paras_db.ingest([["a", "b", "c"]], index_path, force=True) as new_index:
        assert new_index.info.rules == 12
    with assert_raises_code(paras_db.UsageError, "index_closed"):
        old_index.rules(1, 1)


def test_file_that_another_program_locks_on_windows_is_unchanged(saved, windows_locked_paths):
    path = saved("original", "out.csv")
    windows_locked_paths.append(path)
    with (
        assert_unchanged(path.parent),
        assert_raises_code(IndexFileError, "target_in_use", path=path),
        atomic_write.open_output_file(path) as file,
    ):
        file.write(b"result")
