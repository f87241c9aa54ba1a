"""SIMD vectors and pointers for Numba, which LLVM maps to AVX-512, AVX2 or NEON.

A function marked `@primitive` emits LLVM IR. Kernels call it without its first argument, the IR builder.
A pointer to uint16 points to bfloat16; a `Vector` is always float32.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

_CHOSEN = config.CPU_FEATURES  # type: ignore[attr-defined]  # set by NUMBA_CPU_NAME or NUMBA_CPU_FEATURES
FEATURES = (codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(",")
AVX512, NATIVE_BF16 = "+avx512bw" in FEATURES, "+avx512bf16" in FEATURES
LANES = 16 if AVX512 else 8 if "+avx" in FEATURES else 4

FLOAT, SHORT, INT, LONG = ir.FloatType(), ir.IntType(16), ir.IntType(32), ir.IntType(64)
FLOATS, SHORTS, INTS = (ir.VectorType(element, LANES) for element in (FLOAT, SHORT, INT))


class Vector(types.Type):
    """LANES float32 numbers in one register, with + - * / among themselves and with scalars."""


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, FLOATS)


VECTOR = Vector("asrkit.Vector")


def _declare(function: Any, result: Callable[..., Any]) -> None:
    """Tell Numba the type of `function`'s result, given those of its arguments; None where it has none."""

    class Template(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            returned = result(*arguments)
            return returned and returned(*arguments)

    infer_global(function, types.Function(Template))


def primitive(result: Any) -> Callable[[Any], Any]:
    """`result` is a Numba type, or a function from the arguments' types to one."""

    def register(emit: Any) -> Any:
        _declare(emit, (lambda *_: result) if isinstance(result, types.Type) else result)
        lower_builtin(emit, types.VarArg(types.Any))(
            lambda context, b, signature, arguments: emit(b, *arguments) or context.get_dummy_value()
        )
        return emit

    return register


def call(b: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return b.call(cgutils.get_or_insert_function(b.module, signature, name), arguments)


def shuffle(b: Any, first: Any, second: Any, order: list[int]) -> Any:
    return b.shuffle_vector(first, second, ir.VectorType(INT, len(order))(order))


def repeat(b: Any, scalar: Any, lanes: int = LANES) -> Any:
    vector = b.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, INT(0))
    return shuffle(b, vector, vector, [0] * lanes)


@primitive(VECTOR)
def splat(b: Any, value: Any) -> Any:
    if value.type == FLOATS:
        return value
    return repeat(b, (b.sitofp if isinstance(value.type, ir.IntType) else b.fptrunc)(value, FLOAT))


@primitive(VECTOR)
def add_pairs(b: Any, first: Any, second: Any) -> Any:
    """The sums of neighbouring lanes: those of `first`, then those of `second`."""
    return b.fadd(*(shuffle(b, first, second, list(range(start, 2 * LANES, 2))) for start in (0, 1)))


def _arithmetic(function: Any, instruction: str) -> None:
    def lower(context: Any, b: Any, signature: Any, operands: Any) -> Any:
        return getattr(b, instruction)(*(splat(b, operand) for operand in operands), flags=["contract"])

    _declare(function, lambda *operands: VECTOR if VECTOR in operands else None)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(lower)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.iadd, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")
_declare(operator.add, lambda pointer, _: pointer if isinstance(pointer, types.CPointer) else None)
lower_builtin(operator.add, types.CPointer, types.Integer)(lambda _, b, __, x: b.gep(x[0], [x[1]]))


@primitive(lambda view, *_: view[0])
def at(b: Any, view: Any, *index: Any) -> Any:
    """A pointer into a `View`; indices left out are 0."""
    pointer = b.extract_value(view, 0)
    for axis, position in enumerate(index):
        pointer = b.gep(pointer, [b.mul(position, b.extract_value(view, [2, axis]))])
    return pointer


def _access(b: Any, pointer: Any, count: Any, lanes: int, value: Any = None) -> Any:
    """Load `lanes` elements, or store `value`. Memory past the first `count` is left alone and reads as 0."""
    kind = ir.VectorType(pointer.type.pointee, lanes)
    name = f"v{lanes}{'i16' if kind.element == SHORT else 'f32'}.p0"
    pointer, loaded = b.bitcast(pointer, kind.as_pointer()), cgutils.alloca_once(b, kind)
    # Masks cost nothing with AVX-512. Elsewhere a branch keeps them to the ends of rows.
    with b.if_else(cgutils.false_bit if AVX512 else b.icmp_signed(">=", count, LONG(lanes))) as (whole, part):
        with whole:
            b.store(value, pointer, align=2) if value else b.store(b.load(pointer, align=2), loaded)
        with part:
            positions = ir.VectorType(INT, lanes)(list(range(lanes)))
            mask = b.icmp_signed("<", positions, repeat(b, b.trunc(count, INT), lanes))
            if value:
                call(b, f"llvm.masked.store.{name}", ir.VoidType(), value, pointer, INT(2), mask)
            else:
                b.store(call(b, f"llvm.masked.load.{name}", kind, pointer, INT(2), mask, kind(None)), loaded)
    return None if value else b.load(loaded)


def load_bits(b: Any, pointer: Any, count: Any) -> Any:
    """A register full of elements as they are in memory."""
    return b.bitcast(_access(b, pointer, count, LANES * per_word(b, pointer).constant), FLOATS)


@primitive(types.int64)
def per_word(b: Any, pointer: Any) -> Any:
    """How many elements make 32 bits."""
    return LONG(2 if pointer.type.pointee == SHORT else 1)


@primitive(VECTOR)
def load(b: Any, pointer: Any, count: Any = LONG(LANES)) -> Any:  # noqa: B008
    """The next `count` elements, at most LANES, then zeros."""
    value = _access(b, pointer, count, LANES)
    return value if value.type == FLOATS else b.bitcast(b.shl(b.zext(value, INTS), INTS(16)), FLOATS)


@primitive(types.void)
def store(b: Any, pointer: Any, value: Any, count: Any = LONG(LANES)) -> None:  # noqa: B008
    value = splat(b, value)
    if pointer.type.pointee == SHORT and NATIVE_BF16:
        value = call(b, "llvm.x86.avx512bf16.cvtneps2bf16.512", SHORTS, value)
    elif pointer.type.pointee == SHORT:
        bits = b.bitcast(value, INTS)
        to_even = b.add(b.add(bits, INTS(0x7FFF)), b.and_(b.lshr(bits, INTS(16)), INTS(1)))
        rounded = b.trunc(b.lshr(to_even, INTS(16)), SHORTS)
        value = b.select(b.fcmp_unordered("uno", value, value), SHORTS(0x7FC0), rounded)
    _access(b, pointer, count, LANES, value)


@primitive(types.void)
def prefetch(b: Any, pointer: Any, level: int = 2) -> None:
    """Start to bring a cache line into L1 or L2. Any address is allowed."""
    call(
        b,
        "llvm.prefetch.p0",
        ir.VoidType(),
        b.bitcast(pointer, cgutils.voidptr_t),
        INT(0),
        INT(4 - level),
        INT(1),
    )


@primitive(VECTOR)
def where_greater(b: Any, *operands: Any) -> Any:
    """(x, y, then, otherwise). Where x or y is NaN, it is `otherwise`."""
    x, y, then, otherwise = (splat(b, operand) for operand in operands)
    return b.select(b.fcmp_ordered(">", x, y), then, otherwise)
