import inspect
import json

import jax.numpy as jnp
import pytest
from commands import in_process
from oracles import package, tool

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


def test_the_page_filters_and_opens_its_cells(tmp_path):
    passing = Case("float32", "export", "native", "pass")
    failing = Case("int32", "grad", "numpy", "mismatch", "result 0 <b>differs</b>")
    results = Result("numpy.sin", (passing,)), Result("lax.rev", (passing, failing))
    path = tmp_path / "page.html"
    path.write_text(Summary(Plan(seed=3), "1.0", results).as_html())
    with package("playwright.sync_api").sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=tool("chromium")).new_page()
        page.goto(path.as_uri())
        names = page.locator("#matrix tbody tr:visible th")
        page.fill("#filter", "sin")
        assert names.all_inner_texts() == ["numpy.sin"]
        page.fill("#filter", "")
        page.check("#failing")
        assert names.all_inner_texts() == ["lax.rev"]
        page.click("button.mismatch")
        shown = page.inner_text("dialog")
    assert "result 0 <b>differs</b>" in shown
    assert "conformance lax.rev --dtype int32 --target linalg-ext --seed 3 --engine numpy" in shown
