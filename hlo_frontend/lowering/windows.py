"""Reductions over sliding windows, running totals, and the gradient of pooling."""

from collections.abc import Sequence
from functools import reduce
from math import inf
from operator import and_

from conversion.dialects import linalg_ext as ext
from conversion.emit import Builder, Dim, Scalar, equal, where
from conversion.emit.tensors import product
from conversion.ir import AffineExpr, AffineMap, Region, Value
from conversion.ir.affine import dim
from conversion.rewrite.conversion import Rewriter
from hlo_frontend.dialect.base import FLOAT, INTEGER, UNSIGNED, kind_of
from hlo_frontend.dialect.elementwise import Add, Maximum, Minimum, Multiply
from hlo_frontend.dialect.reduction import applied_op
from hlo_frontend.dialect.windows import ReduceWindow, SelectAndScatter, Window
from hlo_frontend.lowering.base import apply_region, converted_to, lowerings, requantized, stored
from hlo_frontend.lowering.naming import named_pool, pool_layout
from hlo_frontend.lowering.reduction import reduce_by_region, widened_reducer
from hlo_frontend.lowering.scalar.conversion import convert
from hlo_frontend.lowering.sizes import is_same_size
from typeconv import I1, I32, I64, INDEX, ComplexType, IntegerType, Type

_COMBINERS: dict[object, str] = {Add: "sum", Maximum: "max", Minimum: "min"}


def padded_for(b: Builder, source: Value, filler: Scalar, windows: Sequence[Window]) -> Value:
    low, high = [x.low for x in windows], [x.high for x in windows]
    interior = [x.base_dilation - 1 for x in windows]
    if all(amount == 0 for amount in low + high + interior):
        return source
    return b.pad(source, filler, low, high, interior)


def window_place(window: Window, position: AffineExpr, within: AffineExpr | int) -> AffineExpr:
    assert isinstance(window.stride, int) and isinstance(window.dilation, int)
    return position * window.stride + within * window.dilation


class _Nest:
    """The loops of a windowed op: over the windows, then within one.

    An axis on which the window has size 1 has no inner loop.
    """

    def __init__(self, b: Builder, source: Value, windows: Sequence[Window]) -> None:
        self.b, self.windows, rank = b, windows, len(windows)
        self.counts = list(map(Window.count, windows, b.shape(source)))
        wide = [axis for axis, window in enumerate(windows) if window.size != 1]
        self.sizes = [windows[axis].size for axis in wide]
        self.inner = {axis: rank + i for i, axis in enumerate(wide)}
        self.loops = rank + len(wide)
        self.result_map = AffineMap.projection(self.loops, range(rank))
        self.has_fixed_steps = all(
            isinstance(x.stride, int) and isinstance(x.dilation, int) for x in windows
        )

    def places(self) -> list[Scalar]:
        """Within the body: the indices into the padded operand."""
        b, inner = self.b, self.inner
        return [
            b.loop_index(axis) * x.stride
            + (b.loop_index(inner[axis]) * x.dilation if axis in inner else 0)
            for axis, x in enumerate(self.windows)
        ]

    def operands(self, padded: Sequence[Value]) -> tuple[list[Value], list[AffineMap]]:
        """What a generic reads, with its maps. A last input only gives the inner loops' sizes."""
        b, inner = self.b, self.inner
        if self.has_fixed_steps:
            places = [
                window_place(window, dim(axis), dim(inner[axis]) if axis in inner else 0)
                for axis, window in enumerate(self.windows)
            ]
            maps = [AffineMap.of(self.loops, places)] * len(padded)
            maps.append(AffineMap.projection(self.loops, inner.values()))
            return [*padded, b.empty(self.sizes, padded[0].type.element)], maps
        # No affine map has a factor that is known only at run time.
        return list(map(self._unrolled, padded)), [AffineMap.identity(self.loops)] * len(padded)

    def _unrolled(self, padded: Value) -> Value:
        b, shape = self.b, self.counts + self.sizes
        return b.tabulate(shape, padded.type.element, lambda *_: b.extract(padded, self.places()))


@lowerings.rule(ReduceWindow)
def reduce_window(op: ReduceWindow, new: ReduceWindow, b: Rewriter) -> list[Value]:
    inputs, initials, elements = requantized(b, op.operands, new.operands, op.body)
    return reduce_windows(b, op.body, elements, inputs, initials, op.windows)


def reduce_windows(
    b: Rewriter,
    reducer: Region,
    elements: Sequence[Type],
    inputs: Sequence[Value],
    initials: Sequence[Value],
    windows: Sequence[Window],
) -> list[Value]:
    def directly() -> list[Value]:
        nest = _Nest(b, inputs[0], windows)
        if 0 in nest.counts:
            return [b.empty(nest.counts, stored(x.type.element)) for x in reducer.yielded]
        pairs = zip(inputs, map(b.extract, initials), strict=True)
        padded = [padded_for(b, x, filler, windows) for x, filler in pairs]
        if pooled := _pooled(b, reducer, elements[0], padded[0], initials[0], nest):
            return [pooled]
        operands, maps = nest.operands(padded)
        maps.append(nest.result_map)
        return reduce_by_region(b, reducer, elements, operands, initials, maps, nest.counts)

    running = _running_total(windows, b.shape(inputs[0]))
    if running is None:
        return directly()
    axis, reverse, holds = running
    return b.if_else(
        holds,
        lambda: _scan(b, reducer, elements, inputs, initials, axis, reverse=reverse),
        directly,
    )


def _pooled(
    b: Builder, reducer: Region, element: Type, image: Value, initial: Value, nest: _Nest
) -> Value | None:
    """The reduction as a named op, if there is one."""
    combiner = _COMBINERS.get(applied_op(reducer))
    if not combiner or reducer.args[0].type.element is not element or not nest.has_fixed_steps:
        return None
    if kind_of(element) not in INTEGER | FLOAT or (
        kind_of(element) is FLOAT and element.width < 16
    ):
        return None
    if combiner != "sum" and kind_of(element) is UNSIGNED:
        combiner += "_unsigned"
    windows = [(x.size, x.stride, x.dilation) for x in nest.windows]
    layout = pool_layout(combiner, [size != 1 or stride != 1 for size, stride, _ in windows])
    if layout is None:
        return None
    total = widened_reducer(reducer).args[0].type.element
    start = convert(b.extract(initial, (), element), total)
    return converted_to(
        b, named_pool(b, layout, image, windows, nest.counts, start), total, element
    )


def _running_total(
    windows: Sequence[Window], shape: Sequence[Dim]
) -> tuple[int, bool, Scalar | bool] | None:
    """Recognizes windows that make a cumulative reduction.

    It gives the axis, whether it is reversed, and the condition that the window is as long as the
    axis.
    """
    moving = [axis for axis, window in enumerate(windows) if window != Window(1)]
    if len(moving) != 1:
        return None
    [axis] = moving
    size, stride, low, high, *dilations = windows[axis]
    if [stride, *dilations] != [1, 1, 1] or 0 not in (low, high):
        return None
    is_small_pooling = isinstance(size, int) and not isinstance(shape[axis], int)
    if is_small_pooling or not is_same_size(low + high + 1, size):
        return None
    return axis, low == 0, is_same_size(size, shape[axis]) or equal(size, shape[axis])


def _scan(
    b: Rewriter,
    reducer: Region,
    elements: Sequence[Type],
    inputs: Sequence[Value],
    initials: Sequence[Value],
    axis: int,
    *,
    reverse: bool,
) -> list[Value]:
    wide, count = widened_reducer(reducer), len(inputs)
    totals = [stored(value.type.element) for value in wide.yielded]
    starts = [b.extract(x, (), element) for x, element in zip(initials, elements, strict=True)]
    inputs = [converted_to(b, *triple) for triple in zip(inputs, elements, totals, strict=True)]

    def blanks(like: Value) -> list[Value]:
        return [b.empty(b.shape(like), total) for total in totals]

    def scanned(lines: Sequence[Value], axis: int, reverse: bool) -> list[Value]:
        body = b.scalar_region(totals * 2, lambda *xs: apply_region(b, wide, xs), ext.Yield)
        attributes = {"dimension": axis, **({"reverse": True} if reverse else {})}
        return b.structured(ext.Scan, lines, blanks(lines[0]), attributes, [body]).results

    results = scanned(inputs, axis, reverse)
    if not _is_neutral(reducer, starts[0]):  # it counts once, and once more for each padded element
        length, rank = b.dim(inputs[0], axis), inputs[0].type.rank
        starts = list(map(convert, starts, totals))
        padding = scanned([b.full([length], x) for x in starts], 0, not reverse)
        maps = [AffineMap.projection(rank, [axis])] * count + [AffineMap.identity(rank)] * 2 * count

        def with_padding(*xs: Scalar) -> Sequence[Scalar]:
            return apply_region(b, wide, [*map(_unspoiled, starts, xs), *xs[count:-count]])

        results = b.generic([*padding, *results], blanks(inputs[0]), maps, with_padding)
    return [
        converted_to(b, result, total, stored(declared.type.element))
        for result, total, declared in zip(results, totals, reducer.yielded, strict=True)
    ]


def _unspoiled(start: Scalar, repeated: Scalar) -> Scalar:
    """`repeated`, or `start` where that is a complex -inf.

    JAX takes that as neutral for `logaddexp`, but two of them combine into NaN.
    """
    if not isinstance(start.type, ComplexType):
        return repeated
    return where(start.real <= -inf, start, repeated)


def _is_neutral(reducer: Region, start: Scalar) -> bool:
    type = reducer.args[0].type.element
    low, high = (type.min, type.max) if isinstance(type, IntegerType) else (-inf, inf)
    neutral: dict[object, float] = {Add: 0, Multiply: 1, Maximum: low, Minimum: high}
    kind = applied_op(reducer)
    return type is start.type and kind in neutral and start.known == neutral[kind]


@lowerings.rule(SelectAndScatter)
def select_and_scatter(op: SelectAndScatter, new: SelectAndScatter, b: Rewriter) -> Value:
    """A scatter into the flattened result, at the place that each window selects."""
    shape = b.shape(new.source)
    old, promoted = op.source.type.element, op.result.type.element
    element = stored(promoted)
    start = b.extract(converted_to(b, new.initial, old, promoted), (), element)
    if 0 in shape or 0 in new.updates.type.shape:
        return b.full(shape, start)
    column = [product(b.shape(new.updates)), 1]
    updates = converted_to(b, new.updates, old, promoted)
    inputs = [b.reshape(x, column) for x in (_selected_places(op, new, b), updates)]
    body = b.scalar_region([element] * 2, lambda *xs: apply_region(b, op.scatter, xs), ext.Yield)
    flat = b.full([product(shape)], start)
    scatter = b.structured(ext.Scatter, inputs, [flat], {"dimension_map": (0,)}, [body])
    return b.reshape(scatter.result, shape)


def _selected_places(op: SelectAndScatter, new: SelectAndScatter, b: Rewriter) -> Value:
    """Row-major positions in the source. Padding is never selected; a window of it gives -1."""
    source, windows = new.source, op.windows
    shape, element = b.shape(source), source.type.element
    counter = I32 if 0 <= source.type.size <= I32.max else I64
    nest, zero = _Nest(b, source, windows), b.constant(0, element)
    inputs, maps = nest.operands([padded_for(b, source, zero, windows)])

    def choose(candidate: Scalar, _: Scalar, best: Scalar, chosen: Scalar) -> list[Scalar]:
        position, conditions = b.constant(0, INDEX), []
        for place, window, size in zip(nest.places(), windows, shape, strict=True):
            position = position * size + (place - window.low)
            conditions += [place >= window.low] if window.low != 0 else []
            conditions += [place < size + window.low] if window.high != 0 else []
        [keeps] = apply_region(b, op.select, [best, candidate])
        takes = reduce(and_, conditions, (chosen < 0) | ~keeps.viewed_as(I1))
        return [where(takes, candidate, best), where(takes, position.to(counter), chosen)]

    counts = b.shape(new.updates)
    outputs = [b.full(counts, zero), b.full(counts, -1, counter)]
    maps += [nest.result_map] * 2
    return b.generic(inputs, outputs, maps, choose, nest.inner.values())[1]
