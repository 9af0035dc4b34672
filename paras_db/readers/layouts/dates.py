"""Convert a date column to timestamps. A time keeps its wall-clock value and loses its zone."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError
from paras_db.messages import Message
from paras_db.readers.ambiguity import LayoutCandidate, make_ambiguity_error
from paras_db.readers.context import ReadContext, format_value
from paras_db.readers.frames import RowBatch
from paras_db.readers.options import UNIX_TIME_FORMAT
from paras_db.readers.values import date_text, strings
from paras_db.readers.values.date_text import DASHED_SHORT_DATE, FIELD_ORDERS
from paras_db.runtime.arrays import Int64s, to_arrow, to_numpy

TimestampGetter: TypeAlias = Callable[[], pa.Array | None]
"""Returns the timestamps of one batch, or None while the order of their fields is ambiguous."""
_ErrorBuilder: TypeAlias = Callable[[int, Message, str], DataError]
"""Returns the error for the distinct text at an index, given the problem and the error's code."""

_DESCRIPTIONS = {
    "dmy": "the day comes first",
    "mdy": "the month comes first",
    "ymd": "the year comes first",
}
_MICROSECONDS_PER_DAY = 86_400_000_000
# Dates such as 25/03/24 are also valid with the year first. That order is rejected when it makes
# their range longer by this much, as it does for any week of day-first dates.
_MAX_EXTRA_RANGE = 5 * 365 * _MICROSECONDS_PER_DAY
_MAX_EXTRA_AGE = 10 * 365 * _MICROSECONDS_PER_DAY
_PLACEHOLDER_DAY_OR_TIME = r"^1899-12-3[01] ?|[ T](?:0?0:00(?::00(?:\.0+)?)?Z?|12:00(?::00)? AM)$"
"""The day that a workbook gives a time, and the midnight that many exports give a day."""
_USUALLY_DAY_FIRST = r"\d\d?\.\d\d?\.\d\d$|[A-Za-z]{3}\W\d\d$"


class DateParser:
    """Parses batches of dates, and infers the order of day, month and year from all of them."""

    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self._format = context.options.date_format
        format_order = date_text.get_field_order(self._format or "")
        self._has_format_order = format_order in FIELD_ORDERS
        self._orders = [format_order] if self._has_format_order else list(FIELD_ORDERS)
        # The first text whose meaning depends on the order, and the range of such dates.
        self._example, self._has_ambiguous_example = "", False
        self._ranges: dict[str, tuple[int, int]] = {}
        context.inferred["date_format"] = self._format

    def parse_columns(self, rows: RowBatch) -> TimestampGetter:
        """Parse the dates in each order that is still possible, and rule out the invalid orders.

        Several columns, such as a day and a time, are joined with spaces.
        """
        if len(rows.columns) > 1:
            rows = _join_date_columns(rows)
        [values] = rows.columns
        is_typed = pa.types.is_temporal(values.type)
        if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
            _check_year_range(values, rows.names[0])
        if pa.types.is_timestamp(values.type) and values.type.tz:
            values = _format_wall_clock(values)
        codes, texts = strings.encode_strings(values)

        def build_error(text_index: int, problem: Message, code: str) -> DataError:
            return rows.make_cell_error(0, int((codes == text_index).argmax()), problem, code)

        timestamps_by_order = self._parse_texts(texts, is_typed, build_error)

        def get_timestamps() -> pa.Array | None:
            first, *others = (timestamps_by_order[order] for order in self._orders)
            orders_agree = all(np.array_equal(first, other) for other in others)
            if self._needs_confirmation() or not orders_agree:
                return None
            return strings.select_by_code(to_arrow(first).cast(pa.timestamp("us")), codes)

        return get_timestamps

    def finish_input(self) -> None:
        """At the end of the input, read 25.03.24 and 25-Mar-24 with the year last.

        This does not apply if the dates lie closer together with the year first. If the ranges
        are equal, it does not apply to dates that would be much older, as 24.03.01 would.
        """
        if re.search(_USUALLY_DAY_FIRST, self._example) and "ymd" in self._orders:
            earliest = min(self._ranges[order][0] for order in self._orders)
            is_much_older = self._ranges["ymd"][0] - earliest > _MAX_EXTRA_AGE
            self._reject_year_first(min_extra_range=1 if is_much_older else 0)

    def build_ambiguity_error(self) -> DataError:
        """Return the error that offers a `date_format` for each order that is still possible."""
        candidates = []
        # The wrong order spreads consecutive days over months, so the shortest range is first.
        for order in sorted(self._orders, key=self._get_range_length):
            date_format = date_text.build_format(self._example, order)
            # A month name fixes the month's position, which leaves out one order.
            if date_text.get_field_order(date_format) == order:
                description = _DESCRIPTIONS[order]
                candidates.append(LayoutCandidate(description, {"date_format": date_format}))
        example = format_value(self._example)
        if self._orders == ["ymd"]:
            cause = Message(
                "Dates such as {example} are valid only with the year first", example=example
            )
        else:
            cause = Message(
                "{fields} could be swapped in every date, as in {example}",
                fields="Day, month and year" if "ymd" in self._orders else "Day and month",
                example=example,
            )
        return make_ambiguity_error(cause, [], candidates, self._context, code="ambiguous_date")

    def _get_range_length(self, order: str) -> int:
        earliest, latest = self._ranges.get(order, (0, 0))
        return latest - earliest

    def _needs_confirmation(self) -> bool:
        """Whether only a year-first order is left, which a typo such as 31/02/24 also causes."""
        is_inferred = self._orders == ["ymd"] and not self._has_format_order
        return is_inferred and not re.fullmatch(DASHED_SHORT_DATE, self._example)

    def _parse_texts(
        self, texts: pa.Array, is_typed: bool, build_error: _ErrorBuilder
    ) -> dict[str, Int64s]:
        """Return the microseconds since 1970 of `texts`, for each order that is still possible."""
        with suppress(pa.ArrowInvalid):
            if is_typed or "%Y-%d" not in (self._format or ""):
                timestamps = to_numpy(texts.cast(pa.timestamp("us")).cast(pa.int64()))
                return dict.fromkeys(FIELD_ORDERS, timestamps)
        day_texts, times = date_text.split_time(texts)
        days = day_texts.dictionary_encode()
        codes, parsed_days = to_numpy(days.indices), []
        for index, text in enumerate(map(str.strip, days.dictionary.to_pylist())):
            parsed = date_text.parse_in_each_order(text, self._format)
            orders = [order for order in self._orders if order in parsed]
            if not orders:
                self._check_compact_date(text)
                is_swapped = bool(parsed.keys() - {"ymd"})
                reason = "has day and month the other way round" if is_swapped else "is not a date"
                problem = Message(
                    "which {reason}; correct it, or give {option.date_format}",
                    reason=reason,
                )
                code = "inconsistent_date_order" if is_swapped else "invalid_date"
                raise build_error(int((codes == index).argmax()), problem, code)
            self._orders = orders
            if len(parsed) < len(FIELD_ORDERS) or len(set(parsed.values())) > 1:
                self._record_order_dependent(text, parsed)
            parsed_days.append(parsed)
        if not re.fullmatch(DASHED_SHORT_DATE, self._example):
            self._reject_year_first(_MAX_EXTRA_RANGE)
        self._store_format()
        return {
            order: np.array([parsed[order] for parsed in parsed_days], np.int64)[codes] + times
            for order in self._orders
        }

    def _check_compact_date(self, text: str) -> None:
        """Raise if `text` could be a Unix time or a date without separators."""
        formats = date_text.find_compact_formats(text) if self._format is None else []
        if not formats:
            return
        candidates = [
            LayoutCandidate(f"its format is {date_format}", {"date_format": date_format})
            for date_format in formats
        ]
        candidates.append(LayoutCandidate("it is a Unix time", {"date_format": UNIX_TIME_FORMAT}))
        cause = Message(
            "The date {example} could be a Unix time, or a day and a time in digits",
            example=format_value(text),
        )
        raise make_ambiguity_error(cause, [], candidates, self._context, code="ambiguous_date")

    def _record_order_dependent(self, text: str, parsed: dict[str, int]) -> None:
        """Update the example and each order's range with a text that depends on the order."""
        is_ambiguous = len({parsed[order] for order in self._orders}) > 1
        if not self._example or (is_ambiguous and not self._has_ambiguous_example):
            self._example, self._has_ambiguous_example = text, is_ambiguous
        for order in self._orders:
            earliest, latest = self._ranges.get(order, (parsed[order], parsed[order]))
            self._ranges[order] = min(earliest, parsed[order]), max(latest, parsed[order])

    def _reject_year_first(self, min_extra_range: int) -> None:
        """Drop the order ymd if it lengthens the dates' range by at least `min_extra_range`."""
        if "ymd" not in self._orders or len(self._orders) == 1 or not self._ranges:
            return
        lengths = {order: self._get_range_length(order) for order in self._orders}
        if lengths.pop("ymd") - min(lengths.values()) >= min_extra_range:
            self._orders.remove("ymd")
            self._store_format()

    def _store_format(self) -> None:
        """Record an inferred order, so that an append reads its dates in the same way."""
        inferred = self._context.inferred
        if len(self._orders) == 1 and not inferred["date_format"]:
            inferred["date_format"] = date_text.build_format(self._example, self._orders[0])


def _join_date_columns(rows: RowBatch) -> RowBatch:
    """Return one text column of the parts of each date. A time without a day is no date."""
    parts = []
    for values in rows.columns:
        if pa.types.is_timestamp(values.type) and values.type.tz:
            values = _format_wall_clock(values)
        texts = strings.to_normalized_strings(values).cast(pa.string())
        parts.append(pc.replace_substring_regex(texts, _PLACEHOLDER_DAY_OR_TIME, ""))
    joined = pc.utf8_trim_whitespace(strings.join_strings(parts, " "))
    joined = pc.replace_substring_regex(joined, f"^{date_text.TIME_OF_DAY}$", "")
    return RowBatch([" + ".join(rows.names)], [joined], rows.locate_row)


def _check_year_range(values: pa.Array, column_name: str) -> None:
    """Raise for typed dates outside the years 1 to 9999, which include DuckDB's 'infinity'."""
    try:
        pc.min_max(values).as_py()
    except OverflowError:
        raise DataError(
            "The column {column} has a date that is infinite, or outside the years 1 to 9999; "
            "correct it, or replace it with NULL in {option.sql}.",
            code="date_out_of_range",
            column=format_value(column_name),
        ) from None
    except ValueError:
        pass  # Nanoseconds have no Python type without pandas, and are always in range.


def _format_wall_clock(values: pa.Array) -> pa.Array:
    """Return timestamps with a zone as text in that zone, without the offset."""
    # Arrow 21's `local_timestamp` knows no zone such as +02:00.
    zoned = values.cast(pa.timestamp("us", values.type.tz), safe=False).dictionary_encode()
    texts = [str(timestamp.replace(tzinfo=None)) for timestamp in zoned.dictionary.to_pylist()]
    return strings.to_strings(texts).take(zoned.indices)
