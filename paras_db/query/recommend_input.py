"""Baskets to make recommendations for, as batches of ids and item lists."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from paras_db.model.dataset import BasketBatch
from paras_db.query.scoring_input import open_scoring_input
from paras_db.runtime.arrays import to_arrow
from paras_db.runtime.database import connect_duckdb
from paras_db.storage.session import Session


def read_query_baskets(
    session: Session, source: Any, read_keywords: Mapping[str, Any], level: str | None
) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Yield the ids and the item lists of `source`, read as the input of `session` was."""
    if ids_and_items := read_basket_table(source, read_keywords):
        yield ids_and_items
    else:
        with open_scoring_input(session, source, read_keywords, level=level) as scoring_input:
            yield from assign_basket_ids(scoring_input.batches)


def read_basket_table(
    source: Any, read_keywords: Mapping[str, Any]
) -> tuple[pa.Array, pa.Array] | None:
    """Return the ids and the item lists of a table with `basket_id` and `items`, or else None."""
    if read_keywords or not (hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns")):
        return None
    table = pa.table(source)
    if not {"basket_id", "items"} <= set(table.column_names):
        return None
    with connect_duckdb() as connection:
        aggregates = "basket_id, flatten(list(items::VARCHAR[]))"
        merged = connection.from_arrow(table).aggregate(aggregates).order("basket_id")
        ids, items = merged.to_arrow_table().columns
    return ids.combine_chunks(), items.combine_chunks()


def assign_basket_ids(batches: Iterable[BasketBatch]) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Yield each batch's ids and item lists. Baskets without ids are numbered from 1."""
    next_id = 1
    for batch in batches:
        ids = batch.ids
        if ids is None:
            ids = to_arrow(np.arange(next_id, next_id + len(batch)))
        yield ids, to_name_lists(batch)
        next_id += len(batch)


def to_name_lists(batch: BasketBatch) -> pa.Array:
    """Return one list of dictionary-encoded item names for each basket of `batch`."""
    names = pa.DictionaryArray.from_arrays(
        to_arrow(batch.items), batch.names.cast(pa.large_string())
    )
    return pa.LargeListArray.from_arrays(to_arrow(batch.offsets), names)
