"""Timing, data and result rows, shared by every benchmark."""

import gc
import lzma
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import paras_db
from benchmarks import generators

COMMAND = [sys.executable, "-m", "paras_db"]
# A child inherits its parent's peak memory, so a small intermediate process launches the command.
_LAUNCHER = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
seconds = time.perf_counter() - start_time
print(code, seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
GENERATED = {
    "T10I4D5000K": (generators.write_quest, 5_000_000),
    "T10I4D100K resampled": (generators.write_resampled, 5_000_000),
    "T10I4D1000K": (generators.write_quest, 1_000_000),
    "webdocs-shaped": (generators.write_webdocs, 1_700_000),
    "webdocs-shaped, 1/20": (generators.write_webdocs, 85_000),
    "clicks": (generators.write_clicks, 500_000),
    "dense rows": (generators.write_dense, 50_000),
    "dense rows with missing values": (generators.write_dense_with_missing_values, 50_000),
    "many items": (generators.write_many_items, 1_000_000),
    "tiny": (generators.write_quest, 200),
}


@dataclass
class Bench:
    """The directories, cached datasets and timers of one run."""

    data_directory: Path
    work_directory: Path
    quick: bool
    cache: dict = field(default_factory=dict)

    def get_path(self, name):
        """Return the path of a dataset, generating it if needed (a twentieth in quick mode)."""
        if name == "connect":  # It is distributed compressed.
            path = self.work_directory / "connect.dat"
            if not path.exists():
                compressed = (self.data_directory / "connect.dat.xz").read_bytes()
                path.write_bytes(lzma.decompress(compressed))
            return path
        if name not in GENERATED:
            return self.data_directory / f"{name}.dat"
        write, basket_count = GENERATED[name]
        if self.quick:
            basket_count = max(200, basket_count // 20)
        path = self.work_directory / f"{write.__name__.removeprefix('write_')}-{basket_count}.dat"
        if not path.exists():
            partial_path = path.with_suffix(".part")
            if write is generators.write_resampled:
                write(partial_path, basket_count, self.read_baskets("T10I4D100K"))
            else:
                write(partial_path, basket_count)
            partial_path.rename(path)
        return path

    def read_baskets(self, name):
        """Return a dataset as lists of integers. Equal items share one object, to save memory."""
        interned: dict[int, int] = {}
        with self.get_path(name).open() as file:
            return [
                [interned.setdefault(item, item) for item in map(int, line.split())]
                for line in file
            ]

    def get_cached(self, key, compute):
        """Return the result of `compute`, which is called once for each `key`."""
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]

    def get_index(self, name, support, confidence):
        """Return an open index of a dataset at these floors, ingesting it once."""
        source = self.get_path(name)
        path = self.work_directory / f"{source.stem}-{support}-{confidence}.duckdb"
        ingest = partial(
            paras_db.ingest,
            source,
            path,
            min_support=support,
            min_confidence=confidence,
            force=True,
        )
        return self.get_cached(path, ingest)

    def time_call(self, function, runs=15, warm_up=True, setup=lambda: None):
        """Return the median seconds of `function`, and its last result.

        `setup` is called untimed before each run. Garbage collection is off, as pyfim advises.
        """
        durations = []
        result = function() if warm_up else None
        for _ in range(min(runs, 1 + runs // 5) if self.quick else runs):
            del result
            setup()
            gc.disable()
            start_time = time.perf_counter()
            result = function()
            durations.append(time.perf_counter() - start_time)
            gc.enable()
        return statistics.median(durations), result

    def time_process(
        self, *arguments, runs=3, program=COMMAND, exit_code=0, env=None, setup=lambda: None
    ):
        """Return the median seconds and the peak gigabytes of `program` with `arguments`."""
        durations, peaks_gb = [], []
        command = [sys.executable, "-c", _LAUNCHER, *program, *map(str, arguments)]
        for _ in range(1 if self.quick else runs):
            setup()
            process = subprocess.run(command, capture_output=True, text=True, env=env)
            actual_exit_code, seconds, kilobytes = map(float, process.stdout.split())
            assert actual_exit_code == exit_code, process.stderr
            durations.append(seconds)
            peaks_gb.append(kilobytes * 1024 / 1e9)
        return statistics.median(durations), max(peaks_gb)

    def time_ingest(self, source, *options, db="ingested.duckdb", runs=3):
        """Time `paras-db ingest` of a dataset name or a path. `db` is deleted before each run."""
        if isinstance(source, str):
            source = self.get_path(source)
        target = self.work_directory / db
        delete_target = partial(target.unlink, missing_ok=True)
        return self.time_process(
            "ingest", source, "--db", target, *options, runs=runs, setup=delete_target
        )


@dataclass(frozen=True)
class Row:
    """One measurement.

    Attributes:
        label: What was measured.
        value: The result for paras-db, in `unit`.
        peer: The result that `value` is compared with, in `unit`.
        target: A description of the target. `is_met` says whether `value` meets it.
        column: For a table with one column per interface, the heading of this value.
        chart: For a point that is plotted instead, its (chart name, panel, series, x).
        is_published: Whether the manual shows the row, which it does without `target`.
    """

    label: str
    value: float | None
    unit: str = "s"
    peer: float | None = None
    target: str | None = None
    is_met: bool | None = None
    note: str = ""
    column: str | None = None
    chart: tuple | None = None
    is_published: bool = False


def publish_row(row):
    """Return `row`, marked for the manual: a comparison with a peer, or a figure of scale."""
    return replace(row, is_published=True)


def make_speedup_row(label, seconds, peer_seconds, min_speedup=None, note=""):
    """Return a row whose target, if any, is to be `min_speedup` times faster than the peer."""
    if not min_speedup:
        return Row(label, seconds, "s", peer_seconds, note=note)
    is_met = peer_seconds / seconds >= min_speedup
    return Row(label, seconds, "s", peer_seconds, f"{min_speedup:,}x faster", is_met, note)


def make_slowdown_row(label, seconds, peer_seconds, max_slowdown, note=""):
    """Return a row whose target is to take at most `max_slowdown` times the peer's time."""
    is_met = seconds / peer_seconds <= max_slowdown
    return Row(label, seconds, "s", peer_seconds, f"at most {max_slowdown}x slower", is_met, note)


def make_limit_row(label, value, limit, unit, note=""):
    """Return a row whose target is `value` <= `limit`."""
    return Row(label, value, unit, None, f"at most {limit} {unit}", value <= limit, note)
