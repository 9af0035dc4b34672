"""Read the input once, count its items, and cache it on the executors as encoded batches."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark import StorageLevel
from pyspark.sql import DataFrame

from paras_db.errors import DataError
from paras_db.messages import join_messages
from paras_db.mining.ranked_baskets import RankedBatch
from paras_db.model.basket_stats import BasketStats, compute_basket_stats
from paras_db.model.dataset import BasketBatch
from paras_db.readers.context import MessageLog
from paras_db.runtime.arrays import Int64s, compute_offsets, to_arrow, to_numpy
from paras_db.runtime.spill import pack_arrays, unpack_arrays
from paras_db.spark.batches import iter_values, make_batch
from paras_db.spark.inputs import SparkInput
from paras_db.spark.partition_readers import PartitionReader, partition_baskets
from paras_db.spark.stage_runner import (
    FAILURE_COLUMN,
    collect_table,
    get_task_context,
    make_stage_schema,
    run_stage,
)

_CACHE_SCHEMA = make_stage_schema(
    {"batch": pa.binary(), "item": pa.string(), "count": pa.int64(), "summary": pa.binary()}
)
"""A row has a packed batch, or an item and its count in one batch, or a `_PartitionSummary`."""


@dataclass(frozen=True)
class _PartitionSummary:
    partition_id: int
    notes: MessageLog
    stats: BasketStats


class SparkBasketCache:
    """Baskets that stay on the executors until `close`. Only their totals reach the driver.

    Attributes:
        stats: The statistics of all baskets, after `load_baskets`.
        names: The distinct item names, after `load_baskets`.
        item_counts: For each of `names`, the number of baskets that contain it.
    """

    def __init__(self, source: SparkInput) -> None:
        self._source_names = source.source_names
        rows, read_partition = partition_baskets(source)
        encoded_rows = run_stage(rows, partial(_encode_partition, read_partition), _CACHE_SCHEMA)
        self._rows = encoded_rows.persist(StorageLevel.MEMORY_AND_DISK)
        self.stats = BasketStats()
        self.names = pa.nulls(0, pa.string())
        self.item_counts: Int64s = np.zeros(0, np.int64)

    def close(self) -> None:
        self._rows.unpersist()

    def load_baskets(self) -> list[str]:
        """Read the input into the cache, set the attributes, and return the notes on the input."""
        totals = collect_table(self._rows.groupBy("item", "summary", FAILURE_COLUMN).sum("count"))
        item_totals = totals.filter(totals["item"].is_valid())
        self.names = item_totals["item"].combine_chunks()
        self.item_counts = to_numpy(item_totals["sum(count)"])
        notes = MessageLog()
        summaries: Iterator[_PartitionSummary] = map(pickle.loads, iter_values([totals], "summary"))
        for summary in sorted(summaries, key=lambda summary: summary.partition_id):
            notes.merge_log(summary.notes)
            self.stats.merge_stats(summary.stats)
        if not self.stats.basket_count:
            raise DataError(
                "There are no baskets in {source_names}.",
                hint=join_messages(["Check that it is the right input.", *notes.messages]),
                code="no_baskets",
                source_names=", ".join(self._source_names),
            )
        return [*self.stats.describe_baskets(self.names, self.item_counts), *notes.messages]

    def select_batches(self) -> DataFrame:
        """Return the rows for `iter_ranked_batches` and `iter_basket_batches`.

        They include failures, since Spark reads the input again if it loses a cached partition.
        """
        return self._rows.select("batch", FAILURE_COLUMN).dropna(how="all")


def encode_batch(batch: BasketBatch) -> tuple[BasketStats, list[pa.RecordBatch]]:
    """Return the statistics of `batch`, and its rows in the cache."""
    item_counts, stats = compute_basket_stats(batch)
    names = batch.names.cast(pa.string())
    basket_sizes = _cast_to_smallest_type(np.diff(batch.offsets))
    packed = pack_arrays([basket_sizes, _cast_to_smallest_type(batch.items), names, item_counts])
    return stats, [
        make_batch(_CACHE_SCHEMA, batch=[packed]),
        make_batch(_CACHE_SCHEMA, item=names, count=to_arrow(item_counts)),
    ]


def iter_ranked_batches(
    cached_rows: Iterable[pa.RecordBatch], frequent_names: pa.Array
) -> Iterator[RankedBatch]:
    """Unpack the batches of a partition. An item's rank is its index in `frequent_names`."""
    for packed in iter_values(cached_rows, "batch"):
        basket_sizes, items, names, item_counts = unpack_arrays(packed)
        ranks = to_numpy(pc.index_in(names, value_set=frequent_names).fill_null(-1))
        yield RankedBatch(compute_offsets(basket_sizes), items.astype(np.int32), ranks, item_counts)


def iter_basket_batches(cached_rows: Iterable[pa.RecordBatch]) -> Iterator[BasketBatch]:
    """Unpack the batches of a partition, with all their items."""
    for packed in iter_values(cached_rows, "batch"):
        basket_sizes, items, names, _ = unpack_arrays(packed)
        yield BasketBatch(
            offsets=compute_offsets(basket_sizes), items=items.astype(np.int32), names=names
        )


def make_input_changed_error() -> DataError:
    """Return the error for counts that differ from those of the first pass."""
    return DataError(
        "The input changed when Spark read part of it again.",
        hint="Save it as Parquet, and ingest that.",
        code="spark_input_changed",
    )


def _encode_partition(
    read_partition: PartitionReader, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield the cache rows of each batch of baskets, then the summary of the partition."""
    summary = _PartitionSummary(get_task_context().partitionId(), MessageLog(), BasketStats())
    for batch in read_partition(batches, summary.notes):
        stats, rows = encode_batch(batch)
        summary.stats.merge_stats(stats)
        yield from rows
    yield make_batch(_CACHE_SCHEMA, summary=[pickle.dumps(summary)])


def _cast_to_smallest_type(values: NDArray[Any]) -> NDArray[Any]:
    """Cast non-negative integers to the narrowest type that holds them."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))
