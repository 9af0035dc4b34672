"""Baskets in memory, coded and divided into strata for the stratified tests."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from paras_db.model.dataset import BasketBatch
from paras_db.model.item_dictionary import ItemDictionary
from paras_db.runtime.arrays import Floats, Int32s, Int64s, compute_offsets
from paras_db.runtime.jit import compile_kernel
from paras_db.runtime.parallel import map_in_order
from paras_db.stats.counting_plan import CountingPlan
from paras_db.stats.strata import Stratification, build_stratifications
from paras_db.stats.stratified import compute_moments
from paras_db.stats.stratum_counts import CodedBaskets, StratumCounts, count_stratum


@dataclass(frozen=True)
class StratifiedBaskets:
    """All items of some baskets, at 4 bytes each, in the numbering of one `CountingPlan`.

    Attributes:
        plan: The itemsets to count.
        baskets: The baskets. Items that are not in the plan are numbered after those that are.
        item_names: The name of every item.
        strata: The stratum of each basket, for each stratification in the order of testing.
    """

    plan: CountingPlan
    baskets: CodedBaskets
    item_names: pa.Array
    strata: dict[Stratification, Int64s]

    @classmethod
    def from_batches(
        cls, batches: Iterable[BasketBatch], plan: CountingPlan, *, is_table: bool, threads: int
    ) -> Self:
        """Read `batches`, which are not empty, and stratify them by size and by `attributes`."""
        dictionary = ItemDictionary()
        dictionary.assign_ids(plan.item_names)
        attribute_tables = []

        def prepare_batch(batch: BasketBatch) -> tuple[Int64s, Int32s, Int32s]:
            if batch.attributes is not None:
                attribute_tables.append(batch.attributes)
            return batch.offsets, batch.items, dictionary.assign_ids(batch.names)

        tasks = map(prepare_batch, batches)
        parts = list(map_in_order(lambda task: _encode_baskets(*task), tasks, threads))
        sizes = np.concatenate([part_sizes for part_sizes, _ in parts])
        baskets = CodedBaskets(compute_offsets(sizes), np.empty(sizes.sum(), np.int32))
        end = len(baskets.items)
        while parts:  # Each part is freed once it is copied, so the items never exist twice.
            _, items = parts.pop()
            baskets.items[end - len(items) : end] = items
            end -= len(items)
        attributes = pa.concat_tables(attribute_tables) if attribute_tables else None
        strata = build_stratifications(sizes, attributes, is_table=is_table)
        return cls(plan, baskets, dictionary.get_names(), strata)

    def count_nodes(self) -> Int64s:
        """Return the number of baskets that contain each node of the plan's tree."""
        counts = StratumCounts.allocate_for(self.plan.tree, len(self.item_names))
        members = np.arange(len(self.baskets.offsets) - 1)
        count_stratum(self.baskets, members, self.plan.tree, counts)
        return counts.node_counts

    def compute_moments(self, threads: int) -> dict[Stratification, Floats]:
        """Return the expected count and variance of the plan's tests, for each stratification."""
        return {
            stratification: compute_moments(
                self.baskets,
                len(self.item_names),
                stratum_ids,
                stratification.by_size,
                self.plan.tree,
                self.plan.tests,
                threads,
            )
            for stratification, stratum_ids in self.strata.items()
        }


@compile_kernel
def _encode_baskets(offsets: Int64s, codes: Int32s, item_ids: Int32s) -> tuple[Int64s, Int32s]:
    """Return each basket's number of distinct items, and those items as `item_ids[code]`."""
    sizes, items = np.empty(len(offsets) - 1, np.int64), np.empty(len(codes), np.int32)
    last_baskets = np.zeros(len(item_ids), np.int64)
    item_count = np.uint64(0)
    for basket in range(1, len(offsets)):
        start = item_count
        for entry in range(np.uint64(offsets[basket - 1]), np.uint64(offsets[basket])):
            code = np.uint32(codes[entry])
            items[item_count] = item_ids[code]
            item_count += np.uint64(last_baskets[code] != basket)
            last_baskets[code] = basket
        sizes[basket - 1] = item_count - start
    return sizes, items[:item_count]
