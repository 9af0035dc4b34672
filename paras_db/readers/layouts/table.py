"""The table layout: each row is a basket of `column=value` items."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial

from paras_db.errors import UsageError
from paras_db.messages import Message, Option
from paras_db.model.basket_filters import drop_unused_names
from paras_db.model.dataset import BasketBatch
from paras_db.readers.context import ReadContext, format_names, format_value
from paras_db.readers.exclusion import is_item_excluded
from paras_db.readers.frames import Frame, RowBatch
from paras_db.readers.layouts.basket_attributes import (
    TableBatch,
    attach_basket_attributes,
    convert_rows,
)
from paras_db.readers.layouts.bins import (
    BinSettings,
    ColumnBinner,
    Histogram,
    NumberParser,
    create_binners,
    format_item,
)
from paras_db.readers.layouts.column_names import match_column_names
from paras_db.readers.layouts.range_search import count_raw_rows, create_range_encoders
from paras_db.readers.layouts.ranges import RangeEncoder
from paras_db.readers.layouts.table_cache import TableCache, cache_batches
from paras_db.readers.values import numbers, strings, typed_numbers
from paras_db.readers.values.lists import convert_encoded_columns
from paras_db.runtime.formatting import format_count, format_percent

DEFAULT_BIN_COUNT = 4
_MIN_NOTED_EMPTY_SHARE = 0.1
_MAX_NOTED_COLUMNS = 8


def read_table(
    frames: Iterable[Frame], context: ReadContext, is_unbounded: bool, widen_bins: bool
) -> Iterator[BasketBatch]:
    """Yield a basket for each row, with the bins in `context.conventions`, or else new bins.

    `is_unbounded` means that the input may never end, so that no step can wait for all of it.
    """
    reader = _TableReader(context)
    batches = reader.encode_frames(frames)
    if context.conventions.bins is None:
        batches = reader.prepare_new_bins(batches, is_unbounded)
    elif reader.binners and widen_bins:
        batches = reader.widen_bins(batches)
        if not is_unbounded:
            batches = cache_batches(batches)  # So that a bin has one name in all batches.
    row_count, empty_counts = 0, Counter[str]()
    for batch in batches:
        for name, (codes, _) in batch.columns.items():
            empty_counts[name] += int((codes == strings.MISSING).sum())
        baskets = reader.convert_batch(batch)
        row_count += len(baskets)
        yield baskets
    _add_empty_cell_note(empty_counts, row_count, context)


class _TableReader:
    """The steps of reading a table, which share the bins and cut points of its columns."""

    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self._requested_bins = context.options.parse_bins()
        self._settings = BinSettings(self._requested_bins.get("", DEFAULT_BIN_COUNT))
        self.binners: dict[str, ColumnBinner] = {}
        self._range_encoders: dict[str, RangeEncoder] = {}
        for name, stored in (context.conventions.bins or {}).items():
            if "cuts" in stored:
                parser = NumberParser(name, stored["decimal_mark"], context, fixed_mark=None)
                encoder = RangeEncoder(name, stored["cuts"], stored["rejected_count"], parser)
                self._range_encoders[name] = encoder
            else:
                self.binners[name] = ColumnBinner(name, stored, context, fixed_mark=None)

    def encode_frames(self, frames: Iterable[Frame]) -> Iterator[TableBatch]:
        """Yield the rows of `frames` with each item column encoded."""
        context = self._context
        has_default_bins = context.conventions.bins is None and "" not in self._requested_bins
        needs_cuts = has_default_bins and bool(context.targets)
        convert = self._name_columns if needs_cuts else self._encode_rows
        row_batches = convert_rows(frames, self._select_columns, convert, context, by_name=True)
        batches = attach_basket_attributes(row_batches, context)
        return self._choose_cuts_and_encode(batches) if needs_cuts else batches

    def _select_columns(self, frame: Frame) -> list[int]:
        """Return the item columns, and resolve the column names in the option `bins`."""
        columns = frame.select_item_columns(self._context)
        for name in filter(None, self._requested_bins):
            column = frame.resolve_column(name)
            if column not in columns:
                raise UsageError(
                    "{option.bins} names a column that gives no items; leave it out there.",
                    code="bins_for_unused_column",
                    column=format_value(name),
                )
            self._settings.by_column[frame.get_label(column)] = self._requested_bins[name]
        return columns

    def _name_columns(self, rows: RowBatch) -> TableBatch:
        names = match_column_names(rows.names, self._context)
        columns = map(strings.decode_dictionary, rows.columns)
        return TableBatch({}, raw_columns=dict(zip(names, columns, strict=True)))

    def _encode_rows(self, rows: RowBatch) -> TableBatch:
        return self._encode_raw_columns(self._name_columns(rows))

    def _encode_raw_columns(self, batch: TableBatch) -> TableBatch:
        columns = {
            name: self._range_encoders[name].encode_column(column)
            if name in self._range_encoders
            else numbers.encode_with_tags(column, self._context.notes)
            for name, column in batch.raw_columns.items()
        }
        return replace(batch, columns=columns, raw_columns={})

    def _choose_cuts_and_encode(self, batches: Iterator[TableBatch]) -> Iterator[TableBatch]:
        """Choose the cut points from all raw `batches`, and then yield them encoded."""
        with closing(TableCache()) as cache:
            row_count = 0
            for batch in batches:
                cache.add_batch(batch)
                row_count += count_raw_rows(batch)
            encoders = create_range_encoders(cache, row_count, self._settings, self._context)
            self._range_encoders = encoders
            _add_cut_notes(list(encoders.values()), self._context)
            yield from self._context.map_tasks(self._encode_raw_columns, cache)

    def prepare_new_bins(
        self, batches: Iterator[TableBatch], is_unbounded: bool
    ) -> Iterator[TableBatch]:
        """Return `batches`, buffered until `binners` has been computed from all, if possible."""
        has_explicit_bins = any(self._requested_bins.values())
        if is_unbounded and has_explicit_bins:
            raise UsageError(
                "Bins need all of the input, which a pipe never gives; use {option.bins:0}.",
                code="bins_from_live_pipe",
            )
        if not (self._settings.default or has_explicit_bins):
            return batches
        if is_unbounded:
            self._context.notes.add_message(
                "Numeric columns are not binned, because the input is a pipe."
            )
            return batches
        return cache_batches(self._count_values_and_create_binners(batches))

    def _count_values_and_create_binners(
        self, batches: Iterator[TableBatch]
    ) -> Iterator[TableBatch]:
        """Yield `batches` unchanged, and set `binners` after the last."""
        histograms = defaultdict[str, Histogram](Histogram)
        for batch in batches:
            for name, column in batch.columns.items():
                if name not in self._range_encoders:
                    histograms[name].add_values(column, name in self._settings.by_column)
            yield batch
        self.binners = create_binners(histograms, self._settings, self._context)
        self._add_bin_notes(histograms)

    def _add_bin_notes(self, histograms: Mapping[str, Histogram]) -> None:
        notes = self._context.notes
        default_names = [name for name in self.binners if name not in self._settings.by_column]
        if default_names:
            bin_count = self._settings.default
            notes.add_message(
                f"Cut into at most {bin_count} quantile bins: {format_names(default_names)}."
            )
        for name, binner in self.binners.items():
            if name in self._settings.by_column:
                labels = format_names(binner.get_bins()["labels"])
                notes.add_message(f"Cut {format_value(name)} into {labels}.")
        mixed_names = [name for name, histogram in histograms.items() if histogram.is_mixed]
        if mixed_names:
            notes.add_message(
                f"Not binned, as numbers are mixed with text: {format_names(mixed_names)}."
            )

    def widen_bins(self, batches: Iterator[TableBatch]) -> Iterator[TableBatch]:
        """Yield `batches` unchanged, after extending the labels of the bins to their values."""
        patterns = self._context.options.get_values("exclude")
        is_excluded = partial(is_item_excluded, patterns=patterns)
        for batch in batches:
            for name, (_, texts) in batch.columns.items():
                if name in self.binners:
                    self.binners[name].widen_labels(texts, is_excluded)
            yield batch

    def convert_batch(self, batch: TableBatch) -> BasketBatch:
        """Return the baskets of `batch`, and record the bins that they were named with."""
        item_columns = []
        for name, (codes, texts) in batch.columns.items():
            if name in self._range_encoders:
                item_columns += self._range_encoders[name].list_item_columns(codes, texts)
                continue
            binner = self.binners.get(name)
            labels = binner.get_labels(texts) if binner else typed_numbers.remove_tags(texts)
            item_columns.append((codes, strings.join_strings([format_item(name, ""), labels])))
        bins = {name: binner.get_bins() for name, binner in self.binners.items()}
        cuts = {name: encoder.get_stored_cuts() for name, encoder in self._range_encoders.items()}
        self._context.inferred["bins"] = {**bins, **cuts}
        baskets = convert_encoded_columns(item_columns)
        if cuts:
            baskets = drop_unused_names(baskets)
        return replace(baskets, ids=batch.ids, attributes=batch.attributes)


def _add_cut_notes(encoders: list[RangeEncoder], context: ReadContext) -> None:
    descriptions = [
        f"{format_value(encoder.name)} at {' '.join(map(strings.format_number, encoder.cuts))}"
        for encoder in encoders
        if encoder.cuts
    ]
    if descriptions:
        text = "; ".join(descriptions[:_MAX_NOTED_COLUMNS])
        if len(descriptions) > _MAX_NOTED_COLUMNS:
            text += f"; and {format_count(len(descriptions) - _MAX_NOTED_COLUMNS, 'more column')}"
        context.notes.add_message(f"Cut where the target changes: {text}.")
    if uncut_names := [encoder.name for encoder in encoders if not encoder.cuts]:
        context.notes.add_message(
            Message(
                "No cut predicts the target, so these numbers give no items: {columns}. "
                "{suggestion} keeps one.",
                columns=format_names(uncut_names),
                suggestion=Option("bins", f"{uncut_names[0]}={DEFAULT_BIN_COUNT}"),
            )
        )


def _add_empty_cell_note(empty_counts: Counter[str], row_count: int, context: ReadContext) -> None:
    shares = [
        f"{format_value(name)} {format_percent(empty_count / row_count)}"
        for name, empty_count in empty_counts.most_common()
        if empty_count >= _MIN_NOTED_EMPTY_SHARE * row_count
    ]
    if not shares:
        return
    text = ", ".join(shares[:_MAX_NOTED_COLUMNS])
    if len(shares) > _MAX_NOTED_COLUMNS:
        text += f" and {len(shares) - _MAX_NOTED_COLUMNS:,} more"
    context.notes.add_message(f"Many cells are empty, and give no item: {text}.")
