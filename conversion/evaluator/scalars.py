"""The ops of arith, math, complex and affine, on scalars, on lanes and on whole tensors."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from math import erfc
from typing import Any

import numpy as np

from conversion.dialects import affine, arith, complex, math, quant
from conversion.evaluator.machine import Frame, evaluates
from conversion.evaluator.values import Tensor, held_dtype, require_defined, to_held
from conversion.interfaces.elementwise import Elementwise
from conversion.ir import DenseElements, Operation, ScalarAttr
from conversion.ir.arrays import array_of
from conversion.runtime.arrays import Array, dtype_of
from typeconv import I1, IntegerType, TensorType, Type
from typeconv.caching import recent

Formula = Callable[..., Any]
"""A function that gets the op, then its operands as arrays."""

FORMULAS: dict[type[Operation], Formula] = {}


_is_flushing = ContextVar("is_flushing", default=False)
_KEEP_SUBNORMALS = arith.Select, arith.Bitcast, arith.NegF, math.AbsF, math.CopySign


@contextmanager
def flushing_subnormals() -> Iterator[None]:
    """Makes arithmetic read and write subnormals as zero, as some processors' modes do."""
    token = _is_flushing.set(True)
    try:
        yield
    finally:
        _is_flushing.reset(token)


def flushed(x: Any) -> Any:
    """Replaces subnormals by zero.

    Floats of f16 and below are left alone: they are computed in f32, where they are normal.
    """
    if x.dtype.kind == "c":
        whole = np.array(x)
        whole.real, whole.imag = flushed(x.real), flushed(x.imag)
        return whole
    if x.dtype.name not in ("bfloat16", "float32", "float64"):
        return x
    wide = _computable(x)
    is_subnormal = np.abs(wide) < np.finfo(wide.dtype).smallest_normal
    return np.where(is_subnormal, np.copysign(0, wide), wide).astype(x.dtype)


def _flushing(formula: Formula) -> Formula:
    return lambda op, *operands: flushed(formula(op, *map(flushed, operands)))


@evaluates(Elementwise)
def elementwise(frame: Frame, op: Elementwise, *operands: Any) -> Any:
    formula = FORMULAS[type(op)]
    if _is_flushing.get() and not isinstance(op, _KEEP_SUBNORMALS):
        formula = _flushing(formula)
    if not isinstance(op.results[0].type, TensorType):
        return formula(op, *operands)
    arrays = [x.read() if isinstance(x, Tensor) else x for x in operands]
    require_defined(
        len({x.shape for x in operands if isinstance(x, Tensor)}) == 1,
        "has operands of different shapes",
    )
    return Tensor(np.asarray(formula(op, *arrays)))


@evaluates(arith.Constant)
def constant(frame: Frame, op: arith.Constant) -> Any:
    value = op.value
    return (
        _scalar(value)
        if isinstance(value, ScalarAttr)
        else Tensor(to_held(array_of(value), value.type.element))
    )


@recent
def _scalar(value: ScalarAttr) -> Any:
    dense = DenseElements.from_bits(TensorType((), value.type), [value.bits])
    return to_held(array_of(dense), value.type)[()]


@evaluates(quant.StorageCast)
def storage_cast(frame: Frame, op: Operation, source: Any) -> Any:
    return source


@evaluates(affine.MapOp)
def affine_map(frame: Frame, op: affine.MapOp, *arguments: Any) -> Any:
    choose = np.maximum if isinstance(op, affine.Max) else np.minimum
    return reduce(choose, map(np.int64, op.evaluate(arguments)))


# Integers


def signed(x: Any, type: Type) -> Any:
    return -x.astype(np.int8) if type.width == 1 else x


def unsigned(x: Any, type: Type) -> Any:
    bits = x.view(f"u{x.itemsize}")
    return bits & (1 << type.width) - 1 if type.width < 8 else bits


def wrapped(x: Any, type: Type) -> Any:
    """The value of `type` that has the low bits of `x`."""
    if type.width == 1:
        return (x & 1).astype(bool)
    x, spare = x.astype(held_dtype(type.element), copy=False), 8 - type.width
    return x << spare >> spare if spare > 0 else x


def _on_integers(function: Formula, reading: Formula = signed) -> Formula:
    def formula(op: Operation, *operands: Any) -> Any:
        type = op.operands[0].type
        return wrapped(function(*[reading(x, type) for x in operands]), op.results[0].type)

    return formula


def _division(function: Formula, reading: Formula) -> Formula:
    def formula(op: Operation, a: Any, b: Any) -> Any:
        type = op.results[0].type
        a, b = reading(a, type), reading(b, type)
        require_defined(b != 0, "divides by zero")
        if reading is signed:
            require_defined((a != -(1 << type.width - 1)) | (b != -1), "overflows")
        return wrapped(function(a, b), type)

    return formula


def _shift(function: Formula, reading: Formula) -> Formula:
    def formula(op: Operation, x: Any, count: Any) -> Any:
        type = op.results[0].type
        require_defined(unsigned(count, type) < type.width, "shifts by the width or more")
        x = reading(x, type)
        return wrapped(function(x, count.astype(x.dtype)), type)

    return formula


def _bit_length(x: Any) -> Any:
    for distance in (1, 2, 4, 8, 16, 32):
        x = x | x >> distance
    return np.bitwise_count(x)


def _compare_integers(op: arith.CmpI, a: Any, b: Any) -> Any:
    reading, type = unsigned if op.predicate[0] == "u" else signed, op.operands[0].type
    return arith.RELATIONS[op.predicate[-2:]](reading(a, type), reading(b, type))


FORMULAS |= {
    arith.AddI: _on_integers(np.add),
    arith.SubI: _on_integers(np.subtract),
    arith.MulI: _on_integers(np.multiply),
    arith.AndI: lambda op, a, b: a & b,
    arith.OrI: lambda op, a, b: a | b,
    arith.XOrI: lambda op, a, b: a ^ b,
    arith.MaxSI: _on_integers(np.maximum),
    arith.MinSI: _on_integers(np.minimum),
    arith.MaxUI: _on_integers(np.maximum, unsigned),
    arith.MinUI: _on_integers(np.minimum, unsigned),
    arith.DivSI: _division(lambda a, b: (a - np.fmod(a, b)) // b, signed),
    arith.DivUI: _division(np.floor_divide, unsigned),
    arith.FloorDivSI: _division(np.floor_divide, signed),
    arith.RemSI: _division(np.fmod, signed),
    arith.RemUI: _division(np.fmod, unsigned),
    arith.ShLI: _shift(np.left_shift, unsigned),
    arith.ShRSI: _shift(np.right_shift, signed),
    arith.ShRUI: _shift(np.right_shift, unsigned),
    arith.CmpI: _compare_integers,
    arith.Select: lambda op, *operands: np.where(*operands),
    math.AbsI: _on_integers(np.abs),
    math.CountOnes: _on_integers(np.bitwise_count, unsigned),
    math.CountLeadingZeros: lambda op, x: wrapped(
        op.result.type.width - _bit_length(unsigned(x, op.result.type)), op.result.type
    ),
    math.CountTrailingZeros: lambda op, x: wrapped(
        np.bitwise_count(unsigned(~x & x - 1, op.result.type)), op.result.type
    ),
}


# Floats


def _computable(x: Any) -> Any:
    return x.astype(np.float32) if x.itemsize < 4 else x


def _exact(function: Formula) -> Formula:
    """The formula for a function that NumPy already rounds correctly."""
    return lambda op, *xs: function(*map(_computable, xs)).astype(xs[0].dtype, copy=False)


def _rounded(function: Formula) -> Formula:
    """The formula that computes a function in f64, and rounds once."""
    return lambda op, *xs: function(*(x.astype(np.float64) for x in xs)).astype(xs[0].dtype)


def _special(name: str) -> Formula:
    def function(x: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(x)

    return function


def _maximum(a: Any, b: Any) -> Any:
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def _round_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _fused_multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Emulates an FMA, by adding back the rounding errors of the product and of the sum.

    That of the product comes from Dekker's split.
    """

    def halves(x: Any) -> tuple[Any, Any]:
        scaled = x * (2.0**27 + 1)
        high = scaled - (scaled - x)
        return high, x - high

    (a_high, a_low), (b_high, b_low), product = halves(a), halves(b), a * b
    product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total = product + c
    part = total - product
    error = (product - (total - part)) + (c - part) + product_error
    return np.where(np.isfinite(error) & (error != 0), total + error, total)


def _compare_floats(op: arith.CmpF, a: Any, b: Any) -> Any:
    a, b, predicate = _computable(a), _computable(b), op.predicate
    if predicate in ("oeq", "olt", "ole", "ogt", "oge", "une"):
        return arith.RELATIONS[predicate[1:]](a, b)
    unordered = np.isnan(a) | np.isnan(b)
    fixed = {
        "true": unordered | True,
        "false": unordered & False,
        "ord": ~unordered,
        "uno": unordered,
    }
    if predicate in fixed:
        return fixed[predicate]
    holds = arith.RELATIONS[predicate[1:]](a, b)
    return holds | unordered if predicate[0] == "u" else holds & ~unordered


FORMULAS |= {
    arith.CmpF: _compare_floats,
    arith.NegF: lambda op, x: -x,
    math.AbsF: lambda op, x: abs(x),
}
_EXACT: dict[type[Operation], Formula] = {
    arith.AddF: operator.add,
    arith.SubF: operator.sub,
    arith.MulF: operator.mul,
    arith.DivF: operator.truediv,
    arith.RemF: np.fmod,
    arith.MaximumF: _maximum,
    arith.MinimumF: lambda a, b: -_maximum(-a, -b),
    arith.MaxNumF: np.fmax,
    arith.MinNumF: np.fmin,
    math.CopySign: np.copysign,
    math.Ceil: np.ceil,
    math.Floor: np.floor,
    math.Trunc: np.trunc,
    math.Round: _round_away,
    math.RoundEven: np.rint,
    math.Sqrt: np.sqrt,
}
_ROUNDED: dict[type[Operation], Formula] = {
    math.Fma: _fused_multiply_add,
    math.PowF: np.float_power,
    math.Rsqrt: lambda x: 1 / np.sqrt(x),
    math.Erf: _special("erf"),
}
_ROUNDED |= {
    kind: getattr(np, kind.name.removeprefix("math."))
    for kind in (
        math.Atan2, math.Cbrt, math.Exp, math.Exp2, math.ExpM1, math.Log, math.Log2, math.Log10,
        math.Log1p, math.Sin, math.Cos, math.Tan, math.Asin, math.Acos, math.Atan, math.Sinh,
        math.Cosh, math.Tanh, math.Asinh, math.Acosh, math.Atanh,
    )
}  # fmt: skip
FORMULAS |= {kind: _exact(function) for kind, function in _EXACT.items()}
FORMULAS |= {kind: _rounded(function) for kind, function in _ROUNDED.items()}
# SciPy's erfc loses a few bits in the tail, which shows only in f64.
FORMULAS[math.Erfc] = lambda op, x: (
    np.vectorize(erfc, "d")(x) if x.itemsize == 8 else _rounded(_special("erfc"))(op, x)
)


# Casts


def _from_integer(op: arith.Cast, x: Any) -> Any:
    x, target = (signed if op.signed else unsigned)(x, op.source.type), op.result.type.element
    if isinstance(target, IntegerType):
        return wrapped(x, target)
    return (x.astype(np.float32) if target.width < 32 else x).astype(held_dtype(target))


def _to_integer(op: arith.Cast, x: Any) -> Any:
    whole, target = np.trunc(x.astype(np.float64)), op.result.type
    lowest = -(2.0 ** (target.width - 1)) if op.signed else 0.0
    require_defined(
        (whole >= lowest) & (whole < lowest + 2.0**target.width),
        "converts a value that is out of range",
    )
    return wrapped(whole.astype(np.int64 if op.signed else np.uint64), target)


def _bitcast(op: arith.Bitcast, x: Any) -> Any:
    source, target = op.source.type.element, op.result.type.element
    bits = unsigned(x, source)
    return wrapped(bits, target) if isinstance(target, IntegerType) else bits.view(dtype_of(target))


FORMULAS |= dict.fromkeys(
    (
        arith.ExtSI,
        arith.ExtUI,
        arith.TruncI,
        arith.IndexCast,
        arith.IndexCastUI,
        arith.SIToFP,
        arith.UIToFP,
    ),
    _from_integer,
)
FORMULAS |= dict.fromkeys((arith.FPToSI, arith.FPToUI), _to_integer)
FORMULAS |= dict.fromkeys(
    (arith.ExtF, arith.TruncF),
    lambda op, x: _computable(x).astype(held_dtype(op.result.type.element)),
)
FORMULAS[arith.Bitcast] = _bitcast


# Complex numbers


def _make_complex(op: Operation, real: Any, imag: Any) -> Array:
    whole = np.empty(
        np.broadcast_shapes(real.shape, imag.shape), held_dtype(op.result.type.element)
    )
    whole.real, whole.imag = real, imag
    return whole


FORMULAS |= {
    complex.Create: _make_complex,
    complex.Re: lambda op, z: z.real,
    complex.Im: lambda op, z: z.imag,
    complex.Neg: lambda op, z: -z,
    complex.Add: lambda op, z, w: z + w,
    complex.Sub: lambda op, z, w: z - w,
    complex.Mul: lambda op, z, w: z * w,
}

_UFUNCS: dict[type[Operation], np.ufunc] = {
    arith.AndI: np.bitwise_and,
    arith.OrI: np.bitwise_or,
    arith.XOrI: np.bitwise_xor,
    arith.MaxSI: np.maximum,
    arith.MinSI: np.minimum,
    arith.MaximumF: np.maximum,
    arith.MinimumF: np.minimum,
    **dict.fromkeys((arith.AddI, arith.AddF, complex.Add), np.add),
    **dict.fromkeys((arith.MulI, arith.MulF, complex.Mul), np.multiply),
}


def ufunc_of(op: Operation | None) -> np.ufunc | None:
    """The ufunc that combines many elements as the op combines two, if there is one."""
    if op is None or type(op) not in _UFUNCS:
        return None
    type_ = op.result.type
    is_logical = type_ is I1 and isinstance(op, arith.AndI | arith.OrI | arith.XOrI)
    is_native = type_.width >= (8 if isinstance(type_, IntegerType) else 32)
    return _UFUNCS[type(op)] if is_logical or is_native else None


def chaining_ufunc_of(op: Operation | None) -> np.ufunc | None:
    """Like `ufunc_of`, for a chain of steps. NumPy would not flush a product between two."""
    is_product = isinstance(op, arith.MulF | complex.Mul)
    return None if is_product and _is_flushing.get() else ufunc_of(op)
