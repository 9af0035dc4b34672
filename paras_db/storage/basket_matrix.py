"""Read the kept baskets of an index as the input of the pair-counting kernel."""

from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from paras_db.mining.pair_counts import BasketMatrix
from paras_db.runtime.arrays import Int32s, to_numpy
from paras_db.storage.duckdb_errors import translate_duckdb_errors
from paras_db.storage.session import Session

_BATCH_ROWS = 122_880
_ITEM_LISTS_QUERY = "SELECT item_nos FROM _paras_store.baskets"
_ITEM_COUNT_QUERY = "SELECT coalesce(max(item_no), 0) FROM _paras_store.catalog"


def fetch_basket_matrix(session: Session, new_numbers: Int32s | None = None) -> BasketMatrix:
    """Return the kept baskets in stored order.

    An item's number is `new_numbers[item_no - 1]`, or by default `item_no - 1`.
    """
    session.install_macros(f"{_ITEM_LISTS_QUERY}; {_ITEM_COUNT_QUERY}")
    with translate_duckdb_errors(session.path), session.open_connection() as connection:
        return read_basket_matrix(connection, new_numbers)


def read_basket_matrix(
    connection: DuckDBPyConnection, new_numbers: Int32s | None = None
) -> BasketMatrix:
    """Like `fetch_basket_matrix`, for the index that `connection` uses."""
    if new_numbers is None:
        ((item_count,),) = connection.execute(_ITEM_COUNT_QUERY).fetchall()
        new_numbers = np.arange(item_count, dtype=np.int32)
    numbers_by_item_no = np.insert(new_numbers, 0, 0)
    reader: Any = connection.sql(_ITEM_LISTS_QUERY).to_arrow_reader(_BATCH_ROWS)
    batches = (
        (to_numpy(lists.offsets), numbers_by_item_no[to_numpy(lists.flatten())])
        for lists in (batch["item_nos"] for batch in reader)
    )
    return BasketMatrix.from_batches(batches, int(new_numbers.max(initial=-1)) + 1)
