"""The entry point: open a source on Spark, and cache it there while it is mined."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from paras_db.errors import UsageError
from paras_db.model.dataset import Dataset, ItemsetDataset
from paras_db.readers import ReadOptions
from paras_db.runtime.progress import ProgressCallback, ignore_progress
from paras_db.spark.basket_cache import SparkBasketCache
from paras_db.spark.inputs import open_dataframe_input, open_path_input
from paras_db.spark.miner import SparkMiner
from paras_db.spark.session import open_session, reject_spark_connect, translate_spark_errors
from paras_db.spark.stratified import compute_moments
from paras_db.stats.rule_tests import MomentFunction


@dataclass(kw_only=True)
class SparkDataset(Dataset):
    """Baskets that are cached on the executors, and can only be mined and counted by stratum."""

    miner: SparkMiner
    compute_moments: MomentFunction


@contextmanager
def read_on_spark(
    source: Any,
    master: object,
    options: ReadOptions,
    max_length: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[SparkDataset | ItemsetDataset]:
    """Yield `source` as a dataset. The cache, and a session started for it, end with the block.

    Args:
        source: A Spark DataFrame, or paths or URLs.
        master: A master URL or a SparkSession. A DataFrame needs neither.
        options: How to read `source`.
        max_length: The maximum number of items in an itemset.
        progress: Called at the start of each round of mining.
    """
    options.reject_options(("sql",), "Spark")
    with translate_spark_errors(), ExitStack() as stack:
        if isinstance(source, DataFrame):
            if master not in (None, source.sparkSession):
                raise UsageError(
                    "A Spark DataFrame is mined in its own session.",
                    hint="Leave out {option.spark}.",
                    code="spark_session_mismatch",
                )
            reject_spark_connect(source.sparkSession)
            opened = open_dataframe_input(source, ["Spark DataFrame"], options)
        else:
            reject_spark_connect(master)
            opened = open_path_input(source, stack.enter_context(open_session(master)), options)
        if isinstance(opened, ItemsetDataset):
            yield opened
            return
        cache = stack.enter_context(closing(SparkBasketCache(opened)))
        notes = cache.load_baskets()
        core_count = opened.rows.sparkSession.sparkContext.defaultParallelism
        yield SparkDataset(
            layout=opened.layout,
            sources=opened.source_names,
            notes=notes,
            miner=SparkMiner(cache, core_count, max_length, progress),
            compute_moments=partial(compute_moments, cache),
        )
