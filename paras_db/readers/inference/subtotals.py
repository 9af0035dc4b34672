"""Find the rows of order lines that are sums of other rows, whatever their language."""

import re
from collections import Counter
from functools import partial

import numpy as np

from paras_db.readers.inference.sampled_column import SampledColumn
from paras_db.readers.sources.headers import has_digits, has_letters
from paras_db.runtime.arrays import Bools, Floats, Int64s

_NUMBER = re.compile("[0-9]+")
_MAX_TESTED_LABELS = 6
_MIN_ORDER_SHARE = 0.25
_MIN_MATCHING_SHARE = 0.9


def _mask_numbers(column: SampledColumn) -> SampledColumn:
    """Return `column` with `#` for each number, so that "Total 7" and "Total 12" are one label."""
    return SampledColumn(column.name, list(map(partial(_NUMBER.sub, "#"), column.cells)))


def find_subtotal_labels(
    columns: list[SampledColumn], id_column: SampledColumn, item: SampledColumn
) -> tuple[list[str], Bools]:
    """Return the labels in `item` whose rows are sums of the rows above them, and those rows."""
    labels = _mask_numbers(item)
    run_numbers = np.cumsum(np.diff(id_column.codes, prepend=id_column.codes[:1]) != 0)
    min_count = max(
        2, min(_MIN_ORDER_SHARE * (run_numbers.max(initial=0) + 1), 0.05 * len(item.cells))
    )
    is_run_start = np.diff(run_numbers, prepend=-1) > 0
    opens_order = is_run_start & ~np.append(is_run_start[1:], True) & id_column.is_filled
    is_subtotal = np.zeros(len(item.cells), np.bool_)
    subtotal_labels = []
    # A total may follow a subtotal and taxes, so labels are tested in order of appearance.
    frequent_codes = Counter(labels.codes.tolist()).most_common(_MAX_TESTED_LABELS)
    for code, count in sorted(frequent_codes):
        is_label = labels.codes == code
        if code < 1 or count < min_count or not has_letters(labels.values[code]):
            continue
        if (is_label[1:] & is_label[:-1]).any() or opens_order[is_label].mean() > 0.5:
            continue
        numeric = (
            c.numbers for c in columns if c not in (id_column, item) and c.numbers is not None
        )
        if any(_are_sums(values, is_label, ~is_subtotal, run_numbers) for values in numeric):
            subtotal_labels.append(labels.values[code])
            is_subtotal |= is_label
    return subtotal_labels, is_subtotal


def _are_sums(values: Floats, is_label: Bools, is_line: Bools, run_numbers: Int64s) -> bool:
    """Return whether each labeled value sums the lines since the previous one, or of its order."""
    rows = np.flatnonzero(is_label)
    cumulative_sums = np.append(
        0, np.cumsum(np.where(is_line & ~is_label, np.nan_to_num(values), 0))
    )
    order_starts = np.searchsorted(run_numbers, run_numbers[rows - 1])
    for starts in np.append(0, rows[:-1] + 1), order_starts:
        is_sum = np.isclose(values[rows], cumulative_sums[rows] - cumulative_sums[starts], 0, 0.011)
        # One line above a row, or equal sums such as 1 + 2 = 3 in line numbers, are no evidence.
        evidence = np.unique(values[rows[is_sum & (rows - starts > 1)]])
        if is_sum.mean() >= _MIN_MATCHING_SHARE and np.count_nonzero(evidence) >= 2:
            return True
    return False


class SummaryIdDetector:
    """Recognizes a label such as "Total" or "1001 Total" in a column whose ids are unlike it."""

    def __init__(self, id_column: SampledColumn, item: SampledColumn) -> None:
        ids = id_column.select_rows(item.is_filled)
        self._have_digits = ids.is_mostly(has_digits, 0.7)
        self._have_spaces = not ids.is_mostly(lambda value: " " not in value, 0.7)

    def is_label(self, text: str, previous_id: str = "") -> bool:
        """Return whether `text` is words, or a word beside the id of the row above it."""
        if not has_letters(text):
            return False
        rest = text.replace(previous_id, "") if previous_id else text
        if rest != text and not has_digits(rest) and sum(map(str.isalpha, rest)) > 1:
            return True
        return (self._have_digits and not has_digits(text)) or (
            " " in text and not self._have_spaces
        )
