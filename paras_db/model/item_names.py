"""Normalize item names, in the same way for input files and for options."""

import unicodedata

_SPACE_REPLACEMENTS = str.maketrans({"\xa0": " ", "\u2007": " ", "\u202f": " ", "\u200b": None})


def normalize_item_name(text: str) -> str:
    """Return `text` in NFC, with plain spaces for no-break ones, and without padding."""
    return unicodedata.normalize("NFC", text.translate(_SPACE_REPLACEMENTS)).strip()
