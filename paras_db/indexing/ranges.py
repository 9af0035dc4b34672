"""The default length cap of an index whose targets are predicted from range items."""

from collections import Counter
from dataclasses import replace

import numpy as np

from paras_db.indexing.source import LoadedSource
from paras_db.messages import Message
from paras_db.model.basket_store import BasketStore
from paras_db.model.ranges import RangeMetadata, get_item_column, parse_range_item

_MIN_ANTECEDENT_SIZE = 2
"""An interval needs two items."""
_MAX_ANTECEDENTS = 1_000_000
_MAX_ANTECEDENTS_TIMES_ROWS = 2e11
"""Counting an antecedent reads a bit for each row, so a larger table gets fewer antecedents."""
_MIN_COMMON_SHARE = 0.01
"""Rarer items form few frequent antecedents, and are left out of the estimate."""


def apply_default_max_length(loaded: LoadedSource) -> LoadedSource:
    """Set `max_length`, with a note, if it is unset and the range items give too many antecedents.

    A bound such as `age>=18` is in nearly every row and combines with every other item. Without a
    cap, those combinations would raise the support floor above the rules that matter.
    """
    settings, store = loaded.settings, loaded.store
    range_columns = RangeMetadata.from_bins(loaded.manifest.conventions.bins).range_columns
    if not (settings.targets and range_columns and store) or settings.max_length is not None:
        return loaded
    antecedent_size = _choose_antecedent_size(store, range_columns, settings.targets)
    if antecedent_size is None:
        return loaded
    note = Message(
        "Rules have at most {antecedent_size} items and the target, as ranges combine in very many "
        "ways. {option.max_length} changes that.",
        antecedent_size=antecedent_size,
    )
    return replace(
        loaded,
        settings=replace(settings, max_length=antecedent_size + 1),
        dataset=replace(loaded.dataset, notes=[*loaded.dataset.notes, note]),
    )


def _choose_antecedent_size(
    store: BasketStore, range_columns: list[str], targets: list[str]
) -> int | None:
    """Return the largest size whose antecedents are within the limits, or None if all sizes are."""
    row_count = store.stats.basket_count
    # An antecedent has at most one value of a column, or one bound in each direction.
    group_sizes = Counter[tuple[str, str]]()
    for name, count in zip(
        store.dictionary.get_names().to_pylist(), store.item_counts, strict=True
    ):
        if count >= _MIN_COMMON_SHARE * row_count and name not in targets:
            range_item = parse_range_item(name, range_columns)
            operator = range_item.operator if range_item else "="
            group_sizes[get_item_column(name), operator] += 1
    counts_by_size = np.ones(1)
    for group_size in group_sizes.values():
        counts_by_size = np.convolve(counts_by_size, [1, group_size])
    limit = min(_MAX_ANTECEDENTS, _MAX_ANTECEDENTS_TIMES_ROWS / row_count)
    exceeds_limit = np.cumsum(counts_by_size) > limit
    if not exceeds_limit.any():
        return None
    return max(int(exceeds_limit.argmax()) - 1, _MIN_ANTECEDENT_SIZE)
