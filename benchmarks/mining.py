"""Itemsets from baskets in memory. Both sides start from the same Python lists."""

from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.harness import make_speedup_row, publish_row
from benchmarks.peers import time_pyfim_itemsets
from paras_db.mining.budget import Budget
from paras_db.mining.local import LocalMiner
from paras_db.model.basket_store import BasketStore
from paras_db.model.item_dictionary import ItemDictionary
from paras_db.model.thresholds import compute_min_count
from paras_db.readers import ReadOptions, read_dataset
from paras_db.runtime.resources import Resources

PUBLIC_SUPPORTS = {"T10I4D100K": 0.0001, "retail": 0.0002, "chess": 0.6, "mushroom": 0.1}
GENERATED_SUPPORTS = {"clicks": 0.001, "dense rows": 0.35, "many items": 0.00002, "tiny": 0.01}


def mine_itemsets(baskets, support, threads=None):
    """Return the frequent itemsets of `baskets`, a list of lists."""
    resources = Resources.from_options(threads, None)
    batches = read_dataset(baskets, ReadOptions(), threads=resources.threads).batches
    with closing(BasketStore(resources.memory_bytes)) as store:
        store.add_batches(batches, resources.threads)
        miner = LocalMiner(store, None, resources.threads)
        return miner.mine_itemsets(compute_min_count(support, len(baskets)), Budget())


def measure(bench):
    """Yield the rows of this section."""
    for name, support in (PUBLIC_SUPPORTS | GENERATED_SUPPORTS).items():
        baskets = bench.read_baskets(name)
        support = max(support, 5 / len(baskets)) if bench.quick else support
        seconds, itemsets = bench.time_call(
            lambda baskets=baskets, support=support: mine_itemsets(baskets, support), 9
        )
        peer_seconds, algorithm, peer_counts = time_pyfim_itemsets(
            bench, baskets, support, 5 if name in PUBLIC_SUPPORTS else 3
        )
        # pyfim omits an item that is in every basket.
        assert peer_counts == sorted(itemsets.counts[itemsets.counts < len(baskets)].tolist())
        label = (
            f"{name}{'' if name in PUBLIC_SUPPORTS else ' (generated)'} at {support:.5f}".rstrip(
                "0"
            )
        )
        note = f"pyfim {algorithm}; {len(itemsets):,} itemsets"
        row = make_speedup_row(
            f"{label}, all threads",
            seconds,
            peer_seconds,
            2 if name in PUBLIC_SUPPORTS else None,
            note,
        )
        yield publish_row(row) if name == "tiny" else row
        if name in PUBLIC_SUPPORTS:
            single_thread_seconds, _ = bench.time_call(
                lambda baskets=baskets, support=support: mine_itemsets(baskets, support, threads=1),
                9,
            )
            yield publish_row(make_speedup_row(label, single_thread_seconds, peer_seconds, 2, note))
    yield measure_id_assignment(bench)


def measure_id_assignment(bench):
    """Return a row for ItemDictionary against Arrow, which rehashes all known names per batch."""
    rng, name_count = np.random.default_rng(0), 100_000 if bench.quick else 1_000_000
    draws = (rng.choice(name_count, name_count // 10, replace=False) for _ in range(40))
    batches = [pa.array(draw).cast(pa.string()) for draw in draws]

    def assign_with_dictionary():
        dictionary = ItemDictionary()
        return [dictionary.assign_ids(names) for names in batches][-1]

    def assign_with_arrow():
        known_names = batches[0][:0]
        for names in batches:
            encoded = pc.dictionary_encode(pa.chunked_array([known_names, names])).chunks[-1]
            known_names = encoded.dictionary
        return encoded.indices

    (seconds, item_ids), (peer_seconds, indices) = (
        bench.time_call(assign_with_dictionary, 5),
        bench.time_call(assign_with_arrow, 3),
    )
    assert item_ids.tolist() == indices.to_pylist()
    label = f"Numbering {name_count:,} names in 40 batches (generated)"
    return make_speedup_row(label, seconds, peer_seconds, 1, "Arrow's dictionary_encode")
