"""Select the greatest rows of a matrix in lexicographic order, inside a kernel."""

from paras_db.runtime.arrays import Floats, Int64s
from paras_db.runtime.jit import compile_helper


@compile_helper
def is_row_greater(keys: Floats, first: int, second: int) -> bool:
    """Return whether the row `first` of the matrix `keys` is greater than the row `second`."""
    for column in range(keys.shape[1]):
        if keys[first, column] != keys[second, column]:
            return bool(keys[first, column] > keys[second, column])
    return False


@compile_helper
def sort_top_rows(keys: Floats, rows: Int64s, row_count: int, limit: int) -> int:
    """Put the greatest `limit` of `rows[:row_count]` first, descending, and return their number.

    `rows` are row indexes of `keys`, and `limit` is at least 1. The other entries are overwritten.
    """
    heap_size = min(row_count, limit)
    for parent in range(heap_size // 2 - 1, -1, -1):
        _sift_down(keys, rows, parent, heap_size)
    root = heap_size * 0  # A literal 0 would compile `_sift_down` a second time.
    for index in range(heap_size, row_count):
        if is_row_greater(keys, rows[index], rows[0]):
            rows[0] = rows[index]
            _sift_down(keys, rows, root, heap_size)
    for end in range(heap_size - 1, 0, -1):
        rows[0], rows[end] = rows[end], rows[0]
        _sift_down(keys, rows, root, end)
    return heap_size


@compile_helper
def _sift_down(keys: Floats, heap: Int64s, parent: int, heap_size: int) -> None:
    """Move `heap[parent]` down until no child of the min-heap is less than it."""
    while 2 * parent + 1 < heap_size:
        child = 2 * parent + 1
        if child + 1 < heap_size and is_row_greater(keys, heap[child], heap[child + 1]):
            child += 1
        if not is_row_greater(keys, heap[parent], heap[child]):
            break
        heap[parent], heap[child] = heap[child], heap[parent]
        parent = child
