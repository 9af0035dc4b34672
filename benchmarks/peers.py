"""Other libraries at their best settings. Reading the input is never part of their time."""

import fim
import mlxtend.frequent_patterns
import numpy as np
import pandas as pd
import rusket
import scipy.sparse

from paras_db.model.thresholds import compute_min_count

PYFIM_MINERS = {"Apriori": fim.apriori, "Eclat": fim.eclat, "FP-growth": fim.fpgrowth}


def time_pyfim_itemsets(bench, baskets, support, runs=5):
    """Return the seconds, name and sorted itemset counts of the faster of Eclat and FP-growth."""
    min_count, results = compute_min_count(support, len(baskets)), []
    for name in ("Eclat", "FP-growth"):
        seconds, itemsets = bench.time_call(
            lambda name=name: PYFIM_MINERS[name](baskets, supp=-min_count, report="a"),
            runs,
            warm_up=False,
        )
        results.append((seconds, name, sorted(count for _, count in itemsets)))
    return min(results)


def time_pyfim_rules(bench, name, baskets, support, confidence, runs=1):
    """Return the seconds and the rule count of pyfim, whose consequents have one item."""
    options = {"supp": -compute_min_count(support, len(baskets)), "conf": confidence * 100}
    seconds, rules = bench.time_call(
        lambda: PYFIM_MINERS[name](baskets, target="r", mode="o", zmin=2, report="ac", **options),
        runs,
        warm_up=False,
    )
    return seconds, len(rules)


def check_pyfim_rule_count(index, support, confidence, rule_count):
    """Check `rule_count`. pyfim uses percentages, so it may omit rules exactly at `confidence`."""
    inclusive_count, exclusive_count = (
        len(index.rules(support, threshold, max_consequent=1))
        for threshold in (confidence, confidence + 1e-12)
    )
    assert exclusive_count <= rule_count <= inclusive_count, (
        exclusive_count,
        rule_count,
        inclusive_count,
    )


def time_rusket(bench, name, support, confidence):
    """Return the seconds from a sparse matrix of a dataset to its rules."""

    def measure():
        matrix = _to_sparse_matrix(bench.read_baskets(name))

        def mine_rules():
            itemsets = rusket.fpgrowth(matrix, min_support=support)
            return rusket.association_rules(
                itemsets,
                num_itemsets=matrix.shape[0],
                metric="confidence",
                min_threshold=confidence,
            )

        seconds, rules = bench.time_call(mine_rules, 3, warm_up=False)
        _check_rule_count(bench, name, support, confidence, len(rules))
        return seconds

    return bench.get_cached(("rusket", name, support, confidence), measure)


def time_mlxtend(bench, support):
    """Return the seconds from a one-hot DataFrame of T10I4D100K to its rules at confidence 0.6."""
    frame = pd.DataFrame(_to_sparse_matrix(bench.read_baskets("T10I4D100K")).toarray())

    def mine_rules():
        itemsets = mlxtend.frequent_patterns.fpgrowth(frame, min_support=support, use_colnames=True)
        return mlxtend.frequent_patterns.association_rules(itemsets, min_threshold=0.6)

    seconds, rules = bench.time_call(mine_rules, 1, warm_up=False)
    _check_rule_count(bench, "T10I4D100K", support, 0.6, len(rules))
    return seconds


def _to_sparse_matrix(baskets):
    offsets = np.cumsum([0, *map(len, baskets)])
    return scipy.sparse.csr_matrix((np.ones(offsets[-1], bool), np.concatenate(baskets), offsets))


def _check_rule_count(bench, name, support, confidence, rule_count):
    """Check `rule_count`. rusket and mlxtend divide floats, so may omit rules at `confidence`."""
    index = bench.get_index(name, support, confidence)
    inclusive_count, exclusive_count = index.count(), index.count(support, confidence + 1e-12)
    assert exclusive_count <= rule_count <= inclusive_count, (
        exclusive_count,
        rule_count,
        inclusive_count,
    )
