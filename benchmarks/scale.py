"""Large inputs and large indexes. All but chess are generated."""

import paras_db
from benchmarks.harness import Row, make_limit_row, make_speedup_row, publish_row
from benchmarks.peers import time_pyfim_itemsets


def measure(bench):
    """Yield the rows of this section."""
    for name in ("T10I4D5000K", "T10I4D100K resampled"):
        floors = "--min-support", 0.0003, "--min-confidence", 0.15
        seconds, peak_gb = bench.time_ingest(name, *floors, runs=5)
        peer_seconds, algorithm, peer_counts = time_pyfim_itemsets(
            bench, bench.read_baskets(name), 0.0003, 1
        )
        with paras_db.open(bench.work_directory / "ingested.duckdb") as index:
            assert peer_counts == sorted(index.itemsets(0.0003)["support_count"].to_pylist())
            note = f"pyfim {algorithm}, mining only; {index.info.rules:,} rules; {peak_gb:.1f} GB"
        label = f"{name} at 0.0003, 0.15"
        yield publish_row(make_speedup_row(label, seconds, peer_seconds, 3, note))
        yield make_limit_row("Its memory", peak_gb, 2, "GB")

    for name, support, confidence in [
        ("webdocs-shaped", 0.08, 0.3),
        ("chess", 0.7 if bench.quick else 0.6, 0.6),
    ]:
        floors = "--min-support", support, "--min-confidence", confidence
        seconds, peak_gb = bench.time_ingest(name, *floors, runs=1)
        with paras_db.open(bench.work_directory / "ingested.duckdb") as index:
            note = f"{index.info.rules:,} rules, {index.path.stat().st_size / 1e6:,.0f} MB"
        label = f"{name} at {support}, {confidence}"
        yield publish_row(Row(label, seconds, note=f"{note}; {peak_gb:.1f} GB"))
        yield make_limit_row("Its memory", peak_gb, 4, "GB")
