"""Vectors and matrices in a procedure's arrays. A view copies nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs

from conversion.emit import Dim, Scalar
from conversion.emit.complex_numbers import conjugate
from conversion.emit.procedures import Cell, Procedure
from conversion.emit.scalar import Operand
from conversion.ir import Value
from typeconv import Type


@attrs.frozen
class View:
    cell: Cell
    shape: tuple[Dim, ...]
    place: Callable[..., Sequence[Dim]]  # from the view's indices to the array's
    is_conjugated: bool = False

    @staticmethod
    def of(p: Procedure, array: Value) -> View:
        return View(p.array(array), tuple(p.b.shape(array)), lambda *at: at)

    def __getitem__(self, at: Dim | tuple[Dim, ...]) -> Scalar:
        return self._as_seen(self.cell.b.extract(self.cell.value, self._place(at)))

    def __setitem__(self, at: Dim | tuple[Dim, ...], new: Operand) -> None:
        b = self.cell.b
        element = self._as_seen(b.constant(new, self.element).to(self.element))
        self.cell.value = b.store(element, self.cell.value, self._place(at))

    def _place(self, at: Dim | tuple[Dim, ...]) -> Sequence[Dim]:
        return self.place(*at) if isinstance(at, tuple) else self.place(at)

    def _as_seen(self, x: Scalar) -> Scalar:
        return conjugate(x) if self.is_conjugated else x

    def _viewed(self, shape: tuple[Dim, ...], place: Callable[..., Sequence[Dim]]) -> View:
        return View(self.cell, shape, lambda *at: self.place(*place(*at)), self.is_conjugated)

    @property
    def element(self) -> Type:
        return self.cell.value.type.element

    @property
    def length(self) -> Dim:
        return self.shape[0]

    def row(self, i: Dim) -> View:
        return self._viewed(self.shape[1:], lambda *rest: (i, *rest))

    def column(self, j: Dim) -> View:
        return self._viewed(self.shape[:1], lambda i: (i, j))

    def after(self, *skipped: Dim) -> View:
        """The view without its first `skipped` rows and columns."""
        shape = tuple(size - skip for size, skip in zip(self.shape, skipped, strict=True))
        return self._viewed(shape, lambda *at: [i + j for i, j in zip(at, skipped, strict=True)])

    def cut(self, *shape: Dim) -> View:
        return attrs.evolve(self, shape=shape)

    def flipped(self, *axes: int) -> View:
        def place(*at: Dim) -> list[Dim]:
            return [self.shape[axis] - 1 - i if axis in axes else i for axis, i in enumerate(at)]

        return self._viewed(self.shape, place)

    @property
    def transposed(self) -> View:
        return self._viewed(self.shape[::-1], lambda i, j: (j, i))

    @property
    def conjugated(self) -> View:
        return attrs.evolve(self, is_conjugated=not self.is_conjugated)

    @property
    def adjoint(self) -> View:
        return self.transposed.conjugated


def each(p: Procedure, shape: Sequence[Dim], visit: Callable[..., object]) -> None:
    """Builds a loop nest over `shape`, whose body calls `visit` with the indices."""
    if not shape:
        visit()
        return
    with p.loop(0, shape[0]) as i:
        each(p, shape[1:], lambda *rest: visit(i, *rest))


def fill(p: Procedure, view: View, element: Callable[..., Operand]) -> None:
    each(p, view.shape, lambda *at: view.__setitem__(at, element(*at)))


def copy(p: Procedure, source: View, target: View) -> None:
    fill(p, target, lambda *at: source[at])


def update(p: Procedure, view: View, change: Callable[[Scalar], Operand]) -> None:
    fill(p, view, lambda *at: change(view[at]))


def swap(p: Procedure, first: View, second: View) -> None:
    with p.loop(0, first.length) as i:
        first[i], second[i] = second[i], first[i]
