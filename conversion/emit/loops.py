"""The builder's layer for loops and branches.

A loop carries a flat list of Values, Scalars and Dims; its body gets and returns them in order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from conversion.dialects import scf
from conversion.emit.scalar import Dim, Scalar
from conversion.emit.structured import StructuredBuilder
from conversion.emit.tensors import is_buffer
from conversion.ir import Region, Value
from conversion.ir.fields import SEGMENTS
from typeconv import INDEX

Carried = Value | Scalar | int
Step = Callable[..., Sequence[Carried] | None]


class LoopBuilder(StructuredBuilder):
    def for_range(
        self, start: Dim, stop: Dim, body: Step, carried: Sequence[Carried] = (), step: Dim = 1
    ) -> list[Any]:
        """Builds an `scf.for`. `body(counter, *carried)` gives the next carried values."""
        state = _State(self, carried)
        region = Region([INDEX, *state.types])
        with self.inside(region):
            counter, *arguments = region.args
            self.create(scf.Yield, state.pack(body(self.scalar(counter), *state.unpack(arguments))))
        operands = [*map(self.index, (start, stop, step)), *state.pack(carried)]
        return state.unpack(self.create(scf.For, operands, state.types, regions=[region]).results)

    def for_each(
        self, shape: Sequence[Dim], body: Step, carried: Sequence[Carried] = ()
    ) -> list[Any]:
        """A nest of loops. `body(indices, *carried)` gives the next carried values."""

        def nest(indices: list[Dim], *current: Carried) -> Sequence[Carried] | None:
            if len(indices) == len(shape):
                return body(indices, *current)
            size = shape[len(indices)]
            if isinstance(size, int) and size == 1:
                return nest([*indices, 0], *current)
            return self.for_range(0, size, lambda i, *rest: nest([*indices, i], *rest), current)

        return list(nest([], *carried) or ())

    def parallel(self, count: Dim, body: Callable[[Scalar], object]) -> None:
        """Runs `body` for each index below `count`, in any order and on any thread."""
        region = Region([INDEX])
        with self.inside(region):
            body(self.scalar(region.args[0]))
            self.create(scf.Reduce)
        bounds = map(self.index, (0, count, 1))
        self.create(scf.Parallel, bounds, attributes={SEGMENTS: (1, 1, 1, 0)}, regions=[region])

    def while_loop(
        self, condition: Callable[..., Scalar], body: Step, carried: Sequence[Carried]
    ) -> list[Any]:
        state = _State(self, carried)
        before, after = Region(state.types), Region(state.types)
        with self.inside(before):
            self.create(scf.Condition, [condition(*state.unpack(before.args)).value, *before.args])
        with self.inside(after):
            self.create(scf.Yield, state.pack(body(*state.unpack(after.args))))
        loop = self.create(scf.While, state.pack(carried), state.types, regions=[before, after])
        return state.unpack(loop.results)

    def if_else(
        self, condition: Scalar | bool, then: Step, otherwise: Step | None = None
    ) -> list[Any]:
        """Builds an `scf.if` from two functions without arguments, and gives its results.

        If the condition is known, only the chosen branch is built.
        """
        known = condition.known if isinstance(condition, Scalar) else condition
        if known is not None or not isinstance(condition, Scalar):
            chosen = then if known else otherwise
            return list((chosen and chosen()) or ())
        regions = Region(), Region()
        with self.inside(regions[0]):
            first = then() or ()
            state = _State(self, first)
            self.create(scf.Yield, state.pack(first))
        if otherwise is not None:
            with self.inside(regions[1]):
                self.create(scf.Yield, state.pack(otherwise()))
        branch = self.create(scf.If, [condition.value], state.types, regions=regions)
        return state.unpack(branch.results)


class _State:
    """Converts the values that a loop or a branch carries to SSA values, and back.

    Memrefs are not passed: code written for tensors gives the same memref back as it gets.
    """

    def __init__(self, builder: LoopBuilder, models: Sequence[Carried]) -> None:
        self._builder = builder
        self._models = [builder.constant(x, INDEX) if isinstance(x, int) else x for x in models]
        # Tensors go first. A canonicalizer may drop scalars from one region of a while loop, and
        # bufferization needs each tensor at the same position in both.
        self._order = sorted(range(len(models)), key=lambda i: not isinstance(models[i], Value))
        self.types = [value.type for value in self.pack(self._models)]

    def pack(self, items: Sequence[Carried] | None) -> list[Value]:
        values = []
        pairs = list(zip(items or self._models, self._models, strict=True))
        for item, model in (pairs[i] for i in self._order):
            if isinstance(model, Scalar):
                assert not isinstance(item, Value)
                values.append(model.like(item).value)
            elif is_buffer(model):
                assert item is model, "a loop or branch cannot swap memrefs"
            else:
                assert isinstance(item, Value)
                values.append(self._builder.cast(item, model.type))
        return values

    def unpack(self, values: Sequence[Value]) -> list[Any]:
        remaining, items = iter(values), list(self._models)
        for i in self._order:
            if isinstance(model := items[i], Scalar):
                items[i] = self._builder.scalar(next(remaining), model.type)
            elif not is_buffer(model):
                items[i] = next(remaining)
        return items
