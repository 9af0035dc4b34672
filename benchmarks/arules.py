"""Whole jobs from a file to a CSV of rules, against R's arules. Skipped without R and arules."""

import csv
import shutil
import subprocess

from benchmarks.harness import make_speedup_row, publish_row

R_SCRIPT = """
suppressMessages(library(arules))
arguments <- commandArgs(trailingOnly = TRUE)
baskets <- read.transactions(arguments[1], sep = arguments[2])
limits <- list(support = as.numeric(arguments[3]), confidence = as.numeric(arguments[4]),
               minlen = 2, maxlen = 64, maxtime = 0)
appearance <- if (length(arguments) > 5) list(rhs = arguments[6], default = "lhs")
rules <- apriori(baskets, limits, appearance, list(verbose = FALSE))
write(sort(rules, by = "lift"), arguments[5], sep = ",", row.names = FALSE)
"""
# Confidences that few rules sit exactly on, as arules compares them in floating point.
JOBS = [
    ("groceries.csv", ",", 0.001, 0.5001, None),
    ("groceries.csv", ",", 0.001, 0.1001, "bottled beer"),
    ("T10I4D100K.dat", " ", 0.0001, 0.6001, None),
    ("T10I4D100K.dat", " ", 0.0001, 0.6001, "368"),
    ("retail.dat", " ", 0.0002, 0.5001, None),
]


def has_arules():
    """Return whether Rscript is installed and can load arules."""
    probe = ["Rscript", "-e", "library(arules)"]
    return shutil.which("Rscript") and not subprocess.run(probe, capture_output=True).returncode


def count_csv_rows(path):
    """Return the number of rows in a CSV file, without its header."""
    with path.open(newline="") as file:
        return sum(1 for _ in csv.reader(file)) - 1


def measure(bench):
    """Yield the rows of this section."""
    if not has_arules():
        return
    index_path, output_path, peer_output_path = (
        bench.work_directory / name for name in ("job.duckdb", "ours.csv", "theirs.csv")
    )
    script = bench.work_directory / "job.R"
    script.write_text(R_SCRIPT)
    for name, separator, support, confidence, target in JOBS:
        source = bench.data_directory / name
        targets = [target] if target else []
        script_arguments = source, separator, support, confidence, peer_output_path, *targets
        peer_seconds, _ = bench.time_process(*script_arguments, program=["Rscript", script])
        floors = "--min-support", support, "--min-confidence", confidence
        ingest_seconds, _ = bench.time_ingest(source, *floors, db=index_path)
        filters = "--max-consequent", 1, *(f"--consequent={item}" for item in targets)
        query_seconds, _ = bench.time_process(
            "query", "q1", support, confidence, *filters, "--db", index_path, "-o", output_path
        )
        assert count_csv_rows(output_path) == count_csv_rows(peer_output_path), (
            count_csv_rows(output_path),
            count_csv_rows(peer_output_path),
        )
        label = f"{source.stem} at {support}, {confidence}"
        if target:
            label += f", for {target}"
        rule_count = count_csv_rows(output_path)
        note = f"{rule_count:,} rules; the query takes {query_seconds:.2g} s"
        seconds = ingest_seconds + query_seconds
        yield publish_row(make_speedup_row(label, seconds, peer_seconds, note=note))
