"""The filters of the report's template that format values as text."""

from datetime import date
from typing import Any

from markupsafe import Markup

from paras_db.output.terminal import escape_control_characters

_MAX_TEXT_LENGTH = 600


def sanitize_value(value: Any) -> Any:
    """Escape the control characters of a plain string, and truncate it to `_MAX_TEXT_LENGTH`."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    text = escape_control_characters(value)
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[: _MAX_TEXT_LENGTH - 1]}…"


def format_integer(value: float) -> str:
    """Return `value` rounded to an integer, with thousands separators."""
    return f"{value:,.0f}"


def format_period(start: date, period: str) -> str:
    """Return the name of the `period` that begins on `start`, such as "Q2 2024"."""
    match period:
        case "year":
            return str(start.year)
        case "quarter":
            return f"Q{(start.month + 2) // 3} {start.year}"
        case "month":
            return f"{start:%b %Y}"
    return f"{start.day} {start:%b %Y}"
