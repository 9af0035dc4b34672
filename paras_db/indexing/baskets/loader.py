"""Open an input whose baskets will be stored."""

from collections.abc import Sequence
from typing import Any

from paras_db.errors import UsageError
from paras_db.model.dataset import BasketDataset, Conventions
from paras_db.model.index_features import IndexFeatures
from paras_db.readers import ReadOptions, read_dataset
from paras_db.runtime.resources import Resources


def open_basket_input(
    source: Any,
    options: ReadOptions,
    resources: Resources,
    conventions: Conventions | None = None,
    targets: Sequence[str] = (),
) -> BasketDataset:
    """Open `source` with the `conventions` of earlier input, widening outer bins where needed.

    Raises UsageError if `source` is itemset counts.
    """
    dataset = read_dataset(
        source,
        options,
        threads=resources.threads,
        memory_limit=resources.memory_bytes * 5 // 8,  # The rest is for the collected rows.
        conventions=conventions,
        widen_bins=True,
        keep_lines=True,
        targets=targets,
        is_ingest=True,
    )
    if not isinstance(dataset, BasketDataset):
        raise UsageError(
            "Itemset counts have no baskets to keep or select.",
            hint="Ingest the baskets.",
            code="itemsets_have_no_baskets",
        )
    return dataset


def derive_features(options: ReadOptions) -> IndexFeatures:
    """Return the features that `options` imply. The batches determine `has_ids` and `segments`."""
    return IndexFeatures(
        keeps_baskets=True,
        has_dates=options.is_set("date"),
        has_customers=options.is_set("customer"),
        has_labels=options.is_set("label"),
        has_amounts=bool(options.get_values("price", "amount")),
        categories=options.get_values("category"),
    )
