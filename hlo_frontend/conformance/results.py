"""What a conformance run is asked, and what it finds."""

from __future__ import annotations

import json
import shlex
from collections import Counter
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

    def command(self, name: str, dtype: str, engine: str) -> str:
        """The command line that repeats one cell."""
        options = f"--dtype {dtype} --target {self.target} --seed {self.seed}"
        engines = f" --engine {engine}" if engine else ""
        plugins = "".join(f" --plugin {shlex.quote(plugin)}" for plugin in self.plugins)
        return f"hlo-frontend conformance {shlex.quote(name)} {options}{engines}{plugins}"


@frozen
class Case:
    dtype: str
    variant: str
    engine: str
    status: Status
    message: str = ""  # for a pass, a difference with an innocent cause


@frozen
class Result:
    """A case that JAX itself does not take is not listed."""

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
