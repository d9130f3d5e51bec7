"""Reads the variables of a SavedModel. Their index is a table in LevelDB's format."""

from collections.abc import Iterator
from functools import cached_property
from io import BytesIO
from pathlib import Path

import google_crc32c

from conversion.ir import DenseElements, Error
from conversion.syntax.literals import read_dense_bytes
from hlo_frontend.importers.saved_model.messages import decode
from hlo_frontend.importers.saved_model.tensors import type_of

_FOOTER_BYTES = 48
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")


class Checkpoint:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._tensors: dict[str, DenseElements] = {}

    def tensor(self, key: str) -> DenseElements:
        if key not in self._tensors:
            self._tensors[key] = self._load(key)
        return self._tensors[key]

    def _load(self, key: str) -> DenseElements:
        name = key.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE").replace("/", ".")
        if key.encode() not in self._index:
            raise Error(f"the variable '{name}' is not among the SavedModel's variables")
        header = decode("BundleHeader", self._index.get(b"", b""))
        entry = decode("BundleEntry", self._index[key.encode()])
        if entry.slices or header.is_big_endian:
            raise Error(f"the variable '{name}' is sliced or big-endian, which is not supported")
        shard = f"variables.data-{entry.shard:05}-of-{header.shard_count:05}"
        data = self._read(shard, entry.offset, entry.size)
        if _checksum(data) != entry.checksum:
            raise Error(f"the variable '{name}' is damaged or cut short in {shard}")
        dense = read_dense_bytes(data, type_of(entry))
        return DenseElements(dense.type, dense.data, name)

    @cached_property
    def _index(self) -> dict[bytes, bytes]:
        table = self._read("variables.index")
        try:
            if not table.endswith(_MAGIC):
                raise ValueError
            footer = BytesIO(table[-_FOOTER_BYTES:])
            _varint(footer), _varint(footer)  # the place of a block that is not used
            places = (BytesIO(place) for _, place in _entries(table, footer))
            return dict(entry for place in places for entry in _entries(table, place))
        except (ValueError, IndexError):
            raise Error("variables/variables.index is damaged or cut short") from None

    def _read(self, name: str, offset: int = 0, size: int = -1) -> bytes:
        if self._folder is None:
            raise Error("a SavedModel with variables must be given by the path of its folder")
        try:
            with (path := self._folder / "variables" / name).open("rb") as file:
                file.seek(offset)
                return file.read(min(size, path.stat().st_size))
        except OSError as error:
            raise Error(f"cannot read variables/{name}: {error.strerror}") from None


def _entries(table: bytes, place: BytesIO) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values of one block.

    A key is stored without the prefix that it shares with the previous one.
    """
    start = _varint(place)
    end = start + _varint(place)
    if _checksum(table[start : end + 1]) != int.from_bytes(table[end + 1 : end + 5], "little"):
        raise ValueError
    if table[end]:
        raise Error("variables/variables.index is compressed, which is not supported")
    restarts = int.from_bytes(table[end - 4 : end], "little")
    block, key = BytesIO(contents := table[start : end - 4 * (restarts + 1)]), b""
    while block.tell() < len(contents):
        shared, own, size = _varint(block), _varint(block), _varint(block)
        key = key[:shared] + block.read(own)
        yield key, block.read(size)


def _varint(file: BytesIO) -> int:
    number = 0
    for shift in range(0, 64, 7):
        byte = file.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError


def _checksum(data: bytes) -> int:
    """CRC-32C, masked as LevelDB stores it."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
