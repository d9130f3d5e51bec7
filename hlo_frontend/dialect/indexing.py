"""Gather and scatter: reading and writing windows at places that a tensor of indices gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from conversion.emit import Dim, equal
from conversion.ir import Value, attribute, operand, operands, region
from conversion.ir.attribute_kinds import BOOL, INT_LIST
from hlo_frontend.dialect.attribute_kinds import Struct
from hlo_frontend.dialect.base import INTEGER, HloOp, other_axes, same_elements
from hlo_frontend.dialect.sizes import Sizes
from typeconv import TensorType, Type


class IndexingDims(NamedTuple):
    """The dimension numbers of both ops. *Windows* are gather's result and scatter's updates."""

    window: tuple[int, ...] = ()  # the axes of the windows that run within one window
    collapsed: tuple[int, ...] = ()  # the axes of the operand that a window leaves out
    operand_batching: tuple[int, ...] = ()
    indices_batching: tuple[int, ...] = ()
    indexed: tuple[int, ...] = ()  # the axis of the operand for each entry of an index vector
    index_vector: int = 0  # the axis of the indices along which such a vector lies

    def window_axes(self, operand_rank: int) -> list[int]:
        """The operand's axis for each entry of `window`."""
        return other_axes(operand_rank, self.collapsed, self.operand_batching)

    def batch_axes(self, indices_rank: int) -> list[int]:
        """The batch axes of the indices: all but `index_vector`."""
        return other_axes(indices_rank, [self.index_vector])


class Indexing(HloOp):
    def windows_shape(
        self, sizes: Sizes, dims: IndexingDims, indices: Value, window: Sequence[Dim]
    ) -> list[Dim]:
        """Checks the dimension numbers, and gives the shape of all windows together.

        `window` has a size for each axis of the first operand.
        """
        source, extents = self.operands[0].type, sizes.shape(self.operands[0])
        shape, vector = sizes.shape(indices), dims.index_vector
        self.check_elements(indices, INTEGER)
        self.check(0 <= vector <= len(shape), f"has no index_vector_dim {vector} in {indices.type}")
        sizes.require(
            equal(shape[vector] if vector < len(shape) else 1, len(dims.indexed)),
            f"has index vectors in {indices.type} that do not fit the axes {list(dims.indexed)}",
        )
        left_out = dims.collapsed + dims.operand_batching
        self.check_count("window, collapsed and batching dims", dims.window + left_out, source.rank)
        self.check_axes("collapsed and batching dims", left_out, source.rank)
        self.check_axes(
            "indexed and batching dims", dims.indexed + dims.operand_batching, source.rank
        )
        self.check_axes("batching dims of the indices", dims.indices_batching, len(shape))
        self.check(vector not in dims.indices_batching, "batches along its index_vector_dim")
        sizes.same(
            [extents[axis] for axis in dims.operand_batching],
            [shape[axis] for axis in dims.indices_batching],
            f"has batching dims that differ in {source} and {indices.type}",
        )
        for axes in (dims.window, dims.collapsed, dims.operand_batching):
            self.check(list(axes) == sorted(axes), f"has the dims {list(axes)} out of order")

        windows = [shape[axis] for axis in dims.batch_axes(len(shape))]
        self.check_axes("window dims", dims.window, len(windows) + len(dims.window))
        for place, axis in zip(dims.window, dims.window_axes(source.rank), strict=True):
            windows.insert(place, window[axis])
        return windows


class AnyGather(Indexing):
    """Starts are clamped so that each window lies inside the source."""

    source = operand(TensorType)
    indices = operand(TensorType)
    dims = attribute(
        Struct(
            "#stablehlo.gather",
            IndexingDims,
            "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims"
            " start_index_map index_vector_dim",
        ),
        "dimension_numbers",
    )
    indices_are_sorted = attribute(BOOL, default=False)

    def gathered_type(self, sizes: Sizes, window: Sequence[Dim]) -> Type:
        source, dims = self.source.type, self.dims
        shape = self.windows_shape(sizes, dims, self.indices, window)
        for extent, size in zip(sizes.shape(self.source), window, strict=True):
            fits = (size >= 0) & (size <= extent)
            sizes.require(fits, f"has slices that do not fit in {source}", "C21")
        for axis in dims.collapsed + dims.operand_batching:
            problem = "has a collapsed or batching dim of a size above 1"
            sizes.require(window[axis] <= 1, problem, "C9, C12")
        return sizes.tensor(shape, source.element)


class Gather(AnyGather, name="stablehlo.gather"):
    sizes = attribute(INT_LIST, "slice_sizes")

    def infer(self, sizes: Sizes) -> Type:
        self.check_count("slice sizes", self.sizes, self.source.type.rank, "C20")
        return self.gathered_type(sizes, self.sizes)


class DynamicGather(AnyGather, name="stablehlo.dynamic_gather"):
    sizes = operand(TensorType)
    verified_by_form = False

    def infer(self, sizes: Sizes) -> Type:
        window = self.index_vector(sizes, "slice sizes", self.sizes, self.source.type.rank)
        return self.gathered_type(sizes, window)


class Scatter(Indexing, name="stablehlo.scatter"):
    inputs = operands(TensorType)
    indices = operand(TensorType)
    updates = operands(TensorType)
    dims = attribute(
        Struct(
            "#stablehlo.scatter",
            IndexingDims,
            "update_window_dims inserted_window_dims input_batching_dims"
            " scatter_indices_batching_dims scatter_dims_to_operand_dims index_vector_dim",
        ),
        "scatter_dimension_numbers",
    )
    indices_are_sorted = attribute(BOOL, default=False)
    unique_indices = attribute(BOOL, default=False)
    body = region()
    result_count = None

    def infer(self, sizes: Sizes) -> list[Type]:
        self.check(self.inputs, "needs at least one input", "C5")
        for old, new in zip(self.inputs, self.updates, strict=True):
            self.check(
                same_elements(old.type, new.type), f"cannot update {old.type} with {new.type}", "C6"
            )
        shape = self.common_shape(sizes, self.inputs, "C1")
        updates = self.common_shape(sizes, self.updates, "C3")
        largest = self.windows_shape(sizes, self.dims, self.indices, shape)
        problem = (
            f"has updates {self.updates[0].type} that do not fit {self.inputs[0].type} "
            f"and the indices {self.indices.type}"
        )
        self.check(len(updates) == len(largest), problem, "C4")
        for axis, (size, most) in enumerate(zip(updates, largest, strict=True)):
            fits = size <= most if axis in self.dims.window else equal(size, most)
            sizes.require(fits, problem, "C4")
        elements = self.combined_elements(self.body, self.inputs, "C23")
        return [sizes.tensor(shape, element) for element in elements]
