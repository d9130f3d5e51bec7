"""The `mlir` engine: stock MLIR lowers the `upstream` target to LLVM IR, which llvmlite runs."""

import ctypes
import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np

from conversion.engines.tools import MissingTool, Run, result_types, run_tool
from conversion.runtime.arrays import Array, dtype_of
from typeconv import Type

TO_LLVM = (
    "func.func(llvm-request-c-wrappers)",
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map}",
    "buffer-deallocation-pipeline",
    "convert-bufferization-to-memref",
    "convert-linalg-to-loops",
    "convert-complex-to-standard",
    "convert-math-to-funcs",
    "arith-expand",
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "convert-math-to-llvm{approximate-log1p=false}",
    "convert-math-to-libm",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
)


def compile(text: str) -> Run:
    results = result_types(text, "mlir")
    pipeline = f"--pass-pipeline=builtin.module({','.join(TO_LLVM)})"
    lowered = run_tool(_tool("mlir-opt"), pipeline, given=text.encode())
    code = run_tool(_tool("mlir-translate"), "--mlir-to-llvmir", given=lowered)
    libc = _prepared_libc()
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(code.decode()), machine)
    engine.finalize_object()

    def run(*arrays: Array) -> Sequence[Array]:
        # A memref is its allocation, its data, an offset, its sizes and its strides.
        lengths = [3 + 2 * type.rank for type in results]
        returned = np.zeros(sum(lengths), np.int64)
        memrefs = [returned] * bool(results) + list(map(_memref, arrays))
        prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(memrefs))
        prototype(engine.get_function_address("_mlir_ciface_main"))(*(x.ctypes for x in memrefs))
        given = [x.tolist() for x in np.split(returned, np.cumsum(lengths, dtype=int))[:-1]]
        copies = list(map(_copied, given, results))
        for allocation in {memref[0] for memref in given}:
            libc.free(ctypes.c_void_p(allocation))
        return copies

    return run


def _tool(name: str) -> Path:
    """Debian puts the version after the name."""
    if found := shutil.which(f"{name}-22") or shutil.which(name):
        return Path(found)
    raise MissingTool(
        f"the mlir engine needs {name} of MLIR 22 on the PATH",
        notes=["Debian's package is mlir-22-tools"],
    )


@cache
def _prepared_libc() -> ctypes.CDLL:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    support = _tool("mlir-opt").resolve().parents[1].glob("lib/libmlir_c_runner_utils.so*")
    for library in ("libm.so.6", "libgcc_s.so.1", *support):
        llvm.load_library_permanently(str(library))
    libc = ctypes.CDLL(None)
    # A failed `cf.assert` prints its message and aborts, which flushes nothing.
    libc.setbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None)
    return libc


def _memref(array: Array) -> Array:
    strides = [stride // array.itemsize for stride in array.strides]
    return np.array([array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides], np.int64)


def _copied(memref: list[int], type: Type) -> Array:
    _, data, offset, *layout = memref
    result = np.empty(layout[: type.rank], dtype_of(type.element))
    ctypes.memmove(result.ctypes.data, data + offset * result.itemsize, result.nbytes)
    return result
