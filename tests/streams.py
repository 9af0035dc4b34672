"""Helpers that build streams and assert their invariants."""

import math
from collections import Counter

import pytest
from oracle import iter_subsets

import paras_db
from paras_db import Stream

PHASE_ONE_ONLY = {"support_factor": 1, "spool_mb": 0}
"""Keywords for Phase I at `min_support` itself, without recovery."""
PUBLIC_TABLES = ["itemsets", "rules", "regions", "neighbor_edges", "dominating_locations"]
ignore_stream_warnings = pytest.mark.filterwarnings("ignore::paras_db.StreamWarning")


def make_stream(baskets, *thresholds, **keywords):
    stream = Stream(*thresholds, **keywords)
    stream.add(baskets)
    return stream


def get_lattice(stream):
    """Return CARMA's [count, firstTrans, maxMissed] for each stored itemset."""
    return {
        frozenset(row["items"]): [
            row["count_low"],
            row["first_basket"],
            row["count_high"] - row["count_low"],
        ]
        for row in stream.itemsets().to_pylist()
    }


def count_itemsets(baskets, max_length=None):
    return Counter(
        itemset for basket in baskets for itemset in iter_subsets(set(basket), 1, max_length)
    )


def assert_stream_invariants(stream, true_counts):
    """Assert that each interval contains the true count, and no guaranteed itemset is missing."""
    lattice, guaranteed_support = get_lattice(stream), stream.guaranteed_support
    length_cap, is_complete = stream.length_cap or math.inf, stream.is_complete
    for itemset, (count, _, max_missed) in lattice.items():
        assert count <= true_counts[itemset] <= count + max_missed
        assert len(itemset) <= length_cap
    for itemset in true_counts.keys() - lattice.keys():
        support = true_counts[itemset] / stream.baskets
        assert support < guaranteed_support or len(itemset) > length_cap
        assert not (is_complete and support >= stream.min_support)
    return lattice


def assert_same_index(path, source, **keywords):
    """Assert that the index at `path` equals an ingest of `source` with `keywords`."""
    with paras_db.open(path) as actual, paras_db.ingest(source, ":memory:", **keywords) as expected:
        assert actual.info.rules > 0
        for name in ("baskets", "min_support", "min_confidence", "max_length"):
            assert getattr(actual.info, name) == getattr(expected.info, name)
        for table in PUBLIC_TABLES:
            query = f"FROM {table} ORDER BY ALL"
            assert actual.sql(query).to_pylist() == expected.sql(query).to_pylist()
