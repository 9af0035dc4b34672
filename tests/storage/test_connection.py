"""Opening damaged, locked, read-only and invalid index files."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pytest
from assertions import assert_raises_code
from storage_tools import assert_error_line, copy_index_file, run_command, start_process

import paras_db
from paras_db import IndexFileError

DUCKDB_MAGIC_END = 12
DROP_ROOT_PRIVILEGES = """import os, paras_db.cli.query, paras_db.output.tables, paras_db.cli.export
import paras_db.storage.export
if os.getuid() == 0: os.setuid(65534)"""


def replace_index(path):
    paras_db.ingest([["a"]], path, force=True).close()


def test_truncated_file_is_rejected_on_open(shop, saved):
    data = shop.path.read_bytes()
    for length in [0, 11, 12, 4096, 12288, *range(20_000, len(data), 50_000), len(data) - 1]:
        code = "damaged_index" if length >= DUCKDB_MAGIC_END else "not_an_index"
        with assert_raises_code(IndexFileError, code):
            paras_db.open(saved(data[:length]))


def test_damaged_file_is_one_error_line_in_the_cli(cli, paper, saved):
    saved(paper.path.read_bytes()[:-1], "paras.duckdb")
    outcome = cli("info")
    assert (outcome.code, outcome.out) == (1, "")
    assert_error_line(outcome.err, "paras.duckdb")


@pytest.mark.slow
def test_flipped_bit_never_gives_wrong_rows(shop, saved):
    data, error_codes = shop.path.read_bytes(), set()
    query = "SELECT sum(hash(rules)) FROM rules"
    expected = shop.sql(query)
    for offset in range(20_000, len(data), 65_536):
        path = saved(data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :])
        try:
            with paras_db.open(path) as index:
                assert index.sql(query) == expected
        except IndexFileError as error:
            error_codes.add(error.code)
    assert "damaged_index" in error_codes


@pytest.mark.slow
@pytest.mark.parametrize("operation", [paras_db.open, paras_db.upgrade, replace_index])
def test_file_locked_by_another_process_is_reported(index_path, operation):
    program = (
        f"import duckdb; lock = duckdb.connect({str(index_path)!r}); print(flush=True); input()"
    )
    with start_process([sys.executable, "-c", program]) as process:
        process.stdout.readline()
        with assert_raises_code(IndexFileError, "index_locked", path=index_path):
            operation(index_path)


@pytest.mark.slow
def test_failed_open_does_not_release_a_lock_of_this_process(index_path):
    with duckdb.connect(index_path):
        with assert_raises_code(IndexFileError, "index_locked"):
            paras_db.open(index_path)
        assert_error_line(run_command("info", "--db", index_path).stderr, "open for writing")


@pytest.mark.parametrize("operation", [paras_db.open, replace_index])
@pytest.mark.parametrize("name", ["pipe", ".", "bad\udcff"])
def test_invalid_path_raises_index_file_error(paper, tmp_path, name, operation):
    os.mkfifo(tmp_path / "pipe")
    copy_index_file(paper, tmp_path, name="bad\udcff")
    with pytest.raises(IndexFileError):
        operation(tmp_path / name)


@pytest.fixture
def read_only_path(paper):
    """An index in a read-only directory that, unlike `tmp_path`, any user can reach."""
    with tempfile.TemporaryDirectory() as directory:
        path = copy_index_file(paper, Path(directory))
        path.chmod(0o444)
        path.parent.chmod(0o555)
        yield path


@pytest.mark.slow
def test_index_in_read_only_directory_can_be_queried(read_only_path):
    process = run_command(
        "query", "q1", 0.2, 0.5, "--db", read_only_path, setup=DROP_ROOT_PRIVILEGES
    )
    assert process.returncode == 0, process.stderr
    assert "{X}" in process.stdout


@pytest.mark.slow
def test_export_to_read_only_directory_is_reported(read_only_path):
    arguments = ["export", read_only_path.parent, "--db", read_only_path]
    assert_error_line(
        run_command(*arguments, setup=DROP_ROOT_PRIVILEGES).stderr, "Permission denied"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", ["query q2 0.05 0.5", "query q1 0.05 0.5 --format csv", "recommend milk"]
)
def test_query_imports_no_slow_library(shop, arguments):
    argv = [sys.executable, "-X", "importtime", "-m", "paras_db", *arguments.split()]
    process = subprocess.run([*argv, "--db", shop.path], capture_output=True, text=True)
    imported_modules = set(process.stderr.split())
    assert process.returncode == 0
    assert "duckdb" in imported_modules
    assert not imported_modules & {"sqlalchemy", "alembic", "numba", "pandas", "jinja2"}
