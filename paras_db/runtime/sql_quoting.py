"""Quote Python values for SQL. Macro calls are plain text, so that users can copy them."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

SqlValue: TypeAlias = "bool | int | float | str | Sequence[SqlValue] | None"


def quote_literal(value: SqlValue) -> str:
    """Return a SQL expression that evaluates to `value`."""
    match value:
        case None:
            return "NULL"
        case bool():
            return "true" if value else "false"
        case int():
            return str(int(value))
        case float():
            return repr(float(value)) if math.isfinite(value) else f"'{value}'::DOUBLE"
        case str():
            return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
        case _:
            return "[" + ", ".join(map(quote_literal, value)) + "]"


def format_macro_call(
    macro: str, arguments: Sequence[SqlValue], options: Mapping[str, SqlValue]
) -> str:
    """Return a call such as `q1(0.1, 0.5, non_redundant := true)`."""
    named = [f"{name} := {quote_literal(value)}" for name, value in options.items()]
    return f"{macro}({', '.join([*map(quote_literal, arguments), *named])})"


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
