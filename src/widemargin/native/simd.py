"""Explicit vector arithmetic for compiled code.

`load` gives a value of several lanes, on which `+ - * /`, `>` and `!=` act lane by lane; a
scalar operand is spread over the lanes. Each operation is one LLVM vector instruction, which LLVM
maps to whatever the CPU has. The auto-vectoriser is not enough here: it cannot keep a tile of
a matrix product in registers, and it needs unsafe arithmetic to find an arg-max.

A *register* is one hardware vector. A *panel* is as many registers as one row of a matrix
product's tile can use. A *band* is one or more panels, and the same size on every processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from widemargin.native.processors import vector_bytes

Lanes = Any  # to a type checker; Numba sees a _LanesType
_operation: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


# Precompiled code may be for a whole family of processors, which share only the width. So
# nothing else about the processor may decide how Python and compiled code exchange arrays.
REGISTER_BYTES = vector_bytes(
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
PANEL_BYTES = 256 if REGISTER_BYTES == 64 else 64
BAND_BYTES, ALIGNMENT = 256, 64
_I32 = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype} x {count})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _filling(array: Any, size: int) -> _LanesType:
    return _LanesType(array.dtype, size * 8 // array.dtype.bitwidth)


def _spread(context: Any, builder: Any, value: Any, given: Any, lanes: _LanesType) -> Any:
    if isinstance(given, _LanesType):
        return value
    blank = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, lanes.dtype), _I32(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_I32, lanes.count)(None))


def _first_lanes(*given: Any) -> _LanesType | None:
    return next((each for each in given if isinstance(each, _LanesType)), None)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for `emit(builder, *vectors)`, with scalar operands spread."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _first_lanes(*signature.args)
        assert lanes is not None
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *each, lanes) for each in operands))

    return generate


def _define(function: Any, emit: Callable[..., Any], *, gives_mask: bool = False) -> None:
    def result(left: Any, right: Any) -> _LanesType | None:
        lanes = _first_lanes(left, right)
        return _LanesType(types.boolean, lanes.count) if lanes and gives_mask else lanes

    type_callable(function)(lambda _: result)
    for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        lower_builtin(function, *pair)(_lanewise(emit))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), gives_mask=True)
_define(operator.ne, lambda builder, a, b: builder.fcmp_ordered("!=", a, b), gives_mask=True)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: _LanesType) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    start = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for index in start, builder.add(start, start.type(lanes.count - 1)):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    pointer = builder.gep(array.data, [start])
    return builder.bitcast(pointer, context.get_value_type(lanes).as_pointer())


def _loading(lanes: _LanesType, array: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, lanes), align=4)

    return lanes(array, start), generate


@_operation
def load(_: Any, array: Any, start: Any) -> Any:
    """One register of a contiguous array, from the flat position `start`."""
    return _loading(_filling(array, REGISTER_BYTES), array, start)


@_operation
def load_panel(_: Any, array: Any, start: Any) -> Any:
    """One panel of a contiguous array, from the flat position `start`."""
    return _loading(_filling(array, PANEL_BYTES), array, start)


@_operation
def load_like(_: Any, array: Any, start: Any, like: Any) -> Any:
    """As many entries of a contiguous array as `like` has lanes."""
    lanes = _LanesType(array.dtype, like.count)
    return lanes(array, start, like), _loading(lanes, array, start)[1]


@_operation
def panel_where(_: Any, marks: Any, start: Any, value: Any) -> Any:
    """A panel that has `value` where the bytes from `start` are -1, and zero where they are 0."""
    lanes = _LanesType(value, PANEL_BYTES * 8 // value.bitwidth)
    integers = ir.VectorType(ir.IntType(value.bitwidth), lanes.count)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = _address(context, builder, signature, values, _LanesType(marks.dtype, lanes.count))
        spread = _spread(context, builder, values[2], value, lanes)
        mask = builder.sext(builder.load(place, align=1), integers)
        return builder.bitcast(builder.and_(mask, builder.bitcast(spread, integers)), spread.type)

    return lanes(marks, start, value), generate


@_operation
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Write lanes into a contiguous array of the same precision."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, lanes), align=4)

    return (types.none(array, start, lanes), generate) if array.dtype == lanes.dtype else None


@_operation
def at(_: Any, array: Any, position: Any) -> Any:
    """`array[position]`, without the test for a negative position."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _address(context, builder, signature, values, _LanesType(array.dtype, 1))
        return builder.load(builder.bitcast(pointer, pointer.type.pointee.element.as_pointer()))

    return array.dtype(array, position), generate


@_operation
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start to bring an entry into the L2 cache. Any position is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(2), _I32(1)])  # read, L2, data

    return types.none(array, types.intp), generate


@_operation
def full(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, with the precision and width of `like`."""
    return like(like, value), _lanewise(lambda builder, like, value: value)


@_operation
def zeros(_: Any, array: Any) -> Any:
    """A register of zeros in an array's precision."""
    lanes = _filling(array, REGISTER_BYTES)
    return lanes(array), lambda context, *_: context.get_value_type(lanes)(None)


@_operation
def half_panel_zeros(_: Any, array: Any) -> Any:
    """Half a panel of zeros: eight of them fit in the registers, with room to spare."""
    lanes = _filling(array, PANEL_BYTES // 2)
    return lanes(array), lambda context, *_: context.get_value_type(lanes)(None)


@_operation
def band_zeros(_: Any, array: Any) -> Any:
    """A band of zeros: enough registers that a single running sum keeps the processor busy."""
    lanes = _filling(array, BAND_BYTES)
    return lanes(array), lambda context, *_: context.get_value_type(lanes)(None)


@_operation
def four_registers(_: Any, array: Any) -> Any:
    """Four registers of zeros."""
    lanes = _filling(array, 4 * REGISTER_BYTES)
    return lanes(array), lambda context, *_: context.get_value_type(lanes)(None)


@_operation
def four_zeros(_: Any, array: Any) -> Any:
    """Four lanes of zeros, as `interleave` likes them."""
    lanes = _LanesType(array.dtype, 4)
    return lanes(array), lambda context, *_: context.get_value_type(lanes)(None)


@_operation
def interleave(_: Any, a: Any, b: Any) -> Any:
    """a0 b0 a1 b1 ..., as two values of the same width."""
    order = [k // 2 + k % 2 * a.count for k in range(2 * a.count)]
    halves = [ir.VectorType(_I32, a.count)(order[k : k + a.count]) for k in (0, a.count)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mixed = [builder.shuffle_vector(*values, half) for half in halves]
        return context.make_tuple(builder, signature.return_type, mixed)

    return types.containers.UniTuple(a, 2)(a, b), generate


@_operation
def lane_numbers(_: Any, like: Any) -> Any:
    """0, 1, 2, ... with the precision and width of `like`."""
    return like(like), _lanewise(lambda _, like: like.type([*map(float, range(like.type.count))]))


@_operation
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the CPU has it."""

    def emit(builder: Any, *operands: Any) -> Any:
        vector = operands[0].type
        name = f"llvm.fmuladd.v{vector.count}{vector.element.intrinsic_name}"
        kind = ir.FunctionType(vector, [vector] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

    lanes = _first_lanes(a, b, c)
    return lanes and (lanes(a, b, c), _lanewise(emit))


@_operation
def absolute(_: Any, lanes: Any) -> Any:
    """The size of each lane."""

    def emit(builder: Any, vector: Any) -> Any:
        name = f"llvm.fabs.v{vector.type.count}{vector.type.element.intrinsic_name}"
        kind = ir.FunctionType(vector.type, [vector.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])

    return lanes(lanes), _lanewise(emit)


@_operation
def product_error(_: Any, a: Any, b: Any) -> Any:
    """What rounding takes from the product of two float64 scalars, exactly."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fma(*values, builder.fneg(builder.fmul(*values)))

    return types.float64(types.float64, types.float64), generate


@_operation
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where a comparison holds, and `no` in the others."""
    lanes = _first_lanes(yes, no)
    assert lanes is not None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(_spread(context, builder, *c, lanes) for c in choices))

    return lanes(mask, yes, no), generate


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_operation
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger in each lane; `b` where either is NaN."""
    return a(a, b), _lanewise(_maximum)


def _folding(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            halves = [ir.VectorType(_I32, half)([*range(k, k + half)]) for k in (0, half)]
            vector = combine(builder, *(builder.shuffle_vector(vector, vector, h) for h in halves))
        return builder.extract_element(vector, _I32(0))

    return _lanewise(emit)


@_operation
def largest(_: Any, lanes: Any) -> Any:
    """The largest lane, as a scalar."""
    return lanes.dtype(lanes), _folding(_maximum)


@_operation
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, as a scalar."""
    return lanes.dtype(lanes), _folding(ir.IRBuilder.fadd)


@_operation
def widen(_: Any, lanes: Any) -> Any:
    """The same lanes in float64."""
    wide = ir.VectorType(ir.DoubleType(), lanes.count)
    return _LanesType(types.float64, lanes.count)(lanes), _lanewise(
        lambda builder, vector: builder.fpext(vector, wide)
    )


@_operation
def scale_by_low_bits(_: Any, lanes: Any, exponents: Any) -> Any:
    """lanes * 2**k, where k is the integer held in the lowest bits of `exponents`."""
    width = lanes.dtype.bitwidth
    integers = ir.VectorType(ir.IntType(width), lanes.count)
    mantissa = integers([23 if width == 32 else 52] * lanes.count)

    def emit(builder: Any, vector: Any, exponents: Any) -> Any:
        shifted = builder.shl(builder.bitcast(exponents, integers), mantissa)
        return builder.bitcast(builder.add(builder.bitcast(vector, integers), shifted), vector.type)

    return lanes(lanes, exponents), _lanewise(emit)


@_operation
def add_pair_products(_: Any, a: Any, b: Any, sums: Any) -> Any:
    """sums + a0 b0 + a1 b1, where each 32 bits of `sums` hold an integer, and of a and b two."""
    count = sums.count * sums.dtype.bitwidth // 32
    halves, doubled = (ir.VectorType(ir.IntType(width), 2 * count) for width in (16, 32))
    integers = ir.VectorType(_I32, count)

    def emit(builder: Any, a: Any, b: Any, sums: Any) -> Any:  # LLVM finds x86's instruction
        products = builder.mul(*(builder.sext(builder.bitcast(v, halves), doubled) for v in (a, b)))
        picks = (integers([*range(k, 2 * count, 2)]) for k in (0, 1))
        pairs = builder.add(*(builder.shuffle_vector(products, products, each) for each in picks))
        return builder.bitcast(builder.add(pairs, builder.bitcast(sums, integers)), sums.type)

    return sums(a, b, sums), _lanewise(emit)


@_operation
def as_float(_: Any, lanes: Any) -> Any:
    """The value of the integer that each lane's bits hold."""
    integers = ir.VectorType(ir.IntType(lanes.dtype.bitwidth), lanes.count)
    return lanes(lanes), _lanewise(
        lambda builder, vector: builder.sitofp(builder.bitcast(vector, integers), vector.type)
    )


@_operation
def rough_reciprocal(_: Any, lanes: Any) -> Any:
    """1 / x within 6%, for positive and normal x, in a tenth of a division's time."""
    width = lanes.dtype.bitwidth
    integers = ir.VectorType(ir.IntType(width), lanes.count)
    # A float's bits are nearly its logarithm, so to negate them is to invert it.
    pivot = integers([0x7EF311C7 if width == 32 else 0x7FDE6238E0000000] * lanes.count)

    def emit(builder: Any, vector: Any) -> Any:
        return builder.bitcast(builder.sub(pivot, builder.bitcast(vector, integers)), vector.type)

    return lanes(lanes), _lanewise(emit)


def _constant(value: Any, kind: Any, argument: Any) -> Any:
    return kind(argument), lambda context, *_: context.get_constant(kind, value)


@_operation
def is_single(_: Any, lanes: Any) -> Any:
    """Whether lanes or an array hold float32, known when compiling."""
    return _constant(lanes.dtype.bitwidth == 32, types.boolean, lanes)


@_operation
def register_lanes(_: Any, array: Any) -> Any:
    """How many of an array's entries fill a register, known when compiling."""
    return _constant(_filling(array, REGISTER_BYTES).count, types.intp, array)


@_operation
def panel_lanes(_: Any, array: Any) -> Any:
    """How many of an array's entries fill a panel, known when compiling."""
    return _constant(_filling(array, PANEL_BYTES).count, types.intp, array)
