"""Infer the layout of an input from a sample, or raise if the sample is ambiguous."""

import re
from itertools import chain

from paras_db.errors import DataError
from paras_db.messages import Message
from paras_db.readers.ambiguity import make_ambiguity_error
from paras_db.readers.context import ReadContext
from paras_db.readers.frames import Frame, find_list_columns, normalize_column_name
from paras_db.readers.inference import first_lines, line_checks
from paras_db.readers.inference.candidates import list_layout_candidates
from paras_db.readers.inference.column_names import (
    COUNT_COLUMN_NAMES,
    ITEMSET_COLUMN_NAMES,
    is_key_name,
)
from paras_db.readers.inference.heuristics import MIN_RELIABLE_ROWS
from paras_db.readers.inference.sampled_column import (
    SampledColumn,
    has_shared_values,
    sample_frame_columns,
)
from paras_db.readers.sources.delimited import to_frame
from paras_db.readers.sources.files import InputPart
from paras_db.readers.sources.headers import (
    Lines,
    find_header,
    has_digits,
    has_letters,
    is_data_row,
)
from paras_db.readers.values import numbers

_OPTIONAL_ITEMSET_COLUMN_NAMES = ("itemset_id", "length", "size")
_BOOLEAN = re.compile(f"(?i){numbers.BIT_PATTERN}|true|false")
_MAX_CATEGORY_COUNT = 20
_MIN_ORDER_COUNT = 6


def infer_layout(part: InputPart, context: ReadContext) -> tuple[str, InputPart]:
    """Return the layout, and `part`, which is converted to a frame if its header had to be read."""
    needs_columns = context.options.get_values("item", "baskets")
    if not (isinstance(part, Frame) or needs_columns or _has_columns(part, context)):
        line_checks.check_separator(part, context)
        line_checks.check_padding(part, context)
        has_numbered_header = first_lines.find_numbered_header(part).record is not None
        if has_numbered_header or not first_lines.has_table_header(part, context):
            line_checks.check_lines_are_baskets(part, context)
            return "baskets", part
    frame = to_frame(part, context)
    if layout := frame.layout or _infer_frame_layout(frame, context):
        return layout, frame
    cause = Message(
        "{source_name} has the columns {columns}",
        source_name=frame.name,
        columns=frame.format_column_names(),
    )
    sample_rows = [frame.header, *frame.get_sample_rows()]
    candidates = list_layout_candidates(frame, context)
    raise make_ambiguity_error(cause, sample_rows, candidates, context, code="ambiguous_layout")


def _has_columns(lines: Lines, context: ReadContext) -> bool:
    """Return whether `lines` has a column of lists, or a header in which a target is a name."""
    if first_lines.has_list_column(lines):
        return True
    if not (context.targets and lines.head) or context.options.header is False:
        return False
    header, body = find_header(lines, context)
    if not _has_target_column(header.cells, context):
        return False
    # In baskets, the items of the first line recur, or the lines differ in width.
    widths = {record.width for record in lines.head if record.line >= header.line}
    recurring_names = set(filter(None, header.cells)).intersection(chain.from_iterable(body))
    return len(widths) == 1 and not recurring_names and not is_data_row(header, body)


def _has_target_column(column_names: list[str], context: ReadContext) -> bool:
    """Return whether a target is one of `column_names`, or `name=value`, in any letter case."""
    terms = [*context.targets, *(term.partition("=")[0] for term in context.targets)]
    normalized_names = set(map(normalize_column_name, column_names))
    return not normalized_names.isdisjoint(map(normalize_column_name, terms))


def check_later_part(part: InputPart, layout: str, context: ReadContext) -> InputPart:
    """Return `part` as `infer_layout` does. Raise unless it has `layout`, that of the first."""
    if context.options.explicit_layout:
        return part
    part_layout, part = infer_layout(part, context)
    if part_layout != layout:
        raise DataError(
            "{source_name} seems to have the {layout} layout, and the first file the "
            "{first_layout} layout; give {option.layout} if they are alike.",
            code="mismatched_layouts",
            source_name=part.name,
            layout=part_layout,
            first_layout=layout,
        )
    return part


def _infer_frame_layout(frame: Frame, context: ReadContext) -> str | None:
    """Return the layout of `frame`, or None if it is ambiguous."""
    options, sample_rows = context.options, frame.get_sample_rows()
    if options.item is not None:
        if not sample_rows or find_list_columns(
            sample_rows, [frame.resolve_column(str(options.item))]
        ):
            return "baskets"
        return None
    indices = frame.select_item_columns(context)
    names = {normalize_column_name(frame.get_label(index)) for index in indices}
    if options.is_set("baskets") or _are_itemset_column_names(names):
        return "itemsets"
    if not sample_rows:
        return "table"
    if list_indices := find_list_columns(sample_rows, indices):
        other_indices = [index for index in indices if index not in list_indices]
        other_columns = sample_frame_columns(frame, other_indices)
        are_others_ids = len(other_columns) == 1 or (
            names.isdisjoint(COUNT_COLUMN_NAMES) and all(map(_can_be_id, other_columns))
        )
        return "baskets" if len(list_indices) == 1 and are_others_ids else None
    columns = sample_frame_columns(frame, indices)
    values = (value for column in columns for value in column.values)
    if len(columns) > 1 and all(map(_BOOLEAN.fullmatch, values)):
        return "onehot"
    if _has_target_column(list(map(frame.get_label, indices)), context):
        return "table"
    if len(sample_rows) >= MIN_RELIABLE_ROWS and _are_categorical_columns(columns):
        return "table"
    return None


def _are_itemset_column_names(names: set[str]) -> bool:
    """Return whether `names` has a column of items, one of counts, and no unrelated column."""
    return (
        names <= {*ITEMSET_COLUMN_NAMES, *COUNT_COLUMN_NAMES, *_OPTIONAL_ITEMSET_COLUMN_NAMES}
        and not names.isdisjoint(ITEMSET_COLUMN_NAMES)
        and not names.isdisjoint(COUNT_COLUMN_NAMES)
    )


def _can_be_id(column: SampledColumn) -> bool:
    return column.is_unique or (column.is_mostly(has_digits) and not column.is_measure)


def _are_categorical_columns(columns: list[SampledColumn]) -> bool:
    """Return whether there are three or more columns, each with a few values of its own."""
    if len(columns) < 3 or has_shared_values(columns):
        return False
    if any(len(column.values) > _MAX_CATEGORY_COUNT for column in columns):
        return False
    # Numbers may be ids, quantities or prices, and yes or no may be an item's presence.
    if any(column.is_mostly(has_digits) and is_key_name(column.name) for column in columns):
        return False
    if any(column.is_grouped and _has_short_runs(column) for column in columns):
        return False
    text_count = sum(column.is_mostly(has_letters) and not column.is_presence for column in columns)
    return 2 * text_count > len(columns)


def _has_short_runs(column: SampledColumn) -> bool:
    """Return whether a grouped column has many runs of a few rows each, as order ids do."""
    return len(column.values) >= _MIN_ORDER_COUNT and len(column.cells) <= 10 * len(column.values)
