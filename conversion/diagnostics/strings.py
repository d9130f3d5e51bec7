"""MLIR's string literals."""

import re

_ESCAPES = {b"n": b"\n", b"t": b"\t"}


def quote(text: str) -> str:
    raw = text.encode(errors="surrogateescape")
    return '"' + re.sub(rb'[^ -~]|["\\]', lambda m: b"\\%02X" % m[0][0], raw).decode() + '"'


def unquote(literal: str) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if match[1] else _ESCAPES.get(match[2], match[2])

    raw = literal[1:-1].encode(errors="surrogateescape")
    return re.sub(rb"\\(?:([0-9A-Fa-f]{2})|(.))", unescape, raw).decode(errors="surrogateescape")
