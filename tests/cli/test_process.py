"""How the command line treats its process: exit hooks, imports and the time zone."""

import sys

import pytest
from storage_tools import run_command

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("statement", "exit_code"), [("SELECT 1", 0), ("FROM missing_table", 2)])
def test_command_runs_atexit_hooks_registered_before_it(paper, statement, exit_code):
    setup = "import atexit; atexit.register(print, 'hook ran')"
    process = run_command("sql", statement, "--db", paper.path, setup=setup)
    assert process.returncode == exit_code
    assert process.stdout.endswith("hook ran\n")


def test_command_does_not_block_imports(paper):
    setup = "import atexit, sys; atexit.register(lambda: print(None in sys.modules.values()))"
    assert run_command("info", "--db", paper.path, setup=setup).stdout.endswith("False\n")


@pytest.mark.skipif(sys.platform == "win32", reason="TZ is a POSIX variable")
def test_queries_use_utc_in_any_time_zone(paper, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    statement = "SELECT (TIMESTAMPTZ '2024-03-31 23:30:00+00')::DATE::VARCHAR AS day"
    assert "2024-03-31" in run_command("sql", statement, "--db", paper.path).stdout


@pytest.mark.parametrize("arguments", [["query", "q1", 0.2, 0.5], ["query", "q1", "x", 0.5]])
def test_query_table_imports_neither_numba_nor_arrow(paper, arguments):
    setup = (
        "import atexit, sys; "
        "atexit.register(lambda: print(sorted({'numba', 'pyarrow'} & set(sys.modules))))"
    )
    assert run_command(*arguments, "--db", paper.path, setup=setup).stdout.endswith("[]\n")
