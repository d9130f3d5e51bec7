"""A function's `result_accuracy`: it is computed in f64 and rounded, if that is enough."""

from collections.abc import Callable
from math import ceil, inf, log2

from conversion.emit import Scalar
from conversion.ir import Operation
from conversion.rewrite.rules import Refusal, require
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.precision import ResultAccuracy
from typeconv import F32, F64, ComplexType, FloatType, Type

_ROUNDED_ULPS = 0.501
"""Rounding costs half a unit. The rest covers f64's own error, and a narrow float's way via f32."""

_F64_ULPS: dict[type[Operation], float] = {hlo.Sqrt: 0.5, hlo.Rsqrt: 2}
_LIBRARY_ULPS = 8
"""A safe bound on the error of the other f64 functions in the C library and in NumPy."""

_WITHIN_ONE = hlo.Sine, hlo.Cosine, hlo.Tanh, hlo.Logistic
_LOGARITHMS = hlo.Log, hlo.Log2, hlo.Log1p
_UNSTABLE_ON_COMPLEX = hlo.Exp2, hlo.Logistic
"""For a large imaginary part, and next to a pole, even f64 loses too many bits."""


def with_accuracy(op: Operation, function: Callable[[Scalar], Scalar], x: Scalar) -> Scalar:
    """`function` of `x`, as exact as the op asks."""
    if not isinstance(op, hlo.Function):
        raise Refusal("it has a result_accuracy, which is defined only for elementary functions")
    if op.accuracy is None or op.accuracy.mode == "DEFAULT":
        return function(x)
    if op.accuracy.mode == "TOLERANCE":
        _require_reachable(op, op.accuracy, x.type, x.float_type)
    if isinstance(x.type, ComplexType):
        return function(x.to(ComplexType(F64))).to(x.type)
    if x.type is F64:
        return function(x)
    return function(x.to(F32).to(F64)).to(F32).to(x.type)


def _require_reachable(op: Operation, wanted: ResultAccuracy, type: Type, part: FloatType) -> None:
    is_complex = type is not part
    require(
        not (is_complex and (part is F64 or isinstance(op, _UNSTABLE_ON_COMPLEX))),
        f"no tolerance in a result_accuracy can be guaranteed on {type}; ask for HIGHEST",
    )
    if part is F64:
        ulps = _F64_ULPS.get(op.__class__, _LIBRARY_ULPS)
    else:
        ulps = 1 if is_complex else _ROUNDED_ULPS
    rtol = ulps * part.format.epsilon
    atol = rtol * (inf if is_complex else _largest_result(op, part))
    if wanted.ulps < ulps and wanted.rtol < rtol and wanted.atol < atol:
        # A bound is shown a little wider, so that asking for it as printed succeeds.
        bounds = f"ulps = {ceil(ulps)}", f"rtol = {rtol * 1.01:.2e}"
        absolute = [f"atol = {atol * 1.01:.2e}"] if atol < inf else []
        raise Refusal(
            f"its result_accuracy cannot be guaranteed on {type}; "
            f"ask for HIGHEST, or allow {' or '.join([*bounds, *absolute])}"
        )


def _largest_result(op: Operation, type: FloatType) -> float:
    if isinstance(op, _LOGARITHMS):
        format = type.format
        return max(2**format.exponent_bits / 2, -log2(format.smallest_normal * format.epsilon))
    return 1 if isinstance(op, _WITHIN_ONE) else inf
