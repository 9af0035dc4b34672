"""Tests for whether sampled rows contain something other than items: ids, padding or columns."""

import re
from collections import Counter
from itertools import pairwise

from paras_db.readers.sources.headers import SampleRows, has_digits
from paras_db.readers.values import numbers

MIN_RELIABLE_ROWS = 20
"""In a smaller sample, a pattern may occur by chance."""
_MAX_LEADING_KEYS = 3


def find_padding_value(rows: SampleRows) -> str | None:
    """Return a value such as NaN that only pads baskets to one width, if there is one."""
    if len(set(map(len, rows))) != 1:
        return None
    [(padding, padded_row_count)] = Counter(row[-1] for row in rows).most_common(1)
    if 2 * padded_row_count <= len(rows) or not any(row[-2:] == [padding] * 2 for row in rows):
        return None
    suffixes = [row[row.index(padding) :] for row in rows if padding in row[1:]]
    if len(suffixes) != padded_row_count or any(set(suffix) != {padding} for suffix in suffixes):
        return None
    # Items occur in several columns, while the values of a table stay in their own.
    column_item_pairs = {pair for row in rows for pair in enumerate(row) if pair[1] != padding}
    items = {item for _, item in column_item_pairs}
    if len(column_item_pairs) <= 1.2 * len(items) or all(map(numbers.is_flag, items)):
        return None
    return padding


def count_leading_keys(rows: SampleRows) -> int:
    """Return how many cells at the start of each row are ids, dates or sizes, and not items."""
    for column in range(_MAX_LEADING_KEYS):
        if not _has_leading_key([row[column:] for row in rows]):
            return column
    return _MAX_LEADING_KEYS


def _has_leading_key(rows: SampleRows) -> bool:
    """Return whether the first cell of each row is an id, a date or the row's size."""
    other_cells = [cell for row in rows for cell in row[1:] if cell]
    if len(rows) < 3 or not other_cells or not all(row and row[0] for row in rows):
        return False
    if all(row[0] == str(sum(map(bool, row[1:]))) for row in rows):
        return True
    first_cells = [row[0] for row in rows]
    is_disjoint = set(first_cells).isdisjoint(other_cells)
    all_have_digits = all(map(has_digits, first_cells))
    if is_disjoint and all_have_digits and 2 * sum(map(has_digits, other_cells)) < len(other_cells):
        return True
    is_increasing = all_have_digits and all(
        (len(previous), previous) < (len(cell), cell) for previous, cell in pairwise(first_cells)
    )
    items_recur = len(set(other_cells)) < 0.8 * len(other_cells)
    if len(rows) < 5:
        return is_increasing and is_disjoint and items_recur and min(map(len, rows)) > 1
    # In few baskets, or in sorted baskets of rare items, the first items may differ by chance.
    is_reliable = len(rows) >= MIN_RELIABLE_ROWS or all_have_digits
    is_unique = len(set(first_cells)) == len(rows)
    return is_increasing or (is_disjoint and items_recur and is_reliable and is_unique)


def has_trailing_key(rows: SampleRows) -> bool:
    """Return whether each row ends with its size, its number, or digits unlike any item's."""
    if len(rows) < 3 or min(map(len, rows)) < 2 or not all(has_digits(row[-1]) for row in rows):
        return False
    last_cells = [row[-1] for row in rows]
    if len(rows) >= MIN_RELIABLE_ROWS:
        sizes = [len(row) - 1 for row in rows]
        for sequence in sizes, range(len(rows)), range(1, len(rows) + 1):
            if last_cells == list(map(str, sequence)):
                return True
    other_cells = {cell for row in rows for cell in row[:-1]}
    return set(map(_to_character_classes, last_cells)).isdisjoint(
        map(_to_character_classes, other_cells)
    )


def _to_character_classes(cell: str) -> str:
    """Replace each run of letters with `a` and each run of digits with `9`."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell))


def are_tagged_records(rows: SampleRows) -> bool:
    """Return whether each row starts with a tag that determines its length, as in a log."""
    tags = {row[0] for row in rows}
    tags_are_disjoint = tags.isdisjoint(cell for row in rows for cell in row[1:])
    tags_determine_length = len({(row[0], len(row)) for row in rows}) == len(tags)
    lengths_vary = len(set(map(len, rows))) > 1
    is_reliable = len(set(map(tuple, rows))) >= len(tags) + MIN_RELIABLE_ROWS
    return tags_are_disjoint and tags_determine_length and lengths_vary and is_reliable


def are_table_rows(rows: SampleRows, separator: str = "") -> bool:
    """Return whether the rows have one width and keep values to their columns, unlike baskets."""
    if separator == " " and _is_dense_fimi_data(rows):
        return False
    [(width, row_count)] = Counter(map(len, rows)).most_common(1)
    if width > 1 and all(numbers.is_flag(cell) for row in rows for cell in row):
        return len(rows) > 1 and any(len(set(row)) < len(row) or "0" in row for row in rows)
    if width < 2 or row_count < 0.9 * len(rows) or len(rows) < 3:
        return False
    rows = [row for row in rows if len(row) == width]
    if sum(len(set(row)) < width for row in rows) > len(rows) / 2:
        return True  # Most rows repeat a value.
    first_cells = {row[0] for row in rows}
    if len(first_cells) == 1:
        return False
    if first_cells.isdisjoint(cell for row in rows for cell in row[1:]):
        return len(rows) >= 5 or count_leading_keys(rows) > 0
    last_cells = {row[-1] for row in rows}
    is_last_disjoint = last_cells.isdisjoint(cell for row in rows for cell in row[:-1])
    if len(rows) >= MIN_RELIABLE_ROWS and is_last_disjoint:
        return True
    # Order lines have one run of consecutive rows for each id.
    run_count = 1 + sum(previous[0] != row[0] for previous, row in pairwise(rows))
    is_grouped = run_count == len(first_cells) and 3 <= run_count < len(rows)
    return is_grouped and len(rows) >= 8 and all(map(has_digits, first_cells))


def _is_dense_fimi_data(rows: SampleRows) -> bool:
    """Return whether the rows resemble the FIMI benchmarks, tables with values coded as items."""
    has_few_last_values = len({row[-1] for row in rows}) < max(MIN_RELIABLE_ROWS, len(rows) // 2)
    return has_few_last_values and all(len(row) > 3 and len(set(row)) == len(row) for row in rows)
