"""The source for an append: the orders that an index keeps, updated by those of an input."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from paras_db.errors import DataError
from paras_db.indexing.baskets.append import OrderAppender
from paras_db.indexing.baskets.collector import BasketCollector
from paras_db.indexing.baskets.derivation import derive_baskets
from paras_db.indexing.baskets.known_input import (
    FileSelection,
    count_known_baskets,
    record_input,
    remove_stale_fingerprints,
    select_new_files,
)
from paras_db.indexing.baskets.loader import open_basket_input
from paras_db.indexing.baskets.selection import fetch_item_tables, filter_baskets
from paras_db.indexing.baskets.store import StoredBaskets
from paras_db.indexing.manifest import IngestManifest
from paras_db.indexing.options import IngestOptions, MiningSettings, PreviousFloor
from paras_db.indexing.source import IndexUnchanged, LoadContext, LoadedSource
from paras_db.indexing.stored_input import StoredInput
from paras_db.messages import Option
from paras_db.model.dataset import BasketDataset, Dataset
from paras_db.model.ingest_counts import IngestCounts
from paras_db.readers import ReadOptions, find_renamed_items
from paras_db.readers.frames import peek_first
from paras_db.storage.session import Session, require_baskets


@dataclass(frozen=True)
class AppendSource:
    """The orders of the index at `index_path`, and those of `source`, which may be None."""

    source: Any
    index_path: Path
    options: IngestOptions

    def load(
        self, settings: MiningSettings, context: LoadContext
    ) -> AbstractContextManager[LoadedSource]:
        """Merge the orders, apply `where` to all of them, and fill the unset `settings`.

        Raises IndexUnchanged if neither the orders, the catalog nor the settings would change.
        """
        where = self.options.where
        with closing(Session(self.index_path)) as parent:
            require_baskets(parent, Option("append"))
            stored_manifest = IngestManifest.from_session(parent)
            append = _Append(parent, stored_manifest, self.options, context)
            if self.source is not None or "sql" in self.options.read_keywords:
                append.read_input(self.source)
            settings = append.manifest.fill_settings(settings, self.options.build.all_rules)
            keeps_settings = stored_manifest.has_mining_settings(settings)
            if keeps_settings and where is None:
                append.stop_if_unchanged()
            baskets = append.merge_baskets()
        if where is not None:
            baskets = append.delete_baskets(baskets, where)
            if keeps_settings:
                append.stop_if_unchanged()
        if keeps_settings:
            settings = replace(
                settings, previous_floor=PreviousFloor(parent.info.min_support, parent.info.baskets)
            )
        stored_input = append.build_input(baskets).apply_selection(where, level=None)
        return stored_input.load_for_mining(settings, context, keep_baskets=True)


class _Append:
    """The state of one append to `parent`. Only `read_input` and `merge_baskets` need it open."""

    def __init__(
        self,
        parent: Session,
        manifest: IngestManifest,
        options: IngestOptions,
        context: LoadContext,
    ) -> None:
        self.manifest = manifest
        self._parent = parent
        self._options = options
        self._context = context
        self._dataset = Dataset(layout=parent.info.layout, sources=parent.info.sources)
        (row,) = parent.fetch_rows(
            """SELECT greatest(
                (SELECT max(basket_no) FROM _paras_store.baskets),
                (SELECT max(basket_no) FROM _paras_store.credit_notes)
            ) AS last_number"""
        )
        self._last_stored_number = row["last_number"]
        self._stored = fetch_item_tables(parent, context.create_rows())
        self._added = self._stored
        self._appender = OrderAppender(parent, BasketCollector(self._stored), policy=None)
        self._counts = IngestCounts()
        self._credit_note_change_count = 0

    def read_input(self, source: Any) -> None:
        """Read `source` as the first input was read, and compare it with the stored orders."""
        catalog_fields = set(self._stored.catalog_values["field"].unique().to_pylist())
        read_options = self.manifest.build_append_options(
            source, self._options.read_keywords, catalog_fields
        )
        has_ids = self._parent.info.has_ids
        files = FileSelection(source)
        if not has_ids:
            files = select_new_files(
                source,
                read_options,
                self.manifest,
                lambda path: self._count_baskets(path, read_options),
            )
        with _ignore_empty_input():
            dataset = self._open_input(files.source, read_options)
            self._dataset.notes = dataset.notes
            self._rename_widened_bins(dataset)
            collector = BasketCollector(
                self._stored, read_options.max_basket_size, self._last_stored_number + 1
            )
            self._appender = OrderAppender(self._parent, collector, read_options.on_conflict)
            for orders in collector.iter_orders(dataset):
                _check_same_layout(dataset, collector.features.has_ids, self._parent)
                self._appender.add_orders(orders)
            added = replace(collector.build_baskets(dataset), features=self._stored.features)
            self._added = added if has_ids else self._drop_known_baskets(added, files)
            self.manifest = self.manifest.merge_append_options(dataset, read_options)
            self._dataset.sources = list(dict.fromkeys(self._dataset.sources + dataset.sources))
            known_count = added.rows.count - self._added.rows.count
            self._credit_note_change_count = len(added.credit_notes)
            self._counts = IngestCounts(
                added_count=self._added.rows.count,
                replaced_count=len(self._appender.updated_numbers),
                skipped_count=self._appender.skipped_count
                + dataset.repeated_order_count
                + known_count,
            )

    def merge_baskets(self) -> StoredBaskets:
        """Return the stored orders in their new versions, followed by the new ones."""
        return self._appender.merge_baskets(self._added, self._context.create_rows())

    def delete_baskets(self, baskets: StoredBaskets, where: str) -> StoredBaskets:
        """Remove the orders for which `where` is false. Those of the input count as skipped."""
        filtered = filter_baskets(baskets, where, self._context.resources, keep_unknown=True)
        is_stored = filtered.removed_baskets <= self._last_stored_number
        rejected_count = int((~is_stored).sum())
        self._counts = replace(
            self._counts,
            added_count=self._counts.added_count - rejected_count,
            skipped_count=self._counts.skipped_count + rejected_count,
            deleted_count=int(is_stored.sum()),
        )
        # Removing a stored credit note is a change, and removing a new one undoes a change.
        is_stored_note = filtered.removed_credit_notes <= self._last_stored_number
        self._credit_note_change_count += int(np.where(is_stored_note, 1, -1).sum())
        self._added = replace(self._added, notes=filtered.baskets.notes)
        return filtered.baskets

    def stop_if_unchanged(self) -> None:
        """Raise IndexUnchanged if no order and no value from a catalog has changed."""
        counts = self._counts
        if counts.added_count or counts.replaced_count or counts.deleted_count:
            return
        if (
            not self._credit_note_change_count
            and self._added.catalog_values == self._stored.catalog_values
        ):
            notes = [*self._dataset.notes, *self._added.notes]
            raise IndexUnchanged(replace(counts, is_unchanged=True), notes)

    def build_input(self, baskets: StoredBaskets) -> StoredInput:
        """Derive the catalog and the amounts of the final `baskets`."""
        if not baskets.rows.count:
            raise DataError(
                "No basket would remain in {path}, which is unchanged.",
                hint="Check that it is the right input.",
                code="no_baskets_left",
                path=self._parent.path,
            )
        baskets = derive_baskets(baskets)
        manifest = remove_stale_fingerprints(
            self.manifest, self._added.item_names, baskets.item_names
        )
        return StoredInput(baskets, self._dataset, manifest, self._counts, is_append=True)

    def _open_input(self, source: Any, read_options: ReadOptions) -> BasketDataset:
        resources = self._context.resources
        return open_basket_input(source, read_options, resources, self.manifest.conventions)

    def _count_baskets(self, path: Path, read_options: ReadOptions) -> int:
        with _ignore_empty_input():
            return sum(map(len, self._open_input(path, read_options).batches))
        return 0

    def _rename_widened_bins(self, dataset: BasketDataset) -> None:
        """Rename the stored items whose bins `dataset` widens, as its first batch shows."""
        if dataset.orders is not None:
            return
        _, dataset.batches = peek_first(dataset.batches)
        if new_names := find_renamed_items(self.manifest.conventions, dataset.conventions):
            self._stored = self._stored.rename_items(new_names)
            self.manifest = self.manifest.rename_targets(new_names)
            dataset.notes += [
                f"Renamed {old_name!r} to {new_name!r}, to cover the new values."
                for old_name, new_name in new_names.items()
            ]

    def _drop_known_baskets(self, added: StoredBaskets, files: FileSelection) -> StoredBaskets:
        """Remove the first baskets of an input without ids, as far as the index has them."""
        known_count = added.rows.count
        if not files.is_known:
            known_count = max(files.known_basket_count, count_known_baskets(added, self.manifest))
            self.manifest = record_input(self.manifest, added, files.file_sizes)
        if files.skipped_names:
            names = ", ".join(files.skipped_names)
            self._dataset.notes.append(f"Skipped {names}, which the index has already.")
        return replace(added, rows=added.rows.drop_first_rows(known_count))


@contextmanager
def _ignore_empty_input() -> Iterator[None]:
    """End the block without an error if a reader finds no baskets."""
    try:
        yield
    except DataError as error:
        if error.code != "no_baskets":
            raise


def _check_same_layout(dataset: Dataset, has_ids: bool, parent: Session) -> None:
    if (dataset.layout, has_ids) != (parent.info.layout, parent.info.has_ids):
        raise DataError(
            "The input has the {input_layout} layout, and {path} the {index_layout} layout.",
            hint="Append input like the first.",
            code="append_layout_mismatch",
            input_layout=dataset.layout,
            path=parent.path,
            index_layout=parent.info.layout,
        )
