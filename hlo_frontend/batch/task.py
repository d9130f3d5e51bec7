"""The conversion of one file. It runs in a worker process, on this machine or on another."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from conversion.child import Child, ChildFailure
from conversion.dialects.builtin import Module
from conversion.engines.tools import MissingTool
from conversion.ir import Diagnostic, Error
from conversion.rewrite.passes import paused_collector
from conversion.weights.record import locate_weights
from hlo_frontend.api import check
from hlo_frontend.batch.causes import MISMATCH, cause_of
from hlo_frontend.batch.fingerprints import Fingerprint, load_as_fingerprinted
from hlo_frontend.checking.report import Report
from hlo_frontend.importers.files import read_stream
from hlo_frontend.pipeline import lower
from hlo_frontend.source import ImportedModule, publish

_MOST_DIAGNOSTICS = 20
_LARGE_FILE_BYTES = 1 << 20


class Options(NamedTuple):
    """All that decides an outcome, apart from the file and the limits."""

    target: str
    entry: str | None
    platform: str | None
    xla_version: str
    keep: tuple[str, ...]
    fuse: bool
    drop_callbacks: bool
    check: bool
    engine: str
    plugins: tuple[str, ...]
    fingerprint: Fingerprint


_OPTIONS: ContextVar[Options] = ContextVar("options")
"""In a worker, those of its batch."""


class Limits(NamedTuple):
    seconds: float | None
    memory: int | None


class Request(NamedTuple):
    source: str
    name: str  # what error messages call the file
    destination: str


class Outcome(NamedTuple):
    status: str  # converted, skipped, failed or mismatch
    has_output: bool = True
    error: str | None = None
    causes: tuple[str, ...] = ()  # short, and equal for files that fail alike
    cause_errors: tuple[str, ...] = ()  # for each cause, the errors that have it

    @staticmethod
    def of_failure(error: Error, *, has_output: bool = False) -> "Outcome":
        groups: dict[str, list[Diagnostic]] = {}
        for diagnostic in error.diagnostics:
            groups.setdefault(cause_of(error, diagnostic), []).append(diagnostic)
        text, *texts = (_first_few(x, error.file) for x in (error.diagnostics, *groups.values()))
        return Outcome("failed", has_output, text, tuple(groups), tuple(texts))


def _first_few(diagnostics: list[Diagnostic], file: str | None) -> str:
    shown = Error.of_all(diagnostics[:_MOST_DIAGNOSTICS])
    shown.file = file
    unshown = len(diagnostics[_MOST_DIAGNOSTICS:])
    return f"{shown}\nand {unshown} more errors" if unshown else str(shown)


class Worker:
    """A process that converts one file after another. A crash fails only the current file."""

    def __init__(self, options: Options, limits: Limits) -> None:
        self._limits = limits
        self._child = Child(prepare=partial(_prepare, options))

    def convert(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        """Yields the outcomes in order, and stops after a file that the process fails on."""
        (seconds, memory), done = self._limits, 0
        try:
            for outcome in self._child.call_each(
                _convert_file, requests, timeout=seconds, memory_limit=memory
            ):
                done += 1
                yield outcome
        except ChildFailure as failure:
            message, _, notes = failure.diagnostics[0]
            error = Error(f"the worker {message}", notes=notes)
            yield Outcome.of_failure(error.about(requests[done].name))

    def close(self) -> None:
        self._child.close()


def _prepare(options: Options) -> None:
    load_as_fingerprinted(options.plugins, options.fingerprint)
    if options.check:
        from conversion.engines.program import check_engine  # it imports NumPy

        check_engine(options.engine)
    _OPTIONS.set(options)
    gc.freeze()


def _convert_file(source: str, name: str, destination: str) -> Outcome:
    options = _OPTIONS.get()
    # One scan frees a module once it is garbage. A check makes too much garbage to wait for that.
    with nullcontext() if options.check else paused_collector():
        outcome = _convert(Path(source), name, Path(destination), options)
    if os.path.getsize(source) > _LARGE_FILE_BYTES:
        gc.collect()  # or this file's memory counts against the next
    return outcome


def _convert(source: Path, name: str, destination: Path, options: Options) -> Outcome:
    has_output = False
    form: dict[str, Any] = {x: getattr(options, x) for x in ("keep", "fuse", "drop_callbacks")}
    try:
        with source.open("rb") as file:
            module = read_stream(file, name, options.platform, source.parent)
            locate_weights(module, source)
            if options.entry is not None:
                publish(module, options.entry)
            program = ImportedModule(module, is_borrowed=options.check)
            lowered = lower(program, target=options.target, xla_version=options.xla_version, **form)
            with destination.open("wb") as output:
                lowered.write(output)
        has_output = True
        if options.check and not (report := _checked(module, options, form)).ok:
            return Outcome("mismatch", True, f"{name}: {report}", (MISMATCH,))
        return Outcome("converted")
    except MissingTool:  # no fault of this file
        raise
    except Error as error:
        return Outcome.of_failure(error.about(name), has_output=has_output)


def _checked(module: Module, options: Options, form: dict[str, Any]) -> Report:
    from conversion.engines.outside import target_for  # it imports NumPy

    target = target_for(options.engine, options.target)
    return check(module, engine=options.engine, target=target, **form)
