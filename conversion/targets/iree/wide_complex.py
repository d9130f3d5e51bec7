"""Tensors of `complex<f64>`, built from their parts.

IREE fills memory with a pattern of at most 64 bits, and turns each tensor of equal elements, or of
a single one, into such a fill.
"""

from collections.abc import Sequence
from operator import attrgetter

from conversion.dialects import arith, tensor
from conversion.dialects.linalg import Structured
from conversion.dialects.linalg_named import Fill
from conversion.emit import Builder, Dim, Scalar
from conversion.emit.scalar import make_complex
from conversion.ir import DenseElements, Operation, Value
from conversion.rewrite.conversion import Rewriter, Target
from conversion.rewrite.rules import RuleSet, require
from conversion.targets.iree.dispatch import unfused
from typeconv import F64, ComplexType

_WIDE = ComplexType(F64)
_rules = RuleSet()


def wide_complex_rules(legality: Target) -> RuleSet:
    """Makes such fills illegal, and gives the rules for them."""
    legality.legal(Fill, tensor.FromElements, arith.Constant, when=lambda op: not _is_wide_fill(op))
    return _rules


def _is_wide_fill(op: Operation) -> bool:
    if not op.results or op.result.type.element is not _WIDE or op.result.type is _WIDE:
        return False
    if isinstance(op, arith.Constant):
        return isinstance(op.value, DenseElements) and op.value.is_splat
    return op.result.type.size != 0 and not (isinstance(op, Fill) and _only_starts_sums(op.result))


def _only_starts_sums(value: Value) -> bool:
    """Whether a fill only initialises reductions, whose dispatches then write it themselves."""
    return value.type.size != 1 and all(
        isinstance(user, Structured) and user.reductions and value not in user.inputs
        for user in value.users
    )


@_rules.rule(Fill, arith.Constant, benefit=2)
def equal_elements(op: Operation, new: Operation, b: Rewriter) -> Value:
    require(_is_wide_fill(op), "IREE can fill it")
    if isinstance(op, arith.Constant):
        element = b.materialize(op.attributes["value"].scalar())
    else:
        element = op.operands[0]
    shape = b.shape(op.operands[1] if op.operands else op.result)
    return b.cast(_from_parts(b, [element], (), shape), op.result.type)


@_rules.rule(tensor.FromElements, benefit=2)
def listed_elements(op: tensor.FromElements, new: tensor.FromElements, b: Rewriter) -> Value:
    require(_is_wide_fill(op), "IREE can fill it")
    shape = op.result.type.shape
    return _from_parts(b, op.elements, shape, shape)


def _from_parts(
    b: Builder, elements: Sequence[Value], given: Sequence[int], shape: Sequence[Dim]
) -> Value:
    parts = zip(*(_parts(b, x) for x in elements), strict=True)
    hidden = [unfused(b, b.from_elements(part, given)) for part in parts]
    return b.map(hidden, _WIDE, make_complex, shape=shape)


def _parts(b: Builder, element: Value) -> list[Scalar]:
    """The real and the imaginary part of a scalar.

    IREE's host has no complex numbers, so one from a tensor is split on the device.
    """
    read, getters = element.producer, (attrgetter("real"), attrgetter("imag"))
    if not isinstance(read, tensor.Extract):
        return [get(b.scalar(element).to(_WIDE)) for get in getters]
    place = [b.as_dim(x) for x in read.operands[1:]]
    cell = (
        b.slice(read.source, place, [1] * len(place), drop=range(len(place)))
        if place
        else read.source
    )
    return [b.extract(b.map([cell], F64, get)) for get in getters]
