"""Runs the `.mlir` files beside this one. Each part between lines of `// -----` is a test.

    // CASE: its name
    // RUN: the pipeline, which later parts keep
    // STOCK: the flags with which mlir-opt does the same, or `none`; later parts keep them too
    // SIZE: what each dynamic size is when the part's last function runs; 6 by default

The output must match the `CHECK` lines, and give the same values as the input. A part with
`expected-error` must fail just so.
"""

import random
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import oracles
import pytest
from fuzzing import mutated
from support import evaluate, filecheck

import hlo_frontend as hf
from conversion.dialects.func import Func
from conversion.runtime.arrays import dtype_of
from typeconv import DYNAMIC, INDEX, MemRefType


class Case(NamedTuple):
    text: str
    pipeline: str
    stock: str
    size: int

    def output(self):
        return hf.opt(self.text, self.pipeline)


def read_cases():
    for path in sorted(Path(__file__).parent.glob("*.mlir")):
        settings = {"STOCK": "none"}
        for part in path.read_text().split("// -----\n"):
            settings |= {"SIZE": "6"} | dict(re.findall(r"^// ([A-Z]+): ?(.*)", part, re.M))
            case = Case(part, settings["RUN"], settings["STOCK"], int(settings["SIZE"]))
            yield f"{path.stem}: {settings.pop('CASE')}", case


CASES = dict(read_cases())
INVALID = [name for name, case in CASES.items() if "expected-error" in case.text]
VALID = [name for name in CASES if name not in INVALID]
RUNNABLE = [name for name in VALID if "// NOT RUN" not in CASES[name].text]


def results(text, size, engine="numpy"):
    """What the last function returns, then what it leaves in its memrefs."""
    module, rng = hf.parse(text), np.random.default_rng(0)
    types = [op for op in module.body if isinstance(op, Func)][-1].type.inputs
    arguments = [
        np.asarray(
            2
            if type is INDEX
            else rng.uniform(1, 9, [size if n == DYNAMIC else n for n in type.shape])
        ).astype(dtype_of(type.element))
        for type in types
    ]
    returned = evaluate(module, *arguments, engine=engine)
    written = (x for x, type in zip(arguments, types, strict=True) if isinstance(type, MemRefType))
    return [*returned, *written]


def assert_same(actual, expected):
    assert len(actual) == len(expected) > 0
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, strict=True)


@pytest.mark.parametrize("name", VALID)
def test_output_has_the_expected_form(name):
    filecheck(CASES[name].output(), CASES[name].text)


@pytest.mark.parametrize("name", RUNNABLE)
def test_values_stay_the_same(name, engine):
    case = CASES[name]
    assert_same(results(case.output(), case.size, engine), results(case.text, case.size))


@pytest.mark.parametrize("name", INVALID)
def test_invalid_input_gets_its_diagnostic(name):
    assert hf.opt(CASES[name].text, CASES[name].pipeline, verify_diagnostics=True) == ""


@pytest.mark.oracle
@pytest.mark.parametrize(
    "name", [name for name in VALID if "// OURS ALONE" not in CASES[name].text]
)
def test_mlir_opt_reads_what_we_print_and_we_read_it_back(name):
    ours = hf.parse(CASES[name].output())
    theirs = oracles.mlir_opt(ours)
    for flags in ([], ["--mlir-print-op-generic"]):
        for generic in (False, True):
            again = hf.opt(oracles.mlir_opt(theirs, *flags), generic=generic)
            assert oracles.mlir_opt(again) == theirs


@pytest.mark.oracle
@pytest.mark.parametrize("name", [name for name in RUNNABLE if CASES[name].stock != "none"])
def test_mlir_opts_pass_gives_the_same_values(name):
    case = CASES[name]
    theirs = oracles.mlir_opt(case.text, *case.stock.split())
    assert_same(results(case.output(), case.size), results(theirs, case.size))


def test_a_damaged_case_gives_a_result_or_an_error_and_never_an_exception():
    rng, passed = random.Random(0), 0
    for case in rng.choices([CASES[name] for name in VALID], k=1500):
        with suppress(hf.Error):
            passed += bool(hf.opt(mutated(case.text, rng), case.pipeline))
    assert passed > 100
