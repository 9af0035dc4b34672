"""The interface between the pipeline and the sources of its baskets."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from paras_db.indexing.baskets.store import BasketRows, StoredBaskets
from paras_db.indexing.manifest import IngestManifest
from paras_db.indexing.options import MiningSettings
from paras_db.indexing.support_search import Miner
from paras_db.model.basket_store import BasketStore
from paras_db.model.dataset import Dataset
from paras_db.model.ingest_counts import IngestCounts
from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.runtime.progress import ProgressCallback
from paras_db.runtime.resources import Resources
from paras_db.stats.rule_tests import MomentFunction, make_moment_function


class IndexUnchanged(Exception):
    """Raised by an append's `load` if the new index would equal the stored one."""

    def __init__(self, counts: IngestCounts, notes: list[str]) -> None:
        super().__init__()
        self.counts = counts
        self.notes = notes


@dataclass(frozen=True)
class LoadContext:
    """The resources that a source may use while it is open."""

    resources: Resources
    spill_directory: Path | None
    """Where buffers go once they exceed their share of memory. None is the temporary directory."""
    progress: ProgressCallback

    def create_store(self) -> BasketStore:
        """Return an empty buffer for the baskets to mine. The caller closes it."""
        return BasketStore(self.resources.memory_bytes // 4, self.spill_directory)

    def create_rows(self) -> BasketRows:
        """Return an empty buffer for baskets with their ids and attributes."""
        return BasketRows(self.resources.memory_bytes // 8, self.spill_directory)


@dataclass(frozen=True, kw_only=True)
class LoadedSource:
    """An open source. It stays valid until the index has been written.

    The miner reads the first of `distributed_miner`, `itemset_counts` and `store` that is set.

    Attributes:
        dataset: The layout, the names of the inputs, and the notes on how they were read.
        settings: The requested settings, completed by the source. `targets` are item names.
        manifest: How the input was read, so that later input is read in the same way.
        distributed_miner: A miner over baskets that stay on a cluster.
        distributed_moment_function: Counts itemsets by stratum in those baskets.
        itemset_counts: Itemsets that have been counted already.
        store: The baskets to mine on this machine.
        stored_baskets: The baskets with all their items, ids, dates, segments and amounts.
        keep_baskets: Whether to write `stored_baskets` into the index.
        label_catalog: The items' labels, for a source without `stored_baskets`.
        hides_equivalent_findings: Whether a target's findings omit a rule on exactly the baskets
            of an earlier one. An index that stands in for one of all rules must list them all.
        counts: What became of the orders. None means that every basket was added.
        release_store: Frees `store` after mining, if `stored_baskets` makes it redundant.
    """

    dataset: Dataset
    settings: MiningSettings
    manifest: IngestManifest
    distributed_miner: Miner | None = None
    distributed_moment_function: MomentFunction | None = None
    itemset_counts: ItemsetCounts | None = None
    store: BasketStore | None = None
    stored_baskets: StoredBaskets | None = None
    keep_baskets: bool = False
    label_catalog: pa.Table | None = None
    hides_equivalent_findings: bool = True
    counts: IngestCounts | None = None
    release_store: Callable[[], None] = lambda: None

    def get_moment_function(self, threads: int) -> MomentFunction | None:
        """Return the pass over the baskets for the stratified tests, or None without baskets."""
        if self.distributed_moment_function is not None:
            return self.distributed_moment_function
        if self.stored_baskets is not None:
            iterate_batches = partial(self.stored_baskets.iter_baskets, with_attributes=True)
        elif self.store is not None:
            iterate_batches = partial(self.store.iter_baskets)
        else:
            return None
        is_table = self.dataset.layout == "table"
        return make_moment_function(iterate_batches, is_table=is_table, threads=threads)


class BasketSource(Protocol):
    """Anything that an index can be built from."""

    def load(
        self, settings: MiningSettings, context: LoadContext
    ) -> AbstractContextManager[LoadedSource]:
        """Read the source, and keep it open for the block. `settings` are the requested ones."""
