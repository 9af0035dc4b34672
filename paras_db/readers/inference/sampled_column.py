"""A column of a sample: the kind of its values, and which other columns it determines."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import compress

import numpy as np
import pyarrow as pa

from paras_db.errors import DataError
from paras_db.readers.frames import Frame
from paras_db.readers.inference.column_names import has_word_prefix
from paras_db.readers.inference.row_groups import RowGroups
from paras_db.readers.sources.headers import MISSING_VALUE, SampleRows, has_letters
from paras_db.readers.values import date_text, numbers, strings
from paras_db.runtime.arrays import Bools, Floats, Int32s, to_numpy
from paras_db.runtime.sql_quoting import quote_identifier

_MAX_TESTED_VALUES = 60
_MIN_AGREEMENT = 0.9
_MICROSECONDS_PER_DAY = 86_400e6
_DATE = re.compile(
    r"(?:[^\W\d]+\W+|\d\d?:[\d:]+ )?(?:"
    r"(?:\d{4}|\d\d?)[-/.] ?(?:\d\d?|[A-Za-z]{3})[-/.] ?(?:\d{4}|\d\d?)(?:$|[ T,.:_])"
    r"|(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:$|[ T]\d\d?:)"
    r"|\d{4} ?[年년])"
)
_DATE_WITH_MONTH_NAME = re.compile(
    r"(?:[^\W\d]+\W+)?(?:\d\d?\w{0,2}\W+(?:[^\W\d]+\W+){1,3}|[^\W\d]+\W+\d\d?\w{0,2}\W+)(?:19|20)\d\d\b"
)
_TRAILING_TIME = "[ T][0-9]+:.*"
_NUMERIC_DATE = re.compile(r"(1[0-8]\d{8}(\d{3})?|4\d{4}(\.\d+)?)$")
_TIME = re.compile(rf"(?:1899-12-3[01] )?{date_text.TIME_OF_DAY}$")
_NUMBER = re.compile(r"\D{0,7}\d(?:[\d.,'\s\u2019]*\d)?(?:[eE][-+]\d+)?\D{0,7}$")
_FRACTION = re.compile(r"[.,]\d")


class SampledColumn:
    """A column of a frame's sample. Each property is computed when it is first used.

    Attributes:
        name: The value of an option that selects the column.
        cells: The text of each sampled row.
        is_filled_down: Whether these are the cells that the option `fill_down` gives.
        expression: The SQL that computes the column, if the input does not have it.
    """

    def __init__(
        self,
        name: str,
        cells: list[str],
        is_filled_down: bool = False,
        expression: str | None = None,
    ) -> None:
        self.name = name
        self.cells = cells
        self.is_filled_down = is_filled_down
        self.expression = expression

    def select_rows(self, mask: Bools) -> "SampledColumn":
        return SampledColumn(
            self.name, list(compress(self.cells, mask)), self.is_filled_down, self.expression
        )

    def fill_down(self) -> "SampledColumn":
        """Return the column as the option `fill_down` reads it."""
        rows = strings.find_last_filled_rows(self.codes)
        return SampledColumn(self.name, [self.cells[row] for row in rows], is_filled_down=True)

    def extract_days(self) -> "SampledColumn":
        """Return a column of these timestamps without their times of day."""
        day_by_value = {value: re.sub(_TRAILING_TIME, "", value) for value in ["", *self.values]}
        # Dollar quotes keep the printed command free of escaped apostrophes.
        expression = (
            f"regexp_replace({quote_identifier(self.name)}::VARCHAR, $${_TRAILING_TIME}$$, $$$$)"
        )
        cells = list(map(day_by_value.__getitem__, self.cells))
        return SampledColumn(f"{self.name}_day", cells, expression=expression)

    @cached_property
    def values(self) -> list[str]:
        """The distinct non-empty cells, in order of first appearance."""
        return list(filter(None, dict.fromkeys(self.cells)))

    @cached_property
    def codes(self) -> Int32s:
        """For each row, the index of its cell in `values`, or `strings.MISSING`."""
        code_by_value = {value: code for code, value in enumerate(self.values)}
        code_by_value[""] = strings.MISSING
        return np.fromiter(map(code_by_value.__getitem__, self.cells), np.int32, len(self.cells))

    @cached_property
    def is_filled(self) -> Bools:
        """Which rows have a value other than a placeholder such as NULL."""
        is_value = [len(value) > 7 or not MISSING_VALUE.fullmatch(value) for value in self.values]
        return np.array([*is_value, False])[self.codes]

    @cached_property
    def has_placeholders(self) -> bool:
        return bool((~self.is_filled & (self.codes != strings.MISSING)).any())

    @cached_property
    def groups(self) -> RowGroups:
        """The rows grouped by their value."""
        return RowGroups(np.where(self.is_filled, self.codes, strings.MISSING))

    @property
    def is_unique(self) -> bool:
        """Whether no cell is empty or repeated."""
        return len(self.values) == len(self.cells)

    @property
    def is_grouped(self) -> bool:
        """Whether values repeat, almost only in consecutive rows."""
        return self.groups.run_count <= 1.05 * len(self.values) and not self.is_unique

    @cached_property
    def is_first_line_only(self) -> bool:
        """Whether the first row has a value, and values are followed by blanks, not repeats."""
        is_filled = self.codes != strings.MISSING
        filled_count = int(is_filled.sum())
        if filled_count < 2 or not is_filled[0] or is_filled.all():
            return False
        repeat_count = int((is_filled[1:] & (np.diff(self.codes) == 0)).sum())
        return repeat_count <= 0.02 * filled_count

    @cached_property
    def is_words(self) -> bool:
        """Whether most values have more letters than digits, as names do and codes do not."""
        return self.is_mostly(
            lambda value: sum(map(str.isalpha, value)) > sum(map(str.isdigit, value))
        ) and not self.is_mostly(_is_random_code)

    @cached_property
    def is_time(self) -> bool:
        """Whether the values are times of day."""
        return self.is_mostly(_TIME.match)

    @cached_property
    def is_date(self) -> bool:
        """Whether the values are dates, with or without a time, in any language."""
        if self.is_time:
            return False
        if self.is_mostly(_DATE_WITH_MONTH_NAME.match, 0.9):
            return True
        # Unix times and Excel's day numbers look like ids, so the name has to break the tie.
        is_numeric_date = self.has_word_prefix("time|date") and self.is_mostly(_NUMERIC_DATE.match)
        return is_numeric_date or self.is_mostly(_DATE.match, 0.9)

    @cached_property
    def days(self) -> Floats | None:
        """Each row's date in days since 1970, or NaN. None unless all values are valid dates.

        Of the possible orders of day, month and year, this uses the one with the shortest range.
        """
        if not self.is_date:
            return None
        texts = strings.to_strings(self.values)
        with suppress(pa.ArrowInvalid):
            timestamps = to_numpy(texts.cast(pa.timestamp("us")).cast(pa.int64()))
            return self._to_rows(timestamps / _MICROSECONDS_PER_DAY)
        day_texts, times = date_text.split_time(texts)
        parsed = [
            date_text.parse_in_each_order(text.strip(), None) for text in day_texts.to_pylist()
        ]
        orders = [order for order in date_text.FIELD_ORDERS if all(order in day for day in parsed)]
        candidates = [np.array([day[order] for day in parsed]) + times for order in orders]
        return (
            self._to_rows(min(candidates, key=np.ptp) / _MICROSECONDS_PER_DAY) if orders else None
        )

    @cached_property
    def has_times(self) -> bool:
        """Whether the dates have times of day, other than one that all of them share."""
        if self.days is None:
            return self.is_date and self.is_mostly(lambda value: ":" in value)
        return len(np.unique(np.round(self.days[~np.isnan(self.days)] % 1, 6))) > 2

    @cached_property
    def numbers(self) -> Floats | None:
        """Each row's number, or NaN. None unless all values are numbers or amounts of money."""
        if self.is_date or not self.is_mostly(_NUMBER.match):
            return None
        try:
            values, is_invalid = numbers.parse_column(
                strings.to_strings(self.values), is_money=True
            )
        except DataError:  # Codes such as A1 and B2 have several prefixes.
            return None
        if (self._to_rows(is_invalid.astype(np.float64))[self.is_filled] > 0).any():
            return None
        # Letters beside an integer usually make a code, such as T1 or 250QX, and not a price.
        if self.is_mostly(has_letters) and not (self._has_fractions or _are_round(values)):
            has_currency_suffix = self.is_mostly(lambda value: not value[-1].isascii())
            return self._to_rows(values) if has_currency_suffix else None
        return self._to_rows(values)

    @cached_property
    def is_money(self) -> bool:
        """Whether the values are numbers with decimals, a currency or a round common divisor."""
        if self.numbers is None:
            return False
        has_currency = self.is_mostly(lambda value: re.search(r"[^-+\d.,]", value))
        # pandas writes ids as 17850.0 once one of them is missing.
        has_decimals = self._has_fractions and not self.is_mostly(
            re.compile(r"\d+\.0$").match, 0.99
        )
        return has_decimals or has_currency or _are_round(self.numbers)

    @property
    def is_measure(self) -> bool:
        """Whether the values are dates, times or money, none of which is an id or an item."""
        return self.is_date or self.is_time or self.is_money

    @cached_property
    def is_presence(self) -> bool:
        """Whether the values are flags, or counts of which many are zero."""
        zero_count = sum(cell in ("", "0", "0.0") for cell in self.cells)
        is_sparse_count = 3 * zero_count > len(self.cells) and not self.is_mostly(has_letters)
        return is_sparse_count or all(map(numbers.is_flag, self.values))

    def is_mostly(self, predicate: Callable[[str], object], min_share: float = 0.5) -> bool:
        """Return whether `predicate` holds for over `min_share` of some evenly spaced values."""
        values = self.values[:: 1 + len(self.values) // _MAX_TESTED_VALUES]
        return sum(bool(predicate(value)) for value in values) > min_share * len(values)

    def has_word_prefix(self, prefix_pattern: str) -> bool:
        return has_word_prefix(self.name, prefix_pattern)

    def measure_agreement(self, groups: RowGroups) -> float:
        """Return how far the rows of each of `groups` agree here: 0 by chance, 1 fully."""
        return groups.measure_agreement(self.groups)

    def is_determined_by(self, other: "SampledColumn") -> bool:
        """Return whether rows with the same value of `other` nearly always agree on this column."""
        return self.measure_agreement(other.groups) >= _MIN_AGREEMENT

    @cached_property
    def _has_fractions(self) -> bool:
        return any(map(_FRACTION.search, self.values))

    def _to_rows(self, distinct_values: Floats) -> Floats:
        """Expand a number for each of `values` to one for each row."""
        return np.append(distinct_values, np.nan)[self.codes]


def _is_random_code(value: str) -> bool:
    """Return whether `value` is one word in which letters and digits alternate, as in a hash."""
    return " " not in value and "@" not in value and len(re.findall(r"\d[A-Za-z]", value)) > 1


def _are_round(values: Floats) -> bool:
    """Return whether there are several `values`, and all are multiples of 10."""
    distinct_values = np.unique(values[np.isfinite(values)])
    return len(distinct_values) > 2 and not (distinct_values % 10).any()


def sample_frame_columns(
    frame: Frame, columns: Iterable[int], rows: SampleRows | None = None
) -> list[SampledColumn]:
    """Return each of `columns` of `rows`, which default to the sample of `frame`."""
    rows = frame.get_sample_rows() if rows is None else rows
    return [
        SampledColumn(frame.get_column_reference(column), [row[column] for row in rows])
        for column in columns
    ]


def has_shared_values(columns: list[SampledColumn]) -> bool:
    """Return whether the columns draw on one set of values, which most rows do not repeat."""
    seen_values = set(columns[0].values)
    for column in columns[1:]:
        if 2 * len(seen_values.intersection(column.values)) < len(column.values):
            return False
        seen_values.update(column.values)
    cell_rows = zip(*(column.cells for column in columns), strict=True)
    rows = [list(filter(None, row)) for row in cell_rows]
    return 2 * sum(len(set(row)) < len(row) for row in rows) < len(rows)
