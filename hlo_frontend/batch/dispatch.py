"""Hands a batch's files to workers, and puts their outputs in place."""

import hashlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from queue import SimpleQueue

from conversion.ir import Error
from hlo_frontend.batch.cluster import Cluster
from hlo_frontend.batch.journal import Journal, digest_of
from hlo_frontend.batch.plan import Job, companions
from hlo_frontend.batch.report import FileReport
from hlo_frontend.batch.task import Outcome, Request, Worker
from hlo_frontend.output import partial_path

Converter = Worker | Cluster

_MOST_GROUP_FILES, _MOST_GROUP_BYTES = 64, 1 << 17
_GROUPS_FOR_A_CONVERTER = 8  # of the files that are left, so that all finish at about one time


def run_all(
    groups: Iterable[Sequence[Job]],
    converters: Sequence[Converter],
    journal: Journal,
    settings: str,
) -> Generator[tuple[Job, FileReport], None, None]:
    idle: SimpleQueue[Converter] = SimpleQueue()
    for converter in converters:
        idle.put(converter)

    def run(group: Sequence[Job]) -> list[tuple[Job, FileReport]]:
        with ExitStack() as stack:
            files = [stack.enter_context(closing(_File(job, journal))) for job in group]
            for file in files:
                file.prepare(settings)
            if waiting := deque(file for file in files if file.outcome is None):
                converter = idle.get()
                stack.callback(idle.put, converter)
                _convert(waiting, converter)
            return [(file.job, file.report()) for file in files]

    # Twice as many threads, so that no worker waits while inputs are hashed.
    with ThreadPoolExecutor(2 * len(converters)) as threads:
        try:
            for future in as_completed([threads.submit(run, group) for group in groups]):
                yield from future.result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            for converter in set(converters):
                converter.close()


def in_groups(jobs: Sequence[Job], converter_count: int) -> Iterator[list[Job]]:
    """Small files go to a worker together. The last ones, and large ones, go alone."""
    group: list[Job] = []
    size = 0
    for position, job in enumerate(jobs):
        share = (len(jobs) - position) // (_GROUPS_FOR_A_CONVERTER * converter_count)
        size += (own_size := job.size)
        if group and (len(group) >= min(share, _MOST_GROUP_FILES) or size > _MOST_GROUP_BYTES):
            yield group
            group, size = [], own_size
        group.append(job)
    yield group


class _File:
    """What this process does for one job, before a worker converts it and after."""

    def __init__(self, job: Job, journal: Journal) -> None:
        self.job, self._journal = job, journal
        self.outcome: Outcome | None = None
        self._output = journal.folder / job.output
        self._partial = partial_path(self._output)
        self._source = partial_path(self._output) if job.part else job.input
        self._leftovers: list[Path] = []
        self._recipe = ""

    @property
    def request(self) -> Request:
        return Request(str(self._source), str(self.job.input), str(self._partial))

    def prepare(self, settings: str) -> None:
        """Gives the file its outcome, if that needs no worker."""
        source, part = self.job.input, self.job.part
        try:
            if not source.is_file() and source.exists() and not source.is_dir():
                raise OSError("it is not a regular file")
            text = part and part.read_from(source)
            content = text or "".join(map(digest_of, [source, *companions(source)])).encode()
            self._recipe = hashlib.sha256(content + settings.encode()).hexdigest()
            if self._journal.is_current(self.job.output, self._recipe):
                self.outcome = Outcome("skipped")
                return
            if not self._output.parent.is_dir():
                self._output.parent.mkdir(parents=True, exist_ok=True)
            self._leftovers.append(self._partial)
            if text is not None:
                self._leftovers.append(self._source)
                self._source.write_bytes(text)
        except OSError as error:
            self.fail(error)

    def finish(self, outcome: Outcome) -> None:
        self.outcome = outcome
        if outcome.has_output:
            recipe = self._recipe if outcome.status == "converted" else None
            try:
                self._journal.commit(self._partial, self.job.output, recipe)
                self._leftovers.remove(self._partial)
            except OSError as error:
                self.fail(error)

    def fail(self, error: OSError) -> None:
        name = str(error.filename or self.job.input)
        self.outcome = Outcome.of_failure(Error(error.strerror or str(error)).about(name))

    def report(self) -> FileReport:
        assert self.outcome is not None
        output = str(self._output) if self.outcome.has_output else None
        return FileReport(str(self.job.input), output, self.outcome.status, *self.outcome[2:])

    def close(self) -> None:
        for path in self._leftovers:
            with suppress(OSError):  # the next run removes it
                path.unlink()


def _convert(waiting: deque[_File], converter: Converter) -> None:
    while waiting:
        try:
            for outcome in converter.convert([file.request for file in waiting]):
                waiting.popleft().finish(outcome)
        except OSError as error:
            waiting.popleft().fail(error)
