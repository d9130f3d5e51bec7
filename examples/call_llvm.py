"""Calls the `main` that stock MLIR compiled: `call_llvm.py MODULE.mlir CODE.ll OUT.npz X.npy ...`.

MODULE.mlir is our `upstream` output, which tells the types of the results.
"""

import ctypes
import shutil
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np

import hlo_frontend as hf
from conversion.execute.arrays import dtype_of
from conversion.rewrite.signatures import original_signature


def compile_main(code):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    installation = (
        Path(shutil.which("mlir-opt-22") or shutil.which("mlir-opt")).resolve().parents[1]
    )
    support = next(installation.glob("lib/libmlir_c_runner_utils.so*"))
    for library in ("libm.so.6", "libgcc_s.so.1", support):
        llvm.load_library_permanently(str(library))
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(code), machine)
    engine.finalize_object()

    def main(*memrefs):
        prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(memrefs))
        prototype(engine.get_function_address("_mlir_ciface_main"))(*(x.ctypes for x in memrefs))

    return main


def call(main, inputs, result_types):
    """A memref is its allocation, its data, an offset, its sizes and its strides."""
    memrefs = [
        np.array(
            [x.ctypes.data, x.ctypes.data, 0, *x.shape, *np.array(x.strides, int) // x.itemsize]
        )
        for x in inputs
    ]
    lengths = [3 + 2 * type.rank for type in result_types]
    returned = np.zeros(sum(lengths), np.int64)
    main(returned, *memrefs)
    for type, memref in zip(result_types, np.split(returned, np.cumsum(lengths)), strict=False):
        _, data, offset, *layout = memref.tolist()
        result = np.empty(layout[: type.rank], dtype_of(type.element))
        ctypes.memmove(result.ctypes.data, data + offset * result.itemsize, result.nbytes)
        yield result


if __name__ == "__main__":
    module, code, output, *inputs = sys.argv[1:]
    types = original_signature(hf.load(module).symbols()["main"]).results
    arrays = [np.asarray(np.load(path), order="C") for path in inputs]
    np.savez(output, *call(compile_main(Path(code).read_text()), arrays, types))
