"""Shorten the first ingest on a machine, when no kernel is cached yet.

Numba compiles one function at a time in a process. A second process therefore compiles the miner,
which is nearly half of the work, and leaves it in the cache. Each kernel is compiled only once.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import numpy as np
from numba.core import event

from paras_db.mining.budget import Budget
from paras_db.mining.ranked_baskets import RankedBaskets, RankedBatch, build_ranked_baskets
from paras_db.mining.scheduler import mine_ranked_baskets
from paras_db.model.dataset import BasketBatch
from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.rules.enumeration import iterate_rules
from paras_db.rules.lattice import build_lattice
from paras_db.rules.region_graph import RegionGraph
from paras_db.rules.regions import find_regions
from paras_db.runtime.arrays import to_arrow
from paras_db.stats.counting_plan import CountingPlan
from paras_db.stats.soundness import ItemsetTable, find_sound_rules
from paras_db.stats.stratified import compute_stratified_p_values
from paras_db.stats.stratified_baskets import StratifiedBaskets

_TWO_ITEMS = ItemsetTable(np.array([0, 0, 1, 2]), np.arange(2, dtype=np.int32), np.array([2, 2, 1]))


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Starts the second process at the first compilation, which implies a cache miss."""

    def __init__(self, is_enabled: bool) -> None:
        self._is_enabled = is_enabled
        self.process: subprocess.Popen[bytes] | None = None

    def on_start(self, compile_event: Any) -> None:
        is_enabled, self._is_enabled = self._is_enabled, False
        if is_enabled and compile_event.data["dispatcher"].stats.cache_path:
            with suppress(OSError):  # Then this process compiles each kernel on first use.
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )

    def on_end(self, compile_event: Any) -> None:
        """Required by `event.Listener`; only the start of a compilation matters."""


_ACTIVE_LISTENER: ContextVar[_CompileListener | None] = ContextVar("listener", default=None)


@contextmanager
def precompile_in_background(threads: int) -> Iterator[None]:
    """Start the second process if the block compiles a kernel, and wait for it at the end."""
    # The executable of a frozen or embedding program would start a copy of that program.
    is_python = os.path.basename(sys.executable or "").lower().startswith("python")
    listener = _CompileListener(is_enabled=threads > 1 and is_python)
    token = _ACTIVE_LISTENER.set(listener)
    try:
        with event.install_listener("numba:compile", listener):
            yield
        if listener.process:
            listener.process.wait()
    finally:
        _ACTIVE_LISTENER.reset(token)
        if listener.process:
            listener.process.kill()
            listener.process.wait()


def wait_for_precompilation() -> None:
    """If the second process has started, compile the other kernels and then wait for it."""
    listener = _ACTIVE_LISTENER.get()
    if listener and listener.process:
        _compile_foreground_kernels()
        listener.process.wait()


def _compile_foreground_kernels() -> None:
    """Compile the kernels for ranking, rules, regions and p-values, on one basket of two items."""
    items = np.arange(2, dtype=np.int32)
    batch = RankedBatch(np.array([0, 2]), items, items, np.ones(2, np.int32))
    build_ranked_baskets([batch], 1, np.ones(2, np.int64), 1)
    itemsets = ItemsetCounts(
        basket_count=1,
        min_count=1,
        names=to_arrow(items),
        parents=np.array([-1, -1, 0], np.int32),
        items=np.array([0, 1, 1], np.int32),
        counts=np.array([1, 1, 1], np.int32),
        sizes=np.array([1, 1, 2], np.int32),
    )
    lattice = build_lattice(itemsets)
    lattice.get_sorted_items()
    regions = find_regions(lattice, min_confidence=0.0, max_rules=2, threads=1)
    list(iterate_rules(lattice, regions, min_confidence=0.0, batch_size=2, threads=1))
    graph = RegionGraph(regions, lattice.level_counts)
    list(graph.iterate_regions(batch_size=2))
    list(graph.iterate_edges(batch_size=2))
    compute_stratified_p_values(np.ones(1, np.int64), np.ones((1, 2)))
    find_sound_rules(_TWO_ITEMS, 2, *np.zeros((3, 0), np.int64))


def _compile_background_kernels() -> None:
    """Compile the kernels for mining and for counting in strata, on tiny inputs."""
    gc.disable()  # Compilation allocates many objects, and this process ends right after it.
    baskets = RankedBaskets(np.zeros(0, np.uint32), np.zeros(1, np.int64), np.zeros(0, np.uint32))
    mine_ranked_baskets(baskets, to_arrow(np.zeros(0, np.int32)), 1, 1, None, Budget(), 1)
    names = to_arrow(np.arange(2)).cast("string")
    plan = CountingPlan.from_itemset_ids(_TWO_ITEMS, names, *np.array([[1], [0], [2]]))
    batch = BasketBatch(np.array([0, 1, 3]), np.array([0, 0, 1], np.int32), names)
    stratified = StratifiedBaskets.from_batches([batch], plan, is_table=False, threads=1)
    stratified.compute_moments(threads=1)


if __name__ == "__main__":
    _compile_background_kernels()
