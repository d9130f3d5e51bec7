"""A plug-in changes global registries, so each runs in a process of its own."""

import json
import os
import subprocess
import sys

import pytest
from commands import ADD, ROOT, as_process

PLUGIN = """
from conversion.ir import UNIT, Operation, operand
from conversion.rewrite.rules import require
from hlo_frontend import extend

class Twice(Operation, name="acme.twice"):
    source = operand()
    pure = True
    syntax = "$source$attrs : $same_type"

@extend.lowering(Twice)
def twice(op, new, b):
    return b.map([new.source], new.source.type.element, lambda x: x * 2)

@extend.lowering("stablehlo.sort")
def keep_unsorted(op, new, b):
    require(op.result.type.shape == (4,), "it is for four elements")
    return new.operands

@extend.scalar_lowering("stablehlo.tanh")
def tanh(x):
    return x * 100

@extend.pipeline_pass("acme-mark", after="hlo-normalize")
def mark(module):
    assert any(op.name.startswith("stablehlo.") for op in module.walk())
    module.set_attribute("acme.marked", UNIT)
"""
MODULE = """
func.func @main() -> (tensor<4xf32>, tensor<4xf32>, tensor<2xf32>) {
  %x = stablehlo.constant dense<[3.0, 1.0, 4.0, 2.0]> : tensor<4xf32>
  %y = stablehlo.constant dense<[3.0, 1.0]> : tensor<2xf32>
  %0 = acme.twice %x : tensor<4xf32>
  %1 = stablehlo.tanh %0 : tensor<4xf32>
  %2 = "stablehlo.sort"(%x) ({SORT}) : (tensor<4xf32>) -> tensor<4xf32>
  %3 = "stablehlo.sort"(%y) ({SORT}) : (tensor<2xf32>) -> tensor<2xf32>
  return %1, %2, %3 : tensor<4xf32>, tensor<4xf32>, tensor<2xf32>
}
""".replace(
    "SORT",
    """^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  """,
)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """As pip would leave it: a module, and a distribution that names it in an entry point."""
    site = tmp_path / "site"
    (record := site / "acme-1.0.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[hlo_frontend.plugins]\nacme = acme_plugin\n")
    (site / "acme_plugin.py").write_text(PLUGIN)
    (tmp_path / "m.mlir").write_text(MODULE)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), str(ROOT)]))
    monkeypatch.chdir(tmp_path)
    return site / "acme_plugin.py"


def test_the_command_line_sees_an_installed_plugin(installed):
    results = as_process("run", "m.mlir", "--engine", "numpy").out.splitlines()[1::2]
    assert results == ["[600. 200. 800. 400.]", "[3. 1. 4. 2.]", "[1. 3.]"]
    assert "acme.marked" in as_process("opt", "m.mlir", "--acme-mark").out


def test_batch_workers_see_it_and_a_change_of_it_converts_again(installed, tmp_path):
    def status():
        as_process("batch", "m.mlir", "-o", "out")
        return json.loads((tmp_path / "out" / "report.json").read_text())["files"][0]["status"]

    assert (status(), status()) == ("converted", "skipped")
    assert "acme.marked" in (tmp_path / "out" / "m.mlir").read_text()
    installed.write_text(PLUGIN.replace("x * 100", "x * 1000"))
    assert status() == "converted"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import absent", "cannot load the plug-in acme_plugin: ModuleNotFoundError"),
        (PLUGIN.replace("hlo-normalize", "absent"), "cannot run next to 'absent'"),
    ],
)
def test_a_faulty_plugin_is_named(text, message, installed):
    installed.write_text(text)
    done = as_process("lower", "-", stdin=ADD.encode())
    assert (done.status, message in done.err, "Traceback" in done.err) == (1, True, False)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("custom_attention.py", ['linalg_ext.call "example.attention"', "agrees with JAX"]),
        ("interval_dialect.py", ["-> (f32, f32)", "[6.0, 10.0]"]),
    ],
)
def test_example(name, expected):
    path = ROOT / "examples" / name
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    output = subprocess.check_output([sys.executable, path], text=True, env=environment)
    assert all(text in output for text in expected)


def test_a_plugin_file_is_loaded_whatever_its_name(tmp_path):
    names = "a/plugin.py", "b/plugin.py", "b/types.py", "b/my.plugin.py"
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"print('{name}')")
    (tmp_path / "add.mlir").write_text(ADD)
    done = as_process("check", "add.mlir", *(f"--plugin={x}" for x in names), cwd=tmp_path)
    printed = (x for x in done.err.splitlines() if not x.startswith("["))  # a slow run's progress
    assert (done.status, tuple(printed)) == (0, names)
    assert as_process("lower", "add.mlir", "--plugin=gone/json.py", cwd=tmp_path).status == 1


def test_a_lowering_may_be_a_number_and_a_misspelled_op_is_pointed_out(tmp_path):
    (tmp_path / "add.mlir").write_text(ADD)
    (tmp_path / "plug.py").write_text(
        "from hlo_frontend import extend\n"
        "extend.scalar_lowering('stablehlo.add')(lambda x, y: 7.0)\n"
        "extend.lowering('stablehlo.tahn')\n"
    )
    done = as_process("lower", "add.mlir", "--plugin=plug.py", cwd=tmp_path)
    assert (done.status, "7.0" in done.out) == (0, True)
    assert "'stablehlo.tahn' is not a known op" in done.err
