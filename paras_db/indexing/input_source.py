"""The sources for files, tables and Python objects that are read on this machine."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from paras_db.indexing.baskets.catalog import build_catalog, get_labels_by_name
from paras_db.indexing.baskets.collector import collect_baskets
from paras_db.indexing.baskets.derivation import derive_baskets
from paras_db.indexing.baskets.known_input import record_input, remove_stale_fingerprints
from paras_db.indexing.baskets.loader import derive_features, open_basket_input
from paras_db.indexing.baskets.selection import filter_baskets
from paras_db.indexing.baskets.store import StoredBaskets
from paras_db.indexing.itemset_source import load_itemset_counts
from paras_db.indexing.manifest import IngestManifest, compute_file_hashes
from paras_db.indexing.options import MiningSettings
from paras_db.indexing.source import LoadContext, LoadedSource
from paras_db.indexing.stored_input import StoredInput
from paras_db.indexing.targets import resolve_targets
from paras_db.model.dataset import ItemsetDataset
from paras_db.model.ingest_counts import IngestCounts
from paras_db.readers import ReadOptions, read_dataset
from paras_db.readers.dispatch import make_empty_input_error


@dataclass(frozen=True)
class PlainInputSource:
    """An input that is only mined. Its batches go straight to the miner's store, without ids."""

    source: Any
    read_options: ReadOptions

    @contextmanager
    def load(self, settings: MiningSettings, context: LoadContext) -> Iterator[LoadedSource]:
        """Read the input, which may turn out to be itemset counts."""
        threads = context.resources.threads
        manifest = IngestManifest.from_input(self.source, self.read_options)
        dataset = read_dataset(
            self.source,
            self.read_options,
            threads=threads,
            memory_limit=context.resources.memory_bytes,
            targets=settings.targets or (),
            is_ingest=True,
        )
        if isinstance(dataset, ItemsetDataset):
            yield load_itemset_counts(dataset, settings, manifest)
            return

        with ExitStack() as stores:
            store = stores.enter_context(closing(context.create_store()))
            store.add_batches(dataset.batches, threads)
            names = store.dictionary.get_names()
            catalog, labels = None, None
            if self.read_options.is_set("label"):
                catalog = build_catalog(names, dataset.item_attributes, categories=[])
                labels = get_labels_by_name(catalog)
            if settings.targets:
                targets = resolve_targets(settings.targets, names, dataset.layout, labels)
                settings = replace(settings, targets=targets.items)
                if targets.has_empty_cells(store):
                    with closing(store) as unfiltered:
                        store = stores.enter_context(closing(context.create_store()))
                        store.add_batches(targets.filter_batches(unfiltered), threads)
                    dataset.notes += targets.describe_dropped_rows(
                        unfiltered.stats.basket_count, store.stats.basket_count
                    )
            dataset.notes[:0] = store.describe_baskets(labels)
            yield LoadedSource(
                dataset=dataset,
                settings=settings,
                manifest=manifest.merge_detected_options(dataset),
                store=store,
                label_catalog=catalog,
                counts=IngestCounts(
                    added_count=store.stats.basket_count, skipped_count=dataset.repeated_order_count
                ),
            )


@dataclass(frozen=True)
class StoredInputSource:
    """An input whose baskets are kept, filtered by `where` or mapped to the category `level`."""

    source: Any
    read_options: ReadOptions
    where: str | None
    level: str | None
    keep_baskets: bool
    group_by: str | None = None

    def load(
        self, settings: MiningSettings, context: LoadContext
    ) -> AbstractContextManager[LoadedSource]:
        """Read the baskets with their ids and attributes, and apply `where` and `level`."""
        options = self.read_options
        dataset = open_basket_input(
            self.source, options, context.resources, targets=settings.targets or ()
        )
        initial = StoredBaskets.create_empty(derive_features(options), context.create_rows())
        baskets = collect_baskets(dataset, initial, options.max_basket_size)
        if not baskets.rows.count:
            raise make_empty_input_error(dataset.sources, [*dataset.notes, *baskets.notes])
        manifest = IngestManifest.from_input(self.source, options).merge_detected_options(dataset)
        if not baskets.features.has_ids:
            path_by_hash = compute_file_hashes(self.source, options)
            file_sizes = {digest: os.path.getsize(path) for digest, path in path_by_hash.items()}
            manifest = record_input(manifest, baskets, file_sizes)
        input_names, input_count = baskets.item_names, baskets.rows.count
        if self.where is not None:
            baskets = filter_baskets(baskets, self.where, context.resources).baskets
        baskets = derive_baskets(baskets)
        manifest = remove_stale_fingerprints(manifest, input_names, baskets.item_names)
        counts = IngestCounts(
            skipped_count=dataset.repeated_order_count,
            deleted_count=input_count - baskets.rows.count,
        )
        stored_input = StoredInput(baskets, dataset, manifest, counts)
        stored_input = stored_input.apply_selection(self.where, self.level)
        stored_input = stored_input.apply_grouping(self.group_by)
        return stored_input.load_for_mining(settings, context, self.keep_baskets)
