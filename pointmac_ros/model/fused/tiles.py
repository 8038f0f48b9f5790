"""The heart of a matrix product: a tile of sums that stays in vector registers.

It is written in LLVM's language, since no loop in Numba's keeps its sums in registers.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

_CHOSEN = vars(config)["CPU_FEATURES"]  # by NUMBA_CPU_FEATURES, if that is set
_AVX512 = "+avx512f" in (binding.get_host_cpu_features().flatten() if _CHOSEN is None else _CHOSEN)

LANES = 16  # LLVM splits a vector into as many registers as it takes
ROWS, WIDE = (8, 2 * LANES) if _AVX512 else (6, LANES)  # what leaves registers for the operands

_INT, _INDEX, _POINTER = ir.IntType(32), ir.IntType(64), ir.FloatType().as_pointer()
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_SIGNATURE = ir.FunctionType(ir.VoidType(), [*[_POINTER] * 3, *[_INDEX] * 7, ir.IntType(1)])


def _tile(columns: int) -> Any:
    """For kernels to call: `ROWS` rows and so many columns of `out = a @ b`, or `+=` if `add`.

    They start at `top` and `left`. In `a`, rows are `down` apart and columns `along`.
    """

    def call(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        out, a, b = (
            context.make_array(kind)(context, code, array)
            for kind, array in zip(signature.args[:3], arguments, strict=False)
        )
        shape = *cgutils.unpack_tuple(code, out.shape), code.extract_value(b.shape, 0)
        code.call(
            _function(code.module, columns), [out.data, a.data, b.data, *shape, *arguments[3:]]
        )

    def tile(
        _: Any, out: Any, a: Any, b: Any, top: Any, left: Any, down: Any, along: Any, add: Any
    ) -> Any:
        if any(m.dtype != types.float32 or m.layout != "C" for m in (out, a, b)):
            return None
        return types.void(out, a, b, *[types.int64] * 4, types.boolean), call

    return intrinsic(tile)


wide_tile, narrow_tile = _tile(WIDE), _tile(LANES)


def _function(module: ir.Module, columns: int) -> ir.Function:
    function = ir.Function(module, _SIGNATURE, module.get_unique_name("tile"))
    # Inlined or unrolled, its loop has more addresses than there are registers.
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("optsize")
    code = ir.IRBuilder(function.append_basic_block())
    out, a, b, height, width, depth, top, left, down, along, add = function.args

    def vectors_in(matrix: Any, row: Any) -> list[Any]:
        start = code.gep(matrix, [code.add(code.mul(row, width), left)])
        starts = (code.gep(start, [_INDEX(column)]) for column in range(0, columns, LANES))
        return [code.bitcast(start, _VECTOR.as_pointer()) for start in starts]

    # Rows past the end repeat the last one, and so store the same values again.
    rows, last = [code.add(top, _INDEX(r)) for r in range(ROWS)], code.sub(height, _INDEX(1))
    rows = [code.select(code.icmp_signed("<", row, last), row, last) for row in rows]
    sources = [code.gep(a, [code.mul(row, down)]) for row in rows]
    targets = [place for row in rows for place in vectors_in(out, row)]
    sums = [cgutils.alloca_once_value(code, _VECTOR(None)) for _ in targets]
    with code.if_then(add):
        for total, target in zip(sums, targets, strict=True):
            code.store(code.load(target, align=4), total)
    coming = code.gep(sources[0], [code.mul(down, _INDEX(ROWS))])
    with cgutils.for_range(code, depth) as loop:
        # The weights outgrow a core's cache, so the next tile's are fetched meanwhile.
        _prefetch(code, code.gep(coming, [code.mul(loop.index, _INDEX(ROWS))]))
        vectors = [code.load(place, align=4) for place in vectors_in(b, loop.index)]
        for r, source in enumerate(sources):
            factor = _spread(code, code.load(code.gep(source, [code.mul(loop.index, along)])))
            for vector, total in zip(vectors, sums[r * len(vectors) :], strict=False):
                code.store(_multiply_add(code, factor, vector, code.load(total)), total)
    for total, target in zip(sums, targets, strict=True):
        code.store(code.load(total), target, align=4)
    code.ret_void()
    return function


def _spread(code: ir.IRBuilder, number: Any) -> Any:
    first = code.insert_element(_VECTOR(None), number, _INT(0))
    return code.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))


def _multiply_add(code: ir.IRBuilder, *vectors: Any) -> Any:
    kind, name = ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
    return code.call(cgutils.get_or_insert_function(code.module, kind, name), vectors)


def _prefetch(code: ir.IRBuilder, address: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [_POINTER, *[_INT] * 3])
    prefetch = cgutils.get_or_insert_function(code.module, kind, "llvm.prefetch.p0")
    code.call(prefetch, [address, _INT(0), _INT(3), _INT(1)])  # to read, into every cache, as data
