"""Bring the fragments of each order together. DuckDB sorts them, on disk if necessary."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from paras_db.errors import LimitError
from paras_db.model.orders import NO_DATE, OrderBatch, OrderLines
from paras_db.readers import limits
from paras_db.readers.context import ReadContext, trim_error_message
from paras_db.readers.duckdb_connection import connect_reader_database, load_input
from paras_db.readers.frames import peek_first
from paras_db.readers.layouts.basket_attributes import KEY_SEPARATOR
from paras_db.readers.layouts.line_variants import split_variant_keys
from paras_db.readers.layouts.order_conflicts import make_conflict_error, resolve_conflicts
from paras_db.readers.layouts.order_merging import merge_order_parts, to_microseconds
from paras_db.readers.values import strings
from paras_db.runtime.arrays import Bools, Int32s, Int64s, compute_offsets, to_arrow, to_numpy
from paras_db.sql.loader import load_statement

INTERNAL_KEY_SEPARATOR = "\0"
"""No cell of a text file contains this, so distinct compound ids never join to the same text."""
REPEATED_ORDERS_TOPIC = "repeated_orders"
"""The topic of the note that counts the orders which a later file repeated."""
_MIN_BYTES_PER_THREAD = 256 << 20


def group_order_fragments(
    batches: Iterator[OrderBatch],
    context: ReadContext,
    source_names: Sequence[str],
    line_fields: Sequence[str] = (),
) -> Iterator[OrderBatch]:
    """Yield one order for each id in `batches`, in order of first appearance.

    Args:
        batches: Fragments in the order of their `source_indexes`. Their `names` are variant keys.
        context: Its options say whether lines have quantities and amounts, and how to resolve
            an order that is in two sources.
        source_names: The name of each source, which is read only after the last batch.
        line_fields: The fields of the item attributes in the variant keys.
    """
    import duckdb

    first_batches, batches = peek_first(batch for batch in batches if len(batch))
    if not first_batches:
        return
    codec = _FragmentCodec(first_batches[0], context)
    try:
        with connect_reader_database(*_allocate_sort_resources(context)) as connection:
            load_input(connection, codec.encode_batches(batches))
            names, variant_table = split_variant_keys(codec.variant_keys, line_fields)
            relation = connection.sql(load_statement("group_order_fragments"))
            sorted_batches: Any = relation.to_arrow_reader(codec.choose_batch_size())
            for rows in _align_batches_to_orders(sorted_batches):
                fragments = codec.decode_rows(rows, names, variant_table)
                is_last_fragment = strings.to_numpy_mask(rows["is_last_fragment"])
                yield _merge_fragments(fragments, is_last_fragment, source_names, context)
    except (duckdb.Error, OSError) as error:
        raise LimitError(
            "Cannot group the order lines ({reason}); "
            "set TMPDIR to a directory with free space, or raise {option.memory_limit}.",
            code="order_grouping_failed",
            reason=trim_error_message(error),
        ) from None


def _allocate_sort_resources(context: ReadContext) -> tuple[int, int | None]:
    """Return DuckDB's threads and memory limit. The reader and the miner get half of the memory."""
    if not context.memory_limit:
        return context.threads, None
    memory_limit = max(context.memory_limit // 2, _MIN_BYTES_PER_THREAD)
    return min(context.threads, memory_limit // _MIN_BYTES_PER_THREAD), memory_limit


class _FragmentCodec:
    """Converts fragments to rows for DuckDB and back, with one dictionary of variant keys."""

    def __init__(self, first_batch: OrderBatch, context: ReadContext) -> None:
        options, attributes = context.options, first_batch.attributes
        self.variant_keys = strings.to_strings([])
        self._attribute_names = [] if attributes is None else attributes.column_names
        self._has_dates = options.is_set("date")
        self._number_fields = []
        if options.is_set("quantity"):
            self._number_fields.append("quantities")
        if options.get_values("price", "amount"):
            self._number_fields.append("amounts")
        self._fragment_count = 0
        self._line_count = 0

    def encode_batches(self, batches: Iterator[OrderBatch]) -> Iterator[pa.Table]:
        """Yield the rows of the table `input` of the statement `group_order_fragments`."""
        for first_batch in batches:
            # Each merge hashes the whole dictionary, so buffer batches until they amortize that.
            buffered = [first_batch]
            while 2 * sum(len(batch.names) for batch in buffered) < len(self.variant_keys):
                next_batch = next(batches, None)
                if next_batch is None:
                    break
                buffered.append(next_batch)
            known_keys = np.zeros(0, np.int32), self.variant_keys
            new_keys = [(batch.lines.items, batch.names) for batch in buffered]
            codes, self.variant_keys = strings.merge_dictionaries([known_keys, *new_keys])
            yield pa.concat_tables(map(self._build_table, buffered, codes[1:]))

    def choose_batch_size(self) -> int:
        """Return the number of encoded fragments that have about `limits.BATCH_CELLS` lines."""
        cell_count = self._fragment_count + self._line_count
        return 1 + limits.BATCH_CELLS * self._fragment_count // cell_count

    def decode_rows(
        self, rows: pa.RecordBatch, names: pa.Array, variant_table: pa.Table
    ) -> OrderBatch:
        """Return the fragments in `rows`, with the result of `split_variant_keys`."""
        offsets, variants = _unpack_lists(rows["variants"], np.int32)
        items = variants
        if variant_table.num_columns > 1:
            items = strings.map_codes(variants, to_numpy(variant_table.column(0)))
        numbers = {name: _unpack_lists(rows[name], np.float64)[1] for name in self._number_fields}
        lines = OrderLines.from_items(items, variants=variants, **numbers)
        columns = [rows[f"attribute_{index}"] for index in range(len(self._attribute_names))]
        if self._has_dates and lines.is_return.any():
            line_dates = np.repeat(to_microseconds(columns[0]), np.diff(offsets))
            lines = replace(lines, return_dates=np.where(lines.is_return, line_dates, NO_DATE))
        return OrderBatch(
            offsets,
            lines,
            names,
            ids=pc.replace_substring(rows["id"], INTERNAL_KEY_SEPARATOR, KEY_SEPARATOR),
            attributes=pa.Table.from_arrays(columns, self._attribute_names) if columns else None,
            variant_table=variant_table,
            source_indexes=to_numpy(rows["source_index"]),
        )

    def _build_table(self, batch: OrderBatch, variants: Int32s) -> pa.Table:
        assert batch.source_indexes is not None
        columns = {
            "fragment_index": to_arrow(self._fragment_count + np.arange(len(batch))),
            "id": batch.ids,
            "source_index": to_arrow(batch.source_indexes),
            "variants": _pack_lists(batch.offsets, variants),
        }
        for name in self._number_fields:
            columns[name] = _pack_lists(batch.offsets, getattr(batch.lines, name))
        if batch.attributes is not None:
            for index, column in enumerate(batch.attributes.columns):
                columns[f"attribute_{index}"] = column
        self._fragment_count += len(batch)
        self._line_count += len(variants)
        return pa.Table.from_arrays(list(columns.values()), list(columns))


def _pack_lists(offsets: Int64s, values: NDArray[Any]) -> pa.Array:
    """Return each list of `values` as bytes, which DuckDB sorts much faster than lists."""
    data = np.ascontiguousarray(values)
    buffers = [None, pa.py_buffer(offsets * values.itemsize), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def _unpack_lists(packed: pa.Array, dtype: type) -> tuple[Int64s, NDArray[Any]]:
    """Return the offsets and values that `_pack_lists` packed. `packed` must not be a slice."""
    byte_offsets = compute_offsets(to_numpy(pc.binary_length(packed)))
    values: NDArray[Any] = np.frombuffer(packed.buffers()[2][: byte_offsets[-1]], dtype).copy()
    return byte_offsets // values.itemsize, values


def _align_batches_to_orders(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Re-batch sorted fragments so that no order spans two batches."""
    incomplete: list[pa.RecordBatch] = []
    for batch in batches:
        end = np.flatnonzero(strings.to_numpy_mask(batch["is_last_fragment"])).max(initial=-1) + 1
        if end:
            yield pa.concat_batches([*incomplete, batch[:end]])
            incomplete = []
        incomplete.append(batch[end:])


def _merge_fragments(
    fragments: OrderBatch,
    is_last_fragment: Bools,
    source_names: Sequence[str],
    context: ReadContext,
) -> OrderBatch:
    """Merge the fragments of each order and source into a version, and then those versions."""
    sources = fragments.source_indexes
    assert sources is not None
    is_version_end = is_last_fragment | np.append(sources[:-1] != sources[1:], True)
    versions = merge_order_parts(fragments, np.flatnonzero(np.append(True, is_version_end)))
    version_offsets = np.flatnonzero(np.append(True, is_last_fragment[is_version_end]))
    if len(version_offsets) == len(versions.offsets):
        return versions
    version_names = np.array(source_names, object)[sources[is_version_end]]
    return _resolve_versions(versions, version_offsets, version_names, context)


def _resolve_versions(
    versions: OrderBatch, version_offsets: Int64s, source_names: NDArray[Any], context: ReadContext
) -> OrderBatch:
    """Return each order after applying its versions in turn. `source_names` is by version."""
    first_versions, version_counts = version_offsets[:-1], np.diff(version_offsets)
    order_indexes = np.arange(len(first_versions))
    current = versions.take_orders(first_versions)
    finished = current.take_orders(order_indexes[:0])
    finished_indexes = []
    for step in range(1, version_counts.max()):
        has_next = version_counts[order_indexes] > step
        finished = finished.append_orders(current.take_orders(np.flatnonzero(~has_next)))
        finished_indexes.append(order_indexes[~has_next])
        order_indexes = order_indexes[has_next]
        next_versions = first_versions[order_indexes] + step
        resolution = resolve_conflicts(
            current.take_orders(np.flatnonzero(has_next)),
            versions.take_orders(next_versions),
            context.options.on_conflict,
            is_one_input=True,
        )
        if resolution.is_unresolved.any():
            assert versions.ids is not None
            version = int(next_versions[resolution.is_unresolved.argmax()])
            order_id = versions.ids[version].as_py()
            raise make_conflict_error(order_id, source_names[version - 1], source_names[version])
        context.notes.add_count(
            "Skipped {count} that an earlier file had.",
            int((~resolution.is_changed).sum()),
            "order",
            topic=REPEATED_ORDERS_TOPIC,
        )
        context.notes.add_count(
            "Updated {count} from a later file.", int(resolution.is_changed.sum()), "order"
        )
        current = resolution.orders
    original_order = np.argsort(np.concatenate([*finished_indexes, order_indexes]))
    return finished.append_orders(current).take_orders(original_order)
