"""The C header of a library."""

import json
import re
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from conversion.runtime.abi import ABI_VERSION, Status
from conversion.runtime.artifact import Artifact
from conversion.runtime.signature import ArraySpec

FIRST_WORDS = "// Written by hlo-frontend"

_C_TYPES = {
    "float32": "float",
    "float64": "double",
    "complex64": "float _Complex",
    "complex128": "double _Complex",
    "bool": "uint8_t, 0 or 1",
    **{f"{u}int{width}": f"{u}int{width}_t" for u in ("", "u") for width in (8, 16, 32, 64)},
}


def header_for(artifact: Artifact, name: str) -> str:
    machine, signature, prefix = artifact.machine, artifact.signature, name.upper()
    arguments = _enumerators(f"{prefix}_ARG", signature.arguments)
    results = _enumerators(f"{prefix}_RESULT", signature.results)
    argument_notes = [
        " The run may overwrite it." * (x.is_donated or x.is_buffer) for x in signature.arguments
    ]
    result_notes = [_whose_memory(spec, name, arguments) for spec in signature.results]
    return Template(files(__package__).joinpath("header.h").read_text()).substitute(
        name=name,
        NAME=prefix,
        abi=ABI_VERSION,
        triple=machine.triple,
        cpu=machine.cpu,
        statuses=",\n".join(f"  HLO_{status.name} = {status}" for status in Status),
        arguments=_listed(arguments, signature.arguments, argument_notes),
        results=_listed(results, signature.results, result_notes),
    )


def _enumerators(prefix: str, specs: Sequence[ArraySpec]) -> list[str]:
    """A C name for each tensor, from its name or else its position, and one for their count."""
    words = [
        "_".join(re.findall(r"[A-Z0-9]+", x.name.removeprefix("result").upper())) for x in specs
    ]
    if not all(words) or len({*words, "COUNT"}) <= len(words):
        words = [f"{position}_{word}".rstrip("_") for position, word in enumerate(words)]
    return [f"{prefix}_{word}" for word in (*words, "COUNT")]


def _whose_memory(result: ArraySpec, name: str, arguments: Sequence[str]) -> str:
    shape = "" if result.is_static else " Give room for its shape, which the run fills."
    if result.in_argument is not None:
        return f"{shape} The run sets its data to that of {arguments[result.in_argument]}."
    if result.is_static:
        return " Give room for its data."
    return f"{shape} The run sets its data, for {name}_free."


def _listed(enumerators: Sequence[str], specs: Sequence[ArraySpec], notes: Sequence[str]) -> str:
    lines: list[str] = []
    for enumerator, spec, note in zip(enumerators, specs, notes, strict=False):
        element = (
            _C_TYPES.get(spec.dtype_name)
            or f"{spec.dtype_name}, as the low bits of a uint{8 * spec.dtype.itemsize}_t"
        )
        shape = ", ".join(str(size) if size >= 0 else "?" for size in spec.shape)
        label = f"{json.dumps(spec.name)}: " if spec.name else ""  # quoted, so it stays a comment
        lines.append(f"  // {label}[{shape}] of {element}")
        lines += [*[f"  //{note}"] * bool(note), f"  {enumerator},"]
    return "\n".join([*lines, f"  {enumerators[-1]}"])
