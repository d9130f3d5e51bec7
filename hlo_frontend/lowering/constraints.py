"""Checks at run time what the verifier could not, because it depends on a size or a value."""

from collections.abc import Callable, Sequence
from itertools import product
from operator import add, mul, sub

from conversion.emit import Builder, Dim, Scalar
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Rewriter
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import HloOp
from hlo_frontend.dialect.sizes import Sizes
from hlo_frontend.lowering.base import tensor_types
from hlo_frontend.lowering.sizes import size_from
from typeconv import I32, I64, INDEX, TensorType

_LARGEST_FORMULA = 256


class RunTimeSizes(Sizes):
    """Reads an op's sizes from its converted operands, and asserts what is left open."""

    def __init__(self, op: Operation, b: Rewriter) -> None:
        super().__init__(op)
        self._b = b

    def shape(self, value: Value) -> Sequence[Dim]:
        return value.type.shape if value.type.is_static else self._b.shape(self._converted(value))

    def entries(self, value: Value) -> Sequence[Dim]:
        b, tensor, element = self._b, self._converted(value), value.type.element
        places = product(*map(range, value.type.shape))
        return [size_from(b, b.extract(tensor, place, element)) for place in places]

    def defer(self, condition: Scalar, message: str, spec: str) -> None:
        self._b.check(condition, self.op.error(message, spec).diagnostics[0].message)

    def _converted(self, value: Value) -> Value:
        return self._b.converted(value, tensor_types.convert(value.type))[0]


def check_constraints(op: Operation, b: Rewriter) -> None:
    """Emits run-time checks of an op's constraints.

    Both conversions call it before any rule, even a plug-in's.
    """
    if isinstance(op, HloOp) and (not op.verified_by_form or any(map(_is_dynamic, op.operands))):
        op.check_constraints(RunTimeSizes(op, b))


def _is_dynamic(value: Value) -> bool:
    return isinstance(value.type, TensorType) and not value.type.is_static


_MAY_OVERFLOW: dict[type[Operation], Callable[..., Scalar]] = {
    hlo.Add: add,
    hlo.Subtract: sub,
    hlo.Multiply: mul,
    hlo.Convert: lambda x: x,
}


def check_size_arithmetic(b: Builder, op: Operation, operands: Sequence[Scalar]) -> None:
    """Asserts that arithmetic on sizes does not overflow i32, in which exports do it."""
    exact = _MAY_OVERFLOW.get(type(op))
    is_signed = op.result.type.element is I32 and op.operands[0].type.element in (I32, I64)
    if exact and is_signed and not b.scope.scalar and _are_sizes([x.value for x in operands]):
        size = exact(*(x.to(INDEX) for x in operands))
        message = f"'{op.name}' op computes a size that does not fit in 32 bits"
        b.check((size >= I32.min) & (size <= I32.max), message)


def _are_sizes(values: list[Value]) -> bool:
    """Whether integers are computed from indices and constants alone, and from some index."""
    formula, has_index = list(values), False
    for value in formula:
        op = value.producer
        if value.type is INDEX:
            has_index = True
        elif op and op.name.startswith("arith.") and len(formula) < _LARGEST_FORMULA:
            formula += [x for x in op.operands if x not in formula]
        else:
            return False
    return has_index
