"""The decorators that compile kernels and their helpers with Numba.

Kernels are serial and release the GIL; `parallel.py` runs them on threads. That compiles much
faster than Numba's `parallel=True`, is safe to fork, and leaves the main thread free for Ctrl-C.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from paras_db.runtime.kernel_cache import find_cache_directory

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_SETTING_LOCK = threading.Lock()


def compile_kernel(function: Function) -> Function:
    """Compile `function` on its first call, and cache the machine code where that is possible."""
    cache_directory = find_cache_directory()
    decorate = numba.njit(nogil=True, error_model="numpy", cache=cache_directory is not None)
    # Numba reads its NUMBA_CACHE_DIR setting when it decorates a function. Restoring the setting
    # afterwards leaves the caches of other libraries where they are.
    with _CACHE_SETTING_LOCK:
        previous_setting = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(cache_directory or "")
        try:
            return cast(Function, decorate(function))
        finally:
            numba.config.CACHE_DIR = previous_setting


def compile_helper(function: Function) -> Function:
    """Compile `function` into each kernel that calls it. A call from Python is not compiled."""
    return cast(Function, register_jitable(error_model="numpy")(function))


@compile_helper
def grow_array(array: NDArray[Any], used_count: int, required_capacity: int) -> NDArray[Any]:
    """Return a copy of the first `used_count` values, with twice `required_capacity` slots."""
    larger = np.empty(2 * required_capacity, array.dtype)
    for index in range(used_count):
        larger[index] = array[index]
    return larger
