"""Hands a batch's files to workers, and puts their outputs in place."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue

import psutil

from conversion.diagnostics.posix import require_posix
from conversion.ir import Error
from hlo_frontend.batch.cluster import Cluster
from hlo_frontend.batch.fingerprints import take_fingerprint
from hlo_frontend.batch.journal import Journal, digest_of
from hlo_frontend.batch.plan import ENDINGS, SHARED_ENDINGS, Job, companions, plan
from hlo_frontend.batch.report import FileReport, Report
from hlo_frontend.batch.task import Limits, Options, Outcome, Worker
from hlo_frontend.normalize.xla_version import DEFAULT_XLA_VERSION
from hlo_frontend.output import atomic_file, partial_path
from hlo_frontend.pipeline import steps_for

PathLike = str | os.PathLike[str]
Converter = Worker | Cluster

DEFAULT_TIMEOUT = 600.0


def convert(
    paths: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    include: Sequence[str] = (),
    target: str = "linalg-ext",
    entry: str | None = None,
    platform: str | None = None,
    xla_version: str = DEFAULT_XLA_VERSION,
    keep: Sequence[str] = (),
    fuse: bool = True,
    drop_callbacks: bool = False,
    check: bool = False,
    engine: str = "native",
    plugins: Sequence[str] = (),
    jobs: int | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    memory_limit: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[FileReport, int], None] | None = None,
) -> Report:
    """Lowers the modules among `paths` into the folder `output`, and writes `report.json` there.

    `timeout` (seconds) and `memory_limit` (bytes; by default half of this machine's) are for each
    file. `progress` hears of each file as it ends, and of how many there are in all.
    """
    require_posix("a batch")
    roots = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not roots or (jobs is not None and jobs < 1):
        raise Error("a batch needs at least one path and one job")
    include, keep, plugins = ([x] if isinstance(x, str) else x for x in (include, keep, plugins))
    steps_for(target, xla_version=xla_version)  # a wrong option is no fault of each file
    fingerprint, imported = take_fingerprint(plugins := tuple(plugins))
    form = tuple(keep), fuse, drop_callbacks
    options = Options(
        target, entry, platform, xla_version, *form, check, engine, plugins, fingerprint
    )
    limits = Limits(timeout, memory_limit or psutil.virtual_memory().total // 2)
    settings = repr((options, imported))
    with Journal(Path(output)) as journal:
        planned = plan(roots, include, journal)
        if not planned:
            wanted = ", ".join(include or ENDINGS + SHARED_ENDINGS)
            raise Error("there are no modules to convert", notes=[f"looked for {wanted}"])
        converters = _converters(options, limits, jobs, scheduler)
        files: dict[Job, FileReport] = {}
        with closing(_run_all(planned, converters, journal, settings)) as finished:
            for job, file in finished:
                files[job] = file
                if progress is not None:
                    progress(file, len(planned))
        report = Report(tuple(files[job] for job in planned))
        with atomic_file(journal.folder / "report.json") as saved:
            saved.write(report.as_json().encode())
    return report


def _converters(
    options: Options, limits: Limits, jobs: int | None, scheduler: str | None
) -> Sequence[Converter]:
    """One converter for each file that may be converted at the same time."""
    if scheduler is not None:
        cluster = Cluster(scheduler, options, limits)
        return [cluster] * (jobs or cluster.capacity)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return [Worker(options, limits) for _ in range(jobs or cores or 1)]


def _run_all(
    jobs: Sequence[Job], converters: Sequence[Converter], journal: Journal, settings: str
) -> Generator[tuple[Job, FileReport], None, None]:
    idle: SimpleQueue[Converter] = SimpleQueue()
    for converter in converters:
        idle.put(converter)

    def convert_when_idle(source: Path, name: str, destination: Path) -> Outcome:
        converter = idle.get()
        try:
            return converter.convert(source, name, destination)
        finally:
            idle.put(converter)

    def run(job: Job) -> tuple[Job, FileReport]:
        try:
            outcome = _run_one(job, convert_when_idle, journal, settings)
        except OSError as error:
            failure = Error(error.strerror or str(error)).about(str(error.filename or job.input))
            outcome = Outcome.of_failure(failure)
        output = str(journal.folder / job.output) if outcome.has_output else None
        return job, FileReport(str(job.input), output, outcome.status, *outcome[2:])

    # Twice as many threads, so that no worker waits while a file is hashed or put in place.
    with ThreadPoolExecutor(2 * len(converters)) as threads:
        try:
            for future in as_completed([threads.submit(run, job) for job in jobs]):
                yield future.result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            for converter in set(converters):
                converter.close()


def _run_one(
    job: Job, convert: Callable[[Path, str, Path], Outcome], journal: Journal, settings: str
) -> Outcome:
    if not job.input.is_file() and job.input.exists() and not job.input.is_dir():
        return Outcome.of_failure(Error("it is not a regular file").about(str(job.input)))
    text = job.part and job.part.read_from(job.input)
    content = text or "".join(map(digest_of, [job.input, *companions(job.input)])).encode()
    recipe = hashlib.sha256(content + settings.encode()).hexdigest()
    if journal.is_current(job.output, recipe):
        return Outcome("skipped")
    partial = partial_path(journal.folder / job.output)
    if not partial.parent.is_dir():
        partial.parent.mkdir(parents=True, exist_ok=True)
    piece = partial_path(partial)
    try:
        if text:
            piece.write_bytes(text)
        outcome = convert(piece if text else job.input, str(job.input), partial)
        if outcome.has_output:
            journal.commit(partial, job.output, recipe if outcome.status == "converted" else None)
    finally:
        partial.unlink(missing_ok=True)
        piece.unlink(missing_ok=True)
    return outcome
