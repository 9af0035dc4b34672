"""The values of `sort` for findings."""

from typing import Literal, TypeAlias, get_args

FindingOrder: TypeAlias = Literal["excess", "revenue", "confidence", "lift"]
FINDING_ORDERS: tuple[FindingOrder, ...] = get_args(FindingOrder)
