"""Writes one LLVM function, and keeps track of the name that each value has in it."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import NamedTuple

from conversion.codegen.arena import ALIGNMENT, aligned
from conversion.diagnostics.errors import Diagnostic
from conversion.ir import ExecutionError, Location, Operation, Region, ScalarAttr, Value
from conversion.rewrite.rules import RuleSet
from conversion.runtime.abi import Status, offset_of
from conversion.runtime.artifact import Global, HostCall
from conversion.runtime.support import failure_record
from typeconv import (
    DYNAMIC,
    F16,
    F32,
    F64,
    ComplexType,
    FloatType,
    IntegerType,
    MemRefType,
    Type,
    VectorType,
)
from typeconv.caching import recent

instructions = RuleSet()
"""A rule is `rule(op, writer)`. It writes the op, and names its results."""

_MOST_ON_STACK = 1 << 14
"""The most bytes of locals on one function's stack.

Three functions with locals may be active at once, and a thread may have a stack of only 128 kB.
"""

_LONGEST_BLOCK = 64
"""The most ops in a block of unoptimised code, since LLVM's time is quadratic in that.

In a hot function LLVM would join the blocks again.
"""

Index = int | str
"""A number, or the name of an i64."""


class Memory(NamedTuple):
    """A memref. The pointer leads to its first element."""

    pointer: str
    sizes: Sequence[Index]
    strides: Sequence[Index]


Field = tuple[str, str]
"""An LLVM type and a value of it."""


_MACHINE_FLOATS: dict[Type, str] = {F16: "half", F32: "float", F64: "double"}


@recent
def llvm_type(type: Type) -> str:
    """LLVM's name for a type.

    A float that the machine lacks is only ever moved, so it is held as an integer.
    """
    if isinstance(type, VectorType):
        return f"<{type.size} x {llvm_type(type.element)}>"
    if isinstance(type, ComplexType):
        return f"[2 x {llvm_type(type.part)}]"
    if not isinstance(type, IntegerType | FloatType):
        raise ExecutionError(f"the native engine has no values of type {type}")
    return _MACHINE_FLOATS.get(type, f"i{type.width}")


def literal(constant: ScalarAttr) -> str:
    """Spells a constant. LLVM spells an f32 as the f64 that equals it."""
    type, bits = constant.type, constant.bits
    if type is F32:
        is_nan = bits & 0x7FFFFFFF > 0x7F800000
        [widened] = struct.unpack("Q", struct.pack("d", constant.value))
        bits = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29 if is_nan else widened
    if type in _MACHINE_FLOATS:
        return f"0xH{bits:04X}" if type is F16 else f"0x{bits:016X}"
    return str(bits if type.width == 1 else IntegerType(type.width).wrap(bits))


class Function(NamedTuple):
    """One that has been written."""

    name: str
    declaration: str
    definition: str
    needs_full_backend: bool


class Subroutine(NamedTuple):
    """A function whose name is a digest of its text, so that it is the same in every program."""

    name: str
    definition: str
    needs_full_backend: bool
    declarations: tuple[str, ...]  # of what it calls


class Unit:
    """What the functions of one program share."""

    def __init__(self) -> None:
        self.numbers = count()  # names are unique in the unit, so a task can keep those it captures
        self.functions: list[Function] = []
        self.records: list[str] = []
        self.subroutines: dict[str, Subroutine] = {}  # by their symbols in the module
        self.declarations: dict[str, str] = {}
        self.failures: dict[Diagnostic, str] = {}  # each with the name of its record
        self.may_fail: set[str] = set()
        self.task_starters: set[str] = set()
        self.host_calls: list[HostCall] = []
        self.globals: dict[str, Global] = {}
        self.global_positions: dict[str, int] = {}
        self.arena_bytes = 0
        self.scratch_bytes: dict[str, int] = {}  # for each function, with those that it calls

    @property
    def distinct_subroutines(self) -> list[Subroutine]:
        """Several symbols may have come to the same text."""
        return list(dict.fromkeys(self.subroutines.values()))

    def failure(self, status: Status, message: str, location: Location | None) -> str:
        failure = Diagnostic(message, location and location.saved())
        if failure not in self.failures:
            name = self.failures[failure] = f"failure.{len(self.failures)}"
            self.records.append(failure_record(name, status, str(failure)))
        return f"@{self.failures[failure]}"


class Writer:
    """Writes one function.

    Each takes `%context` first, and on a failure records the cause there and returns. Next it takes
    `%scratch`, its thread's memory for what is too large for a small stack.
    """

    def __init__(self, unit: Unit, name: str, *, is_hot: bool = True) -> None:
        self.unit, self.name, self._is_hot = unit, name, is_hot
        self.scalars: dict[Value, str] = {}
        self.memories: dict[Value, Memory] = {}
        self.places: dict[Operation, Callable[[], str]] = {}  # addresses that the arena assigned
        self.block = "entry"
        self.vectorises = True
        self.needs_full_backend = is_hot
        self._fetchers: dict[str, Callable[[], str]] = {}
        self._numbers = unit.numbers
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._stack_bytes = self._scratch_bytes = self._callees_scratch_bytes = 0

    # Text

    def fresh(self) -> str:
        return f"v{next(self._numbers)}"

    def line(self, text: str) -> None:
        self._lines.append(text)

    def let(self, text: str) -> str:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {text}")
        return name

    def begin(self, block: str) -> None:
        self._lines.append(f"{block}:")
        self.block = block

    def reserve(self) -> Callable[[Iterable[str]], None]:
        """Reserves a place in the text, and gives a function that fills it later."""
        position = len(self._lines)
        self._lines.append("")
        return lambda lines: self._lines.__setitem__(position, "\n".join(lines))

    def local(self, byte_count: int) -> str:
        """Allocates memory that lasts until the function returns, on the stack or in scratch."""
        name = f"%{self.fresh()}"
        if self._stack_bytes + byte_count <= _MOST_ON_STACK:
            self._stack_bytes += aligned(byte_count)
            self._prologue.append(f"{name} = alloca [{byte_count} x i8], align {ALIGNMENT}")
        else:
            self._prologue.append(
                f"{name} = getelementptr i8, ptr %scratch, i64 {self._scratch_bytes}"
            )
            self._scratch_bytes += aligned(byte_count)
        return name

    def variable(self, type: str, initial: str | None = None) -> str:
        name = f"%{self.fresh()}"
        self._prologue.append(f"{name} = alloca {type}")
        if initial is not None:
            self._prologue.append(f"store {type} {initial}, ptr {name}")
        return name

    def fetched(self, fetch: Callable[[], str]) -> str:
        """Gives a pointer that each call reloads, by a volatile load that LLVM cannot merge.

        Register allocation is quadratic in the values that are live, and these would be for long.
        """
        pointer = fetch()
        self._fetchers[pointer] = fetch
        return pointer

    def refetched(self, fields: Iterable[Field]) -> list[Field]:
        return [(type, self._fetchers[x]() if x in self._fetchers else x) for type, x in fields]

    def frame_for(self, callee: str) -> list[Field]:
        """The leading arguments for a call of `callee`, which must have been written already."""
        needed = self.unit.scratch_bytes[callee]
        self._callees_scratch_bytes = max(self._callees_scratch_bytes, needed)
        return [("ptr", "%context"), ("ptr", "%spare")]

    def declare(self, result: str, function: str, arguments: Sequence[Field]) -> None:
        types = ", ".join(type for type, _ in arguments)
        self.unit.declarations[function] = f"declare {result} @{function}({types})"

    def call(self, result: str, function: str, arguments: Sequence[Field], flags: str = "") -> str:
        """Calls an intrinsic, or a function of libm or of the runtime."""
        self.declare(result, function, arguments)
        text = f"call {flags} {result} @{function}({spell(arguments)})"
        if result != "void":
            return self.let(text)
        self.line(text)
        return ""

    def call_runtime(self, result: str, function: str, *arguments: Field) -> str:
        return self.call(result, f"runtime.{function}", arguments)

    def finish(self, parameters: Iterable[str]) -> None:
        listed = ", ".join(["ptr %context", "ptr noalias %scratch", *parameters])
        attributes = "#0" if self._is_hot else "noinline optnone #0"
        attributes += " noimplicitfloat" * (not self.vectorises)
        head = f"void @{self.name}({listed})"
        spare = f"%spare = getelementptr i8, ptr %scratch, i64 {self._scratch_bytes}"
        body = ["entry:", *self._prologue, spare, *self._lines, "ret void", "failed:", "ret void"]
        text = "\n".join([f"define {head} {attributes} {{", *body, "}"])
        function = Function(self.name, f"declare {head}", text, self.needs_full_backend)
        self.unit.functions.append(function)
        self.unit.scratch_bytes[self.name] = self._scratch_bytes + self._callees_scratch_bytes

    # Failing

    def fail_unless(self, condition: str, failure: str) -> None:
        self.unit.may_fail.add(self.name)
        failing, going = self.fresh(), self.fresh()
        self.line(f"br i1 {condition}, label %{going}, label %{failing}")
        self.begin(failing)
        self.line(f"store atomic ptr {failure}, ptr %context monotonic, align 8\nbr label %failed")
        self.begin(going)

    def return_if_failed(self) -> None:
        self.unit.may_fail.add(self.name)
        going, failure = self.fresh(), self.let("load atomic ptr, ptr %context monotonic, align 8")
        self.line(
            f"br i1 {self.let(f'icmp eq ptr {failure}, null')}, label %{going}, label %failed"
        )
        self.begin(going)

    # Ops and values

    def write(self, region: Region) -> None:
        """Writes all ops of a region but its terminator."""
        for position, op in enumerate(region.body(), start=1):
            self.write_op(op)
            if position % _LONGEST_BLOCK == 0 and not self._is_hot:
                self.line(f"br label %{(following := self.fresh())}")
                self.begin(following)

    def write_op(self, op: Operation) -> None:
        rules = instructions[type(op)]
        if not rules:
            raise ExecutionError(f"the native engine cannot run '{op.name}'", op.location)
        rules[0].apply(op, self)

    def put_away(self, values: Iterable[Value]) -> None:
        """A hook for values that were just defined. `SpillingWriter` stores them here."""

    def take_out(self, values: Iterable[Value]) -> None:
        """A hook for values that are about to be used. `SpillingWriter` reloads them here."""

    def typed(self, value: Value) -> Field:
        return llvm_type(value.type), self.scalars[value]

    def index(self, number: int | Value) -> Index:
        name = str(number) if isinstance(number, int) else self.scalars[number]
        return name if name.startswith("%") else int(name)

    def field(self, pointer: str, record: str, name: str) -> str:
        return self.offset(pointer, offset_of(record, name))

    def multiply(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return 0 if 0 in (a, b) else a if b == 1 else b if a == 1 else self.let(f"mul i64 {a}, {b}")

    def offset(self, pointer: str, byte_count: Index) -> str:
        return (
            self.let(f"getelementptr i8, ptr {pointer}, i64 {byte_count}")
            if byte_count
            else pointer
        )

    def contiguous(self, pointer: str, sizes: Sequence[Index], unit: Index = 1) -> Memory:
        strides = [unit] * len(sizes)
        for axis in reversed(range(1, len(sizes))):
            strides[axis - 1] = self.multiply(strides[axis], sizes[axis])
        return Memory(pointer, sizes, strides)

    # Between functions or blocks, a memref passes as its pointer and dynamic sizes and strides.

    def fields(self, values: Iterable[Value]) -> list[Field]:
        fields = []
        for value in values:
            if isinstance(value.type, MemRefType):
                pointer, sizes, strides = self.memories[value]
                pairs = zip([*sizes, *strides], _declared(value.type), strict=False)
                fields += [("ptr", pointer), *(("i64", str(x)) for x, n in pairs if n == DYNAMIC)]
            else:
                fields.append(self.typed(value))
        return fields

    def new_fields(self, values: Iterable[Value]) -> list[Field]:
        types = []
        for type in (value.type for value in values):
            is_memory = isinstance(type, MemRefType)
            types.append("ptr" if is_memory else llvm_type(type))
            types += ["i64"] * _declared(type).count(DYNAMIC)
        return [(type, f"%{self.fresh()}") for type in types]

    def bind(self, values: Iterable[Value], fields: Iterable[Field]) -> None:
        names = (name for _, name in fields)
        for value in values:
            first, rank = next(names), value.type.rank
            if isinstance(value.type, MemRefType):
                numbers = [next(names) if n == DYNAMIC else n for n in _declared(value.type)]
                self.memories[value] = (
                    self.contiguous(first, numbers)
                    if value.type.layout is None
                    else Memory(first, numbers[:rank], numbers[rank:])
                )
            else:
                self.scalars[value] = first


def _declared(type: Type) -> tuple[int, ...]:
    return type.shape + (type.layout or ()) if isinstance(type, MemRefType) else ()


def spell(fields: Iterable[Field]) -> str:
    return ", ".join(f"{type} {name}" for type, name in fields)
