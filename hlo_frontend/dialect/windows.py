"""Ops that slide a window over a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from conversion.emit import Dim, maximum, minimum
from conversion.ir import attribute, operand, operands, region
from conversion.ir.attribute_kinds import INT_LIST
from hlo_frontend.dialect.attribute_kinds import PAIRS
from hlo_frontend.dialect.base import HloOp, compatible, scalar_tensor
from hlo_frontend.dialect.sizes import Sizes
from typeconv import I1, TensorType, Type


class Window(NamedTuple):
    """How a window moves along one axis. The operand is dilated first, then padded."""

    size: Dim
    stride: Dim = 1
    low: Dim = 0
    high: Dim = 0
    base_dilation: Dim = 1
    dilation: Dim = 1

    def count(self, extent: Dim) -> Dim:  # type: ignore[override]
        """The number of window positions along an axis of `extent` elements."""
        padded = self.low + _dilated(extent, self.base_dilation) + self.high
        places = (padded - _dilated(self.size, self.dilation)) // self.stride + 1
        return maximum(minimum(places, 2 * padded) if self.size == 0 else places, 0)


def _dilated(size: Dim, dilation: Dim) -> Dim:
    return size if dilation == 1 else maximum((size - 1) * dilation + 1, 0)


def windows_of(
    sizes: Sequence[Dim],
    strides: Sequence[Dim] = (),
    padding: Sequence[Sequence[Dim]] = (),
    base_dilations: Sequence[Dim] = (),
    dilations: Sequence[Dim] = (),
) -> list[Window]:
    """One `Window` for each axis. An empty list means the default on every axis."""
    ones = [1] * len(sizes)
    lows, highs = zip(*padding, strict=True) if padding else ([0] * len(sizes),) * 2
    lists = sizes, strides or ones, lows, highs, base_dilations or ones, dilations or ones
    return list(map(Window, *lists))


class Sliding(HloOp):
    strides = attribute(INT_LIST, "window_strides", default=())

    def check_steps(self, what: str, steps: Sequence[int], rank: int, spec: str) -> None:
        if steps and (len(steps) != rank or min(steps) <= 0):
            raise self.error(f"needs {rank} positive {what}, not {list(steps)}", spec)


class Pooling(Sliding):
    sizes = attribute(INT_LIST, "window_dimensions", default=())
    padding = attribute(PAIRS, default=())

    def check_window(self, rank: int, padding_spec: str) -> None:
        self.check_count("window dimensions", self.sizes, rank, "C4")
        self.check_steps("window dimensions", self.sizes, rank, "C5")
        self.check_steps("strides", self.strides, rank, "C6, C7")
        self.check_count("pairs of padding", self.padding or self.sizes, rank, padding_spec)


class ReduceWindow(Pooling, name="stablehlo.reduce_window"):
    inputs = operands(TensorType)
    initials = operands(TensorType)
    base_dilations = attribute(INT_LIST, default=())
    dilations = attribute(INT_LIST, "window_dilations", default=())
    body = region()
    result_count = None

    @property
    def windows(self) -> list[Window]:
        return windows_of(
            self.sizes, self.strides, self.padding, self.base_dilations, self.dilations
        )

    def infer(self, sizes: Sizes) -> list[Type]:
        self.check(self.inputs, "needs at least one input", "C1")
        shape = self.common_shape(sizes, self.inputs, "C2")
        for value, initial in zip(self.inputs, self.initials, strict=True):
            if not compatible(initial.type, scalar_tensor(value.type.element)):
                raise self.error(f"cannot reduce {value.type} from {initial.type}", "C3")
        self.check_window(len(shape), "C12")
        self.check_steps("base dilations", self.base_dilations, len(shape), "C8, C9")
        self.check_steps("window dilations", self.dilations, len(shape), "C10, C11")
        counts = list(map(Window.count, self.windows, shape))
        elements = self.combined_elements(self.body, self.inputs, "C13")
        return [sizes.tensor(counts, element) for element in elements]


class SelectAndScatter(Pooling, name="stablehlo.select_and_scatter"):
    """Sends each element of `updates` to the place that `select` picks in its window."""

    source = operand(TensorType)
    updates = operand(TensorType)
    initial = operand(TensorType)
    select = region()
    scatter = region()

    @property
    def windows(self) -> list[Window]:
        return windows_of(self.sizes, self.strides, self.padding)

    def infer(self, sizes: Sizes) -> Type:
        source, updates = self.source.type, self.updates.type
        scalar = scalar_tensor(source.element)
        self.check_window(source.rank, "C8")
        counts = list(map(Window.count, self.windows, sizes.shape(self.source)))
        problem = f"has {sizes.tensor(counts, source.element)} windows for {updates}"
        sizes.same(counts, sizes.shape(self.updates), problem, "C2")
        self.check(compatible(updates.with_shape(()), scalar), f"cannot scatter {updates}", "C1")
        self.check(compatible(self.initial.type, scalar), f"must start from a {scalar}", "C3")
        self.check_region(self.select, [scalar] * 2, [scalar_tensor(I1)], "C9")
        return source.with_element(*self.combined_elements(self.scatter, [self.updates], "C10"))
