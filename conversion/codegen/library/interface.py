"""Joins a program, the support code and the C functions into one unit, which imports only libc."""

import math
import re
from collections.abc import Sequence
from importlib.resources import files

from conversion.codegen.library.constants import constants_section, layout
from conversion.codegen.library.processor import processor_check
from conversion.codegen.llvm.writer import Unit
from conversion.diagnostics.errors import Diagnostic
from conversion.ir import ConversionError, Error
from conversion.runtime.abi import MANIFEST_SECTION, RECORDS, Status
from conversion.runtime.artifact import ENTRY, Artifact
from conversion.runtime.manifest import Manifest
from conversion.runtime.signature import ArraySpec
from conversion.runtime.support import expanded, failure_record, string_constant, support_code


def with_c_interface(unit: Unit, artifact: Artifact, name: str) -> str:
    """Gives the LLVM IR of a whole library.

    Only the header's functions and the manifest are visible, so libraries cannot clash.
    """
    _refuse_what_needs_python(artifact)
    machine, signature = artifact.machine, artifact.signature
    defined = "runtime.", "subroutine."
    declarations = (x for key, x in unit.declarations.items() if not key.startswith(defined))
    definitions = [x.definition for x in unit.distinct_subroutines]
    definitions += (x.definition for x in unit.functions)
    hidden = "\n".join([*unit.records, *definitions, support_code(machine)])
    functions = files(__package__).joinpath("interface.ll").read_text()
    manifest = string_constant(Manifest(name, machine.triple, machine.cpu, signature).text())
    return "\n".join([
        expanded(functions).replace("@PREFIX", f"@{name}"),
        re.sub(r"(?m)^define (?!internal)", "define internal ", hidden),
        *declarations,
        *processor_check(machine),
        *_expectations("argument", signature.arguments),
        *_expectations("result", signature.results),
        *_program_record(artifact),
        f'@{name}_manifest = constant {manifest}, section "{MANIFEST_SECTION}"',
    ])  # fmt: skip


def _refuse_what_needs_python(artifact: Artifact) -> None:
    calls = dict.fromkeys((call.routine, call.location) for call in artifact.host_calls)
    if calls:
        raise ConversionError.of_all(
            Diagnostic(f"a library cannot call '{routine}', which runs in Python", location)
            for routine, location in calls
        )
    for name, _, is_constant in artifact.globals:
        if not is_constant:
            raise Error(f"a library is re-entrant, so it cannot have the variable @{name}")


def _expectations(side: str, specs: Sequence[ArraySpec]) -> list[str]:
    """Defines the table against which `@misfit` checks the arguments or the results."""
    lines, rows = [], []
    for position, spec in enumerate(specs):
        name, sizes = f"{side}.{position}", spec.shape if side == "argument" else ()
        needs_data = spec.is_preallocated and math.prod(spec.shape) > 0
        message = f"error: {side} {position} needs the data and the shape of a {spec.type}"
        lines += [
            failure_record(f"{name}.misfit", Status.BAD_ARGUMENT, message),
            f"@{name}.sizes = private constant {_array('i64', list(map(str, sizes)))}",
        ]
        flags = f"i1 {int(needs_data)}, i1 {int(not spec.is_static)}"
        rows.append(f"{{ptr @{name}.misfit, i64 {len(sizes)}, ptr @{name}.sizes, {flags}}}")
    table = _array("%Expectation", [*rows, "zeroinitializer"])
    return [*lines, f"@expected.{side}s = private constant {table}"]


def _program_record(artifact: Artifact) -> list[str]:
    """Defines `@program`, and the table of the constants' addresses.

    `@constants` is a stand-in, whose section gets the data once the object is written.
    """
    places = [f"getelementptr (i8, ptr @constants, i64 {x})" for x in layout(artifact.globals)[:-1]]
    fields = {
        "run": ("ptr", f"@{ENTRY}"),
        "arena_bytes": ("i64", str(artifact.arena_bytes)),
        "scratch_bytes": ("i64", str(artifact.scratch_bytes)),
        "globals": ("ptr", "@addresses"),
    }
    record = [fields.get(name, ("ptr", "null")) for name in RECORDS["program"]]
    types, values = ", ".join(type for type, _ in record), ", ".join(map(" ".join, record))
    place = f'section "{constants_section(artifact.machine)}", align 64'
    return [
        f"@constants = internal externally_initialized constant i8 1, {place}",
        f"@addresses = internal externally_initialized global {_array('ptr', places)}",
        f"@program = internal externally_initialized global {{{types}}} {{{values}}}",
    ]


def _array(type: str, elements: Sequence[str]) -> str:
    return f"[{len(elements)} x {type}] [{', '.join(f'{type} {x}' for x in elements)}]"
