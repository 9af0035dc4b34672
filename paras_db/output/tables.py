"""Format rows as a plain-text table."""

import io
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import rich.box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from paras_db.output.terminal import escape_control_characters
from paras_db.runtime.formatting import format_decimal, format_item_list

_UNLIMITED_WIDTH = 100_000
_HEADER_UNDERLINE_BOX = rich.box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


def format_table(rows: Sequence[dict[str, Any]], is_terminal: bool) -> list[str]:
    """Return the lines of a table of `rows`, wrapped to the terminal's width if `is_terminal`."""
    if not rows:
        return []
    buffer = io.StringIO()
    width = Console().width if is_terminal else _UNLIMITED_WIDTH
    Console(file=buffer, width=width, force_terminal=False).print(_build_table(rows))
    return [line.rstrip() for line in buffer.getvalue().splitlines()]


def format_cell(heading: str, value: Any) -> str:
    """Format `value` by its type. `heading` selects the precision, and marks identifiers."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            is_identifier = heading.endswith(("id", "region"))
            return str(value) if is_identifier else f"{value:,}"
        case float():
            return _format_float(heading, value)
        case list():
            return "{" + format_item_list(format_cell("", item) for item in value) + "}"
    return str(value)


def _build_table(rows: Sequence[dict[str, Any]]) -> Table:
    """Build a table in which numbers are right-aligned and only text wraps."""
    table = Table(box=_HEADER_UNDERLINE_BOX, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in rows[0]:
        is_numeric = any(type(row[heading]) in (int, float, Decimal) for row in rows)
        table.add_column(
            Text(escape_control_characters(heading)),
            justify="right" if is_numeric else "left",
            no_wrap=is_numeric,
            overflow="fold",
        )
    for row in rows:
        cells = [format_cell(heading, value) for heading, value in row.items()]
        table.add_row(*(Text(escape_control_characters(cell)) for cell in cells))
    return table


def _format_float(heading: str, value: float) -> str:
    """Format `value` with the precision of the measure `heading`, or three significant digits."""
    if heading.startswith("confidence"):
        return format_decimal(value, 3, 0, 1)
    if heading.endswith("support") and value > 0.999 and value != 1:
        return format_decimal(value, 3, 1)
    if heading.startswith(("lift", "conviction")):
        return format_decimal(value, 2, 0)
    if heading.startswith(("revenue", "amount")):
        return f"{value:,.2f}"
    if abs(value) >= 1000:
        return f"{value:,.1f}"
    if abs(value) < 1e-7:
        return f"{value:.3g}"
    rounded = Decimal(f"{value:#.3g}")
    return f"{rounded:f}"
