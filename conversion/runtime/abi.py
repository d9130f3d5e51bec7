"""The records that Python, the support code and generated code share. Each field is 8 bytes."""

from enum import IntEnum

ABI_VERSION = 1
"""The version of a library's header and manifest. A release loads every earlier version."""

MANIFEST_SECTION = ".hlo_manifest"


class Status(IntEnum):
    OK = 0
    FAILED_CHECK = 1
    OUT_OF_MEMORY = 2
    STOPPED = 3
    BAD_ARGUMENT = 4
    UNSUPPORTED_CPU = 5


RECORDS = {
    # The records of the C header
    "tensor": ("data", "shape"),
    "call": ("threads", "should_stop", "user", "message", "peak_bytes"),
    # What stays between the runs of one program
    "program": (
        "run", "arena_bytes", "scratch_bytes", "globals", "host", "server", "idle_workspace",
    ),
    # A call of a routine. `server` is the Python function that takes it, and `host` calls that.
    "request": ("server", "call", "number", "words"),
    # The state of one run. `failure` is null, or points to a status and then its text.
    "context": (
        "failure", "globals", "program", "call", "scratch", "threads", "process", "caller",
        "last_poll", "lock", "blocks", "live_bytes", "peak_bytes",
    ),
    "block": ("next", "referrer", "size", "padding"),
    "pool": (
        "gate", "sleepers", "taker", "process", "workers", "is_ending",
        "task", "context", "record", "count", "threads",
    ),
    "share": ("next_task", "handle"),
}  # fmt: skip


def offset_of(record: str, field: str) -> int:
    return 8 * RECORDS[record].index(field)


def size_of(record: str) -> int:
    return 8 * len(RECORDS[record])
