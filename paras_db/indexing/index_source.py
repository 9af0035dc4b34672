"""The source for the baskets that an existing index keeps: a copy, a slice or a level."""

from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from paras_db.errors import UsageError
from paras_db.indexing.baskets.derivation import derive_baskets
from paras_db.indexing.baskets.known_input import remove_stale_fingerprints
from paras_db.indexing.baskets.selection import fetch_orders
from paras_db.indexing.inheritance import inherit_settings
from paras_db.indexing.manifest import IngestManifest
from paras_db.indexing.options import IngestOptions, MiningSettings, PreviousFloor
from paras_db.indexing.source import LoadContext, LoadedSource
from paras_db.indexing.stored_input import StoredInput
from paras_db.model.dataset import Dataset
from paras_db.storage.connection import IN_MEMORY
from paras_db.storage.session import Session, require_baskets


@dataclass(frozen=True)
class IndexSource:
    """The selected baskets of `index`, for a new index at `output_path`."""

    index: Session | Path
    output_path: Path
    options: IngestOptions

    def load(
        self, settings: MiningSettings, context: LoadContext
    ) -> AbstractContextManager[LoadedSource]:
        """Copy the selected baskets, and fill the unset `settings` from `index`."""
        build, requested = self.options.build, settings
        with self._open_parent() as parent:
            path = self.output_path
            replaces_parent = not parent.in_memory and path.exists() and path.samefile(parent.path)
            if replaces_parent and not build.keep_baskets:
                raise _make_discarded_baskets_error(path)
            stored_input = self._read_baskets(parent, context)
            settings = inherit_settings(settings, parent, stored_input, build.all_rules)
        info, options = parent.info, self.options
        is_selection = options.where is not None or options.level or options.group_by
        if requested == MiningSettings() and not (is_selection or build.all_rules):
            # Appends may have kept the floor below the one that would be chosen now.
            floor = PreviousFloor(info.min_support, info.baskets)
            settings = replace(settings, previous_floor=floor)
        if not (replaces_parent or (build.keep_baskets and path == IN_MEMORY)):
            stored_input = stored_input.redact_exclusions()
        return stored_input.load_for_mining(settings, context, build.keep_baskets)

    def _open_parent(self) -> AbstractContextManager[Session]:
        """Open `index` for a block. A session of the caller's stays open afterwards."""
        if isinstance(self.index, Session):
            return nullcontext(self.index)
        return closing(Session(self.index))

    def _read_baskets(self, parent: Session, context: LoadContext) -> StoredInput:
        require_baskets(parent, "Mining an index again")
        info, where = parent.info, self.options.where
        baskets = fetch_orders(parent, context.create_rows(), where)
        manifest = IngestManifest.from_session(parent)
        if where is not None and _has_matchable_credit_notes(parent):
            manifest = replace(manifest, lacks_credit_notes=True)
        if self.output_path != IN_MEMORY:
            # A file may be shared, so it must have no value that only other baskets have.
            parent_names = baskets.item_names
            baskets = derive_baskets(baskets, match_credits=False)
            manifest = remove_stale_fingerprints(manifest, parent_names, baskets.item_names)
            if where is not None or manifest.input_options.get_values("where"):
                baskets = baskets.drop_unused_catalog_values()
                manifest = manifest.restrict_to_items(baskets.item_names.to_pylist())
        stored_input = StoredInput(
            baskets, Dataset(layout=info.layout, sources=info.sources), manifest
        )
        return stored_input.apply_selection(where, self.options.level).apply_grouping(
            self.options.group_by
        )


def _has_matchable_credit_notes(session: Session) -> bool:
    """Return whether the index has a credit note that can reduce the amount of a basket."""
    statement = "SELECT 1 FROM _paras_store.credit_notes WHERE customer IS NOT NULL LIMIT 1"
    return session.info.has_amounts and bool(session.fetch_rows(statement))


def _make_discarded_baskets_error(path: Path) -> UsageError:
    return UsageError(
        "That would replace {path} by a copy without its baskets.",
        hint="Add {option.keep_baskets:True}, or give {option.db} another name.",
        code="would_discard_baskets",
        path=path,
    )
