"""The stages before and after the shuffle that brings the lines of each order together."""

import pickle
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from paras_db.model.dataset import BasketBatch
from paras_db.model.orders import OrderBatch, OrderLines
from paras_db.readers import ReadOptions
from paras_db.readers.context import MessageLog, ReadContext
from paras_db.readers.frames import Frame
from paras_db.readers.layouts.grouping import group_order_fragments
from paras_db.readers.layouts.order_frames import prepare_order_frames
from paras_db.readers.layouts.orders import convert_to_baskets, read_order_fragments
from paras_db.readers.sources.delimited import to_frame
from paras_db.readers.values import strings
from paras_db.runtime.arrays import compute_offsets, to_arrow, to_numpy
from paras_db.spark.batches import iter_chunks, iter_values, make_batch
from paras_db.spark.inputs import PartitionOpener
from paras_db.spark.stage_runner import make_stage_schema

FRAGMENT_SCHEMA = make_stage_schema(
    {
        "id": pa.string(),
        "source_index": pa.int32(),
        "item": pa.list_(pa.string()),
        "quantity": pa.list_(pa.float64()),
        "notes": pa.binary(),
    }
)
"""A row has some lines of one order and file, or the pickled `MessageLog` of a partition."""


def read_fragments(
    open_partition: PartitionOpener, options: ReadOptions, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield the valid order lines of a partition, then its notes.

    Ids become the strings that a local ingest compares, so Spark can partition by them.
    """
    context = ReadContext(options)
    source_indexes: list[int] = []

    def iter_frames() -> Iterator[Frame]:
        for source_index, part in open_partition(batches, context):
            source_indexes.append(source_index)
            yield to_frame(part, context)

    for fragments in read_order_fragments(prepare_order_frames(iter_frames(), context), context):
        offsets, lines = pa.array(fragments.offsets, pa.int32()), fragments.lines
        names = strings.select_by_code(fragments.names, lines.items)
        yield make_batch(
            FRAGMENT_SCHEMA,
            id=pa.array(fragments.ids),
            source_index=to_arrow(np.array(source_indexes, np.int32)[fragments.source_indexes]),
            item=pa.ListArray.from_arrays(offsets, names),
            quantity=pa.ListArray.from_arrays(offsets, to_arrow(lines.quantities)),
        )
    yield make_batch(FRAGMENT_SCHEMA, notes=[pickle.dumps(context.notes)])


def group_fragments(
    batches: Iterable[pa.RecordBatch],
    options: ReadOptions,
    file_names: list[str],
    notes: MessageLog,
) -> Iterator[BasketBatch]:
    """Return one basket for each id in `batches`, and add their notes to `notes`.

    The rows must be sorted by `source_index`, which is an index into `file_names`.
    """

    def iter_fragment_batches() -> Iterator[OrderBatch]:
        for chunk in iter_chunks(batches, lambda batch: batch.nbytes):
            for pickled_notes in iter_values(chunk, "notes"):
                notes.merge_log(pickle.loads(pickled_notes))
            rows = pa.concat_batches(chunk)
            rows = rows.filter(rows["id"].is_valid())
            items, names = strings.encode_strings(rows["item"].flatten())
            yield OrderBatch(
                compute_offsets(to_numpy(rows["item"].value_lengths())),
                OrderLines.from_items(items, quantities=to_numpy(rows["quantity"].flatten())),
                names,
                ids=rows["id"].cast(pa.string()),
                source_indexes=to_numpy(rows["source_index"]),
            )

    fragment_options = ReadOptions(
        id="id", item="item", quantity="quantity", on_conflict=options.on_conflict
    )
    context = ReadContext(fragment_options, notes=notes)
    grouped = group_order_fragments(iter_fragment_batches(), context, file_names)
    return (convert_to_baskets(orders, context) for orders in grouped)
