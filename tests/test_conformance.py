import inspect
import json
import shlex

import jax.numpy as jnp
import pytest
from commands import as_process, in_process

from hlo_frontend.conformance.cases import run_entry
from hlo_frontend.conformance.catalogue import EXCUSED, catalogue
from hlo_frontend.conformance.results import Case, Plan, Result, Summary

ONCE = Plan(engines=("numpy",), is_quick=True)


@pytest.mark.parametrize("module", [jnp, jnp.fft, jnp.linalg], ids=lambda module: module.__name__)
def test_every_function_of_jax_numpy_is_covered_or_excused(module):
    functions = {
        name
        for name, member in vars(module).items()
        if not name.startswith("_") and callable(member) and not inspect.isclass(member)
    }
    prefix = module.__name__.removeprefix("jax.")
    assert {x for x in functions if f"{prefix}.{x}" not in catalogue()} <= EXCUSED.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in catalogue() if name.startswith("numpy.")])
def test_each_function_of_jax_numpy_agrees(name):
    result = run_entry(name, ONCE)
    assert result.status == "pass", result.failures


def test_the_command_runs_every_variant_and_writes_its_files(tmp_path, capsys):
    files = "--json", tmp_path / "out.json", "--html", tmp_path / "out.html"
    done = in_process(capsys, "conformance", "jnp.sin", "--dtype", "float16", "-j1", *files)
    assert (done.status, done.out[:32]) == (0, "jax.numpy: 1 of 1 functions pass")
    [result] = json.loads(files[1].read_text())["results"]
    variants = {case["variant"] for case in result["cases"]}
    assert variants >= {"export", "lower", "rank 0", "size 0", "vmap", "grad", "symbolic"}
    assert {case["engine"] for case in result["cases"]} == {"native", "numpy"}
    assert "numpy.sin" in files[3].read_text()


def test_a_wrong_lowering_fails_its_cell(monkeypatch):
    monkeypatch.setattr("hlo_frontend.lowering.movement.reversed_along", lambda b, x, axes: x)
    assert run_entry("numpy.flip", ONCE).status == "mismatch"


def test_an_unknown_name_is_an_error(capsys):
    done = in_process(capsys, "conformance", "numpy.nothing")
    assert (done.status, "no function is named" in done.err) == (1, True)


@pytest.mark.oracle
def test_the_page_filters_and_opens_its_cells(show):
    passing = Case("float32", "export", "native", "pass")
    failing = Case("int32", "grad", "numpy", "mismatch", "result 0 <b>differs</b>")
    results = Result("numpy.sin", (passing,)), Result("lax.rev", (passing, failing))
    page = show(Summary(Plan(seed=3), "1.0", results).as_html())
    names = page.locator("#matrix tbody tr:visible th")
    for query in ("sin", "jnp.sin", "jax.numpy.sin", "numpy.s*", "SIN", "s?n"):
        page.fill("#filter", query)
        assert names.all_inner_texts() == ["numpy.sin"], query
    page.fill("#filter", "(")
    assert names.count() == 0
    page.fill("#filter", "")
    page.check("#failing")
    assert names.all_inner_texts() == ["lax.rev"]
    page.click("button.mismatch")
    shown = page.inner_text("dialog")
    assert "result 0 <b>differs</b>" in shown
    assert (
        "lax.rev --dtype float32 --dtype int32 --cell int32 --target linalg-ext --seed 3" in shown
    )


def test_a_quick_page_tells_what_was_not_run_from_what_jax_does_not_take():
    result = Result("numpy.invert", (Case("int32", "export", "numpy", "pass"),))
    html = Summary(ONCE, "1.0", (result,)).as_html()
    assert (html.count('title="no case"'), html.count('title="not run"')) == (1, 8)


FAULT = """
from hlo_frontend.dialect.movement import Reverse
from hlo_frontend.lowering.base import lowerings

lowerings.rule(Reverse, benefit=9)(lambda op, new, b: new.operands[0])
"""


@pytest.mark.oracle
def test_the_command_of_a_failing_cell_repeats_just_its_cases(show, tmp_path):
    def cases_of(*arguments):
        done = as_process(*arguments, "-j1", "--json", tmp_path / "cases.json")
        assert done.status == 1, done.err
        return json.loads((tmp_path / "cases.json").read_text())["results"][0]["cases"]

    (plugin := tmp_path / "a fault.py").write_text(FAULT)
    options = "--dtype", "float32", "--dtype", "int32", "--engine", "numpy", "--plugin", plugin
    cases = cases_of("conformance", "lax.rev", *options, "--html", tmp_path / "page.html")
    page = show((tmp_path / "page.html").read_text())
    page.locator("button.mismatch").last.click()
    program, *arguments = shlex.split(page.inner_text("dialog .command"))
    cell = [case for case in cases if case["dtype"] == "int32"]
    assert program == "hlo-frontend" and f"{len(cell)} cases" in page.inner_text("dialog")
    assert cases_of(*arguments) == cell
