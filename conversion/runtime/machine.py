"""The processors that code can be generated for."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from itertools import takewhile
from typing import NamedTuple
from uuid import uuid4

from conversion.diagnostics.errors import Error
from conversion.runtime.cache import cached
from conversion.runtime.threads import MOST_THREADS, thread_count

X86, ARM = "x86_64", "aarch64"


class CpuidWord(NamedTuple):
    leaf: int
    subleaf: int
    register: int  # eax, ebx, ecx or edx, counted from 0


X86_FEATURES: Mapping[CpuidWord, Mapping[str, int]] = {
    CpuidWord(1, 0, 2): {
        "sse3": 0, "ssse3": 9, "fma": 12, "sse4.1": 19, "sse4.2": 20, "movbe": 22, "popcnt": 23,
        "avx": 28, "f16c": 29,
    },
    CpuidWord(0x80000001, 0, 2): {"lzcnt": 5},
    CpuidWord(7, 0, 1): {
        "bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17, "avx512cd": 28,
        "avx512bw": 30, "avx512vl": 31,
    },
    CpuidWord(7, 0, 2): {
        "avx512vbmi": 1, "avx512vbmi2": 6, "avx512vnni": 11, "avx512bitalg": 12,
        "avx512vpopcntdq": 14,
    },
    CpuidWord(7, 1, 0): {"avxvnni": 4, "avx512bf16": 5},
}  # fmt: skip
"""The features beyond SSE2 that code may use, each with the CPUID bit that a library tests."""

_V2 = "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"
_V3 = *_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"
_V4 = *_V3, "avx512f", "avx512dq", "avx512cd", "avx512bw", "avx512vl"
CPUS: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    X86: {
        "x86-64": (),
        **dict.fromkeys(["x86-64-v2", "nehalem", "sandybridge", "ivybridge"], _V2),
        **dict.fromkeys(["x86-64-v3", "haswell", "broadwell", "skylake", "alderlake"], _V3),
        **dict.fromkeys(["znver1", "znver2", "znver3"], _V3),
        **dict.fromkeys(["x86-64-v4", "skylake-avx512", "cascadelake", "icelake-server"], _V4),
        **dict.fromkeys(["sapphirerapids", "znver4", "znver5"], _V4),
    },
    ARM: dict.fromkeys(
        ["generic", "cortex-a53", "cortex-a55", "cortex-a72", "cortex-a76", "cortex-a78",
         "neoverse-n1", "neoverse-n2", "neoverse-v1", "neoverse-v2", "apple-m1"],
        (),
    ),
}  # fmt: skip
"""The known processors of each architecture, with the baseline first.

LLVM itself would take a misspelled name for the baseline.
"""


class Machine(NamedTuple):
    triple: str
    cpu: str  # what the code is tuned for
    features: tuple[str, ...]  # what it may use beyond the baseline
    threads: int  # how many the work is split for; the code is right on any number

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0]

    @property
    def is_x86(self) -> bool:
        return self.architecture == X86

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512f" in self.features else 32 if "avx2" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and self.vector_bytes < 64 else 32

    @property
    def converts_f16(self) -> bool:
        return "f16c" in self.features or not self.is_x86

    def runs(self, other: "Machine") -> bool:
        """Whether code that was generated for the other runs here."""
        return self.architecture == other.architecture and {*other.features} <= {*self.features}


def host_machine() -> Machine:
    return Machine(*_host_processor(), thread_count())


@cache
def _host_processor() -> tuple[str, str, tuple[str, ...]]:
    return cached("processor", _processor_key, _ask_llvm)


def _processor_key() -> str:
    """A cache key for this processor, from the stable lines of `/proc/cpuinfo`.

    It also covers llvmlite's version and the features that we ask about.
    """
    import llvmlite

    lines = [uuid4().hex]
    with suppress(OSError), open("/proc/cpuinfo") as file:
        lines = [x for x in takewhile(str.strip, file) if not re.match("(?i)cpu mhz|bogomips", x)]
    return sha256(ascii((lines, llvmlite.__version__, X86_FEATURES)).encode()).hexdigest()


def _ask_llvm() -> tuple[str, str, tuple[str, ...]]:
    import llvmlite.binding as llvm  # not needed for a saved library, or on a cache hit

    present = llvm.get_host_cpu_features()
    known = (feature for word in X86_FEATURES.values() for feature in word)
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), tuple(filter(present.get, known))


def machine_for(triple: str | None, cpu: str | None, threads: int | None = None) -> Machine:
    """The machine to compile for: this processor or, with a `triple`, that one's baseline."""
    host = host_machine()
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise Error(f"the number of threads must be from 1 to {MOST_THREADS}, not {threads}")
    machine = host._replace(
        triple=_normalized(triple or host.triple), threads=threads or host.threads
    )
    if (cpu == "native" and machine.architecture == host.architecture) or not (cpu or triple):
        return machine
    cpus = CPUS[machine.architecture]
    cpu = cpu or next(iter(cpus))
    if cpu not in cpus:
        note = f"choose one of: {', '.join(cpus)}"
        raise Error(f"'{cpu}' is not a known {machine.architecture} processor", notes=[note])
    return machine._replace(cpu=cpu, features=cpus[cpu])


def _normalized(triple: str) -> str:
    architecture, *rest = triple.split("-")
    if architecture not in CPUS or "linux" not in rest or rest[-1] not in ("linux", "gnu", "musl"):
        note = "the triples are x86_64-linux-gnu and aarch64-linux-gnu, or -musl"
        raise Error(f"cannot generate a library for '{triple}'", notes=[note])
    return f"{architecture}-unknown-linux-{'musl' if rest[-1] == 'musl' else 'gnu'}"
