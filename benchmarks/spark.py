"""Time an ingest on Spark against MLlib's FPGrowth, in one session and on one cached DataFrame."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
from pyspark.ml.fpm import FPGrowth
from pyspark.sql import DataFrame, SparkSession

import paras_db
from benchmarks.harness import Row

SUPPORT = 0.001
MIN_SPEEDUP = 10
SPARK_CONFIG = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "8g",
    "spark.log.level": "OFF",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


def measure(bench):
    """Yield the time and shuffle rows. Quick mode uses a twentieth of the baskets and no target."""
    quest_file, quick = bench.get_path("T10I4D1000K"), bench.quick
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder.master("local[*]").config(map=dict(SPARK_CONFIG))
    with builder.getOrCreate() as spark, tempfile.TemporaryDirectory() as directory:
        core_count, path = spark.sparkContext.defaultParallelism, Path(directory) / "quest.duckdb"
        lines = spark.read.text(str(quest_file))
        lists = lines.selectExpr("array_distinct(split(trim(value), ' ')) AS items")
        frame = lists.repartition(core_count).cache()
        basket_count = frame.count()

        def mine_with_paras_db(source: DataFrame, support: float) -> pa.Table:
            with paras_db.ingest(source, path, min_support=support, force=True) as index:
                return index.sql("SELECT items, support_count FROM itemsets")

        def mine_with_mllib(source: DataFrame, support: float) -> pa.Table:
            return FPGrowth(minSupport=support).fit(source).freqItemsets.toArrow()

        for mine in (mine_with_paras_db, mine_with_mllib):
            mine(frame.sample(fraction=5000 / basket_count, seed=1), 0.01)
        counts, seconds, shuffle_bytes = _measure_job(
            spark, "ours", lambda: mine_with_paras_db(frame, SUPPORT)
        )
        peer_counts, peer_seconds, peer_bytes = _measure_job(
            spark, "MLlib", lambda: mine_with_mllib(frame, SUPPORT)
        )
    if counts != peer_counts:
        raise AssertionError("The itemset counts differ from MLlib's.")
    label = f"{basket_count:,} generated Quest baskets at {SUPPORT}"
    yield Row(
        f"Spark: {label}",
        seconds,
        peer=peer_seconds,
        target=None if quick else f"{MIN_SPEEDUP}x faster than MLlib",
        is_met=None if quick else peer_seconds >= MIN_SPEEDUP * seconds,
        note=f"MLlib on {core_count} cores, mining only; {len(counts):,} itemsets",
        is_published=True,
    )
    yield Row(
        f"Spark shuffle: {label}",
        shuffle_bytes / 1e6,
        unit="MB",
        peer=peer_bytes / 1e6,
        note=f"{shuffle_bytes / basket_count:.1f} bytes a basket, as written by Spark.",
    )


def _measure_job(
    spark: SparkSession, name: str, mine: Callable[[], pa.Table]
) -> tuple[dict[frozenset[str], int], float, int]:
    """Return the itemset counts, the seconds and the shuffled bytes of `mine`."""
    context = spark.sparkContext
    context.setJobGroup(name, name)
    start_time = time.perf_counter()
    table = mine()
    seconds = time.perf_counter() - start_time
    # PySpark has no public API for stage metrics when the web UI is off.
    java_context = context._jsc.sc()
    java_context.listenerBus().waitUntilEmpty()
    tracker = context.statusTracker()
    jobs = filter(None, map(tracker.getJobInfo, tracker.getJobIdsForGroup(name)))
    stages = {stage for job in jobs for stage in job.stageIds}
    shuffle_bytes = sum(
        java_context.statusStore().lastStageAttempt(stage).shuffleWriteBytes() for stage in stages
    )
    itemsets = map(frozenset, table[0].to_pylist())
    return dict(zip(itemsets, table[1].to_pylist(), strict=True)), seconds, shuffle_bytes
