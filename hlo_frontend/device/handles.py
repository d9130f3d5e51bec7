"""Keeps each object that jaxlib has a handle to, until it is destroyed and no longer borrowed."""

from ctypes import addressof
from enum import IntEnum
from typing import Any

from conversion.ir import ExecutionError
from hlo_frontend.device.records import Record, forever


class Notice(IntEnum):
    """What jaxlib has done with a handle. Notices arrive late, and in any order."""

    DESTROYED = 1
    DELETED = 2  # the contents may go, but the getters still answer
    RETURNED = 3  # a loan has ended


NOTICE_MASK = 7
"""A notice is posted in the low bits of its handle."""


class Held:
    """A record, with the contents that it describes: an array or a program."""

    __slots__ = "_contents", "_is_destroyed", "_returns", "handle", "record"

    def __init__(self, record: Record, contents: Any = None) -> None:
        self.record, self.handle, self._contents = record, addressof(record), contents
        self._is_destroyed, self._returns = False, 0
        HELD[self.handle] = self

    @property
    def contents(self) -> Any:
        contents = self._contents  # first, since another thread may delete it
        if self.record.is_deleted:
            raise ExecutionError("an array or a program was used after it was deleted or donated")
        return contents

    @property
    def is_borrowed(self) -> bool:
        """Whether NumPy or a user of DLPack still has a view of the buffer's memory."""
        return bool(self.record.loans > self._returns)

    def delete(self) -> None:
        self.record.is_deleted = True
        self.receive(Notice.DELETED)

    def receive(self, notice: int) -> None:
        if notice == Notice.DESTROYED:
            self._is_destroyed = True
        elif notice == Notice.RETURNED:
            self._returns += 1
        if self.is_borrowed:
            return
        if self._is_destroyed:
            HELD.pop(self.handle, None)
        elif self.record.is_deleted:
            self._contents = None


HELD: dict[int, Held] = forever({})


def deliver(posted: int) -> None:
    """Passes a notice to its object. Notices for records that are never freed are dropped."""
    if held := HELD.get(posted & ~NOTICE_MASK):
        held.receive(posted & NOTICE_MASK)
