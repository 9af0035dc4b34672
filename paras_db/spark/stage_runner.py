"""Run a Python function on each partition, and carry its errors to the driver as data.

Spark reports a failed task only as the text of a stack trace, which can quote the user's data. So
a task that raises a `ParasError` succeeds, with the pickled error in the column `FAILURE_COLUMN`.
Later stages pass such rows on, and `collect_table` raises the error with its type and fields.
Only this module writes that column, as the user's columns are renamed before the first stage.
"""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from paras_db.errors import ParasError
from paras_db.spark.batches import iter_values, make_batch

Stage: TypeAlias = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]
"""A function from the batches of one partition to its output batches."""

FAILURE_COLUMN = "failure"
_SPARK_TYPE_NAMES = {
    pa.list_(pa.float64()): "array<double>",
    pa.binary(): "binary",
    pa.string(): "string",
    pa.int32(): "int",
    pa.int64(): "bigint",
    pa.list_(pa.string()): "array<string>",
}


@dataclass(frozen=True, order=True)
class _Failure:
    """The error of one task. The smallest is the cause, as later stages had incomplete input."""

    stage_id: int
    partition_id: int
    error: ParasError = field(compare=False)


def make_stage_schema(columns: Mapping[str, pa.DataType]) -> pa.Schema:
    """Return the schema of a stage's output: `columns` and `FAILURE_COLUMN`."""
    return pa.schema({**columns, FAILURE_COLUMN: pa.binary()})


def run_stage(rows: DataFrame, stage: Stage, schema: pa.Schema) -> DataFrame:
    """Lazily apply `stage` to each partition of `rows`. `schema` is from `make_stage_schema`."""
    ddl = ", ".join(f"`{column.name}` {_SPARK_TYPE_NAMES[column.type]}" for column in schema)
    with warnings.catch_warnings():
        # No pandas object is involved, so its version is irrelevant.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        return rows.mapInArrow(partial(run_task, stage, schema), ddl)


def run_task(
    stage: Stage, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield the output of `stage` for a partition, then any failure of this or earlier tasks."""
    failures: list[bytes] = []
    data_batches = _separate_failures(batches, failures)
    own_failures = []
    try:
        yield from stage(data_batches)
    except ParasError as error:
        task = get_task_context()
        own_failures.append(pickle.dumps(_Failure(task.stageId(), task.partitionId(), error)))
    # The input that `stage` has left unread may hold earlier failures.
    for _ in data_batches:
        pass
    if failures or own_failures:
        yield make_batch(schema, **{FAILURE_COLUMN: failures or own_failures})


def collect_table(rows: DataFrame) -> pa.Table:
    """Return `rows`, which include `FAILURE_COLUMN`, or raise the first error of any task."""
    table = rows.toArrow()
    failures: list[_Failure] = list(map(pickle.loads, iter_values([table], FAILURE_COLUMN)))
    if failures:
        raise min(failures).error
    return table


def get_task_context() -> TaskContext:
    """Return the context of the running task. It exists only on an executor."""
    task = TaskContext.get()
    assert task is not None
    return task


def _separate_failures(
    batches: Iterable[pa.RecordBatch], failures: list[bytes]
) -> Iterator[pa.RecordBatch]:
    """Yield `batches` without their failure rows, whose values are appended to `failures`."""
    for batch in batches:
        has_column = FAILURE_COLUMN in batch.schema.names
        if has_column and batch[FAILURE_COLUMN].null_count < batch.num_rows:
            failures.extend(iter_values([batch], FAILURE_COLUMN))
            batch = batch.filter(batch[FAILURE_COLUMN].is_null())
        yield batch
