"""The shapes of an op's results, from the shapes of its operands and from the constants in them."""

from collections.abc import Sequence

from conversion.dialects import tensor
from conversion.ir import Operation, Value
from hlo_frontend.dialect import chlo, shapes
from hlo_frontend.dialect.base import HloOp
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.fourier import Fft
from hlo_frontend.dialect.random import Rng
from hlo_frontend.lowering import jax_calls
from hlo_frontend.lowering.custom_calls import CUSTOM_CALLS, plain_attribute
from hlo_frontend.normalize.refinement.folding import KnownSizes, integers_of
from typeconv import DYNAMIC, Shape, TensorType, Type, compatible_shapes

Shapes = Sequence[Shape | None]
"""The shapes of an op's leading results. None is a shape that is not known."""

_KEEPING_SHAPES = jax_calls.placement, jax_calls.function, jax_calls.digamma


def infer_results(op: Operation) -> None:
    for result, shape in zip(op.results, _result_shapes(op), strict=False):
        if shape is not None:
            sharpen(result, shape, op)


def sharpen(value: Value, shape: Shape, op: Operation) -> None:
    """Gives a value's type each size that `shape` knows."""
    type = value.type
    if not isinstance(type, TensorType) or type.shape == shape:
        return
    if min(shape, default=0) < 0 and any(size < 0 and size != DYNAMIC for size in shape):
        raise op.error(f"gives a negative size in the shape {list(shape)}")
    if not compatible_shapes(type.shape, shape):
        raise op.error(f"gives {type.with_shape(shape)} for these shapes, but declares {type}")
    merged = tuple(y if x == DYNAMIC else x for x, y in zip(type.shape, shape, strict=True))
    if merged != type.shape:
        value.type = type.with_shape(merged)


def _result_shapes(op: Operation) -> Shapes:
    if isinstance(op, CustomCall):
        return _of_custom_call(op)
    if isinstance(op, tensor.Cast):
        return [op.source.type.shape]
    if isinstance(op, shapes.ShapeOf):
        return [(op.source.type.rank,)]
    if not isinstance(op, HloOp):
        return []
    inferred = op.infer(KnownSizes(op))  # it raises if the new sizes break a constraint
    if isinstance(op, Fft):
        batch = op.source.type.shape[: -len(op.lengths)]
        return [batch + op.result.type.shape[len(batch) :]]
    if isinstance(op, Rng):
        return [integers_of(op.output_shape)]
    return [type.shape for type in ([inferred] if isinstance(inferred, Type) else inferred)]


def _of_custom_call(op: CustomCall) -> Shapes:
    positions = plain_attribute(op.attributes.get("indices_of_shape_operands", ()))
    if positions and all(position in range(len(op.operands)) for position in positions):
        return [integers_of(op.operands[position]) for position in positions]
    lowering = CUSTOM_CALLS.get(op.target)
    if lowering in _KEEPING_SHAPES:
        return [type.shape for type in op.operand_types]
    if op.target == "stablehlo.dynamic_rng_bit_generator" and len(op.operands) == 2:
        return [None, integers_of(op.operands[1])]
    if lowering is jax_calls.dynamic_top_k and len(op.operands) == 2:
        count = integers_of(op.operands[1]) or (DYNAMIC,)
        return [op.operands[0].type.shape[:-1] + count] * 2
    if lowering is jax_calls.top_k and op.operands:
        return [(*op.operands[0].type.shape[:-1], DYNAMIC)] * 2
    return []


def scan_arguments(op: chlo.Scan) -> list[Shape]:
    """The shapes that a scan's body takes: a slice of each input, then the carries."""
    stacks = (value.type.shape for value in op.inputs)
    slices = [shape[: op.axis] + shape[op.axis + 1 :] for shape in stacks]
    return slices + [value.type.shape for value in op.initials]


def scan_results(op: chlo.Scan) -> list[Shape]:
    length = max((value.type.shape[op.axis] for value in op.inputs), default=DYNAMIC)
    yielded, axis = [value.type.shape for value in op.body.yielded], op.axis
    stacks = [(*shape[:axis], length, *shape[axis:]) for shape in yielded[: op.output_count]]
    return stacks + yielded[op.output_count :]
