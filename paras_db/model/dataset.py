"""The batches and datasets that readers produce and miners consume."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from paras_db.model.orders import OrderBatch
from paras_db.runtime.arrays import Floats, Int32s, Int64s


@dataclass(frozen=True)
class BasketBatch:
    """A batch of baskets with a dictionary of its own.

    Basket `b` contains `names[i]` for each `i` in `items[offsets[b]:offsets[b + 1]]`. It may be
    empty and may repeat an item. `offsets` starts at 0. `names` are distinct non-empty strings.
    """

    offsets: Int64s
    items: Int32s
    names: pa.Array
    ids: pa.Array | None = None
    """The order id of each basket, if the input has ids."""
    attributes: pa.Table | None = None
    """A row for each basket: `date` (timestamp[us]) if requested, and each segment as text."""
    amounts: Floats | None = None
    """The amount of each entry of `items`."""
    customers: pa.Array | None = None
    """The customer of each basket as text, which is null for an anonymous basket."""

    def __len__(self) -> int:
        return len(self.offsets) - 1


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What readers inferred from the inputs so far, and a later input may be too short to show.

    All fields are JSON values. None means that no input has determined the field.
    """

    bins: dict[str, Any] | None = None
    """The bins of a table's columns, each with its decimal mark. Other columns are not binned."""
    decimal_mark: str | None = None
    """The decimal mark of prices, amounts and quantities; see `readers.values.decimal_marks`."""
    column_names: list[str] | None = None
    """The spelling of the columns whose names are part of item names."""
    separator: str | None = None
    """The character between the items of a line."""
    subtotal_labels: list[str] | None = None
    """The values of the item column that mark subtotal rows, with each number as `#`."""
    has_merged_keys: bool | None = None
    """Whether `on_conflict="merge"` accepted ids that span several days or stores."""


@dataclass(kw_only=True)
class Dataset:
    """The description of an input that all layouts share."""

    layout: str
    sources: list[str]
    """File names without directories, or a type name such as "DataFrame". Stored in the index."""
    notes: list[str] = field(default_factory=list)
    """Sentences on what was binned, merged or skipped. Complete once all input is read."""


@dataclass(kw_only=True)
class BasketDataset(Dataset):
    """Baskets, read once, a batch at a time. The other fields are complete once all are read."""

    batches: Iterator[BasketBatch]
    orders: Iterator[OrderBatch] | None = None
    """The orders with all their lines, in place of `batches`, if the reader was asked for them."""
    repeated_order_count: int = 0
    """The number of `orders` that were skipped because an earlier file had them."""
    item_attributes: pa.Table | None = None
    """Labels and categories, with the columns `item`, `field` (a category's column, or '' for the
    label), `value` and `lines` (how many order lines had that value, or 0 from a catalogue)."""
    date_format: str | None = None
    """The format that dates were read in, if the order of day and month mattered."""
    conventions: Conventions = field(default_factory=Conventions)
    """The conventions given to the reader, updated by this input. Bins match the last batch."""


@dataclass(kw_only=True)
class ItemsetDataset(Dataset):
    """Itemsets that were counted elsewhere. An export also gives the limits it was mined with."""

    itemsets: BasketBatch
    counts: Int64s
    basket_count: int
    min_support: float | None = None
    min_confidence: float | None = None
    max_length: int | None = None
