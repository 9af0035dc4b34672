"""Compute the consequents of non-redundant rules, with their counts and productivity.

A consequent is usually neither closed nor a generator, so it is not in the lattice. Its count is
that of its closure, which is computed by adding one item at a time.

In the kernels, `int(np.int64(...))` gives each helper one signature, so it is compiled once.
"""

from typing import NamedTuple

import numpy as np

from paras_db.rules.closed import ClosedItemsets, compute_extended_closure, get_cached_closure
from paras_db.rules.lattice import Lattice, Nodes, find_child
from paras_db.runtime.arrays import Bools, Int32s, Int64s, Integer, UInt32s, compute_offsets
from paras_db.runtime.jit import compile_helper, compile_kernel

ItemsetArrays = tuple[Int64s, UInt32s, Int64s]
"""The offsets, ranks and counts of a list of itemsets."""

_STACK_CAPACITY = 34
"""The miner's maximum generator size of 32, plus space for a sentinel."""

_ANTECEDENT_ITEM, _NEXT_INDEX, _SUBSET_NODE, _UNION_CLOSURE = range(4)
"""The row indexes of the `stack` array of `_is_productive`."""


class ConsequentBatch(NamedTuple):
    """The consequents of a batch of rules, and the single-item rules that those rules represent.

    A rule A => B represents A => {b}, for b in B, if A + b has the same closure as A + B. Only
    the productive single-item rules are listed.
    """

    consequents: ItemsetArrays
    """By rule: its consequent."""
    productive: Bools
    """By rule: whether it is productive."""
    single_antecedents: UInt32s
    """By single-item rule: the node of A."""
    single_items: UInt32s
    """By single-item rule: the rank b."""
    single_itemsets: ItemsetArrays
    """For each single-item rule in turn: A + b without each item of A, and then A + b itself."""
    single_full_indexes: Int64s
    """By single-item rule: the index of A + b in `single_itemsets`."""


def compute_consequents(
    lattice: Lattice, closed: ClosedItemsets, closures: Int32s, antecedents: UInt32s
) -> ConsequentBatch:
    """Complete the rules from each generator node `antecedents[i]` to the rest of `closures[i]`."""
    nodes = lattice.nodes
    closure_sizes = closed.offsets[closures + 1] - closed.offsets[closures]
    offsets = compute_offsets(closure_sizes - nodes.sizes[antecedents])
    items = np.empty(offsets[-1], np.uint32)
    is_single_rule = np.zeros(offsets[-1], np.bool_)
    counts = np.empty(len(closures), np.int64)
    productive = np.empty(len(closures), np.bool_)
    scratch = np.empty((3, len(nodes.counts)), np.uint32)
    _fill_consequents(
        nodes,
        closed,
        lattice.min_subset_counts,
        closures,
        antecedents,
        scratch,
        items,
        is_single_rule,
        counts,
        productive,
    )

    single_entries = np.flatnonzero(is_single_rule)
    single_antecedents = antecedents[np.searchsorted(offsets, single_entries, "right") - 1]
    single_items = items[single_entries]
    # An antecedent of k items gives k itemsets of size k, and then one of size k + 1.
    antecedent_sizes = nodes.sizes[single_antecedents].astype(np.int64)
    full_indexes = np.cumsum(antecedent_sizes + 1) - 1
    itemset_sizes = antecedent_sizes.repeat(antecedent_sizes + 1)
    itemset_sizes[full_indexes] += 1
    itemset_items = np.empty(itemset_sizes.sum(), np.uint32)
    itemset_counts = np.empty_like(itemset_sizes)
    _fill_single_rule_itemsets(
        nodes, closed, single_antecedents, single_items, scratch, itemset_items, itemset_counts
    )
    return ConsequentBatch(
        consequents=(offsets, items, counts),
        productive=productive,
        single_antecedents=single_antecedents,
        single_items=single_items,
        single_itemsets=(compute_offsets(itemset_sizes), itemset_items, itemset_counts),
        single_full_indexes=full_indexes,
    )


@compile_helper
def _write_node_items(nodes: Nodes, node: np.uint32, items: Int64s) -> int:
    """Write the ascending ranks of `node` and then a sentinel -1 to `items`; return its size."""
    size = int(np.int64(nodes.sizes[node]))
    items[size] = -1
    for index in range(size - 1, -1, -1):
        items[index] = nodes.items[node]
        node = nodes.links[nodes.link_ends[node] - 1]
    return size


@compile_kernel
def _fill_consequents(
    nodes: Nodes,
    closed: ClosedItemsets,
    min_subset_counts: Int64s,
    closures: Int32s,
    antecedents: UInt32s,
    scratch: UInt32s,
    consequent_items: UInt32s,
    is_single_rule: Bools,
    consequent_counts: Int64s,
    productive: Bools,
) -> None:
    """Write each rule's consequent, the consequent's count, and whether the rule is productive.

    Args:
        nodes, min_subset_counts: The fields of the generators' `Lattice`.
        closed: The closed itemsets.
        closures: By rule: the closure index of its full itemset.
        antecedents: By rule: the node of its antecedent.
        scratch: The buffer for `compute_extended_closure`.
        consequent_items: Output. The ranks of all consequents, concatenated.
        is_single_rule: Zeroed output, parallel to `consequent_items`. Whether the rule represents
            a productive single-item rule that predicts this item.
        consequent_counts, productive: Output, by rule.
    """
    stack = np.empty((4, _STACK_CAPACITY), np.int64)
    antecedent_items = stack[_ANTECEDENT_ITEM]
    cache = closed.extension_cache
    closed_items = closed.items
    item_count = np.int64(nodes.child_offsets[1]) - 1
    output_index = 0
    for rule in range(len(closures)):
        rule_closure = int(np.int64(closures[rule]))
        antecedent = antecedents[rule]
        size = _write_node_items(nodes, antecedent, antecedent_items)
        antecedent_closure = int(np.int64(closed.closure_by_node[antecedent]))
        confidence = closed.counts[rule_closure] / nodes.counts[antecedent]
        min_subset_count = min_subset_counts[antecedent]
        antecedent_index = 0
        consequent_closure = len(closed.counts) - 1  # The empty itemset.
        for entry in range(closed.offsets[rule_closure], closed.offsets[rule_closure + 1]):
            # Both item lists are ascending, so a merge skips the antecedent's items.
            item = np.int64(closed_items[entry])
            if item == antecedent_items[antecedent_index]:
                antecedent_index += 1
                continue

            # Add `item` to the consequent, whose closure cannot grow beyond `rule_closure`.
            if consequent_closure != rule_closure:
                extended = get_cached_closure(cache, consequent_closure * item_count + item)
                if extended < 0:
                    extended = compute_extended_closure(
                        nodes, closed, consequent_closure, item, scratch
                    )
                consequent_closure = extended

            # This rule represents antecedent => {item} if both have the same closure.
            if antecedent_closure == rule_closure:
                single_closure = rule_closure
            else:
                single_closure = get_cached_closure(cache, antecedent_closure * item_count + item)
            if single_closure < 0:
                single_closure = compute_extended_closure(
                    nodes, closed, antecedent_closure, item, scratch
                )
            if single_closure == rule_closure:
                item_closure = int(np.int64(closed.closure_by_node[item + 1]))
                is_single_rule[output_index] = _is_productive(
                    nodes, closed, size, item_closure, confidence, min_subset_count, stack, scratch
                )
            consequent_items[output_index] = item
            output_index += 1
        consequent_counts[rule] = closed.counts[consequent_closure]
        productive[rule] = _is_productive(
            nodes, closed, size, consequent_closure, confidence, min_subset_count, stack, scratch
        )


@compile_kernel
def _fill_single_rule_itemsets(
    nodes: Nodes,
    closed: ClosedItemsets,
    antecedents: UInt32s,
    consequent_items: UInt32s,
    scratch: UInt32s,
    items: UInt32s,
    counts: Int64s,
) -> None:
    """Write the `items` and `counts` of `ConsequentBatch.single_itemsets`.

    Rule i is from the node `antecedents[i]` to the rank `consequent_items[i]`. `scratch` is the
    buffer for `compute_extended_closure`.
    """
    antecedent_items = np.empty(_STACK_CAPACITY, np.int64)
    item_count = np.int64(nodes.child_offsets[1]) - 1
    entry_index = 0
    itemset_index = 0
    for rule in range(len(antecedents)):
        antecedent = antecedents[rule]
        item = np.int64(consequent_items[rule])
        size = _write_node_items(nodes, antecedent, antecedent_items)
        for omitted_index in range(size + 1):  # The last iteration omits no item.
            if omitted_index == size:
                subset = antecedent
            else:
                subset = nodes.links[nodes.link_ends[antecedent] - size + omitted_index]
            subset_closure = int(np.int64(closed.closure_by_node[subset]))
            closure = get_cached_closure(closed.extension_cache, subset_closure * item_count + item)
            if closure < 0:
                closure = compute_extended_closure(nodes, closed, subset_closure, item, scratch)
            counts[itemset_index] = closed.counts[closure]
            itemset_index += 1

            # Merge `item` into the subset's ascending ranks.
            is_inserted = False
            for index in range(size + 1):
                if not is_inserted and (index == size or antecedent_items[index] > item):
                    items[entry_index] = item
                    entry_index += 1
                    is_inserted = True
                if index < size and index != omitted_index:
                    items[entry_index] = antecedent_items[index]
                    entry_index += 1


@compile_helper
def _is_productive(
    nodes: Nodes,
    closed: ClosedItemsets,
    antecedent_size: Integer,
    consequent_closure: int,
    confidence: float,
    min_subset_count: int,
    stack: Int64s,
    scratch: UInt32s,
) -> bool:
    """Return whether every proper subset of the antecedent gives less than `confidence`.

    The subsets are enumerated depth-first, from the empty one. None has a count below
    `min_subset_count`, which bounds the confidence of a subset's extensions and prunes the search.

    `stack` has shape (4, `_STACK_CAPACITY`), with the antecedent's ranks in row `_ANTECEDENT_ITEM`.
    The other rows are scratch. For each depth they have the index of the next item to add, the
    subset's node, and the closure index of the subset's union with the consequent.
    """
    if closed.counts[consequent_closure] / nodes.counts[0] >= confidence:
        return False
    item_count = np.int64(nodes.child_offsets[1]) - 1
    depth = 0
    stack[_NEXT_INDEX, 0] = 0
    stack[_SUBSET_NODE, 0] = 0
    stack[_UNION_CLOSURE, 0] = consequent_closure
    while depth >= 0:
        index = stack[_NEXT_INDEX, depth]
        subset = stack[_SUBSET_NODE, depth]
        closure = stack[_UNION_CLOSURE, depth]
        can_prune = closed.counts[closure] / min_subset_count < confidence
        if index == antecedent_size or depth == antecedent_size - 1 or can_prune:
            depth -= 1
            continue
        item = stack[_ANTECEDENT_ITEM, index]
        stack[_NEXT_INDEX, depth] = index + 1
        extended_closure = get_cached_closure(closed.extension_cache, closure * item_count + item)
        if extended_closure < 0:
            extended_closure = compute_extended_closure(nodes, closed, closure, item, scratch)
        extended_subset = find_child(
            nodes.child_offsets, nodes.items, np.uint32(subset), np.uint32(item)
        )
        if closed.counts[extended_closure] / nodes.counts[extended_subset] >= confidence:
            return False
        depth += 1
        stack[_NEXT_INDEX, depth] = index + 1
        stack[_SUBSET_NODE, depth] = extended_subset
        stack[_UNION_CLOSURE, depth] = extended_closure
    return True
