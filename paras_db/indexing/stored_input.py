"""The loading step that is common to the sources whose baskets have ids and attributes."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Self

from paras_db.errors import DataError
from paras_db.indexing.baskets.catalog import get_labels_by_name
from paras_db.indexing.baskets.store import StoredBaskets
from paras_db.indexing.baskets_by_customer import group_baskets
from paras_db.indexing.manifest import IngestManifest
from paras_db.indexing.options import MiningSettings
from paras_db.indexing.source import LoadContext, LoadedSource
from paras_db.indexing.targets import resolve_targets
from paras_db.model.dataset import Dataset
from paras_db.model.ingest_counts import IngestCounts
from paras_db.runtime.formatting import format_count


@dataclass(frozen=True)
class StoredInput:
    """Baskets in the form in which an index stores them, and where they came from."""

    baskets: StoredBaskets
    dataset: Dataset
    manifest: IngestManifest
    counts: IngestCounts | None = None
    is_append: bool = False
    """Whether the notes should be only on the changes, and not describe all baskets."""

    def apply_selection(self, where: str | None, level: str | None) -> Self:
        """Apply and record `level`, and record that the caller has applied `where`."""
        input_options = self.manifest.input_options.add_selection(where is not None, level)
        manifest = replace(self.manifest, input_options=input_options)
        if level is None:
            return replace(self, manifest=manifest)
        baskets = self.baskets.map_to_category(level)
        return replace(self, baskets=baskets, manifest=replace(manifest, level=level))

    def apply_grouping(self, group_by: str | None) -> Self:
        """Merge the baskets of each customer, and record that, unless `group_by` is None."""
        baskets = group_baskets(self.baskets, group_by)
        if baskets is self.baskets:
            return self
        input_options = self.manifest.input_options.add_grouping(group_by)
        return replace(
            self, baskets=baskets, manifest=replace(self.manifest, input_options=input_options)
        )

    def redact_exclusions(self) -> Self:
        """Remove the patterns of `exclude`, which name what a copy to share must not show."""
        read_options = {
            name: value for name, value in self.manifest.read_options.items() if name != "exclude"
        }
        input_options = self.manifest.input_options.redact_exclusions()
        manifest = replace(self.manifest, read_options=read_options, input_options=input_options)
        return replace(self, manifest=manifest)

    @contextmanager
    def load_for_mining(
        self, settings: MiningSettings, context: LoadContext, keep_baskets: bool
    ) -> Iterator[LoadedSource]:
        """Resolve the targets of `settings`, and copy the baskets' items to a miner's store."""
        baskets, dataset = self.baskets, self.dataset
        # The manifest has the target terms as given, since later input may have more values.
        manifest = self.manifest.merge_mining_settings(settings)
        labels = get_labels_by_name(baskets.catalog) if baskets.features.has_labels else None
        if settings.targets:
            targets = resolve_targets(settings.targets, baskets.item_names, dataset.layout, labels)
            settings = replace(settings, targets=targets.items)
            baskets = targets.filter_stored_baskets(baskets)
        if keep_baskets:  # They are visible anyway. The manifest passes the bound on to copies.
            settings = replace(settings, inherited_count=None)
        else:
            _check_basket_count(baskets.rows.count, settings.inherited_count or 1)

        counts = self.counts
        if counts and not self.is_append:
            counts = replace(counts, added_count=baskets.rows.count)

        with closing(context.create_store()) as store:
            store.add_batches(baskets.iter_baskets(), context.resources.threads)
            store.stats.repeated_item_count = baskets.repeated_item_count
            description = [] if self.is_append else store.describe_baskets(labels)
            notes = [*description, *dataset.notes, *baskets.notes]
            yield LoadedSource(
                dataset=replace(dataset, notes=notes),
                settings=settings,
                manifest=manifest,
                store=store,
                stored_baskets=baskets,
                keep_baskets=keep_baskets,
                counts=counts,
                release_store=store.close,
            )


def _check_basket_count(basket_count: int, inherited_count: int) -> None:
    """Raise DataError if `basket_count` baskets cannot reach the inherited support floor."""
    if basket_count < inherited_count:
        raise DataError(
            "The selection has {baskets}, fewer than the inherited support floor of "
            "{inherited_count:,}, so nothing was written.",
            hint="Select more baskets, or give {option.min_support}; a floor of 1 or 2 baskets can "
            "expose them.",
            code="selection_below_inherited_floor",
            baskets=format_count(basket_count, "basket"),
            basket_count=basket_count,
            inherited_count=inherited_count,
        )
