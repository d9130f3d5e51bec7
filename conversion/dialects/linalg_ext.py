"""Ops that `linalg.generic` cannot express, since their order or their writes depend on data.

They keep HLO's meaning. Like linalg ops, they work on tensors or on memrefs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from conversion.interfaces.traits import DestinationStyle, Terminator
from conversion.interfaces.verification import check_region, check_types
from conversion.ir import DictAttr, ScalarAttr, Value, attribute, operands, region, segments
from conversion.ir.attribute_kinds import DICTIONARY, INT, INT_LIST, PRESENCE, STRING, Keyword
from typeconv import (
    DYNAMIC,
    I1,
    ComplexType,
    FloatType,
    IntegerType,
    ShapedType,
    TensorType,
    Type,
    compatible_shapes,
)

_INPUTS, _OUTPUTS = "$attrs{ ins($inputs : $type(inputs))}", " outs($outputs : $type(outputs))"
OPERANDS = _INPUTS + _OUTPUTS


class Yield(Terminator, name="linalg_ext.yield"): ...


class ExtOp(DestinationStyle):
    inputs = operands(ShapedType)
    outputs = operands(ShapedType)
    operand_counts = segments()
    scalar_regions = True
    ends_with = (Yield,)
    counts: ClassVar[tuple[int, int] | None] = None  # how many inputs and outputs, if fixed

    @property
    def elements(self) -> list[Type]:
        return [value.type.element for value in self.outputs]

    def verify(self) -> None:
        if not self.outputs or self.counts not in (None, self.operand_counts):
            raise self.error(f"has {len(self.inputs)} inputs and {len(self.outputs)} outputs")
        if len({type(value.type) for value in self.operands}) != 1:
            raise self.error("expected to have pure tensor or buffer semantics")
        tensors = [value.type for value in self.outputs if isinstance(value.type, TensorType)]
        check_types(self, "results", self.results, tensors)

    def check_same_shape(self, values: Sequence[Value]) -> None:
        if not all(compatible_shapes(x.type.shape, values[0].type.shape) for x in values):
            raise self.error(f"needs one shape, but has {[x.type for x in values]}")

    def check_elements(self, values: Sequence[Value]) -> None:
        if [value.type.element for value in values] != self.elements:
            raise self.error("needs one input for each output, with the same element type")


class AlongAxis(ExtOp):
    """Works on each line along `dimension` of equally shaped operands."""

    dimension = attribute(INT)
    body = region()

    def verify(self) -> None:
        super().verify()
        self.check_same_shape(self.operands)
        self.check_elements(self.inputs)
        if not 0 <= self.dimension < self.outputs[0].type.rank:
            raise self.error(f"has no dimension {self.dimension} in {self.outputs[0].type}")


class Sort(AlongAxis, name="linalg_ext.sort"):
    """A stable sort.

    The body gets two elements of each input, and says whether the first of the two sorts before the
    second.
    """

    syntax = f"dimension($dimension){OPERANDS} $body$results"

    def verify(self) -> None:
        super().verify()
        check_region(self, self.body, [e for e in self.elements for _ in range(2)], [I1])


class Scan(AlongAxis, name="linalg_ext.scan"):
    """An inclusive scan. The body, which must be associative, gets the totals and the elements."""

    reverse = attribute(PRESENCE, default=False)
    syntax = f"dimension($dimension){{ reverse$reverse}}{OPERANDS} $body$results"

    def verify(self) -> None:
        super().verify()
        check_region(self, self.body, self.elements * 2, self.elements)


class TopK(ExtOp, name="linalg_ext.topk"):
    """The first elements, and their indices, that a stable sort of the last axis would give."""

    body = region()
    counts = (1, 2)
    syntax = f"{OPERANDS} $body$results"

    def verify(self) -> None:
        super().verify()
        source, values, indices = self.operand_types
        self.check_same_shape(self.outputs)
        if not source.rank or not compatible_shapes((*source.shape[:-1], DYNAMIC), values.shape):
            raise self.error(f"cannot select {values} from {source}")
        if 0 <= source.shape[-1] < values.shape[-1]:
            raise self.error(f"cannot select {values.shape[-1]} of {source.shape[-1]} elements")
        if values.element is not source.element or not isinstance(indices.element, IntegerType):
            raise self.error("needs outputs for the input's elements and for integer indices")
        check_region(self, self.body, [source.element] * 2, [I1])


class Scatter(ExtOp, name="linalg_ext.scatter"):
    """Combines windows of updates into the outputs, in order. One partly out of range is dropped.

    The inputs are signed indices of shape `batch + [len(dimension_map)]`, then for each output its
    updates, of shape `batch + window`. A window has the outputs' rank, and starts at 0 on the axes
    that `dimension_map` does not list. The body gets the old elements, then the updates.
    """

    dimension_map = attribute(INT_LIST)
    unique_indices = attribute(PRESENCE, default=False)
    body = region()
    syntax = (
        f"dimension_map = $dimension_map{{ unique_indices$unique_indices}}{OPERANDS} $body$results"
    )

    @property
    def indices(self) -> Value:
        return self.operands[0]

    @property
    def updates(self) -> Sequence[Value]:
        return self.inputs[1:]

    def reads_output(self, position: int) -> bool:
        return True

    def verify(self) -> None:
        super().verify()
        self.check_elements(self.updates)
        self.check_same_shape(self.outputs)
        self.check_same_shape(self.updates)
        indices, updates, output = self.indices.type, self.updates[0].type, self.outputs[0].type
        axes = self.dimension_map
        if not isinstance(indices.element, IntegerType) or indices.shape[-1:] != (len(axes),):
            raise self.error(f"needs {len(axes)} integers in the last axis of {indices}")
        if len(set(axes) & set(range(output.rank))) != len(axes):
            raise self.error(f"dimension_map {list(axes)} must list distinct axes of {output}")
        if not compatible_shapes(updates.shape, indices.shape[:-1] + (DYNAMIC,) * output.rank):
            raise self.error(f"needs a window of {output} for each index, but has {updates}")
        check_region(self, self.body, self.elements * 2, self.elements)


class Fft(ExtOp, name="linalg_ext.fft"):
    """A Fourier transform of the last axes, of any lengths. Inverses divide by the length."""

    kind = attribute(Keyword("#linalg_ext.fft_kind", "FFT IFFT RFFT IRFFT"))
    lengths = attribute(INT_LIST)
    counts = (1, 1)
    syntax = f"$kind lengths = $lengths{OPERANDS}$results"

    routine = "fourier.transform"  # what the host runs for it

    @property
    def option_texts(self) -> dict[str, str]:
        return {"kind": self.kind, "lengths": " ".join(map(str, self.lengths))}

    def verify(self) -> None:
        super().verify()
        source, result = self.operand_types
        signal, spectrum = (result, source) if self.kind[0] == "I" else (source, result)
        expected = spectrum_type(signal, self.lengths, real="R" in self.kind)
        if expected is None or expected.element is not spectrum.element:
            raise self.error(f"cannot do an {self.kind} of {list(self.lengths)} on {source}")
        if not compatible_shapes(expected.shape, spectrum.shape):
            raise self.error(f"cannot give {result} from {source}")


def spectrum_type(signal: Type, lengths: Sequence[int], *, real: bool) -> Type | None:
    """The type of a signal's transform over its last axes, or None if it has none."""
    element = signal.element
    part = element.part if isinstance(element, ComplexType) else element
    if not (isinstance(part, FloatType) and part.width >= 32 and real == (part is element)):
        return None
    if not lengths or not compatible_shapes(signal.shape[-len(lengths) :], lengths):
        return None
    bins = lengths[-1] // 2 + 1 if real and lengths[-1] else lengths[-1]
    return TensorType((*signal.shape[: -len(lengths)], *lengths[:-1], bins), ComplexType(part))


CALLBACK_PREFIX = "python.callback_"
"""The prefix of the names of callbacks, which belong to one program rather than the registry."""


class LibraryCall(ExtOp, name="linalg_ext.call"):
    """Calls an external routine, which fills the outputs. An engine finds it by its name.

    With `has_side_effect` it runs each time that it is reached, in order, and needs no outputs.
    """

    routine = attribute(STRING)
    options = attribute(DICTIONARY, default=DictAttr())
    has_side_effect = attribute(PRESENCE, default=False)
    syntax = f"$routine{{ with $options}}{_INPUTS}{{{_OUTPUTS}}}$results"

    @property
    def option_texts(self) -> dict[str, str]:
        """The options as the strings that the routine gets."""
        return {
            key: str(x.value if isinstance(x, ScalarAttr) else x) for key, x in self.options.entries
        }

    @property
    def has_effects(self) -> bool:
        return self.has_side_effect or super().has_effects

    def verify(self) -> None:
        if self.outputs or not self.has_side_effect:
            super().verify()
        else:
            check_types(self, "results", self.results, [])
