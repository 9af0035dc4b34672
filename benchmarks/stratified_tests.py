"""The cost of the test stage: a whole ingest process, against one that skips that stage."""

import sys
from functools import partial

from benchmarks.harness import make_slowdown_row, make_speedup_row
from benchmarks.reporting import RETAIL_OPTIONS

MAX_SLOWDOWN = 1.15
"""The target for an ingest without dates or segments."""

# The writer is imported inside `run`, because `main` must first set up faster imports.
INGEST_SCRIPT = """
import sys
from paras_db import cli

def run_with_mode(arguments, run=cli.run):
    from paras_db.storage import writer
    assert hasattr(writer, "store_sound_rules")
    if arguments[0] == "skip":
        writer.store_sound_rules = lambda *_: None
    return run(arguments[1:])

cli.run = run_with_mode
cli.main()
"""


def measure(bench):
    """Yield the rows of this section."""
    bench.time_ingest("tiny", "--min-support", 0.01, runs=1)  # So that no timed ingest compiles.
    for label, name, floors in [
        ("T10I4D100K", "T10I4D100K", None),
        ("T10I4D100K", "T10I4D100K", (0.0001, 0.1)),
        ("Dense rows with missing values (generated)", "dense rows with missing values", None),
        ("T10I4D100K resampled (generated)", "T10I4D100K resampled", (0.0003, 0.15)),
    ]:
        options = ("--min-support", floors[0], "--min-confidence", floors[1]) if floors else ()
        setting = f"at {floors[0]}, {floors[1]}" if floors else "with no floor given"
        seconds, skipped_seconds = time_both_ingests(bench, bench.get_path(name), *options)
        note = format_added_time(seconds, skipped_seconds)
        yield make_slowdown_row(f"{label} {setting}", seconds, skipped_seconds, MAX_SLOWDOWN, note)

    source = bench.data_directory / "online_retail.csv.xz"
    seconds, skipped_seconds = time_both_ingests(bench, source, *RETAIL_OPTIONS)
    note = format_added_time(seconds, skipped_seconds)
    label = "Online Retail with dates and a segment"
    yield make_speedup_row(label, seconds, skipped_seconds, note=note)


def time_both_ingests(bench, source, *options):
    """Return the median seconds of an ingest with the test stage, and of one without."""
    target = bench.work_directory / "ingested.duckdb"
    return [
        bench.time_process(
            *(mode, "ingest", source, "--db", target, *options),
            runs=7,
            program=[sys.executable, "-c", INGEST_SCRIPT],
            setup=partial(target.unlink, missing_ok=True),
        )[0]
        for mode in ("run", "skip")
    ]


def format_added_time(seconds, skipped_seconds):
    """Return a note such as "+12%"."""
    return f"{seconds / skipped_seconds - 1:+.0%}"
