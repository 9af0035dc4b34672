"""Format numbers and item names for messages and tables."""

import re
from collections.abc import Iterable
from decimal import Decimal


def format_count(number: int, noun: str) -> str:
    """Return text such as "1 rule" or "1,200 rules"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_percent(share: float, decimals: int = 0) -> str:
    """Format `share` as a percentage, which is 0% or 100% only if `share` is exactly 0 or 1.

    A value that `decimals` would show with fewer than two significant digits gets two.
    """
    step = 10.0**-decimals
    if 0 < 100 * share < 10 * step:
        return f"{Decimal(f'{100 * share:.2g}'):f}%"
    text = f"{100 * share:.{decimals}f}"
    if share < 1 and float(text) == 100:
        return f"over {100 - step:.{decimals}f}%"
    return f"{text}%"


def format_decimal(value: float, decimals: int, *boundaries: float) -> str:
    """Format `value` with `decimals`, or with more if it would round to one of `boundaries`."""
    while round(value, decimals) in boundaries and value not in boundaries:
        decimals += 1
    return f"{value:,.{decimals}f}"


def quote_item(item: str) -> str:
    """Put `item` in double quotes, and double any that it contains."""
    return '"' + item.replace('"', '""') + '"'


def format_item_list(items: Iterable[str]) -> str:
    """Join `items` with commas, quoting each that contains a separator or starts with a quote."""
    return ", ".join(quote_item(item) if re.search(',|=>|^"', item) else item for item in items)


def format_itemset(items: Iterable[str]) -> str:
    """Return text such as "{bread, milk}"."""
    return "{" + format_item_list(sorted(items)) + "}"
