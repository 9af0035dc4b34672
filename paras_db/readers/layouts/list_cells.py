"""Split cells that contain several items: typed lists, list literals and delimited text."""

import ast
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError
from paras_db.messages import Message
from paras_db.model.dataset import BasketBatch
from paras_db.readers.context import ReadContext, format_value
from paras_db.readers.duckdb_connection import evaluate_expression
from paras_db.readers.frames import LIST_LITERAL_PREFIX, RowBatch
from paras_db.readers.values import strings
from paras_db.readers.values.lists import build_basket_batch, convert_arrow_lists
from paras_db.runtime.arrays import to_arrow

_STRING_LITERAL = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_NUMPY_SCALAR = rf"np\.\w+\((?:{_STRING_LITERAL}|[^()]*)\)"
_UNQUOTED_ELEMENT = r"""[^\s,\[\]{}'"][^,\[\]{}]*"""
_ELEMENT = f"{_STRING_LITERAL}|{_NUMPY_SCALAR}|{_UNQUOTED_ELEMENT}"
# NumPy prints strings without commas between them.
_ELEMENTS = rf"\s*(?:(?:{_ELEMENT})\s*,\s*|(?:{_STRING_LITERAL})\s+)*(?:{_ELEMENT})?\s*"
_SET = rf"\{{{_ELEMENTS}\}}"
_FLAT_LIST = rf"\s*(?:\[{_ELEMENTS}\]|\({_ELEMENTS}\)|{_SET}|frozenset\((?:{_SET})?\))?\s*"

_PARSE_JSON_ARRAY_SQL = """
    CASE WHEN cell = '' THEN []
    WHEN cell LIKE '[%' THEN try(json_extract_string(cell, '$[*]')) END"""
_EXTRACT_ELEMENTS_SQL = rf"""
    regexp_extract_all(
        regexp_replace(cell, '^\s*(frozenset)?\(|\)\s*$', '', 'g'), $${_ELEMENT}$$)"""


def split_cells(
    rows: RowBatch,
    column: int,
    context: ReadContext,
    *,
    split_at_spaces: bool = False,
    trim: bool = True,
) -> BasketBatch:
    """Return a basket for each cell of `column`.

    Text that is not a list literal requires the option `item_separator`, unless `split_at_spaces`
    is set and it contains no other likely separator. `trim` applies to typed lists only.
    """
    values = rows.columns[column]
    if strings.is_list(values.type):
        context.options.reject_options(("item_separator",), "a column of lists")
        return convert_arrow_lists(values, context.notes, trim)
    texts = strings.to_normalized_strings(values)
    if context.options.item_separator is None:
        if strings.match_pattern(texts, LIST_LITERAL_PREFIX + ".*").any():
            return _parse_list_literals(rows, column, texts, context)
        needs_separator = strings.match_pattern(texts, ".*[,;|].*" if split_at_spaces else ".+")
        if needs_separator.any():
            problem = Message(
                "which is not a list; say what separates its items with {option.item_separator}"
            )
            row = int(needs_separator.argmax())
            raise rows.make_cell_error(column, row, problem, "missing_item_separator")
    return _split_texts(texts, context)


def split_items(baskets: BasketBatch, context: ReadContext) -> BasketBatch:
    """Split each item of `baskets` at the option `item_separator`, if that is set."""
    if context.options.item_separator is None:
        return baskets
    split = _split_texts(baskets.names.take(to_arrow(baskets.items)), context)
    return BasketBatch(split.offsets[baskets.offsets], split.items, split.names)


def _split_texts(texts: pa.Array, context: ReadContext) -> BasketBatch:
    separator = context.options.item_separator
    if separator in (None, " "):
        return convert_arrow_lists(pc.utf8_split_whitespace(texts))
    return convert_arrow_lists(pc.split_pattern(texts, separator), context.notes)


def _parse_list_literals(
    rows: RowBatch, column: int, texts: pa.Array, context: ReadContext
) -> BasketBatch:
    """Parse JSON arrays, and the Python lists, tuples and sets that pandas writes."""
    json_lists = evaluate_expression(_PARSE_JSON_ARRAY_SQL, texts)
    if not json_lists.null_count:
        baskets = convert_arrow_lists(json_lists, context.notes)
        # DuckDB returns nested values and NaN as text. The slower path tells them from strings.
        if not strings.match_pattern(baskets.names, r"[\[{].*|nan").any():
            return baskets
    is_valid = strings.match_pattern(texts, _FLAT_LIST)
    if not is_valid.all():
        problem = Message('which is not a flat list such as ["milk", "bread"]; correct it')
        raise rows.make_cell_error(column, int(np.argmin(is_valid)), problem, "invalid_list")
    elements = convert_arrow_lists(evaluate_expression(_EXTRACT_ELEMENTS_SQL, texts))
    values = strings.to_strings(list(map(_parse_element, elements.names.to_pylist())))
    codes, names = strings.encode_strings(values, context.notes)
    return build_basket_batch(elements.offsets, codes[elements.items], names)


def _parse_element(literal: str) -> str:
    """Return the item that one element of a list literal denotes, or "" for a missing value."""
    if numpy_scalar := re.fullmatch(r"np\.\w+\((.*)\)", literal):
        literal = numpy_scalar[1]
    if not literal.startswith(("'", '"')):
        if re.fullmatch(r"\d+(\s+\d+)+", literal):
            raise DataError(
                "The list {value} has no commas; put them between items.",
                code="list_without_commas",
                value=format_value(literal),
            )
        return "" if literal in ("null", "None", "nan") else literal
    if "\\" not in literal:
        return literal[1:-1]
    for parse in json.loads, ast.literal_eval:
        try:
            return str(parse(literal))
        except (ValueError, SyntaxError):
            continue
    raise DataError(
        "The item {value} has an invalid escape sequence; correct it.",
        code="invalid_escape",
        value=format_value(literal),
    )
