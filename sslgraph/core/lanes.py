"""Explicit SIMD vectors for kernels.

LLVM does not vectorize a short loop over class columns, nor keep a tile of sums in registers. A value of type
`Lanes` is an LLVM vector, which it lowers on any CPU. Lanes support `+`, `-` and `*` with each other and with scalars.

A width is a tuple, because a tuple's length is part of its numba type: `load(block, (row, 0), WIDE)`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Width = tuple[int, ...]
LANES = 16
WIDE: Width = (0,) * LANES
HAS_AVX512 = "+avx512f" in (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)

_INT32 = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype} x {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count))


@intrinsic
def load(typer: Any, array: Any, index: Any, width: Any) -> Any:
    """The `len(width)` consecutive elements that start at `array[index]`."""
    lanes = Lanes(array.dtype, len(width))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, lanes), align=array.dtype.bitwidth // 8)

    return lanes(array, index, width), emit


@intrinsic
def store(typer: Any, array: Any, index: Any, values: Any) -> Any:
    """Write `values` from `array[index]` on, in the array's precision."""
    lanes = Lanes(array.dtype, values.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = _convert(context, builder, args[2], values, lanes)
        builder.store(stored, _address(context, builder, signature, args, lanes), align=array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(array, index, values), emit


@intrinsic
def zeros(typer: Any, array: Any, width: Any) -> Any:
    """Lanes of zeros in the precision of `array`."""
    lanes = Lanes(array.dtype, len(width))
    return lanes(array, width), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def total(typer: Any, values: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar = args[0].type.element
        name = f"llvm.vector.reduce.fadd.v{values.count}f{values.dtype.bitwidth}"
        reduce = cgutils.get_or_insert_function(builder.module, ir.FunctionType(scalar, [scalar, args[0].type]), name)
        return builder.call(reduce, [scalar(0), args[0]], fastmath=("reassoc", "nsz"))

    return values.dtype(values), emit


@intrinsic
def below(typer: Any, values: Any, bound: Any) -> Any:
    """An integer whose bit i is set where lane i is less than `bound`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.fcmp_ordered("<", args[0], _convert(context, builder, args[1], bound, values))
        return builder.zext(builder.bitcast(flags, ir.IntType(values.count)), ir.IntType(64))

    return types.int64(values, bound), emit


def _extreme(comparison: str) -> Any:
    def choose(typer: Any, values: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            rival = _convert(context, builder, args[1], other, values)
            return builder.select(builder.fcmp_ordered(comparison, args[0], rival), args[0], rival)

        return values(values, other), emit

    return intrinsic(choose)


least, greatest = _extreme("<"), _extreme(">")  # lane by lane, against other lanes or a scalar


@intrinsic
def shifted(typer: Any, before: Any, values: Any) -> Any:
    """`values` moved up by one lane, with the last lane of `before` coming in."""
    order = ir.VectorType(_INT32, values.count)(list(range(values.count - 1, 2 * values.count - 1)))
    return values(before, values), lambda context, builder, signature, args: builder.shuffle_vector(*args, order)


@intrinsic
def lowest_bit(typer: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""
    return bits(bits), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def n_bits(typer: Any, bits: Any) -> Any:
    """The number of set bits."""
    return bits(bits), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def prefetch(typer: Any, array: Any, index: Any) -> Any:
    """Start fetching the cache line of `array[index]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args, Lanes(array.dtype, 1)), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        for_reading, keep_in_all_caches, data_cache = _INT32(0), _INT32(3), _INT32(1)
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(fetch, [address, for_reading, keep_in_all_caches, data_cache])
        return context.get_dummy_value()

    return types.none(array, index), emit


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: Lanes) -> Any:
    array_type, index_type = signature.args[:2]
    if array_type.layout != "C":
        raise TypeError("lanes need a C-contiguous array")
    array = context.make_array(array_type)(context, builder, args[0])
    if isinstance(index_type, types.Tuple | types.UniTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True))
    else:
        parts = [(args[1], index_type)]
    index = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(lanes.count - 1))]
        cgutils.get_item_pointer(context, builder, array_type, array, last, boundscheck=True)
    first = cgutils.get_item_pointer(context, builder, array_type, array, index, boundscheck=context.enable_boundscheck)
    return builder.bitcast(first, context.get_value_type(lanes).as_pointer())


def _convert(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """A scalar, or lanes of another precision, as `lanes`."""
    vector = context.get_value_type(lanes)
    if kind == lanes:
        return value
    if isinstance(kind, Lanes):
        return (builder.fpext if kind.dtype.bitwidth < lanes.dtype.bitwidth else builder.fptrunc)(value, vector)
    first = builder.insert_element(vector(None), context.cast(builder, value, kind, lanes.dtype), _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, lanes.count)(None))


def _result_type(left: Any, right: Any) -> Lanes | None:
    """A scalar takes the lanes' precision. Of two precisions of lanes, the higher wins."""
    vectors = [kind for kind in (left, right) if isinstance(kind, Lanes)]
    return max(vectors, key=lambda lanes: lanes.dtype.bitwidth, default=None)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        operands = [_convert(context, builder, value, kind, signature.return_type) for value, kind in pairs]
        return getattr(builder, instruction)(*operands, flags=("contract",))

    type_callable(operation)(lambda context: _result_type)
    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes), (Lanes, types.Boolean)):
        lower_builtin(operation, *operands)(emit)


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), f"f{_name}")
    _define(getattr(operator, f"i{_name}"), f"f{_name}")
