"""The code that every compiled program calls: the start of a run, a heap and a thread pool.

It is LLVM IR, with two shorthands for the records of `abi`: `%pool->gate` is the address of that
field of the record that the name tells, and `sizeof(pool)` is the size of one.
"""

import re
from importlib.resources import files
from itertools import count

from conversion.runtime.abi import Status, offset_of, size_of
from conversion.runtime.machine import ARM, X86, Machine
from conversion.runtime.threads import MOST_THREADS

_FIELD = re.compile(r"([%@](\w+))->(\w+)")
_SPIN_HINTS = {X86: "call void @llvm.x86.sse2.pause()", ARM: "call void @llvm.aarch64.hint(i32 1)"}
_FLOAT_MODES = {
    X86: (0x1F80, """%slot = alloca i32
        call void @llvm.x86.sse.stmxcsr(ptr %slot)
        %held = load i32, ptr %slot
        %narrow = trunc i64 %new to i32
        store i32 %narrow, ptr %slot
        call void @llvm.x86.sse.ldmxcsr(ptr %slot)
        %old = zext i32 %held to i64"""),
    ARM: (0, """%old = call i64 @llvm.aarch64.get.fpcr()
        call void @llvm.aarch64.set.fpcr(i64 %new)"""),
}  # fmt: skip
"""For each architecture: the IEEE default of its float control register, and code to swap it."""


def support_code(machine: Machine) -> str:
    parts = (files(__package__).joinpath(f"{x}.ll").read_text() for x in ("call", "heap", "pool"))
    hint = _SPIN_HINTS.get(machine.architecture, "")
    mode, swap = _FLOAT_MODES.get(machine.architecture, (0, "%old = add i64 0, 0"))
    text = "\n".join(parts).replace("MOST_THREADS", str(MOST_THREADS))
    return "\n".join([
        expanded(text.replace("IEEE_MODE", str(mode))),
        f"define internal i64 @swap_float_mode(i64 %new) {{\n{swap}\nret i64 %old\n}}",
        f"define internal void @spin() {{\n{hint}\nret void\n}}",
        failure_record("no_memory", Status.OUT_OF_MEMORY, "error: there is not enough memory"),
        failure_record("stopped", Status.STOPPED, "error: the run was stopped"),
    ])  # fmt: skip


def expanded(text: str) -> str:
    lines: list[str] = []
    numbers = count()

    def address(field: re.Match[str]) -> str:
        name, offset = f"%{field[3]}.{next(numbers)}", offset_of(field[2], field[3])
        lines.append(f"{name} = getelementptr i8, ptr {field[1]}, i64 {offset}")
        return name

    for line in re.sub(r"sizeof\((\w+)\)", lambda x: str(size_of(x[1])), text).splitlines():
        lines.append(_FIELD.sub(address, line))
    return "\n".join(lines)


def string_constant(text: str) -> str:
    """A C string, with its type."""
    data = text.replace("\0", " ").encode(errors="backslashreplace") + b"\0"
    escaped = re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%02X" % byte[0][0], data)
    return f'[{len(data)} x i8] c"{escaped.decode()}"'


def failure_record(name: str, status: Status, text: str) -> str:
    string = string_constant(text)
    type = string[: string.index("]") + 1]
    return f"@{name} = private constant {{i64, {type}}} {{i64 {status}, {string}}}"
