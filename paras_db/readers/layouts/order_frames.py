"""Prepare frames of order lines for `read_orders`: check, fill down, and remove summary rows."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from paras_db.errors import DataError
from paras_db.readers.context import MessageLog, ReadContext
from paras_db.readers.frames import Frame, SourceBatch, peek_first, sample_columns
from paras_db.readers.inference.order_checks import OrderSample
from paras_db.readers.layouts.fill_down import fill_down_batches
from paras_db.readers.layouts.recurring_keys import KeyProbe
from paras_db.readers.layouts.summary_rows import SummaryRowFilter
from paras_db.readers.sources.delimited import to_frame
from paras_db.readers.sources.files import InputPart
from paras_db.readers.sources.headers import SampleRows

_PartOpener: TypeAlias = Callable[[], InputPart | None]


def prepare_order_frames(
    frames: Iterable[Frame], context: ReadContext, reopen_part: _PartOpener | None = None
) -> Iterator[Frame]:
    """Yield `frames` with scans that yield only order lines.

    The first frame with rows is checked against the options, and stands for the others.
    `reopen_part` returns it anew, for the columns that were not scanned, if ids recur in it.
    """
    scanner = _OrderScanner(context, reopen_part)
    for frame in frames:
        yield replace(frame, scan_columns=partial(scanner.scan_columns, frame))


class _OrderScanner:
    def __init__(self, context: ReadContext, reopen_part: _PartOpener | None) -> None:
        self._context = context
        self._reopen_part = reopen_part
        self._sample: OrderSample | None = None

    def scan_columns(self, frame: Frame, columns: list[int]) -> Iterator[SourceBatch]:
        """Yield the batches of `columns`, which include those of the id and the item."""
        options = self._context.options
        rows = [] if self._sample or frame.has_costly_sample else frame.get_sample_rows()
        first_batches, batches = peek_first(
            batch for batch in self._fill_down(frame, columns) if len(batch[0][0])
        )
        if not first_batches:
            self._reopen_part = None
            return
        id_positions = self._find_positions(frame, columns, "id")
        probe = None
        if self._sample is None:
            if frame.has_costly_sample:
                rows = _widen_rows(sample_columns(first_batches[0][0]), frame, columns)
            self._sample = self._check_sample(OrderSample(frame, rows, self._context))
            # Only runs of lines or a date can show that a recurring id is another order.
            has_evidence = self._sample.has_runs or options.is_set("date")
            probe = KeyProbe(id_positions) if self._context.checks_keys and has_evidence else None
        summary_filter = SummaryRowFilter(
            id_position=id_positions[0],
            item_position=self._find_positions(frame, columns, "item")[0],
            numeric_positions=self._find_positions(frame, columns, "amount", "quantity", "price"),
            id_detector=self._sample.id_detector,
            subtotal_labels=self._sample.subtotal_labels,
            has_filled_ids=options.is_set("fill_down"),
            notes=self._context.notes,
        )
        row_count = 0
        for arrays, locate_row in summary_filter.filter_batches(batches):
            if probe:
                probe.add_batch(arrays)
            row_count += len(arrays[0])
            yield arrays, locate_row
        if probe and probe.has_recurring_keys and row_count > len(self._sample.key.groups.codes):
            self._check_recurring_keys(frame, columns, probe)

    def _check_sample(self, sample: OrderSample) -> OrderSample:
        sample.check_missing_ids()
        if self._context.checks_keys:
            sample.check_key()
        if not self._context.is_append:
            sample.check_amounts()
        if sample.subtotal_labels:
            self._context.inferred["subtotal_labels"] = sample.subtotal_labels
        return sample

    def _check_recurring_keys(self, frame: Frame, columns: list[int], probe: KeyProbe) -> None:
        """Check the key on all lines of the first orders."""
        assert self._sample
        rows = _widen_rows(probe.collect_rows(), frame, columns)
        sample = OrderSample(frame, rows, self._context)
        # In a shuffled file every id recurs, which is no reason to read it twice.
        if self._reopen_part and sample.has_recurring_runs() and (part := self._reopen_part()):
            all_columns = list(range(len(frame.header)))
            wide_probe = KeyProbe(self._find_positions(frame, all_columns, "id"))
            with suppress(DataError):  # An unused column need not be readable.
                reopened = to_frame(part, replace(self._context, notes=MessageLog()))
                rows = wide_probe.collect_rows(self._fill_down(reopened, all_columns))
                sample = OrderSample(frame, rows, self._context)
        sample.check_key()

    def _fill_down(self, frame: Frame, columns: list[int]) -> Iterator[SourceBatch]:
        filled_columns = set(
            map(frame.resolve_column, self._context.options.get_values("fill_down"))
        )
        positions = [index for index, column in enumerate(columns) if column in filled_columns]
        return fill_down_batches(frame.scan_columns(columns), positions)

    def _find_positions(self, frame: Frame, columns: list[int], *option_names: str) -> list[int]:
        """Return the position in `columns` of each column that the options name."""
        names = self._context.options.get_values(*option_names)
        return [columns.index(frame.resolve_column(name)) for name in names]


def _widen_rows(rows: SampleRows, frame: Frame, columns: list[int]) -> SampleRows:
    """Return `rows` of the scanned `columns`, with empty cells in the frame's other columns."""
    cell_maps = (dict(zip(columns, row, strict=True)) for row in rows)
    return [[cells.get(column, "") for column in range(len(frame.header))] for cells in cell_maps]
