"""What the processor that runs this can do."""

from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm


class Host(NamedTuple):
    cpu: str
    features: str
    vector_bytes: int
    vector_registers: int
    converts_f16: bool
    is_x86: bool


def host() -> Host:
    return _detected()


@cache
def _detected() -> Host:
    features = llvm.get_host_cpu_features()
    is_x86 = llvm.get_process_triple().startswith("x86")
    vector_bytes = 64 if features.get("avx512f") else 32 if features.get("avx2") else 16
    registers = 16 if is_x86 and vector_bytes < 64 else 32
    converts_f16 = bool(features.get("f16c")) or not is_x86
    return Host(
        llvm.get_host_cpu_name(), features.flatten(), vector_bytes, registers, converts_f16, is_x86
    )
