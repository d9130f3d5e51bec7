"""The calls of the DUCC library, which were JAX's FFTs on the CPU until late 2023."""

import struct
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from conversion.dialects import linalg_ext as ext
from conversion.emit import Builder, Dim, Scalar
from conversion.emit.complex_numbers import scaled_up
from conversion.emit.tensors import product, static
from conversion.interfaces.constants import dense_constant
from conversion.ir import Value
from conversion.rewrite.rules import Refusal, require
from hlo_frontend.dialect.base import INTEGER, kind_of
from hlo_frontend.lowering.custom_calls import Call, custom_call
from typeconv import F32, F64, I8, ComplexType

_PARTS = {0: F32, 1: F64}
_KINDS = {(0, True): "FFT", (0, False): "IFFT", (1, False): "IRFFT", (2, True): "RFFT"}
"""The kind of transform, by the descriptor's `fft_type` and `forward`."""


class _Plan(NamedTuple):
    """The fields of a descriptor, in the order of `ducc_fft`'s. `shape` is the signal's."""

    dtype: int
    fft_type: int
    shape: Sequence[Dim]
    strides_in: Sequence[Dim]
    strides_out: Sequence[Dim]
    axes: Sequence[int]
    forward: bool
    scale: Scalar


@custom_call("ducc_fft")
def ducc_fft(call: Call, b: Builder) -> Value:
    call.expect(2, 1)
    dtype, kind, shape, strides_in, strides_out, axes, forward, scale = _descriptor(
        call, "b b [Q] [Q] [Q] [I] ? d"
    )
    plan = _Plan(dtype, kind, shape, strides_in, strides_out, axes, forward, b.constant(scale, F64))
    return _transform(call, b, plan)


@custom_call("dynamic_ducc_fft")
def dynamic_ducc_fft(call: Call, b: Builder) -> Value:
    """The sizes, the strides and the scale have moved from the descriptor to operands."""
    *_, scale = call.expect(6, 1)
    rank, dtype, kind, axes, forward = _descriptor(call, "I b b [I] ?")
    vectors = call.sources[2:5]
    require(
        all(x.type.shape == (rank,) and kind_of(x.type.element) in INTEGER for x in vectors),
        f"@{call.name} needs {rank} integers as its shape and as each list of strides",
    )
    is_number = scale.type.shape == (1,) and scale.type.element is F64
    require(is_number, f"@{call.name} needs a tensor<1xf64> as its scale")
    shape, strides_in, strides_out = map(call.sizes.entries, vectors)
    plan = _Plan(dtype, kind, shape, strides_in, strides_out, axes, forward, b.extract(scale, [0]))
    return _transform(call, b, plan)


def _descriptor(call: Call, fields: str) -> list[Any]:
    """The first operand's fields, given by `struct`'s codes. Those of vectors are in brackets."""
    literal = dense_constant(call.operands[0])
    if literal is None or literal.type.element is not I8:
        raise Refusal(f"@{call.name} needs constant bytes as its descriptor")
    try:
        return _root_fields(bytes(int(x.real) % 256 for x in literal.values()), fields.split())
    except struct.error:
        raise Refusal(f"@{call.name} has a damaged descriptor") from None


def _root_fields(data: bytes, codes: Sequence[str]) -> list[Any]:
    """Reads a flatbuffer's root table. The `flatbuffers` library would make lowering load NumPy."""

    def number(code: str, position: int) -> Any:
        return struct.unpack_from(f"<{code}", data, position)[0]

    table = number("I", 0)
    vtable = table - number("i", table)

    def field(slot: int, code: str) -> Any:
        entry = 4 + 2 * slot
        offset = entry < number("H", vtable) and number("H", vtable + entry)
        if code[0] != "[":
            return number(code, table + offset) if offset else 0
        if not offset:
            return ()
        start = table + offset + number("I", table + offset)
        return struct.unpack_from(f"<{number('I', start)}{code[1]}", data, start + 4)

    return [field(slot, code) for slot, code in enumerate(codes)]


def _transform(call: Call, b: Builder, plan: _Plan) -> Value:
    source, rank, count = call.operands[1], len(plan.shape), len(plan.axes)
    kind, part = _KINDS.get((plan.fft_type, plan.forward)), _PARTS.get(plan.dtype)
    if kind is None or part is None:
        raise Refusal(f"@{call.name} describes an unknown kind of transform")
    are_last = 0 < count <= rank and list(plan.axes) == list(range(rank - count, rank))
    require(are_last, f"@{call.name} must transform the last axes, not {list(plan.axes)}")
    reads, writes = (part if kind == real else ComplexType(part) for real in ("RFFT", "IRFFT"))
    require(source.type.element is reads, f"@{call.name} describes a transform of {reads}")
    _require_row_major(call)

    problem = f"@{call.name} describes other sizes or strides than its operand and result have"
    signal = call.result_shape(0) if kind == "IRFFT" else b.shape(source)
    signal = call.sizes.same(signal, plan.shape, problem)
    lengths = tuple(size for size in signal[-count:] if isinstance(size, int))
    require(len(lengths) == count, f"@{call.name} needs static sizes on the axes it transforms")
    require(min(lengths) > 0, f"@{call.name} cannot transform an empty axis")
    spectrum = [*signal[:-1], lengths[-1] // 2 + 1 if "R" in kind else lengths[-1]]
    before, after = (signal, spectrum) if plan.forward else (spectrum, signal)
    call.sizes.same(b.shape(source), before, problem)
    for shape, strides in ((before, plan.strides_in), (after, plan.strides_out)):
        call.sizes.same(strides, [product(shape[axis + 1 :]) for axis in range(rank)], problem)

    source = b.cast(source, source.type.with_shape(static(before)))
    attributes = {"kind": kind, "lengths": lengths}
    [result] = b.structured(ext.Fft, [source], [b.empty(after, writes)], attributes).results
    # Our inverses divide by the length, which DUCC leaves to the scale.
    factor = (plan.scale / (1.0 if plan.forward else 1 / prod(lengths))).to(part)
    return result if factor.known == 1 else b.map([result], writes, lambda z: scaled_up(z, factor))


def _require_row_major(call: Call) -> None:
    """Refuses other layouts, in which the descriptor's strides would mean other axes."""
    arrays = call.restated(call.name, [1], [0], {}).options
    for layout in (*arrays.get("operand_layouts", ()), *arrays.get("result_layouts", ())):
        require(
            list(layout) == sorted(layout, reverse=True), f"@{call.name} needs row-major arrays"
        )
