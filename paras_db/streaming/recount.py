"""CARMA's Phase II: a second pass over the baskets turns count intervals into exact counts."""

from collections.abc import Iterator

import numpy as np

from paras_db.model.basket_store import BasketStore
from paras_db.model.item_dictionary import ItemDictionary
from paras_db.runtime.arrays import Int32s, Int64s
from paras_db.runtime.progress import ProgressCallback
from paras_db.streaming.lattice import Lattice, prune_lattice
from paras_db.streaming.limits import MAX_WORK, UNREACHABLE_COUNT
from paras_db.streaming.scan_kernel import ScanBuffers, ScanSettings, scan_baskets

_CHUNK_COUNT = 16
"""The lattice is pruned after each chunk of baskets, and the pass ends once all is exact."""


def recount_lattice(
    running: Lattice,
    dictionary: ItemDictionary,
    baskets: BasketStore,
    min_count: int,
    progress: ProgressCallback,
) -> Lattice | None:
    """Return an exact lattice of all items and all itemsets with at least `min_count`.

    `running` is the lattice of Phase I over `baskets`. It must not need recovery, and is not
    modified. Phase II never adds an itemset, so the result is None if one may be missing. The pass
    counts each itemset's occurrences before its insertion, which decides that more often than
    `max_missed` can. The result is also None if a basket exceeds `MAX_WORK`.
    """
    lattice, basket_count = running.copy_for_recount(), running.get_state("basket_count")
    lattice.state["min_pair_count"] = min_count
    buffers = ScanBuffers.allocate(MAX_WORK)
    settings = ScanSettings(
        support=0.0,
        prune_interval=UNREACHABLE_COUNT,
        max_itemsets=UNREACHABLE_COUNT,
        max_work=MAX_WORK,
        recount_min_count=min_count,
    )
    counts_since_insertion = lattice.stored_nodes["count_high"] - lattice.stored_nodes["max_missed"]
    counts_since_insertion = counts_since_insertion[_finalize_counts(lattice, min_count)]
    for offsets, items in _split_baskets(baskets, dictionary, basket_count // _CHUNK_COUNT + 1):
        chunk_start = lattice.get_state("basket_count")
        progress("Recounting", chunk_start / basket_count)
        if not lattice.stored_nodes["max_missed"].any():
            break
        lattice = lattice.ensure_capacity(MAX_WORK + int(np.diff(offsets).max()), 0)
        ceiling_sums = np.zeros(len(offsets), np.int64)  # Only insertions use them.
        scanned_count = 0
        while scanned_count < len(offsets) - 1:
            scan_baskets(lattice, buffers, settings, offsets[scanned_count:], items, ceiling_sums)
            # An early basket can need more work with the final lattice than it did in Phase I.
            if lattice.get_state("cap_lowered_at"):
                return None
            scanned_count = lattice.get_state("basket_count") - chunk_start
        counts_since_insertion = counts_since_insertion[_finalize_counts(lattice, min_count)]
    lattice.state["basket_count"] = basket_count
    missed_counts = lattice.stored_nodes["count_high"] - counts_since_insertion
    return None if lattice.can_lack_itemset(min_count, missed_counts) else lattice


def _finalize_counts(lattice: Lattice, min_count: int) -> Int64s:
    """Make exact each node whose `first_basket` the pass has reached, and prune at `min_count`.

    Returns the previous index of each remaining node.
    """
    nodes = lattice.stored_nodes
    is_exact = nodes["first_basket"] <= lattice.get_state("basket_count") + 1
    nodes["count_high"] -= np.where(is_exact, nodes["max_missed"], 0)
    nodes["max_missed"][is_exact] = 0
    new_indexes = prune_lattice(lattice, min_count)
    return np.append(0, np.flatnonzero(new_indexes))  # The root remains at index 0.


def _split_baskets(
    baskets: BasketStore, dictionary: ItemDictionary, chunk_size: int
) -> Iterator[tuple[Int64s, Int32s]]:
    """Yield `(offsets, items)` for at most `chunk_size` baskets, numbered by `dictionary`."""
    for batch in baskets.iter_baskets():
        items = dictionary.lookup_ids(batch.names)[batch.items]
        for start in range(0, len(batch), chunk_size):
            yield batch.offsets[start : start + chunk_size + 1], items
