"""Lets Python's signal handlers run while native code does, so that Ctrl-C stops a program."""

import ctypes
import threading
from collections.abc import Generator

raised: list[BaseException] = []
"""What a handler raised, until the call that it stopped raises it again."""


def _watch() -> Generator[int, object, None]:
    """Handlers run as soon as Python does. A generator is inside its `try` by then; a function
    is not, and ctypes would swallow the exception.
    """
    while True:
        try:
            while True:
                yield len(raised)
        except GeneratorExit:
            return
        except BaseException as error:
            raised.append(error)


_watcher = _watch()
next(_watcher)
_callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(_watcher.send)
_address = ctypes.cast(_callback, ctypes.c_void_p).value or 0


def should_stop_address() -> int:
    """The `should_stop` of a call. Only the main thread handles signals."""
    return _address if threading.current_thread() is threading.main_thread() else 0
