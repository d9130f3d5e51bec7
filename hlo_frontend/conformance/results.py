"""The plan of a conformance run, and its results."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from itertools import chain
from typing import Literal

import attrs
from attrs import frozen

DTYPES = (
    "float32", "int32", "bool", "complex64", "uint8", "float16", "bfloat16", "int64", "float64",
    "complex128",
)  # fmt: skip

Status = Literal["pass", "mismatch", "refused", "crashed"]


@frozen
class Plan:
    dtypes: tuple[str, ...] = DTYPES
    engines: tuple[str, ...] = ("native", "numpy")
    target: str = "linalg-ext"
    seed: int = 0
    is_quick: bool = False  # one case for each function
    plugins: tuple[str, ...] = ()
    folder: str | None = None  # where the cases are saved
    cell: str | None = None  # the one dtype to report; those before it decide which cases it has

    @property
    def columns(self) -> tuple[str, ...]:
        return self.dtypes if self.cell is None else (self.cell,)

    def reported(self, result: Result) -> Result:
        return result if self.cell is None else result.cell(self.cell)

    def skips(self, result: Result, dtype: str) -> bool:
        """Whether the dtype was not tried: a quick run stops at the first that JAX takes."""
        earlier = self.dtypes[: self.dtypes.index(dtype)]
        return self.is_quick and any(case.dtype in earlier for case in result.cases)

    def command(self, result: Result, dtype: str) -> str:
        """The command line that gives just the cases of one cell.

        Shapes and transformations are varied only for the first dtype that JAX takes, so a later
        cell names that one too.
        """
        earlier = self.dtypes[: self.dtypes.index(dtype)]
        if self.cell is None:
            varied = {x.dtype for x in result.cases if x.is_varied or x is result.cases[0]}
            earlier = tuple(x for x in earlier if x in varied)
        options = [("--dtype", x) for x in (*earlier, dtype)]
        options += [("--cell", dtype)] if earlier else []
        options += ("--target", self.target), ("--seed", str(self.seed))
        options += (("--engine", engine) for engine in self.engines)
        options += (("--plugin", plugin) for plugin in self.plugins)
        words = [result.name, *chain(*options), *["--quick"] * self.is_quick]
        return f"hlo-frontend conformance {shlex.join(words)}"


@frozen
class Case:
    dtype: str
    variant: str
    engine: str
    status: Status
    message: str = ""  # for a pass, a difference with an innocent cause

    @property
    def is_varied(self) -> bool:
        """Whether it has other shapes than the usual ones, or a transformation."""
        return not self.variant.startswith(("export", "lower"))


@frozen
class Result:
    """The cases of one function. A case that JAX itself does not take is not listed."""

    name: str
    cases: tuple[Case, ...]

    @property
    def group(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def failures(self) -> list[Case]:
        return [case for case in self.cases if case.status != "pass"]

    @property
    def status(self) -> str:
        return self.failures[0].status if self.failures else "pass" if self.cases else "not run"

    def cell(self, dtype: str) -> Result:
        return Result(self.name, tuple(case for case in self.cases if case.dtype == dtype))


@frozen
class Summary:
    plan: Plan
    jax_version: str
    results: tuple[Result, ...]

    @property
    def ok(self) -> bool:
        return any(x.cases for x in self.results) and not any(x.failures for x in self.results)

    @property
    def groups(self) -> dict[str, Counter[str]]:
        """For each module of JAX: its functions by their status, and its cases."""
        groups: dict[str, Counter[str]] = {}
        for result in self.results:
            counts = groups.setdefault(result.group, Counter())
            counts.update({result.status: 1, "functions": 1, "cases": len(result.cases)})
        return groups

    def as_json(self) -> str:
        return json.dumps(attrs.asdict(self) | {"groups": self.groups}, indent=1)

    def as_html(self) -> str:
        from hlo_frontend.pages import render

        return render("conformance.html", summary=self)
