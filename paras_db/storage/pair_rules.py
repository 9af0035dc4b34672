"""Store each item's best pair rules, from which an index with kept baskets recommends."""

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from paras_db.mining.pair_counts import BasketMatrix
from paras_db.mining.pair_rules import PairRuleCounter
from paras_db.model.recommendation_constants import MIN_PAIR_COUNT, STORED_RULES_PER_ITEM
from paras_db.model.thresholds import compute_min_count
from paras_db.runtime.arrays import to_arrow, to_numpy
from paras_db.sql.loader import load_statement
from paras_db.storage.basket_matrix import read_basket_matrix

PAIR_RULES_TABLE = "_paras_store.pair_rules"
"""A statement that reads it must name `baskets` and `catalog` too, from which it is filled."""


def store_pair_rules(connection: DuckDBPyConnection, threads: int) -> None:
    """Replace the rows of `pair_rules` in the index that `connection` uses."""
    ((uses_kept_pairs, min_support),) = connection.execute(
        """SELECT keeps_baskets AND (targets = [] OR range_columns = []), min_support
           FROM _paras_store.metadata"""
    ).fetchall()
    if not uses_kept_pairs:
        return
    matrix = read_matrix_by_item_id(connection)
    min_count = compute_min_pair_count(min_support, matrix.basket_count)
    rules = PairRuleCounter(matrix, min_count, threads).count_rules(STORED_RULES_PER_ITEM)
    del matrix
    first_rows = np.searchsorted(rules.antecedents, rules.antecedents)
    columns = {
        "antecedent_item_id": rules.antecedents,
        "pair_rank": np.arange(1, len(first_rows) + 1) - first_rows,
        "consequent_item_id": rules.consequents,
        "support_count": rules.counts,
        "scaled_score": rules.scores,
    }
    table = pa.Table.from_arrays(list(map(to_arrow, columns.values())), list(columns))
    connection.register("counted_rules", table.to_reader().__arrow_c_stream__())
    connection.execute(
        f"TRUNCATE {PAIR_RULES_TABLE}; INSERT INTO {PAIR_RULES_TABLE} BY NAME FROM counted_rules"
    )
    connection.unregister("counted_rules")


def read_matrix_by_item_id(connection: DuckDBPyConnection) -> BasketMatrix:
    """Return the kept baskets, with the item ids of `list_recommendable_items` as numbers."""
    item_ids = connection.sql(load_statement("recommendable_item_ids")).to_arrow_table()
    return read_basket_matrix(connection, to_numpy(item_ids["item_id"]))


def compute_min_pair_count(support_floor: float, basket_count: int) -> int:
    """Return the number of kept baskets that a pair rule needs."""
    return min(MIN_PAIR_COUNT, compute_min_count(support_floor, basket_count))
