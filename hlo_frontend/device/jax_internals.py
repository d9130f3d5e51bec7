"""All that the device needs of JAX's private names."""

import ctypes
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any
from uuid import uuid4

import jax
from jax._src import compilation_cache, compiler, xla_bridge
from jax._src.lib import xla_client  # type: ignore[attr-defined]
from jax.errors import JaxRuntimeError
from jax.extend.mlir import ir

from conversion.ir import Error
from hlo_frontend.device.client import PLATFORM_VERSION
from hlo_frontend.device.programs import Program, compile_program
from hlo_frontend.device.records import forever
from hlo_frontend.importers.closures import text_without_arrays

_NAME = "hlo"
_FIRST_PROCESS = os.getpid()
_FORKS_COMPILE_SINCE = 0, 12, 2

_compiled: dict[str, Program] = {}  # by their tickets, while jaxlib makes executables of them


def load_plugin(api: int) -> None:
    """Registers the `PJRT_Api` at the address `api`, and hooks JAX's compilation."""
    signature = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    )
    capsule = signature(("PyCapsule_New", ctypes.pythonapi))(api, forever(b"pjrt_c_api"), None)
    compiler.backend_compile_and_load = _compiling_first(compiler.backend_compile_and_load)
    # Our executables cannot be serialized, but jaxlib tells JAX that those of any `cpu` can.
    is_cached = compilation_cache.is_cache_used
    compilation_cache.is_cache_used = lambda backend: not _is_ours(backend) and is_cached(backend)
    xla_client.load_pjrt_plugin_with_c_api(_NAME, capsule)


def new_client() -> Any:
    """Makes our client.

    It is also the backend `cpu`, unless the user asks for both, and XLA's own is `xla`. JAX looks a
    backend up by its platform, so callbacks and DLPack would otherwise reach XLA.
    """
    client = xla_bridge.make_pjrt_c_api_client(_NAME)
    xla_bridge._backends["xla"] = xla_bridge.make_cpu_client()
    xla_bridge._backends.setdefault("cpu", client)  # a later `cpu` in the list replaces it
    return client


def _is_ours(backend: Any) -> bool:
    return PLATFORM_VERSION in backend.platform_version  # jaxlib may put a line before it


def _compiling_first(original: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a module as JAX made it, before it goes through jaxlib.

    jaxlib would expand its CHLO ops, whose lowering is to be ours, and would not pass on the
    functions that it calls back.
    """
    signature = inspect.signature(original)
    if lacking := {"backend", "module", "host_callbacks"} - signature.parameters.keys():
        raise TypeError(f"backend_compile_and_load has no parameter '{min(lacking)}'")

    @wraps(original)
    def compile_and_load(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        if not _is_ours(given["backend"]):
            return original(*args, **kwargs)
        try:
            _refuse_fork_that_would_hang()
            text, arrays = text_without_arrays(given["module"])
            program = compile_program(text, arrays, given["host_callbacks"])
        except Error as error:
            raise JaxRuntimeError(f"INVALID_ARGUMENT: on the hlo device: {error}") from error
        with _ticket_on(given["module"], program):
            return original(*args, **kwargs)

    return compile_and_load


def _refuse_fork_that_would_hang() -> None:
    if os.getpid() != _FIRST_PROCESS and jax.__version_info__ < _FORKS_COMPILE_SINCE:
        raise Error(
            f"a fork cannot compile with jax {jax.__version__}, which would wait for lost threads",
            notes=["call the function once before the fork, or start the process with `spawn`"],
        )


@contextmanager
def _ticket_on(module: Any, program: Program) -> Iterator[None]:
    """Marks the module with a unique attribute, by which `compiled_for` finds its program.

    A thread-local would not do, since jaxlib may call us on another thread.
    """
    ticket, attributes = f"hlo_frontend.ticket_{uuid4().hex}", module.operation.attributes
    attributes[ticket], _compiled[ticket] = ir.UnitAttr.get(module.context), program
    try:
        yield
    finally:
        del attributes[ticket], _compiled[ticket]


def compiled_for(code: bytes) -> Program | None:
    """The program whose ticket is in this serialized module."""
    return next((x for ticket, x in _compiled.copy().items() if ticket.encode() in code), None)
