"""Buffers, their views, and their elements."""

from collections.abc import Iterable, Sequence

from conversion.codegen.arena import allocation_of, byte_count
from conversion.codegen.llvm.writer import (
    Index,
    Memory,
    Writer,
    instructions,
    llvm_type,
    spell,
)
from conversion.codegen.ops import Flatten, Size
from conversion.dialects import memref, vector
from conversion.ir import Value
from conversion.runtime.abi import Status
from typeconv import I1, I8, ComplexType, Type

_LARGEST_LOCAL = 1 << 18


def element_pointer(w: Writer, memory: Memory, element: Type, indices: Iterable[Index]) -> str:
    pointer, unit = memory.pointer, f"[{element.element_bytes} x i8]"
    for index, stride in zip(indices, memory.strides, strict=True):
        if steps := w.multiply(index, stride):
            pointer = w.let(f"getelementptr inbounds {unit}, ptr {pointer}, i64 {steps}")
    return pointer


def _pointer(w: Writer, buffer: Value, indices: Sequence[Value]) -> str:
    return element_pointer(w, w.memories[buffer], buffer.type.element, map(w.index, indices))


def load(w: Writer, type: Type, pointer: str) -> str:
    """Loads an element or a vector. An element narrower than a byte takes a whole one."""
    if isinstance(type, ComplexType):
        pair = "poison"
        for position in (0, 1):
            part = load(w, type.part, w.offset(pointer, position * type.part.element_bytes))
            fields = (llvm_type(type), pair), (llvm_type(type.part), part)
            pair = w.let(f"insertvalue {spell(fields)}, {position}")
        return pair
    if type.width >= 8:
        return w.let(f"load {llvm_type(type)}, ptr {pointer}, align {type.element_bytes}")
    stored = llvm_type(type.with_element(I8))
    byte = f"{stored} {w.let(f'load {stored}, ptr {pointer}, align 1')}"
    return w.let(f"icmp ne {byte}, 0" if type is I1 else f"trunc {byte} to {llvm_type(type)}")


def store(w: Writer, type: Type, element: str, pointer: str) -> None:
    if isinstance(type, ComplexType):
        for position in (0, 1):
            part = w.let(f"extractvalue {llvm_type(type)} {element}, {position}")
            store(w, type.part, part, w.offset(pointer, position * type.part.element_bytes))
    elif type.width >= 8:
        w.line(f"store {llvm_type(type)} {element}, ptr {pointer}, align {type.element_bytes}")
    else:
        w.line(f"store i8 {w.let(f'zext i{type.width} {element} to i8')}, ptr {pointer}")


@instructions.rule(memref.Load, vector.Load)
def read(op: memref.Load | vector.Load, w: Writer) -> None:
    w.scalars[op.result] = load(w, op.result.type, _pointer(w, op.source, op.indices))


@instructions.rule(memref.Store, vector.Store)
def write(op: memref.Store | vector.Store, w: Writer) -> None:
    store(w, op.value.type, w.scalars[op.value], _pointer(w, op.destination, op.indices))


@instructions.rule(memref.Alloc, memref.Alloca)
def allocate(op: memref.Alloc | memref.Alloca, w: Writer) -> None:
    sizes, type = list(map(w.index, op.sizes)), op.result.type
    if isinstance(op, memref.Alloca) and type.is_static and byte_count(op.result) <= _LARGEST_LOCAL:
        pointer = w.local(byte_count(op.result))
    elif op in w.places:
        pointer = w.fetched(w.places[op])
    else:
        total = str(type.element_bytes)
        for size in sizes:  # a product that wrapped round would be too small, and succeed
            factors = [("i64", total), ("i64", str(size)), ("i32", "0")]
            total = w.call("i64", "llvm.umul.fix.sat.i64", factors)
        pointer = w.call_runtime("ptr", "allocate", ("ptr", "%context"), ("i64", total))
        message = f"there is not enough memory for a {type}"
        failure = w.unit.failure(
            Status.OUT_OF_MEMORY, message, None if type.is_static else op.location
        )
        w.fail_unless(w.let(f"icmp ne ptr {pointer}, null"), failure)
    w.memories[op.result] = w.contiguous(pointer, sizes)


@instructions.rule(memref.Dealloc)
def free(op: memref.Dealloc, w: Writer) -> None:
    if allocation_of(op.buffer) not in w.places:
        pointer = w.memories[op.buffer].pointer
        w.call_runtime("void", "free", ("ptr", "%context"), ("ptr", pointer))


@instructions.rule(memref.GetGlobal)
def get_global(op: memref.GetGlobal, w: Writer) -> None:
    """Reads the global's address from a table, so that LLVM never sees the data."""

    def address() -> str:
        table = w.let(f"load volatile ptr, ptr {w.field('%context', 'context', 'globals')}")
        return w.let(f"load ptr, ptr {w.offset(table, 8 * w.unit.global_positions[op.symbol])}")

    w.memories[op.result] = w.contiguous(w.fetched(address), op.result.type.shape)


@instructions.rule(memref.Dim)
def dim(op: memref.Dim, w: Writer) -> None:
    size, *others = sizes = w.memories[op.source].sizes
    if isinstance(axis := w.index(op.axis), int) and 0 <= axis < len(sizes):
        size, others = sizes[axis], []
    for axis, other in enumerate(others, 1):
        is_meant = w.let(f"icmp eq i64 {w.scalars[op.axis]}, {axis}")
        size = w.let(f"select i1 {is_meant}, i64 {other}, i64 {size}")
    w.scalars[op.result] = str(size)


@instructions.rule(Size)
def size(op: Size, w: Writer) -> None:
    w.scalars[op.result] = str(op.value)


@instructions.rule(memref.Cast)
def cast(op: memref.Cast, w: Writer) -> None:
    w.memories[op.result] = w.memories[op.source]


@instructions.rule(Flatten)
def flatten(op: Flatten, w: Writer) -> None:
    memory = w.memories[op.source]
    w.memories[op.result] = Memory(memory.pointer, [0], [1])
    w.scalars.update(zip(op.results[1:], map(str, memory.strides), strict=True))


@instructions.rule(memref.SubView)
def subview(op: memref.SubView, w: Writer) -> None:
    source = w.memories[op.source]
    offsets, sizes, steps = (list(map(w.index, x)) for x in (op.offsets, op.sizes, op.strides))
    w.memories[op.result] = Memory(
        element_pointer(w, source, op.result.type.element, offsets),
        [sizes[axis] for axis in op.kept_axes],
        [w.multiply(source.strides[axis], steps[axis]) for axis in op.kept_axes],
    )


@instructions.rule(memref.CollapseShape)
def collapse(op: memref.CollapseShape, w: Writer) -> None:
    source, sizes, strides = w.memories[op.source], [], []
    for group in op.groups:
        size: Index = 1
        for axis in group:
            size = w.multiply(size, source.sizes[axis])
        sizes.append(size)
        moving = [axis for axis in group if op.source.type.shape[axis] != 1] or group
        strides.append(source.strides[moving[-1]])
    w.memories[op.result] = Memory(source.pointer, sizes, strides)


@instructions.rule(memref.ExpandShape)
def expand(op: memref.ExpandShape, w: Writer) -> None:
    source, sizes = w.memories[op.source], list(map(w.index, op.sizes))
    strides = [
        stride
        for group, unit in zip(op.groups, source.strides, strict=True)
        for stride in w.contiguous("", [sizes[axis] for axis in group], unit).strides
    ]
    w.memories[op.result] = Memory(source.pointer, sizes, strides or [1] * len(sizes))
