"""The table of C functions that jaxlib calls, as machine code.

jaxlib calls getters and destructors while an exception unwinds and after Python has exited, so they
must not enter Python. A getter copies from a record, and a destructor posts a notice.
"""

import ctypes
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from importlib.resources import files
from string import Template

from conversion.runtime.llvm import LoadedCode, object_code
from conversion.runtime.machine import host_machine
from hlo_frontend.device import pjrt
from hlo_frontend.device.handles import Notice
from hlo_frontend.device.records import GETTERS, ErrorRecord, Record, Text, forever

Server = Callable[[int, bool], int]
"""Gets the address of the arguments, and whether it was interrupted. Gives an error or 0."""

_NOTHING_TO_DO = (
    "Plugin_Initialize",
    "Client_Destroy",
    "Event_Destroy",
    "Event_Error",
    "Event_Await",
    "Error_ForEachPayload",
)
_LENDING = "Buffer_IncreaseExternalReferenceCount", "LoadedExecutable_GetExecutable"
_NOTICES = {
    "Error_Destroy": Notice.DESTROYED,
    "Buffer_Destroy": Notice.DESTROYED,
    "Buffer_Delete": Notice.DELETED,
    "Buffer_DecreaseExternalReferenceCount": Notice.RETURNED,
    "LoadedExecutable_Destroy": Notice.DESTROYED,
    "LoadedExecutable_Delete": Notice.DELETED,
    "Executable_Destroy": Notice.RETURNED,
}


class Table:
    """A `PJRT_Api` at `address`. Neither it nor its code is ever freed."""

    def __init__(self, servers: Mapping[str, Server]) -> None:
        text = "\n".join([_shared_code(), *_functions(servers)])
        python = re.findall(r"^declare \w+ @(Py\w+)", text, re.MULTILINE)
        given = {name: _address_of(getattr(ctypes.pythonapi, name)) for name in python}
        objects = [object_code(text, host_machine(), optimize=False)]
        code = forever(LoadedCode(objects, given, ["malloc", "free"]))
        major, minor = pjrt.VERSION
        version = pjrt.sized(pjrt.ApiVersion, major_version=major, minor_version=minor)
        functions = {name: code.address(name) for name in pjrt.FUNCTIONS}
        self.address = ctypes.addressof(forever(pjrt.sized(pjrt.Api, version=version, **functions)))
        self.take_notice = ctypes.PYFUNCTYPE(ctypes.c_uint64)(code.address("take_notice"))


def _shared_code() -> str:
    stuck = "the hlo device cannot enter Python, which is out of stack or memory, or is exiting"
    return Template(files(__package__).joinpath("table.ll").read_text()).substitute(
        handle=pjrt.HandleArgs.handle.offset,
        callback=pjrt.OnReadyArgs.callback.offset,
        user_arg=pjrt.OnReadyArgs.user_arg.offset,
        loans=Record.loans.offset,
        is_deleted=Record.is_deleted.offset,
        cannot_enter=_lasting_error(pjrt.ErrorCode.INTERNAL, stuck),
    )


def _functions(servers: Mapping[str, Server]) -> Iterator[str]:
    steps = _steps_on_records()
    for name in pjrt.FUNCTIONS:
        if name == "Event_OnReady":  # it is in the shared code
            continue
        if name in servers:
            server = _pointer(id(forever(servers[name])))
            body = [f"%error = call ptr @enter_python(ptr {server}, ptr %args)", "ret ptr %error"]
        elif name in steps:
            body = ["%record = call ptr @handle_in(ptr %args)", *steps[name], "ret ptr null"]
        elif name in _NOTHING_TO_DO:
            body = ["ret ptr null"]
        else:
            message = f"the hlo device does not have PJRT_{name}"
            body = [f"ret ptr {_lasting_error(pjrt.ErrorCode.UNIMPLEMENTED, message)}"]
        yield "\n".join([f"define ptr @{name}(ptr %args) {{", *body, "}"])


def _steps_on_records() -> dict[str, list[str]]:
    steps = defaultdict(list)
    for name in _LENDING:
        steps[name].append("call void @lend(ptr %record)")
    for name, notice in _NOTICES.items():
        if notice is Notice.DELETED:
            steps[name].append("call void @mark_deleted(ptr %record)")
        steps[name].append(f"call void @post(ptr %record, i64 {notice})")
    for record, getters in GETTERS.items():
        for name, fields in getters.items():
            steps[name] += _copies(record, fields.split())
    return steps


def _copies(record: type[Record], fields: list[str]) -> Iterator[str]:
    types = dict([*Record._fields_, *record._fields_])
    arguments = pjrt.structure(handle=pjrt.Handle, **{name: types[name] for name in fields})
    for name in fields:
        source, target = getattr(record, name), getattr(arguments, name)
        yield f"%{name}.source = getelementptr i8, ptr %record, i64 {source.offset}"
        yield f"%{name}.target = getelementptr i8, ptr %args, i64 {target.offset}"
        yield f"%{name}.value = load i{8 * source.size}, ptr %{name}.source, align 1"
        yield f"store i{8 * source.size} %{name}.value, ptr %{name}.target, align 1"


def _lasting_error(code: pjrt.ErrorCode, message: str) -> str:
    return _pointer(ctypes.addressof(forever(ErrorRecord(message=Text.of(message), code=code))))


def _pointer(address: int) -> str:
    return f"inttoptr (i64 {address} to ptr)"


def _address_of(function: Callable[..., object]) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]
