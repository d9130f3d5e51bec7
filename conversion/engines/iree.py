"""The `iree` engine: IREE compiles the `iree` target for this processor, and runs it."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from conversion.engines.tools import MissingTool, Run, result_types, run_tool
from conversion.ir import ExecutionError
from conversion.runtime.arrays import Array, dtype_of

FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-llvmcpu-link-embedded=false",  # f64 functions need the system's libm
    "--iree-input-demote-f64-to-f32=false",
)


def compile(text: str) -> Run:
    results = result_types(text, "iree")
    try:
        runtime, binaries = map(import_module, ("iree.runtime", "iree.compiler.tools.binaries"))
    except ImportError:
        raise MissingTool(
            "the iree engine needs IREE", notes=["pip install 'hlo-frontend[iree]'"]
        ) from None
    code = run_tool(binaries.find_tool("iree-compile"), "-", *FLAGS, given=text.encode())
    instance, device = runtime.VmInstance(), runtime.get_device("local-task")
    module = runtime.VmModule.copy_buffer(instance, code)
    context = runtime.VmContext(instance, [runtime.create_hal_module(instance, device), module])

    def run(*arrays: Array) -> Sequence[Array]:
        given, returned = runtime.VmVariantList(len(arrays)), runtime.VmVariantList(len(results))
        for array in arrays:
            given.push_ref(_to_device(runtime, device, array))
        try:
            context.invoke(module.lookup_function("main"), given, returned)
        except (RuntimeError, ValueError) as error:
            raise ExecutionError(f"IREE's runtime fails: {str(error).splitlines()[0]}") from None
        views = (returned.get_as_object(i, runtime.HalBufferView) for i in range(len(results)))
        return [_to_host(x, dtype_of(type.element)) for x, type in zip(views, results, strict=True)]

    return run


def _to_device(runtime: Any, device: Any, array: Array) -> Any:
    """As bytes, since NumPy's buffers know no bfloat16."""
    buffer = device.allocator.allocate_buffer_copy(
        memory_type=runtime.MemoryType.DEVICE_LOCAL,
        allowed_usage=runtime.BufferUsage.DEFAULT | runtime.BufferUsage.MAPPING,
        device=device,
        buffer=array.reshape(-1).view(np.uint8),
    )
    return runtime.HalBufferView(buffer, array.shape, _element_type(runtime, array.dtype))


def _element_type(runtime: Any, dtype: np.dtype[Any]) -> int:
    kinds = {"b": "BOOL", "i": "INT", "u": "INT", "c": "COMPLEX"}
    name = f"{kinds.get(dtype.kind, 'FLOAT')}_{8 * dtype.itemsize}"
    if dtype.name == "bfloat16":
        name = "BFLOAT_16"
    elif dtype.name.startswith("float8"):
        name += dtype.name.removeprefix("float8").upper().replace("FN", "_FN")
    if not hasattr(runtime.HalElementType, name):
        raise ExecutionError(f"IREE's runtime has no arrays of {dtype}")
    return int(getattr(runtime.HalElementType, name))


def _to_host(view: Any, dtype: np.dtype[Any]) -> Array:
    if 0 in view.shape:
        return np.empty(view.shape, dtype)
    data = view.map().asarray([view.byte_length], np.dtype(np.uint8))
    return np.array(data).view(dtype).reshape(view.shape)
