"""The table of each op's lowering on scalars, for elementwise ops and for every region."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from conversion.emit import Scalar
from conversion.emit.functions import widened
from conversion.ir import Operation, Region
from conversion.registries import record, register
from conversion.rewrite.rules import Refusal
from hlo_frontend.dialect.base import Elements, kind_of
from hlo_frontend.dialect.elementwise import BitcastConvert
from hlo_frontend.lowering.scalar.accuracy import with_accuracy
from hlo_frontend.lowering.scalar.quantized import from_real, to_real
from typeconv import F32
from typeconv.caching import Recent

Function = TypeVar("Function", bound=Callable[..., Scalar])


class _Entry(NamedTuple):
    function: Callable[..., Scalar]
    widen: bool
    with_op: bool


TABLE: dict[tuple[type[Operation], Elements], _Entry] = {}

BODIES: Recent[Hashable, Region] = Recent()
"""Shared regions that were built from the table, by what they were built from."""


def scalar_rule(
    kind: type[Operation], elements: Elements, *, widen: bool = False, with_op: bool = False
) -> Callable[[Function], Function]:
    """Makes a function the meaning of an op whose last operand has such elements.

    With `widen`, floats narrower than f32 are computed in f32 and rounded once. With `with_op`,
    the function gets the op first, for its attributes and its result type.
    """

    def add(function: Function) -> Function:
        for each in elements:
            register(TABLE, (kind, each), _Entry(function, widen, with_op), function)
        record(function, BODIES.clear)
        BODIES.clear()
        return function

    return add


def compute(kind: type[Operation], *operands: Scalar, op: Operation | None = None) -> Scalar:
    element = operands[-1].type
    entry = TABLE.get((kind, kind_of(element)))
    if entry is None:
        raise Refusal(f"it is not supported on {element}")
    arguments = [widened(x) for x in operands] if entry.widen else operands
    result = entry.function(*[op] * entry.with_op, *arguments)
    if isinstance(result, int | float | complex):
        result = arguments[-1].like(result)
    was_widened = arguments[-1] is not operands[-1] and result.type is F32
    return result.to(element) if was_widened else result


def compute_op(op: Operation, operands: Sequence[Scalar]) -> Scalar:
    """Computes an op on signless scalars, which are read as the op's operand types.

    An op on quantized elements means the same op on the floats that they stand for.
    """
    typed = [x.viewed_as(type.element) for x, type in zip(operands, op.operand_types, strict=True)]
    if isinstance(op, BitcastConvert):
        return compute(type(op), *typed, op=op)
    function, reals = partial(compute, type(op), op=op), list(map(to_real, typed))
    is_exacting = "result_accuracy" in op.attributes
    result = with_accuracy(op, function, reals[0]) if is_exacting else function(*reals)
    return from_real(result, op.result.type.element)
