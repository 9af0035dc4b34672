"""The one sequence of stages that builds every index: load, choose the floor, mine, write, test."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from paras_db.indexing.destination import Destination
from paras_db.indexing.options import MiningSettings
from paras_db.indexing.precompile import precompile_in_background, wait_for_precompilation
from paras_db.indexing.ranges import apply_default_max_length
from paras_db.indexing.rule_miner import MinedRules, RuleMiner
from paras_db.indexing.source import BasketSource, LoadContext, LoadedSource
from paras_db.indexing.substitutes import build_substitute_tables
from paras_db.indexing.support_search import Miner
from paras_db.indexing.targets import find_sparse_columns
from paras_db.mining.local import LocalMiner
from paras_db.mining.precomputed import PrecomputedMiner
from paras_db.model.index_features import IndexFeatures
from paras_db.model.ingest_counts import IngestCounts
from paras_db.model.ranges import RangeMetadata
from paras_db.rules.itemset_totals import compute_totals_by_itemset
from paras_db.rules.rule_set import RuleSet
from paras_db.runtime.progress import ProgressCallback, ignore_progress
from paras_db.runtime.resources import Resources
from paras_db.stats.customers import make_customer_function
from paras_db.storage.writer import IndexData


def run_pipeline(
    source: BasketSource,
    settings: MiningSettings,
    destination: Destination,
    resources: Resources,
    progress: ProgressCallback = ignore_progress,
    mine_rules: Callable[[RuleMiner], MinedRules] = RuleMiner.mine_at_requested_floors,
    report_counts: Callable[[IngestCounts], None] = lambda counts: None,
) -> RuleSet:
    """Build the index of `source`, and return the rules that were written.

    Args:
        source: The baskets or itemset counts. It stays open until the index has been written.
        settings: The requested floors, limits and scope, which `source` may complete.
        destination: Where to write the index.
        resources: The threads and memory for all stages.
        progress: Called with the name of each stage and its completed fraction.
        mine_rules: Chooses the floors and mines at them.
        report_counts: Called once with the numbers of added, replaced and deleted orders.

    Raises:
        IndexUnchanged: `source` is an append that changes nothing, so nothing was written.
    """
    context = LoadContext(resources, destination.spill_directory, progress)
    with ExitStack() as open_source:
        with precompile_in_background(resources.threads):
            loaded = open_source.enter_context(source.load(settings, context))
            loaded = apply_default_max_length(loaded)
            mined = mine_rules(_create_rule_miner(loaded, context))
            index_data = _build_index_data(loaded, mined, resources.threads)
        _write_index(loaded, index_data, mined.notes, destination, context)
    report_counts(loaded.counts or IngestCounts(added_count=mined.rule_set.basket_count))
    return mined.rule_set


def _create_rule_miner(loaded: LoadedSource, context: LoadContext) -> RuleMiner:
    """Return a rule miner over whatever can count the itemsets of `loaded`."""
    settings, threads = loaded.settings, context.resources.threads
    miner: Miner
    local_miner = None
    if loaded.distributed_miner is not None:
        miner = loaded.distributed_miner
    elif loaded.itemset_counts is not None:
        miner = PrecomputedMiner(loaded.itemset_counts, settings.max_length)
    else:
        assert loaded.store is not None
        local_miner = LocalMiner(loaded.store, settings.max_length, threads, context.progress)
        miner = local_miner
        if not settings.scope.is_scoped:  # Scopes use other kernels.
            wait_for_precompilation()
    return RuleMiner(
        miner=miner,
        local_miner=local_miner,
        settings=settings,
        has_baskets=loaded.dataset.layout != "itemsets",
        threads=threads,
        progress=context.progress,
    )


def _build_index_data(loaded: LoadedSource, mined: MinedRules, threads: int) -> IndexData:
    """Combine the rules with the metadata, labels, revenue and baskets of their source."""
    dataset, settings = loaded.dataset, loaded.settings
    bins = loaded.manifest.conventions.bins
    sparse_columns = []
    if dataset.layout == "table" and loaded.store is not None:
        sparse_columns = find_sparse_columns(loaded.store, bins)
    iterate_baskets = None
    if loaded.hides_equivalent_findings and (holder := loaded.stored_baskets or loaded.store):
        iterate_baskets = holder.iter_baskets
    loaded.release_store()
    index_data = IndexData(
        rule_set=mined.rule_set,
        min_support=mined.min_support,
        min_confidence=mined.min_confidence,
        max_length=None if settings.max_length is None else int(settings.max_length),
        layout=dataset.layout,
        sources=dataset.sources,
        input_options=loaded.manifest.input_options.format_arguments(),
        scope=settings.scope,
        sparse_columns=sparse_columns,
        ranges=RangeMetadata.from_bins(bins),
        iterate_baskets=iterate_baskets,
        features=IndexFeatures(has_labels=loaded.label_catalog is not None),
        catalog=loaded.label_catalog,
        manifest=_serialize_manifest(loaded, mined.rule_set),
        compute_moments=loaded.get_moment_function(threads),
    )
    baskets = loaded.stored_baskets
    if baskets is None:
        return index_data

    features = baskets.features
    if not loaded.keep_baskets:
        features = replace(
            features,
            keeps_baskets=False,
            has_ids=False,
            has_dates=False,
            has_customers=False,
            segments=[],
        )
    if baskets.features.has_customers:
        count_customers = make_customer_function(baskets.iter_baskets, threads)
        index_data = replace(index_data, count_customers=count_customers)
    basket_tables = baskets.get_tables() | build_substitute_tables(baskets, dataset.layout, threads)
    revenues = None
    if features.has_amounts:
        _, revenues = compute_totals_by_itemset(mined.rule_set, baskets.iter_baskets(), threads)
    return replace(
        index_data,
        features=features,
        catalog=baskets.catalog if features.has_labels or features.categories else None,
        revenues=revenues,
        basket_tables=basket_tables if loaded.keep_baskets else {},
    )


def _serialize_manifest(loaded: LoadedSource, rule_set: RuleSet) -> str:
    if loaded.keep_baskets:
        return loaded.manifest.serialize()
    return loaded.manifest.serialize_without_baskets(rule_set.names.to_pylist())


def _write_index(
    loaded: LoadedSource,
    index_data: IndexData,
    floor_notes: list[str],
    destination: Destination,
    context: LoadContext,
) -> None:
    """Write `index_data` with the notes of all stages, while `loaded` is still open."""
    notes = [*loaded.dataset.notes, *floor_notes]
    report_progress = partial(context.progress, "Writing rules")
    destination.write_index(index_data, notes, context.resources, report_progress)
