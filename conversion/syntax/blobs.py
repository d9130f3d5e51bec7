"""Keeps the bytes of large constants apart from the text, so that weights are held only once.

On the way in, their digits are decoded as the file streams by and leave `@number` behind. On the
way out, the printer leaves a mark, where their digits are spelled piece by piece.
"""

import re
from binascii import unhexlify
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import BinaryIO

SMALLEST_BLOB = 1 << 11
"""The size in bytes from which a constant is kept apart from the text."""

MARK = "\2"

_CHUNK = 1 << 20
# The digits of a resource follow eight that give its alignment.
_START = re.compile(rb'"0x(?:(?<=dense<"0x)|(?<=: "0x)\w{8})(?=\w{%d})' % (2 * SMALLEST_BLOB))
_LONGEST_START = 2 * SMALLEST_BLOB + 32


def split_off_blobs(head: bytes, rest: BinaryIO) -> tuple[bytes, list[bytes]]:
    """Reads a file, and gives its text without the blobs, and the blobs.

    Raises ValueError if one is not hexadecimal.
    """
    text = BytesIO()
    blobs: list[bytes] = []
    pending, position = head + rest.read(_CHUNK), 0
    while True:
        if start := _START.search(pending, position):
            text.write(pending[position : start.end()] + b"@%d" % len(blobs))
            blob, pending, position = _decode(pending, start.end(), rest)
            blobs.append(blob)
        elif more := rest.read(_CHUNK):
            kept = max(position, len(pending) - _LONGEST_START)
            text.write(pending[position:kept])
            pending, position = pending[kept:] + more, 0
        else:
            text.write(pending[position:])
            return text.getvalue(), blobs


def _decode(pending: bytes, position: int, rest: BinaryIO) -> tuple[bytes, bytes, int]:
    """The blob that starts at `position`, and the chunk and position at which the text goes on."""
    blob = BytesIO()
    while (end := pending.find(b'"', position)) < 0:
        even = len(pending) - (len(pending) - position) % 2
        blob.write(unhexlify(pending[position:even]))
        if not (more := rest.read(_CHUNK)):
            raise ValueError("the file ends in the middle of it")
        pending, position = pending[even:] + more, 0
    blob.write(unhexlify(pending[position:end]))
    return blob.getvalue(), pending, end


def with_blobs(text: str, blobs: Sequence[bytes | memoryview]) -> Iterator[str]:
    """Yields a printed text in pieces, with each marked blob number replaced by its digits."""
    for position, piece in enumerate(text.split(MARK) if blobs else [text]):
        yield from hexadecimal(blobs[int(piece)]) if position % 2 else [piece]


def hexadecimal(blob: bytes | memoryview) -> Iterator[str]:
    return (blob[start : start + _CHUNK].hex().upper() for start in range(0, len(blob), _CHUNK))
