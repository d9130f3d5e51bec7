"""Rewrites that only ever simplify, beyond each op's own fold."""

from collections.abc import Sequence

from conversion.dialects import affine, arith, cf, scf, tensor
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import Generic
from conversion.dialects.linalg_named import Fill
from conversion.emit import Builder, Scalar
from conversion.emit.tensors import is_buffer
from conversion.interfaces import shaped
from conversion.interfaces.constants import integer_constant
from conversion.ir import Region, Value
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import Refusal, RuleSet, require
from conversion.transforms.generics import plain_form_rules
from typeconv import TensorType, compatible_shapes

canonical_rules = RuleSet()
tensor_rules = RuleSet()
"""The rules on tensors, which also tidy up after fusion."""


@canonical_rules.rule(arith.Constant)
def gather_constant(op: arith.Constant, b: Builder) -> Value:
    """Equal constants become one, at the top of their function or scalar body."""
    is_in_module = isinstance(op.parent_op, Module)
    require(
        not is_in_module and b.scope.pool.get(op.value) is not op,
        "it is already where constants go",
    )
    return b.materialize(op.value)


@canonical_rules.rule(affine.MapOp)
def drop_constant_arguments(op: affine.MapOp, b: Builder) -> Value:
    known = [integer_constant(value) for value in op.arguments]
    require(any(number is not None for number in known), "none of its operands is constant")
    require(all(result.is_linear for result in op.map.results), "its map is not linear")
    return b.affine(type(op), op.map.results, b.dims([*op.arguments]))


@canonical_rules.rule(cf.Assert)
def drop_true_assertion(op: cf.Assert, b: Builder) -> Sequence[Value]:
    require(integer_constant(op.condition), "it is not known to hold")
    return ()


def _inlined(b: Builder, region: Region, arguments: Sequence[Value]) -> list[Value]:
    mapping = dict(zip(region.args, arguments, strict=True))
    b.inline_mapped(region, mapping, None)
    return [mapping.get(value, value) for value in region.yielded] if region.last else []


@canonical_rules.rule(scf.If)
def take_known_branch(op: scf.If, b: Builder) -> Sequence[Value]:
    known = integer_constant(op.condition)
    require(known is not None, "its condition is not constant")
    return _inlined(b, op.then if known else op.otherwise, ())


@canonical_rules.rule(scf.For)
def unroll_short_loop(op: scf.For, b: Builder) -> Sequence[Value]:
    lower, upper, step = map(integer_constant, op.operands[:3])
    if lower is None or upper is None or step is None or lower + step < upper or step < 1:
        raise Refusal("it may run more than once")
    return _inlined(b, op.body, [op.lower, *op.initials]) if lower < upper else list(op.initials)


@tensor_rules.rule(shaped.Dim)
def size_at_its_source(op: shaped.Dim, b: Builder) -> Value:
    axis = integer_constant(op.axis)
    if axis is None or not 0 <= axis < op.source.type.rank:
        raise Refusal("its axis is not a known one")
    source = op.source.producer
    size = b.index(
        b.dim(source.source if isinstance(source, shaped.ShapeCast) else op.source, axis)
    )
    is_same = isinstance(size.producer, shaped.Dim) and size.producer.source is op.source
    require(not is_same, "nothing earlier has the size")
    return size


@tensor_rules.rule(tensor.Cast)
def merge_casts(op: tensor.Cast, b: Builder) -> Value:
    inner = op.source.producer
    if not isinstance(inner, tensor.Cast):
        raise Refusal("its source is not a cast")
    sizes = zip(inner.source.type.shape, op.source.type.shape, op.result.type.shape, strict=True)
    keeps_checks = all(
        middle in (first, last) or middle < 0 for first, middle, last in sizes
    ) and compatible_shapes(inner.source.type.shape, op.result.type.shape)
    require(keeps_checks, "the first cast asserts a size")
    return b.cast(inner.source, op.result.type)


@tensor_rules.rule(tensor.CollapseShape, tensor.ExpandShape)
def merge_reshapes(op: shaped.Reshape, b: Builder) -> Value:
    inner = op.source.producer
    if not isinstance(inner, shaped.Reshape) or inner.expands != op.expands:
        raise Refusal("its source is not a reshape in the same direction")
    coarse, fine = (inner, op) if op.expands else (op, inner)
    groups = tuple(tuple(axis for i in group for axis in fine.groups[i]) for group in coarse.groups)
    attributes = {**op.attributes, "reassociation": groups}
    return b.emit(type(op), [inner.source, *op.operands[1:]], op.result.type, attributes)


@tensor_rules.rule(tensor.CollapseShape, tensor.ExpandShape, tensor.ExtractSlice)
def remake_uniform_source(op: shaped.Reshape | shaped.Slice, b: Builder) -> Value:
    """Replaces a reshape or a slice of an empty or filled tensor by a new one of that shape."""
    source = op.source.producer
    require(isinstance(source, tensor.Empty | Fill), "its source is neither empty nor filled")
    require(op.result.type.is_static, "its shape is dynamic")
    empty = b.empty(op.result.type.shape, op.result.type.element)
    new = b.named(Fill, source.inputs, empty) if isinstance(source, Fill) else empty
    return b.cast(new, op.result.type)


@tensor_rules.rule(Generic)
def drop_identity(op: Generic, b: Builder) -> Sequence[Value]:
    """Replaces a generic that only passes its inputs on by those inputs."""
    require(op.results and op.body.first is op.body.last, "it computes something")
    sources = dict(zip(op.body.args, zip(op.inputs, op.maps, strict=False), strict=False))
    values = []
    for yielded, output_map, type in zip(
        op.body.yielded, op.output_maps, op.result_types, strict=True
    ):
        value, input_map = sources.get(yielded, (None, None))
        if value is None or input_map is not output_map or not output_map.is_permutation:
            raise Refusal("it moves or repeats elements")
        require(isinstance(value.type, TensorType), "its input is a scalar")
        values.append(b.cast(value, type))
    return values


@tensor_rules.rule(Generic)
def drop_needless_inputs(op: Generic, b: Builder) -> Sequence[Value]:
    """Drops inputs that repeat another, and unread ones that no loop takes its size from."""
    require(
        op.library_call is None and not any(map(is_buffer, op.outputs)),
        "it names a library call, or works on memrefs",
    )
    reads = list(zip(op.inputs, op.maps, strict=False))
    bounded = {loop for output_map in op.output_maps for loop in output_map.dims}
    needed = [
        read
        for read, argument in zip(reads, op.body.args, strict=False)
        if argument.uses or not bounded.issuperset(read[1].used_dims)
    ]
    kept = list(dict.fromkeys(needed))
    require(len(kept) < len(reads), "it needs every input")

    def body(*elements: Scalar) -> list[Scalar]:
        by_read = dict(zip(kept, elements, strict=False))
        inputs = [by_read.get(r) for r in reads]
        arguments = [
            b.scalar(a) if x is None else x for x, a in zip(inputs, op.body.args, strict=False)
        ]
        return b.inline(op.body, [*arguments, *elements[len(kept) :]])

    maps = [*(input_map for _, input_map in kept), *op.output_maps]
    return b.generic([value for value, _ in kept], op.outputs, maps, body, op.reductions)


@register_pass("canonicalize")
def canonicalize(module: Module) -> None:
    """Folds constants, removes dead ops and simplifies, until nothing changes."""
    apply_greedily(module, canonical_rules + tensor_rules + plain_form_rules)
