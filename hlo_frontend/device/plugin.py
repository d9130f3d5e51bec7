"""Starts the device, and serves the functions of PJRT that are written in Python."""

import threading
import traceback
from collections.abc import Callable
from ctypes import Structure
from functools import cache
from typing import Any

from conversion.ir import Error
from hlo_frontend.device import buffers, client, executables, jax_internals, pjrt
from hlo_frontend.device.handles import Held, deliver
from hlo_frontend.device.records import ErrorRecord, Text
from hlo_frontend.device.table import Server, Table

Handler = Callable[[Structure], None]


def start() -> Any:
    """A new client. JAX asks for another after `clear_backends`."""
    _load()
    return jax_internals.new_client()


@cache
def _load() -> None:
    jax_internals.load_plugin(_table().address)


@cache
def _table() -> Table:
    look_up_device = _server(pjrt.LookupDeviceArgs, client.look_up_device)
    return Table({
        "Plugin_Attributes": _server(pjrt.PluginAttributesArgs, client.plugin_attributes),
        "Client_Create": _server(pjrt.ClientCreateArgs, client.create),
        "Client_LookupDevice": look_up_device,
        "Client_LookupAddressableDevice": look_up_device,
        "Client_DefaultDeviceAssignment": _server(pjrt.AssignmentArgs, client.default_assignment),
        "Client_BufferFromHostBuffer": _server(pjrt.BufferFromHostArgs, buffers.from_host),
        "Client_CreateViewOfDeviceBuffer": _server(pjrt.CreateViewArgs, buffers.view_of_foreign),
        "Buffer_ToHostBuffer": _server(pjrt.ToHostArgs, buffers.to_host),
        "Buffer_CopyToMemory": _server(pjrt.CopyToMemoryArgs, buffers.copy_to_memory),
        "Client_Compile": _server(
            pjrt.CompileArgs, executables.load, executables.abandon_loading
        ),
        "LoadedExecutable_Execute": _server(
            pjrt.ExecuteArgs, executables.execute, executables.abandon_executing
        ),
    })  # fmt: skip


def _server(arguments: type[Structure], handler: Handler, abandon: Handler | None = None) -> Server:
    """Wraps a handler for the table of C functions.

    After an interruption, `abandon` ends the call; without one, the handler runs again.
    """

    def serve(address: int, was_interrupted: bool) -> int:
        try:
            take_notice = _table().take_notice
            while posted := take_notice():
                deliver(posted)
            (abandon if abandon and was_interrupted else handler)(arguments.from_address(address))
        except BaseException as error:
            is_main = threading.current_thread() is threading.main_thread()
            if is_main and not isinstance(error, Exception):
                raise  # the table's code passes it on, which it can do only to the main thread
            return _error_for(error)
        return 0

    return serve


def _error_for(error: BaseException) -> int:
    if isinstance(error, Error):
        code, message = pjrt.ErrorCode.INVALID_ARGUMENT, f"on the hlo device: {error}"
    elif isinstance(error, MemoryError):
        code, message = pjrt.ErrorCode.RESOURCE_EXHAUSTED, "the hlo device is out of memory"
    else:  # such as an exception in a callback
        lines = traceback.format_exception(error)
        code, message = pjrt.ErrorCode.INTERNAL, f"on the hlo device: {''.join(lines).rstrip()}"
    return Held(ErrorRecord(message=Text.of(message), code=code)).handle
