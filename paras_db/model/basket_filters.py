"""Remove entries, baskets or unused names from a batch."""

from dataclasses import replace

import numpy as np

from paras_db.model.dataset import BasketBatch
from paras_db.runtime.arrays import Bools, compute_offsets, to_arrow


def drop_items(batch: BasketBatch, drop_mask: Bools) -> BasketBatch:
    """Return `batch` without the entries of `batch.items` for which `drop_mask` is true."""
    if not drop_mask.any():
        return batch
    keep_mask = ~drop_mask
    return replace(
        batch,
        offsets=compute_offsets(keep_mask)[batch.offsets],
        items=batch.items[keep_mask],
        amounts=None if batch.amounts is None else batch.amounts[keep_mask],
    )


def drop_baskets(batch: BasketBatch, drop_mask: Bools) -> BasketBatch:
    """Return `batch` without the baskets for which `drop_mask` is true, and their unused names."""
    if not drop_mask.any():
        return batch
    emptied = drop_items(batch, np.repeat(drop_mask, np.diff(batch.offsets)))
    keep_mask = to_arrow(~drop_mask)
    filtered = replace(
        emptied,
        offsets=emptied.offsets[np.append(True, ~drop_mask)],
        ids=None if batch.ids is None else batch.ids.filter(keep_mask),
        attributes=None if batch.attributes is None else batch.attributes.filter(keep_mask),
        customers=None if batch.customers is None else batch.customers.filter(keep_mask),
    )
    return drop_unused_names(filtered)


def drop_unused_names(batch: BasketBatch) -> BasketBatch:
    """Return `batch` with only the names that occur in it, and its items renumbered to match."""
    is_used = np.zeros(len(batch.names), np.bool_)
    is_used[batch.items] = True
    if is_used.all():
        return batch
    new_codes = np.cumsum(is_used, dtype=np.int32) - np.int32(1)
    return replace(batch, items=new_codes[batch.items], names=batch.names.filter(to_arrow(is_used)))
