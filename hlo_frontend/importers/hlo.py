"""Checks and repairs of HLO text and protos, which jaxlib's reader does not do."""

import re

from conversion.ir import Error

_ELISION = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|//[^\n]*+|/\*[^\n]*?\*/|(\{\s*+\.\.\.\s*+\})')
_SIGNED_STORAGE = re.compile(rb"(storage_type\s*=\s*)s(?=i\d)")


def device_counts(text: str) -> dict[str, int]:
    """The replica and partition counts in an HLO header, as attributes. jaxlib drops them."""
    header = re.search(r"^\s*HloModule\b.*", text, re.MULTILINE)
    names = {"replica_count": "mhlo.num_replicas", "num_partitions": "mhlo.num_partitions"}
    found = re.findall(rf",\s*({'|'.join(names)})=(\d{{1,9}})\b", header[0] if header else "")
    return {names[key]: int(count) for key, count in found}


def refuse_elided_constants(text: str) -> None:
    """Raises on a constant printed as `{...}`, for which jaxlib would make up values."""
    matches = _ELISION.finditer(text) if "..." in text else ()
    if elided := next((match for match in matches if match[1]), None):
        line = text.count("\n", 0, elided.start()) + 1
        raise Error(
            "has a constant that is elided as {...}, so its values are not in the file",
            notes=[
                f"the first is on line {line}",
                "dump the module whole: add --xla_dump_large_constants or "
                "--xla_dump_hlo_as_proto to XLA_FLAGS, or save `jax.jit(f).lower(x).as_text()`",
            ],
        )


def module_proto_in(data: bytes) -> bytes:
    """An HloModuleProto, alone or as field 1 of an HloProto, which may be that of an HloSnapshot.

    Field 1 of the module itself is its name, which cannot hold the tag of a field 2.
    """
    first = _first_field(data)
    while first.startswith(b"\n") and b"\x12" in first:
        data, first = first, _first_field(first)
    return data


def with_signless_storage(proto: bytes) -> bytes:
    """Rewrites `si8` as `i8` in PyTorch/XLA's quantize calls, since XLA reads it as unsigned.

    A space keeps the lengths in the proto valid.
    """
    return _SIGNED_STORAGE.sub(rb"\1 ", proto) if b"mhlo.uniform_" in proto else proto


def _first_field(message: bytes) -> bytes:
    length = 0
    for position, byte in enumerate(message[1:11]):
        length |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            return message[position + 2 : position + 2 + length]
    return b""
