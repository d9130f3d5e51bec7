"""Calls of routines, which the host runs."""

from conversion.codegen.llvm.writer import Writer, instructions
from conversion.dialects.linalg_ext import Fft, LibraryCall
from conversion.runtime.artifact import HostCall
from conversion.runtime.signature import ArraySpec


@instructions.rule(Fft, LibraryCall)
def host_call(op: Fft | LibraryCall, w: Writer) -> None:
    """Calls the host with the address, the sizes and the strides of each operand."""
    words = [
        word
        for start, sizes, strides in map(w.memories.__getitem__, op.operands)
        for word in (f"ptr {start}", *(f"i64 {x}" for x in (*sizes, *strides)))
    ]
    description, number = w.local(8 * len(words)), str(len(w.unit.host_calls))
    for position, word in enumerate(words):
        w.line(f"store {word}, ptr {w.offset(description, 8 * position)}")
    inputs, outputs = (
        tuple(ArraySpec.of(x.type) for x in side) for side in (op.inputs, op.outputs)
    )
    location = op.location and op.location.saved()
    w.unit.host_calls.append(HostCall(op.routine, op.option_texts, inputs, outputs, location))
    w.call_runtime("void", "call_host", ("ptr", "%context"), ("i64", number), ("ptr", description))
    w.return_if_failed()
