"""Subprocess and file utilities for the tests of index files."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import duckdb

from paras_db.storage.format import PUBLIC_TABLES

TIMEOUT_SECONDS = 60
"""The timeout in seconds after which a process counts as hung."""

WAIT_FOR_STDIN = "sys.stdin.readline()"

_PAUSE_TEMPLATE = """
import importlib, sys
module = importlib.import_module({module_name!r})
original_function = getattr(module, {function_name!r})
def pause_and_call(*arguments, **keywords):
    print("paused", flush=True)
    {wait_code}
    return original_function(*arguments, **keywords)
setattr(module, {function_name!r}, pause_and_call)
"""


def build_command(*arguments, setup=""):
    """Return the argv of a paras-db command that first runs the Python code in `setup`."""
    program = f"{setup}\nfrom paras_db.cli import main\nmain()"
    return [sys.executable, "-c", program, *map(str, arguments)]


def run_command(*arguments, setup="", **run_options):
    """Run a paras-db command in a subprocess, and return the `CompletedProcess`."""
    argv = build_command(*arguments, setup=setup)
    return subprocess.run(
        argv, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **run_options
    )


@contextmanager
def start_process(argv):
    """Yield a process with pipes for its standard streams, and kill it when the block ends."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(argv, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def start_paused_command(function_path, *arguments, wait_code=WAIT_FOR_STDIN):
    """Yield a paras-db process that runs `wait_code` before it calls the function at that path."""
    module_name, _, function_name = function_path.rpartition(".")
    setup = _PAUSE_TEMPLATE.format(
        module_name=module_name, function_name=function_name, wait_code=wait_code
    )
    with start_process(build_command(*arguments, setup=setup)) as process:
        assert process.stdout.readline() == "paused\n", process.stderr.read()
        yield process


def build_file_size_limit(max_bytes):
    """Return `setup` code that simulates a full disk once a file has `max_bytes` bytes."""
    return f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({max_bytes}, {max_bytes}))"


def copy_index_file(index, directory, statements="", name="paras.duckdb"):
    """Copy the file of `index` to `directory`, run `statements` on it, and return its path."""
    path = Path(shutil.copyfile(index.path, directory / name))
    if statements:
        execute_sql(path, statements)
    return path


def execute_sql(path, statements):
    """Run `statements` on the file `path` in plain DuckDB, and return the last one's rows."""
    with duckdb.connect(path) as connection:
        return connection.execute(statements).fetchall()


def read_public_tables(index):
    """Return the sorted columns of each public relation of `index`."""
    return {name: index.sql(f"FROM {name} ORDER BY 1, 2").to_pydict() for name in PUBLIC_TABLES}


def dump_stored_tables(index):
    """Return the rows of all tables of `index` as text."""
    tables = index.sql("SELECT schema_name || '.' || table_name AS name FROM duckdb_tables()")
    return repr([index.sql(f"FROM {name}").to_pylist() for name in tables["name"].to_pylist()])


def read_directory_tree(directory):
    """Return the bytes of each file under `directory`, and None for each subdirectory."""
    return {
        os.path.relpath(path, directory): path.read_bytes() if path.is_file() else None
        for path in directory.rglob("*")
    }


@contextmanager
def assert_unchanged(directory):
    """Assert that the block leaves every file under `directory` as it was."""
    initial_files = read_directory_tree(directory)
    yield
    assert read_directory_tree(directory) == initial_files


def assert_error_line(stderr, expected_text=""):
    """Assert that `stderr` is a single error line that contains `expected_text`."""
    assert stderr.startswith("Error: "), stderr
    assert stderr.count("\n") == 1, stderr
    assert expected_text in stderr
