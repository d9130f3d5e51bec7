"""Reads the bytes of `jax.export.Exported.serialize()`, which are a flatbuffer.

`jax.export.deserialize` would not do: it needs every pytree class of the program to be registered.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from conversion.ir import Error
from conversion.syntax.types import parse_type
from hlo_frontend.flatbuffer import Table
from hlo_frontend.importers.forms import BYTECODE_MAGIC
from typeconv import Type

# The slots of the tables `Exported` and `AbstractValue`, and the members of the enum `DType`.
_ARGUMENTS, _PLATFORMS, _MODULE, _KEPT, _UNIQUE_VALUES, _ARGUMENT_INDICES = 3, 9, 13, 15, 19, 22
_SHAPE, _DTYPE = 1, 2
_ELEMENTS = (
    "i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "f16", "f32", "f64",
    "complex<f32>", "complex<f64>", "bf16", "i4", "ui4", "f8E4M3B11FNUZ", "f8E4M3FN", "f8E4M3FNUZ",
    "f8E5M2", "f8E5M2FNUZ", "i1", "f8E4M3", "f8E3M4", "f8E8M0FNU", "f4E2M1FN",
    "2xui32", "4xui32", "4xui32",  # random keys, which a module takes as their data
)  # fmt: skip


class Convention(NamedTuple):
    """What an export says about calling its module, beyond what the module itself does."""

    platforms: tuple[str, ...] = ()
    dropped: tuple[Type | None, ...] = ()  # for each argument: its type, if `main` leaves it out


def read_export(data: bytes) -> tuple[bytes, Convention]:
    """The portable artifact in an export, and how to call it."""
    try:
        root = Table(data, 0)
        [artifact] = root.values(_MODULE, "s")
        if not artifact.startswith(BYTECODE_MAGIC):
            raise ValueError("it holds no MLIR")
        unique, kept = root.tables(_UNIQUE_VALUES), set(root.values(_KEPT, "H"))
        arguments = [unique[i] for i in root.values(_ARGUMENT_INDICES, "I")]
        dropped = (
            None if position in kept else _type_of(argument)
            for position, argument in enumerate(arguments or root.tables(_ARGUMENTS))
        )
        return artifact, Convention(tuple(root.strings(_PLATFORMS)), tuple(dropped))
    except (struct.error, IndexError, ValueError):
        raise Error("is damaged or cut short, or is some other binary file") from None


def _type_of(value: Table) -> Type:
    sizes = "".join(f"{size if size.isdigit() else '?'}x" for size in value.strings(_SHAPE))
    return parse_type(f"tensor<{sizes}{_ELEMENTS[value.scalar(_DTYPE, 'B')]}>")
