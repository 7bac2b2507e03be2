"""Vector and matrix primitives for kernels: the only file that speaks LLVM.

A vector has a fixed number of lanes on every processor, and LLVM spreads it over as many registers as
that takes. Scalars stand for vectors of equal lanes, and a comparison gives an integer, one bit a lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from bignn.search.compiling import AMX, AVX512, CHECKED, HALF_PRODUCTS, VNNI

LANES = 16
#: Rows in a tile of the scan. Six sums of that many fill 24 of the 32 registers of AVX-512 and of NEON,
#: and 12 of the 16 of AVX2.
TILE = 64 if AVX512 else 16
#: Partial sums of the deciding distance.
SUMS = 8
#: Queries in a register of the matrix unit.
MATRIX_GROUP = 16

_I1, _I8, _I32, _I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))


class Vector(types.Type):
    def __init__(self, dtype: types.Type, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


class _Call:
    """One use of a primitive, while its instructions are written."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.ir, self.kinds, self.values = context, builder, signature.args, values
        self.result = context.get_value_type(signature.return_type)

    def scalar(self, argument: int, dtype: types.Type = types.int64) -> Any:
        return self.context.cast(self.ir, self.values[argument], self.kinds[argument], dtype)

    def vector(self, argument: int) -> Any:
        """An argument, a scalar being spread over the lanes of the first."""
        if isinstance(self.kinds[argument], Vector):
            return self.values[argument]
        return self.spread(self.scalar(argument, self.kinds[0].dtype), self.kinds[0].lanes)

    def spread(self, scalar: Any, lanes: int) -> Any:
        first = self.ir.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _I32(0))
        return self.pick(first, [0] * lanes)

    def pick(self, vector: Any, lanes: Any, second: Any = None) -> Any:
        order = ir.VectorType(_I32, len(lanes))(list(lanes))
        return self.ir.shuffle_vector(vector, vector if second is None else second, order)

    def pieces(self, vector: Any, lanes: int) -> list[Any]:
        return [self.pick(vector, range(at, at + lanes)) for at in range(0, vector.type.count, lanes)]

    def by_registers(self, lanes: int, emit: Callable[..., Any]) -> Any:
        """Apply an instruction of `lanes` lanes to each piece of the arguments, and join the results."""
        arguments = [self.pieces(self.vector(argument), lanes) for argument in range(len(self.values))]
        results = [emit(self, *registers) for registers in zip(*arguments, strict=True)]
        while len(results) > 1:
            pairs = zip(results[::2], results[1::2], strict=True)
            results = [self.pick(low, range(2 * low.type.count), high) for low, high in pairs]
        return results[0]

    def address(self, kind: Any, size: Any, argument: int = 0) -> Any:
        """A pointer to `size` items of the array in an argument, from the index in the next."""
        array = self.context.make_array(self.kinds[argument])(self.context, self.ir, self.values[argument])
        index = self.scalar(argument + 1)
        if CHECKED:
            for item in (index, self.ir.add(index, self.ir.sub(size, _I64(1)))):
                cgutils.do_boundscheck(self.context, self.ir, item, array.nitems)
        return self.ir.bitcast(self.ir.gep(array.data, [index]), kind.as_pointer())

    def write(self, vector: Any, size: int) -> None:
        self.ir.store(vector, self.address(vector.type, _I64(size)), align=1)

    def llvm(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{name}"), arguments)

    def matrix(self, name: str, *arguments: Any) -> None:
        """An instruction of the matrix unit. Without one it is never reached, and would not compile."""
        if AMX:
            self.llvm(f"x86.{name}", ir.VoidType(), *arguments)

    def lanewise(self, name: str) -> Any:
        vectors = [self.vector(argument) for argument in range(len(self.values))]
        return self.llvm(f"{name}.{_suffix(self.result)}", self.result, *vectors)

    def compare(self, relation: str, left: Any, right: Any) -> Any:
        dtype = self.kinds[0].dtype
        if isinstance(dtype, types.Float):
            return self.ir.fcmp_ordered(relation, left, right)
        return (self.ir.icmp_signed if dtype.signed else self.ir.icmp_unsigned)(relation, left, right)

    def extreme(self, relation: str, left: Any, right: Any) -> Any:
        return self.ir.select(self.compare(relation, left, right), left, right)

    def fold(self, combine: Callable[[Any, Any], Any], lanes: int) -> Any:
        """Combine the halves of argument 0 until `lanes` are left."""
        vector = self.values[0]
        while vector.type.count > lanes:
            vector = combine(*self.pieces(vector, vector.type.count // 2))
        return vector if lanes > 1 else self.ir.extract_element(vector, _I32(0))

    def mask(self, bits: Any, lanes: int) -> Any:
        return self.ir.bitcast(self.ir.trunc(bits, ir.IntType(lanes)), ir.VectorType(_I1, lanes))

    def on_first_lanes(self, count: Any, emit: Callable[[Any], Any]) -> None:
        """Emit a masked operation on `count` of SUMS lanes. A mask is slow, even with AVX-512."""
        mask = self.mask(self.ir.sub(self.ir.shl(_I64(1), count), _I64(1)), SUMS)
        with self.ir.if_else(self.ir.icmp_signed("==", count, _I64(SUMS))) as (whole, part):
            with whole:
                emit(mask.type([1] * SUMS))
            with part:
                emit(mask)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _primitive(result: Callable[..., Any], operation: Any = None) -> Callable[[Callable[[_Call], Any]], Any]:
    """Make `emit` callable in kernels, or an operator of vectors. `result` gives the type returned."""

    def register(emit: Callable[[_Call], Any]) -> Any:
        class Typing(AbstractTemplate):
            key = staticmethod(operation or emit)

            def generic(self, arguments: Any, keywords: Any) -> Any:
                if operation is None or isinstance(arguments[0], Vector):
                    return result(*arguments)(*map(types.unliteral, arguments))

        def lower(context: Any, *rest: Any) -> Any:
            value = emit(_Call(context, *rest))
            return context.get_dummy_value() if value is None else value

        infer_global(Typing.key, types.Function(Typing))
        lower_builtin(operation or emit, *([Vector] if operation else []), types.VarArg(types.Any))(lower)
        return emit

    return register


def _same(first: Any, *_: Any) -> Any:
    return first


def _integer(*_: Any) -> Any:
    return types.int64


def _nothing(*_: Any) -> Any:
    return types.none


def _one_lane(vector: Any, *_: Any) -> Any:
    return vector.dtype


def _arithmetic(operation: Any, instruction: str) -> None:
    @_primitive(_same, operation)
    def emit(call: _Call) -> Any:
        prefix = "f" if isinstance(call.kinds[0].dtype, types.Float) else ""
        return getattr(call.ir, prefix + instruction)(call.vector(0), call.vector(1))


def _comparison(operation: Any, relation: str) -> None:
    @_primitive(_integer, operation)
    def emit(call: _Call) -> Any:
        lanes = call.compare(relation, call.vector(0), call.vector(1))
        return call.ir.zext(call.ir.bitcast(lanes, ir.IntType(lanes.type.count)), _I64)


_arithmetic(operator.add, "add")
_arithmetic(operator.sub, "sub")
_arithmetic(operator.mul, "mul")
_arithmetic(operator.and_, "and_")
_comparison(operator.le, "<=")
_comparison(operator.ge, ">=")


@_primitive(lambda array, index: Vector(array.dtype))
def load(call: _Call) -> Any:
    """load(array, index): the LANES items from there."""
    return call.ir.load(call.address(call.result, _I64(call.result.count)), align=1)


@_primitive(lambda array, index: Vector(array.dtype, TILE))
def load_tile(call: _Call) -> Any:
    """load_tile(array, index): the TILE items from there."""
    return load(call)


@_primitive(lambda *_: Vector(types.float64, SUMS))
def load_numbers(call: _Call) -> Any:
    """load_numbers(array, index, count, itemsize): `count` numbers as float64, then zeros up to SUMS lanes.

    The numbers are uint8, float32 or float64, as `itemsize` says, whatever the type of the array.
    """
    builder, count, itemsize = call.ir, call.scalar(2), call.scalar(3)
    size = builder.udiv(builder.mul(count, itemsize), _I64(call.kinds[0].dtype.bitwidth // 8))
    numbers = cgutils.alloca_once(builder, call.result)

    def read(lane: Any, widen: Callable[[Any, Any], Any]) -> None:
        kind = ir.VectorType(lane, SUMS)
        address, name = call.address(kind, size), f"masked.load.{_suffix(kind)}.p0"

        def some(mask: Any) -> None:
            builder.store(
                widen(call.llvm(name, kind, address, _I32(1), mask, kind(None)), call.result), numbers
            )

        call.on_first_lanes(count, some)

    with builder.if_else(builder.icmp_signed("==", itemsize, _I64(4))) as (single, other):
        with single:
            read(ir.FloatType(), builder.fpext)
        with other, builder.if_else(builder.icmp_signed("==", itemsize, _I64(8))) as (double, byte):
            with double:
                read(ir.DoubleType(), builder.bitcast)
            with byte:
                read(_I8, builder.uitofp)
    return builder.load(numbers)


@_primitive(_nothing)
def store(call: _Call) -> None:
    """store(array, index, vector)."""
    call.write(call.values[2], call.kinds[2].lanes)


@_primitive(_nothing)
def store_singles(call: _Call) -> None:
    """store_singles(array, index, float64s, count): the first `count` lanes, rounded to float32."""
    singles, count = call.ir.fptrunc(call.values[2], ir.VectorType(ir.FloatType(), SUMS)), call.scalar(3)
    address, name = call.address(singles.type, count), f"masked.store.{_suffix(singles.type)}.p0"
    call.on_first_lanes(count, lambda mask: call.llvm(name, ir.VoidType(), singles, address, _I32(1), mask))


@_primitive(_nothing)
def store_codes(call: _Call) -> None:
    """store_codes(words, column, vector): floats as they are, or as bytes, four to each integer word."""
    if isinstance(call.kinds[0].dtype, types.Float):
        return store(call)
    whole = call.ir.fptosi(call.values[2], ir.VectorType(_I32, LANES))
    call.values = (call.values[0], call.ir.lshr(call.scalar(1), _I64(2)))
    call.write(call.ir.trunc(whole, ir.VectorType(_I8, LANES)), LANES // 4)


@_primitive(_nothing)
def store_halves(call: _Call) -> None:
    """store_halves(words, column, float32s): the upper half of each, two to a word."""
    halves = call.ir.bitcast(call.values[2], ir.VectorType(ir.IntType(16), 2 * LANES))
    call.values = (call.values[0], call.ir.lshr(call.scalar(1), _I64(1)))
    call.write(call.pick(halves, range(1, 2 * LANES, 2)), LANES // 2)


@_primitive(_nothing)
def store_chosen(call: _Call) -> None:
    """store_chosen(array, index, vector, bits): the chosen lanes side by side, then anything up to LANES."""
    vector, mask = call.values[2], call.mask(call.scalar(3), LANES)
    if AVX512:
        name = f"x86.avx512.mask.compress.{_suffix(vector.type)}"
        return call.write(call.llvm(name, vector.type, vector, vector.type(None), mask), LANES)
    target = call.address(vector.type.element, _I64(LANES))
    for lane in map(_I32, range(LANES)):
        call.ir.store(call.ir.extract_element(vector, lane), target)
        target = call.ir.gep(target, [call.ir.zext(call.ir.extract_element(mask, lane), _I64)])


@_primitive(_nothing)
def prefetch(call: _Call) -> None:
    """prefetch(array, index): start to bring that item into the cache."""
    call.llvm("prefetch.p0", ir.VoidType(), call.address(_I8, _I64(1)), _I32(0), _I32(3), _I32(1))


@_primitive(lambda scalar: Vector(scalar, 512 // scalar.bitwidth))
def spread(call: _Call) -> Any:
    """spread(scalar): LANES copies of a 32-bit number, or SUMS of a float64."""
    return call.spread(call.values[0], call.result.count)


@_primitive(lambda: Vector(types.int32))
def lane_numbers(call: _Call) -> Any:
    return call.result(list(range(LANES)))


@_primitive(lambda value: Vector(types.int32) if isinstance(value, Vector) else types.int32)
def bits_of(call: _Call) -> Any:
    """bits_of(float32s): as integers, which for numbers from zero up are in the same order."""
    return call.ir.bitcast(call.values[0], call.result)


@_primitive(_one_lane)
def lane(call: _Call) -> Any:
    """lane(vector, number)."""
    return call.ir.extract_element(call.values[0], call.scalar(1))


@_primitive(_same)
def shifted(call: _Call) -> Any:
    """shifted(vector): every lane moved up one, with a zero in the first."""
    return call.pick(call.values[0], [LANES, *range(LANES - 1)], call.result(None))


@_primitive(_same)
def among(call: _Call) -> Any:
    """among(int32s, bits): the chosen lanes, and the greatest integer in the others."""
    return call.ir.select(call.mask(call.scalar(1), LANES), call.values[0], call.result([2**31 - 1] * LANES))


@_primitive(_same)
def minimum(call: _Call) -> Any:
    return call.extreme("<", call.vector(0), call.vector(1))


@_primitive(_same)
def maximum(call: _Call) -> Any:
    return call.extreme(">", call.vector(0), call.vector(1))


@_primitive(_same)
def absolute(call: _Call) -> Any:
    return call.lanewise("fabs")


@_primitive(_same)
def rounded(call: _Call) -> Any:
    return call.lanewise("rint")


@_primitive(lambda total, *_: total)
def add_product(call: _Call) -> Any:
    """add_product(total, a, b): total + a·b, fused where that is faster.

    Integer lanes hold four bytes, unsigned in a and signed in b, and gain all four products.
    """
    if isinstance(call.kinds[0].dtype, types.Float):
        total, a, b = (call.vector(argument) for argument in range(3))
        return call.llvm(f"fmuladd.{_suffix(call.result)}", call.result, a, b, total)
    return call.by_registers(16 if AVX512 else 8, _add_byte_products)


def _add_byte_products(call: _Call, total: Any, unsigned: Any, signed: Any) -> Any:
    lanes = total.type.count
    if VNNI:
        return call.llvm(f"x86.avx512.vpdpbusd.{32 * lanes}", total.type, total, unsigned, signed)
    # Pairs of products are summed in 16 bits first, so the codes must be small enough for that.
    narrow, wider = ir.VectorType(_I8, 4 * lanes), ir.VectorType(ir.IntType(16), 2 * lanes)
    names = (
        ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512") if AVX512 else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
    )
    pairs = call.llvm(
        f"x86.{names[0]}", wider, call.ir.bitcast(unsigned, narrow), call.ir.bitcast(signed, narrow)
    )
    return call.ir.add(total, call.llvm(f"x86.{names[1]}", total.type, pairs, wider([1] * 2 * lanes)))


@_primitive(lambda total, *_: total)
def add_half_products(call: _Call) -> Any:
    """add_half_products(total, a, b): as `add_product`, where each lane of a and b holds two halves."""
    if not HALF_PRODUCTS or not isinstance(call.kinds[0].dtype, types.Float):  # never reached
        return call.values[0]
    return call.by_registers(LANES, _add_half_products)


def _add_half_products(call: _Call, total: Any, *factors: Any) -> Any:
    words = (call.ir.bitcast(factor, ir.VectorType(_I32, LANES)) for factor in factors)
    return call.llvm("x86.avx512bf16.dpbf16ps.512", total.type, total, *words)


@_primitive(_one_lane)
def total(call: _Call) -> Any:
    """total(vector): the upper half of the lanes is added to the lower, until one is left."""
    return call.fold(call.ir.fadd, 1)


@_primitive(_one_lane)
def greatest(call: _Call) -> Any:
    return call.fold(lambda low, high: call.extreme(">", low, high), 1)


@_primitive(_integer)
def least_unsigned(call: _Call) -> Any:
    """least_unsigned(int32s): the least lane, negative ones counting as huge."""
    vector = call.values[0]
    return call.ir.zext(call.llvm(f"vector.reduce.umin.{_suffix(vector.type)}", _I32, vector), _I64)


@_primitive(lambda vector: Vector(vector.dtype))
def folded_maximum(call: _Call) -> Any:
    """folded_maximum(tile): LANES lanes, among which is the tile's greatest."""
    return call.fold(lambda low, high: call.extreme(">", low, high), LANES)


@_primitive(_integer)
def count_bits(call: _Call) -> Any:
    return call.ir.ctpop(call.scalar(0))


@_primitive(_integer)
def lowest_bit(call: _Call) -> Any:
    return call.ir.cttz(call.scalar(0), _I1(0))


@_primitive(_integer)
def low_bits(call: _Call) -> Any:
    """low_bits(count): that many bits set, or all 64."""
    count = call.scalar(0)
    some = call.ir.not_(call.ir.shl(_I64(-1), count))
    return call.ir.select(call.ir.icmp_signed("<", count, _I64(64)), some, _I64(-1))


@_primitive(lambda array: types.boolean)
def holds_bytes(call: _Call) -> Any:
    """holds_bytes(words): a constant, so the branch not taken is compiled away."""
    return _I1(isinstance(call.kinds[0].dtype, types.Integer))


# The matrix unit has eight registers, of up to 16 lines of 64 bytes. The first four hold a tile's sums.
_SUM_REGISTERS, _QUERY_REGISTER, _ROW_REGISTERS = range(4), 4, (5, 6, 7, 5)


@_primitive(_nothing)
def claim_matrices(call: _Call) -> None:
    """claim_matrices(bytes, index): give this thread's registers the shapes described there."""
    call.matrix("ldtilecfg", call.address(_I8, _I64(64)))


@_primitive(_nothing)
def release_matrices(call: _Call) -> None:
    call.matrix("tilerelease")


@_primitive(_nothing)
def clear_matrices(call: _Call) -> None:
    for register in _SUM_REGISTERS:
        call.matrix("tilezero", _I8(register))


@_primitive(_nothing)
def add_matrix_products(call: _Call) -> None:
    """add_matrix_products(tile, index, queries, index, words a query, depth): of bytes, or else of halves."""
    builder, pitch, depth = call.ir, call.scalar(4), call.scalar(5)
    rows = call.address(_I8, builder.mul(depth, _I64(TILE)))
    queries = call.address(_I8, builder.add(builder.mul(pitch, _I64(MATRIX_GROUP - 1)), depth), 2)
    multiply = "tdpbf16ps" if isinstance(call.kinds[0].dtype, types.Float) else "tdpbsud"
    call.matrix("tileloadd64", _I8(_QUERY_REGISTER), queries, builder.mul(pitch, _I64(4)))
    for sums, register in zip(_SUM_REGISTERS, _ROW_REGISTERS, strict=True):
        call.matrix("tileloadd64", _I8(register), builder.gep(rows, [_I64(64 * sums)]), _I64(4 * TILE))
        call.matrix(multiply, _I8(sums), _I8(_QUERY_REGISTER), _I8(register))


@_primitive(_nothing)
def store_matrices(call: _Call) -> None:
    """store_matrices(array, index): TILE sums for each of MATRIX_GROUP queries."""
    target = call.address(_I8, _I64(MATRIX_GROUP * TILE))
    for sums in _SUM_REGISTERS:
        call.matrix("tilestored64", _I8(sums), call.ir.gep(target, [_I64(64 * sums)]), _I64(4 * TILE))
