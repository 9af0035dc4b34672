"""Orders with all their lines, returns included, and the baskets that remain after netting."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from paras_db.runtime.arrays import (
    Bools,
    Floats,
    Int32s,
    Int64s,
    compute_offsets,
    concatenate_fields,
    to_arrow,
)

NO_ITEM = -1
"""The item of a purchase line whose item is empty or excluded. Its order is still a basket."""
NO_DATE = np.iinfo(np.int64).max
DECIMAL_DIGITS = 6
"""Amounts and net quantities are rounded to this precision."""
CUSTOMER_ATTRIBUTE = " customer"
"""The name of the customer's column among attributes. No other name has a leading space."""


@dataclass(frozen=True)
class OrderLines:
    """Parallel arrays with an element for each line.

    Attributes:
        items: An index into the names of the batch, or `NO_ITEM`.
        variants: Identifies the line's label and categories, among those of its item.
        quantities: Negative for a return. NaN stands for any number of purchases of unknown
            quantity, which is all that other layouts and index format 2 provide.
        amounts: 0 without amounts, and at most 0 for a return.
        return_dates: The date of a return, in microseconds since 1970, or `NO_DATE`.
    """

    items: Int32s
    variants: Int32s
    quantities: Floats
    amounts: Floats
    return_dates: Int64s

    @classmethod
    def from_items(cls, items: Int32s, **arrays: NDArray[Any] | None) -> Self:
        """Return purchases of one unit each, except for the fields in `arrays` that are set."""
        defaults: dict[str, Any] = {
            "variants": np.int32(0),
            "quantities": 1.0,
            "amounts": 0.0,
            "return_dates": np.int64(NO_DATE),
        }
        columns = {name: np.broadcast_to(value, len(items)) for name, value in defaults.items()}
        return cls(items, **columns | {name: a for name, a in arrays.items() if a is not None})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*concatenate_fields(parts))

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, selection: Int64s | Bools) -> Self:
        return type(self)(*(array[selection] for array in self.list_arrays()))

    @property
    def is_return(self) -> Bools:
        return self.quantities < 0

    def list_arrays(self) -> list[NDArray[Any]]:
        return [getattr(self, field.name) for field in fields(self)]


@dataclass(frozen=True)
class OrderBatch:
    """A batch of orders. Order `o` has the lines from `offsets[o]` to before `offsets[o + 1]`.

    Attributes:
        names: The item names, of which some may be unused.
        ids: The id of each order.
        attributes: A row for each order: its date, its segments and `CUSTOMER_ATTRIBUTE`, as far
            as they were requested. They are those of its purchases, if it has any.
        variant_table: A row for each value of `lines.variants` in a reader's batch: its index
            into `names` as `item`, and then a column for each label or category on the lines.
        source_indexes: For fragments of orders, the index of the file that each is from.
    """

    offsets: Int64s
    lines: OrderLines
    names: pa.Array
    ids: pa.Array | None = None
    attributes: pa.Table | None = None
    variant_table: pa.Table | None = None
    source_indexes: Int32s | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def compute_line_orders(self) -> Int64s:
        """Return the index of each line's order."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def count_lines(self, line_mask: Bools) -> Int64s:
        """Return the number of each order's lines for which `line_mask` is true."""
        return np.diff(compute_offsets(line_mask)[self.offsets])

    def find_credit_notes(self) -> Bools:
        """Return whether each order has returns and no other lines."""
        return_counts = self.count_lines(self.lines.is_return)
        has_only_returns: Bools = return_counts == np.diff(self.offsets)
        return has_only_returns & (return_counts > 0)

    def filter_lines(self, line_mask: Bools) -> Self:
        """Return all orders, with only the lines for which `line_mask` is true."""
        offsets = compute_offsets(line_mask)[self.offsets]
        return replace(self, offsets=offsets, lines=self.lines[line_mask])

    def take_orders(self, indexes: Int64s) -> Self:
        """Return the orders at `indexes`, without `source_indexes`."""
        sizes = np.diff(self.offsets)[indexes]
        offsets = compute_offsets(sizes)
        lines = np.arange(offsets[-1]) + np.repeat(self.offsets[indexes] - offsets[:-1], sizes)
        rows = to_arrow(indexes)
        return replace(
            self,
            offsets=offsets,
            lines=self.lines[lines],
            ids=None if self.ids is None else self.ids.take(rows),
            attributes=None if self.attributes is None else self.attributes.take(rows),
            source_indexes=None,
        )

    def append_orders(self, later: Self) -> Self:
        """Return these orders followed by `later`, which has the same item and variant numbers."""
        ids = attributes = None
        if self.ids is not None and later.ids is not None:
            ids = pa.concat_arrays([self.ids, later.ids])
        if self.attributes is not None and later.attributes is not None:
            attributes = pa.concat_tables([self.attributes, later.attributes]).combine_chunks()
        return replace(
            self,
            offsets=np.append(self.offsets, later.offsets[1:] + self.offsets[-1]),
            lines=OrderLines.concatenate([self.lines, later.lines]),
            ids=ids,
            attributes=attributes,
            source_indexes=None,
        )
