"""Which memory each tensor of a region lives in, who may write it, and when it is freed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from conversion.dialects import linalg_named, memref, scf, tensor
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import Generic
from conversion.emit import Builder, Dim
from conversion.interfaces import shaped
from conversion.interfaces.traits import DestinationStyle
from conversion.ir import ConversionError, DenseElements, Operation, Region, Value
from conversion.rewrite.rules import RuleSet
from typeconv import MemRefType, TensorType, Type

buffer_rules = RuleSet()
"""A rule is `rule(op, scope)`. It builds the op on memrefs, and binds the op's results."""

_VIEWS = tensor.ExtractSlice, shaped.Reshape, tensor.Cast


class Buffer:
    """One allocation."""

    def __init__(self, memory: Value) -> None:
        self.memory = memory


class View(NamedTuple):
    memory: Value
    buffer: Buffer
    is_whole: bool = True  # all of the buffer, in row-major order


def buffer_type(type: Type) -> Type:
    return MemRefType(type.shape, type.element) if isinstance(type, TensorType) else type


def is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def overwrites(user: Operation, position: int) -> bool:
    """Whether an op would like to change this operand in place."""
    if isinstance(user, DestinationStyle):
        return position >= len(user.inputs)
    if isinstance(user, tensor.Insert | tensor.InsertSlice):
        return position == 1
    return isinstance(user, scf.For | scf.While)


def is_fill(value: Value) -> bool:
    op = value.producer
    return isinstance(op, linalg_named.Fill) and isinstance(op.outputs[0].producer, tensor.Empty)


def insertion_of(op: Operation) -> Operation | None:
    """The `insert_slice` that is this op's only user, if the op can write into its window."""
    if not isinstance(op, Generic) or len(op.results) != 1 or len(op.result.uses) != 1:
        return None
    [(user, position)] = op.result.uses
    is_inserted = (
        isinstance(user, tensor.InsertSlice) and position == 0 and user.parent is op.parent
    )
    return user if is_inserted and not op.reads_output(0) and not op.has_effects else None


class Constants:
    """The globals that hold a module's constant tensors."""

    def __init__(self, module: Module) -> None:
        self._module, taken = module, module.symbols()
        self._free_names = (name for i in count() if (name := f"constant_{i}") not in taken)
        self._names: dict[DenseElements, str] = {}

    def read(self, b: Builder, value: DenseElements) -> Value:
        type = buffer_type(value.type)
        if value not in self._names:
            self._names[value] = next(self._free_names)
            attributes = {"sym_name": self._names[value], "sym_visibility": "private"}
            contents = {"constant": True, "type": type, "initial_value": value}
            definition = memref.Global(attributes=attributes | contents, location=b.location)
            self._module.body.insert(definition, self._module.body.first)
        return b.create(memref.GetGlobal, (), [type], {"name": self._names[value]}).result


class Scope:
    """Rebuilds one region.

    It may write the buffers in `_needed_until`, once nothing needs what they hold, and it frees
    those that it owns. It only reads the others.
    """

    def __init__(self, source: Region, b: Builder, outer: Scope | Constants) -> None:
        self.source, self.b = source, b
        self.constants: Constants = outer.constants if isinstance(outer, Scope) else outer
        self.scalars: dict[Value, Value] = outer.scalars if isinstance(outer, Scope) else {}
        self._views: dict[Value, View] = outer._views if isinstance(outer, Scope) else {}
        self._now = -1
        self._times = {op: time for time, op in enumerate(source)}
        self._last_use: dict[Value, int] = {}
        views: list[Operation] = []
        for op in source:
            time, ops = self._times[insertion_of(op) or op], op.skim()
            for value in (x for inner in ops for x in inner.operands):
                self._last_use[value] = max(time, self._last_use.get(value, 0))
            views += (inner for inner in ops if isinstance(inner, _VIEWS))
        self._reach = dict(self._last_use)  # the last use of a value, or of any view of it
        for view in reversed(views):
            viewed = view.operands[0]
            self._reach[viewed] = max(self._reach[viewed], self._reach.get(view.result, -1))
        self._needed_until: dict[Buffer, int] = {}
        self._overwritten_at: dict[Buffer, list[int]] = defaultdict(list)
        self._owned: dict[Buffer, None] = {}
        self._expiring: dict[int, list[Buffer]] = defaultdict(list)

    def run(self) -> None:
        """Rebuilds all ops but the terminator."""
        self.advance()
        for op in self.source.body():
            self.b.location = op.location
            if rules := buffer_rules[type(op)]:
                rules[0].apply(op, self)
            else:
                self.rebuild(op)
            self.advance()

    def advance(self) -> None:
        """Frees the buffers that the current op was the last to need, and moves to the next op."""
        for buffer in self._expiring.pop(self._now, ()):
            if buffer in self._owned and self._needed_until[buffer] <= self._now:
                del self._owned[buffer]
                self.b.create(memref.Dealloc, [buffer.memory])
        self._now += 1

    def rebuild(self, op: Operation) -> None:
        """Copies an op that has no tensor operands or results."""
        if any(map(is_tensor, (*op.operands, *op.results))):
            raise ConversionError(f"cannot bufferize '{op.name}'", op.location)
        operands = map(self.scalar, op.operands)
        copy = self.b.create(type(op), operands, op.result_types, op.attributes, self.regions(op))
        self.scalars.update(zip(op.results, copy.results, strict=True))

    def regions(self, op: Operation) -> list[Region]:
        """Copies of regions that take and yield no tensors, though they may use some."""
        copies = []
        for region in op.stored_regions:
            if not region.shared and region.last is not None:
                inner, copy = Scope(region, self.b, self), Region(region.arg_types)
                copy.scalar = region.scalar
                self.scalars.update(zip(region.args, copy.args, strict=True))
                with self.b.inside(copy):
                    inner.run()
                    inner.rebuild(region.terminator)
                region = self.b.sealed(copy) if op.scalar_regions else copy
            copies.append(region if region.first else Region())
        return copies

    # Reading

    def scalar(self, value: Value) -> Value:
        return self.scalars[value]

    def dims(self, mixed: shaped.Mixed) -> list[Dim]:
        return self.b.dims([x if isinstance(x, int) else self.scalars[x] for x in mixed])

    def shape(self, value: Value) -> Sequence[Dim]:
        op = value.producer
        if value.type.is_static:
            return value.type.shape
        if isinstance(op, tensor.Empty):
            return self.dims(op.sizes)
        if op and is_fill(value):
            return self.shape(op.operands[1])
        return self.b.shape(self._views[value].memory)

    def view(self, value: Value) -> View:
        """The memory of a tensor. An empty tensor gets its memory only here, when it is used."""
        return self._views.get(value) or self.allocate(value)

    def read(self, value: Value) -> Value:
        return self.view(value).memory if is_tensor(value) else self.scalars[value]

    def buffers_of(self, values: Iterable[Value]) -> list[Buffer]:
        return [self._views[value].buffer for value in values if value in self._views]

    # Owning

    def bind(self, value: Value, view: View) -> None:
        self._views[value] = view
        if view.buffer in self._needed_until:
            self._keep(view.buffer, self._last_use.get(value, self._now))
            self._overwritten_at[view.buffer] += (
                self._times[user]
                for user, position in value.uses
                if user in self._times and overwrites(user, position)
            )

    def _keep(self, buffer: Buffer, time: int) -> None:
        self._needed_until[buffer] = time = max(time, self._needed_until.get(buffer, -1))
        self._expiring[time].append(buffer)

    def allow_writing(self, buffer: Buffer) -> None:
        """Allows writes to a buffer that this scope does not own, and so will not free."""
        self._keep(buffer, self._now)

    def adopt(self, memory: Value) -> View:
        """Takes ownership of some memory, which this scope must then free or give away."""
        buffer = Buffer(memory)
        self._owned[buffer] = None
        self._keep(buffer, self._now)
        return View(memory, buffer)

    def allocate(self, like: Value) -> View:
        memory = self.b.allocate(self.shape(like), like.type.element)
        return self.adopt(self.b.cast(memory, buffer_type(like.type)))

    def copy(self, source: Value) -> View:
        """Copies a memref to a new buffer that this scope owns."""
        memory = self.b.allocate(self.b.shape(source), source.type.element)
        self.b.named(linalg_named.Copy, [source], memory)
        return self.adopt(self.b.cast(memory, MemRefType(source.type.shape, source.type.element)))

    def borrow(self, outer: Scope) -> None:
        """Lets a branch write the buffers of `outer` that nothing needs after it."""
        for value, time in self._last_use.items():
            view = self._views.get(value)
            if view and outer.is_expiring(view.buffer):
                self._keep(view.buffer, time)
                self.bind(value, view)

    def owns(self, view: View) -> bool:
        return view.is_whole and view.buffer in self._owned

    def give(self, view: View, type: Type) -> Value:
        """Gives away a view's memory, or a copy of it if this scope does not own all of it."""
        view = view if self.owns(view) else self.copy(view.memory)
        del self._owned[view.buffer]
        return self.b.cast(view.memory, buffer_type(type))

    # Writing

    def is_expiring(self, buffer: Buffer) -> bool:
        return self._needed_until.get(buffer, self._now + 1) <= self._now

    def writable(self, value: Value, busy: Sequence[Buffer] = ()) -> View:
        """Memory that holds the value and may be changed. `busy` is what the op also reads."""
        op, view = value.producer, self._views.get(value)
        if view and self.is_expiring(view.buffer) and view.buffer not in busy:
            return view
        if view and not is_fill(value):
            return self.copy(view.memory)
        fresh = self.allocate(value)
        if op and is_fill(value):
            self.b.named(linalg_named.Fill, [self.scalars[op.operands[0]]], fresh.memory)
        return fresh

    def is_in_the_way(self, window: Value, buffer: Buffer) -> bool:
        """Whether a view is still needed when an op would overwrite the buffer under it."""
        last = self._reach.get(window, -1)
        return any(self._now < time <= last for time in self._overwritten_at.get(buffer, ()))
