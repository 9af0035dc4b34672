"""The object behind `paras_db.Stream` and `paras-db stream`: CARMA, its inputs and its file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Self, TypedDict

from paras_db.errors import IndexFileError, UsageError
from paras_db.indexing.stream_source import StreamProvenance
from paras_db.model.basket_filters import drop_baskets
from paras_db.model.dataset import BasketBatch, BasketDataset, Conventions
from paras_db.model.thresholds import Threshold
from paras_db.readers import ReadOptions, find_renamed_items, read_dataset
from paras_db.readers.options import ATTRIBUTE_OPTIONS
from paras_db.runtime.arrays import Bools
from paras_db.runtime.formatting import format_count
from paras_db.runtime.signals import defer_interrupts
from paras_db.storage.atomic_write import open_output_file
from paras_db.streaming.carma import Carma
from paras_db.streaming.checkpoints import Bookmarks
from paras_db.streaming.input_files import InputFile
from paras_db.streaming.serialization import is_state_file, read_state, write_state


class StreamKeywords(TypedDict, total=False):
    """The parameters of `paras_db.Stream`, which documents them."""

    min_support: Threshold
    min_confidence: Threshold
    max_length: int | None
    support_factor: Threshold | None
    max_itemsets: int
    max_work: int
    spool_mb: int | None
    spool_folder: str | Path | None
    threads: int | None


class StreamEngine(Carma):
    """A `Carma` that reads inputs, counts each of their baskets once, and can be saved."""

    @cached_property
    def provenance(self) -> StreamProvenance:
        """The sources of the baskets, and how the last input was read."""
        return StreamProvenance()

    @cached_property
    def bookmarks(self) -> Bookmarks:
        """How far each earlier run has read its input files."""
        return Bookmarks()

    @classmethod
    def load(cls, file: Path | BinaryIO, overrides: Mapping[str, Any]) -> Self:
        """Read a saved stream. `overrides` are `StreamKeywords` that replace the saved ones."""
        engine, extras = read_state(file, cls, overrides)
        engine.provenance = StreamProvenance.from_json(extras["origin"])
        engine.bookmarks = Bookmarks.from_json(extras)
        return engine

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the stream atomically. Only an empty file or a saved stream is overwritten."""
        path = Path(path).expanduser()
        is_replaceable = path.is_file() and (not path.stat().st_size or is_state_file(path))
        if path.exists() and not is_replaceable:
            raise IndexFileError(
                "{path} is not a saved stream, and was not overwritten.",
                hint="Choose another path.",
                code="not_a_saved_stream",
                path=path,
            )
        with open_output_file(path) as file:
            self.write_state(file)

    def write_state(self, file: BinaryIO) -> None:
        """Write the stream to an open binary file, in the format that `load` reads."""
        bookmarks = self.bookmarks.to_json(self.baskets)
        write_state(file, self, {"origin": self.provenance.to_json(), **bookmarks})

    def read_batches(
        self,
        source: Any,
        options: ReadOptions,
        *,
        live: bool = False,
        threads: int = 1,
        memory_limit: int | None = None,
    ) -> Iterator[BasketBatch]:
        """Yield the batches of `source`, read with the conventions of the earlier inputs.

        The parameters are those of `read_dataset`. The batches are not counted.
        """
        options.reject_options(ATTRIBUTE_OPTIONS, "a stream")
        conventions = self.provenance.get_conventions(options)
        dataset = read_dataset(
            source,
            options,
            threads=threads,
            memory_limit=memory_limit,
            live=live,
            conventions=conventions,
            widen_bins=True,
        )
        if not isinstance(dataset, BasketDataset):
            raise UsageError(
                "A stream needs baskets, and the input contains itemset counts.",
                hint="Use ingest.",
                code="itemset_input",
            )
        self.provenance.record_input_start(source, options, dataset)
        for batch in dataset.batches:
            if dataset.conventions != conventions:
                self._update_conventions(conventions, dataset.conventions)
                conventions = dataset.conventions
            yield batch
        self.provenance.record_input_end(source, options, dataset)

    def skip_counted_baskets(
        self, batches: Iterator[BasketBatch], input_files: Sequence[InputFile] = ()
    ) -> Iterator[BasketBatch]:
        """Yield the batches of one input without the baskets that the stream has counted.

        Orders are recognized by id. If the batches come from `input_files`, the part of those that
        an earlier run has read is skipped too.
        """
        duplicate_count = 0

        def find_duplicates(batch: BasketBatch) -> Bools:
            nonlocal duplicate_count
            is_duplicate = self.order_history.find_duplicates(batch, self.dictionary)
            duplicate_count += int(is_duplicate.sum())
            return is_duplicate

        with self.lock, defer_interrupts():
            self.order_history.start_input()
        if input_files:
            yield from self.bookmarks.skip_read_baskets(
                input_files, batches, self.baskets, find_duplicates, self.lock
            )
        else:
            yield from (drop_baskets(batch, find_duplicates(batch)) for batch in batches)
        if duplicate_count:
            orders = format_count(duplicate_count, "order")
            self.provenance.notes.append(f"Skipped {orders} that the stream had counted already.")

    def _update_conventions(self, old: Conventions, new: Conventions) -> None:
        """Store `new`, and in the same step rename the items whose bins it has widened."""
        with self.lock, defer_interrupts():
            if new_names := find_renamed_items(old, new):
                self._rename_items(new_names)
                self.bookmarks.rename_items(new_names)
            self.provenance.set_conventions(new)
