"""Run-time checks that dynamic sizes agree, where a static size would have been verified."""

from collections.abc import Sequence

from conversion.dialects import linalg_ext as ext
from conversion.dialects.builtin import Module
from conversion.dialects.factorizations import Factorization, shape_in
from conversion.dialects.linalg import Structured
from conversion.emit import Builder, Dim, Scalar, equal
from conversion.emit.matrix_sizes import sizes_of
from conversion.emit.tensors import product
from conversion.interfaces import shaped
from conversion.ir import Value
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import RuleSet

size_checks = RuleSet()


@register_pass("generate-runtime-verification")
def generate_runtime_verification(module: Module) -> None:
    """Inserts run-time checks of what each op on dynamic shapes assumes about its sizes."""
    b = Builder()
    for op in module.skim():
        rules = size_checks[type(op)]
        if rules and not all(value.type.is_static for value in (*op.operands, *op.results)):
            b.move_before(op)
            rules[0].apply(op, b)


def _agree(b: Builder, first: Sequence[Dim], second: Sequence[Dim]) -> None:
    for a, other in zip(first, second, strict=True):
        b.check(equal(a, other), "sizes that must be equal differ")


def _check_inside(b: Builder, ends: Sequence[Dim], size: Dim, counts: Sequence[Dim]) -> None:
    """Asserts that both `ends` are valid indices, unless there is nothing to read."""
    is_inside: Scalar | bool = True
    for end in ends:
        is_inside = (end >= 0) & (end < size) & is_inside
    b.check(equal(product(counts), 0) | is_inside, "a window runs out of its array")


@size_checks.rule(shaped.Allocation)
def allocation(op: shaped.Allocation, b: Builder) -> None:
    for size in b.dims(op.sizes):
        b.check(size >= 0, "a size is negative")


@size_checks.rule(Structured)
def structured(op: Structured, b: Builder) -> None:
    loops = [b.dim(*source) for source in op.loop_sources()]
    for value, operand_map in zip(op.operands, op.maps, strict=True):
        for size, place in zip(b.shape(value), operand_map.results, strict=True):
            if place.dim is not None:
                _agree(b, [size], [loops[place.dim]])
            elif place.is_linear:
                _check_inside(b, place.span(loops), size, loops)


@size_checks.rule(shaped.Slicing)
def window(op: shaped.Slicing, b: Builder) -> None:
    whole, sizes = op.source if isinstance(op, shaped.Slice) else op.operands[1], b.dims(op.sizes)
    for extent, offset, size, stride in zip(
        b.shape(whole), b.dims(op.offsets), sizes, b.dims(op.strides), strict=True
    ):
        b.check(size >= 0, "a size is negative")
        _check_inside(b, [offset, offset + (size - 1) * stride], extent, [size])


@size_checks.rule(shaped.ShapeCast)
def cast(op: shaped.ShapeCast, b: Builder) -> None:
    for axis, size in enumerate(op.result.type.shape):
        if size >= 0:
            _agree(b, [b.dim(op.source, axis)], [size])


@size_checks.rule(shaped.Expand)
def expansion(op: shaped.Expand, b: Builder) -> None:
    sizes = b.dims(op.sizes)
    _agree(b, b.shape(op.source), [product(sizes[axis] for axis in group) for group in op.groups])


def _same_shapes(b: Builder, values: Sequence[Value], axes: slice = slice(None)) -> None:
    for value in values[1:]:
        _agree(b, b.shape(values[0])[axes], b.shape(value)[axes])


@size_checks.rule(ext.AlongAxis)
def along_axis(op: ext.AlongAxis, b: Builder) -> None:
    _same_shapes(b, op.operands)


@size_checks.rule(ext.TopK)
def top_k(op: ext.TopK, b: Builder) -> None:
    _same_shapes(b, op.operands, slice(-1))
    source, values, _ = (b.shape(value)[-1] for value in op.operands)
    b.check(values <= source, "top-k selects more elements than there are")


@size_checks.rule(ext.Scatter)
def scatter(op: ext.Scatter, b: Builder) -> None:
    _same_shapes(b, op.outputs)
    _same_shapes(b, op.updates)
    _same_shapes(b, op.inputs, slice(op.indices.type.rank - 1))


@size_checks.rule(ext.Fft)
def fft(op: ext.Fft, b: Builder) -> None:
    count = len(op.lengths)
    _same_shapes(b, op.operands, slice(-count))
    signal = op.outputs[0] if op.kind.startswith("I") else op.inputs[0]
    _agree(b, b.shape(signal)[-count:], op.lengths)


@size_checks.rule(Factorization)
def factorization(op: Factorization, b: Builder) -> None:
    inputs, outputs = op.layout
    sizes = sizes_of(b, op.inputs, inputs)
    for entry, value in zip(inputs + outputs, op.operands, strict=True):
        _agree(b, b.shape(value), shape_in(entry, sizes))
    b.check(sizes.get("r", 0) <= sizes["k"], "there are more scales than reflectors")
