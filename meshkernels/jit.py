"""Numba decorators and intrinsics for the package's inner loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from meshkernels.jit_cache import DependencyAwareCache

# The last three arguments of `llvm.prefetch`.
_PREFETCH_FOR_WRITE = 1
_PREFETCH_MAX_LOCALITY = 3
_PREFETCH_DATA_CACHE = 1


def jit[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile `function` on its first call from Python, cache it on disk, and release the GIL."""
    dispatcher = njit(nogil=True, error_model="numpy", **options)(function)
    # RuntimeError: no cache directory is writable. OSError: the source file cannot be read.
    with suppress(RuntimeError, OSError):
        # As `enable_caching` does. Numba's setting for locator classes would affect every package.
        dispatcher._cache = DependencyAwareCache(function)
    return cast(Function, dispatcher)


def jit_fastmath[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit`, but allow floating-point reassociation, so that reductions vectorize."""
    return jit(function, fastmath={"reassoc", "contract"})


def jitable[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from compiled code, and link it into each caller."""
    return cast(Function, register_jitable(error_model="numpy")(function))


@jitable
def get_prefetch_index(index: int, distance: int, count: int) -> np.uint64:
    """Return the index to `prefetch`: `index + distance`, clamped to `count - 1`."""
    return np.uint64(min(np.int64(index) + distance, count - 1))  # type: ignore[arg-type]


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Prefetch element `offset` of a contiguous `array`. An out-of-bounds `offset` is safe."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        int32 = cgutils.int32_t
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        hints = (_PREFETCH_FOR_WRITE, _PREFETCH_MAX_LOCALITY, _PREFETCH_DATA_CACHE)
        builder.call(function, [address, *map(int32, hints)])

    return types.void(array, types.int64), generate_code


@intrinsic
def get_pointer(typing_context: Any, data: Any, offset: Any) -> Any:
    """Return the address `offset` items into a contiguous array, or past another address.

    The pointer holds no reference, and Numba frees a local array after its last mention. So a loop
    that uses a pointer to a local array must mention that array in its body.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = arguments[0]
        if isinstance(data, types.Array):
            start = context.make_array(data)(context, builder, start).data
        return builder.gep(start, [arguments[1]])

    return types.CPointer(data.dtype)(data, types.int64), generate_code
