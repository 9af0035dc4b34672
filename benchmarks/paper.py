"""The evaluation in section 7 of the PARAS paper, at its Table 1 floors and Table 2 settings.

Its figures are charts. Each row here has a `chart` of (figure, panel, series, x).
"""

import random
import time
from collections import defaultdict
from itertools import pairwise

import paras_db
from benchmarks.adjacency_lattice import AdjacencyLattice, save_lattice
from benchmarks.harness import Row, make_speedup_row, publish_row
from benchmarks.mining import mine_itemsets
from benchmarks.peers import PYFIM_MINERS, check_pyfim_rule_count, time_pyfim_rules

# name: (floors, supports to sweep at confidence 0.6, fixed support, confidences to sweep at it)
DATASETS = {
    "T10I4D100K": ((0.0001, 0.1), [0.0004, 0.0006, 0.0008, 0.001], 0.0004, [0.2, 0.4, 0.6, 0.8]),
    "T10I4D5000K": ((0.0003, 0.15), [0.0005, 0.001, 0.0015, 0.002], 0.001, [0.2, 0.4, 0.6, 0.8]),
    "webdocs-shaped, 1/20": ((0.08, 0.3), [0.1, 0.15, 0.2, 0.25], 0.15, [0.45, 0.6, 0.75, 0.9]),
}


def make_chart_point(name, panel, series, x, value):
    """Return a row that is plotted in `panel` of the chart `name`."""
    return Row(f"{panel}: {series} at {x}", value, chart=(name, panel, series, x))


def measure(bench):
    """Yield the rows of this section."""
    for name, (floors, supports, fixed_support, confidences) in DATASETS.items():
        if bench.quick and name != "T10I4D100K":
            continue
        baskets, index = bench.read_baskets(name), bench.get_index(name, *floors)
        lattice_path = bench.work_directory / "lattice.npz"
        save_lattice(mine_itemsets(baskets, floors[0]), lattice_path)
        lattice = AdjacencyLattice(lattice_path)
        yield from _measure_stages(bench, name, floors)
        sweeps = [("support", support, (support, 0.6)) for support in supports]
        sweeps += [
            ("confidence", confidence, (fixed_support, confidence)) for confidence in confidences
        ]
        settings = {setting for _, _, setting in sweeps}
        durations = {
            setting: _time_setting(bench, index, lattice, baskets, setting) for setting in settings
        }
        for axis, x, setting in sweeps:
            for series, seconds in durations[setting].items():
                yield make_chart_point("sweeps", f"{name} by {axis}", series, x, seconds)
        pairs = [
            (by_series["paras-db, non-redundant"], min(by_series["Eclat"], by_series["FP-growth"]))
            for by_series in durations.values()
        ]
        worst = min(pairs, key=lambda pair: pair[1] / pair[0])
        min_speedup = 1000 if name == "T10I4D5000K" else None
        yield publish_row(
            make_speedup_row(f"{name}, our worst setting", *worst, min_speedup, "pyfim")
        )
        setting = supports[0], 0.6
        lattice_rows = _compare_with_lattice(
            bench, name, index.path, lattice_path, setting, durations[setting]
        )
        yield from map(publish_row, lattice_rows)
        if name == "T10I4D100K":
            yield from _measure_successive_queries(bench, index, lattice, baskets)
            yield from _measure_index_sizes(bench, name)


def _compare_with_lattice(bench, name, index_path, lattice_path, setting, warm_durations):
    """Yield rows against the adjacency lattice, with both already open and from their files."""

    def open_and_query():
        with paras_db.open(index_path) as index:
            return index.rules(*setting, non_redundant=True)

    seconds, rules = bench.time_call(open_and_query)
    peer_seconds, _ = bench.time_call(
        lambda: AdjacencyLattice(lattice_path).find_non_redundant_rules(*setting)
    )
    note = f"adjacency lattice; {len(rules):,} rules"
    warm_seconds = warm_durations["paras-db, non-redundant"], warm_durations["adjacency lattice"]
    yield make_speedup_row(
        f"{name} at {setting[0]}, {setting[1]}, once open", *warm_seconds, note=note
    )
    yield make_speedup_row("The same, from the file", seconds, peer_seconds, note=note)


def _measure_stages(bench, name, floors):
    """Return chart points for the seconds of each stage of one ingest."""
    total_seconds, stage_starts = defaultdict[str, float](float), []
    paras_db.ingest(
        bench.get_path(name),
        bench.work_directory / "ingested.duckdb",
        min_support=floors[0],
        min_confidence=floors[1],
        force=True,
        progress=lambda stage, _: stage_starts.append((stage, time.perf_counter())),
    ).close()
    stage_starts.append((None, time.perf_counter()))
    for (stage, start), (_, end) in pairwise(stage_starts):
        total_seconds[stage] += end - start
    return (
        make_chart_point("preparing", "Seconds by stage", stage, name, seconds)
        for stage, seconds in total_seconds.items()
    )


def _time_setting(bench, index, lattice, baskets, setting):
    """Return the seconds of each series at `setting`, after checking that the results agree."""
    durations = {}
    for algorithm in PYFIM_MINERS:
        durations[algorithm], rules = time_pyfim_rules(bench, algorithm, baskets, *setting)
        check_pyfim_rule_count(index, *setting, rules)
    durations["adjacency lattice"], expected = bench.time_call(
        lambda: lattice.find_non_redundant_rules(*setting)
    )
    durations["paras-db, all rules"], _ = bench.time_call(lambda: index.rules(*setting), 5)
    durations["paras-db, non-redundant"], rules = bench.time_call(
        lambda: index.rules(*setting, non_redundant=True)
    )
    actual = rules.select(expected.column_names)
    assert sorted(map(str, expected.to_pylist())) == sorted(map(str, actual.to_pylist()))
    return durations


def _measure_successive_queries(bench, index, lattice, baskets):
    """Yield chart points for the cumulative seconds of queries at random settings."""
    rng, total_seconds = random.Random(1), defaultdict[str, float](float)
    for number in range(1, 11 if bench.quick else 51):
        setting = rng.uniform(0.0004, 0.002), rng.uniform(0.1, 0.9)
        for algorithm in PYFIM_MINERS:
            total_seconds[algorithm] += time_pyfim_rules(bench, algorithm, baskets, *setting)[0]
        for series, query in [
            (
                "adjacency lattice",
                lambda setting=setting: lattice.find_non_redundant_rules(*setting),
            ),
            (
                "paras-db, non-redundant",
                lambda setting=setting: index.rules(*setting, non_redundant=True),
            ),
        ]:
            total_seconds[series] += bench.time_call(query, 1, warm_up=False)[0]
        if number in (2, 10, 20, 50):
            for series, seconds in total_seconds.items():
                yield make_chart_point(
                    "preparing", "Seconds for successive queries", series, number, seconds
                )


def _measure_index_sizes(bench, name):
    """Yield chart points for the counts of rules, itemsets and regions at each support floor."""
    for support in (0.0001, 0.0002, 0.0005, 0.001, 0.002):
        info = bench.get_index(name, support, 0.1).info
        for series in ("rules", "itemsets", "regions"):
            yield make_chart_point(
                "preparing", "Rows by support floor", series, support, getattr(info, series)
            )
