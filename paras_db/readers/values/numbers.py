"""Parsing of formatted numbers: decimal marks, digit grouping, currency signs and booleans."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.readers.context import MessageLog
from paras_db.readers.values import strings, typed_numbers
from paras_db.readers.values.currencies import split_currencies
from paras_db.readers.values.decimal_marks import DecimalMarkDetector
from paras_db.runtime.arrays import Bools, Floats, to_arrow, to_numpy

# Regular expressions for full, case-insensitive matches.
TOTAL_PATTERN = "(?:grand |sub)?totals?:?"
TRUE_PATTERN = "true|t|yes|y|x"
FALSE_PATTERN = r"false|f|no|n|\?|nan|n/?a|null"
BIT_PATTERN = r"[01](\.0+)?(e\+?0+)?"

_BOOLEAN_OR_EMPTY = re.compile(rf"(?i){BIT_PATTERN}|{TRUE_PATTERN}|{FALSE_PATTERN}|")
_GROUPING_CHARACTERS = r" '\x{a0}\x{202f}\x{2019}"
"""The spaces and apostrophes that may group digits under either decimal mark."""
_FULLWIDTH_TO_ASCII = {code_point + 0xFEE0: code_point for code_point in b"+,-.0123456789"}


def is_flag(text: str) -> bool:
    """Return whether `text` can be a cell of a one-hot table: 0, 1, a boolean or empty."""
    return _BOOLEAN_OR_EMPTY.fullmatch(text) is not None


def encode_with_tags(column: pa.Array, notes: MessageLog | None = None) -> strings.EncodedColumn:
    """Dictionary-encode `column` as strings, with a tag on each typed number for `parse`."""
    column = strings.decode_dictionary(column)
    codes, texts = strings.encode_strings(column, notes)
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return codes, typed_numbers.add_tags(texts)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return codes, texts
    is_tagged = typed_numbers.find_tagged(column)
    if not is_tagged.true_count:
        return codes, texts
    # Encoding has trimmed the tags, and so merged each typed number with any equal string.
    retagged = typed_numbers.add_tags(strings.decode_strings((codes, texts)), is_tagged)
    return strings.encode_strings(retagged, trim=False)


def parse_numbers(texts: pa.Array, decimal_mark: str) -> Floats:
    """Parse `texts`, with NaN for a non-number. `decimal_mark` does not apply to tagged ones."""
    has_decimal_comma = decimal_mark == "comma"
    is_typed = strings.to_numpy_mask(typed_numbers.find_tagged(texts))
    if not is_typed.any():
        return _parse_untagged(texts, has_decimal_comma)
    values = np.empty(len(texts))
    typed_texts = typed_numbers.remove_tags(texts.filter(to_arrow(is_typed)))
    values[is_typed] = _parse_untagged(typed_texts, has_decimal_comma=False)
    values[~is_typed] = _parse_untagged(texts.filter(to_arrow(~is_typed)), has_decimal_comma)
    return values


def parse_column(
    column: pa.Array,
    parse_booleans: bool = False,
    detector: DecimalMarkDetector | None = None,
    is_money: bool = False,
) -> tuple[Floats, Bools]:
    """Parse a column of any type as numbers.

    Args:
        column: The cells.
        parse_booleans: Whether strings that match `TRUE_PATTERN` and `FALSE_PATTERN` are 1 and 0.
        detector: Chooses the decimal mark. By default only `column` is evidence for it.
        is_money: Whether the cells may have a currency code. `detector` rejects a second one.

    Returns:
        The values, with NaN for a missing or invalid cell, and a mask of the invalid cells.
    """
    column = strings.decode_dictionary(column)
    if (
        pa.types.is_integer(column.type)
        or pa.types.is_floating(column.type)
        or pa.types.is_boolean(column.type)
    ):
        floats = column.cast(pa.float64(), safe=False)
        values = to_numpy(pc.coalesce(floats, to_arrow(np.array([np.nan]))[0]))
        return values, np.zeros(len(column), np.bool_)
    codes, texts = encode_with_tags(column)
    detector = detector or DecimalMarkDetector()
    if is_money:
        texts, currencies = split_currencies(texts)
        detector.record_currencies(currencies)
    distinct_values = parse_numbers(texts, detector.choose_mark(texts, is_money))
    if parse_booleans:
        distinct_values[strings.match_pattern(texts, TRUE_PATTERN)] = 1
        distinct_values[strings.match_pattern(texts, FALSE_PATTERN)] = 0
    # The code `MISSING`, which is -1, selects the appended NaN.
    values = np.append(distinct_values, np.nan)[codes]
    return values, np.isnan(values) & (codes != strings.MISSING)


def _parse_untagged(texts: pa.Array, has_decimal_comma: bool) -> Floats:
    """Parse `texts` with a cast if all are plain finite numbers, else with regular expressions."""
    if not has_decimal_comma:
        with suppress(pa.ArrowInvalid):
            values = to_numpy(texts.cast(pa.float64()))
            if np.isfinite(values).all():
                return values
    texts = _normalize_notation(texts)
    if has_decimal_comma:
        return _parse_grouped(texts, decimal_pattern=",", thousands_mark=".")
    return _parse_grouped(texts, decimal_pattern=r"\.", thousands_mark=",")


def _normalize_notation(texts: pa.Array) -> pa.Array:
    """Convert digits and minus signs to ASCII, (5) and 5- to -5, and remove currency signs."""
    if strings.match_pattern(texts, r".*[\x{ff10}-\x{ff19}].*").any():
        ascii_texts = [text.translate(_FULLWIDTH_TO_ASCII) for text in texts.to_pylist()]
        texts = strings.to_strings(ascii_texts)
    texts = pc.replace_substring_regex(texts, r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
    texts = pc.replace_substring_regex(texts, r"[\x{2212}\x{2013}]", "-")
    return pc.replace_substring_regex(texts, r"^(-?)\p{Sc} ?|[ \x{a0}]?\p{Sc}$", r"\1")


def _parse_grouped(texts: pa.Array, decimal_pattern: str, thousands_mark: str) -> Floats:
    """Parse numbers with an integer part such as 123456, 123,456 or 1,23,456. Others are NaN."""
    group_separator = f"[{thousands_mark}{_GROUPING_CHARACTERS}]"
    indian_groups = rf"[1-9]\d?(?:{group_separator}\d\d)+{group_separator}\d{{3}}"
    integer_part = rf"\d+|[1-9]\d{{0,2}}(?:{group_separator}\d{{3}})+|{indian_groups}"
    mantissa = rf"(?:{integer_part})(?:{decimal_pattern}\d*)?|{decimal_pattern}\d+"
    is_valid = strings.match_pattern(texts, rf"[-+]?(?:{mantissa})(?:e[-+]?\d+)?")
    valid_texts = texts.filter(to_arrow(is_valid))
    valid_texts = pc.replace_substring_regex(valid_texts, rf"{group_separator}|^\+", "")
    valid_texts = pc.replace_substring_regex(valid_texts, decimal_pattern, ".")
    values = np.full(len(texts), np.nan)
    values[is_valid] = to_numpy(valid_texts.cast(pa.float64()))
    return values
