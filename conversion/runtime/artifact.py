"""What code generation gives: a program as plain data, which can be pickled."""

from collections.abc import Mapping
from typing import NamedTuple

from conversion.diagnostics.errors import Diagnostic
from conversion.diagnostics.location import SavedLocation
from conversion.runtime.arrays import Array
from conversion.runtime.machine import Machine
from conversion.runtime.signature import ArraySpec, Signature

ENTRY = "program.run"


class HostCall(NamedTuple):
    """Work that the code leaves to a routine, which is bound by its name when it is loaded."""

    routine: str
    options: Mapping[str, str]
    inputs: tuple[ArraySpec, ...]
    outputs: tuple[ArraySpec, ...]
    location: SavedLocation | None


class Global(NamedTuple):
    name: str
    contents: Array
    is_constant: bool


class Artifact(NamedTuple):
    machine: Machine
    code: tuple[bytes, ...]  # object files, of which the first defines ENTRY. A library has one
    imports: tuple[str, ...]  # the functions of libm and of the support code that it calls
    signature: Signature
    globals: tuple[Global, ...]  # the code finds them through a table of their addresses
    host_calls: tuple[HostCall, ...]  # the code names one by its position
    failures: tuple[Diagnostic, ...]  # the code gives the text of one
    arena_bytes: int
    scratch_bytes: int  # for each thread
    measured: tuple[tuple[str, str], ...]  # if it is profiled: each kernel, and its source line
