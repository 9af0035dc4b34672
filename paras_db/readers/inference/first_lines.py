"""Classify the first lines of a text file or sheet as titles, a header or baskets."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile, zip_longest
from typing import NamedTuple

from paras_db.readers.context import ReadContext
from paras_db.readers.frames import find_list_columns
from paras_db.readers.inference.column_names import has_word_prefix, is_key_name
from paras_db.readers.inference.heuristics import (
    MIN_RELIABLE_ROWS,
    are_table_rows,
    count_leading_keys,
)
from paras_db.readers.sources import headers
from paras_db.readers.sources.headers import MAX_TITLE_ROWS, Lines, has_digits, has_letters
from paras_db.readers.sources.records import Record

_COMMENT = re.compile(r"#(?!\w+$|\d)|//|%")


class BasketHeader(NamedTuple):
    """The header above lines of baskets, if any, and the number of leading non-item columns."""

    record: Record | None = None
    key_count: int = 0


def has_list_column(lines: Lines) -> bool:
    """Return whether a column contains list literals, as pandas writes them."""
    rows = [record.cells for record in lines.head[1:]]
    return bool(rows and find_list_columns(rows, range(min(map(len, rows)))))


def has_table_header(lines: Lines, context: ReadContext) -> bool:
    """Return whether a line of names that do not recur is followed by rows of its width."""
    if context.options.header is False or not lines.head:
        return False
    if context.options.header or headers.get_requested_column_names(context):
        return True
    header, body = headers.find_header(lines, context)
    names = list(filter(None, header.cells))
    if (
        len(header.cells) < 2
        or not any(map(has_letters, names))
        or headers.is_data_row(header, body)
    ):
        return False
    if not body:
        first_words = (name.split()[0] for name in names if not has_digits(name))
        return len(lines.head) == 1 and any(map(is_key_name, first_words))
    recurring_count = len({cell for row in body for cell in row}.intersection(names))
    rows_are_sets = all(len(set(row)) == len(row) and all(map(has_letters, row)) for row in body)
    is_too_narrow = max(map(len, body)) > len(header.cells) and not any(map(is_key_name, names))
    if 2 * recurring_count >= len(names) or (rows_are_sets and (recurring_count or is_too_narrow)):
        return False
    extra_widths = [row.width - header.width for row in lines.head if row.line > header.line]
    return extra_widths.count(0) + extra_widths.count(1) >= 0.9 * len(extra_widths)


def find_basket_header(lines: Lines, context: ReadContext) -> BasketHeader:
    """Return the header above lines of baskets, if options or the sample make it certain."""
    if context.options.header is False or not lines.head:
        return BasketHeader()
    header, unnumbered_count = find_numbered_header(lines)
    if header and not unnumbered_count:
        return BasketHeader(header)
    if header:
        key_count = count_leading_keys(headers.get_body_rows(lines, header))
        return BasketHeader(header, min(unnumbered_count, key_count))
    if headers.get_requested_column_names(context):
        return BasketHeader(headers.find_header(lines, context)[0])
    first = lines.head[0]
    body = headers.get_body_rows(lines, first)
    distinct_ids = {row[0] for row in body if has_digits(row[0])}
    is_above_ids = (
        len(distinct_ids) == len(body)
        and not has_digits(first.cells[0])
        and count_leading_keys(body) > 0
    )
    # Some one-hot files mark an item's presence by repeating the name of its column.
    is_above_marks = sum(not row[0] for row in body) > 1 and all(
        not cell or cell == name for row in body for cell, name in zip_longest(row, first.cells)
    )
    if context.options.header or is_above_ids or is_above_marks:
        return BasketHeader(first)
    return BasketHeader()


def find_numbered_header(lines: Lines) -> BasketHeader:
    """Return a header that ends like `Item 1,Item 2` or `0,1,2`, and the columns before that."""
    for record in lines.head[: count_title_rows(lines.head) + 1]:
        prefix = re.sub(r"[ _#.]*\d+$", "", record.cells[-1])
        name_pattern = re.compile(rf"{re.escape(prefix)}[ _#.]*(\d+)")
        matches = list(takewhile(bool, map(name_pattern.fullmatch, reversed(record.cells))))
        ordinals = [int(match[1]) for match in reversed(matches) if match]
        if len(ordinals) < 2 or ordinals[0] > 1:
            continue
        if ordinals != list(range(ordinals[0], ordinals[0] + len(ordinals))):
            continue
        unnumbered_count = len(record.cells) - len(ordinals)
        body = [row[unnumbered_count:] for row in headers.get_body_rows(lines, record)]
        values = {cell for row in body for cell in row}
        if values and not any(map(name_pattern.fullmatch, values)) and not are_table_rows(body):
            return BasketHeader(record, unnumbered_count)
    return BasketHeader()


def count_title_rows(records: list[Record]) -> int:
    """Return how many leading records are titles or comments. Rare items do not make a title."""
    text_count = _count_leading_records(records, _has_text)
    has_few_text_rows = 0 < text_count <= min(MAX_TITLE_ROWS, len(records) // 4)
    if has_few_text_rows and not any(map(_has_text, records[text_count:])):
        return text_count
    comment_count = _count_leading_records(records, lambda record: _COMMENT.match(record.cells[0]))
    if comment_count or not text_count:
        return comment_count if comment_count < len(records) else 0
    cell_counts = Counter(cell for record in records for cell in set(record.cells) if cell)
    unique_count = _count_leading_records(
        records[:-1], lambda record: all(cell_counts[cell] < 2 for cell in record.cells)
    )
    # Titles end at a blank line, unless blank lines are common.
    indices_after_blank = [
        index
        for index, (previous, record) in enumerate(pairwise(records), 1)
        if record.line > previous.last_line + 1
    ]
    max_title_count = min(unique_count, MAX_TITLE_ROWS, len(records) - 3)
    title_counts = [index for index in indices_after_blank if index <= max_title_count]
    if title_counts and len(indices_after_blank) <= max(2, len(records) // 10):
        return title_counts[-1]
    return int(unique_count > 0 and _is_first_record_heading(records, cell_counts))


def _has_text(record: Record) -> bool:
    return has_letters("".join(record.cells))


def _count_leading_records(records: Sequence[Record], predicate: Callable[[Record], object]) -> int:
    return len(list(takewhile(predicate, records)))


def _is_first_record_heading(records: list[Record], cell_counts: Counter[str]) -> bool:
    """Return whether the first record differs from the others in more than its items."""
    names = list(filter(None, records[0].cells))
    # A heading starts with a key word, unlike `frozen potato products`. So may all the items.
    if all(is_key_name(name.split()[0]) or has_word_prefix(name, "items$") for name in names):
        return 2 * sum(map(is_key_name, cell_counts)) <= len(cell_counts) + len(names)
    capitalized_cells = {cell for cell in cell_counts if cell[0].isupper() and not cell.isupper()}
    is_widest = len(names) > 1 and len(names) >= max(len(record.cells) for record in records)
    items_recur = cell_counts.total() > 2 * len(cell_counts)
    is_distinct = is_widest or capitalized_cells == set(names)
    return len(records) >= MIN_RELIABLE_ROWS and items_recur and is_distinct


def is_only_first_record_unique(records: list[Record]) -> bool:
    """Return whether the cells of the first record occur once, while all other cells recur."""
    cell_counts = Counter(cell for record in records for cell in record.cells)
    unique_cells = {cell for cell, count in cell_counts.items() if count == 1}
    return unique_cells - {""} == set(records[0].cells) - {""}
