"""Executables: programs as jaxlib holds them, which take and give buffers."""

from collections.abc import Iterable
from ctypes import Structure, addressof, c_int, c_int64, c_size_t, string_at
from typing import Any

from conversion.ir import Error
from conversion.runtime.arrays import Array
from hlo_frontend.device import pjrt
from hlo_frontend.device.buffers import new_buffer
from hlo_frontend.device.client import DEVICE, READY_EVENT
from hlo_frontend.device.handles import HELD, Held
from hlo_frontend.device.jax_internals import compiled_for
from hlo_frontend.device.programs import Program, compile_program
from hlo_frontend.device.records import ExecutableRecord, MemoryKinds, Owner, Span, Text, array_of
from hlo_frontend.importers.jaxlib_bridge import program_as_text

_ON_DEVICE_0 = b"\x08\x01\x10\x01\x1a\x03\x0a\x01\x00"
"""A `DeviceAssignmentProto`: one replica of one computation, whose devices are [0]."""


def load(args: Structure) -> None:
    """Makes an executable. A program from `jit` is compiled already; any other is compiled here."""
    given = args.program.contents
    code = string_at(given.code, given.code_size)
    is_hlo = string_at(given.format, given.format_size) != b"mlir"
    program = compiled_for(code) or compile_program(program_as_text(code, is_hlo))
    args.executable = Held(_record_of(program), program).handle


def _record_of(program: Program) -> ExecutableRecord:
    shapes = [shape for _, shape in program.output_types]
    record = ExecutableRecord(
        name=Text.of(program.name),
        num_replicas=1,
        num_partitions=1,
        devices=Span.of(pjrt.Handle, [DEVICE]),
        logical_ids=Span.of(c_int * 2, [(0, 0)]),  # a replica and a partition
        assignment=Text.of(_ON_DEVICE_0),
        assignment_owner=Owner.none(),
        num_outputs=len(shapes),
        output_types=Span.of(c_int, [output.element_type for output in program.outputs]),
        output_dims=array_of(c_int64, [size for shape in shapes for size in shape]),
        output_ranks=array_of(c_size_t, list(map(len, shapes))),
        output_memories=MemoryKinds.of(program.output_memories),
        parameter_memories=MemoryKinds.of(program.parameter_memories),
    )
    record.executable = addressof(record)
    return record


def abandon_loading(args: Structure) -> None:
    raise Error("the compilation was interrupted")


def execute(args: Structure) -> None:
    program = HELD[args.executable].contents
    buffers = [HELD[handle] for handle in args.argument_lists[0][: args.num_args]]
    arrays = [buffer.contents for buffer in buffers]
    if program.donated:
        _donate(program.donated, args.options.contents, buffers, arrays)
    _give(args, program, program(arrays))


def abandon_executing(args: Structure) -> None:
    """Ends an interrupted run with deleted arrays.

    An error would reach the caller ahead of the interruption.
    """
    program = HELD[args.executable].contents
    _give(args, program, [None] * len(program.outputs))


def _donate(donated: list[int], options: Any, buffers: list[Held], arrays: list[Array]) -> None:
    """Deletes the donated buffers.

    An array that must not change is made read-only, so that the engine takes a copy.
    """
    kept = options.non_donatable_input_indices[: options.num_non_donatable_input_indices]
    for position in donated:
        if position not in kept:
            buffers[position].delete()
        if position in kept or buffers[position].is_borrowed:
            arrays[position] = arrays[position].view()
            arrays[position].flags.writeable = False


def _give(args: Structure, program: Program, results: Iterable[Array | None]) -> None:
    outputs = args.output_lists[0]
    for position, handle in enumerate(map(new_buffer, program.outputs, results)):
        outputs[position] = handle
    if events := args.device_complete_events:
        events[0] = READY_EVENT
