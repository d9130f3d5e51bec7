"""Values, operations and regions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from threading import Lock
from typing import TYPE_CHECKING, Any, ClassVar, Self

from conversion.diagnostics.errors import VerificationError
from conversion.diagnostics.location import Location
from conversion.ir.attributes import DenseElements, ScalarAttr, by_bits
from conversion.ir.fields import Schema
from conversion.on_demand import PRINTER
from conversion.registries import register
from typeconv import Type

OP_CLASSES: dict[str, type[Operation]] = {}
"""Every op class by name. Defining a class with `name=` adds it."""

_UNSHARING = Lock()  # threads that only read a module must agree on the copy


class Value:
    """The result of an op, or the argument of a region (then `producer` is None)."""

    __slots__ = ("producer", "type", "uses")

    def __init__(self, type: Type, producer: Operation | None = None) -> None:
        self.type = type
        self.producer = producer
        self.uses: dict[tuple[Operation, int], None] = {}  # a set that keeps its order

    @property
    def users(self) -> list[Operation]:
        return list(dict.fromkeys(user for user, _ in self.uses))

    def replace_with(self, other: Value) -> None:
        """Makes every use read `other` instead."""
        if other is not self:
            for user, position in self.uses:
                user.operands[position] = other
            other.uses.update(self.uses)
            self.uses = {}

    def __repr__(self) -> str:
        return f"<{self.producer.name if self.producer else 'argument'} : {self.type}>"


type_of: Callable[[Value], Type] = attrgetter("type")


class Operation:
    """One storage layout for all ops. A subclass declares fields, traits, syntax and rules.

    Its attributes and its regions are its own: changing them changes no other op.
    """

    __slots__ = (
        "attributes",
        "location",
        "next",
        "operands",
        "parent",
        "previous",
        "results",
        "stored_regions",
    )

    name: ClassVar[str]
    schema: ClassVar[Schema]
    syntax: ClassVar[str | None] = None  # see conversion.syntax.format
    result_count: ClassVar[int | None] = 1  # None for any number

    pure: ClassVar[bool] = False  # no effect but its results, and what its regions do
    is_terminator: ClassVar[bool] = False
    isolated: ClassVar[bool] = False  # its regions see no value from outside
    takes_blocks: ClassVar[bool] = False  # its regions may have several blocks
    scalar_regions: ClassVar[bool] = False  # its regions run once for each element
    verified_by_form: ClassVar[bool] = False  # `verify` reads only `form()`, so it can be cached
    ends_with: ClassVar[tuple[type[Operation], ...]] = ()  # the terminators of its regions

    def __init_subclass__(cls, name: str | None = None) -> None:
        cls.schema = Schema(cls, [b.schema for b in cls.__bases__ if hasattr(b, "schema")])
        for field, getter in cls.schema.getters().items():
            setattr(cls, field, property(getter))
        if cls.verified_by_form and "verified_by_form" not in vars(cls):
            # A subclass from another package may verify more, so it must opt in itself.
            promiser = next(base for base in cls.__mro__ if vars(base).get("verified_by_form"))
            if package_of(promiser) != package_of(cls):
                cls.verified_by_form = False
        if name is not None:
            cls.name = name
            register(OP_CLASSES, name, cls)

    def __init__(
        self,
        operands: Iterable[Value] = (),
        result_types: Iterable[Type] = (),
        attributes: Mapping[str, Any] | None = None,
        regions: Sequence[Region] = (),
        location: Location | None = None,
    ) -> None:
        self.operands = list(operands)
        for position, value in enumerate(self.operands):
            value.uses[self, position] = None
        self.results: list[Value] = []
        for type in result_types:  # a comprehension would cost a call, in the hottest place
            self.results.append(Value(type, self))
        self.attributes: dict[str, Any] = {**attributes} if attributes else {}
        self.stored_regions: tuple[Region, ...] = ()  # may be shared; see `sharing`
        if regions:
            self.set_regions(regions)
        self.location = location
        self.parent: Region | None = None
        self.previous: Operation | None = None
        self.next: Operation | None = None

    if TYPE_CHECKING:  # else mypy takes a class of ops for unhashable

        @classmethod
        def __hash__(cls) -> int: ...

    # What a subclass may define

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        """The result types, where the custom syntax does not spell them."""
        return []

    @classmethod
    def implied_counts(cls, operands: Sequence[Value]) -> tuple[int, ...] | None:
        """How many operands each field has, where MLIR's generic form does not spell that."""
        return None

    def verify(self) -> None:
        """Raises `self.error(...)` if the op is invalid. Its fields are already known to exist."""

    def fold(self) -> Value | ScalarAttr | DenseElements | None:
        """An existing value or a constant that equals the op's one result."""
        return None

    def as_printed(self) -> Operation:
        """The op to print: this one, or a stand-in if its own syntax would lose something."""
        return self

    @property
    def has_effects(self) -> bool:
        for region in self.stored_regions:
            if not region.shared and any(op.has_effects and not op.is_terminator for op in region):
                return True
        return not self.pure

    # Reading

    @property
    def regions(self) -> tuple[Region, ...]:
        for region in self.stored_regions:
            if region.shared:
                with _UNSHARING:
                    self.set_regions(
                        [
                            x.clone(None, self.location) if x.shared else x
                            for x in self.stored_regions
                        ]
                    )
                break
        return self.stored_regions

    @regions.setter
    def regions(self, regions: Iterable[Region]) -> None:
        self.set_regions(regions)

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def operand_types(self) -> list[Type]:
        return list(map(type_of, self.operands))

    @property
    def result_types(self) -> list[Type]:
        return list(map(type_of, self.results))

    @property
    def parent_op(self) -> Operation | None:
        return self.parent.parent if self.parent else None

    @property
    def is_dead(self) -> bool:
        for result in self.results:
            if result.uses:
                return False
        return not self.has_effects

    def ancestors(self) -> Iterator[Operation]:
        op = self.parent_op
        while op is not None:
            yield op
            op = op.parent_op

    def walk(self) -> list[Operation]:
        """This op and all inside it, in the order of the text."""
        return [self, *(op for region in self.regions for op in region.walk())]

    def skim(self) -> list[Operation]:
        """Like `walk`, but it skips the ops inside shared regions, and so need not copy those."""
        found = [self]
        for region in self.stored_regions:
            found += () if region.shared else region.skim()
        return found

    def attribute_key(self) -> Iterable[Hashable]:
        """A hashable key of the op's attributes. Floats compare by their bits."""
        attributes = self.attributes
        if not attributes or self.schema.floatless_keys.issuperset(attributes):
            return attributes.items()
        return [(key, by_bits(value)) for key, value in attributes.items()]

    def form(self) -> Hashable:
        """A key of the op's class, types, attributes and regions. Its operands do not count."""
        return (
            type(self),
            *map(type_of, self.operands),
            self.stored_regions,
            *map(type_of, self.results),
            *(self.attribute_key() if self.attributes else ()),
        )

    def reading(self, operands: list[Value]) -> Self:
        """A view of the op whose fields give other operands. It is not part of the IR."""
        view = type(self)(attributes=self.attributes, location=self.location)
        view.operands, view.results, view.stored_regions = operands, self.results, self.regions
        return view

    def error(self, message: str, spec: str = "") -> VerificationError:
        """An error to raise about this op.

        `spec` names the constraint of the dialect's specification that the op breaks.
        """
        rule = f" (constraint {spec} of the specification)" if spec else ""
        return VerificationError(f"'{self.name}' op {message}{rule}", self.location)

    def __str__(self) -> str:
        text: str = PRINTER.load().print_op(self)
        return text

    # Changing

    def set_operand(self, position: int, value: Value) -> None:
        del self.operands[position].uses[self, position]
        self.operands[position] = value
        value.uses[self, position] = None

    def set_operands(self, values: Iterable[Value]) -> None:
        new_operands = list(values)
        for position, value in enumerate(self.operands):
            del value.uses[self, position]
        self.operands = new_operands
        for position, value in enumerate(new_operands):
            value.uses[self, position] = None

    def set_attribute(self, key: str, value: Any) -> None:
        self.attributes = {**self.attributes, key: value}

    def set_regions(self, regions: Iterable[Region]) -> None:
        """Makes these the op's regions. A region that another op holds is copied."""
        held = []
        for region in regions:
            if not region.shared:
                if region.parent is not None and region.parent is not self:
                    region = region.clone()
                region.parent, region.scalar = self, self.scalar_regions
            held.append(region)
        self.stored_regions = tuple(held)

    def take_regions(self) -> tuple[Region, ...]:
        """Gives up the regions, for the op that replaces this one."""
        taken, self.stored_regions = self.regions, ()
        for region in taken:
            region.parent = None
        return taken

    def detach(self) -> None:
        """Takes the op out of its region, but keeps it whole."""
        region, previous, following = self.parent, self.previous, self.next
        if region is None:
            return
        if previous is None:
            region.first = following
        else:
            previous.next = following
        if following is None:
            region.last = previous
        else:
            following.previous = previous
        self.parent = self.previous = self.next = None

    def erase(self) -> None:
        """Removes the op and all inside it. An erased op has no parent."""
        self.detach()
        for position, value in enumerate(self.operands):
            del value.uses[self, position]
        self.operands = []
        for region in self.stored_regions:
            if not region.shared:
                for op in region:
                    op.erase()

    def replace_with(self, values: Sequence[Value]) -> None:
        for result, value in zip(self.results, values, strict=True):
            result.replace_with(value)
        self.erase()

    def clone(
        self, mapping: dict[Value, Value] | None = None, location: Location | None = None
    ) -> Self:
        """A detached copy that reads values through `mapping`, and adds its own results to it."""
        mapping = {} if mapping is None else mapping
        regions = self.stored_regions
        copy = type(self)(
            [mapping.get(value, value) for value in self.operands],
            [value.type for value in self.results],
            self.attributes,
            regions and [x if x.shared else x.clone(mapping, location) for x in regions],
            self.location or location,
        )
        mapping.update(zip(self.results, copy.results, strict=True))
        return copy


def package_of(cls: type) -> str:
    return cls.__module__.partition(".")[0]


class Region:
    """Arguments and a list of ops. It is one block; `blocks.py` tells how it holds more."""

    __slots__ = (
        "__weakref__",
        "args",
        "enclosing",
        "first",
        "last",
        "parent",
        "pool",
        "scalar",
        "shared",
    )

    def __init__(self, arg_types: Iterable[Type] = (), *, scalar: bool = False) -> None:
        self.args = [Value(type) for type in arg_types]
        self.first: Operation | None = None
        self.last: Operation | None = None
        self.parent: Operation | None = None
        self.enclosing: Region | None = None  # where its op will stand, while it is being built
        self.scalar = scalar
        self.shared: Hashable = None  # its `structure`, if many ops hold it; see `sharing`
        self.pool: dict[Hashable, Operation] = {}  # the constants that builders put at its top

    @property
    def arg_types(self) -> list[Type]:
        return [arg.type for arg in self.args]

    @property
    def terminator(self) -> Operation:
        assert self.last is not None
        return self.last

    @property
    def yielded(self) -> list[Value]:
        return self.terminator.operands

    def __iter__(self) -> Iterator[Operation]:
        """Iterates over the ops. The caller may erase or move the current one."""
        op = self.first
        while op is not None:
            following = op.next
            yield op
            op = following

    def body(self) -> list[Operation]:
        """The ops before the terminator."""
        return list(self)[:-1]

    def walk(self) -> list[Operation]:
        return self._ops(unshare=True)

    def skim(self) -> list[Operation]:
        return self._ops(unshare=False)

    def _ops(self, *, unshare: bool) -> list[Operation]:
        found, pending = [], [self.first]
        while pending:
            op = pending.pop()
            while op is not None:
                found.append(op)
                regions, op = op.regions if unshare else op.stored_regions, op.next
                if not regions or (len(regions) == 1 and regions[0].shared):
                    continue  # nearly all ops
                for region in reversed(regions):
                    if not region.shared:
                        pending.append(op)
                        op = region.first
        return found

    def captures(self) -> list[Value]:
        """The values from outside that ops in here read."""
        if self.shared:
            return []
        inside = set(self.args)
        captured: dict[Value, None] = {}
        for op in self.skim():
            for value in op.operands:
                if value not in inside:
                    captured[value] = None
            inside.update(op.results)
            for region in op.stored_regions:
                inside.update(region.args)
        return list(captured)

    def insert(self, op: Operation, before: Operation | None = None) -> None:
        """Adds a detached op, by default at the end."""
        previous = self.last if before is None else before.previous
        op.parent, op.previous, op.next = self, previous, before
        if previous is None:
            self.first = op
        else:
            previous.next = op
        if before is None:
            self.last = op
        else:
            before.previous = op

    def clone(
        self, mapping: dict[Value, Value] | None = None, location: Location | None = None
    ) -> Region:
        """A copy. Ops that have no location get `location`."""
        mapping = {} if mapping is None else mapping
        copy = Region(self.arg_types, scalar=self.scalar)
        mapping.update(zip(self.args, copy.args, strict=True))
        for op in self:
            copy.insert(op.clone(mapping, location))
        return copy
