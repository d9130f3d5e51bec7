"""A long-lived child process, for work that may crash, hang or use up the memory."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any, NamedTuple, TypeVar

from conversion.diagnostics.posix import require_posix
from conversion.ir import Diagnostic, Error

T = TypeVar("T")
Arguments = tuple[Any, ...]

_POLL_SECONDS = 0.05
_LAST_WORDS_BYTES = 1 << 14
_SERVE = """
import sys
sys.path[:] = sys.argv[2:]  # not by PYTHONPATH, where a user's types.py would stop Python's start
from conversion.child import serve
serve(int(sys.argv[1]))
"""


class ChildFailure(Error):
    """A call ended its process, or passed a limit. The message completes "the process ..."."""


class _Process(NamedTuple):
    handle: subprocess.Popen[bytes]
    connection: Connection
    log: IO[bytes]
    owner: int  # a fork of the owner must start a child of its own


class Child:
    """Calls functions in a process that starts on first use, and again after each failure.

    It is a fresh interpreter: a fork would inherit XLA's threads in mid-step, and multiprocessing's
    `spawn` would run the user's script a second time.
    """

    def __init__(self, prepare: Callable[[], None] | None = None) -> None:
        """`prepare` runs first in each new process, outside the limits of any call."""
        self._prepare = prepare
        self._is_closed = False
        self._process: _Process | None = None
        self._lock = threading.Lock()

    def call(
        self,
        function: Callable[..., T],
        *args: Any,
        timeout: float | None = None,
        memory_limit: int | None = None,
    ) -> T:
        """The function, its arguments and its result are pickled. `memory_limit` is in bytes."""
        [result] = self.call_each(function, [args], timeout=timeout, memory_limit=memory_limit)
        return result

    def call_each(
        self,
        function: Callable[..., T],
        calls: Sequence[Arguments],
        *,
        timeout: float | None = None,
        memory_limit: int | None = None,
    ) -> Generator[T, None, None]:
        """Yields the result of each call, up to the first that fails. The limits are for each.

        The child does not wait between calls: waking it costs as much as a millisecond of work.
        """
        failure = None
        with self._lock:
            process, is_new = self._running()
            try:
                if is_new and self._prepare is not None:
                    process.connection.send((self._prepare, [()]))
                    if failure := process.connection.recv()[0]:
                        raise failure
                process.connection.send((function, calls))
                for _ in calls:
                    _wait(process, timeout, memory_limit)
                    failure, result = process.connection.recv()
                    if failure is not None:
                        break
                    yield result
            except (EOFError, ConnectionError):
                failure = _describe_death(process)
                self._discard(process)
            except BaseException:
                self._discard(process)
                raise
        if failure is not None:
            raise failure

    def close(self) -> None:
        """Ends the process for good. Any thread may do so; a call in progress then fails."""
        self._is_closed, process = True, self._process
        if process is not None and process.owner == os.getpid():
            kill_family(process.handle)

    def _running(self) -> tuple[_Process, bool]:
        """The process, and whether it is new."""
        process = previous = self._process
        if process is None and self._is_closed:
            raise ChildFailure("was stopped")
        if process is None or process.owner != os.getpid() or process.handle.poll() is not None:
            process = self._process = _start()
        if self._is_closed:
            self._discard(process)
            raise ChildFailure("was stopped")
        return process, process is not previous

    def _discard(self, process: _Process) -> None:
        self._process = None
        kill_family(process.handle)
        process.connection.close()
        process.log.close()


def _start() -> _Process:
    require_posix("running jaxlib or a worker in a child process")
    ours, theirs = Pipe()
    folders = map(os.path.abspath, sys.path)
    log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lives as long as the process)
    environment = dict(os.environ)
    if "hlo" in environment.get("JAX_PLATFORMS", "").split(","):
        environment["JAX_PLATFORMS"] = "cpu"  # a child that uses JAX needs XLA, not our device
    with theirs:
        handle = subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE, str(theirs.fileno()), *folders],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
    return _Process(handle, ours, log, os.getpid())


def _wait(process: _Process, timeout: float | None, memory_limit: int | None) -> None:
    if timeout is None and memory_limit is None:
        return
    start, answer = time.monotonic(), select.poll()
    answer.register(process.connection, select.POLLIN)
    while not answer.poll(1000 * min(_POLL_SECONDS, timeout or 1)):
        if timeout is not None and time.monotonic() - start > timeout:
            raise ChildFailure(f"passed the time limit of {timeout:g} s")
        if memory_limit is not None and _resident_bytes(process.handle) > memory_limit:
            raise ChildFailure(f"passed the memory limit of {memory_limit / 2**20:,.0f} MiB")


def _for_family(handle: subprocess.Popen[bytes], action: Callable[[Any], T]) -> list[T]:
    """Applies `action` to a process and to each of its descendants that is still there."""
    import psutil

    results, family = [], []
    with suppress(psutil.Error):
        if handle.poll() is None:
            family = [head := psutil.Process(handle.pid), *head.children(recursive=True)]
    for member in family:
        with suppress(psutil.Error):
            results.append(action(member))
    return results


def _resident_bytes(handle: subprocess.Popen[bytes]) -> int:
    return sum(_for_family(handle, lambda member: int(member.memory_info().rss)))


def kill_family(handle: subprocess.Popen[bytes]) -> None:
    _for_family(handle, lambda member: member.kill())
    handle.wait()


def _describe_death(process: _Process) -> ChildFailure:
    status = process.handle.wait()
    process.log.seek(0)
    written = process.log.read(_LAST_WORDS_BYTES).decode(errors="replace").splitlines()
    notes = [f"it wrote: {line[:300]}" for line in written if line.strip()][:1]
    if status >= 0:
        return ChildFailure(f"exited with status {status}", notes=notes)
    return ChildFailure(f"crashed ({signal.strsignal(-status)})", notes=notes)


def serve(descriptor: int) -> None:
    """The child's side: answers calls until the parent is gone."""
    os.set_inheritable(descriptor, False)
    connection, log = Connection(descriptor), os.dup(sys.stderr.fileno())
    threading.Thread(target=_exit_with_parent, args=[descriptor], daemon=True).start()
    while True:
        function, calls = connection.recv()
        for args in calls:
            os.ftruncate(log, os.lseek(log, 0, os.SEEK_SET))  # last words are the last call's
            if not _answer(connection, function, args):
                break


def _answer(connection: Connection, function: Callable[..., Any], args: Arguments) -> bool:
    """Says whether the call succeeded. Its result is freed on return, before the next call."""
    failure, result = _attempt(function, args)
    connection.send((failure, result))
    return failure is None


def _attempt(function: Callable[..., Any], args: Arguments) -> tuple[Exception | None, Any]:
    try:
        return None, function(*args)
    except Error as error:
        # A location holds the whole text of its module, which is not worth sending.
        return error.of_all(Diagnostic(d.message, None, d.notes) for d in error.diagnostics), None
    except MemoryError:
        return ChildFailure("ran out of memory"), None
    except Exception as error:
        lines = traceback.format_exception(error)
        return ChildFailure(f"failed with {lines[-1].strip()}", notes=[lines[-2].strip()]), None


def _exit_with_parent(descriptor: int) -> None:
    hang_up = select.poll()
    hang_up.register(descriptor, select.POLLHUP)
    hang_up.poll()
    os._exit(0)
