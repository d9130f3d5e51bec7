"""The `linalg_ext` ops, each as a few passes over whole arrays."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from conversion.dialects import linalg_ext as ext
from conversion.dialects.factorizations import Factorization
from conversion.evaluator.machine import Frame, evaluates
from conversion.evaluator.plans import is_vectorisable
from conversion.evaluator.scalars import chaining_ufunc_of, signed
from conversion.evaluator.values import (
    Container,
    from_held,
    held_dtype,
    require_defined,
    to_held,
)
from conversion.ir import Region
from conversion.runtime.arrays import Array, dtype_of
from conversion.runtime.routines import bind

Body = Callable[..., list[Array]]


def _on_arrays(frame: Frame, region: Region) -> Body:
    """A scalar region as a function of equally shaped arrays."""
    dtypes = [held_dtype(value.type) for value in region.yielded]

    def at_once(*arrays: Array) -> list[Array]:
        return [np.broadcast_to(x, arrays[0].shape) for x in frame.run(region, arrays)]

    def one_by_one(*arrays: Array) -> list[Array]:
        rows = [frame.run(region, point) for point in np.broadcast(*arrays)]
        return [
            np.array([row[i] for row in rows], dtype).reshape(arrays[0].shape)
            for i, dtype in enumerate(dtypes)
        ]

    return at_once if is_vectorisable(region) else one_by_one


def _fill(outputs: Sequence[Container], arrays: Sequence[Array]) -> list[Container]:
    for output, array in zip(outputs, arrays, strict=True):
        require_defined(output.shape == array.shape, "has operands of different shapes")
    return [output.written(..., array) for output, array in zip(outputs, arrays, strict=True)]


def _lines(inputs: Sequence[Container], axis: int) -> list[Array]:
    """Each input with `axis` last."""
    require_defined(len({x.shape for x in inputs}) == 1, "has operands of different shapes")
    return [np.moveaxis(x.read(), axis, -1) for x in inputs]


@evaluates(ext.Sort)
def sort(frame: Frame, op: ext.Sort, *operands: Container) -> list[Container]:
    lines = _lines(operands[: len(op.inputs)], op.dimension)
    order = _sorted_order(_on_arrays(frame, op.body), lines, lines[0].shape[-1])
    return _fill(
        operands[len(lines) :],
        [np.moveaxis(np.take_along_axis(x, order, -1), -1, op.dimension) for x in lines],
    )


@evaluates(ext.TopK)
def top_k(frame: Frame, op: ext.TopK, source: Container, *outputs: Container) -> list[Container]:
    count = outputs[0].shape[-1]
    require_defined(count <= source.shape[-1], f"selects {count} of {source.shape[-1]} elements")
    precedes, lines = _on_arrays(frame, op.body), source.read()
    places = _contenders(precedes, lines, count)
    order = _sorted_order(precedes, [np.take_along_axis(lines, places, -1)], count)
    order = np.take_along_axis(places, order, -1)
    return _fill(outputs, [np.take_along_axis(lines, order, -1), order])


def _contenders(precedes: Body, lines: Array, count: int) -> Array:
    """Narrows each line to positions that include its top `count`.

    They are the best of a prefix, and all that beat the worst of those.
    """
    length = math.isqrt(lines.shape[-1] * count)
    if not lines.size or not 0 < 4 * length < lines.shape[-1]:
        return np.broadcast_to(np.arange(lines.shape[-1]), lines.shape)
    best, rest = _sorted_order(precedes, [lines[..., :length]], count), lines[..., length:]
    [beats] = precedes(rest, np.take_along_axis(lines, best[..., -1:], -1))
    winners = np.argsort(~beats, kind="stable")[..., : beats.sum(-1).max()]
    return np.concatenate([best, winners + length], -1)


def _sorted_order(precedes: Body, lines: Sequence[Array], count: int) -> Array:
    """The places of the first `count` elements of each line, by a stable merge sort."""
    shape = lines[0].shape
    if not lines[0].size:
        return np.zeros((*shape[:-1], count), np.intp)
    flat = [x.ravel() for x in lines]
    order = np.arange(flat[0].size).reshape(-1, shape[-1])
    width = 1
    while width < order.shape[1]:
        order = _merged(
            order, width, lambda a, b: precedes(*(x[i] for x in flat for i in (a, b)))[0]
        )
        if width < count:
            width *= 2
        else:  # the second half of each run cannot be among the first `count`
            order = order[:, np.arange(order.shape[1]) // width % 2 == 0]
    return np.reshape(order[:, :count] % shape[-1], (*shape[:-1], count))


def _merged(order: Array, width: int, precedes: Callable[[Array, Array], Array]) -> Array:
    """Merges pairs of runs. Each element of a left run finds its rank in the right one."""
    length = order.shape[1]
    is_left = np.arange(length) // width % 2 == 0
    places = np.flatnonzero(is_left)
    starts = places // width * width
    left, rank, step = order[:, is_left], np.zeros((len(order), len(places)), np.intp), width
    available = np.clip(length - starts - width, 0, width)
    while step:
        probes = np.take_along_axis(order, np.minimum(starts + width + rank + step, length) - 1, 1)
        rank += step * ((rank + step <= available) & precedes(probes, left))
        step //= 2
    # An inconsistent comparator may give falling ranks. Keep the result a permutation anyway.
    rank = np.maximum.accumulate(rank + starts, axis=1) - starts
    from_left, merged = np.zeros(order.shape, bool), np.empty(order.shape, np.intp)
    np.put_along_axis(from_left, places + rank, True, 1)
    merged[from_left], merged[~from_left] = left.ravel(), order[:, ~is_left].ravel()
    return merged


@evaluates(ext.Scan)
def scan(frame: Frame, op: ext.Scan, *operands: Container) -> list[Container]:
    direction, combine = -1 if op.reverse else 1, _on_arrays(frame, op.body)
    totals = [
        np.array(x[..., ::direction]) for x in _lines(operands[: len(op.inputs)], op.dimension)
    ]
    distance = 1
    while distance < totals[0].shape[-1]:
        combined = combine(
            *(x[..., :-distance] for x in totals), *(x[..., distance:] for x in totals)
        )
        totals = [
            np.concatenate([x[..., :distance], new], -1)
            for x, new in zip(totals, combined, strict=True)
        ]
        distance *= 2
    return _fill(
        operands[len(totals) :],
        [np.moveaxis(x[..., ::direction], -1, op.dimension) for x in totals],
    )


@evaluates(ext.Scatter)
def scatter(
    frame: Frame, op: ext.Scatter, indices: Container, *operands: Container
) -> list[Container]:
    updates, outputs = operands[: len(op.outputs)], operands[len(op.outputs) :]
    shape, batch = outputs[0].shape, indices.shape[:-1]
    window = updates[0].shape[len(batch) :]
    fit = all(x.shape == batch + window for x in updates) and all(x.shape == shape for x in outputs)
    require_defined(
        fit and indices.shape[-1] == len(op.dimension_map), "has operands whose shapes do not match"
    )
    starts = np.zeros((*batch, len(shape)), np.int64)
    starts[..., list(op.dimension_map)] = signed(indices.read(), op.indices.type)
    is_inside = np.all((starts >= 0) & (starts <= np.subtract(shape, window)), axis=-1)
    if is_inside.size == 1 and is_inside.all():  # one window is a slice
        box = (*map(slice, starts.flat, starts.ravel() + window), ...)
        olds, news = [x.read_at(box) for x in outputs], [x.read().reshape(window) for x in updates]
        results = _on_arrays(frame, op.body)(*olds, *news)
        return [x.written(box, np.array(y)) for x, y in zip(outputs, results, strict=True)]
    strides = np.array([np.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)
    within = np.tensordot(strides, np.indices(window), 1).ravel()
    targets = (np.reshape(starts[is_inside] @ strides, (-1, 1)) + within).ravel()
    if not targets.size:
        return list(outputs)
    touched, slots = _distinct(targets, math.prod(shape))
    places = np.unravel_index(touched, shape) if shape else ...
    totals = [np.array(x.read_at(places)).ravel() for x in outputs]
    _combine_in_order(frame, op.body, totals, slots, [x.read()[is_inside].ravel() for x in updates])
    return [
        x.written(places, total if shape else total[0])
        for x, total in zip(outputs, totals, strict=True)
    ]


def _distinct(targets: Array, size: int) -> tuple[Array, Array]:
    """The distinct targets, and the index of each target among them.

    If the targets are dense, a mask finds them without a sort.
    """
    if size > 8 * targets.size:
        return np.unique(targets, return_inverse=True)
    is_touched = np.zeros(size, bool)
    is_touched[targets] = True
    return np.flatnonzero(is_touched), (np.cumsum(is_touched) - 1)[targets]


def _combine_in_order(
    frame: Frame, body: Region, totals: list[Array], slots: Array, updates: list[Array]
) -> None:
    only = body.first
    ufunc = chaining_ufunc_of(only)
    if only and ufunc and only.results == body.yielded and set(only.operands) == set(body.args):
        ufunc.at(totals[0], slots, updates[0])
        return
    # Round n applies the n-th update of every element that has so many.
    by_slot, counts = np.argsort(slots, kind="stable"), np.bincount(slots)
    firsts = np.cumsum(counts) - counts
    waiting = np.arange(len(counts))
    combine = _on_arrays(frame, body)
    for turn in range(counts.max()):
        waiting = waiting[counts[waiting] > turn]
        chosen = by_slot[firsts[waiting] + turn]
        results = combine(*(x[waiting] for x in totals), *(x[chosen] for x in updates))
        for total, result in zip(totals, results, strict=True):
            total[waiting] = result


@evaluates(ext.Fft, ext.LibraryCall, *Factorization.__subclasses__())
def call_library(frame: Frame, op: Any, *operands: Container) -> list[Container]:
    inputs = [
        from_held(x.read(), value.type.element)
        for x, value in zip(operands, op.inputs, strict=False)
    ]
    outputs = operands[len(inputs) :]
    arrays = [
        np.zeros(x.shape, dtype_of(element))
        for x, element in zip(outputs, op.elements, strict=True)
    ]
    bind(op.routine, op.option_texts, op.location, frame.routines)(inputs, arrays)
    return _fill(outputs, list(map(to_held, arrays, op.elements)))
