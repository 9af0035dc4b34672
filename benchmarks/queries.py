"""Warm Python calls on the T10I4D100K index at floors 0.0001, 0.1, against mining again."""

import os
import sys
from functools import partial

import duckdb

from benchmarks.harness import make_slowdown_row, make_speedup_row, publish_row
from benchmarks.peers import time_rusket
from paras_db.runtime.formatting import format_count
from paras_db.storage.format import PUBLIC_TABLES

SETTING_WITH_OWN_RULES = (0.0004, 0.8)
"""A setting whose region owns rules, so that Q3 and Q5 have some to return."""
REGION_QUERIES = {
    "Q2": (lambda index: index.region(0.0004, 0.6), 400),
    "Q3": (lambda index: index.region_rules(*SETTING_WITH_OWN_RULES), 400),
    "Q4": (lambda index: index.neighbors(0.0004, 0.6), 200),
    "Q5": (lambda index: index.dominators(*SETTING_WITH_OWN_RULES), 400),
}
BASELINE_SCRIPT = "import click, duckdb, sys; duckdb.connect(sys.argv[1], read_only=True)"


def get_standard_index(bench):
    """Return the index of T10I4D100K that most sections query."""
    return bench.get_index("T10I4D100K", 0.0001, 0.1)


def get_large_index(bench):
    """Return an index with about ten times the rules of the standard one."""
    return bench.get_index("T10I4D100K", 0.00004, 0.1)


def measure(bench):
    """Yield the rows of this section."""
    index, rusket_seconds = get_standard_index(bench), time_rusket(bench, "T10I4D100K", 0.0004, 0.6)
    for label, query, min_speedup in [
        ("Q1 at 0.0004, 0.6", lambda index: index.rules(0.0004, 0.6), 30),
        ("Q1, non-redundant", lambda index: index.rules(0.0004, 0.6, non_redundant=True), 200),
        ("Q1, top 20 by lift", lambda index: index.rules(0.0004, 0.6, sort="lift", limit=20), 100),
        *((name, *rest) for name, rest in REGION_QUERIES.items()),
    ]:
        seconds, rows = bench.time_call(lambda query=query: query(index), 31)
        note = f"rusket; {format_count(len(rows), 'row')}"
        yield publish_row(make_speedup_row(label, seconds, rusket_seconds, min_speedup, note))

    yield from measure_large_results(bench, index)
    if not bench.quick:
        large_index = get_large_index(bench)
        for name, (query, _) in REGION_QUERIES.items():
            seconds, peer_seconds = (
                bench.time_call(lambda index=index, query=query: query(index), 31)[0]
                for index in (large_index, index)
            )
            yield make_slowdown_row(
                f"{name} on {large_index.info.rules:,} rules",
                seconds,
                peer_seconds,
                2,
                "the usual index",
            )

    seconds, _ = bench.time_process("query", "q2", 0.0004, 0.6, "--db", index.path, runs=21)
    baseline_seconds, _ = bench.time_process(
        index.path, program=[sys.executable, "-c", BASELINE_SCRIPT], runs=21
    )
    yield make_slowdown_row(
        "Whole `query q2` process",
        seconds,
        baseline_seconds,
        1.5,
        "importing duckdb and click, opening",
    )


def measure_large_results(bench, index):
    """Yield rows for fetching and writing large results, against plain DuckDB."""
    floors, target = (
        (index.info.min_support, index.info.min_confidence),
        bench.work_directory / "bulk",
    )
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{index.path}' AS shared (READ_ONLY); USE shared")
        sql_seconds, _ = bench.time_call(
            lambda: connection.sql("FROM q1(0.0004, 0.6)").to_arrow_table(), 9
        )
        python_seconds, _ = bench.time_call(lambda: index.rules(0.0004, 0.6), 9)
        yield make_slowdown_row("That Q1 in plain SQL", sql_seconds, python_seconds, 2.5, "Python")
        connection.execute("CREATE TEMP TABLE ready AS FROM rules ORDER BY lift DESC")
        for extension, copy_options in {"csv": "", "parquet": "(COMPRESSION zstd)"}.items():
            path = target.with_suffix(f".{extension}")
            arguments = "query", "q1", *floors, "--db", index.path, "-o", path
            seconds, _ = bench.time_process(*arguments, setup=partial(_delete_and_sync, path))
            peer_seconds = _time_copy(
                bench, connection, f"COPY ready TO '{path}' {copy_options}", [path]
            )
            label = f"`-o FILE.{extension}`, {index.info.rules:,} sorted rules"
            yield make_slowdown_row(
                label, seconds, peer_seconds, 1.5, "DuckDB's COPY from a ready table"
            )
        yield measure_export(bench, index, connection)


def measure_export(bench, index, connection):
    """Return a row for `export`, against COPY from materialized tables."""
    directory = bench.work_directory / "exported"
    directory.mkdir(exist_ok=True)
    paths = [directory / f"{name}.parquet" for name in PUBLIC_TABLES]
    seconds, _ = bench.time_process(
        "export", directory, "--db", index.path, setup=partial(_delete_and_sync, *paths)
    )
    for name in PUBLIC_TABLES:
        connection.execute(f"CREATE OR REPLACE TEMP TABLE ready_{name} AS FROM {name} ORDER BY 1")
    statements = (f"COPY ready_{path.stem} TO '{path}' (COMPRESSION zstd);" for path in paths)
    peer_seconds = _time_copy(bench, connection, "".join(statements), paths)
    return make_slowdown_row("`export` of all five tables", seconds, peer_seconds, 1.5, "the same")


def _delete_and_sync(*paths):
    """Delete `paths` and flush the disk, so that no run waits for an earlier run's writes."""
    for path in paths:
        path.unlink(missing_ok=True)
    os.sync()


def _time_copy(bench, connection, statement, paths):
    """Return the median seconds of the COPY `statement`, which writes `paths`."""
    copy = partial(connection.execute, statement)
    return bench.time_call(copy, 3, warm_up=False, setup=partial(_delete_and_sync, *paths))[0]
