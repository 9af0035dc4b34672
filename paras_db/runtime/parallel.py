"""Run work that releases the GIL on several threads, keeping its order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, count, islice, takewhile
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


def map_in_order(
    function: Callable[[Task], Result], tasks: Iterable[Task], threads: int, ahead: int = 1
) -> Iterator[Result]:
    """Like `map` on a thread pool, with at most `threads + ahead` tasks pending at a time."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) >= threads + ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def prefetch_results(results: Iterator[Result]) -> Iterator[Result]:
    """Yield `results`, computing each on another thread while the caller uses the previous one."""
    # Each step returns a list of the next result, which is empty at the end.
    steps = map_in_order(lambda _: list(islice(results, 1)), count(), threads=1)
    return chain.from_iterable(takewhile(bool, steps))
