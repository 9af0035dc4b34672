"""Conversion of Arrow values of any type to strings, the form in which ids and items are compared.

No function passes a Python value to Arrow, because Arrow would import pandas to convert it.
Constants are built with `to_strings` or `to_arrow` instead.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError
from paras_db.model.item_names import normalize_item_name
from paras_db.readers.context import MessageLog, format_value
from paras_db.readers.values.typed_numbers import remove_tags
from paras_db.runtime.arrays import Bools, Int32s, Int64s, compute_offsets, to_arrow, to_numpy

MISSING = -1
"""The code of a null, NaN or blank value."""
EncodedColumn: TypeAlias = tuple[Int32s, pa.Array]
"""A dictionary-encoded column: a code for each row, and the distinct strings that codes index."""

_TIMESTAMP = r"^(\d{4}-\d\d-\d\d)(?: 00:00:00(?:\.0+)?|( [\d:]{8})(?:\.0+|(\.\d*[1-9])0*)?)$"


def to_strings(values: Sequence[str]) -> pa.Array:
    """Return `values` as an Arrow string array."""
    try:
        encoded = list(map(str.encode, values))
    except UnicodeEncodeError as error:
        raise DataError(
            "{value} is not valid Unicode.",
            hint="Correct it.",
            code="invalid_unicode",
            value=format_value(error.object),
        ) from None
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    offsets = compute_offsets(lengths).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def to_string_scalar(value: str) -> pa.Scalar:
    """Return `value` as an argument for Arrow's compute functions."""
    return to_strings([value])[0]


def to_numpy_mask(mask: pa.Array) -> Bools:
    """Convert an Arrow boolean array without nulls to NumPy."""
    return to_numpy(mask.cast(pa.uint8())).view(np.bool_)


def match_pattern(texts: pa.Array, pattern: str) -> Bools:
    """Return a mask of the `texts` that the regular expression matches in full, ignoring case."""
    return to_numpy_mask(pc.match_substring_regex(texts, f"(?is)^(?:{pattern})$"))


def join_strings(parts: Sequence[pa.Array | str], separator: str = "") -> pa.Array:
    """Concatenate string arrays and constants row by row, with a separator between them."""
    arguments = [to_string_scalar(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*arguments, to_string_scalar(separator))


def is_list(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is any of Arrow's list types."""
    return pa.types.is_nested(data_type) and hasattr(data_type, "value_type")


def encode_strings(
    values: pa.Array, notes: MessageLog | None = None, trim: bool = True
) -> EncodedColumn:
    """Dictionary-encode `values` as strings. Null, NaN and blank get the code `MISSING`.

    See `tidy` for `notes` and `trim`.
    """
    codes, distinct_values = _encode_dictionary(values)
    return normalize_dictionary(codes, _cast_to_strings(distinct_values), notes, trim)


def decode_strings(coded: EncodedColumn) -> pa.Array:
    """Return the string of each code, and the empty string for `MISSING`."""
    codes, dictionary = coded
    return fill_nulls(select_by_code(dictionary, codes))


def to_normalized_strings(values: pa.Array, missing_as_null: bool = False) -> pa.Array:
    """Return `values` as normalized strings. A missing value is empty, or null if so requested."""
    codes, dictionary = encode_strings(values)
    return (
        select_by_code(dictionary, codes)
        if missing_as_null
        else decode_strings((codes, dictionary))
    )


def select_by_code(values: pa.Array, codes: Int32s) -> pa.Array:
    """Return the element of `values` at each code, and null for `MISSING`."""
    return pa.concat_arrays([pa.nulls(1, values.type), values]).take(to_arrow(codes + 1))


def find_last_filled_rows(codes: Int32s) -> Int64s:
    """Return, for each row, the last row up to it whose code is not `MISSING`, or else 0."""
    return np.maximum.accumulate(np.where(codes != MISSING, np.arange(len(codes)), 0))


def fill_nulls(texts: pa.Array) -> pa.Array:
    """Replace each null with the empty string."""
    return pc.coalesce(texts, to_string_scalar(""))


def normalize_dictionary(
    codes: Int32s, names: pa.Array, notes: MessageLog | None = None, trim: bool = True
) -> EncodedColumn:
    """Normalize the dictionary `names`, merge entries that become equal, and drop empty ones.

    Args:
        codes: Indices into `names`, or `MISSING`.
        names: Distinct strings.
        notes: Receives one example for each kind of change.
        trim: Whether to trim whitespace and normalize Unicode. If not, only empty names go.
    """
    trimmed = pc.utf8_trim_whitespace(names) if trim else names
    normalized = _normalize_unicode(trimmed) if trim else names
    is_nonempty = to_numpy(pc.binary_length(normalized)) > 0
    if is_nonempty.all() and normalized.equals(names):
        return codes, names
    if notes:
        _report_change(notes, "Normalized the Unicode of", trimmed, normalized, is_nonempty)
        _report_change(notes, "Trimmed spaces around", remove_tags(names), trimmed, is_nonempty)
    merged = normalized.filter(to_arrow(is_nonempty)).dictionary_encode()
    # The extra last element maps the code `MISSING`, which is -1, to itself.
    new_codes = np.full(len(names) + 1, MISSING, np.int32)
    new_codes[:-1][is_nonempty] = to_numpy(merged.indices)
    return new_codes[codes], merged.dictionary


def _report_change(
    notes: MessageLog, change: str, before: pa.Array, after: pa.Array, is_nonempty: Bools
) -> None:
    """Add a note with the first name that differs between `before` and `after`, if any does."""
    is_changed = to_numpy_mask(pc.not_equal(before, after)) & is_nonempty
    if is_changed.any():
        example = format_value(before[int(is_changed.argmax())].as_py())
        notes.add_message(f"{change} items, as in {example}, and merged equal spellings.", change)


def _normalize_unicode(names: pa.Array) -> pa.Array:
    """Normalize non-ASCII names in Python.

    Up to version 25, Arrow's `utf8_normalize` decomposes where it should compose.
    """
    is_non_ascii = pc.invert(pc.string_is_ascii(names))
    if not is_non_ascii.true_count:
        return names
    normalized = to_strings(list(map(normalize_item_name, names.filter(is_non_ascii).to_pylist())))
    return pc.replace_with_mask(names, is_non_ascii, normalized.cast(names.type))


def trim_timestamps(texts: pa.Array) -> pa.Array:
    """Remove a time of midnight and trailing zeros of the seconds, as CSV exports do."""
    return pc.replace_substring_regex(texts, _TIMESTAMP, r"\1\2\3")


def format_number(number: object) -> str:
    """Format a number of any type and scale without an exponent or trailing zeros."""
    text = format(Decimal(str(number)), "f")
    return text.rstrip("0").removesuffix(".") if "." in text else text


def merge_dictionaries(columns: Sequence[EncodedColumn]) -> tuple[list[Int32s], pa.Array]:
    """Return the codes of each column in one shared dictionary, and that dictionary.

    Its strings are in order of first appearance.
    """
    dictionaries = [dictionary.cast(pa.large_string()) for _, dictionary in columns]
    merged = pa.concat_arrays(dictionaries).dictionary_encode()
    ends = np.cumsum([len(dictionary) for dictionary in dictionaries])
    mappings = np.split(to_numpy(merged.indices), ends[:-1])
    new_codes = [
        map_codes(codes, mapping) for (codes, _), mapping in zip(columns, mappings, strict=True)
    ]
    return new_codes, merged.dictionary.cast(pa.string())


def map_codes(codes: Int32s | Int64s, mapping: Int32s) -> Int32s:
    """Return `mapping[code]` for each code, and `MISSING` for `MISSING`."""
    return np.append(mapping, np.int32(MISSING))[codes]


def decode_dictionary(values: pa.Array) -> pa.Array:
    """Decode a dictionary array, and cast string views to strings.

    Polars produces both, and Arrow has no `take` for string views.
    """
    if pa.types.is_dictionary(values.type):
        return decode_dictionary(values.dictionary).take(values.indices)
    return values.cast(pa.string()) if pa.types.is_string_view(values.type) else values


def _encode_dictionary(values: pa.Array) -> tuple[Int32s, pa.Array]:
    """Return a code for each value and the distinct values, which need not be strings."""
    values = decode_dictionary(values)
    if pa.types.is_nested(values.type):
        raise DataError(
            "Values of type {data_type} cannot be items.",
            hint="Leave that column out with {option.drop}, or unpack it with {option.sql}.",
            code="nested_values",
            data_type=str(values.type),
        )
    # Arrow cannot dictionary-encode these types.
    if values.type == pa.float16():
        values = values.cast(pa.float64())
    elif pa.types.is_decimal(values.type) and values.type.bit_width < 128:
        values = values.cast(pa.decimal128(values.type.precision, values.type.scale))
    elif isinstance(values.type, pa.BaseExtensionType) or pa.types.is_null(values.type):
        values = _cast_to_strings(values)
    encoded = values.dictionary_encode()
    codes = encoded.indices
    if codes.null_count:
        codes = pc.coalesce(codes, to_arrow(np.array([MISSING], np.int32))[0])
    return to_numpy(codes), encoded.dictionary


def _cast_to_strings(values: pa.Array) -> pa.Array:
    """Format scalars so that equal values of different types give the same string."""
    if pa.types.is_floating(values.type):
        return _format_floats(values)
    if pa.types.is_decimal(values.type):
        return _format_numbers(values)
    if pa.types.is_timestamp(values.type):
        # An instant is formatted in UTC, whatever the time zone of its batch.
        texts = trim_timestamps(values.cast(pa.timestamp(values.type.unit)).cast(pa.string()))
        return join_strings([texts, "Z"]) if values.type.tz else texts
    if isinstance(values.type, pa.BaseExtensionType):
        return to_strings(["" if value is None else str(value) for value in values.to_pylist()])
    try:
        return values.cast(pa.string())
    except pa.ArrowException:
        raise DataError(
            "Values of type {data_type} cannot be read as text.",
            hint="Convert them first.",
            code="unconvertible_values",
            data_type=str(values.type),
        ) from None


def _format_floats(values: pa.Array) -> pa.Array:
    """Format integral floats as integers and NaN as the empty string.

    pandas converts an integer column to floats as soon as one value is missing.
    """
    floats = to_numpy(values)
    is_integral = (np.abs(floats) < 2.0**63) & (floats == np.trunc(floats))
    integer_texts = to_arrow(np.where(is_integral, floats, 0).astype(np.int64)).cast(pa.string())
    texts = pc.if_else(to_arrow(is_integral), integer_texts, _format_numbers(values))
    return pc.if_else(to_arrow(np.isnan(floats)), to_string_scalar(""), texts)


def _format_numbers(values: pa.Array) -> pa.Array:
    """Format an array of floats or decimals without exponents or trailing zeros."""
    texts = values.cast(pa.string())
    has_exponent = pc.match_substring(texts, "e", ignore_case=True)
    expanded = to_strings(list(map(format_number, texts.filter(has_exponent).to_pylist())))
    texts = pc.replace_with_mask(texts, has_exponent, expanded)
    return pc.replace_substring_regex(texts, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
