"""`paras_db.Stream`, the public interface to a `StreamEngine`."""

import io
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self, Unpack

import pyarrow as pa

from paras_db.errors import LimitError, ParasError
from paras_db.index import Index
from paras_db.indexing.destination import reserve_destination
from paras_db.indexing.options import parse_build_options
from paras_db.indexing.stream_source import write_stream_index
from paras_db.messages import Message, Option, format_as_keyword
from paras_db.model.dataset import BasketBatch
from paras_db.model.filters import ITEM_FILTERS
from paras_db.model.keywords import FilePath, ItemFilterKeywords, ReadKeywords
from paras_db.model.thresholds import Threshold
from paras_db.output.notebook_progress import resolve_progress
from paras_db.query.option_values import check_option_names, normalize_item_terms, validate_choice
from paras_db.readers import ReadOptions, convert_arrow_lists
from paras_db.readers.context import ReadContext
from paras_db.readers.values.lists import iter_python_batches
from paras_db.runtime.formatting import format_count
from paras_db.runtime.progress import ProgressCallback
from paras_db.runtime.resources import validate_integer
from paras_db.runtime.signals import propagate_interrupts_in_methods
from paras_db.runtime.warning_location import get_caller_stack_level
from paras_db.storage.connection import resolve_index_path
from paras_db.stream_engine import StreamEngine, StreamKeywords
from paras_db.streaming.item_filter import ItemFilter
from paras_db.streaming.limits import MAX_ITEMSETS, MAX_WORK, SPOOL_MB
from paras_db.streaming.rules import MEASURES


class StreamWarning(ParasError, UserWarning):
    """A stream's result may lack rules, or a filter term matches no item so far."""


@propagate_interrupts_in_methods
class Stream:
    """Itemsets and rules with count intervals, while baskets are still arriving.

    Both thresholds can be set at any time. A stream is not thread-safe.

    Args:
        min_support: The minimum support of a rule, as a fraction or as text such as "1%".
        min_confidence: The minimum confidence of a rule, in the same forms.
        max_length: The maximum number of items in an itemset or rule, or None for no limit.
        support_factor: A fixed ratio of the threshold of Phase I to `min_support`. By default
            the ratio starts at 0.9 and approaches 1.
        max_itemsets: The number of stored itemsets at which the length cap is lowered.
        max_work: The work for one basket at which the length cap is lowered.
        spool_mb: The megabytes of baskets to store on disk for recovery, `recount` and `finish`,
            or None for no limit.
        spool_folder: The directory of the spool; by default the temporary directory.
        threads: The number of threads for recovery and for writing an index; by default all cores.
    """

    def __init__(
        self,
        min_support: Threshold = 0.01,
        min_confidence: Threshold = 0.5,
        max_length: int | None = None,
        *,
        support_factor: Threshold | None = None,
        max_itemsets: int = MAX_ITEMSETS,
        max_work: int = MAX_WORK,
        spool_mb: int | None = SPOOL_MB,
        spool_folder: str | Path | None = None,
        threads: int | None = None,
    ) -> None:
        self._engine = StreamEngine(
            min_support,
            min_confidence,
            max_length,
            support_factor=support_factor,
            max_itemsets=max_itemsets,
            max_work=max_work,
            spool_mb=spool_mb,
            spool_folder=spool_folder,
            threads=threads,
        )

    def __repr__(self) -> str:
        return (
            f"<paras_db.Stream: {format_count(self.baskets, 'basket')}, "
            f"min_support={self.min_support:g}, min_confidence={self.min_confidence:g}>"
        )

    def _repr_html_(self) -> str:
        """Return the guarantee and the top rules for a notebook."""
        from paras_db.output.notebook import DISPLAYED_RULE_COUNT, render_stream_html
        from paras_db.output.stream_snapshot import SnapshotOptions, create_snapshot

        options = SnapshotOptions("lift", DISPLAYED_RULE_COUNT, parse_item_filter({}))
        snapshot = create_snapshot(self._engine, "running", 0, 0, options, format_as_keyword)
        return render_stream_html(snapshot)

    @property
    def min_support(self) -> float:
        """The support threshold. It can be set at any time."""
        return self._engine.min_support

    @min_support.setter
    def min_support(self, value: Threshold) -> None:
        self._engine.min_support = value

    @property
    def min_confidence(self) -> float:
        """The confidence threshold. It can be set at any time."""
        return self._engine.min_confidence

    @min_confidence.setter
    def min_confidence(self, value: Threshold) -> None:
        self._engine.min_confidence = value

    @property
    def max_length(self) -> int | None:
        """The requested length cap."""
        return self._engine.max_length

    @property
    def baskets(self) -> int:
        """The number of baskets counted so far."""
        return self._engine.baskets

    @property
    def lattice_size(self) -> int:
        """The number of rows that `itemsets` would return."""
        return self._engine.lattice_size

    @property
    def guaranteed_support(self) -> float:
        """Every itemset within `length_cap` that has this support is stored. It starts above 1."""
        return self._engine.guaranteed_support

    @property
    def is_complete(self) -> bool:
        """Whether every itemset within `max_length` that has `min_support` is sure to be stored."""
        return self._engine.is_complete

    @property
    def is_exact(self) -> bool:
        """Whether results are complete, and each of their intervals is a single value."""
        return self._engine.is_exact

    @property
    def length_cap(self) -> int | None:
        """The length cap of results. It is below `max_length` if a recovery is not possible."""
        return self._engine.length_cap

    @property
    def cap_lowered_at(self) -> int | None:
        """The number of the last basket that lowered `length_cap`, if it is lowered now."""
        return self._engine.cap_lowered_at

    def add(self, baskets: Any, **read_options: Unpack[ReadKeywords]) -> None:
        """Count more baskets.

        An order whose id an earlier input had is skipped, or raises DataError if its items differ.

        Args:
            baskets: An iterable of baskets, an Arrow array of lists, a path or a table.
            **read_options: How to read a path or a table, as for `ingest`. See `ReadKeywords`.
        """
        check_option_names(read_options, [field.name for field in fields(ReadOptions)])
        for batch in self._read_source(baskets, read_options):
            for _ in self._engine.count_in_steps(batch):
                pass

    def itemsets(self) -> pa.Table:
        """Return every stored itemset, oldest first, with an interval that contains its count."""
        self._emit_warnings()
        return self._engine.get_view().list_itemsets()

    def rules(
        self,
        sort: Literal["support", "confidence", "lift"] | None = None,
        limit: int | None = None,
        **filters: Unpack[ItemFilterKeywords],
    ) -> pa.Table:
        """Return the rules that may pass both thresholds. Those that surely do are `certain`.

        Args:
            sort: The measure to sort by. Certain rules come first, then the highest lower bounds.
            limit: The maximum number of rules. Without `sort`, it sorts by lift.
            **filters: The item filters of `Index.rules`. See `ItemFilterKeywords`.
        """
        check_option_names(filters, ItemFilterKeywords.__annotations__)
        if sort is not None:
            validate_choice(sort, Option("sort"), MEASURES)
        if limit is not None:
            sort, limit = sort or "lift", validate_integer(limit, Option("limit"), 0)
        masks, filter_warnings = parse_item_filter(filters).build_masks(self._engine.dictionary)
        self._emit_warnings(filter_warnings)
        return self._engine.get_view().list_rules(masks, sort, limit)

    def recount(self) -> None:
        """Run Phase II, so that `rules` and `itemsets` are exact until more baskets are added."""
        if not self._engine.make_exact():
            raise LimitError(self._engine.get_recount_error(), code="recount_failed")

    def finish(
        self,
        db: FilePath | None = None,
        *,
        keep_baskets: bool = False,
        force: bool = False,
        max_rules: int | None = None,
        memory_limit: int | str | None = None,
        progress: ProgressCallback | None = None,
    ) -> Index:
        """Run Phase II, then write and open the index that `ingest` would at these thresholds.

        More baskets may be added afterwards.

        Args:
            db: The path of the index, or ":memory:". The default is $PARAS_DB, then paras.duckdb.
            keep_baskets: Store the baskets in the index too.
            force: Overwrite an existing index.
            max_rules: The number of rules above which LimitError is raised.
            memory_limit: The size at which buffers spill to disk, such as "4GB".
            progress: Called with the name of each stage and the fraction of it that is done.
                By default, a notebook shows a progress bar.
        """
        engine = self._engine
        options = parse_build_options(
            max_rules=max_rules,
            threads=engine.threads,
            memory_limit=memory_limit,
            keep_baskets=keep_baskets,
            force=force,
        )
        with (
            reserve_destination(resolve_index_path(db), force) as destination,
            resolve_progress(progress) as report_progress,
        ):
            write_stream_index(engine, engine.provenance, destination, options, report_progress)
        return Index(destination.open_session())

    def save(self, path: FilePath) -> None:
        """Write the stream to a file, atomically.

        The file contains the baskets and their order ids, unless they have exceeded `spool_mb`.

        Args:
            path: A new file, an empty file or an earlier saved stream.
        """
        self._engine.save(path)

    @classmethod
    def load(cls, path: FilePath, **overrides: Unpack[StreamKeywords]) -> Self:
        """Return the stream that `save` wrote.

        Args:
            path: The saved stream.
            **overrides: Parameters of the constructor that replace the saved ones. `max_length`
                cannot change.
        """
        check_option_names(overrides, StreamKeywords.__annotations__)
        return cls._restored(Path(path).expanduser(), overrides)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy or pickle the state that `save` writes, without spare capacity or open files."""
        file = io.BytesIO()
        self._engine.write_state(file)
        return self._restored, (file, {})

    @classmethod
    def _restored(cls, file: Path | BinaryIO, overrides: StreamKeywords) -> Self:
        """Read a saved state. Pickles refer to this method by name, so it cannot be renamed."""
        stream = cls.__new__(cls)
        stream._engine = StreamEngine.load(file, overrides)
        return stream

    def _read_source(self, source: Any, read_options: Mapping[str, Any]) -> Iterator[BasketBatch]:
        """Return the batches for `add`. Lists bypass `read_dataset`, which rejects empty input."""
        options = ReadOptions(**read_options)
        is_table = hasattr(source, "columns") or hasattr(source, "schema")
        is_path = isinstance(source, str | bytes | os.PathLike)
        if read_options or is_table or is_path or not hasattr(source, "__iter__"):
            return self._engine.skip_counted_baskets(self._engine.read_batches(source, options))
        if isinstance(source, pa.Array | pa.ChunkedArray):
            return iter([convert_arrow_lists(source)])
        batches = iter_python_batches(source, ReadContext(options))
        # A list with an invalid basket is rejected before any basket is counted.
        return iter(list(batches)) if isinstance(source, Sequence) else batches

    def _emit_warnings(self, filter_warnings: Sequence[str] = ()) -> None:
        """Emit a StreamWarning if rules may be missing, and one for each of `filter_warnings`."""
        stack_level = get_caller_stack_level()
        if message := self._engine.get_completeness_warning():
            warnings.warn(StreamWarning(message, code="incomplete_result"), stacklevel=stack_level)
        for text in filter_warnings:
            warning = StreamWarning(Message("{text}", text=text), code="unmatched_term")
            warnings.warn(warning, stacklevel=stack_level)


def parse_item_filter(keywords: Mapping[str, Any]) -> ItemFilter:
    """Return the filter for the `ItemFilterKeywords` among `keywords`."""
    terms_by_filter = {}
    for name in ITEM_FILTERS:
        if keywords.get(name) is not None and (terms := normalize_item_terms(keywords[name])):
            terms_by_filter[name] = terms
    return ItemFilter(terms_by_filter, bool(keywords.get("patterns")))
