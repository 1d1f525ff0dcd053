"""The processor's own instructions for counting bits and prefetching, for use in kernels."""

from typing import Any

from llvmlite import ir
from numba import int64, uint64, void
from numba.core import cgutils
from numba.extending import intrinsic

STEP_WORDS = 8
BLOCK_WORDS = 31 * STEP_WORDS  # a byte can add up 31 bytes' bits


@intrinsic  # type: ignore[untyped-decorator]
def popcount(typing: Any, word: Any) -> Any:
    return int64(uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(typing: Any, word: Any) -> Any:
    return int64(uint64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic  # type: ignore[untyped-decorator]
def leading_zeros(typing: Any, word: Any) -> Any:
    return int64(uint64), lambda context, builder, signature, args: builder.ctlz(args[0], cgutils.true_bit)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to load an element into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(start, [args[1]]), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(ir.IntType(32), (0, 3, 1)))

    return void(array, int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def common_bits(typing: Any, left: Any, left_row: Any, right: Any, right_row: Any) -> Any:
    """How many bits a row of one matrix shares with a row of another. Rows are whole steps, up to a block.

    It adds up in bytes, where a plain loop widens at every word.
    """
    lanes = STEP_WORDS * 8
    step, widened = ir.VectorType(ir.IntType(8), lanes), ir.VectorType(ir.IntType(16), lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = []
        for at in (0, 2):
            matrix = context.make_array(signature.args[at])(context, builder, args[at])
            words = builder.extract_value(matrix.shape, 1)
            start = builder.gep(matrix.data, [builder.mul(args[at + 1], words)])
            rows.append(builder.bitcast(start, step.as_pointer()))
        sums = cgutils.alloca_once_value(builder, step(None))
        with cgutils.for_range(builder, builder.udiv(words, words.type(STEP_WORDS))) as loop:
            both = builder.and_(*(builder.load(builder.gep(row, [loop.index]), align=8) for row in rows))
            counts = _call(builder, f"llvm.ctpop.v{lanes}i8", step, both)
            builder.store(builder.add(builder.load(sums), counts), sums)
        wide = builder.zext(builder.load(sums), widened)
        total = _call(builder, f"llvm.vector.reduce.add.v{lanes}i16", widened.element, wide)
        return builder.zext(total, ir.IntType(64))

    return int64(left, int64, right, int64), generate


def _call(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    shape = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), values)
