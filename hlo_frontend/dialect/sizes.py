"""The sizes that an op's constraints are about. A constraint is declared once, in `infer`.

The verifier decides those that types and constants settle. The lowering runs the same `infer`
with a subclass, which turns each of the others into a check in the program.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from conversion.emit import Builder, Dim, Scalar, equal, where
from conversion.emit.tensors import static
from conversion.ir import DenseElements, Operation, Value
from typeconv import DYNAMIC, INDEX, QuantizedType, SubChannelType, TensorType, Type

_CONSTANTS = "stablehlo.constant", "chlo.constant", "arith.constant"


class Sizes:
    """The sizes of an op's values, for `infer`.

    A dynamic size is a Scalar, on which the usual arithmetic works.
    """

    def __init__(self, op: Operation) -> None:
        self.op = op

    def shape(self, value: Value) -> Sequence[Dim]:
        return [self._unknown() if size == DYNAMIC else size for size in value.type.shape]

    def entries(self, value: Value) -> Sequence[Dim]:
        """What a small static tensor of integers holds, in row-major order."""
        source = value.producer
        if source is not None and source.name in _CONSTANTS:
            literal = source.attributes.get("value")
            if isinstance(literal, DenseElements):
                return [int(entry.real) for entry in literal.values()]
        return [self._unknown() for _ in range(value.type.size)]

    def defer(self, condition: Scalar, message: str, spec: str) -> None:
        """Handles a constraint that only the run can decide. The verifier ignores it."""

    def require(self, condition: Scalar | bool, message: str, spec: str = "") -> None:
        holds = condition.known if isinstance(condition, Scalar) else condition
        if isinstance(condition, Scalar) and holds is None:
            self.defer(condition, message, spec)
        elif not holds:
            raise self.op.error(message, spec)

    def same(
        self, first: Sequence[Dim], second: Sequence[Dim], message: str, spec: str = ""
    ) -> Sequence[Dim]:
        """Requires two equal shapes, and gives them with every size that either knows."""
        self.require(len(first) == len(second), message, spec)
        pairs = list(zip(first, second, strict=True))
        for a, b in pairs:
            self.require(equal(a, b), message, spec)
        return [a if isinstance(b, Scalar) else b for a, b in pairs]

    def declared(self, shape: Sequence[Dim], type: Type, message: str) -> Sequence[Dim]:
        """Requires a shape to be the one that `type` declares, as far as it declares one."""
        self.require(len(shape) == type.rank, message)
        pairs = list(zip(shape, type.shape, strict=True))
        for size, known in pairs:
            self.require(size >= 0 if known == DYNAMIC else equal(size, known), message)
        return [size if known == DYNAMIC else known for size, known in pairs]

    def tensor(self, shape: Sequence[Dim], element: Type) -> TensorType:
        """Builds a tensor type. A quantized axis must have one scale for each index."""
        type = TensorType(static(shape), element)
        if isinstance(element, SubChannelType):
            return type  # its quantized axes are static, so the verifier has checked them
        if isinstance(element, QuantizedType) and element.axis is not None:
            self.require(element.axis < len(shape), f"has no quantized axis in {type}")
            fits = equal(shape[element.axis], len(element.scales))
            self.require(fits, f"needs one scale for each index of the quantized axis of {type}")
        return type

    @cached_property
    def _scratch(self) -> Builder:
        return Builder()

    def _unknown(self) -> Scalar:
        return self._scratch.scalar(Value(INDEX))


def broadcast_size(first: Dim, second: Dim) -> Dim:
    """The size to which two broadcast, if they do."""
    if isinstance(second, int):
        return first if second == 1 else second
    return where(equal(first, 1), second, first)
