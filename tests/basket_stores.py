"""Create a filled `BasketStore`, for tests of the code that reads one."""

from contextlib import closing

from paras_db.model.basket_store import BasketStore
from paras_db.readers import convert_python_baskets

BATCH_SIZE = 700


def open_basket_store(baskets, memory=10**9, threads=1):
    """Return a context manager for a store of `baskets`, with a limit of `memory` bytes."""
    store = BasketStore(memory)
    batches = (
        convert_python_baskets(baskets[start : start + BATCH_SIZE])
        for start in range(0, len(baskets), BATCH_SIZE)
    )
    store.add_batches(batches, threads)
    return closing(store)
