"""CARMA on T10I4D100K at support 0.001, in CPU seconds, so that other load matters little."""

import gc
import time
import warnings
from functools import partial

import numpy as np

from benchmarks.harness import Row
from paras_db import Stream
from paras_db.model.thresholds import compute_min_count
from paras_db.readers import ReadOptions

DATASET = "T10I4D100K"
SUPPORT = 0.001
PASSES = 10
PUBLISHED_INTERVAL_WIDTH = 0.042


def measure(bench):
    """Yield the rows of this section."""
    baskets = bench.read_baskets(DATASET)
    build_stream(baskets[:5000], max_work=1).recount()  # Compiles, or loads the cache.
    build_stream(baskets).rules(limit=1)
    yield from compare_with_remining(bench, baskets)
    yield measure_first_certain_rules(bench.get_path(DATASET))
    yield from measure_bursts(baskets, bench.read_baskets("chess"))
    if not bench.quick:
        yield from measure_long_stream(bench)


def build_stream(baskets, support=SUPPORT, **settings):
    """Return a single-threaded stream that has counted `baskets`."""
    stream = Stream(support, threads=1, **settings)
    stream.add(baskets)
    return stream


def measure_cpu_time(function):
    """Return the CPU seconds and the result of `function`, with garbage collection off."""
    gc.disable()
    try:
        start_time = time.process_time()
        result = function()
        return time.process_time() - start_time, result
    finally:
        gc.enable()


def compare_with_remining(bench, baskets):
    """Yield rows for both phases against pyfim, and for interval widths, snapshots and saving."""
    import fim

    min_count, durations, peer_durations = compute_min_count(SUPPORT, len(baskets)), [], []
    for _ in range(1 if bench.quick else 7):
        seconds, stream = measure_cpu_time(partial(build_stream, baskets))
        durations.append(seconds)
        for miner in (fim.eclat, fim.fpgrowth):
            seconds, peer_itemsets = measure_cpu_time(partial(miner, baskets, supp=-min_count))
            peer_durations.append(seconds)
    ratio = min(durations) / min(peer_durations)
    note = "one mining by pyfim, from the same Python lists"
    yield Row(
        "Phase I",
        min(durations),
        "s",
        min(peer_durations),
        "at most 3 re-minings",
        ratio <= 3,
        note,
        is_published=True,
    )

    stored = stream.itemsets()
    widths = 100 * np.subtract(stored["count_high"], stored["count_low"]) / len(baskets)
    frequent = {frozenset(map(str, items)) for items, _ in peer_itemsets}
    is_frequent = [frozenset(items) in frequent for items in stored["items"].to_pylist()]
    peer_note = "The peer is Hidber's slides, whose generated data had 10,000 items and not 870."
    for kind, selected_widths, note in [
        ("stored", widths, f"{len(widths):,} itemsets, most of them recent and rare."),
        ("frequent", widths[is_frequent], f"It holds {sum(is_frequent):,} of {len(frequent):,}."),
    ]:
        label = f"Mean interval width, {kind} itemsets"
        yield Row(
            label,
            float(selected_widths.mean()),
            "% support",
            PUBLISHED_INTERVAL_WIDTH,
            note=f"{note} {peer_note}",
        )

    note = f"By lift, of {len(stream.rules()):,} possible rules at confidence 0.5."
    for label, filters in [("", {}), (" that hold an item", {"item": "368"})]:
        seconds, _ = measure_cpu_time(partial(stream.rules, limit=20, **filters))
        yield Row(f"Snapshot of the top 20 rules{label}", 1000 * seconds, "ms", note=note)

    state_path = bench.work_directory / "saved.stream"
    seconds, _ = measure_cpu_time(lambda: (stream.save(state_path), Stream.load(state_path)))
    note = f"{state_path.stat().st_size / 1e6:.0f} MB, with the baskets."
    yield Row("Save and load", seconds, note=note)
    seconds, _ = measure_cpu_time(stream.recount)
    assert stream._engine.was_recounted
    yield Row("Phase II", seconds, "s", min(peer_durations), note="the same", is_published=True)


def measure_first_certain_rules(path):
    """Return a row for the share of the run before a certain rule with count_low >= 10 appears."""
    start_time, first_result, stream = time.process_time(), None, Stream(SUPPORT, threads=1)
    for batch in stream._engine.read_batches(path, ReadOptions(), live=True):
        for _ in stream._engine.count_in_steps(batch, [1000]):
            if first_result is None and any(
                rule["certain"] and rule["count_low"] >= 10
                for rule in get_top_rules_by_support(stream).to_pylist()
            ):
                first_result = time.process_time() - start_time, stream.baskets
    assert first_result, "The stream produced no certain rule."
    seconds, basket_count = first_result
    percent_of_run = 100 * seconds / (time.process_time() - start_time)
    note = (
        f"Seen in ten baskets or more, after {basket_count:,} baskets and {seconds:.3f} s. "
        "Reading is timed; imports are not."
    )
    return Row(
        "First certain rules",
        percent_of_run,
        "% of run",
        None,
        "under 10",
        percent_of_run < 10,
        note,
    )


def get_top_rules_by_support(stream):
    with warnings.catch_warnings(action="ignore"):  # This early, some rules may be missing.
        return stream.rules("support", 20)


def measure_bursts(baskets, chess):
    """Yield rows for inputs that exceed the work limit and need recoveries."""
    first_half, second_half = baskets[: len(baskets) // 2], baskets[len(baskets) // 2 :]
    items_by_frequency = np.argsort(-np.bincount(np.concatenate(baskets)), kind="stable").tolist()
    cases = {
        "chess at 0.8": (chess, 0.8),
        "ten equal 30-item baskets inserted": (
            [*first_half, *[items_by_frequency[:30]] * 10, *second_half],
            SUPPORT,
        ),
        "a 1,000-item basket inserted": ([*first_half, list(range(1000)), *second_half], SUPPORT),
    }
    for name, (lists, support) in cases.items():
        seconds, is_complete = measure_cpu_time(
            lambda lists=lists, support=support: build_stream(lists, support).is_complete
        )
        label = f"Phase I with recoveries, {name}"
        yield Row(label, seconds, "s", None, "no rule missing", is_complete)


def measure_long_stream(bench):
    """Yield the time and peak memory of whole `stream` processes, including Phase II."""
    (short_seconds, short_memory), (seconds, memory) = (
        bench.time_process(
            "stream", *[bench.get_path(DATASET)] * pass_count, "--min-support", SUPPORT
        )
        for pass_count in (1, PASSES)
    )
    note = f"The command on the file {PASSES} times over, by the clock. The peer takes it once."
    yield Row(
        "A stream ten times as long",
        seconds,
        "s",
        short_seconds,
        f"at most {PASSES} times the peer",
        seconds <= PASSES * short_seconds,
        note,
    )
    yield Row(
        "Peak memory on a stream ten times as long",
        memory,
        "GB",
        short_memory,
        "at most 1.1 of the peer",
        memory <= 1.1 * short_memory,
        note,
    )
