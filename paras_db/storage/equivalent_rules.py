"""Find the sound rules of a target that cover exactly the same baskets."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from paras_db.mining.item_bitsets import set_item_bits
from paras_db.model.dataset import BasketBatch
from paras_db.runtime.arrays import Int32s, Int64s, UInt64s, compute_offsets, to_arrow, to_numpy
from paras_db.runtime.jit import compile_kernel
from paras_db.sql.loader import load_statement

BasketIterator: TypeAlias = Callable[[], Iterable[BasketBatch]]
"""Starts a pass over the baskets of an index."""

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SHIFT = np.uint64(32)


def store_equivalent_rules(
    connection: DuckDBPyConnection, iterate_baskets: BasketIterator | None
) -> None:
    """Fill `equivalent_rules` from `sound_rules`, if the index has targets and its baskets exist.

    Rules are compared by a 64-bit hash of their antecedent's baskets, which is not stored.
    """
    if iterate_baskets is None:
        return
    rules = connection.sql(load_statement("select_rules_with_equal_counts")).to_arrow_table()
    if not len(rules):
        return
    antecedents = rules["items"].combine_chunks()
    items = antecedents.flatten().dictionary_encode()
    offsets = compute_offsets(to_numpy(pc.list_value_length(antecedents)))
    item_indexes = to_numpy(items.indices)
    no_item = to_arrow(np.array([-1], np.int32))[0]
    hashes = np.zeros(len(rules), np.uint64)
    for batch in iterate_baskets():
        index_by_code = pc.index_in(batch.names.cast(items.dictionary.type), items.dictionary)
        words = np.zeros((len(items.dictionary), -(-len(batch) // 64)), np.uint64)
        row_by_code = to_numpy(pc.coalesce(index_by_code, no_item))
        set_item_bits(batch.offsets, batch.items, row_by_code, 0, words)
        _update_hashes(words, offsets, item_indexes, hashes)

    hashed_rules = pa.Table.from_arrays(
        [rules["candidate_id"], rules["consequent_id"], to_arrow(hashes)],
        ["candidate_id", "consequent_id", "basket_hash"],
    )
    connection.register("hashed_rules", hashed_rules.to_reader().__arrow_c_stream__())
    connection.execute(load_statement("insert_equivalent_rules"))
    connection.unregister("hashed_rules")


@compile_kernel
def _update_hashes(words: UInt64s, offsets: Int64s, items: Int32s, hashes: UInt64s) -> None:
    """Mix into `hashes[i]` the intersection of the rows `items[offsets[i]:offsets[i + 1]]`."""
    for itemset in range(len(hashes)):
        state = hashes[itemset]
        for word in range(words.shape[1]):
            intersection = words[items[offsets[itemset]], word]
            for entry in range(offsets[itemset] + 1, offsets[itemset + 1]):
                intersection &= words[items[entry], word]
            state = (state ^ intersection) * _MULTIPLIER
            state = ((state ^ (state >> _SHIFT)) + _MULTIPLIER) * _MULTIPLIER
            state ^= state >> _SHIFT
        hashes[itemset] = state
