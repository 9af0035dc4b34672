"""Find, once for an index, every pair of items that `substitutes` can report at any setting."""

from collections.abc import Iterable, Iterator
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from paras_db.indexing.baskets.store import StoredBaskets
from paras_db.mining.pair_counts import BasketMatrix, PairCounts, map_pair_counts
from paras_db.model.ranges import get_item_column
from paras_db.runtime.arrays import Int64s, to_arrow, to_numpy
from paras_db.stats.customers import count_customers
from paras_db.stats.negative_pairs import (
    NegativePairs,
    PairSearch,
    run_fisher_tests,
    run_stratified_test,
)
from paras_db.stats.soundness import ItemsetTable
from paras_db.stats.strata import build_stratifications, encode_values
from paras_db.stats.stratum_counts import CodedBaskets


def build_substitute_tables(
    baskets: StoredBaskets, layout: str, threads: int
) -> dict[str, Iterable[pa.Table]]:
    """Return the rows of `item_counts` and `substitute_pairs`, which are computed when iterated."""
    count_items = cache(partial(baskets.rows.count_items, len(baskets.catalog)))

    def iterate_item_counts() -> Iterator[pa.Table]:
        items = np.flatnonzero(count_items())
        yield _build_table(item_no=items + 1, support_count=count_items()[items])

    def iterate_pairs() -> Iterator[pa.Table]:
        pairs = _find_negative_pairs(baskets, count_items(), layout == "table", threads)
        if len(pairs.counts):
            yield _build_pair_rows(pairs, baskets, threads)

    return {"item_counts": iterate_item_counts(), "substitute_pairs": iterate_pairs()}


def insert_substitute_tables(
    connection: DuckDBPyConnection, baskets: StoredBaskets, layout: str, threads: int
) -> None:
    """Insert the rows of `build_substitute_tables` into the index that `connection` uses."""
    for table_name, batches in build_substitute_tables(baskets, layout, threads).items():
        for rows in batches:
            connection.register("incoming", rows)
            connection.execute(f"INSERT INTO _paras_store.{table_name} BY NAME FROM incoming")
            connection.unregister("incoming")


def _find_negative_pairs(
    baskets: StoredBaskets, item_counts: Int64s, is_table: bool, threads: int
) -> NegativePairs:
    """Return the pairs that pass Fisher's test and each stratified test at their loosest bound."""
    search = _plan_search(baskets, item_counts, is_table)
    ranks = search.list_ranks_with_partners()
    if not len(ranks):
        return NegativePairs.from_parts([])
    rank_by_item = np.zeros(len(item_counts), np.int64)
    rank_by_item[search.items] = np.arange(len(search.items))

    def test_block(block: PairCounts) -> NegativePairs:
        block_ranks = rank_by_item[block.antecedents]
        return run_fisher_tests(search, block_ranks, block.offsets, block.consequents, block.counts)

    item_lists = ((batch.offsets, batch.items) for batch in baskets.iter_baskets())
    matrix = BasketMatrix.from_batches(item_lists, len(item_counts))
    antecedents = search.items[ranks].astype(np.int32)
    pairs = NegativePairs.from_parts(
        list(map_pair_counts(test_block, matrix, antecedents, 1, threads))
    )
    coded_baskets = CodedBaskets(matrix.offsets, matrix.items)
    del matrix  # Frees its postings.
    if not len(pairs.counts):
        return pairs
    batches = baskets.iter_baskets(with_attributes=True)
    attribute_tables = [batch.attributes for batch in batches if batch.attributes is not None]
    attributes = pa.concat_tables(attribute_tables) if attribute_tables else None
    strata = build_stratifications(
        np.diff(coded_baskets.offsets), attributes, is_table=is_table, include_single_size=True
    )
    for stratification, stratum_ids in strata.items():
        if len(pairs.counts):
            pairs = run_stratified_test(
                pairs, coded_baskets, len(item_counts), stratum_ids, stratification.by_size, threads
            )
    return pairs


def _plan_search(baskets: StoredBaskets, item_counts: Int64s, is_table: bool) -> PairSearch:
    """Group the items by each category, and in a table by the column in their name."""
    column_ids = np.arange(len(item_counts))
    if is_table:
        names = baskets.item_names.to_pylist()
        _, column_ids = np.unique(list(map(get_item_column, names)), return_inverse=True)
    category_ids = [
        encode_values(
            pc.list_flatten(pc.list_slice(baskets.catalog["categories"], index, index + 1))
        )
        for index in range(len(baskets.features.categories))
    ]
    return PairSearch.from_item_counts(baskets.rows.count, item_counts, column_ids, category_ids)


def _build_pair_rows(pairs: NegativePairs, baskets: StoredBaskets, threads: int) -> pa.Table:
    """Return `pairs` as rows of `substitute_pairs`, without those that fail the customer test."""
    names = baskets.item_names
    # The two items of a pair are in name order.
    items = np.array([pairs.frequent_items, pairs.rare_items])
    name_ranks = to_numpy(pc.rank(names))
    items = np.take_along_axis(items, name_ranks[items].argsort(axis=0), axis=0)
    rows = _build_table(
        item_no_a=items[0] + 1,
        item_no_b=items[1] + 1,
        support_count=pairs.counts,
        expected_count=pairs.expected_counts,
        p_value=pairs.p_values,
    )
    if not baskets.features.has_customers:
        return rows
    single_items = ItemsetTable(
        np.append(0, np.arange(len(names) + 1)),
        np.arange(len(names), dtype=np.int32),
        np.zeros(len(names) + 1, np.int64),
    )
    itemset_ids = items.ravel() + 1
    customers = count_customers(single_items, names, itemset_ids, baskets.iter_baskets, threads)
    counts_a, counts_b = customers.customer_counts.reshape(2, -1)
    rows = rows.append_column("customer_count_a", to_arrow(counts_a))
    rows = rows.append_column("customer_count_b", to_arrow(counts_b))
    is_a_passing, is_b_passing = customers.is_passing.reshape(2, -1)
    return rows.filter(to_arrow(is_a_passing & is_b_passing))


def _build_table(**columns: np.ndarray) -> pa.Table:
    return pa.Table.from_arrays(list(map(to_arrow, columns.values())), list(columns))
