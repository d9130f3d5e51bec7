"""Computes small elementwise ops of constants, where each step has one exact result."""

from collections.abc import Iterator, Sequence
from itertools import product

from conversion.dialects import arith, tensor
from conversion.dialects.linalg import Generic, index_ops
from conversion.dialects.linalg_named import Fill
from conversion.emit import Builder, Scalar
from conversion.interfaces.constants import scalar_constant
from conversion.ir import DenseElements, Operation, Value
from conversion.rewrite.rules import Refusal, RuleSet, require
from conversion.transforms.fusion.elementwise import is_elementwise
from conversion.transforms.simplify.parts import element_of

constant_rules = RuleSet()

MOST_ELEMENTS = 64
_CONSTANT_KINDS = frozenset([arith.Constant, Fill, tensor.FromElements])


def _is_constant(value: Value) -> bool:
    op = value.producer
    if isinstance(op, Fill | tensor.FromElements):
        elements = op.inputs if isinstance(op, Fill) else op.operands
        return all(isinstance(x.producer, arith.Constant) for x in elements)
    return isinstance(op, arith.Constant)


def constant_candidates(ops: Sequence[Operation]) -> Iterator[Operation]:
    """Yields the generics whose inputs are constants.

    It is lazy, so each op is tested after those before it have been folded.
    """
    for op in ops:
        if type(op) is Generic and op.parent is not None:
            for value in op.operands[:-1]:
                if type(value.producer) not in _CONSTANT_KINDS:
                    break
            else:
                yield op


@constant_rules.rule(Generic)
def fold_constants(op: Generic, b: Builder) -> Value:
    """Replaces an elementwise op of constants by its value.

    An iota stays, since it costs nothing wherever it is fused.
    """
    inputs = op.inputs
    require(inputs and all(map(_is_constant, inputs)), "its inputs are not all constants")
    require(is_elementwise(op) and op.result.type.size > 0, "it is not elementwise and static")
    type, scratch = op.result.type, Builder()
    splats = [x if not x.type.rank else b.splat_value(x) for x in inputs]
    is_uniform = None not in splats and not index_ops(op.stored_regions[0])
    require(is_uniform or type.size <= MOST_ELEMENTS, "it has too many elements")

    def bits_at(place: tuple[int, ...]) -> int:
        if (constant := scalar_constant(element_of(scratch, op, place).value)) is None:
            raise Refusal("a step of its body does not fold")
        return constant.bits

    places = [(0,) * type.rank] if is_uniform else product(*map(range, type.shape))
    try:
        folded = DenseElements.from_bits(type, map(bits_at, places))
    finally:
        for built in reversed(list(scratch.region)):
            built.erase()
    if not folded.is_splat:
        return b.materialize(folded)
    element: Scalar = b.scalar(b.materialize(folded.scalar()))
    return b.full(type.shape, element)
