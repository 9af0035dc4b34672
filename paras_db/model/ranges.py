"""The names of range items, such as `age>=28` and `age<65`, and of intervals: `28<=age<65`.

`sql/templates/ranges.sql.jinja` parses the same names.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

AT_LEAST = ">="
BELOW = "<"
_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
RANGE_ITEM_PATTERN = rf"(?s)^(?P<column>.+)(?P<operator>{AT_LEAST}|{BELOW})(?P<cut>{_NUMBER})$"
"""Captures the fields of `RangeItem`, in Python and in DuckDB."""
_RANGE_ITEM = re.compile(RANGE_ITEM_PATTERN)
_INTERVAL = re.compile(rf"(?s)({_NUMBER})<=(.+){BELOW}({_NUMBER})")


class RangeItem(NamedTuple):
    """One bound on a numeric column."""

    column: str
    operator: str
    cut: str

    def format_name(self) -> str:
        return f"{self.column}{self.operator}{self.cut}"


@dataclass(frozen=True, kw_only=True)
class RangeMetadata:
    """What an index records about its range items.

    Attributes:
        range_columns: The columns of a table that have range items.
        rejected_cuts: The number of candidate cut points that were evaluated and not chosen.
    """

    range_columns: list[str] = field(default_factory=list)
    rejected_cuts: int = 0

    @classmethod
    def from_bins(cls, bins: Mapping[str, Any] | None) -> Self:
        """Summarize the entries of `Conventions.bins` that have cut points."""
        columns = {name: entry for name, entry in (bins or {}).items() if "cuts" in entry}
        return cls(
            range_columns=sorted(name for name, entry in columns.items() if entry["cuts"]),
            rejected_cuts=sum(entry["rejected_count"] for entry in columns.values()),
        )

    def count_search_items(self, frequent_item_count: int) -> int:
        """Return m of the layered bound. Each rejected cut point would have given two items."""
        return frequent_item_count + 2 * self.rejected_cuts


def parse_range_item(name: str, columns: Collection[str] | None = None) -> RangeItem | None:
    """Return the parts of `name` if it is a range item, of one of `columns` if those are given."""
    match = _RANGE_ITEM.fullmatch(name)
    if match is None or (columns is not None and match[1] not in columns):
        return None
    return RangeItem(*match.groups())


def get_item_column(name: str) -> str:
    """Return the column of a table that the item `name` belongs to."""
    range_item = parse_range_item(name)
    # The pattern also matches a value such as `income=<50`, whose column ends at the first "=".
    return (range_item.column if range_item else name).partition("=")[0]


def _find_intervals(names: Iterable[str]) -> dict[str, str | None]:
    """Pair the lower and the upper bound of each column that has exactly one of each.

    The result maps each paired lower bound to the interval's text, and its upper bound to None.
    """
    bounds_by_column: dict[str, list[RangeItem]] = {}
    for item in filter(None, map(parse_range_item, names)):
        bounds_by_column.setdefault(item.column, []).append(item)
    replacements: dict[str, str | None] = {}
    for column, bounds in bounds_by_column.items():
        if sorted(bound.operator for bound in bounds) == [BELOW, AT_LEAST]:
            upper, lower = sorted(bounds)
            replacements[lower.format_name()] = f"{lower.cut}<={column}{BELOW}{upper.cut}"
            replacements[upper.format_name()] = None
    return replacements


def merge_bounds(names: list[str]) -> list[str]:
    """Return `names` for display, with the two bounds of a column as one interval."""
    replacements = _find_intervals(names)
    merged = (replacements.get(name, name) for name in names)
    return [name for name in merged if name is not None]


def drop_upper_bounds(names: list[str]) -> list[str]:
    """Return an item for each element of `merge_bounds`: for an interval, its lower bound."""
    replacements = _find_intervals(names)
    return [name for name in names if replacements.get(name, name) is not None]


def split_intervals(terms: Iterable[str], range_columns: Collection[str]) -> list[str]:
    """Return `terms` with each interval on one of `range_columns` replaced by its two items."""
    names = []
    for term in terms:
        match = _INTERVAL.fullmatch(term)
        if match and match[2] in range_columns:
            lower, column, upper = match.groups()
            names.append(RangeItem(column, AT_LEAST, lower).format_name())
            names.append(RangeItem(column, BELOW, upper).format_name())
        else:
            names.append(term)
    return names
