"""Shrinks a program for as long as it keeps failing in the same way."""

from __future__ import annotations

import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from conversion.child import kill_family
from conversion.dialects.builtin import Module
from conversion.engines.tools import MissingTool
from conversion.ir import Error, Operation, Value
from conversion.runtime.arrays import Array
from hlo_frontend.checking.blame import first_departure
from hlo_frontend.checking.fragments import Fragment, Known, arguments_of, runs_inside
from hlo_frontend.checking.inputs import random_inputs
from hlo_frontend.checking.oracle import OracleError
from hlo_frontend.checking.verdict import Settings, Trial
from hlo_frontend.dialect.control import ControlFlow

Symptom = Callable[[Module, Sequence[Array]], str | None]
"""How a program fails, or None if it does not. Equal texts mean the same failure."""

MISMATCH = "its results differ from JAX's"
_SHELL_CANNOT_RUN = 126, 127


class Reduced(NamedTuple):
    module: Module
    inputs: list[Array]
    symptom: str


def own_failure(settings: Settings) -> Symptom:
    """A refusal, an error in the run, or a mismatch."""

    def symptom(module: Module, inputs: Sequence[Array]) -> str | None:
        try:
            return None if Trial(module, inputs, settings).report().ok else MISMATCH
        except (MissingTool, OracleError):
            raise
        except Error as error:
            return error.diagnostics[0].message

    return symptom


def command_failure(
    command: str, prepare: Callable[[Module], object], pattern: str, timeout: float
) -> Symptom:
    """A shell command fails on the file that stands in for its `{}`, and prints `pattern`."""

    def symptom(module: Module, inputs: Sequence[Array]) -> str | None:
        with tempfile.TemporaryDirectory() as folder:
            path, log = Path(folder, "candidate.mlir"), Path(folder, "log")
            try:
                path.write_text(str(prepare(module)))
            except Error:
                return None
            status = _run(command.replace("{}", shlex.quote(str(path))), log, timeout)
            output = log.read_text(errors="replace")
            if status in _SHELL_CANNOT_RUN:
                raise Error("the shell cannot run the command", notes=output.splitlines()[:3])
            if status == 0 or not re.search(pattern, output):
                return None
        return f"the command {'does not finish' if status is None else f'exits with {status}'}"

    return symptom


def _run(command: str, log: Path, timeout: float) -> int | None:
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        try:
            return process.wait(timeout)
        except subprocess.TimeoutExpired:
            kill_family(process)
            return None


def reduce(
    module: Module, inputs: Sequence[Array], symptom: Symptom, settings: Settings
) -> Reduced:
    """An op that is left out gives way to arguments, which hold what it computed on XLA."""
    wanted = symptom(module, inputs)
    if wanted is None:
        raise Error("the program does not fail, so there is nothing to reduce")

    def fails(fragment: Fragment, known: Known) -> bool:
        with suppress(OracleError):  # XLA need not take every piece of what it takes whole
            return symptom(fragment.module(), _inputs(fragment, known)) == wanted
        return False

    fragment = Fragment.whole(module)
    known: Known = arguments_of(fragment, inputs)
    if not fails(fragment, known):  # it needs the calls or the tuples
        return Reduced(module, list(inputs), wanted)
    with suppress(OracleError):  # a short cut: most wrong results come from one op
        if wanted == MISMATCH and (found := first_departure(fragment, known, settings)):
            alone = Fragment(fragment.home, [found.op], found.op.results)
            if fails(alone, found.values):
                fragment, known = alone, found.values
    while True:
        with suppress(OracleError):
            known = fragment.values_on_xla(
                dict(zip(fragment.arguments, _inputs(fragment, known), strict=True))
            )
        fragment = _fewest_ops(fragment, known, fails)
        inner = next((run for run in _insides(fragment, known) if fails(*run)), None)
        if inner is None:
            return Reduced(fragment.module(), _inputs(fragment, known), wanted)
        fragment, known = inner


Predicate = Callable[[Fragment, Known], bool]


def _inputs(fragment: Fragment, known: Known) -> list[Array]:
    def value_of(x: Value) -> Array:
        return known[x] if x in known else random_inputs([x.type])[0]

    return list(map(value_of, fragment.arguments))


def _fewest_ops(fragment: Fragment, known: Known, fails: Predicate) -> Fragment:
    smallest = fragment

    def still_fails(ops: Sequence[Operation]) -> bool:
        nonlocal smallest
        if fails(candidate := smallest.part(ops), known):
            smallest = candidate
        return smallest is candidate

    fewest(fragment.ops, still_fails)
    return smallest


def fewest(
    ops: Sequence[Operation], fails: Callable[[Sequence[Operation]], bool]
) -> Sequence[Operation]:
    """Leaves out ever shorter runs of ops, until no single one can go."""
    length = len(ops)
    while True:
        length, start, count = (length + 1) // 2, 0, len(ops)
        while start < len(ops) and length < len(ops):
            if fails(candidate := [*ops[:start], *ops[start + length :]]):
                ops = candidate
            else:
                start += length
        if length <= 1 and len(ops) == count:
            return ops


def _insides(fragment: Fragment, known: Known) -> list[tuple[Fragment, Known]]:
    """The regions of loops and branches: with XLA's values where it has them, then with any."""
    runs: list[tuple[Fragment, Known]] = []
    for op in fragment.ops:
        if isinstance(op, ControlFlow):
            with suppress(OracleError, KeyError):
                runs += runs_inside(fragment.home, op, known)
            runs += ((Fragment.of(fragment.home, region), known) for region in op.regions)
    return runs
