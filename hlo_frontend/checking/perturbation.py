"""Adds noise of the size of a rounding error to each op of a widened module.

The response of a result to it shows how ill-conditioned each of its elements is.
"""

from collections.abc import Mapping
from itertools import count

from conversion.dialects.func import Func
from conversion.emit import Builder
from conversion.ir import DenseElements, Operation, Region, Value
from hlo_frontend.checking.for_xla import add_argument
from hlo_frontend.dialect import chlo, movement
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import Return
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.control import ControlFlow
from hlo_frontend.dialect.fourier import Fft
from hlo_frontend.dialect.indexing import AnyGather
from hlo_frontend.dialect.reduction import Reduce
from typeconv import BF16, F16, F32, F64, I1, ComplexType, TensorType, Type

NOISE: dict[Type, float] = {BF16: 2.0**-8, F16: 2.0**-11, F32: 2.0**-19, F64: 2.0**-48}
"""One rounding for 16 bits, whose sums are kept in f32. 32 of them for the others."""

_SCALAR = TensorType((), F64)
_EXACT = AnyGather, hlo.Abs, hlo.Negate, hlo.Select, hlo.Maximum, hlo.Minimum, hlo.Clamp


def perturb(function: Func, old_types: Mapping[Value, Type]) -> float:
    """The function gets two more arguments: a factor on the noise, and a seed.

    Gives the largest noise that it used, for a factor of 1.
    """
    factor, seed = add_argument(function, _SCALAR), add_argument(function, _SCALAR)
    perturber = _Perturber(old_types, factor, seed)
    perturber.visit(function.body)
    return perturber.largest


class _Perturber:
    def __init__(self, old_types: Mapping[Value, Type], factor: Value, seed: Value) -> None:
        self._old_types, self._factor, self._seed = dict(old_types), factor, seed
        self._streams = count(1)
        self.largest = NOISE[F64]

    def visit(self, region: Region) -> None:
        for op in region.body():
            if isinstance(op, ControlFlow):
                for inner in op.regions:
                    self.visit(inner)
            elif not self._is_exact(op):
                self._perturb(op)

    def _is_exact(self, op: Operation) -> bool:
        if isinstance(op, hlo.Convert) and op.operands[0].type.element in NOISE:
            return self._noise_of(op.result) <= self._noise_of(op.operands[0])
        return isinstance(op, _EXACT) or type(op).__module__ == movement.__name__

    def _perturb(self, op: Operation) -> None:
        """An op of many steps is only expected to be exact for operands that are close."""
        if isinstance(op, chlo.Arrowed) or not isinstance(op, hlo.Elementwise):
            for position, value in enumerate(op.operands):
                if _is_wide(value):
                    op.set_operand(position, self._noisy(Builder.ahead_of(op), value, value))
        for result in filter(_is_wide, op.results):
            assert op.next is not None
            b, uses = Builder.ahead_of(op.next), list(result.uses)
            # A transform or a factorization spreads its errors, also over the result's zeros.
            is_spread = isinstance(op, Fft) or (
                isinstance(op, CustomCall) and "lapack" in op.target
            )
            noisy = self._noisy(b, result, _typical(b, result) if is_spread else result)
            for user, position in uses:
                user.set_operand(position, noisy)

    def _noise_of(self, value: Value) -> float:
        element = self._old_types.get(value, value.type).element
        return NOISE.get(element.part if isinstance(element, ComplexType) else element, 0.0)

    def _noisy(self, b: Builder, value: Value, scale: Value) -> Value:
        size, type = self._noise_of(value), value.type
        self.largest = max(self.largest, size)
        noise = self._random(b, type, size)
        if isinstance(type.element, ComplexType):
            noise = b.create(hlo.Complex, [noise, self._random(b, type, size)], [type]).result
        error = _apply(b, hlo.Multiply, noise, scale)
        is_finite = _apply(b, hlo.IsFinite, _size(b, error), element=I1)
        noisy = b.create(hlo.Select, [is_finite, _apply(b, hlo.Add, value, error), value], [type])
        self._old_types[noisy.result] = self._old_types.get(value, type)
        return noisy.result

    def _random(self, b: Builder, like: Type, size: float) -> Value:
        """The sine of a square is irregular enough, and XLA compiles it quickly."""
        line = TensorType((like.size,), F64)
        start = _apply(b, hlo.Multiply, self._seed, _constant(b, next(self._streams)))
        places = b.create(movement.Iota, (), [line], {"iota_dimension": 0}).result
        shifted = _apply(b, hlo.Add, places, _spread(b, start, line))
        wave = _apply(b, hlo.Sine, _apply(b, hlo.Multiply, shifted, shifted))
        height = _apply(b, hlo.Multiply, self._factor, _constant(b, size))
        noise = _apply(b, hlo.Multiply, wave, _spread(b, height, line))
        return b.create(movement.Reshape, [noise], [TensorType(like.shape, F64)]).result


def _is_wide(value: Value) -> bool:
    type = value.type
    return type.element in (F64, ComplexType(F64)) and type.is_static and type.size > 0


def _apply(b: Builder, kind: type[Operation], *xs: Value, element: Type | None = None) -> Value:
    type = xs[0].type if element is None else xs[0].type.with_element(element)
    return b.create(kind, xs, [type]).result


def _constant(b: Builder, number: float) -> Value:
    value = DenseElements.of([float(number)], F64, ())
    return b.create(movement.Constant, (), [_SCALAR], {"value": value}).result


def _spread(b: Builder, scalar: Value, type: Type) -> Value:
    return b.create(movement.BroadcastInDim, [scalar], [type], {"broadcast_dimensions": ()}).result


def _size(b: Builder, value: Value) -> Value:
    return _apply(b, hlo.Abs, value, element=F64)


def _typical(b: Builder, value: Value) -> Value:
    """The mean magnitude of the elements, in the place of each."""
    body = Region([_SCALAR, _SCALAR])
    with b.inside(body):
        b.create(Return, [_apply(b, hlo.Add, *body.args)])
    axes = {"dimensions": tuple(range(value.type.rank))}
    total = b.create(Reduce, [_size(b, value), _constant(b, 0)], [_SCALAR], axes, [body]).result
    mean = _apply(b, hlo.Divide, total, _constant(b, value.type.size))
    return _spread(b, _apply(b, hlo.Convert, mean, element=value.type.element), value.type)
