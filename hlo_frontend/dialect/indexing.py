"""Gather and scatter: reading and writing windows at places that a tensor of indices gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from conversion.ir import Value, attribute, operand, operands, region
from conversion.ir.kinds import BOOL, INT_LIST
from hlo_frontend.dialect.base import INTEGER, HloOp, other_axes, same_elements
from hlo_frontend.dialect.kinds import Struct
from typeconv import DYNAMIC, TensorType, Type, compatible_shapes


class IndexingDims(NamedTuple):
    """The dimension numbers of both ops. *Windows* are gather's result and scatter's updates."""

    window: tuple[int, ...] = ()  # the axes of the windows that run within one window
    collapsed: tuple[int, ...] = ()  # the axes of the operand that a window leaves out
    operand_batching: tuple[int, ...] = ()
    indices_batching: tuple[int, ...] = ()
    indexed: tuple[int, ...] = ()  # the axis of the operand for each entry of an index vector
    index_vector: int = 0  # the axis of the indices along which such a vector lies

    def window_axes(self, operand_rank: int) -> list[int]:
        """The axis of the operand for each of `window`."""
        return other_axes(operand_rank, self.collapsed, self.operand_batching)

    def batch_axes(self, indices_rank: int) -> list[int]:
        """The axes of the indices that count windows."""
        return other_axes(indices_rank, [self.index_vector])


class Indexing(HloOp):
    def windows_shape(
        self, dims: IndexingDims, source: Type, indices: Value, sizes: Sequence[int]
    ) -> list[int]:
        """Checks the dimension numbers. `sizes` are those of one window, on the operand's axes."""
        shape, vector = indices.type.shape, dims.index_vector
        self.check_elements(indices, INTEGER)
        self.check(0 <= vector <= len(shape), f"has no index_vector_dim {vector} in {indices.type}")
        depth = shape[vector] if vector < len(shape) else 1
        if not compatible_shapes([depth], [len(dims.indexed)]):
            raise self.error(f"has index vectors of {depth} for the axes {list(dims.indexed)}")
        left_out = dims.collapsed + dims.operand_batching
        self.check_count("window, collapsed and batching dims", dims.window + left_out, source.rank)
        self.check_axes("collapsed and batching dims", left_out, source.rank)
        self.check_axes(
            "indexed and batching dims", dims.indexed + dims.operand_batching, source.rank
        )
        self.check_axes("batching dims of the indices", dims.indices_batching, len(shape))
        self.check(vector not in dims.indices_batching, "batches along its index_vector_dim")
        batches = [source.shape[axis] for axis in dims.operand_batching]
        if not compatible_shapes(batches, [shape[axis] for axis in dims.indices_batching]):
            raise self.error(f"has batching dims that differ in {source} and {indices.type}")
        for axes in (dims.window, dims.collapsed, dims.operand_batching):
            self.check(list(axes) == sorted(axes), f"has the dims {list(axes)} out of order")

        windows = [shape[axis] for axis in dims.batch_axes(len(shape))]
        self.check_axes("window dims", dims.window, len(windows) + len(dims.window))
        for place, axis in zip(dims.window, dims.window_axes(source.rank), strict=True):
            windows.insert(place, sizes[axis])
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


class Gather(AnyGather, name="stablehlo.gather"):
    sizes = attribute(INT_LIST, "slice_sizes")

    def infer(self) -> Type:
        source, dims, sizes = self.source.type, self.dims, self.sizes
        self.check_count("slice sizes", sizes, source.rank, "C20")
        shape = self.windows_shape(dims, source, self.indices, sizes)
        if any(
            size < 0 or 0 <= extent < size for extent, size in zip(source.shape, sizes, strict=True)
        ):
            raise self.error(f"has slices of {list(sizes)}, which do not fit in {source}", "C21")
        if any(sizes[axis] > 1 for axis in dims.collapsed + dims.operand_batching):
            raise self.error("has a collapsed or batching dim of a size above 1", "C9, C12")
        return source.with_shape(shape)


class DynamicGather(AnyGather, name="stablehlo.dynamic_gather"):
    sizes = operand(TensorType)

    def infer(self) -> Type:
        source = self.source.type
        self.check_index_vector("slice sizes", self.sizes, source.rank)
        return source.with_shape(
            self.windows_shape(self.dims, source, self.indices, [DYNAMIC] * source.rank)
        )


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

    def infer(self) -> list[Type]:
        self.check(self.inputs, "needs at least one input", "C5")
        for old, new in zip(self.inputs, self.updates, strict=True):
            self.check(
                same_elements(old.type, new.type), f"cannot update {old.type} with {new.type}", "C6"
            )
        shape, updates = self.common_shape(self.inputs, "C1"), self.common_shape(self.updates, "C3")
        source, dims = self.inputs[0].type, self.dims
        expected = self.windows_shape(dims, source, self.indices, [DYNAMIC] * source.rank)
        if not compatible_shapes(updates, expected) or any(
            0 <= shape[axis] < updates[place]
            for place, axis in zip(dims.window, dims.window_axes(source.rank), strict=True)
        ):
            raise self.error(
                f"has updates {self.updates[0].type} that do not fit {source} "
                f"and the indices {self.indices.type}",
                "C4",
            )
        elements = self.combined_elements(self.body, self.inputs, "C23")
        return [TensorType(shape, element) for element in elements]
