"""The source for an input that is read and mined on Spark."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from paras_db.errors import UsageError
from paras_db.indexing.itemset_source import load_itemset_counts
from paras_db.indexing.manifest import IngestManifest
from paras_db.indexing.options import MiningSettings
from paras_db.indexing.source import LoadContext, LoadedSource
from paras_db.model.dataset import ItemsetDataset
from paras_db.readers import ReadOptions


@dataclass(frozen=True)
class SparkSource:
    """A Spark DataFrame, or paths to read on `master`, which is a master URL or a session."""

    source: Any
    master: object
    read_options: ReadOptions

    @contextmanager
    def load(self, settings: MiningSettings, context: LoadContext) -> Iterator[LoadedSource]:
        """Cache the baskets on the cluster for the block."""
        try:
            from paras_db.spark.dataset import read_on_spark
        except ModuleNotFoundError as error:
            raise UsageError(
                "Mining on Spark needs {module}.",
                hint='In a clone, run: pip install ".[spark]"',
                code="missing_dependency",
                module=error.name,
            ) from None
        manifest = IngestManifest.from_input(self.source, self.read_options)
        with read_on_spark(
            self.source, self.master, self.read_options, settings.max_length, context.progress
        ) as dataset:
            if isinstance(dataset, ItemsetDataset):
                yield load_itemset_counts(dataset, settings, manifest)
            else:
                yield LoadedSource(
                    dataset=dataset,
                    settings=settings,
                    manifest=manifest,
                    distributed_miner=dataset.miner,
                    distributed_moment_function=dataset.compute_moments,
                )
