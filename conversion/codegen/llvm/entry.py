"""The function that a run calls. Arguments and results are arrays of the ABI's tensors."""

from functools import partial

from conversion.codegen.arena import Arena, Place, byte_count
from conversion.codegen.llvm import memory
from conversion.codegen.llvm.control import symbol
from conversion.codegen.llvm.spilling import (
    MOST_LIVE_VALUES,
    MOST_STACK_WORDS,
    SpillingWriter,
    live_values,
    stack_words,
)
from conversion.codegen.llvm.writer import Index, Unit, Writer
from conversion.codegen.signature import result_homes
from conversion.dialects import scf
from conversion.dialects.func import Call, Func
from conversion.ir import ExecutionError, Operation, Value
from conversion.runtime.abi import size_of
from conversion.runtime.artifact import ENTRY
from typeconv import DYNAMIC, MemRefType
from typeconv.types import row_major_strides

_MOST_BYTES = 1 << 62
"""A cap on sizes: no allocation this large succeeds, and a sum of a few does not overflow."""


def write_entry(unit: Unit, function: Func) -> None:
    w, body, arena = _writer_for(unit, function), function.body, Arena(function)
    unit.arena_bytes, homes = min(arena.size, _MOST_BYTES), result_homes(function)
    # Only LLVM's full backend lets values share stack slots.
    w.needs_full_backend |= stack_words(function) > MOST_STACK_WORDS
    arena_slot = w.variable("ptr", "%arena")

    def address(place: Place) -> str:
        if place.result is not None:
            return w.offset(_load(w, "%results", place.result, "data"), place.offset)
        start = w.let(f"load volatile ptr, ptr {arena_slot}")
        return w.offset(start, min(place.offset, _MOST_BYTES))

    w.places = {op: partial(address, place) for op, place in arena.places.items()}
    for position, argument in enumerate(body.args):
        _bind_argument(w, position, argument)
        w.put_away([argument])
    w.write(body)
    for position, value in enumerate(body.yielded):
        w.take_out([value])
        if position in homes or not value.type.is_static:
            _hand_over(w, position, value, is_on_heap=position not in homes)
        elif position not in arena.in_results:
            _copy_out(w, position, value)
    w.finish(["ptr %arena", "ptr %arguments", "ptr %results"])


def _writer_for(unit: Unit, function: Func) -> Writer:
    if live_values(function) > MOST_LIVE_VALUES:
        return SpillingWriter(unit, ENTRY)
    loops = (op for op in function.skim() if isinstance(op, scf.For | scf.While))
    return Writer(unit, ENTRY, is_hot=any(_has_short_turns(unit, loop) for loop in loops))


def _has_short_turns(unit: Unit, loop: Operation) -> bool:
    """Whether its own code may take much of a loop's time: it holds no loop, and starts no task."""
    calls = (op for region in loop.regions for op in region if isinstance(op, Call))
    is_innermost = not any(isinstance(op, scf.For | scf.While) for op in loop.skim()[1:])
    return is_innermost and unit.task_starters.isdisjoint(symbol(call.callee) for call in calls)


def _field(w: Writer, tensors: str, position: int, name: str) -> str:
    return w.field(w.offset(tensors, size_of("tensor") * position), "tensor", name)


def _load(w: Writer, tensors: str, position: int, name: str) -> str:
    return w.let(f"load volatile ptr, ptr {_field(w, tensors, position, name)}")


def _bind_argument(w: Writer, position: int, argument: Value) -> None:
    type, data = argument.type, partial(_load, w, "%arguments", position, "data")
    if not isinstance(type, MemRefType):
        w.scalars[argument] = memory.load(w, type, data())
        return
    pairs = zip(type.strides, row_major_strides(type.shape), strict=True)
    if any(declared not in (DYNAMIC, actual) for declared, actual in pairs):
        raise ExecutionError(f"the native engine takes row-major arrays, which {type} is not")
    sizes: list[Index] = list(type.shape)
    for axis in (axis for axis, size in enumerate(sizes) if size == DYNAMIC):
        shape = _load(w, "%arguments", position, "shape")
        sizes[axis] = w.let(f"load i64, ptr {w.offset(shape, 8 * axis)}")
    w.memories[argument] = w.contiguous(w.fetched(data), sizes)


def _hand_over(w: Writer, position: int, value: Value, *, is_on_heap: bool) -> None:
    """Returns a result without a copy, by storing its address and shape for the caller."""
    pointer, sizes, _ = w.memories[value]
    [(_, pointer)] = w.refetched([("ptr", pointer)])
    if is_on_heap:
        w.call_runtime("void", "disown", ("ptr", "%context"), ("ptr", pointer))
    w.line(f"store ptr {pointer}, ptr {_field(w, '%results', position, 'data')}")
    if not value.type.is_static:
        shape = _load(w, "%results", position, "shape")
        for axis, size in enumerate(sizes):
            w.line(f"store i64 {size}, ptr {w.offset(shape, 8 * axis)}")


def _copy_out(w: Writer, position: int, value: Value) -> None:
    data = _load(w, "%results", position, "data")
    if isinstance(value.type, MemRefType):
        source, size = w.refetched(w.fields([value])), ("i64", str(byte_count(value)))
        w.call("void", "llvm.memcpy.p0.p0.i64", [("ptr", data), *source, size, ("i1", "false")])
    else:
        memory.store(w, value.type, w.scalars[value], data)
