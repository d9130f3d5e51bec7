"""The edge between native code and Python: the entry function, and calls back to the host."""

from collections.abc import Sequence

from conversion.codegen.arena import Arena, allocation_of, byte_count
from conversion.codegen.llvm import control, memory, scalars
from conversion.codegen.llvm.writer import Index, Memory, Unit, Writer, instructions
from conversion.dialects import scf
from conversion.dialects.func import Func
from conversion.dialects.linalg_ext import Fft, LibraryCall
from conversion.ir import ExecutionError, Value
from typeconv import DYNAMIC, MemRefType, Type
from typeconv.types import row_major_strides

RULE_MODULES = control, memory, scalars
"""Importing one adds its instructions."""

ENTRY = "run"

# Asking NumPy for an address takes a microsecond, so the entry reads the objects as C code would.
_TUPLE_ITEMS = tuple.__basicsize__
_ARRAY_DATA, _ARRAY_SHAPE = object.__basicsize__, object.__basicsize__ + 16


def is_preallocated(type: Type) -> bool:
    """Else the caller passes room for a description of the result."""
    return type.is_static and getattr(type, "layout", None) is None


def description_length(type: Type) -> int:
    """A memref is described by its address, its sizes and its strides."""
    return 1 + 2 * type.rank


def _describe(w: Writer, memories: Sequence[Memory], pointer: str) -> None:
    words = (
        word
        for start, sizes, strides in memories
        for word in (f"ptr {start}", *(f"i64 {x}" for x in (*sizes, *strides)))
    )
    for position, word in enumerate(words):
        w.line(f"store {word}, ptr {w.offset(pointer, 8 * position)}")


def write_entry(unit: Unit, function: Func, arena: Arena) -> None:
    """It takes a tuple of arrays: the arguments, then the results."""
    has_loops = any(isinstance(op, scf.For | scf.While) for op in function.walk())
    w, body = Writer(unit, ENTRY, is_hot=has_loops), function.body
    arrays = [
        w.let(f"load ptr, ptr {w.offset('%arrays', _TUPLE_ITEMS + 8 * position)}")
        for position in range(len(body.args) + len(body.yielded))
    ]
    data = [w.let(f"load ptr, ptr {w.offset(array, _ARRAY_DATA)}") for array in arrays]
    for argument, array, pointer in zip(body.args, arrays, data, strict=False):
        _bind_argument(w, argument, array, pointer)
    results = list(zip(body.yielded, data[len(body.args) :], strict=True))
    w.places = {op: w.offset("%arena", offset) for op, offset in arena.offsets.items()}
    for value, pointer in results:
        if is_preallocated(value.type) and (allocation := allocation_of(value)):
            w.places.setdefault(allocation, pointer)
    w.write(body)
    for value, pointer in results:
        if not isinstance(value.type, MemRefType):
            memory.store(w, value.type, w.scalars[value], pointer)
        elif not is_preallocated(value.type):
            _describe(w, [w.memories[value]], pointer)
        elif (source := w.memories[value].pointer) != pointer:
            copy = [("ptr", pointer), ("ptr", source), ("i64", str(byte_count(value)))]
            w.call("void", "llvm.memcpy.p0.p0.i64", [*copy, ("i1", "false")])
    w.finish(["ptr %arena", "ptr %arrays"], linkage="")


def _bind_argument(w: Writer, argument: Value, array: str, pointer: str) -> None:
    type = argument.type
    if not isinstance(type, MemRefType):
        w.scalars[argument] = memory.load(w, type, pointer)
        return
    pairs = zip(type.strides, row_major_strides(type.shape), strict=True)
    if any(declared not in (DYNAMIC, actual) for declared, actual in pairs):
        raise ExecutionError(f"the native engine takes row-major arrays, which {type} is not")
    sizes: list[Index] = list(type.shape)
    for axis in (axis for axis, size in enumerate(sizes) if size == DYNAMIC):
        shape = w.let(f"load ptr, ptr {w.offset(array, _ARRAY_SHAPE)}")
        sizes[axis] = w.let(f"load i64, ptr {w.offset(shape, 8 * axis)}")
    w.memories[argument] = w.contiguous(pointer, sizes)


@instructions.rule(Fft, LibraryCall)
def host_call(op: Fft | LibraryCall, w: Writer) -> None:
    words = w.on_stack(8 * sum(map(description_length, op.operand_types)))
    _describe(w, [w.memories[value] for value in op.operands], words)
    call = [("ptr", "%context"), ("i64", str(len(w.unit.host_calls))), ("ptr", words)]
    w.unit.host_calls.append(op)
    w.call("void", "runtime_call_host", call)
    w.return_if_failed()
