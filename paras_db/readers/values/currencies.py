"""Separate amounts of money from their currency, by one rule and without a list of currencies.

A currency is a prefix or suffix of up to five letters and currency symbols, with optional periods:
`$`, `R$`, `EUR`, `Rs.`, `zł` or `円`.
"""

import unicodedata
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.readers.values import strings
from paras_db.runtime.arrays import to_arrow

_MAX_CURRENCY_LENGTH = 5
# Classes such as \pL take milliseconds to compile, so Python classifies the few distinct affixes.
_DIGITS = r"0-9\x{ff10}-\x{ff19}"
_SIGNS = r"\-+(\x{2212}\x{2013}"
_SPACES = r"\s\x{a0}\x{202f}"
_AFFIX = rf"[^{_DIGITS}{_SIGNS}{_SPACES}).,]+(?:\.[^{_DIGITS}{_SIGNS}{_SPACES}).,]*)*"
_AMOUNT = (
    rf"^(?P<sign>[{_SIGNS}]*)[{_SPACES}]*(?P<prefix>{_AFFIX})?[{_SPACES}]*"
    rf"(?P<number>[{_SIGNS}]*[.,]?[{_DIGITS}](?:[{_DIGITS}{_SPACES}.,'\x{{2019}}]*[{_DIGITS}])?[-)]?)"
    rf"[{_SPACES}]*(?P<suffix>{_AFFIX})?(?P<closing>[-)]?)$"
)


def split_currencies(texts: pa.Array) -> tuple[pa.Array, list[str]]:
    """Return `texts` without their currencies, and the distinct currencies.

    Letters without a currency symbol count only if every amount other than zero has a currency.
    Otherwise they are a typo or a magnitude, as in `900` and `1.2k`, and the text is unchanged.
    """
    if not pc.match_substring_regex(texts, r"[^-+0-9.,\s\v]").true_count:
        return texts, []
    # The period of `Rs.5` ends an abbreviation, while that of `$.50` is a decimal point.
    spaced_texts = pc.replace_substring_regex(texts, r"(\p{Sc})\.", r"\1 .")
    fields = map(strings.fill_nulls, pc.extract_regex(spaced_texts, _AMOUNT).flatten())
    signs, prefixes, numbers, suffixes, closings = fields
    affixes = pc.utf8_trim(strings.join_strings([prefixes, suffixes], " "), " .")
    codes, distinct_affixes = strings.encode_strings(affixes)
    has_bare_amounts = strings.match_pattern(numbers, ".*[1-9].*")[codes == strings.MISSING].any()
    names = distinct_affixes.to_pylist()
    is_currency = [_is_currency(name, needs_symbol=bool(has_bare_amounts)) for name in names]
    has_currency = to_arrow(np.array([*is_currency, False])[codes])
    amounts = strings.join_strings([signs, numbers, closings]).cast(texts.type)
    return pc.if_else(has_currency, amounts, texts), list(compress(names, is_currency))


def _is_currency(affix: str, needs_symbol: bool) -> bool:
    categories = [unicodedata.category(character) for character in affix if character not in "./"]
    if not 0 < len(categories) <= _MAX_CURRENCY_LENGTH or (needs_symbol and "Sc" not in categories):
        return False
    return all(category == "Sc" or category[0] in "LM" for category in categories)
