"""Structured ops. The body runs on whole blocks of the loop nest at once wherever that is safe."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from conversion.dialects import linalg
from conversion.evaluator.machine import Frame, evaluates
from conversion.evaluator.plans import Plan, Reduction
from conversion.evaluator.scalars import ufunc_of
from conversion.evaluator.values import (
    Buffer,
    Container,
    Index,
    Tensor,
    require_defined,
)
from conversion.ir import AffineMap, Operation, Value
from conversion.runtime.arrays import Array

_BLOCK = 1 << 16  # points at once: enough to hide Python, few enough to stay in cache

Block = tuple[slice, ...]
Sizes = tuple[int, ...]

_WHOLE: Block = ()  # all the loops at once, for which nothing need be sliced

_remembered = lru_cache(1024)  # an op in a loop asks the same at every turn


@evaluates(linalg.Index)
def index(frame: Frame, op: linalg.Index) -> Any:
    return frame.counters[op.loop]


@evaluates(linalg.Structured)
def structured(frame: Frame, op: linalg.Structured, *operands: Any) -> list[Container]:
    return run_plan(frame, frame.once(Plan, op), operands)


def run_plan(frame: Frame, plan: Plan, operands: Sequence[Any]) -> list[Container]:
    sizes = _loop_sizes(plan.maps, tuple([getattr(x, "shape", ()) for x in operands]))
    count = plan.input_count
    if 0 in sizes:
        return list(operands[count:])
    outputs = [_writable(plan, i, output) for i, output in enumerate(operands[count:])]
    views = []
    for operand, argument, affine_map in zip(
        [*operands[:count], *outputs], plan.body.args, plan.maps, strict=True
    ):
        data, defined = (
            operand.contents() if isinstance(operand, Container) else (np.asarray(operand), None)
        )
        if argument.uses and defined is not None:
            require_defined(
                _over_loops(defined, affine_map, sizes), "reads an element that was never written"
            )
        views.append(_over_loops(data, affine_map, sizes))
    outer_counters = frame.counters
    _Nest(frame, plan, sizes, views).run()
    frame.counters = outer_counters
    for output, affine_map in zip(outputs, plan.output_maps, strict=True):
        if (defined := output.contents()[1]) is not None:
            _over_loops(defined, affine_map, sizes)[...] = True
    return outputs


@_remembered
def _loop_sizes(maps: tuple[AffineMap, ...], shapes: tuple[Sizes, ...]) -> Sizes:
    pairs = list(zip(shapes, maps, strict=True))
    found = {loop: size for shape, m in pairs for loop, size in zip(m.dims, shape, strict=True)}
    sizes = tuple(found[loop] for loop in range(maps[0].dim_count))
    for shape, affine_map in pairs:
        _check_shape(shape, affine_map, sizes)
    return sizes


def _check_shape(shape: Sizes, affine_map: AffineMap, sizes: Sizes) -> None:
    for size, place in zip(shape, affine_map.results, strict=True):
        if place.dim is not None:
            fits = size == sizes[place.dim]
        else:
            reach = (
                place.span(sizes) if place.is_linear else place.evaluate(np.ix_(*map(range, sizes)))
            )
            fits = 0 in sizes or 0 <= np.min(reach) <= np.max(reach) < size
        require_defined(fits, f"has an operand of shape {shape} for loops of sizes {sizes}")


def _writable(plan: Plan, position: int, output: Container) -> Container:
    affine_map = plan.output_maps[position]
    require_defined(
        affine_map.is_projected_permutation or all(x.is_linear for x in affine_map.results),
        "has an output map that is not linear",
    )
    if isinstance(output, Buffer):
        return output
    if not plan.reads_output[position]:
        return Tensor(np.empty(output.shape, plan.output_dtypes[position]))
    data, defined = output.contents()
    return Tensor(np.array(data), None if defined is None else np.array(defined))


def _over_loops(array: Array, affine_map: AffineMap, sizes: Sizes) -> Array:
    """The array with one axis for each loop, of size 1 where the map ignores the loop."""
    if affine_map.is_identity:
        return array
    if affine_map.is_projected_permutation:
        order, new_axes = _rearrangement(affine_map)
        return array.transpose(order)[new_axes]
    shape = [size if loop in affine_map.used_dims else 1 for loop, size in enumerate(sizes)]
    places = affine_map.results
    if not all(place.is_linear for place in places):
        return np.asarray(array[tuple(affine_map.evaluate(np.ix_(*map(range, shape))))])
    corner: Index = (*(slice(place.constant, None) for place in places), ...)
    origin = array[corner]
    strides = [
        sum(
            place.coefficient(loop) * stride
            for place, stride in zip(places, array.strides, strict=True)
        )
        for loop in range(len(sizes))
    ]
    return as_strided(origin.view(f"V{array.itemsize}"), shape, strides).view(array.dtype)


@_remembered
def _rearrangement(affine_map: AffineMap) -> tuple[list[int], Index]:
    dims, loops = affine_map.dims, range(affine_map.dim_count)
    order = [dims.index(loop) for loop in loops if loop in dims]
    return order, (*(slice(None) if loop in dims else np.newaxis for loop in loops), ...)


@_remembered
def _ordered_loops(output_maps: tuple[AffineMap, ...], sizes: Sizes) -> tuple[list[int], bool]:
    """The loops along which two points may write one element, and whether they always do."""
    loops = [i for i, n in enumerate(sizes) if n > 1 and not all(i in m.dims for m in output_maps)]
    return loops, all(m.used_dims.isdisjoint(loops) for m in output_maps)


@lru_cache(32)
def _counters(*ranges: range) -> tuple[Array, ...]:
    return np.ix_(*(np.arange(each.start, each.stop) for each in ranges))


class _Nest:
    """One run of a structured op. Each view has one axis for each loop."""

    def __init__(self, frame: Frame, plan: Plan, sizes: Sizes, views: list[Array]) -> None:
        self.frame, self.plan, self.body, self.sizes = frame, plan, plan.body, sizes
        self.views, self.outputs = views, views[plan.input_count :]
        self.ordered, self.only_reduces = _ordered_loops(plan.output_maps, sizes)

    def run(self) -> None:
        if not self.plan.is_vectorisable:
            self._run_each_point()
        elif self.ordered and self.only_reduces and self.plan.reduction:
            self._reduce(self.plan.reduction)
        else:
            for block in self._blocks(self.ordered):
                results = self.frame.run(self.body, self._enter(block))
                for output, result in zip(
                    self.outputs,
                    [np.array(x) for x in results] if len(results) > 1 else results,
                    strict=True,
                ):
                    _part(output, block)[...] = result

    def _run_each_point(self) -> None:
        for point in product(*map(range, self.sizes)):
            self.frame.counters = list(map(np.int64, point))
            places = [
                tuple(at % size for at, size in zip(point, view.shape, strict=True))
                for view in self.views
            ]
            results = self.frame.run(self.body, map(np.ndarray.__getitem__, self.views, places))
            for output, place, result in zip(
                self.outputs, places[-len(results) :], results, strict=True
            ):
                output[place] = result

    def _blocks(self, ordered: Sequence[int] = ()) -> Iterable[Block]:
        if not ordered and math.prod(self.sizes) <= _BLOCK:
            return [_WHOLE]
        steps, room = [], _BLOCK
        for loop, size in reversed(list(enumerate(self.sizes))):
            steps.append(1 if loop in ordered else max(1, min(size, room)))
            room //= steps[-1]
        return product(*(
            [slice(start, min(size, start + step)) for start in range(0, size, step)]
            for size, step in zip(self.sizes, reversed(steps), strict=True)
        ))  # fmt: skip

    def _enter(self, block: Block) -> list[Array]:
        ranges = [range(part.start, part.stop) for part in block] or map(range, self.sizes)
        self.frame.counters = _counters(*ranges)
        return [_part(view, block) for view in self.views] if block else self.views

    def _reduce(self, reduction: Reduction) -> None:
        """Runs the op by NumPy's reductions."""
        ends, terms, rest = reduction
        if len(ends) == 1 and ufunc_of(ends[0]) is np.add and self._contract(terms[0], rest):
            return
        for block in self._blocks():
            self._run_ops(rest, block)
            shape = [part.stop - part.start for part in block] or self.sizes
            for output, end, term in zip(self.outputs, ends, self.frame.get(terms), strict=True):
                ufunc, total = ufunc_of(end), _part(output, block)
                assert ufunc is not None
                ufunc(
                    total,
                    ufunc.reduce(
                        np.broadcast_to(term, shape),
                        tuple(self.ordered),
                        total.dtype,
                        keepdims=True,
                    ),
                    out=total,
                )

    def _contract(self, term: Value, ops: list[Operation]) -> bool:
        """Runs a sum of products by `einsum`, if each factor is from one input.

        Says whether it did.
        """
        multiply = term.producer
        is_product = multiply in ops and ufunc_of(multiply) is np.multiply and len(term.uses) == 1
        if not (
            multiply
            and is_product
            and all(len(op.operands) <= 1 for op in ops if op is not multiply)
        ):
            return False
        self._run_ops([op for op in ops if op is not multiply], _WHOLE)
        [output], subscripts = self.outputs, []
        for factor in (*self.frame.get(multiply.operands), output):
            subscripts.append([loop for loop, size in enumerate(np.shape(factor)) if size > 1])
        if set(subscripts[0] + subscripts[1]) != {*subscripts[2], *self.ordered}:
            return False
        lhs, rhs = map(np.squeeze, self.frame.get(multiply.operands))
        if _is_exact_in_floats(lhs, rhs, math.prod(self.sizes[loop] for loop in self.ordered)):
            lhs, rhs = lhs.astype(np.float64), rhs.astype(np.float64)  # which BLAS can multiply
        is_matrix_product = math.prod(self.sizes) > max(lhs.size, rhs.size)
        sums = np.einsum(
            lhs, subscripts[0], rhs, subscripts[1], subscripts[2], optimize=is_matrix_product
        ).reshape(output.shape)
        output += sums.astype(np.int64) if output.dtype.kind == "i" else sums
        return True

    def _run_ops(self, ops: list[Operation], block: Block) -> None:
        self.frame.values.update(zip(self.body.args, self._enter(block), strict=True))
        self.frame.run_ops(ops)


def _is_exact_in_floats(lhs: Array, rhs: Array, terms: int) -> bool:
    if lhs.dtype.kind != "i":
        return False
    return terms * math.prod(max(int(x.max()), -int(x.min())) for x in (lhs, rhs)) < 2**53


def _part(view: Array, block: Block) -> Array:
    if block == _WHOLE:
        return view
    pairs = zip(block, view.shape, strict=True)
    index: Index = (*(part if size > 1 else slice(None) for part, size in pairs), ...)
    part: Array = view[index]
    return part
