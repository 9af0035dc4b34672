"""The loading step for an input of itemsets that were counted elsewhere."""

from dataclasses import replace

from paras_db.errors import UsageError
from paras_db.indexing.manifest import IngestManifest
from paras_db.indexing.options import MiningSettings
from paras_db.indexing.source import LoadedSource
from paras_db.messages import Option
from paras_db.mining.precomputed import build_itemset_tree
from paras_db.model.dataset import ItemsetDataset
from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.model.thresholds import compute_min_count, parse_threshold


def load_itemset_counts(
    dataset: ItemsetDataset, settings: MiningSettings, manifest: IngestManifest
) -> LoadedSource:
    """Validate the counts, and fill the unset `settings` with those they were mined with."""
    if scope_option_name := settings.scope_option_name:
        raise UsageError(
            "{scope} needs baskets, not itemset counts.",
            hint="Leave it out, or ingest the baskets.",
            code="scope_needs_baskets",
            scope=Option(scope_option_name),
        )
    itemsets = build_itemset_tree(dataset.itemsets, dataset.counts, dataset.basket_count)
    min_confidence = settings.min_confidence
    settings = replace(
        settings,
        min_support=_resolve_min_support(dataset, itemsets, settings),
        min_confidence=dataset.min_confidence if min_confidence is None else min_confidence,
        max_length=_resolve_max_length(dataset, settings),
    )
    return LoadedSource(
        dataset=dataset,
        settings=settings,
        manifest=manifest,
        itemset_counts=itemsets,
    )


def _resolve_min_support(
    dataset: ItemsetDataset, itemsets: ItemsetCounts, settings: MiningSettings
) -> float:
    """Return the requested floor, or else the input's, or else its lowest itemset support."""
    basket_count = itemsets.basket_count
    if settings.min_support is None:
        if dataset.min_support is not None:
            return dataset.min_support
        return int(itemsets.counts.min(initial=basket_count)) / basket_count
    min_support = parse_threshold(settings.min_support, "support", basket_count)
    input_min_count = compute_min_count(dataset.min_support or 0, basket_count)
    if compute_min_count(min_support, basket_count) < input_min_count:
        raise UsageError(
            "These itemsets were mined at support {input_min_support}, so a lower floor would miss "
            "rules.",
            hint="Leave out {option.min_support}, or ingest the baskets.",
            code="below_itemset_floor",
            input_min_support=dataset.min_support,
        )
    return min_support


def _resolve_max_length(dataset: ItemsetDataset, settings: MiningSettings) -> int | None:
    """Return the requested `max_length`, or else the input's."""
    if settings.max_length and dataset.max_length and settings.max_length > dataset.max_length:
        raise UsageError(
            "These itemsets were mined with {input_max_length}, so longer ones are missing.",
            hint="Leave out {option.max_length}, or ingest the baskets.",
            code="above_itemset_max_length",
            input_max_length=Option("max_length", dataset.max_length),
        )
    return settings.max_length or dataset.max_length
