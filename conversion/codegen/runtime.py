"""The Python side of `runtime.ll`: its records, and the threads of its pool."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from importlib.resources import files

import llvmlite.binding as llvm
import numpy as np

from conversion.codegen.host import host
from conversion.codegen.jit import MachineCode
from conversion.ir import ExecutionError

THREADS_VARIABLE = "HLO_FRONTEND_THREADS"
MOST_THREADS = 256

HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64))

_BLOCK_HEADER = 32
_POOL_HEADER_WORDS = _SHARE_WORDS = 16


class Context(ctypes.Structure):
    """The state of one run."""

    _fields_ = (
        ("failure", ctypes.c_int64),
        ("pool", ctypes.c_void_p),
        ("host", HostFunction),
        ("lock", ctypes.c_int64),
        ("blocks", ctypes.c_void_p),
        ("live_bytes", ctypes.c_int64),
        ("peak_bytes", ctypes.c_int64),
    )

    def free_all(self) -> None:
        while self.blocks:
            _free()(ctypes.addressof(self), self.blocks + _BLOCK_HEADER)


def _keep_for_ever(thing: object) -> None:
    """Workers still run while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


@cache
def load_runtime() -> MachineCode:
    hint = "call void @llvm.x86.sse2.pause()" if host().is_x86 else ""
    pause = f"define internal void @pause() {{\n{hint}\nret void\n}}"
    text = files(__package__).joinpath("runtime.ll").read_text()
    code = MachineCode(f"{text}\n{pause}", optimize=False)
    _keep_for_ever(code)
    for name in ("allocate", "free", "run_tasks", "call_host"):
        llvm.add_symbol(f"runtime_{name}", code.address(f"runtime_{name}"))
    return code


@cache
def _free() -> Callable[[int, int], None]:
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
    return prototype(load_runtime().address("runtime_free"))


def thread_count() -> int:
    setting = os.environ.get(THREADS_VARIABLE)
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, MOST_THREADS)
    if not (setting.isdecimal() and 1 <= int(setting) <= MOST_THREADS):
        raise ExecutionError(
            f"{THREADS_VARIABLE} must be from 1 to {MOST_THREADS}, not '{setting}'"
        )
    return int(setting)


@cache
def pool_address() -> int:
    """Starts the workers, the first time."""
    threads = thread_count()
    pool = np.zeros(_POOL_HEADER_WORDS + _SHARE_WORDS * threads, np.int64)
    pool[:3] = threads, *os.pipe()
    _keep_for_ever(pool)
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
    serve = prototype(load_runtime().address("runtime_serve"))
    for thread in range(1, threads):
        arguments = pool.ctypes.data, thread
        threading.Thread(target=serve, args=arguments, name="hlo-worker", daemon=True).start()
    return pool.ctypes.data


os.register_at_fork(after_in_child=pool_address.cache_clear)  # a child has none of the workers
