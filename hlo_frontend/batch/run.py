"""Converts a batch: checks its options, plans it, runs it, and writes its report."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

import psutil

from conversion.diagnostics.posix import require_posix
from conversion.ir import Error
from hlo_frontend.batch.cluster import Cluster
from hlo_frontend.batch.dispatch import Converter, in_groups, run_all
from hlo_frontend.batch.fingerprints import take_fingerprint
from hlo_frontend.batch.journal import Journal
from hlo_frontend.batch.plan import ENDINGS, SHARED_ENDINGS, Job, plan
from hlo_frontend.batch.report import FileReport, Report
from hlo_frontend.batch.task import Limits, Options, Worker
from hlo_frontend.normalize.xla_version import DEFAULT_XLA_VERSION
from hlo_frontend.output import atomic_file
from hlo_frontend.pipeline import steps_for

PathLike = str | os.PathLike[str]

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
    file. `progress` hears of each file that has ended, and of how many there are in all.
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
        # A check takes long however small the file, and progress is heard when a group ends.
        groups = ([job] for job in planned) if check else in_groups(planned, len(converters))
        with closing(run_all(groups, converters, journal, settings)) as finished:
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
