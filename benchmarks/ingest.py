"""Whole `paras-db ingest` processes: start-up, reading, mining and writing."""

import os
import shutil
import sys
from functools import partial

import paras_db
from benchmarks.harness import Row, make_limit_row, make_slowdown_row, make_speedup_row, publish_row
from benchmarks.peers import time_mlxtend, time_rusket

IMPORTS = "import numba, pyarrow, duckdb"


def measure(bench):
    """Yield the rows of this section."""
    cache_directory = bench.work_directory / "kernels"
    clear_cache = partial(shutil.rmtree, cache_directory, ignore_errors=True)
    arguments = (
        "ingest",
        bench.get_path("tiny"),
        "--db",
        bench.work_directory / "ingested.duckdb",
        "--force",
    )
    cold_seconds, _ = bench.time_process(
        *arguments, env=os.environ | {"NUMBA_CACHE_DIR": str(cache_directory)}, setup=clear_cache
    )
    bench.time_ingest("tiny", runs=1)
    seconds, _ = bench.time_ingest("tiny", "--min-support", 0.01, runs=11)
    import_seconds, _ = bench.time_process(program=[sys.executable, "-c", IMPORTS], runs=11)
    yield make_slowdown_row("200 baskets (generated)", seconds, import_seconds, 2.5, f"`{IMPORTS}`")
    yield make_slowdown_row(
        "The first on a machine, which compiles",
        cold_seconds,
        import_seconds,
        14,
        "the same imports",
    )

    for name, support, confidence, min_speedup in [
        ("T10I4D100K", 0.0001, 0.6, 8),
        ("connect", 0.9, 0.9, 5.5),
    ]:
        peer_seconds = time_rusket(bench, name, support, confidence)
        floors = "--min-support", support, "--min-confidence", confidence
        seconds, _ = bench.time_ingest(name, *floors, runs=5)
        label = f"{name} at {support}, {confidence}"
        note = f"rusket; {bench.get_index(name, support, confidence).info.rules:,} rules"
        yield publish_row(make_speedup_row(label, seconds, peer_seconds, min_speedup, note))
    index = bench.get_index("T10I4D100K", 0.0001, 0.1)
    bytes_per_rule = index.path.stat().st_size / index.info.rules
    yield make_limit_row(
        "File size at 0.0001, 0.1",
        bytes_per_rule,
        12,
        "bytes a rule",
        f"{index.info.rules:,} rules",
    )
    seconds, _ = bench.time_ingest("T10I4D100K", "--min-support", 0.001, "--min-confidence", 0.6)
    peer_seconds = time_mlxtend(bench, 0.001)
    yield publish_row(
        make_speedup_row("T10I4D100K at 0.001, 0.6", seconds, peer_seconds, note="mlxtend")
    )

    for name in ("T10I4D100K", "chess", "clicks", "T10I4D5000K"):
        automatic_seconds, _ = bench.time_ingest(name)
        with paras_db.open(bench.work_directory / "ingested.duckdb") as index:
            explicit_seconds, _ = bench.time_ingest(name, "--min-support", index.info.min_support)
        yield make_slowdown_row(
            f"{name} with no floor given",
            automatic_seconds,
            explicit_seconds,
            3,
            "ourselves, given that floor",
        )

    yield from measure_limit_errors(bench)


def measure_limit_errors(bench):
    """Yield the time and memory until an ingest that exceeds a limit exits with an error."""
    wide_basket_path = bench.work_directory / "wide.dat"
    wide_basket_path.write_text(" ".join(map(str, range(900_000))))
    for name, source, support, confidence, *extra_options in [
        ("chess", bench.get_path("chess"), 0.1, 0),
        ("chess", bench.get_path("chess"), 0.1, 0.9),
        ("mushroom", bench.get_path("mushroom"), 0.01, 0),
        ("retail", bench.get_path("retail"), 0, 0.9),
        ("connect", bench.data_directory / "connect.dat.xz", 0.1, 0.99),
        (
            "connect, non-redundant",
            bench.data_directory / "connect.dat.xz",
            0.1,
            0.99,
            "--non-redundant",
        ),
        ("one basket of 900,000 items (generated)", wide_basket_path, 0, 0, "--max-length", 2),
    ]:
        if not source.exists():
            continue
        options = "--min-support", support, "--min-confidence", confidence, *extra_options
        target = bench.work_directory / "refused.duckdb"
        seconds, peak_gb = bench.time_process(
            "ingest", source, "--db", target, *options, runs=1, exit_code=1
        )
        label = f"Refusing {name} at {support}, {confidence}"
        yield Row(
            label,
            seconds,
            "s",
            None,
            "10 s and 2 GB",
            seconds <= 10 and peak_gb <= 2,
            f"{peak_gb:.2f} GB",
        )
