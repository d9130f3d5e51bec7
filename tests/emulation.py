"""Runs a saved library from a C program, on a processor that QEMU emulates."""

import math
import subprocess
from functools import cache
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from oracles import tool

from conversion.codegen.signature import signature_of
from hlo_frontend.source import entry_of


class Processor(NamedTuple):
    architecture: str
    cpu: str  # as `compile` names it
    emulated: str  # as QEMU does


ARM = Processor("aarch64", "cortex-a72", "cortex-a72")
AVX2 = Processor("x86_64", "x86-64-v3", "Haswell")
SSE2 = Processor("x86_64", "x86-64", "qemu64")


class Failure(Exception):
    """The status of a run, and its message."""


@cache
def folder():
    return TemporaryDirectory()


def emulate(lowered, arrays, processor):
    library = Path(folder().name, "model.so")
    triple = f"{processor.architecture}-linux-gnu"
    lowered.compile_to(library, triple=triple, cpu=processor.cpu)
    caller = library.with_name(processor.architecture)
    if not caller.exists():
        source = Path(__file__).parent / "native" / "call_library.c"
        subprocess.run(
            [tool(f"{triple}-gcc"), source, "-I", library.parent, "-o", caller], check=True
        )

    signature = signature_of(entry_of(lowered.module))
    emulator = tool(f"qemu-{processor.architecture}"), "-cpu", processor.emulated
    command = *emulator, "-L", f"/usr/{triple}", caller, library
    done = subprocess.run(command, input=_request(signature, arrays), capture_output=True)
    if done.returncode:
        raise Failure(done.returncode, done.stderr.decode())
    answer = BytesIO(done.stdout)
    return [_next_result(answer, spec) for spec in signature.results]


def _request(signature, arrays):
    def numbers(*values):
        return np.int64(values).tobytes()

    parts = [numbers(len(arrays), len(signature.results))]
    for x in signature.checked(arrays):
        parts += numbers(x.ndim, *x.shape, x.nbytes), x.tobytes()
    for spec in signature.results:
        size = math.prod(spec.shape) * spec.dtype.itemsize if spec.is_static else -1
        parts.append(numbers(len(spec.shape), spec.dtype.itemsize, size))
    return b"".join(parts)


def _next_result(answer, spec):
    shape = spec.shape if spec.is_static else np.frombuffer(answer.read(8 * len(spec.shape)), "i8")
    data = answer.read(math.prod(shape) * spec.dtype.itemsize)
    return np.frombuffer(data, spec.dtype).reshape(shape)
