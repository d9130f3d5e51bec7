"""The forms in which modules are saved, and how their first bytes tell them apart."""

import re
from codecs import BOM_UTF8
from enum import Enum
from typing import NamedTuple

from typeconv import Type

HEAD_BYTES = 1 << 16
"""How much of a file `form_of` looks at."""

BYTECODE_MAGIC = b"ML\xefR"

SAVED_MODEL_FILE = "saved_model.pb"

_SPACE = rb"(?:\s++|//[^\n]*+|/\*.*?\*/)*+"
_COMPUTATION = rb"%?[\w.-]++\s*+(?:\([^\n]*\)\s*+->[^\n]*?)?\{" + _SPACE
_INSTRUCTION = rb"(?:ROOT\s++)?%?[\w.-]++\s*+=[\s(]*+(?:[a-z][a-z0-9]*+\[|\))"
_HLO_TEXT = re.compile(  # without a header it begins with a computation, or with an instruction
    rb"(?:\xef\xbb\xbf)?%s(?:(?:HloModule|ENTRY)\s|(?:%s)?%s)"
    % (_SPACE, _COMPUTATION, _INSTRUCTION),
    re.DOTALL,
)
_BARE_COMPUTATION = re.compile(_SPACE + rb"(?!HloModule\s)" + _COMPUTATION, re.DOTALL)
_BARE_INSTRUCTION = re.compile(_SPACE + _INSTRUCTION, re.DOTALL)
_VHLO_FUNCTION = re.compile(rb'^(?:[^/"\n]|"builtin\.module")*?"?vhlo\.func_v\d', re.MULTILINE)
_LARGEST_ROOT_OFFSET = 1 << 12


class Form(Enum):
    MLIR_TEXT = "MLIR text"
    VHLO_TEXT = "VHLO text"
    BYTECODE = "MLIR bytecode"
    ARTIFACT = "a StableHLO portable artifact"
    EXPORT = "a serialized jax.export"
    HLO_TEXT = "HLO text"
    HLO_PROTO = "an HLO proto"
    SAVED_MODEL = "a SavedModel"


class ExportInfo(NamedTuple):
    """What an export says about calling its module, beyond what the module itself does."""

    platforms: tuple[str, ...] = ()
    dropped: tuple[Type | None, ...] = ()  # for each argument: its type, if `main` leaves it out


def form_of(head: bytes) -> Form:
    if head.startswith(BYTECODE_MAGIC):
        return Form.ARTIFACT if producer_of(head).startswith("StableHLO") else Form.BYTECODE
    if _HLO_TEXT.match(head):
        return Form.HLO_TEXT
    if head.startswith(b"\x08\x01\x12"):  # its version, which is 1, and the tag of its graphs
        return Form.SAVED_MODEL
    # A proto's first tag reads as a newline, but its second is a byte that no text has.
    if head.startswith(b"\n") and b"\x12" in head:
        return Form.HLO_PROTO
    # A flatbuffer has no magic. It begins with the small, aligned offset of its root table.
    root = int.from_bytes(head[:4], "little")
    if 8 <= root < min(len(head), _LARGEST_ROOT_OFFSET) and root % 4 == 0 and head[root]:
        return Form.EXPORT
    return Form.VHLO_TEXT if b"vhlo." in head and _VHLO_FUNCTION.search(head) else Form.MLIR_TEXT


def with_header(hlo_text: bytes) -> bytes:
    """Adds an `HloModule` header to HLO text that needs one.

    Without it, XLA's parser takes only one instruction, or computations with no signature.
    """
    text = hlo_text.removeprefix(BOM_UTF8)
    if _BARE_INSTRUCTION.match(text) and b"parameter(" in text:
        return b"HloModule main ENTRY main { " + text + b"\n}"
    return b"HloModule main " + text if _BARE_COMPUTATION.match(text) else text


def producer_of(bytecode: bytes) -> str:
    """What wrote some MLIR bytecode, such as `MLIR23.0.0git` or `StableHLO_v1.17.0`."""
    return bytecode[len(BYTECODE_MAGIC) + 1 : 64].partition(b"\0")[0].decode(errors="replace")
