"""The builder's first layer: where ops go, folding as they are made, and constants."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from conversion.dialects import arith
from conversion.ir import DenseElements, Location, Operation, Region, ScalarAttr, Value
from typeconv import Type

Op = TypeVar("Op", bound=Operation)


class BaseBuilder:
    """Inserts ops at one place, and gives each the location of the op that is being rewritten."""

    def __init__(self, region: Region | None = None) -> None:
        self.region = region or Region()
        self.before: Operation | None = None
        self.location: Location | None = None
        self._scope: Region | None = None

    @classmethod
    def ahead_of(cls, op: Operation) -> Self:
        builder = cls()
        builder.move_before(op)
        return builder

    def move_before(self, op: Operation) -> None:
        assert op.parent is not None
        if op.parent is not self.region:
            self.region, self._scope = op.parent, None
        self.before, self.location = op, op.location

    @contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        """Builds at the end of a region that no op holds yet."""
        outer = self.region, self.before, self.location, self.scope
        region.enclosing = None if region.scalar else self.region
        self.region, self.before, self._scope = region, None, None
        try:
            yield
        finally:
            self.region, self.before, self.location, self._scope = outer
            region.enclosing = None

    @property
    def scope(self) -> Region:
        """The enclosing function body or scalar region, at whose top constants go."""
        if self._scope is None:
            region = self.region
            while not (region.scalar or (region.parent and region.parent.isolated)):
                outer = region.parent.parent if region.parent else region.enclosing
                if outer is None:
                    break
                region = outer
            self._scope = region
        return self._scope

    def insert(self, op: Op) -> Op:
        self.region.insert(op, self.before)
        return op

    def create(
        self,
        kind: type[Op],
        operands: Iterable[Value] = (),
        types: Iterable[Type] = (),
        attributes: Mapping[str, Any] | None = None,
        regions: Sequence[Region] = (),
    ) -> Op:
        op = kind(operands, types, attributes, regions, self.location)
        self.region.insert(op, self.before)
        return op

    def emit(
        self,
        kind: type[Operation],
        operands: Iterable[Value],
        type: Type,
        attributes: Mapping[str, Any] | None = None,
    ) -> Value:
        """Builds an op and gives its result or, if the op folds, the folded value."""
        op = kind(operands, (type,), attributes, (), self.location)
        folded = op.fold()
        if folded is None:
            return self.insert(op).result
        op.erase()
        return folded if isinstance(folded, Value) else self.materialize(folded)

    def clone(self, op: Operation, mapping: dict[Value, Value]) -> None:
        """Copies an op here, folding it if possible, and adds its results to `mapping`."""
        if isinstance(op, arith.Constant):
            mapping[op.result] = self.materialize(op.value)
        elif op.stored_regions or len(op.results) != 1:
            self.insert(op.clone(mapping, self.location))
        else:
            operands = [mapping.get(value, value) for value in op.operands]
            mapping[op.result] = self.emit(type(op), operands, op.result.type, op.attributes)

    def materialize(self, value: ScalarAttr | DenseElements) -> Value:
        return self.pooled(value, arith.Constant, value.type, {"value": value})

    def pooled(
        self,
        key: Hashable,
        kind: type[Operation],
        type: Type,
        attributes: Mapping[str, Any] | None = None,
    ) -> Value:
        """The result of an op without operands, which is built once, at the top of the scope."""
        scope = self.scope
        op = scope.pool.get(key)
        if op is None or op.parent is not scope:
            op = scope.pool[key] = kind((), (type,), attributes, (), self.location)
            scope.insert(op, scope.first)
        return op.results[0]
