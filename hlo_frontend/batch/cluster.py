"""Runs a batch's workers on a Dask cluster. Files travel as bytes: no file system is shared."""

import pickle
import threading
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from conversion.ir import Error
from hlo_frontend.batch.fingerprints import require_release
from hlo_frontend.batch.task import Limits, Options, Outcome, Worker

_CONNECT_SECONDS = 10
_TASKS_PER_THREAD = 2  # one runs while the next travels

_on_this_thread = threading.local()


class Cluster:
    """Stands in for any number of Workers. Dask moves the tasks of a machine that is lost."""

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

    @property
    def capacity(self) -> int:
        return _TASKS_PER_THREAD * max(1, int(sum(self._client.nthreads().values())))

    def convert(self, source: Path, name: str, destination: Path) -> Outcome:
        from distributed import KilledWorker

        arguments = source.read_bytes(), name, *self._batch
        try:
            answer = self._client.submit(_convert_bytes, *arguments, pure=False).result()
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
    data: bytes, name: str, batch: str, settings: bytes, release: str
) -> tuple[Outcome, bytes]:
    """On a Dask worker. Each of its threads keeps a Worker, which takes the crashes for it.

    Each batch gets a new one, since no process can unload a plug-in or what that has read.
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
        outcome = worker.convert(source, name, destination)
        return outcome, destination.read_bytes() if outcome.has_output else b""
