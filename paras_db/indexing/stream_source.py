"""The source for an ordinary index at the end of a stream."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from paras_db.errors import DataError, LimitError
from paras_db.indexing.baskets.collector import collect_baskets
from paras_db.indexing.baskets.known_input import compute_fingerprint
from paras_db.indexing.baskets.store import StoredBaskets
from paras_db.indexing.destination import Destination
from paras_db.indexing.input_options import MANIFEST_KEY
from paras_db.indexing.legacy_arguments import parse_input_arguments
from paras_db.indexing.manifest import IngestManifest, compute_file_hashes
from paras_db.indexing.options import BuildOptions, MiningSettings
from paras_db.indexing.pipeline import run_pipeline
from paras_db.indexing.source import LoadContext, LoadedSource
from paras_db.model.dataset import BasketDataset, Conventions
from paras_db.model.index_features import IndexFeatures
from paras_db.readers import ReadOptions
from paras_db.runtime.progress import ProgressCallback
from paras_db.streaming.carma import Carma

_RECOUNT_NOTE = "A second pass made the counts exact."
_REMINE_NOTE = "Mined the baskets afresh, as the first pass could not vouch for every itemset."


@dataclass
class StreamProvenance:
    """Where a stream's baskets came from, and how its latest input was read."""

    layout: str = "baskets"
    sources: list[str] = field(default_factory=list)
    manifest: IngestManifest = field(default_factory=IngestManifest)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Restore the result of `to_json`."""
        manifest = IngestManifest.from_json(saved["recipe"])
        if MANIFEST_KEY not in saved["recipe"]:  # Version 0.2 saved only command-line arguments.
            manifest = replace(manifest, input_options=parse_input_arguments(saved["words"]))
        return cls(
            layout=saved["layout"],
            sources=saved["sources"],
            manifest=manifest,
            notes=saved["notes"],
        )

    def to_json(self) -> dict[str, Any]:
        """Return the fields under the keys of the saved-stream format."""
        return {
            "layout": self.layout,
            "sources": self.sources,
            "words": self.manifest.input_options.format_arguments(),
            "recipe": self.manifest.to_json(),
            "notes": self.notes,
        }

    def get_conventions(self, options: ReadOptions) -> Conventions:
        """Return the conventions for a later input. A different `options.bins` resets the bins."""
        if options.get_values("bins") == self.manifest.read_options.get("bins", []):
            return self.manifest.conventions
        return replace(self.manifest.conventions, bins=None)

    def set_conventions(self, conventions: Conventions) -> None:
        """Record the conventions of the batches that have been read so far."""
        self.manifest = replace(self.manifest, conventions=conventions)

    def record_input_start(self, source: Any, options: ReadOptions, dataset: BasketDataset) -> None:
        """Record an input before its batches are read. `notes` grows as the reader adds to it."""
        self.layout = dataset.layout
        self.notes = dataset.notes
        self.sources = list(dict.fromkeys(self.sources + dataset.sources))
        self.manifest = replace(
            IngestManifest.from_input(source, options),
            content_hashes=self.manifest.content_hashes,
            conventions=dataset.conventions,
        )

    def record_input_end(self, source: Any, options: ReadOptions, dataset: BasketDataset) -> None:
        """Record what the reader detected, and the files' hashes, so that an append skips them."""
        hashes = sorted({*self.manifest.content_hashes, *compute_file_hashes(source, options)})
        self.manifest = replace(
            self.manifest.merge_detected_options(dataset), content_hashes=hashes
        )


@dataclass(frozen=True)
class StreamSource:
    """The baskets that a stream has spooled, at the stream's thresholds."""

    stream: Carma
    provenance: StreamProvenance
    keep_baskets: bool

    @contextmanager
    def load(self, settings: MiningSettings, context: LoadContext) -> Iterator[LoadedSource]:
        """Run Phase II. If its counts are not exact, the pipeline mines the spool instead."""
        stream, provenance = self.stream, self.provenance
        if not stream.baskets:
            raise DataError(
                "The stream has no baskets to make an index of.",
                hint="Add some first.",
                code="empty_stream",
            )
        is_exact = stream.make_exact(context.progress)
        store = stream.spool.get_basket_store()
        require_spool(stream)
        assert store is not None
        settings = replace(
            settings,
            min_support=stream.min_support,
            min_confidence=stream.min_confidence,
            max_length=stream.max_length,
        )
        dataset = BasketDataset(
            layout=provenance.layout,
            sources=provenance.sources or ["list"],
            batches=stream.spool.iterate_batches(),
            notes=[
                *store.describe_baskets(),
                *provenance.notes,
                _RECOUNT_NOTE if stream.was_recounted else _REMINE_NOTE,
            ],
        )
        manifest = provenance.manifest.merge_mining_settings(settings)
        baskets = None
        if self.keep_baskets:
            features = IndexFeatures(keeps_baskets=True)
            baskets = collect_baskets(
                dataset, StoredBaskets.create_empty(features, context.create_rows())
            )
            hashes = (
                []
                if baskets.features.has_ids
                else [*manifest.content_hashes, compute_fingerprint(baskets.rows)]
            )
            manifest = replace(manifest, content_hashes=hashes)
        yield LoadedSource(
            dataset=dataset,
            settings=settings,
            manifest=manifest,
            itemset_counts=stream.get_view().to_itemset_counts() if is_exact else None,
            store=store,
            stored_baskets=baskets,
            keep_baskets=self.keep_baskets,
        )


def require_spool(stream: Carma) -> None:
    """Raise LimitError if `stream` no longer has the baskets that an index is built from."""
    if not stream.spool.is_open:
        raise LimitError(
            "An index needs a second pass.",
            hint="{reason}",
            code="spool_closed",
            reason=stream.get_recount_error(),
        )


def write_stream_index(
    stream: Carma,
    provenance: StreamProvenance,
    destination: Destination,
    options: BuildOptions,
    progress: ProgressCallback,
) -> None:
    """Write the index that `ingest` would write for the baskets and thresholds of `stream`."""
    source = StreamSource(stream, provenance, options.keep_baskets)
    run_pipeline(source, options.settings, destination, options.resources, progress)
