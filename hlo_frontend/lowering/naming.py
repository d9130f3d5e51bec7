"""Finds linalg's named op for a sum of products or a pool.

Operands are reshaped to fit it. Only a convolution's kernel is ever transposed.
"""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

from conversion.dialects.linalg_named import CONTRACTIONS, BatchMatmul, Contract, Matmul, Named
from conversion.dialects.linalg_sliding import CONVOLUTIONS, POOLS, SPATIAL, Sliding
from conversion.emit import Builder, Dim, Scalar
from conversion.emit.tensors import product
from conversion.ir import AffineMap, Value
from conversion.ir.affine import dim

_PLAIN = {kind.loops()[0]: kind for kind in CONTRACTIONS}

_PRODUCT_ROLES = {(0, 1, 2): "b", (0, 2): "m", (1, 2): "n", (0, 1): "k"}
_CONVOLUTION_ROLES = {(0, 1, 2): "g", (0, 2): "n", (1, 2): "f", (0, 1): "c"}
"""A loop's role, by the operands that it indexes."""


class Axes:
    """A shape, with a letter for each axis's role. Adjacent axes with one letter can merge."""

    def __init__(self, letters: Sequence[str], shape: Sequence[Dim]) -> None:
        self.letters, self.shape = "".join(letters), shape
        self._long = [axis for axis, size in enumerate(shape) if size != 1]
        self.order = "".join(x for x, _ in groupby(self.letters[axis] for axis in self._long))

    def fits(self, wanted: str) -> bool:
        """Whether a reshape gives these axes."""
        return self.order == "".join(letter for letter in wanted if letter in self.order)

    def sizes(self, wanted: str) -> list[Dim]:
        pairs = list(zip(self.letters, self.shape, strict=True))
        return [product(size for x, size in pairs if x == letter) for letter in wanted]

    def _groups(self) -> list[range]:
        starts = [next(run) for _, run in groupby(self._long, self.letters.__getitem__)]
        return [range(*ends) for ends in pairwise([0, *starts[1:], len(self.shape)])]

    def _added(self, wanted: str) -> list[int]:
        return [axis for axis, letter in enumerate(wanted) if letter not in self.order]

    def merged(self, b: Builder, value: Value, wanted: str) -> Value:
        """Reshapes a tensor of this shape to the `wanted` axes, transposing it if need be."""
        if wanted == self.letters:
            return value
        if not self.fits(wanted):
            order = sorted(range(len(self.shape)), key=lambda i: wanted.find(self.letters[i]))
            moved = Axes([self.letters[i] for i in order], [self.shape[i] for i in order])
            return moved.merged(b, b.transpose(value, order), wanted)
        if all(isinstance(size, int) for size in self.shape):
            return b.reshape(value, self.sizes(wanted))
        return b.add_unit_axes(b.collapse(value, self._groups()), self._added(wanted))

    def restored(self, b: Builder, value: Value, given: str) -> Value:
        if given == self.letters:
            return value
        if all(isinstance(size, int) for size in self.shape):
            return b.reshape(value, self.shape)
        return b.expand(b.drop_unit_axes(value, self._added(given)), self._groups(), self.shape)


def _roles(maps: Sequence[AffineMap], names: dict[Any, str]) -> list[str]:
    loops = range(maps[0].dim_count)
    users = (tuple(i for i, x in enumerate(maps) if loop in x.used_dims) for loop in loops)
    return [names.get(operands, "?") for operands in users]


def _build(
    b: Builder,
    kind: type[Named],
    letters: Sequence[str],
    attributes: dict[str, Any],
    inputs: Sequence[Value],
    axes: Sequence[Axes],
    start: Scalar,
) -> Value:
    operands = [
        own.merged(b, x, wanted) for own, x, wanted in zip(axes, inputs, letters, strict=False)
    ]
    sums = b.named(kind, operands, b.full(axes[2].sizes(letters[2]), start), attributes)
    return axes[2].restored(b, sums, letters[2])


def named_product(
    b: Builder,
    inputs: Sequence[Value],
    maps: Sequence[AffineMap],
    shape: Sequence[Dim],
    zero: Scalar,
    *,
    unsigned: bool,
) -> Value | None:
    """The sum of products with these maps as a named op, if there is one.

    With `unsigned`, narrow inputs are widened as unsigned.
    """
    if not all(x.is_projected_permutation for x in maps):
        return None if unsigned else _convolution(b, inputs, maps, shape, zero)
    attributes: dict[str, Any] = {"cast": "cast_unsigned"} if unsigned else {}
    if not unsigned and (plain := _PLAIN.get(tuple(maps))):
        return b.named(plain, inputs, b.full(shape, zero))
    roles, shapes = _roles(maps, _PRODUCT_ROLES), [*map(b.shape, inputs), shape]
    if "?" in roles:
        return None
    loops = [[loop for loop in x.dims if loop is not None] for x in maps]
    axes = [Axes([roles[x] for x in own], sizes) for own, sizes in zip(loops, shapes, strict=True)]
    kind = BatchMatmul if "b" in roles else Matmul
    letters = [
        term if own.fits(term) or own is axes[2] else term[:-2] + term[:-3:-1]
        for own, term in zip(axes, kind.terms(), strict=True)
    ]
    if all(map(Axes.fits, axes, letters)) and _merge_alike(loops, shapes, roles):
        order = kind.order()
        own_maps = [AffineMap.projection(len(order), map(order.index, x)) for x in letters]
        attributes |= kind.attributes_for(own_maps)
        return _build(b, kind, letters, attributes, inputs, axes, zero)
    if "k" not in roles:  # `contract` must sum over something
        inputs, count = [b.add_unit_axes(x, [x.type.rank]) for x in inputs], len(roles)
        maps = [
            AffineMap(count + 1, x.results + (dim(count),) * (i < 2)) for i, x in enumerate(maps)
        ]
    return b.named(
        Contract, inputs, b.full(shape, zero), attributes | {"indexing_maps": tuple(maps)}
    )


def _merge_alike(
    loops: Sequence[Sequence[int]], shapes: Sequence[Sequence[Dim]], roles: Sequence[str]
) -> bool:
    """Whether all operands have the loops of each role in one order, and agree on which are 1."""
    orders: dict[str, list[int]] = {}
    for own, shape in zip(loops, shapes, strict=True):
        for role in {roles[loop] for loop in own}:
            order = [
                x for x, size in zip(own, shape, strict=True) if roles[x] == role and size != 1
            ]
            if orders.setdefault(role, order) != order:
                return False
    return True


def _convolution(
    b: Builder,
    inputs: Sequence[Value],
    maps: Sequence[AffineMap],
    shape: Sequence[Dim],
    zero: Scalar,
) -> Value | None:
    roles, steps = _roles(maps, _CONVOLUTION_ROLES), {}
    windows = [place for place in maps[0].results if place.dim is None]
    if len(windows) > len(SPATIAL):
        return None
    for place, letter in zip(windows, SPATIAL[-len(windows) :], strict=True):
        outer, inner = sorted(
            (x.position for x in place.variables()), key=lambda x: roles[x] == "c"
        )
        roles[outer], roles[inner] = letter, letter.upper()
        steps[letter] = place.coefficient(outer), place.coefficient(inner)
    axes = [
        Axes([max(roles[x.position] for x in place.variables()) for place in own.results], sizes)
        for own, sizes in zip(maps, [*map(b.shape, inputs), shape], strict=True)
    ]

    def serves(kind: type[Sliding]) -> bool:
        has_letters = all(set(x.order) <= set(kind.order) for x in axes) and "n" in kind.order
        is_alike = ("g" in kind.order) == ("g" in roles) and len(kind.spatial()) >= len(windows)
        return has_letters and is_alike and all(axes[i].fits(kind.axes[i]) for i in (0, 2))

    def misfit(kind: type[Sliding]) -> tuple[int, bool, bool]:
        written = [letter for letter in axes[2].letters if letter in kind.order]
        is_as_written = written == [letter for letter in kind.axes[2] if letter in written]
        return len(kind.order), not is_as_written, not axes[1].fits(kind.axes[1])

    kind = min(filter(serves, CONVOLUTIONS), key=misfit, default=None)
    if kind is None:
        return None
    strides, dilations = zip(*(steps.get(x, (1, 1)) for x in kind.spatial()), strict=True)
    return _build(
        b, kind, kind.axes, {"strides": strides, "dilations": dilations}, inputs, axes, zero
    )


def pool_layout(combiner: str, is_moving: Sequence[bool]) -> tuple[type[Sliding], str] | None:
    """The pool for windows that move along these axes, and its letter for each of them."""
    rank, moving = len(is_moving), [axis for axis, moves in enumerate(is_moving) if moves]
    if not moving:
        return None
    for (layout, name), kind in POOLS.items():
        if name == combiner and len(layout) == rank and all(layout[i] in SPATIAL for i in moving):
            return kind, layout
    spatial = SPATIAL[-(moving[-1] + 1 - moving[0]) :]
    letters = "n" * moving[0] + spatial + "c" * (rank - 1 - moving[-1])
    found = POOLS.get((f"n{spatial}c", combiner))
    return (found, letters) if found and len(letters) == rank else None


def named_pool(
    b: Builder,
    layout: tuple[type[Sliding], str],
    image: Value,
    windows: Sequence[tuple[Dim, Dim, Dim]],
    shape: Sequence[Dim],
    start: Scalar,
) -> Value:
    """Builds a pooling op. `windows` has a size, a stride and a dilation for each axis."""
    kind, letters = layout
    sizes, strides, dilations = zip(
        *(windows[letters.index(x)] for x in kind.spatial()), strict=True
    )
    inputs = [image, b.empty(sizes, image.type.element)]
    axes = [Axes(letters, b.shape(image)), Axes(kind.axes[1], sizes), Axes(letters, shape)]
    return _build(
        b, kind, kind.axes, {"strides": strides, "dilations": dilations}, inputs, axes, start
    )
