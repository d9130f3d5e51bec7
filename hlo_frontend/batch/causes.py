"""Sorts a batch's errors by their cause, and says what to do about each."""

import re

from conversion.ir import (
    ConversionError,
    Diagnostic,
    Error,
    Location,
    ParseError,
    VerificationError,
)

DAMAGED = "a damaged file"
ELIDED = "an elided constant"
SYNTAX = "a syntax error"
MISMATCH = "a mismatch with JAX"

ADVICE = {
    DAMAGED: "The file is cut short, has changed bytes, or is no module. Copy or export it again,"
    " and compare its size with the original's.",
    ELIDED: "Save the module again with its constants whole. Each error says how.",
    SYNTAX: "If the text was not edited, save the module again in MLIR's generic form.",
    MISMATCH: "`hlo-frontend check FILE` finds the first op that differs, and"
    " `hlo-frontend reduce FILE` makes a small example.",
}

_DAMAGE = re.compile(
    "is damaged|cut short|neither UTF-8 text|has a control byte|cannot be read: jaxlib crashed"
    "|hexadecimal constant is invalid"
)


def cause_of(error: Error, diagnostic: Diagnostic) -> str:
    """A short label for a diagnostic, which is the same for files that fail in the same way."""
    message = diagnostic.message.partition("\n")[0]
    op = re.match(r"(?:cannot lower )?'([\w.]+)'", message)
    if op and isinstance(error, ConversionError):
        target = re.search(r" @[\w.$-]+", message) if op[1].endswith("custom_call") else None
        return op[1] + (target[0] if target else "")
    if op and isinstance(error, VerificationError):
        return f"an invalid {op[1]}"
    if "elided" in message:
        return ELIDED
    if _DAMAGE.search(message) or _is_cut_short(error, diagnostic):
        return DAMAGED
    if isinstance(error, ParseError):
        return SYNTAX
    return re.sub(r"^the file, (.*?), ", r"\1 that ", message)[:100]


def _is_cut_short(error: Error, diagnostic: Diagnostic) -> bool:
    """Whether a text is empty, or ends inside a region with its fault on the last line."""
    if not isinstance(place := diagnostic.location, Location):
        return False
    text = place.source.text.rstrip()
    is_at_end = isinstance(error, ParseError) and text.find("\n", place.offset) < 0
    return not text or (is_at_end and text.count("{") > text.count("}"))
