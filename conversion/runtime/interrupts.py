"""Lets Python's signal handlers run while native code does, so that Ctrl-C stops a program."""

import ctypes
import threading
from collections.abc import Generator
from typing import Any

raised: list[BaseException] = []
"""What a handler raised, until the call that it stopped raises it again."""

Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
_object_at: Any = ctypes.py_object.from_address


def _watch() -> Generator[int, int | None, None]:
    """The body of the `should_stop` callback, which catches what signal handlers raise.

    Handlers run as soon as Python does. A generator is inside its `try` by then; a function is not,
    and ctypes would swallow the exception. For that reason, requests for routines pass through too.
    """
    while True:
        try:
            failed = 0
            while True:
                request = yield failed or len(raised)
                failed = _object_at(request).value(request) if request else 0
        except GeneratorExit:
            return
        except BaseException as error:
            raised.append(error)


_watchers: list[tuple[Any, object, int]] = []  # each with its callback, and the address of that


def should_stop_address() -> int:
    """The address of the `should_stop` callback, or 0 on a thread that gets no signals."""
    if threading.current_thread() is not threading.main_thread():
        return 0
    for watcher, _, address in _watchers:
        if watcher.gi_suspended:  # it is running if a routine or a handler makes this call
            return address
    next(fresh := _watch())
    callback = Callback(fresh.send)
    address = ctypes.cast(callback, ctypes.c_void_p).value or 0
    _watchers.append((fresh, callback, address))
    return address
