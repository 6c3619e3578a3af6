"""The dense matrix product inside every step of the sparse Cholesky factorization.

A surface's factor consists of thousands of blocks with a few dozen scattered rows. BLAS would spend
its time gathering and packing them, so this product reads and writes the rows in place.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from meshkernels.jit import jitable

type Pointer = Any
type Indexed = tuple[Pointer, Pointer, int]
"""`(data, row_indices, stride)`: entry (i, j) is `data[row_indices[i] * stride + j]`."""
type Strided = tuple[Pointer, int, int]
"""`(data, row_stride, column_stride)`: entry (i, j) is `data[i*row_stride + j*column_stride]`."""

ASSIGN, ADD, SUBTRACT, NEGATE = range(4)  # values of `mode`
FULL, TRIU_LEFT, TRIL_LEFT, TRIU_RESULT = range(4)  # values of `structure`

# A tile of the result stays in vector registers, so its shape depends on the processor.
_CPU_FEATURES = getattr(config, "CPU_FEATURES", None) or binding.get_host_cpu_features().flatten()
_TILE_ROW_COUNTS = (8, 4, 2, 1) if "+avx512f" in _CPU_FEATURES else (6, 4, 2, 1)
LANE_COUNT = 16 if "+avx512f" in _CPU_FEATURES else 8
_CACHE_BLOCK_SIZE = 192


class _VectorBuilder:
    """Emit LLVM IR for vectors of `LANE_COUNT` doubles, or half as many complex numbers.

    Unless `active_count` is None, loads and stores are masked to that many elements.
    """

    def __init__(self, builder: Any, is_complex: bool, active_count: Any | None) -> None:
        self.builder = builder
        self.is_complex = is_complex
        self.type = ir.VectorType(ir.DoubleType(), LANE_COUNT)
        self.zero = self.type([0.0] * LANE_COUNT)
        self.mask = None
        if active_count is not None:
            element_indices = [lane // 2 if is_complex else lane for lane in range(LANE_COUNT)]
            index_vector = ir.VectorType(active_count.type, LANE_COUNT)(element_indices)
            self.mask = builder.icmp_signed("<", index_vector, self._broadcast(active_count))

    def _call_intrinsic(self, name: str, return_type: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, arguments)

    def _shuffle(self, first: Any, second: Any, lanes: list[int]) -> Any:
        lane_vector = ir.VectorType(cgutils.int32_t, LANE_COUNT)(lanes)
        return self.builder.shuffle_vector(first, second, lane_vector)

    def _broadcast(self, scalar: Any) -> Any:
        zero = ir.VectorType(scalar.type, LANE_COUNT)(None)
        vector = self.builder.insert_element(zero, scalar, cgutils.int32_t(0))
        return self._shuffle(vector, zero, [0] * LANE_COUNT)

    def load(self, address: Any) -> Any:
        address = self.builder.bitcast(address, self.type.as_pointer())
        if self.mask is None:
            return self.builder.load(address, align=8)
        arguments = (address, cgutils.int32_t(8), self.mask, self.zero)
        return self._call_intrinsic(f"masked.load.v{LANE_COUNT}f64.p0", self.type, *arguments)

    def store(self, vector: Any, address: Any) -> None:
        address = self.builder.bitcast(address, self.type.as_pointer())
        if self.mask is None:
            self.builder.store(vector, address, align=8)
        else:
            arguments = (vector, address, cgutils.int32_t(8), self.mask)
            self._call_intrinsic(f"masked.store.v{LANE_COUNT}f64.p0", ir.VoidType(), *arguments)

    def multiply_add_real(self, total: Any, scalar: Any, vector: Any) -> Any:
        """Emit `total + scalar * vector` for a real `scalar`."""
        name = f"fmuladd.v{LANE_COUNT}f64"
        return self._call_intrinsic(name, self.type, self._broadcast(scalar), vector, total)

    def multiply_add(self, total: Any, scalar: Any, vector: Any) -> Any:
        """Emit `total + scalar * vector` for a `scalar` of the vector's element type."""
        if not self.is_complex:
            return self.multiply_add_real(total, scalar, vector)
        lanes = [lane - 1 if lane % 2 else LANE_COUNT + lane + 1 for lane in range(LANE_COUNT)]
        vector_times_i = self._shuffle(vector, self.builder.fneg(vector), lanes)
        total = self.multiply_add_real(total, self.builder.extract_value(scalar, 0), vector)
        return self.multiply_add_real(total, self.builder.extract_value(scalar, 1), vector_times_i)


def _emit_tile(simd: _VectorBuilder, row_count: int, arguments: Any) -> None:
    """Emit the product for a tile of `row_count` rows. See `_multiply_tile` for `arguments`."""
    builder = simd.builder
    result, left, right, bounds, sign, accumulate = arguments
    left_data, left_row_stride, left_column_stride = left
    first_row, first_column, inner_start, inner_stop = bounds

    def emit_address(matrix: Any, row: Any) -> Any:
        data, row_indices, stride = matrix
        row_offset = builder.mul(builder.load(builder.gep(row_indices, [row])), stride)
        return builder.gep(data, [builder.add(row_offset, first_column)])

    rows = [builder.add(first_row, first_row.type(i)) for i in range(row_count)]
    left_rows = [builder.gep(left_data, [builder.mul(row, left_row_stride)]) for row in rows]
    totals = [cgutils.alloca_once_value(builder, simd.zero) for _ in rows]
    with cgutils.for_range(builder, inner_stop, start=inner_start) as loop:
        vector = simd.load(emit_address(right, loop.index))
        column_offset = builder.mul(loop.index, left_column_stride)
        for left_row, total in zip(left_rows, totals, strict=True):
            scalar = builder.load(builder.gep(left_row, [column_offset]))
            builder.store(simd.multiply_add(builder.load(total), scalar, vector), total)
    targets = [emit_address(result, row) for row in rows]
    with builder.if_else(accumulate) as branches:
        for branch, loads_result in zip(branches, (True, False), strict=True):
            with branch:
                # All loads come first: one that overlaps a masked store would stall.
                addends = [simd.load(target) if loads_result else simd.zero for target in targets]
                for target, addend, total in zip(targets, addends, totals, strict=True):
                    simd.store(simd.multiply_add_real(addend, sign, builder.load(total)), target)


def _count_elements_per_vector(pointer_type: Any) -> int:
    return LANE_COUNT // 2 if isinstance(pointer_type.dtype, types.Complex) else LANE_COUNT


@intrinsic
def _multiply_tile(
    typing_context: Any,
    result: Any,
    left: Any,
    right: Any,
    bounds: Any,
    max_shape: Any,
    sign: Any,
    accumulate: Any,
) -> Any:
    """Compute the tallest tile within `max_shape` (rows, columns), and return its row count.

    `bounds` holds the tile's first row and column, and the start and stop of the inner index.
    """
    is_complex = isinstance(result[0].dtype, types.Complex)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *operands, (max_rows, max_columns) = (
            cgutils.unpack_tuple(builder, argument) for argument in arguments[:5]
        )
        exit_block = builder.append_basic_block()
        return_value = cgutils.alloca_once(builder, max_rows.type)
        tile_columns = max_columns.type(_count_elements_per_vector(result[0]))
        is_full = builder.icmp_signed(">=", max_columns, tile_columns)
        for row_count in _TILE_ROW_COUNTS:
            with builder.if_then(builder.icmp_signed(">=", max_rows, max_rows.type(row_count))):
                with builder.if_else(is_full) as branches:
                    for branch, active_count in zip(branches, (None, max_columns), strict=True):
                        with branch:
                            simd = _VectorBuilder(builder, is_complex, active_count)
                            _emit_tile(simd, row_count, [*operands, *arguments[5:]])
                builder.store(max_rows.type(row_count), return_value)
                builder.branch(exit_block)
        builder.branch(exit_block)
        builder.position_at_end(exit_block)
        return builder.load(return_value)

    signature = types.int64(result, left, right, bounds, max_shape, types.float64, types.boolean)
    return signature, generate_code


@intrinsic
def _get_tile_column_count(typing_context: Any, data: Any) -> Any:
    column_count = _count_elements_per_vector(data)
    return types.int64(data), lambda context, *_: context.get_constant(types.int64, column_count)


@jitable
def gemm(
    result: Indexed,
    left: Strided,
    right: Indexed,
    shape: tuple[int, int, int],
    mode: int,
    structure: int,
) -> None:
    """Assign `left @ right` to `result`, add it, subtract it or assign its negative, by `mode`.

    `shape` is (rows, inner dimension ≥ 1, columns). With `TRIU_LEFT`, `left` is zero below its
    diagonal, and `result` may alias the first rows of `right`. With `TRIL_LEFT`, `left` is zero
    above its diagonal. With `TRIU_RESULT`, `result` is undefined below its diagonal.
    """
    row_count, inner_size, column_count = shape
    sign = -1.0 if mode >= SUBTRACT else 1.0
    tile_columns = _get_tile_column_count(result[0])
    for row_start in range(0, row_count, _CACHE_BLOCK_SIZE):
        row_stop = min(row_start + _CACHE_BLOCK_SIZE, row_count)
        accumulate = ADD <= mode <= SUBTRACT
        first_inner = row_start if structure == TRIU_LEFT else 0
        first_column = row_start if structure == TRIU_RESULT else 0
        for inner_start in range(first_inner, inner_size, _CACHE_BLOCK_SIZE):
            inner_stop = min(inner_start + _CACHE_BLOCK_SIZE, inner_size)
            for column in range(first_column, column_count, tile_columns):
                row = row_start
                row_limit = row_stop
                if structure == TRIU_RESULT:
                    row_limit = min(row_stop, column + tile_columns)
                while row < row_limit:
                    start = max(inner_start, row) if structure == TRIU_LEFT else inner_start
                    stop = inner_stop
                    if structure == TRIL_LEFT:
                        stop = min(inner_stop, row + _TILE_ROW_COUNTS[0])
                    bounds = (row, column, start, stop)
                    max_shape = (row_limit - row, column_count - column)
                    row += _multiply_tile(result, left, right, bounds, max_shape, sign, accumulate)
            accumulate = True
