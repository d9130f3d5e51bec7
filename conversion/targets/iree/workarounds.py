"""Valid IR on which IREE crashes or gives wrong values, rewritten into IR on which it does not."""

from collections.abc import Sequence

from conversion.dialects import linalg_ext as ext
from conversion.dialects import tensor
from conversion.dialects.func import Return
from conversion.dialects.linalg import REDUCTION, Structured
from conversion.dialects.linalg_named import Contraction, Fill
from conversion.emit import Builder, Scalar
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Rewriter, Target
from conversion.rewrite.rules import RuleSet, require
from conversion.targets.iree.dispatch import fenced, unfused
from typeconv import I1, I8, TensorType, Type

_rules = RuleSet()
boolean_rules = RuleSet()


def workarounds(legality: Target) -> RuleSet:
    """Makes such IR illegal, and gives the rules for it."""
    legality.legal(Structured, when=_is_plain)
    legality.legal(tensor.FromElements, when=lambda op: op.result.type.element is not I1)
    legality.legal(Return, when=lambda op: not any(map(_is_used_argument, op.operands)))
    legality.legal(tensor.ExtractSlice, when=lambda op: not _is_gathered_column(op))
    return _rules


def _is_plain(op: Operation) -> bool:
    assert isinstance(op, Structured)
    reduces_fill = REDUCTION in op.iterators and any(
        isinstance(x.producer, Fill) for x in op.inputs
    )
    is_awkward = reduces_fill or _unread_ends(op) or _continued(op) or _is_thin_product(op)
    return 0 not in op.loop_sizes and not is_awkward


def _is_thin_product(op: Structured) -> bool:
    return isinstance(op, Contraction) and 1 in op.loop_sizes


def _continued(op: Structured) -> list[int]:
    """The positions of a reduction's outputs that are results of another reduction."""
    producers = enumerate((x.producer for x in op.outputs if op.reductions), len(op.inputs))
    return [i for i, x in producers if isinstance(x, Structured) and x.reductions]


def _unread_ends(op: Structured) -> list[tuple[int, int, int]]:
    """Gives (input, axis, end of the last window) for each axis that extends past that window."""
    sizes = op.loop_sizes
    return [
        (position, axis, end)
        for position, (value, input_map) in enumerate(zip(op.inputs, op.maps, strict=False))
        for axis, place in enumerate(input_map.results)
        if place.dim is None
        and place.is_linear
        and all(sizes[variable.position] > 0 for variable in place.variables())
        and (end := place.span(sizes)[1] + 1) < value.type.shape[axis]
    ]


@_rules.rule(Structured, benefit=0)
def trimmed_inputs(op: Structured, new: Structured, b: Rewriter) -> None:
    """Slices off the part of each input that no window reads.

    When IREE drops a loop of size 1, it takes the size of the window for that of the input.
    """
    for position, axis, end in _unread_ends(op):
        op.set_operand(position, b.slice_along(op.operands[position], axis, 0, end))


@_rules.rule(Structured)
def reduction_of_fill(op: Structured, new: Structured, b: Rewriter) -> None:
    """Fences each fill that a reduction reads.

    IREE would fold the fill in, and lose the loops that took their sizes from it.
    """
    require(any(isinstance(x.producer, Fill) for x in op.inputs), "it reads no fill")
    for position, value in enumerate(op.inputs):
        if isinstance(value.producer, Fill):
            op.set_operand(position, fenced(b, value))


@_rules.rule(Structured)
def continued_reduction(op: Structured, new: Structured, b: Rewriter) -> None:
    """Fences the result of one reduction where another starts from it.

    IREE would put both into one dispatch, which it then cannot distribute.
    """
    require(_continued(op), "it continues no reduction")
    for position in _continued(op):
        op.set_operand(position, fenced(b, op.operands[position]))


@_rules.rule(Contraction)
def thin_product(op: Contraction, new: Contraction, b: Rewriter) -> Sequence[Value]:
    """Turns a named product with a loop of size 1 into a generic.

    IREE keeps such loops of a named op, and its Vulkan backend may then fail.
    """
    require(_is_thin_product(op), "it has no loop of size 1")
    return b.generic(op.inputs, op.outputs, op.maps, op.body.clone(), op.reductions)


@_rules.rule(Structured)
def without_work(op: Structured, new: Structured, b: Rewriter) -> Sequence[Value]:
    """Removes an op with a loop of size 0, since IREE divides by the size of each loop."""
    require(0 in op.loop_sizes, "it has work to do")
    return op.outputs


def _is_gathered_column(op: Operation) -> bool:
    """Whether a body indexes a slice whose elements are not neighbours in its source."""
    assert isinstance(op, tensor.ExtractSlice)
    wide = [axis for axis, size in enumerate(op.source.type.shape) if size != 1][-1:]
    is_column = any(op.static_sizes[axis] == 1 or op.static_strides[axis] != 1 for axis in wide)
    return is_column and op.result.type.size != 1 and _is_gathered(op.result)


def _is_gathered(value: Value) -> bool:
    return any(
        _is_gathered(user.result)
        if isinstance(user, tensor.CollapseShape | tensor.ExpandShape | tensor.Cast)
        else isinstance(user, tensor.Extract) and isinstance(user.parent_op, Structured)
        for user in value.users
    )


@_rules.rule(tensor.ExtractSlice)
def gathered_column(op: tensor.ExtractSlice, new: tensor.ExtractSlice, b: Rewriter) -> Value:
    """Puts a barrier after the slice: IREE cannot translate a vector gather from strided memory."""
    return unfused(b, b.insert(op.clone({})).result)


def _is_used_argument(value: Value) -> bool:
    return value.producer is None and isinstance(value.type, TensorType) and len(value.users) > 1


@_rules.rule(Return)
def returned_argument(op: Return, new: Return, b: Rewriter) -> None:
    """Returns a copy of an argument: IREE updates one in place even if it is also a result."""
    op.set_operands(fenced(b, x) if _is_used_argument(x) else x for x in op.operands)


# IREE widens tensors of booleans to bytes, but forgets the ops that put scalars into them.


def _in_bytes(b: Builder, value: Value) -> Value:
    return b.map([value], I8, lambda x: x.to(I8)) if value.type.element is I1 else value


def _restored(b: Builder, value: Value, element: Type) -> Value:
    return value if value.type.element is element else b.map([value], I1, lambda x: x.to(I1))


@_rules.rule(tensor.FromElements)
def booleans(op: tensor.FromElements, new: tensor.FromElements, b: Rewriter) -> Value:
    elements = [b.scalar(x).to(I8) for x in op.elements]
    return _restored(b, b.from_elements(elements, op.result.type.shape), I1)


@boolean_rules.rule(ext.AlongAxis, ext.TopK, ext.Scatter, benefit=2)
def boolean_outputs(op: ext.ExtOp, new: ext.ExtOp, b: Rewriter) -> Sequence[Value]:
    require(I1 in op.elements, "it has no booleans")
    [body] = op.regions

    def on_bytes(*elements: Scalar) -> Sequence[Scalar]:
        results = b.inline(body, list(map(Scalar.to, elements, body.arg_types)))
        is_comparator = isinstance(op, ext.Sort | ext.TopK)
        return [x.to(I8) if x.type is I1 and not is_comparator else x for x in results]

    region = b.scalar_region([I8 if x is I1 else x for x in body.arg_types], on_bytes, ext.Yield)
    inputs = [_in_bytes(b, x) for x in op.inputs]
    outputs = [
        _in_bytes(b, x)
        if op.reads_output(i) or x.type.element is not I1
        else b.empty(b.shape(x), I8)
        for i, x in enumerate(op.outputs)
    ]
    results = b.structured(type(op), inputs, outputs, op.attributes, [region]).results
    return [_restored(b, x, element) for x, element in zip(results, op.elements, strict=True)]
