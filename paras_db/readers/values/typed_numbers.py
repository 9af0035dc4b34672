"""Typed numbers in text columns.

A workbook, JSON Lines, SQLite and pandas allow numbers and text in one column, which readers hold
as an Arrow string array. There the number 1.234 must stay distinct from the text "1.234", which
means 1234 under a decimal comma. So a typed number with a decimal point ends in `TAG`. The tag is
whitespace: ids, items and samples are trimmed, and never contain it. An integer needs no tag.
"""

import pyarrow as pa
import pyarrow.compute as pc

from paras_db.readers.options import ReadOptions

TAG = "\v\f"
_FRACTIONAL_NUMBER = r"^(-?\d+\.\d+(?:[eE][-+]?\d+)?)$"


def are_tags_needed(options: ReadOptions) -> bool:
    """Return whether any cell may be parsed as a number. If not, a source can skip tagging."""
    if options.explicit_layout != "orders":
        return True
    return bool(options.get_values("quantity", "price", "amount"))


def add_tag(text: str) -> str:
    """Tag the text of one typed number, if it has a decimal point."""
    return text + TAG if "." in text else text


def find_fractional(texts: pa.Array) -> pa.Array:
    """Return a mask of the texts that are formatted like a typed number with a decimal point."""
    return pc.match_substring_regex(texts, _FRACTIONAL_NUMBER)


def add_tags(texts: pa.Array, is_typed: pa.Array | None = None) -> pa.Array:
    """Tag the fractional numbers in `texts`: all, or those for which `is_typed` is true."""
    tagged = pc.replace_substring_regex(texts, _FRACTIONAL_NUMBER, rf"\1{TAG}")
    return tagged if is_typed is None else pc.coalesce(pc.if_else(is_typed, tagged, texts), texts)


def find_tagged(texts: pa.Array) -> pa.Array:
    """Return a mask of the texts that are typed numbers."""
    return pc.ends_with(texts, TAG)


def remove_tags(texts: pa.Array) -> pa.Array:
    """Return `texts` without tags, and without a copy if there are none."""
    return pc.replace_substring(texts, TAG, "") if find_tagged(texts).true_count else texts
