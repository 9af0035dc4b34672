"""Choose how executors convert the rows of a partition to baskets.

The readers are sent to executors, so they must not refer to a `SparkInput` or its DataFrame.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeAlias

import pyarrow as pa
from pyspark.sql import DataFrame

from paras_db.model.dataset import BasketBatch
from paras_db.readers import ReadOptions
from paras_db.readers.context import MessageLog, ReadContext
from paras_db.readers.layouts.baskets import read_baskets
from paras_db.readers.layouts.filters import apply_basket_filters
from paras_db.spark.inputs import PartitionOpener, SparkInput
from paras_db.spark.orders import FRAGMENT_SCHEMA, group_fragments, read_fragments
from paras_db.spark.stage_runner import run_stage

PartitionReader: TypeAlias = Callable[[Iterable[pa.RecordBatch], MessageLog], Iterator[BasketBatch]]


def partition_baskets(source: SparkInput) -> tuple[DataFrame, PartitionReader]:
    """Return rows in which no basket spans partitions, and the reader for one partition."""
    if source.layout != "orders":
        return source.rows, partial(_read_basket_partition, source.open_partition, source.options)
    core_count = source.rows.sparkSession.sparkContext.defaultParallelism
    stage = partial(read_fragments, source.open_partition, source.options)
    fragments = run_stage(source.rows, stage, FRAGMENT_SCHEMA)
    rows = fragments.repartition(max(source.count_partitions(), core_count), "id")
    if len(source.file_names) > 1:
        rows = rows.sortWithinPartitions("source_index")
    return rows, partial(_read_order_partition, source.options, source.file_names)


def _read_basket_partition(
    open_partition: PartitionOpener,
    options: ReadOptions,
    batches: Iterable[pa.RecordBatch],
    notes: MessageLog,
) -> Iterator[BasketBatch]:
    context = ReadContext(options, notes=notes)
    parts = (part for _, part in open_partition(batches, context))
    for batch in read_baskets(parts, context):
        yield apply_basket_filters(batch, context)


def _read_order_partition(
    options: ReadOptions,
    file_names: list[str],
    batches: Iterable[pa.RecordBatch],
    notes: MessageLog,
) -> Iterator[BasketBatch]:
    context = ReadContext(options, notes=notes)
    for batch in group_fragments(batches, options, file_names, notes):
        yield apply_basket_filters(batch, context)
