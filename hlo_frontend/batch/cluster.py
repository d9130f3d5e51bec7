"""Runs a batch's workers on a Dask cluster. Files travel as bytes: no file system is shared."""

import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from conversion.ir import Error
from hlo_frontend.batch.fingerprints import require_release
from hlo_frontend.batch.plan import companions
from hlo_frontend.batch.task import Limits, Options, Outcome, Request, Worker

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.5
_TASKS_PER_THREAD = 2  # one runs while the next travels

_on_this_thread = threading.local()


class Cluster:
    """A Dask cluster with the interface of a `Worker`. Dask reruns a lost machine's tasks."""

    def __init__(self, address: str, options: Options, limits: Limits) -> None:
        try:
            from distributed import Client
        except ImportError:
            note = "install this package with its `dask` extra, here and on the workers"
            raise Error("a scheduler needs Dask, which is not installed", notes=[note]) from None
        # Plain data, which a worker of any version can read far enough to refuse it.
        self._batch = uuid.uuid4().hex, pickle.dumps((options, limits)), options.fingerprint.release
        try:
            self._client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise Error(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._address, self._patience = address, limits.seconds
        try:
            self._wait_for_a_worker()
        except BaseException:
            self.close()
            raise

    def _wait_for_a_worker(self) -> None:
        """Waits until the scheduler has a worker, for at most the timeout of one file."""
        problem = f"the Dask scheduler at {self._address} has no workers"
        seconds, start = self._patience, time.monotonic()
        if not self._client.nthreads():
            limit = "" if seconds is None else f" for up to {seconds:g} s"
            warnings.warn(f"{problem}; waiting{limit}", stacklevel=1)
        while not self._client.nthreads():
            if seconds is not None and time.monotonic() - start > seconds:
                note = f"start one with `dask worker {self._address}`"
                raise Error(f"{problem} after {seconds:g} s", notes=[note])
            time.sleep(_POLL_SECONDS)

    def _result_of(self, future: Any) -> Any:
        """Waits for a task's result, and raises if the cluster stays without workers meanwhile."""
        while True:
            try:
                return future.result(timeout=10 * _POLL_SECONDS)
            except TimeoutError:
                if future.done():
                    return future.result()
                self._wait_for_a_worker()

    @property
    def capacity(self) -> int:
        return _TASKS_PER_THREAD * max(1, int(sum(self._client.nthreads().values())))

    def convert(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        for source, name, destination in requests:
            yield self._convert(Path(source), name, Path(destination))

    def _convert(self, source: Path, name: str, destination: Path) -> Outcome:
        from distributed import KilledWorker

        beside = {str(x.relative_to(source.parent)): x.read_bytes() for x in companions(source)}
        arguments = source.read_bytes(), name, *self._batch, *([beside] if beside else [])
        try:
            answer = self._result_of(self._client.submit(_convert_bytes, *arguments, pure=False))
        except KilledWorker:
            return Outcome.of_failure(Error("each Dask worker that took it was lost").about(name))
        except Error:
            raise
        except Exception as error:  # Dask passes on whatever went wrong on the way
            raise Error(f"the Dask cluster failed: {type(error).__name__}: {error}") from None
        outcome: Outcome = answer[0]
        if outcome.has_output:
            destination.write_bytes(answer[1])
        return outcome

    def close(self) -> None:
        self._client.close()


def _convert_bytes(
    data: bytes,
    name: str,
    batch: str,
    settings: bytes,
    release: str,
    beside: dict[str, bytes] | None = None,
) -> tuple[Outcome, bytes]:
    """Converts one file on a Dask worker.

    Each Dask thread keeps a `Worker` process, so that a crash does not end the Dask worker. Each
    batch gets a new one, since no process can unload a plug-in or what that has read.
    """
    served, worker = getattr(_on_this_thread, "held", (None, None))
    if served != batch:
        require_release(release)
        if worker is not None:
            worker.close()
        worker = Worker(*pickle.loads(settings))
        _on_this_thread.held = batch, worker
    assert worker is not None
    with TemporaryDirectory(prefix="hlo-frontend-") as folder:
        source, destination = Path(folder, "input"), Path(folder, "output")
        source.write_bytes(data)
        for relative, content in (beside or {}).items():
            Path(folder, relative).parent.mkdir(exist_ok=True)
            Path(folder, relative).write_bytes(content)
        [outcome] = worker.convert([Request(str(source), name, str(destination))])
        return outcome, destination.read_bytes() if outcome.has_output else b""
