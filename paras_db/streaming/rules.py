"""Rules with interval bounds, from a lattice. The top rules are found without listing the rest."""

from typing import NamedTuple

import numpy as np

from paras_db.errors import LimitError
from paras_db.runtime.arrays import Floats, Int64s
from paras_db.runtime.jit import compile_helper, compile_kernel
from paras_db.streaming.item_filter import FilterMasks
from paras_db.streaming.lattice import (
    MAX_LENGTH_CAP,
    Integer,
    Lattice,
    compute_bucket,
    find_in_bucket,
)

MAX_RULES = 10_000_000
MEASURES = ("support", "confidence", "lift")
"""Measure m has its lower bound in column 2 m of `RuleRows.bounds`, and its upper bound next."""
ITEMSET, ANTECEDENT, CONSEQUENT, CERTAIN = range(4)
"""The columns of `RuleRows.rules`: three node indexes, and 1 for a certain rule or else 0."""

_SUPPORT, _CONFIDENCE, _LIFT = range(3)
_MIN_ROWS_PER_CALL = 256
_MAX_ROWS_PER_CALL = 1 << 16

_SortKey = tuple[int, float, float]
"""The `CERTAIN` flag, the lower bound of the sort measure, and the lower bound of support."""
_LOWEST_SORT_KEY: _SortKey = (0, -1.0, 0.0)


class RuleRows(NamedTuple):
    """Parallel arrays with a row for each rule."""

    rules: Int64s
    """Shape (row count, 4)."""
    bounds: Floats
    """Shape (row count, 6)."""


class _Search(NamedTuple):
    """The parameters that are constant during one search."""

    min_count: int
    min_confidence: float
    sort_measure: int
    """An index into `MEASURES`."""
    rows_per_call: int


def find_rules(
    lattice: Lattice,
    min_count: int,
    min_confidence: float,
    masks: FilterMasks,
    sort: str | None,
    limit: int | None,
) -> RuleRows:
    """Return the rules that pass `masks` and whose upper bounds meet both thresholds.

    With `sort`, the order is certain rules first, then descending by the lower bound of that
    measure, then by that of support. Ties stay in lattice order. A `limit` requires a `sort`.
    Raises LimitError if the result would have more than `MAX_RULES` rows.
    """
    sort_measure = MEASURES.index(sort or "support")
    rows_per_call = _MAX_ROWS_PER_CALL
    if limit is not None:
        rows_per_call = min(rows_per_call, _MIN_ROWS_PER_CALL + limit)
    search = _Search(min_count, min_confidence, sort_measure, rows_per_call)
    # The kernel always completes an itemset, which has fewer than 2 ** length rules.
    capacity = rows_per_call + (1 << lattice.max_stored_length)
    chunks: list[RuleRows] = []
    next_node, buffered_count, cutoff = 0, 0, _LOWEST_SORT_KEY
    while next_node < lattice.get_state("node_count"):
        chunk = RuleRows(np.empty((capacity, 4), np.int64), np.empty((capacity, 6)))
        next_node, row_count = _collect_rules(lattice, next_node, search, masks, cutoff, chunk)
        chunks.append(RuleRows(chunk.rules[:row_count], chunk.bounds[:row_count]))
        buffered_count += row_count
        if buffered_count > MAX_RULES and (limit is None or limit > MAX_RULES):
            raise LimitError(
                "More than {max_rules:,} rules are possible.",
                hint="Set a lower {option.limit}, or raise a threshold.",
                code="too_many_rules",
                max_rules=MAX_RULES,
            )
        if limit == 0:
            break
        if limit is not None and buffered_count >= 2 * limit:
            top = _select_top_rows(_concatenate_rows(chunks), sort_measure, limit)
            chunks, buffered_count = [top], limit
            lower_bounds = top.bounds[-1, ::2].tolist()
            is_certain = int(top.rules[-1, CERTAIN])
            cutoff = is_certain, lower_bounds[sort_measure], lower_bounds[_SUPPORT]
    rows = _concatenate_rows(chunks)
    return rows if sort is None else _select_top_rows(rows, sort_measure, limit)


def _concatenate_rows(chunks: list[RuleRows]) -> RuleRows:
    return RuleRows(
        np.concatenate([chunk.rules for chunk in chunks]),
        np.concatenate([chunk.bounds for chunk in chunks]),
    )


def _select_top_rows(rows: RuleRows, sort_measure: int, limit: int | None) -> RuleRows:
    """Return the first `limit` rows in a stable sort by descending `_SortKey`."""
    lower_bounds = rows.bounds[:, ::2]
    keys = (-lower_bounds[:, _SUPPORT], -lower_bounds[:, sort_measure], -rows.rules[:, CERTAIN])
    order = np.lexsort(keys)[:limit]  # The last key is the primary one.
    return RuleRows(rows.rules[order], rows.bounds[order])


@compile_kernel
def _collect_rules(
    lattice: Lattice,
    first_node: int,
    search: _Search,
    masks: FilterMasks,
    cutoff: _SortKey,
    output: RuleRows,
) -> tuple[int, int]:
    """Write to `output` the rules of the nodes from `first_node` on that sort before `cutoff`.

    Stops between nodes once there are `search.rows_per_call` rows. Returns the next node to visit
    and the number of rows written.
    """
    nodes, buckets, state = lattice.nodes, lattice.buckets, lattice.state[0]
    min_count, min_confidence, sort_measure, rows_per_call = search
    item_bits, required_bits = masks
    rules, bounds = output
    basket_count, hash_shift = float(state["basket_count"]), state["hash_shift"]
    items = np.empty(MAX_LENGTH_CAP + 1, np.uint32)
    # These three are indexed by subset: a bit set of positions in `items`.
    subset_nodes = np.empty(len(rules), np.uint32)
    antecedent_bits = np.empty(len(rules), np.int64)
    consequent_bits = np.empty(len(rules), np.int64)
    row_count = 0
    for node in range(first_node, state["node_count"]):
        if row_count >= rows_per_call:
            return node, row_count
        length, count_high = np.int64(nodes[node]["length"]), nodes[node]["count_high"]
        if length < 2 or count_high < min_count:
            continue
        count_low = count_high - nodes[node]["max_missed"]
        support_low = count_low / basket_count
        # Both sides have upper bounds of at least `count_high`, so no rule scores above this.
        max_score = _compute_measure(sort_measure, count_low, count_high, count_high, basket_count)
        if not _is_ordered_before(np.int64(count_low >= min_count), max_score, support_low, cutoff):
            continue

        ancestor, available_bits = np.uint32(node), np.int64(0)
        for position in range(length - 1, -1, -1):
            item = nodes[ancestor]["item"]
            items[position] = item
            available_bits |= item_bits[item, 0] | item_bits[item, 1]
            ancestor = nodes[ancestor]["parent"]
        if required_bits & ~available_bits:
            continue

        subset_nodes[0] = antecedent_bits[0] = consequent_bits[0] = 0
        for position in range(length):
            item = items[position]
            for prefix in range(1 << position):
                subset, parent = prefix | (1 << position), subset_nodes[prefix]
                antecedent_bits[subset] = antecedent_bits[prefix] | item_bits[item, 0]
                consequent_bits[subset] = consequent_bits[prefix] | item_bits[item, 1]
                bucket_head = buckets[compute_bucket(parent, item, hash_shift)]
                subset_nodes[subset] = find_in_bucket(nodes, bucket_head, parent, item)

        full_set = (1 << length) - 1
        for subset in range(1, full_set):
            complement = full_set ^ subset
            if (antecedent_bits[subset] | consequent_bits[complement]) != required_bits:
                continue
            antecedent, consequent = nodes[subset_nodes[subset]], nodes[subset_nodes[complement]]
            antecedent_high, consequent_high = antecedent["count_high"], consequent["count_high"]
            antecedent_low = antecedent_high - antecedent["max_missed"]
            capped_count_high = min(count_high, antecedent_low)  # Confidence is at most 1.
            if capped_count_high / antecedent_low < min_confidence:
                continue
            is_certain = count_low >= min_count and count_low / antecedent_high >= min_confidence
            score = _compute_measure(
                sort_measure, count_low, antecedent_high, consequent_high, basket_count
            )
            if not _is_ordered_before(np.int64(is_certain), score, support_low, cutoff):
                continue
            rules[row_count, ITEMSET], rules[row_count, CERTAIN] = node, is_certain
            rules[row_count, ANTECEDENT] = subset_nodes[subset]
            rules[row_count, CONSEQUENT] = subset_nodes[complement]
            consequent_low = consequent_high - consequent["max_missed"]
            for measure in range(len(MEASURES)):
                numerator_high = count_high if measure == _SUPPORT else capped_count_high
                bounds[row_count, 2 * measure] = _compute_measure(
                    measure, count_low, antecedent_high, consequent_high, basket_count
                )
                bounds[row_count, 2 * measure + 1] = _compute_measure(
                    measure, numerator_high, antecedent_low, consequent_low, basket_count
                )
            row_count += 1
    return state["node_count"], row_count


@compile_helper
def _compute_measure(
    measure: int, count: int, antecedent_count: int, consequent_count: int, basket_count: float
) -> float:
    """Return `MEASURES[measure]` for a rule whose itemset has `count`."""
    if measure == _SUPPORT:
        return count / basket_count
    if measure == _CONFIDENCE:
        return count / antecedent_count
    return count * basket_count / (float(antecedent_count) * consequent_count)


@compile_helper
def _is_ordered_before(certain: Integer, score: float, support: float, other: _SortKey) -> bool:
    """Return whether the sort key `(certain, score, support)` is greater than `other`."""
    other_certain, other_score, other_support = other
    if certain != other_certain:
        return bool(certain > other_certain)
    if score != other_score:
        return score > other_score
    return support > other_support
