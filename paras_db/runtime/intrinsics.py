"""Two processor instructions that Numba has no function for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _define_popcount(_: Any, word: Any) -> Any:
    """Define `popcount(word)`, the number of set bits in a uint64."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate_code


def _define_prefetch(_: Any, array: Any, index: Any) -> Any:
    """Define `prefetch(array, index)`, which starts loading that element into the cache."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        read_access, high_locality, data_cache = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        builder.call(function, [address, read_access, high_locality, data_cache])

    return types.void(array, types.int64), generate_code


popcount = intrinsic(_define_popcount)
prefetch = intrinsic(_define_prefetch)
