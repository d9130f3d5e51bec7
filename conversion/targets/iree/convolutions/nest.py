"""What each loop of a convolution is for, read from its maps."""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from conversion.dialects.linalg import Structured, index_ops
from conversion.ir import AffineExpr, AffineMap
from conversion.ir.affine import dim

_GUESSED_SIZE = 16
"""Stands for a dynamic size where costs are compared."""


class Window(NamedTuple):
    axis: int  # of the image
    position: int  # the loop over the windows
    tap: int  # the loop within one


def is_convolution(op: Structured) -> bool:
    """Whether it reduces over two inputs, of which one is read with strides or in windows."""
    if op.operand_counts != (2, 1) or not op.results or not op.reductions or 0 in op.loop_sizes:
        return False
    *inputs, output = op.maps
    [body] = op.stored_regions
    return (
        not all(x.is_projected_permutation for x in inputs)
        and output.is_projected_permutation
        and output.used_dims == set(range(output.dim_count)).difference(op.reductions)
        and all(x.uses for x in body.args)
        and not index_ops(body)
    )


class Nest:
    """The loops of a convolution, sorted by role.

    Loops of size 1 have none, and are 0 in `maps`.
    """

    def __init__(self, op: Structured) -> None:
        self.op, self.sizes = op, op.loop_sizes
        counters = [0 if size == 1 else dim(loop) for loop, size in enumerate(self.sizes)]
        self.maps = [AffineMap.of(len(counters), x.evaluate(counters)) for x in op.maps]
        self.image = max(0, 1, key=lambda i: _irregularity(op.maps[i]))
        self.kernel = 1 - self.image
        image, kernel = self.maps[self.image], self.maps[self.kernel]

        self.outputs = _loops_in(self.maps[2].results)
        self.groups = [x for x in self.outputs if x in image.used_dims & kernel.used_dims]
        self.filters = [x for x in self.outputs if x in kernel.used_dims - image.used_dims]
        self.places = [x for x in self.outputs if x not in self.groups + self.filters]
        # In the order in which the kernel is stored, so that it needs no copy.
        loops = _loops_in([*kernel.results, *self.maps[self.image].results])
        self.summed = [x for x in loops if x in op.reductions]
        self.summed += [x for x in op.reductions if x not in loops and self.sizes[x] != 1]

        found = (self._window(axis, place) for axis, place in enumerate(image.results))
        self.windows = [window for window in found if window]
        self.batch = [x for x in self.places if x in image.dims]
        self.channels = [x for x in self.summed if x in image.dims and x in kernel.used_dims]

    def _window(self, axis: int, place: AffineExpr) -> Window | None:
        loops = sorted(_loops_in([place]), key=lambda loop: loop in self.summed)
        if len(loops) != 2 or loops[0] not in self.places or loops[1] not in self.summed:
            return None
        slides = place.is_linear and not place.constant and min(map(place.coefficient, loops)) > 0
        return Window(axis, *loops) if slides else None

    def size(self, loops: Iterable[int]) -> int:
        return prod(self.sizes[x] if self.sizes[x] >= 0 else _GUESSED_SIZE for x in loops)

    @property
    def gathered_size(self) -> int:
        return self.size(self.groups + self.places + self.summed)

    @property
    def is_depthwise(self) -> bool:
        roles = len(self.groups), len(self.filters), len(self.channels)
        return roles == (1, 0, 0) and len(self.windows) in (1, 2) and self._is_regular

    @property
    def is_plain_2d(self) -> bool:
        roles = len(self.groups), len(self.filters), len(self.windows)
        return roles == (0, 1, 2) and len(self.channels) <= 1 and self._is_regular

    @property
    def _is_regular(self) -> bool:
        """Whether each axis of the image, and each loop, has exactly one role."""
        image = self.op.operands[self.image].type
        plain = self.batch + self.groups + self.channels
        loops = [*plain, *self.filters, *(x for w in self.windows for x in (w.position, w.tap))]
        axes = [
            self.maps[self.image].dims.index(x) for x in plain if x in self.maps[self.image].dims
        ]
        axes += (window.axis for window in self.windows)
        return (
            sorted(loops) == sorted(self.outputs + self.summed)
            and len(axes) == len(plain) + len(self.windows)
            and all(size == 1 for axis, size in enumerate(image.shape) if axis not in axes)
        )


def _loops_in(places: Iterable[AffineExpr]) -> list[int]:
    return list(dict.fromkeys(x.position for place in places for x in place.variables()))


def _irregularity(places: AffineMap) -> tuple[int, int]:
    """A score that is higher for the image's map than for the kernel's.

    A kernel may be read backwards, but only an image is read in windows.
    """
    windows = sum(len(_loops_in([place])) > 1 for place in places.results)
    return windows, places.dims.count(None)
