"""Windows of batches of matrices in memrefs, and the linalg ops that work on whole ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from conversion.algorithms.factorizations.products import part_length
from conversion.dialects.factorizations import Factorization
from conversion.dialects.linalg_named import Fill
from conversion.emit import Builder, Dim, Scalar, minimum
from conversion.emit.complex_numbers import conjugate
from conversion.emit.tensors import surely_divides
from conversion.ir import AffineMap, Value


class Window(NamedTuple):
    """A window of each matrix in a batch. `start` and `shape` leave out the batch axis."""

    memory: Value
    start: tuple[Dim, ...]
    shape: tuple[Dim, ...]

    def after(self, *skipped: Dim) -> Window:
        start = tuple(at + skip for at, skip in zip(self.start, skipped, strict=True))
        shape = tuple(size - skip for size, skip in zip(self.shape, skipped, strict=True))
        return Window(self.memory, start, shape)

    def cut(self, *shape: Dim) -> Window:
        return self._replace(shape=shape)

    def rows(self, count: Dim) -> Window:
        return self.cut(count, *self.shape[1:])

    def columns(self, count: Dim) -> Window:
        return self.cut(self.shape[0], count)


class Steps:
    """Builds ops on windows, and skips any op that has an empty window."""

    def __init__(self, b: Builder, model: Value, finish: Callable[[Factorization], None]) -> None:
        """`finish` gets each factorization that is built."""
        self.b, self._finish = b, finish
        self.batch, self.element = b.dim(model, 0), model.type.element
        self.scratch: list[Value] = []

    def whole(self, memory: Value) -> Window:
        return Window(memory, (0,) * (memory.type.rank - 1), tuple(self.b.shape(memory)[1:]))

    def room(self, rows: Dim, columns: Dim) -> Window:
        """Allocates a scratch window.

        Its rows are padded, so that they do not all map to the same cache sets.
        """
        self.scratch.append(self.b.allocate([self.batch, rows, columns + 16], self.element))
        return Window(self.scratch[-1], (0, 0), (rows, columns))

    def _view(self, window: Window) -> Value:
        return self.b.slice(window.memory, [0, *window.start], [self.batch, *window.shape])

    def in_blocks(
        self, total: Dim, most: int, visit: Callable[[Dim, Dim], None], *, backwards: bool = False
    ) -> None:
        """Calls `visit` with the start and the size of each block."""
        if isinstance(total, int) and total <= most:
            return visit(0, total)
        count = (total + most - 1) // most

        def block(number: Scalar) -> None:
            start = ((count - 1) - number if backwards else number) * most
            is_even = surely_divides(most, total)
            visit(start, most if is_even else minimum(total - start, most))

        self.b.for_range(0, count, block)
        return None

    def assign(self, equation: str, windows: Sequence[Window], new: Callable[..., Scalar]) -> None:
        """Builds a generic that writes the last window, with maps spelled as in `einsum`.

        `equation` leaves out the batch. `new` gets an element of each window, the last one
        included.
        """
        if not _is_empty(windows):
            self._generic(equation, list(map(self._view, windows)), new)

    def _generic(self, equation: str, views: Sequence[Value], new: Callable[..., Scalar]) -> None:
        subscripts = [f"b{x}" for x in equation.replace("->", ",").split(",") if x]
        letters = list(dict.fromkeys("".join(reversed(subscripts))))
        maps = [AffineMap.projection(len(letters), map(letters.index, x)) for x in subscripts]
        reductions = range(len(subscripts[-1]), len(letters))
        self.b.generic(views[:-1], views[-1:], maps, new, reductions)

    def copy(self, source: Window, target: Window, how: str = "") -> None:
        """Copies a window. `how` may be T for the transpose, or C for the adjoint."""
        change = conjugate if how == "C" else lambda x: x
        self.assign("ji->ij" if how else "ij->ij", [source, target], lambda x, _: change(x))

    def subtract_product(self, target: Window, x: Window, y: Window) -> None:
        self.assign("ik,kj->ij", [x, y, target], lambda x, y, rest: rest - x * y)

    def set_to_overlaps(self, target: Window, x: Window, y: Window, spare: Window) -> None:
        """Sets `target` to the adjoint of `x` times `y`, summed in parts that `spare` holds."""
        length, part = x.shape[0], spare.cut(*target.shape)
        most, zero = part_length(length), self.b.constant(0, self.element).value

        def add(start: Scalar) -> None:
            factors = (z.after(start, 0).rows(minimum(length - start, most)) for z in (x, y))
            views = list(map(self._view, (*factors, part)))
            self.b.named(Fill, [zero], views[-1])
            self._generic("ki,kj->ij", views, lambda x, y, sum: sum + conjugate(x) * y)
            self.assign("ij->ij", [part, target], lambda term, sum: sum + term)

        self.b.named(Fill, [zero], self._view(target))
        self.b.for_range(0, length, add, step=most)

    def factorize(
        self,
        kind: type[Factorization],
        inputs: Sequence[Window],
        outputs: Sequence[Window] = (),
        **flags: bool,
    ) -> None:
        """Builds a small factorization, whose first output overwrites its last input."""
        if not _is_empty(inputs):
            reads, others = list(map(self._view, inputs)), list(map(self._view, outputs))
            attributes = {key: True for key, is_set in flags.items() if is_set}
            self._finish(self.b.structured(kind, reads, [reads[-1], *others], attributes))


def _is_empty(windows: Sequence[Window]) -> bool:
    return any(isinstance(size, int) and size == 0 for x in windows for size in x.shape)
