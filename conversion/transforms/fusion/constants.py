"""Computes generics whose inputs are all constants, without running them."""

from collections.abc import Callable, Sequence
from itertools import product

from conversion.dialects.linalg import Structured
from conversion.emit import Builder
from conversion.interfaces.constants import dense_constant
from conversion.ir import AffineMap, DenseElements, Value
from conversion.rewrite.rules import Refusal, RuleSet, require
from typeconv import Type
from typeconv.types import row_major_strides

Compute = Callable[[Sequence[DenseElements]], DenseElements]
"""Gives the result from the inputs, each already rearranged to the result's shape."""

Control = Callable[[Structured], bool]

_LARGEST_FOLDED = 1 << 20
_FORMATS = {1: "B", 2: "H", 4: "I", 8: "Q"}


def is_worth_folding(op: Structured) -> bool:
    """The default control: no constant may end up stored twice, and none may take long."""
    return op.result.type.size <= _LARGEST_FOLDED and all(x.users == [op] for x in op.inputs)


def constant_folding(
    recognize: Callable[[Structured], Compute], control: Control = is_worth_folding
) -> RuleSet:
    """Rules that fold structured ops of constants.

    `recognize` looks at the op's body, and gives the function that computes it or raises Refusal.
    """
    rules = RuleSet()

    def fold(op: Structured, b: Builder) -> Value:
        inputs = [dense for x in op.inputs if (dense := dense_constant(x)) is not None]
        require(inputs and len(inputs) == len(op.inputs), "its inputs are not all constants")
        require(len(op.results) == 1 and op.result.type.is_static, "it needs one static result")
        is_plain = all(x.is_permutation for x in op.maps) and not op.reads_output(0)
        require(is_plain, "it does more than combine permuted elements")
        compute = recognize(op)
        require(control(op), "the control function vetoes it")
        loops = op.maps[-1].inverse()
        pairs = zip(inputs, op.maps, strict=False)
        aligned = [_rearranged(dense, read.compose(loops), op.result.type) for dense, read in pairs]
        return b.materialize(compute(aligned).with_type(op.result.type))

    fold.__name__ = f"fold_constant_{recognize.__name__}"
    rules.rule(Structured)(fold)
    return rules


def _rearranged(dense: DenseElements, read: AffineMap, like: Type) -> DenseElements:
    type = like.with_element(dense.type.element)
    if dense.is_splat or read.is_identity or not type.size:
        return dense.with_type(type)
    by_axis = dict(zip(read.dims, row_major_strides(dense.type.shape), strict=True))
    shape, strides = list(type.shape), [by_axis[axis] for axis in range(type.rank)]
    unit = min(8, type.element_bytes)
    if (parts := type.element_bytes // unit) > 1:
        shape, strides = [*shape, parts], [*(stride * parts for stride in strides), 1]
    words = memoryview(dense.data).cast(_FORMATS[unit])  # type: ignore[call-overload]
    outer = (range(0, size * step, step) for size, step in zip(shape[:-1], strides, strict=False))
    rows = (words[sum(starts) :: strides[-1]][: shape[-1]].tobytes() for starts in product(*outer))
    return DenseElements(type, b"".join(rows))


def transpose(op: Structured) -> Compute:
    if len(op.inputs) != 1 or op.body.yielded != op.body.args[:1]:
        raise Refusal("its body does not just pass its input on")
    return lambda inputs: inputs[0]


def transposed_constant_rules(control: Control = is_worth_folding) -> RuleSet:
    return constant_folding(transpose, control)
