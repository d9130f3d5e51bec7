"""Adds noise of the size of a rounding error to each op of a widened module.

The response of a result to it shows how ill-conditioned each of its elements is.
"""

from collections.abc import Mapping
from random import Random
from typing import NamedTuple

import numpy as np

from conversion.dialects.func import Func
from conversion.emit import Builder
from conversion.ir import DenseElements, Operation, Region, Value
from conversion.runtime.arrays import Array
from hlo_frontend.checking.for_xla import add_argument
from hlo_frontend.dialect import chlo, movement
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import Return
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.control import ControlFlow
from hlo_frontend.dialect.fourier import Fft
from hlo_frontend.dialect.indexing import AnyGather
from hlo_frontend.dialect.reduction import Reduce
from typeconv import BF16, F16, F32, F64, ComplexType, TensorType, Type

NOISE: dict[Type, float] = {BF16: 2.0**-8, F16: 2.0**-11, F32: 2.0**-19, F64: 2.0**-48}
"""One rounding for 16 bits. For the others 32, since the steps of a long sum are of that type."""

_SLACK = 4096  # so that the largest values too get different parts of a table
_SCALAR = TensorType((), F64)
_EXACT = AnyGather, hlo.Abs, hlo.Negate, hlo.Select, hlo.Maximum, hlo.Minimum, hlo.Clamp


class Table(NamedTuple):
    """An argument of random factors near 1, of which each op takes a part."""

    noise: float
    length: int

    def drawn(self, seed: int, strength: float) -> Array:
        return 1 + np.random.default_rng(seed).uniform(-1, 1, self.length) * (self.noise * strength)


def perturb(function: Func, old_types: Mapping[Value, Type]) -> list[Table]:
    """The function takes these tables after its own arguments."""
    perturber = _Perturber(function, old_types)
    perturber.visit(function.body)
    return list(perturber.tables)


class _Perturber:
    def __init__(self, function: Func, old_types: Mapping[Value, Type]) -> None:
        self._function, self._old_types = function, dict(old_types)
        self._noisy_values: set[Value] = set()
        self._offsets = Random(0)
        values = (x for op in function.body.walk() for x in (*op.operands, *op.results))
        self._length = _SLACK + max((x.type.size for x in values if _is_wide(x)), default=0)
        self.tables: dict[Table, Value] = {}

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
        """An op of many steps also gets noisy operands: at best it is exact for nearby ones."""
        if isinstance(op, chlo.Arrowed) or not isinstance(op, hlo.Elementwise):
            for position, value in enumerate(op.operands):
                if _is_wide(value) and value not in self._noisy_values:
                    noise = min(self._noise_of(value), NOISE[F32])  # 16 bits are widened first
                    op.set_operand(position, self._noisy(Builder.ahead_of(op), value, noise))
        for result in filter(_is_wide, op.results):
            assert op.next is not None
            b, uses = Builder.ahead_of(op.next), list(result.uses)
            # A transform or a factorization spreads its errors, also over the result's zeros.
            is_spread = isinstance(op, Fft) or (
                isinstance(op, CustomCall) and "lapack" in op.target
            )
            noisy = self._noisy(b, result, self._noise_of(result), is_spread=is_spread)
            for user, position in uses:
                user.set_operand(position, noisy)

    def _noise_of(self, value: Value) -> float:
        element = self._old_types.get(value, value.type).element
        return NOISE.get(element.part if isinstance(element, ComplexType) else element, 0.0)

    def _noisy(self, b: Builder, value: Value, noise: float, *, is_spread: bool = False) -> Value:
        factors = self._factors(b, value, noise)
        if isinstance(value.type.element, ComplexType):
            turns = _apply(
                b, hlo.Subtract, self._factors(b, value, noise), self._factors(b, value, noise)
            )
            factors = _apply(b, hlo.Complex, factors, turns, element=value.type.element)
        if is_spread:
            errors = _apply(b, hlo.Multiply, typical := _typical(b, value), factors)
            noisy = _apply(b, hlo.Add, value, _apply(b, hlo.Subtract, errors, typical))
        else:
            noisy = _apply(b, hlo.Multiply, value, factors)
        self._old_types[noisy] = self._old_types.get(value, value.type)
        self._noisy_values.add(noisy)
        return noisy

    def _factors(self, b: Builder, value: Value, noise: float) -> Value:
        table, size = Table(noise, self._length), value.type.size
        if table not in self.tables:
            self.tables[table] = add_argument(self._function, TensorType((table.length,), F64))
        start = self._offsets.randrange(table.length - size)
        window = {"start_indices": (start,), "limit_indices": (start + size,), "strides": (1,)}
        part = b.create(movement.Slice, [self.tables[table]], [TensorType((size,), F64)], window)
        return b.create(movement.Reshape, part.results, [value.type.with_element(F64)]).result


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


def _typical(b: Builder, value: Value) -> Value:
    """An array of the same type, filled with the mean magnitude of the elements."""
    body = Region([_SCALAR, _SCALAR])
    with b.inside(body):
        b.create(Return, [_apply(b, hlo.Add, *body.args)])
    sizes = _apply(b, hlo.Abs, value, element=F64)
    axes = {"dimensions": tuple(range(value.type.rank))}
    total = b.create(Reduce, [sizes, _constant(b, 0)], [_SCALAR], axes, [body]).result
    mean = _apply(b, hlo.Divide, total, _constant(b, value.type.size))
    return _spread(b, _apply(b, hlo.Convert, mean, element=value.type.element), value.type)
