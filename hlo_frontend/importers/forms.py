"""The forms in which modules are saved, and how their first bytes tell them apart."""

import re
from enum import Enum

HEAD_BYTES = 1 << 16
"""How much of a file `form_of` looks at."""

BYTECODE_MAGIC = b"ML\xefR"

_HLO_TEXT = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s++|//[^\n]*+|/\*.*?\*/)*+(?:HloModule|ENTRY)\s", re.DOTALL
)
_LARGEST_ROOT_OFFSET = 1 << 12


class Form(Enum):
    MLIR_TEXT = "MLIR text"
    BYTECODE = "MLIR bytecode"
    ARTIFACT = "a StableHLO portable artifact"
    EXPORT = "a serialized jax.export"
    HLO_TEXT = "HLO text"
    HLO_PROTO = "an HLO proto"


def form_of(head: bytes) -> Form:
    if head.startswith(BYTECODE_MAGIC):
        return Form.ARTIFACT if producer_of(head).startswith("StableHLO") else Form.BYTECODE
    if _HLO_TEXT.match(head):
        return Form.HLO_TEXT
    # A proto's first tag reads as a newline, but its second is a byte that no text has.
    if head.startswith(b"\n") and b"\x12" in head:
        return Form.HLO_PROTO
    # A flatbuffer has no magic. It begins with the small, aligned offset of its root table.
    root = int.from_bytes(head[:4], "little")
    if 8 <= root < min(len(head), _LARGEST_ROOT_OFFSET) and root % 4 == 0 and head[root]:
        return Form.EXPORT
    return Form.MLIR_TEXT


def producer_of(bytecode: bytes) -> str:
    """What wrote some MLIR bytecode, such as `MLIR23.0.0git` or `StableHLO_v1.17.0`."""
    return bytecode[len(BYTECODE_MAGIC) + 1 : 64].partition(b"\0")[0].decode(errors="replace")
