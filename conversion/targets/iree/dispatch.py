"""Loops over elements as one dispatch.

Left in the function, they would run on IREE's host, which copies a whole tensor for each element
that is stored. And a dispatch has a small stack, so its scratch memory must be passed in.
"""

from collections.abc import Sequence

from conversion.algorithms import expansions
from conversion.algorithms.factorizations import factorize, scratch_types
from conversion.algorithms.sort import scratch_shape
from conversion.dialects import linalg_ext as ext
from conversion.dialects.factorizations import Eig, Factorization, Schur
from conversion.dialects.linalg_named import Copy
from conversion.emit import Builder, Dim
from conversion.emit.tensors import dynamic, static
from conversion.ir import DenseArray, Region, Value
from conversion.ir.fields import SEGMENTS
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import RuleSet
from conversion.dialects import iree
from typeconv import I32, INDEX, OpaqueType, TensorType, Type

dispatch_rules = RuleSet()


@dispatch_rules.rule(ext.AlongAxis, ext.TopK, ext.Scatter, Factorization)
def to_dispatch(op: ext.ExtOp, new: ext.ExtOp, b: Rewriter) -> Sequence[Value]:
    if isinstance(op, Schur | Eig):
        raise op.error("has too many loops for IREE's bufferization; lower to the target upstream")
    # Indices of no coordinates are empty too, yet each puts a window at the origin.
    arrays = [*op.updates, *op.outputs] if isinstance(op, ext.Scatter) else op.operands
    if any(value.type.size == 0 for value in arrays):
        return factorize(op, b) if isinstance(op, Factorization) else op.outputs
    captured = [x for region in op.regions for x in region.captures()]
    # A scalar of any type can travel as a tensor.
    carriers = [b.from_elements([b.scalar(x)]) if _is_scalar(x) else x for x in captured]
    read = [*op.inputs, *carriers, *(op.outputs if op.reads_output(0) else ())]
    written = list(op.outputs)
    if isinstance(op, ext.Sort):
        written += (b.empty(scratch_shape(b, op), element) for element in op.elements)
    elif isinstance(op, Factorization):
        written += (b.empty(*type) for type in scratch_types(b, op))
    read_sizes, written_sizes = (
        [s for x in xs for s in dynamic(b.shape(x))] for xs in (read, written)
    )
    sizes = read_sizes + written_sizes

    # IREE merges equal operands, even if each is to be changed, so only a lone one can be.
    is_in_place = op.reads_output(0) and len(written) == 1 and read.count(written[0]) == 1
    bindings = [_binding("readonly", x.type) for x in read]
    results = [_binding("readwrite", x.type) for x in written]
    if is_in_place:
        bindings[-1] = results.pop()
    body = Region([*bindings, *[INDEX] * len(sizes), *results])
    _fill_body(Builder(body), op, captured, [x.type for x in (*read, *written)], len(read))

    attributes = {
        SEGMENTS: (0, len(read) + len(sizes), len(read_sizes), len(written_sizes)),
        "tied_operands": (len(read) - 1 if is_in_place else -1,) * len(written),
    }
    operands, types = [*read, *sizes, *sizes], [x.type for x in written]
    count = Region()
    Builder(count).create(iree.Return, [Builder(count).index(1)] * 3)
    dispatch = b.create(iree.Dispatch, operands, types, attributes, [body, count])
    return dispatch.results[: len(op.results)]


def fenced(b: Builder, value: Value) -> Value:
    """A copy that IREE can neither remove nor fuse."""
    type, sizes = value.type, dynamic(b.shape(value))
    if type.size == 0:
        return value
    body = Region([_binding("readonly", type), *[INDEX] * len(sizes), _binding("writeonly", type)])
    inner, (source, *passed, copy) = Builder(body), body.args
    shape = [inner.scalar(passed.pop(0)) if size < 0 else size for size in type.shape]
    loaded = _access(inner, iree.Load, [source], shape, [type]).result
    _access(inner, iree.Store, [loaded, copy], shape)
    inner.create(iree.Return)
    attributes = {SEGMENTS: (0, 1 + len(sizes), len(sizes), len(sizes)), "tied_operands": (-1,)}
    operands = [value, *sizes * 3]
    count = Region()  # left to IREE, which spreads a copy over workgroups
    return b.create(iree.Dispatch, operands, [type], attributes, [body, count]).result


def _is_scalar(value: Value) -> bool:
    return not isinstance(value.type, TensorType)


def _binding(access: str, type: Type) -> Type:
    return OpaqueType(f"!iree_tensor_ext.dispatch.tensor<{access}:{type}>")


def _fill_body(
    b: Builder, op: ext.ExtOp, captured: Sequence[Value], types: Sequence[Type], read_count: int
) -> None:
    b.location = op.location
    sizes = (b.scalar(argument) for argument in b.region.args if argument.type is INDEX)
    shapes = [[next(sizes) if size < 0 else size for size in type.shape] for type in types]
    bindings = [argument for argument in b.region.args if argument.type is not INDEX]
    loaded = [
        _access(b, iree.Load, [binding], shape, [type]).result
        for binding, shape, type in zip(bindings, shapes, types, strict=False)
    ]
    inputs, carriers = loaded[: len(op.inputs)], loaded[len(op.inputs) :]
    first = min(read_count, len(loaded) - 1)
    outputs, scratch = loaded[first : first + len(op.outputs)], loaded[first + len(op.outputs) :]
    if op.reads_output(0) and first == read_count:
        originals = loaded[first - len(outputs) : first]
        outputs = [b.named(Copy, [x], output) for x, output in zip(originals, outputs, strict=True)]

    pairs = zip(captured, carriers, strict=False)
    inner = op.clone({old: b.extract(new).value if _is_scalar(old) else new for old, new in pairs})
    inner.set_operands([*inputs, *outputs])
    results = expansions[type(op)][0].apply(inner, b, *[scratch] * bool(scratch))
    inner.erase()
    assert isinstance(results, Sequence)
    for result, binding, shape in zip(results, bindings[first:], shapes[first:], strict=False):
        _access(b, iree.Store, [result, binding], shape)
    b.create(iree.Return)


def _access(
    b: Builder,
    kind: type[iree.Access],
    values: Sequence[Value],
    shape: Sequence[Dim],
    types: Sequence[Type] = (),
) -> iree.Access:
    sizes = dynamic(shape)
    attributes = {
        SEGMENTS: DenseArray(I32, (*[1] * len(values), len(sizes), 0, len(sizes), 0)),
        "static_offsets": (0,) * len(shape),
        "static_sizes": static(shape),
        "static_strides": (1,) * len(shape),
    }
    return b.create(kind, [*values, *sizes, *sizes], types, attributes)
