"""The custom calls that JAX and XLA emit, apart from linear algebra and random numbers."""

import re
from collections.abc import Sequence
from typing import NoReturn

from conversion.dialects import linalg_ext as ext
from conversion.emit import Builder, Dim, Scalar, minimum, where
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import Refusal, require
from hlo_frontend.dialect import chlo
from hlo_frontend.dialect.base import INTEGER, kind_of
from hlo_frontend.dialect.distributed import DEVICE_GRID, RAGGED_ALL_TO_ALL
from hlo_frontend.dialect.sharding import TO_SHARES, TO_WHOLE
from hlo_frontend.dialect.windows import windows_of
from hlo_frontend.lowering.base import apply_region
from hlo_frontend.lowering.custom_calls import Call, custom_call, zero_result
from hlo_frontend.lowering.distributed import NOT_MERGED
from hlo_frontend.lowering.scalar import compute
from hlo_frontend.lowering.sizes import dims_from, pairs_from, size_from
from hlo_frontend.lowering.to_linalg_ext import empty_like, top_of
from hlo_frontend.lowering.windows import reduce_windows
from typeconv import I1, I32


@custom_call("shape_assertion")
def shape_assertion(call: Call, b: Builder) -> Sequence[Value]:
    """Becomes a `cf.assert`. Its message is fixed, so a dynamic size in it reads as `?`."""
    require(call.elements[:1] == [I1], "@shape_assertion needs a condition")
    sizes = {str(i - 1): call.scalar(i).known for i in range(1, len(call.operands))}

    def spelled(placeholder: re.Match[str]) -> str:
        size = sizes.get(placeholder[1])
        return "?" if size is None else str(size)

    b.check(call.scalar(0), re.sub(r"\{(\d+)\}", spelled, call.option("error_message", str)))
    return []


@custom_call(
    "Sharding",
    "LayoutConstraint",
    "MoveToDevice",
    "MoveToHost",
    "annotate_device_placement",
    "xla.sdy.FuncResultSharding",
)
def placement(call: Call, b: Builder) -> Sequence[Value]:
    return call.operands


@custom_call(*TO_SHARES, *TO_WHOLE)
def share_of_one_device(call: Call, b: Builder) -> Sequence[Value]:
    """On one device a shard is the whole tensor. `hlo-merge-devices` handles more devices."""
    around = b.before.ancestors() if b.before else ()
    require(all(DEVICE_GRID not in op.attributes for op in around), NOT_MERGED)
    return call.operands


@custom_call(RAGGED_ALL_TO_ALL)
def ragged_all_to_all(call: Call, b: Builder) -> NoReturn:
    raise Refusal(NOT_MERGED)


@custom_call("dce_sink")
def keep_alive(call: Call, b: Builder) -> Sequence[Value]:
    return []


@custom_call("AllocateBuffer")
def allocate(call: Call, b: Builder) -> Value:
    call.expect(0, 1)
    return zero_result(call, b, 0)


_FUNCTIONS: dict[str, type[Operation]] = {
    "cpu_lgamma_ffi": chlo.Lgamma,
    "mhlo.erf": chlo.Erf,
    "mhlo.tan": chlo.Tan,
}


@custom_call(*_FUNCTIONS)
def function(call: Call, b: Builder) -> Value:
    return b.map(call.expect(1, 1), call.elements[0], lambda x: compute(_FUNCTIONS[call.name], x))


@custom_call("cpu_digamma_ffi")
def digamma(call: Call, b: Builder) -> Value:
    """Unlike `chlo.digamma`, it tells the two sides of the pole at 0 by the sign of the zero."""

    def body(x: Scalar) -> Scalar:
        result = compute(chlo.Digamma, x)
        return where(x.eq(0), -1 / x, result)

    return b.map(call.expect(1, 1), call.elements[0], body)


@custom_call("stablehlo.dynamic_reduce_window")
def dynamic_reduce_window(call: Call, b: Rewriter) -> Sequence[Value]:
    count = max(1, len(call.result_types))
    operands = call.expect(2 * count + 5, count, 1)
    rank, pairs = operands[0].type.rank, list(zip(call.sources, operands, strict=True))[-5:]
    shapes = [value.type.shape for value in operands[count:]]
    require(shapes == [()] * count + [(rank,)] * 4 + [(rank, 2)], "its window has another rank")
    sizes, strides, *dilations = (dims_from(b, *pair) for pair in pairs[:4])
    for step in (*sizes, *strides, *dilations[0], *dilations[1]):
        call.sizes.require(step > 0, f"@{call.name} needs positive sizes, strides and dilations")
    call.require_one_shape(call.sources[:count])
    windows = windows_of(sizes, strides, pairs_from(b, *pairs[4]), *dilations)
    inputs, initials = operands[:count], operands[count:-5]
    return reduce_windows(b, call.computations[0], call.elements[:count], inputs, initials, windows)


def _count_from(call: Call, b: Builder, position: int, source: Value, axis: int) -> Dim:
    require(kind_of(call.elements[position]) in INTEGER, f"operand {position} must be an integer")
    count = size_from(b, call.scalar(position))
    return _fitting(call, count, b.dim(source, axis))


def _fitting(call: Call, count: Dim, length: Dim) -> Dim:
    call.sizes.require((count >= 0) & (count <= length), f"@{call.name} has a k out of range")
    call.sizes.require(length <= I32.max, f"@{call.name} has too many elements for 32-bit indices")
    return count


@custom_call("TopK", "mhlo.topk")
def top_k(call: Call, b: Builder) -> Sequence[Value]:
    """XLA attaches a comparator, which is always "greater than"."""
    [source] = call.expect(1, 2, len(call.computations))
    require(source.type.rank and call.result_shape(0), "it needs an axis to select along")
    return top_of(
        b,
        source,
        call.elements[0],
        _fitting(call, call.result_shape(0)[-1], b.shape(source)[-1]),
        "gt" if call.options.get("largest", True) else "lt",
    )


@custom_call("stablehlo.dynamic_top_k")
def dynamic_top_k(call: Call, b: Builder) -> Sequence[Value]:
    source, _ = call.expect(2, 2)
    require(source.type.rank, "it needs an axis to select along")
    return top_of(
        b, source, call.elements[0], _count_from(call, b, 1, source, source.type.rank - 1)
    )


@custom_call("ApproxTopK", "stablehlo.dynamic_approx_top_k")
def approximate_top_k(call: Call, b: Rewriter) -> Sequence[Value]:
    """Sorts by the comparator and takes the first k. It is exact, as on XLA's CPU."""
    count = max(1, len(call.result_types))
    inputs = call.expect(2 * count + (call.name != "ApproxTopK"), count, 1)[:count]
    axis, [comparator] = call.option("reduction_dim"), call.computations
    require(0 <= axis < inputs[0].type.rank, f"it has no dimension {axis}")
    call.require_one_shape(call.sources[:count])
    types = [element for element in call.elements[:count] for _ in range(2)]
    require([x.element for x in comparator.arg_types] == types, "its comparator takes other types")
    order = b.scalar_region(types, lambda *xs: apply_region(b, comparator, xs), ext.Yield)
    sort = b.structured(ext.Sort, inputs, empty_like(b, inputs), {"dimension": axis}, [order])
    length = minimum(call.result_shape(0)[axis], b.dim(inputs[0], axis))
    return [b.slice_along(result, axis, 0, length) for result in sort.results]
