"""CARMA's Phase I, and the decisions to recover or recount from the spooled baskets.

The running lattice depends only on the baskets and the thresholds, because it is recovered only at
fixed basket numbers, the *checkpoints*. An exact lattice for a query in between is held separately.
"""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from paras_db.messages import Message, Option
from paras_db.mining.budget import Budget
from paras_db.mining.local import LocalMiner
from paras_db.model.dataset import BasketBatch
from paras_db.model.item_dictionary import ItemDictionary
from paras_db.model.item_ids import assign_item_ids
from paras_db.model.thresholds import Threshold, compute_min_count, parse_threshold
from paras_db.runtime.formatting import format_count
from paras_db.runtime.progress import ProgressCallback, ignore_progress
from paras_db.runtime.resources import Resources, validate_integer
from paras_db.runtime.signals import defer_interrupts
from paras_db.streaming.ceiling_sum import CeilingSum, to_fraction
from paras_db.streaming.item_names import rename_entries
from paras_db.streaming.lattice import Lattice, to_length_cap
from paras_db.streaming.limits import MAX_ITEMSETS, MAX_WORK, SPOOL_MB, UNREACHABLE_COUNT
from paras_db.streaming.order_history import OrderHistory
from paras_db.streaming.recount import recount_lattice
from paras_db.streaming.recovery import mine_lattice
from paras_db.streaming.results import LatticeView
from paras_db.streaming.scan_kernel import ScanBuffers, ScanSettings, scan_baskets
from paras_db.streaming.spool import Spool

_MIN_PRUNE_INTERVAL = 500
_MAX_BASKETS_PER_STEP = 8192
_MIN_CHECKPOINT_INTERVAL = 1024
_INITIAL_SUPPORT_FACTOR = Fraction(9, 10)
_MARGIN_BASKETS = 24
"""More than the length of any itemset that the highest `max_work` allows."""
_MAX_RECOVERY_RULES, _MAX_FINAL_RULES = 10**8, 2 * 10**9
"""Rules of any confidence, as a search for the top rules may have to test each."""


class Carma:
    """The state of a stream: the lattice, the sum S, the item dictionary and the spool."""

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
        """Create an empty stream. `paras_db.Stream` documents the parameters."""
        self._support_factor = None
        if support_factor is not None:
            self._support_factor = parse_threshold(support_factor, Option("support_factor"))
        self.min_support = min_support
        self.min_confidence = min_confidence
        if max_length is not None:
            max_length = validate_integer(max_length, Option("max_length"), 1)
        self._max_length = max_length
        self._max_itemsets = validate_integer(max_itemsets, Option("max_itemsets"), 1, 500_000_000)
        self._max_work = validate_integer(max_work, Option("max_work"), 1, 100_000_000)
        self._spool_mb = (
            None if spool_mb is None else validate_integer(spool_mb, Option("spool_mb"), 0)
        )
        self.threads = Resources.from_options(threads, None).threads
        self._buffers = ScanBuffers.allocate(self._max_work)
        self.lattice = Lattice.create_empty(to_length_cap(max_length))
        self.dictionary = ItemDictionary()
        self.ceiling_sum = CeilingSum()
        self.spool = Spool(self._spool_mb, spool_folder)
        self.order_history = OrderHistory()
        self.lock = threading.Lock()
        """Held by a thread that takes snapshots or saves, and by a reader that changes state."""
        self.was_recounted = False
        """Whether the last exact lattice came from Phase II, and not from mining."""
        self._exact_lattices: dict[int, Lattice | None] = {}
        """For the baskets so far, by minimum count. None if mining exceeded its budget."""

    def get_settings(self) -> dict[str, Any]:
        """Return the constructor arguments that a saved stream keeps."""
        return {
            "min_support": self._min_support,
            "min_confidence": self._min_confidence,
            "max_length": self._max_length,
            "support_factor": self._support_factor,
            "max_itemsets": self._max_itemsets,
            "max_work": self._max_work,
            "spool_mb": self._spool_mb,
        }

    @property
    def min_support(self) -> float:
        """The support threshold. It can be set at any time."""
        return self._min_support

    @min_support.setter
    def min_support(self, value: Threshold) -> None:
        self._min_support = parse_threshold(value, "support")

    @property
    def min_confidence(self) -> float:
        """The confidence threshold. It can be set at any time."""
        return self._min_confidence

    @min_confidence.setter
    def min_confidence(self, value: Threshold) -> None:
        self._min_confidence = parse_threshold(value, "confidence")

    @property
    def max_length(self) -> int | None:
        """The requested length cap."""
        return self._max_length

    @property
    def baskets(self) -> int:
        """The number of baskets counted so far."""
        return self.lattice.get_state("basket_count")

    @property
    def length_cap(self) -> int | None:
        """The length cap of results. It is below `max_length` if a recovery is not possible."""
        return self.lattice.get_state("length_cap") if self.cap_lowered_at else self._max_length

    @property
    def cap_lowered_at(self) -> int | None:
        """The last basket that lowered `length_cap`, if it is lowered now."""
        return self._get_result_lattice().get_state("cap_lowered_at") or None

    @property
    def lattice_size(self) -> int:
        """The number of rows that `itemsets` would return."""
        return self._get_result_lattice().get_state("node_count") - 1

    @property
    def guaranteed_support(self) -> float:
        """Every itemset within `length_cap` that has this support is stored.

        It is above 1 until there are enough baskets for any guarantee.
        """
        if self.is_exact:
            return self._min_support
        count = self.ceiling_sum.compute_floor(self.baskets) + self.lattice.max_stored_length + 1
        return count / max(self.baskets, 1)

    @property
    def is_exact(self) -> bool:
        """Whether results are complete, and each of their intervals is a single value."""
        return self._get_result_lattice() is not self.lattice

    @property
    def is_complete(self) -> bool:
        """Whether every itemset within `max_length` that has `min_support` is sure to be stored."""
        if self.is_exact:
            return True
        lattice, min_count = self.lattice, self._compute_min_count()
        if lattice.needs_recovery(min_count):
            return False
        return not lattice.can_lack_itemset(min_count, lattice.stored_nodes["max_missed"])

    @property
    def needs_recovery(self) -> bool:
        """Whether the running lattice has dropped itemsets that the thresholds now require."""
        return self.lattice.needs_recovery(self._compute_min_count())

    def get_completeness_warning(self) -> Message | None:
        """Return which rules may be missing and the remedy, or None if `is_complete`."""
        if self.is_complete:
            return None
        if not self.needs_recovery:
            return Message("Rules may be missing near the support threshold, until a second pass.")
        if not self.cap_lowered_at:
            return Message(
                "Rules may be missing, as support was lowered. {remedy}",
                remedy=self.get_recount_error(),
            )
        return Message(
            "Rules of more than {length_cap} may be missing, as basket {cap_lowered_at:,} exceeded "
            "{option.max_work} or {option.max_itemsets}. {remedy}",
            length_cap=format_count(self.lattice.get_state("length_cap"), "item"),
            cap_lowered_at=self.cap_lowered_at,
            remedy=self.get_recount_error(),
        )

    def get_recount_error(self) -> Message:
        """Return the reason and the remedy for a failure to make the counts exact."""
        if self.spool.is_open:
            return Message(
                "So far there are too many itemsets to list; if that persists, raise "
                "{option.min_support} or set {option.max_length}."
            )
        return Message(
            "The baskets exceeded {option.spool_mb} or filled the disk, so they cannot be read "
            "again; start a new stream with a higher {option.spool_mb} or more disk space."
        )

    def get_view(self) -> LatticeView:
        """Return the current results. This mines the spool if a recovery is pending."""
        lattice, names = self._get_result_lattice(), self.dictionary.get_names()
        return LatticeView(lattice, names, self._compute_min_count(), self._min_confidence)

    def count_in_steps(
        self, batch: BasketBatch, yield_intervals: Sequence[int] = ()
    ) -> Iterator[None]:
        """Count `batch` in short steps, and yield after each with the stream in a consistent state.

        A step also ends whenever `baskets` is a multiple of one of `yield_intervals`.
        """
        with defer_interrupts():
            items = assign_item_ids(self.dictionary, batch)
        extra_node_count = self._max_work + int(np.diff(batch.offsets).max(initial=0))
        initial_count = self.baskets
        while (start := self.baskets - initial_count) < len(batch):
            # There are four checkpoints in each doubling of the basket count.
            next_power_of_two = 1 << self.baskets.bit_length()
            checkpoint_interval = max(_MIN_CHECKPOINT_INTERVAL, next_power_of_two // 8)
            last_checkpoint = self.baskets - self.baskets % checkpoint_interval
            sigma = self._compute_sigma(last_checkpoint)
            if self.baskets == last_checkpoint:
                self._recover_if_needed(sigma)
            intervals = (checkpoint_interval, _MAX_BASKETS_PER_STEP, *yield_intervals)
            step_size = min(interval - self.baskets % interval for interval in intervals)
            offsets = batch.offsets[start : start + step_size + 1]
            with defer_interrupts():
                self._exact_lattices.clear()
                self.lattice = self.lattice.ensure_capacity(extra_node_count, len(self.dictionary))
                self.ceiling_sum.set_support(sigma, self.baskets)
                ceiling_sums = self.ceiling_sum.compute_floors(self.baskets, len(offsets) - 1)
                settings = self._build_scan_settings(sigma)
                scan_baskets(self.lattice, self._buffers, settings, offsets, items, ceiling_sums)
                scanned_count = self.baskets - initial_count - start
                scanned = BasketBatch(
                    offsets=offsets[: scanned_count + 1] - offsets[0],
                    items=items[offsets[0] : offsets[scanned_count]],
                    names=self.dictionary.get_names(),
                    ids=None if batch.ids is None else batch.ids[start : start + scanned_count],
                )
                self.spool.add_chunk(scanned)
                self.order_history.record_orders(scanned)
            yield

    def make_exact(self, progress: ProgressCallback = ignore_progress) -> bool:
        """Make the results for the baskets so far exact, and return whether that was possible.

        The running lattice is not modified, so more baskets may follow.
        """
        min_count = self._compute_min_count()
        if self._exact_lattices.get(min_count) is not None:
            return True
        baskets = self.spool.get_basket_store()
        if baskets is None:
            return False
        lattice = None
        if not self.lattice.needs_recovery(min_count):
            lattice = recount_lattice(self.lattice, self.dictionary, baskets, min_count, progress)
        self.was_recounted = lattice is not None
        if lattice is None:
            budget = Budget(
                max(self._max_itemsets, MAX_ITEMSETS), _MAX_FINAL_RULES, raise_if_exceeded=True
            )
            lattice = self._mine_spool(min_count, budget, progress)
        self._exact_lattices = {min_count: lattice}
        return lattice is not None

    def _rename_items(self, new_names: Mapping[str, str]) -> None:
        """Apply `new_names`, by old name. Item numbers, and so all counts, are unchanged.

        Two items cannot be merged, so an item keeps its name if another item has the new one.
        """
        used_names = set(self.dictionary.get_names().to_pylist())
        new_names = {old: new for old, new in new_names.items() if new not in used_names}
        self.spool.rename_items(new_names)
        self.dictionary = rename_entries(self.dictionary, new_names)

    def _get_result_lattice(self) -> Lattice:
        """Return the exact lattice if one exists or a recovery yields it, else the running one."""
        min_count = self._compute_min_count()
        if min_count not in self._exact_lattices and self.lattice.needs_recovery(min_count):
            self._exact_lattices = {min_count: self._mine_spool(min_count)}
            self.was_recounted = False
        return self._exact_lattices.get(min_count) or self.lattice

    def _recover_if_needed(self, sigma: Fraction) -> None:
        """Replace the running lattice by exact counts, as if `sigma` had been constant."""
        if not self.needs_recovery:
            return
        lattice = self._mine_spool(compute_min_count(float(sigma), max(self.baskets, 1)))
        if lattice is not None:
            with defer_interrupts():
                self.lattice = lattice
                self.ceiling_sum = CeilingSum.from_constant_support(sigma, self.baskets)

    def _mine_spool(
        self,
        min_count: int,
        budget: Budget | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Lattice | None:
        """Return an exact lattice, or None if the spool is closed or mining exceeds `budget`."""
        baskets = self.spool.get_basket_store()
        if baskets is None:
            return None
        budget = budget or Budget(self._max_itemsets, _MAX_RECOVERY_RULES, raise_if_exceeded=True)
        miner = LocalMiner(baskets, self._max_length, self.threads, progress)
        return mine_lattice(self.lattice, self.dictionary, miner, min_count, budget)

    def _compute_min_count(self) -> int:
        """Return the lowest count that has `min_support` among the baskets so far."""
        return compute_min_count(self._min_support, max(self.baskets, 1))

    def _compute_sigma(self, checkpoint: int) -> Fraction:
        """Return the threshold of Phase I for the baskets after `checkpoint`.

        As Hidber advises, it starts below `min_support` and rises. A rise increases S for all
        earlier baskets, so it stays `_MARGIN_BASKETS` short, which keeps `guaranteed_support` at
        or below `min_support`.
        """
        support = to_fraction(self._min_support)
        if self._support_factor is not None:
            return support * to_fraction(self._support_factor)
        margin = Fraction(_MARGIN_BASKETS, max(checkpoint, 1))
        return max(support * _INITIAL_SUPPORT_FACTOR, support - margin)

    def _build_scan_settings(self, sigma: Fraction) -> ScanSettings:
        """Return the settings of Phase I, which prunes every max(1 / `sigma`, 500) baskets."""
        interval = min(math.ceil(1 / sigma), UNREACHABLE_COUNT) if sigma else UNREACHABLE_COUNT
        return ScanSettings(
            support=float(sigma),
            prune_interval=max(interval, _MIN_PRUNE_INTERVAL),
            max_itemsets=self._max_itemsets,
            max_work=self._max_work,
            recount_min_count=0,
        )
