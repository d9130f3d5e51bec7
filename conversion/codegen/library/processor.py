"""The code with which a library makes sure that the processor can run it."""

import platform
from importlib.resources import files

from conversion.ir import Error
from conversion.runtime.abi import Status
from conversion.runtime.machine import X86, X86_FEATURES, Machine
from conversion.runtime.support import failure_record

_AVX_REGISTERS, _AVX512_REGISTERS = 0x06, 0xE6  # as bits of XCR0


def processor_check(machine: Machine) -> list[str]:
    """Defines `@runs_here()`, and the failure `@unsupported`."""
    message = f"error: the library was compiled for {machine.cpu}, and this processor lacks"
    message += f" some of {', '.join(machine.features)}; compile it with another --cpu"
    failure = failure_record("unsupported", Status.UNSUPPORTED_CPU, message)
    if not machine.features:
        return [failure, "define internal i1 @runs_here() {\nret i1 true\n}"]
    if platform.machine() != X86:
        raise Error(f"only an x86 processor can compile for {machine.cpu}; use --cpu x86-64")
    tests = []
    for word, bits in X86_FEATURES.items():
        if mask := sum(1 << bit for name, bit in bits.items() if name in machine.features):
            tests.append(f"@has_bits({', '.join(f'i32 {x}' for x in (*word, mask))})")
    if "avx" in machine.features:
        kinds = _AVX512_REGISTERS if "avx512f" in machine.features else _AVX_REGISTERS
        tests.append(f"@saves_registers(i32 {kinds})")
    lines = ["define internal i1 @has_features() {", "%all0 = and i1 true, true"]
    for i, test in enumerate(tests):
        lines += f"%has{i} = call i1 {test}", f"%all{i + 1} = and i1 %all{i}, %has{i}"
    lines += f"ret i1 %all{len(tests)}", "}"
    return [failure, files(__package__).joinpath("x86.ll").read_text(), *lines]
