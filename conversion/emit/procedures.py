"""Code that assigns to variables and to elements of arrays, as a textbook's algorithms do.

A `Procedure` finds what each loop and branch changes, and carries just that through it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from conversion.dialects import scf
from conversion.emit.builder import Builder
from conversion.emit.scalar import Dim, Operand, Scalar
from conversion.ir import Region, Value
from typeconv import INDEX, Type


class Cell:
    """The latest SSA value of a variable or an array. For a memref it never changes."""

    def __init__(self, b: Builder, value: Value) -> None:
        self.b, self.value = b, value


class Variable(Cell):
    def get(self) -> Scalar:
        return self.b.scalar(self.value)

    def set(self, new: Operand) -> None:
        self.value = self.b.constant(new, self.value.type).value

    def add(self, term: Operand) -> None:
        self.set(self.get() + term)


class _Block:
    """A region that has been built, and the cells that it changes."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.cells: list[Cell] = []
        self.at_start: list[Value] = []  # stand-ins, which the region reads
        self.at_end: list[Value] = []

    @property
    def before(self) -> list[Value]:
        return [cell.value for cell in self.cells]

    @property
    def types(self) -> list[Type]:
        return [value.type for value in self.at_end]

    def assign(self, values: Sequence[Value]) -> None:
        for cell, value in zip(self.cells, values, strict=True):
            cell.value = value


class Procedure:
    """Builds loops and branches over mutable cells.

    A cell lives until the end of the block that made it.
    """

    def __init__(self, b: Builder) -> None:
        self.b = b
        self._cells: list[Cell] = []

    def variable(self, initial: Operand, type: Type = INDEX) -> Variable:
        """Declares a variable. `type` applies only if `initial` is a Python number."""
        self._cells.append(variable := Variable(self.b, self.b.constant(initial, type).value))
        return variable

    def array(self, value: Value) -> Cell:
        """Declares an array.

        Declare arrays before variables, since bufferization wants a loop's tensors to come first.
        """
        self._cells.append(cell := Cell(self.b, value))
        return cell

    @contextmanager
    def loop(self, start: Dim, stop: Dim) -> Iterator[Scalar]:
        with self._block(Region([INDEX])) as body:
            yield self.b.scalar(body.region.args[0])
        body.region.args += body.at_start
        operands = [*map(self.b.index, (start, stop, 1)), *body.before]
        body.assign(self.b.create(scf.For, operands, body.types, regions=[body.region]).results)

    @contextmanager
    def loop_down(self, start: Dim, stop: Dim) -> Iterator[Scalar]:
        """Like `loop`, but from `stop - 1` down to `start`."""
        with self.loop(start, stop) as step:
            yield (start + stop - 1) - step

    @contextmanager
    def as_long_as(self, condition: Callable[[], Scalar]) -> Iterator[None]:
        with self._block(Region()) as body:
            yield
        body.region.args += body.at_start
        initials, test = body.before, Region(body.types)
        body.assign(test.args)
        with self.b.inside(test):
            self.b.create(scf.Condition, [condition().value, *test.args])
        loop = self.b.create(scf.While, initials, body.types, regions=[test, body.region])
        body.assign(loop.results)

    @contextmanager
    def when(self, condition: Scalar) -> Iterator[None]:
        with self._block(Region()) as then:
            yield
        for stand_in, value in zip(then.at_start, then.before, strict=True):
            stand_in.replace_with(value)
        otherwise = Region()
        with self.b.inside(otherwise):
            self.b.create(scf.Yield, then.before)
        regions = [then.region, otherwise]
        then.assign(self.b.create(scf.If, [condition.value], then.types, regions=regions).results)

    @contextmanager
    def _block(self, region: Region) -> Iterator[_Block]:
        block, outer = _Block(region), list(self._cells)
        entries = [(cell, cell.value, Value(cell.value.type)) for cell in outer]
        for cell, _, stand_in in entries:
            cell.value = stand_in
        with self.b.inside(region):
            yield block
            for cell, _, stand_in in entries:
                if cell.value is not stand_in:
                    block.cells.append(cell)
                    block.at_start.append(stand_in)
                    block.at_end.append(cell.value)
            self.b.create(scf.Yield, block.at_end)
        for cell, before, stand_in in entries:
            if cell not in block.cells:
                stand_in.replace_with(before)
            cell.value = before
        self._cells = outer
