"""Reconcile two versions of an order: from two files, or from an index and an append."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from paras_db.errors import DataError
from paras_db.model.netting import net_orders
from paras_db.model.orders import NO_ITEM, OrderBatch
from paras_db.readers.layouts.order_merging import merge_order_parts
from paras_db.readers.values import strings
from paras_db.runtime.arrays import Bools, Int64s, UInt64s, compute_offsets
from paras_db.runtime.hashing import hash_integers, hash_segments
from paras_db.runtime.searching import find_sorted_indexes


@dataclass(frozen=True)
class Resolution:
    """The outcome for each pair of versions.

    Attributes:
        orders: The resulting orders. One with an unresolved conflict is its earlier version.
        is_changed: Whether the result differs from the earlier version.
        is_unresolved: Whether the versions conflict, and the policy is to raise.
    """

    orders: OrderBatch
    is_changed: Bools
    is_unresolved: Bools


def resolve_conflicts(
    earlier: OrderBatch, later: OrderBatch, policy: str | None, *, is_one_input: bool
) -> Resolution:
    """Combine each order of `earlier` with the one at the same index of `later`.

    Equal versions count once, and returns are added once. Otherwise `policy` decides. Labels,
    categories and returns that `later` lacks make a difference only for the policy "replace".

    Args:
        policy: The value of `on_conflict`.
        is_one_input: Whether the versions are from files of one input. An order may be split
            between those, so versions with no item in common are merged.
    """
    is_replace = policy == "replace"
    earlier_keys, later_keys = _compute_line_keys(earlier), _compute_line_keys(later)
    is_new_line, is_missing_line = (
        ~_is_in(later_keys, earlier_keys),
        ~_is_in(earlier_keys, later_keys),
    )
    is_earlier_return, is_later_return = earlier.lines.is_return, later.lines.is_return
    has_new_returns = later.count_lines(is_new_line & is_later_return) > 0
    has_new_purchases = later.count_lines(is_new_line & ~is_later_return) > 0
    lacks_purchases = earlier.count_lines(is_missing_line & ~is_earlier_return) > 0

    has_same_attributes = _compare_attributes(earlier, later)
    is_same = has_same_attributes & ~(has_new_purchases | lacks_purchases | has_new_returns)
    if is_replace:
        is_same &= _hash_orders(earlier, earlier_keys) == _hash_orders(later, later_keys)
    # Purchases of unknown quantity equal the lines that have the same totals.
    has_same_totals = earlier.count_lines(np.isnan(earlier.lines.quantities)) > 0
    has_same_totals |= np.diff(earlier.offsets) == 0
    if has_same_totals.any():
        has_same_totals &= has_same_attributes & ~later.find_credit_notes()
        has_same_totals &= _hash_purchase_totals(earlier) == _hash_purchase_totals(later)
        is_same |= has_same_totals & ~has_new_returns
    gains_quantities = has_same_totals & ~is_same

    is_merged = later.find_credit_notes() | gains_quantities
    if is_one_input or not is_replace:
        is_merged |= earlier.find_credit_notes()
    if is_one_input:
        is_merged |= ~_have_common_item(earlier, later)
    is_merged = (is_merged | (policy == "merge")) & ~is_same
    is_conflict = ~(is_same | is_merged)
    is_replaced = is_conflict & is_replace

    earlier_orders, later_orders = earlier.compute_line_orders(), later.compute_line_orders()
    keep_earlier = is_earlier_return | ~gains_quantities[earlier_orders]
    is_added = np.where(is_later_return, is_new_line, has_new_purchases[later_orders])
    keep_later = is_replaced[later_orders] | (is_merged[later_orders] & is_added)
    is_changed = is_replaced | (later.count_lines(keep_later) > 0)
    orders = _merge_versions(
        earlier.filter_lines(keep_earlier), later.filter_lines(keep_later), ~is_replaced, is_changed
    )
    return Resolution(orders, is_changed, is_conflict & ~is_replaced)


def make_conflict_error(order_id: str, earlier_source: object, later_source: object) -> DataError:
    """Return the error for an order whose versions in the two sources differ."""
    return DataError(
        "The order {order_id!r} in {later_source} differs from the one in {earlier_source}, so "
        "nothing was written.",
        hint="Add {option.on_conflict:replace} to take the later version of such orders, or "
        "{option.on_conflict:merge} if the later lines are additional. If ids are reused, add a "
        "date or store column to {option.id}.",
        code="order_changed",
        order_id=order_id,
        earlier_source=earlier_source,
        later_source=later_source,
    )


def _merge_versions(
    earlier: OrderBatch, later: OrderBatch, use_earlier: Bools, use_later: Bools
) -> OrderBatch:
    """Return an order for each pair, from those of its versions that the masks select."""
    is_used = np.column_stack([use_earlier, use_later])
    versions = np.arange(2 * len(earlier)).reshape(2, -1).T[is_used]
    parts = earlier.append_orders(later).take_orders(versions)
    return merge_order_parts(parts, compute_offsets(is_used.sum(axis=1)))


def _hash_columns(*columns: np.ndarray) -> UInt64s:
    """Return a hash of each row of parallel integer or float arrays."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        # Adding 0.0 turns -0.0 into 0.0.
        bits = (column + 0.0).view(np.uint64) if column.dtype.kind == "f" else column
        hashes = hash_integers(hash_integers(hashes + np.uint64(1)) ^ bits.astype(np.uint64))
    return hashes


def _compute_line_keys(orders: OrderBatch) -> UInt64s:
    """Return a hash of each line and its order's index. Equal lines of an order are numbered."""
    lines = orders.lines
    hashes = _hash_columns(
        orders.compute_line_orders(),
        lines.items,
        lines.quantities,
        lines.amounts,
        lines.return_dates,
    )
    sorted_lines = np.argsort(hashes)
    sorted_hashes = hashes[sorted_lines]
    occurrences = np.arange(len(hashes)) - np.searchsorted(sorted_hashes, sorted_hashes)
    hashes[sorted_lines] += occurrences.astype(np.uint64)
    return hashes


def _is_in(values: np.ndarray, candidates: np.ndarray) -> Bools:
    """Like `np.isin`, which is several times slower for large arrays of hashes."""
    return find_sorted_indexes(np.sort(candidates), values) >= 0


def _hash_orders(orders: OrderBatch, line_keys: UInt64s) -> UInt64s:
    """Return a hash of each order's lines with their labels and categories."""
    variant_hashes = _hash_columns(orders.lines.items, orders.lines.variants)
    return hash_segments(line_keys, orders.offsets) ^ hash_segments(variant_hashes, orders.offsets)


def _hash_purchase_totals(orders: OrderBatch) -> UInt64s:
    """Return a hash of each order's purchased items with their total amounts."""
    purchases = orders.filter_lines(~orders.lines.is_return)
    net = net_orders(purchases)
    hashes = _hash_columns(purchases.lines.items, net.line_totals)
    return hash_segments(hashes[net.is_entry], net.offsets)


def _have_common_item(earlier: OrderBatch, later: OrderBatch) -> Bools:
    """Return whether the two versions of each order have an item in common."""

    def pack_keys(orders: OrderBatch) -> Int64s:
        return orders.compute_line_orders() << 32 | orders.lines.items + 1

    is_shared = _is_in(pack_keys(later), pack_keys(earlier)) & (later.lines.items != NO_ITEM)
    return later.count_lines(is_shared) > 0


def _compare_attributes(earlier: OrderBatch, later: OrderBatch) -> Bools:
    """Return whether the two versions of each order have the same date, segments and customer."""
    is_equal = np.ones(len(earlier), np.bool_)
    if earlier.attributes is not None and later.attributes is not None:
        for first, second in zip(earlier.attributes.columns, later.attributes.columns, strict=True):
            are_both_null = pc.and_(first.is_null(), second.is_null())
            is_equal &= strings.to_numpy_mask(pc.coalesce(pc.equal(first, second), are_both_null))
    return is_equal
