"""The test stage: find an index's sound rules, run the stratified tests, and store the results."""

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from paras_db.model.ranges import RangeMetadata
from paras_db.runtime.arrays import Floats, compute_offsets, to_arrow, to_numpy
from paras_db.sql.loader import load_statement
from paras_db.stats.customers import CustomerFunction
from paras_db.stats.rule_tests import MomentFunction, run_tests_on_sound_rules
from paras_db.stats.soundness import ItemsetTable, compute_log_corrections

SOUND_RULES_TABLE = "_paras_store.sound_rules"
"""A statement that reads `stratifications` must name this too, as they are filled together."""


def store_sound_rules(
    connection: DuckDBPyConnection,
    compute_moments: MomentFunction | None,
    count_customers: CustomerFunction | None = None,
) -> None:
    """Fill the tables `sound_rules` and `stratifications` from the stored rules and itemsets.

    Args:
        connection: Uses the index, and may write to it.
        compute_moments: Counts itemsets in the strata of the index's baskets, if they exist.
        count_customers: Counts the customers of itemsets in those baskets, if they have any.
    """
    ((basket_count, non_redundant, rejected_cuts),) = connection.execute(
        "SELECT baskets, non_redundant, rejected_cuts FROM _paras_store.metadata"
    ).fetchall()
    candidates = connection.sql(load_statement("select_finding_candidates")).to_arrow_table()
    if not len(candidates):
        return
    items = connection.sql("SELECT name FROM _paras_store.items ORDER BY item_id").to_arrow_table()
    item_names = items["name"].combine_chunks()
    itemsets = _fetch_itemsets(connection, basket_count)
    antecedent_ids, consequent_ids, support_counts = (
        to_numpy(candidates[name]).astype(np.int64)
        for name in ("antecedent_id", "consequent_id", "support_count")
    )
    sound_indexes, results = run_tests_on_sound_rules(
        itemsets,
        item_names,
        antecedent_ids,
        consequent_ids,
        support_counts,
        compute_moments,
    )

    rule_sizes = np.diff(itemsets.offsets)[antecedent_ids[sound_indexes]] + 1
    search_item_count = RangeMetadata(rejected_cuts=rejected_cuts).count_search_items(len(items))
    log_corrections = compute_log_corrections(search_item_count, int(rule_sizes.max(initial=0)))
    tested_rules = candidates.take(to_arrow(sound_indexes))
    columns = {
        "unit_bound": to_arrow(np.exp(-log_corrections[rule_sizes])),
        "expected_counts": _to_row_lists(results.expected_counts),
        "p_values": _to_row_lists(results.p_values),
        "expected_count": to_arrow(results.expected_counts.max(axis=1)),
        "p_value": to_arrow(results.p_values.max(axis=1)),
        "has_enough_customers": to_arrow(np.ones(len(sound_indexes), np.bool_)),
    }
    if count_customers is not None and len(sound_indexes):
        with_rules = itemsets.append_rules(
            antecedent_ids[sound_indexes], consequent_ids[sound_indexes], results.support_counts
        )
        rule_itemset_ids = len(itemsets.counts) + np.arange(len(sound_indexes))
        columns |= count_customers(with_rules, item_names, rule_itemset_ids).to_columns()
    for name, column in columns.items():
        tested_rules = tested_rules.append_column(name, column)
    connection.register("tested_rules", tested_rules.to_reader().__arrow_c_stream__())
    connection.execute(load_statement("insert_sound_rules"), {"non_redundant": non_redundant})
    connection.unregister("tested_rules")
    for position, stratification in enumerate(results.stratifications, 1):
        connection.execute(
            "INSERT INTO _paras_store.stratifications VALUES (?, ?, ?, ?)",
            [position, stratification.name, stratification.unit, stratification.by_size],
        )


def _fetch_itemsets(connection: DuckDBPyConnection, basket_count: int) -> ItemsetTable:
    """Return the stored itemsets, which are in id order, after the empty one."""
    rows = connection.sql(
        "SELECT size, item_ids, support_count FROM _paras_store.itemsets"
    ).to_arrow_table()
    return ItemsetTable(
        compute_offsets(np.append(0, to_numpy(rows["size"]))),
        to_numpy(rows["item_ids"].combine_chunks().flatten()) - np.int32(1),
        np.append(basket_count, to_numpy(rows["support_count"])),
    )


def _to_row_lists(matrix: Floats) -> pa.Array:
    """Return each row of `matrix` as a list."""
    offsets = np.arange(len(matrix) + 1) * matrix.shape[1]
    return pa.LargeListArray.from_arrays(to_arrow(offsets), to_arrow(matrix.ravel()))
