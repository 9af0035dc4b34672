"""Resolve on the driver how a source is read, and how each executor opens its partition."""

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import col, input_file_name, lit
from pyspark.sql.types import ArrayType

from paras_db.errors import DataError, UsageError
from paras_db.model.dataset import ItemsetDataset
from paras_db.readers import ReadOptions, limits, read_dataset
from paras_db.readers.context import ReadContext
from paras_db.readers.frames import Frame, SourceBatch, attach_row_locators, sample_columns
from paras_db.readers.inference.layout import check_later_part, infer_layout
from paras_db.readers.layouts.baskets import read_baskets
from paras_db.readers.layouts.orders import read_orders
from paras_db.readers.options import ATTRIBUTE_OPTIONS
from paras_db.readers.sources import files
from paras_db.readers.sources.dispatch import open_source
from paras_db.readers.sources.files import InputPart
from paras_db.runtime.database_urls import is_url
from paras_db.runtime.redaction import redact_credentials
from paras_db.spark.batches import iter_chunks
from paras_db.spark.stage_runner import get_task_context

PartitionOpener: TypeAlias = Callable[
    [Iterable[pa.RecordBatch], ReadContext], Iterator[tuple[int, InputPart]]
]
"""Yields each part of a partition, after the index of the file that it is from."""

_PARTITION_BYTES = 128 << 20
_LOCAL_OPTIONS = (*ATTRIBUTE_OPTIONS, "fill_down")
"""The read options that Spark refuses. `fill_down` would depend on the partitioning."""
_FILE_COLUMN = "file_url"


@dataclass(frozen=True)
class SparkInput:
    """A source of baskets or order lines whose layout and options are resolved.

    Attributes:
        file_names: The name of each file, in the order in which `on_conflict` applies. A DataFrame
            has none.
        rows: The columns to read from a DataFrame, or one index for each file.
        open_partition: Runs on an executor, and opens a partition of `rows` for the readers.
        count_partitions: Returns how many partitions are needed for each to fit in memory. It may
            run a Spark job, so it is called only if a shuffle needs it.
    """

    layout: str
    source_names: list[str]
    file_names: list[str]
    options: ReadOptions
    rows: DataFrame
    open_partition: PartitionOpener
    count_partitions: Callable[[], int]


def open_dataframe_input(
    dataframe: DataFrame,
    source_names: list[str],
    options: ReadOptions,
    file_urls: Sequence[str] = (),
) -> SparkInput | ItemsetDataset:
    """Resolve the layout and the columns of `dataframe`. Itemsets are collected on the driver.

    `file_urls` are the files that `dataframe` reads, in order, if each is an input of its own.
    """
    options.reject_options(_LOCAL_OPTIONS, "Spark")
    options.reject_options(files.TEXT_OPTIONS, "a Spark DataFrame or Parquet")
    name, header = ", ".join(source_names), dataframe.columns
    # Spark cannot select a column by a name that is repeated, and parses a dot in one.
    aliases = [f"c{column}" for column in range(len(header))]
    aliased = dataframe.toDF(*aliases)
    scanned_columns: list[int] = []

    @cache
    def read_sample() -> list[list[str]]:
        sample = aliased.limit(limits.SAMPLE_ROWS).toArrow()
        return sample_columns([column.combine_chunks() for column in sample.columns])

    def record_columns(columns: list[int]) -> Iterator[SourceBatch]:
        scanned_columns.extend(columns)
        return iter(())

    empty_frame = Frame(name, header, read_sample, record_columns)
    options = _infer_from_schema(empty_frame, dataframe, options)
    context = ReadContext(options)
    layout = options.explicit_layout or infer_layout(empty_frame, context)[0]
    options.check_layout_options(layout)
    if layout == "itemsets":
        itemsets = read_dataset(dataframe.toArrow(), replace(options, layout=layout))
        assert isinstance(itemsets, ItemsetDataset)
        return replace(itemsets, sources=source_names)
    _check_layout(layout)
    # Reading a frame without rows validates the options, and records the columns that are needed.
    read_layout = read_orders if layout == "orders" else read_baskets
    list(read_layout([empty_frame], context))
    # If the driver needed a sample, all executors must decide by the same one.
    sample = read_sample() if read_sample.cache_info().currsize else []
    columns = [col(aliases[column]) for column in scanned_columns]
    file_paths = list(map(_get_url_path, file_urls)) if layout == "orders" else []
    file_column = input_file_name() if len(file_paths) > 1 else lit("")
    return SparkInput(
        layout=layout,
        source_names=source_names,
        file_names=list(map(posixpath.basename, file_paths)),
        options=options,
        rows=aliased.select(*columns, file_column.alias(_FILE_COLUMN)),
        open_partition=partial(_open_dataframe_partition, name, header, sample, file_paths),
        count_partitions=lambda: aliased.rdd.getNumPartitions(),
    )


def open_path_input(
    source: Any, session: SparkSession, options: ReadOptions
) -> SparkInput | ItemsetDataset:
    """Open files, which executors read with the local readers, or URLs of Parquet."""
    options.reject_options(_LOCAL_OPTIONS, "Spark")
    patterns = list(source) if isinstance(source, list | tuple) else [source]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise UsageError(
            "Spark reads paths or a Spark DataFrame.",
            hint="Pass one, or leave out {option.spark}.",
            code="spark_unsupported_source",
        )
    if not any(map(is_url, patterns)):
        return _open_file_input(patterns, session, options)
    if not all(map(is_url, patterns)):
        raise UsageError(
            "Spark reads URLs or files, but not both at once.",
            hint="Give one kind.",
            code="spark_mixed_sources",
        )
    urls = [urlsplit(redact_credentials(url)) for url in patterns]
    source_names = [Path(url.path).name or url.scheme for url in urls]
    dataframe = session.read.parquet(*patterns)
    file_urls = sorted(dataframe.inputFiles())
    if len(patterns) > 1:  # Spark does not keep the order of its arguments.
        reader = session.read.schema(dataframe.schema)
        file_urls = [
            url for pattern in patterns for url in sorted(reader.parquet(pattern).inputFiles())
        ]
    return open_dataframe_input(dataframe, source_names, options, file_urls)


def _get_url_path(url: str) -> str:
    """Return the host and the path of `url`, which Spark writes with either one slash or three."""
    parts = urlsplit(url)
    return f"{parts.netloc}{unquote(parts.path)}"


def _open_file_input(
    patterns: list[Any], session: SparkSession, options: ReadOptions
) -> SparkInput | ItemsetDataset:
    """Infer the layout from the first file, and divide the files among tasks."""
    matched_paths = [path for pattern in patterns for path in files.expand_wildcards(pattern)]
    paths = [file for path in matched_paths for file in files.list_input_files(path)]
    if not all(map(files.is_regular_file, paths)):
        raise UsageError(
            "Executors cannot read a pipe.",
            hint="Save it to a file, or leave out {option.spark}.",
            code="spark_pipe",
        )
    dataset = read_dataset(patterns, options)
    if isinstance(dataset, ItemsetDataset):
        return dataset
    _check_layout(dataset.layout)
    partition_count = 1 + sum(path.stat().st_size for path in paths) // _PARTITION_BYTES
    task_count = min(len(paths), max(partition_count, session.sparkContext.defaultParallelism))
    absolute_paths = [path.absolute() for path in paths]
    return SparkInput(
        layout=dataset.layout,
        source_names=dataset.sources,
        file_names=list(map(files.get_display_name, paths)),
        options=options,
        rows=session.range(len(paths), numPartitions=task_count),
        open_partition=partial(_open_file_partition, absolute_paths, dataset.layout),
        count_partitions=lambda: partition_count,
    )


def _infer_from_schema(frame: Frame, dataframe: DataFrame, options: ReadOptions) -> ReadOptions:
    """Set the baskets layout if the item column, or the only column, is an array.

    That avoids a sample, which may cost a full run of the user's query.
    """
    if options.explicit_layout not in (None, "baskets") or options.get_values("keep", "drop"):
        return options
    if options.item is None and len(frame.header) != 1:
        return options
    item = frame.get_label(0) if options.item is None else str(options.item)
    if isinstance(dataframe.schema[frame.resolve_column(item)].dataType, ArrayType):
        return replace(options, layout="baskets", item=item)
    return options


def _check_layout(layout: str) -> None:
    if layout not in ("baskets", "orders"):
        raise UsageError(
            "Spark does not take the {layout} layout.",
            hint="Turn each row into an array of items, or ingest without Spark.",
            code="spark_unsupported_layout",
            layout=layout,
        )


def _open_dataframe_partition(
    name: str,
    header: list[str],
    sample: list[list[str]],
    file_paths: list[str],
    batches: Iterable[pa.RecordBatch],
    context: ReadContext,
) -> Iterator[tuple[int, InputPart]]:
    """Yield a frame for each run of rows from one of `file_paths`, or one frame for all rows.

    `batches` has the columns that the reader will scan, and then `_FILE_COLUMN`.
    """
    partition_name = f"partition {get_task_context().partitionId()} of {name}"

    def make_frame(frame_batches: Iterable[pa.RecordBatch]) -> Frame:
        chunks = iter_chunks(frame_batches, lambda batch: batch.nbytes)
        arrays = (pa.concat_batches(chunk).columns[:-1] for chunk in chunks)
        return Frame(
            name, header, lambda: sample, lambda _: attach_row_locators(arrays, partition_name)
        )

    if len(file_paths) < 2:
        yield 0, make_frame(batches)
        return
    index_by_path = {path: index for index, path in enumerate(file_paths)}
    file_batches = (
        batch.filter(pc.equal(batch[_FILE_COLUMN], url))
        for batch in batches
        for url in batch[_FILE_COLUMN].unique()
    )
    for url, same_file in groupby(file_batches, lambda batch: batch[_FILE_COLUMN][0].as_py()):
        yield index_by_path[_get_url_path(url)], make_frame(same_file)


def _open_file_partition(
    paths: list[Path], layout: str, batches: Iterable[pa.RecordBatch], context: ReadContext
) -> Iterator[tuple[int, InputPart]]:
    """Open the files whose indices in `paths` are the rows of `batches`."""
    for batch in batches:
        for index in batch[0].to_pylist():
            if not paths[index].is_file():
                raise DataError(
                    "An executor has no file {path}.",
                    hint="Put it where all executors see it.",
                    code="spark_file_not_found",
                    path=paths[index],
                )
            for part in open_source(paths[index], context).parts:
                yield index, check_later_part(part, layout, context)
