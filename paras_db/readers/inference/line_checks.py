"""Checks that raise where sampled lines may be something other than one basket of items each."""

import re
from collections import Counter
from dataclasses import replace

from paras_db.errors import DataError
from paras_db.messages import Message
from paras_db.readers.ambiguity import LayoutCandidate, OptionChanges, make_ambiguity_error
from paras_db.readers.context import ReadContext, format_names, format_value
from paras_db.readers.exclusion import is_item_excluded
from paras_db.readers.inference import heuristics
from paras_db.readers.inference.candidates import TABLE_DESCRIPTION, list_layout_candidates
from paras_db.readers.inference.first_lines import (
    BasketHeader,
    count_title_rows,
    find_basket_header,
    find_numbered_header,
)
from paras_db.readers.inference.separators import find_item_separator
from paras_db.readers.options import BASKET_ATTRIBUTE_OPTIONS
from paras_db.readers.sources import headers
from paras_db.readers.sources.delimited import to_frame
from paras_db.readers.sources.headers import Lines, SampleRows
from paras_db.readers.values import numbers

_KEY_AND_ITEM = re.compile(r"\S*\d[\]).]?(?P<separator>[:|\t ]|(?=[^\W\d]))[\s{]*(?P<item>.+)")
_MAX_WORDS_PER_NAME = 4
_MAX_COUNT_CELLS = 3
_MAX_LISTED_TAGS = 8


def check_separator(lines: Lines, context: ReadContext) -> None:
    """Raise if it is ambiguous whether a line contains one item or several."""
    if not context.options.get_values("separator", "item_separator"):
        _check_single_cell_lines(lines, context)
        _check_space_separated_words(lines, context)


def _check_single_cell_lines(lines: Lines, context: ReadContext) -> None:
    """Raise if each line is one cell that contains a possible separator."""
    rows = _get_sample_rows(lines)
    if len(set(map(tuple, rows))) < 2 or any(len(row) != 1 for row in rows):
        return
    separator = find_item_separator([row[0] for row in rows])
    if not separator or (separator == " " and lines.separator):
        return
    records = [replace(record, cells=record.cells[0].split(separator)) for record in lines.head]
    skip = _get_skip_value(lines, count_title_rows(records), context)
    changes: OptionChanges = {"layout": "baskets", "skip": skip}
    candidates = [
        LayoutCandidate("it holds several items", changes | {"item_separator": separator}),
        LayoutCandidate("it is one item", changes),
    ]
    cause = Message("Each line of {source_name} is one cell", source_name=lines.name)
    raise make_ambiguity_error(cause, rows, candidates, context, code="ambiguous_item_separator")


def _check_space_separated_words(lines: Lines, context: ReadContext) -> None:
    """Raise if lines that were split at spaces may each be the name of one item."""
    if lines.separator != " ":
        return
    rows = _get_sample_rows(lines)
    multi_word_rows = [
        row
        for row in rows[count_title_rows(lines.head) :]
        if sum(len(word) > 1 and word.isalpha() for word in row) > 1
    ]
    if not multi_word_rows:
        return
    # An item occurs in several distinct baskets, while a word of a name occurs only in that name.
    word_counts = Counter(word for row in set(map(tuple, rows)) for word in set(row))
    are_names = max(word_counts.values()) == 1 and max(map(len, rows)) <= _MAX_WORDS_PER_NAME
    if ".csv" not in lines.name.lower() and (context.live or not are_names):
        return
    candidates = [
        LayoutCandidate("each line is an item", {"separator": ","}),
        LayoutCandidate("each word is", {"separator": " "}),
    ]
    if find_item_separator(list(map(" ".join, rows))):
        candidates.reverse()
    cause = Message(
        "{source_name} has lines such as {example}",
        source_name=lines.name,
        example=format_value(" ".join(min(multi_word_rows))),
    )
    raise make_ambiguity_error(cause, rows, candidates, context, code="ambiguous_separator")


def check_padding(lines: Lines, context: ReadContext) -> None:
    """Raise if baskets are padded with a value. If it is excluded, remove it from the sample."""
    rows = _get_sample_rows(lines)
    padding = heuristics.find_padding_value(rows[1:])
    if not padding:
        return
    patterns = context.options.get_values("exclude")
    if is_item_excluded(padding, patterns):
        lines.head = [
            replace(record, cells=[cell for cell in record.cells if cell != padding])
            for record in lines.head
        ]
        return
    candidates = [
        LayoutCandidate("it is no item", {"exclude": [*patterns, padding]}),
        LayoutCandidate(TABLE_DESCRIPTION, {"layout": "table"}),
    ]
    cause = Message(
        "The lines of {source_name} are padded with {value}",
        source_name=lines.name,
        value=format_value(padding),
    )
    raise make_ambiguity_error(cause, rows, candidates, context, code="ambiguous_padding")


def check_lines_are_baskets(lines: Lines, context: ReadContext) -> None:
    """Raise if the lines may be table rows, or may contain titles, ids or tags besides items."""
    options = context.options
    header = find_basket_header(lines, context)
    is_start_known = header.record or options.is_set("skip") or options.header is False
    title_count = 0 if is_start_known else count_title_rows(lines.head)
    rows = headers.get_body_rows(lines, header.record)[title_count:]
    if len(rows) < 2:
        return
    if not header.record and heuristics.are_table_rows(rows, lines.separator):
        raise _make_table_rows_error(lines, rows, title_count, context)
    _check_titles_and_keys(lines, rows, header, title_count, context)
    if header.record or options.get_values("keep", "drop"):
        return
    if heuristics.are_tagged_records(rows):
        raise DataError(
            "{source_name} holds records of several kinds, tagged {tags}; save it with a line for "
            "each basket or each item, or give {option.layout:baskets} if the tags are items.",
            code="tagged_records",
            source_name=lines.name,
            tags=format_names(sorted({row[0] for row in rows}), _MAX_LISTED_TAGS),
        )


def _make_table_rows_error(
    lines: Lines, rows: SampleRows, title_count: int, context: ReadContext
) -> DataError:
    """Return the error that offers the ways to read `rows` as columns. This consumes the sample."""
    sample_rows = _get_sample_rows(lines)
    skip = _get_skip_value(lines, title_count, context)
    lines.head = lines.head[title_count:]
    is_above_flags = all(map(numbers.is_flag, rows[1])) and not all(map(numbers.is_flag, rows[0]))
    has_header = headers.has_text_above_numbers(rows[0], rows[1:]) or is_above_flags
    header_changes: OptionChanges = {"header": has_header, "skip": skip}
    frame_context = replace(context, options=replace(context.options, **header_changes))
    frame = to_frame(lines, frame_context)
    candidates = [
        LayoutCandidate(description, header_changes | changes)
        for description, changes in list_layout_candidates(frame, frame_context)
    ]
    cause = Message("{source_name} looks like columns rather than baskets", source_name=lines.name)
    return make_ambiguity_error(cause, sample_rows, candidates, context, code="ambiguous_layout")


def _check_titles_and_keys(
    lines: Lines, rows: SampleRows, header: BasketHeader, title_count: int, context: ReadContext
) -> None:
    """Raise if there are titles, or if `rows` start or end with keys that no option drops."""
    leading_count, has_trailing_key = _find_undropped_keys(lines, rows, header, context)
    if title_count:
        cause = Message(
            "Line {line_number:,} of {source_name} looks like a title or a header",
            line_number=lines.head[0].line,
            source_name=lines.name,
        )
    elif leading_count or has_trailing_key:
        cause = Message(
            "Each line of {source_name} seems to {side} with an id, a date or a size",
            source_name=lines.name,
            side="start" if leading_count else "end",
        )
    else:
        return
    drop = context.options.get_values("drop") + [str(index + 1) for index in range(leading_count)]
    if has_trailing_key:
        drop.append("-1")
    skip = _get_skip_value(lines, title_count, context)
    changes: OptionChanges = {"layout": "baskets", "drop": drop, "skip": skip}
    if leading_count:
        changes |= _suggest_first_cell_split(lines, rows)
    candidates = [LayoutCandidate("it is" if title_count else "it does", changes)]
    if title_count > 1:
        first_line_changes = changes | {"skip": lines.head[0].last_line}
        candidates.append(LayoutCandidate("only that line is", first_line_changes))
    candidates.append(LayoutCandidate("every cell is an item", {"layout": "baskets"}))
    code = "ambiguous_title" if title_count else "ambiguous_key_cells"
    raise make_ambiguity_error(cause, _get_sample_rows(lines), candidates, context, code=code)


def _find_undropped_keys(
    lines: Lines, rows: SampleRows, header: BasketHeader, context: ReadContext
) -> tuple[int, bool]:
    """Return the number of leading keys that would become items, and whether a last one would."""
    if context.options.get_values("keep", "drop", *BASKET_ATTRIBUTE_OPTIONS):
        return 0, False
    leading_count = max(heuristics.count_leading_keys(rows), find_numbered_header(lines).key_count)
    has_trailing_key = heuristics.has_trailing_key([row[leading_count:] for row in rows])
    has_row_labels = header.record and not header.record.cells[0]
    if leading_count == header.key_count or has_row_labels:
        return 0, has_trailing_key
    return leading_count, has_trailing_key


def _suggest_first_cell_split(lines: Lines, rows: SampleRows) -> OptionChanges:
    """Return the separators for lines like `T1: milk, tea`, whose first cell includes an item."""
    items = {cell for row in rows for cell in row[1:]}
    first_cell_matches = (_KEY_AND_ITEM.fullmatch(row[0]) for row in rows)
    matches = [match for match in first_cell_matches if match and match["item"] in items]
    if 2 * len(matches) <= len(rows):
        return {}
    separator = matches[0]["separator"]
    if any(separator in item for item in items):
        raise DataError(
            "The lines of {source_name} start with an id and an item in one cell, as in {example}; "
            "put the separator between the two, and give {option.drop:1}.",
            code="id_and_item_in_one_cell",
            source_name=lines.name,
            example=format_value(matches[0][0]),
        )
    return {"separator": separator, "item_separator": lines.separator}


def check_first_line_is_not_count(
    lines: Lines, later_line_count: int, context: ReadContext
) -> None:
    """Raise if the first line includes the number of later lines, as in some file formats."""
    rows = _get_sample_rows(lines)
    if not rows or later_line_count < heuristics.MIN_RELIABLE_ROWS:
        return
    are_counts = len(rows[0]) <= _MAX_COUNT_CELLS and all(map(str.isdecimal, rows[0]))
    if are_counts and str(later_line_count) in rows[0]:
        candidates = [
            LayoutCandidate("it is", {"skip": lines.head[0].last_line}),
            LayoutCandidate("it is a basket", {"layout": "baskets"}),
        ]
        cause = Message(
            "The first line of {source_name} looks like a count of the {line_count:,} below it",
            source_name=lines.name,
            line_count=later_line_count,
        )
        raise make_ambiguity_error(cause, rows, candidates, context, code="ambiguous_count_line")


def _get_sample_rows(lines: Lines) -> SampleRows:
    return [record.cells for record in lines.head]


def _get_skip_value(lines: Lines, title_count: int, context: ReadContext) -> int | None:
    """Return the value of the option `skip` that skips the first `title_count` records."""
    return lines.head[title_count].line - 1 if title_count else context.options.skip
