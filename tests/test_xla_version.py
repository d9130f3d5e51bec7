"""The output depends on the option `xla_version`, and never on the installed jaxlib."""

from pathlib import Path

import numpy as np
import pytest
from commands import in_process

import hlo_frontend as hf

T = "tensor<2xf32>"
POLES = f"""
func.func @main(%n: {T}, %x: {T}) -> ({T}, {T}, {T}, {T}, {T}, {T}) {{
  %0 = chlo.digamma %x : {T} -> {T}
  %1 = chlo.zeta %n, %x : {T}, {T} -> {T}
  %2 = chlo.polygamma %n, %x : {T}, {T} -> {T}
  %3 = stablehlo.composite "chlo.digamma" %x {{decomposition = @digamma}} : ({T}) -> {T}
  %4 = chlo.broadcast_zeta %n, %x : ({T}, {T}) -> {T}
  %5 = chlo.broadcast_polygamma %n, %x : ({T}, {T}) -> {T}
  return %0, %1, %2, %3, %4, %5 : {T}, {T}, {T}, {T}, {T}, {T}
}}
func.func private @digamma(%x: {T}) -> {T} {{
  %0 = chlo.digamma %x : {T} -> {T}
  return %0 : {T}
}}"""
ARGUMENTS = np.float32([0, 3]), np.float32([0, np.inf])


@pytest.mark.parametrize(
    ("options", "at_zero", "at_infinity"),
    [
        ({"xla_version": "0.10.2"}, np.nan, np.nan),
        ({"xla_version": "0.11.2.dev20260801"}, -np.inf, np.nan),
        ({}, -np.inf, 0),
    ],
)
def test_the_version_chooses_the_poles_and_limits(options, at_zero, at_infinity):
    results = hf.lower(hf.parse(POLES), **options).compile("numpy")(*ARGUMENTS)
    for digamma, zeta, polygamma in (results[:3], results[3:]):
        found = digamma[0], polygamma[0], zeta[1], polygamma[1]
        np.testing.assert_array_equal(found, [at_zero, at_zero, at_infinity, at_infinity])


def test_the_version_reaches_into_regions_and_leaves_no_trace_in_later_modules():
    text = f"""func.func @main(%x: {T}) -> {T} {{
      %0 = "stablehlo.map"(%x) ({{ ^bb0(%a: tensor<f32>):
        %b = chlo.digamma %a : tensor<f32> -> tensor<f32>
        stablehlo.return %b : tensor<f32> }}) {{dimensions = array<i64: 0>}} : ({T}) -> {T}
      return %0 : {T} }}"""
    module = hf.parse(text)
    for version, at_zero in [("0.12.1", -np.inf), ("0.10.2", np.nan), ("0.12.1", -np.inf)]:
        [y] = hf.lower(module, xla_version=version).compile("numpy")(ARGUMENTS[0])
        np.testing.assert_array_equal(y[0], at_zero)


def test_a_check_takes_the_version_of_its_oracle():
    assert hf.check(hf.parse(POLES), *ARGUMENTS, engine="numpy").ok


def test_the_commands_take_the_version(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("m.mlir").write_text(POLES)
    np.savez("in.npz", *ARGUMENTS)
    old, option = str(hf.lower("m.mlir", xla_version="0.10.2")), "--xla-version=0.10.2"
    assert in_process(capsys, "lower", "m.mlir", option).out == old != str(hf.lower("m.mlir"))
    ran = in_process(capsys, "run", "m.mlir", option, "--input", "in.npz", "--engine", "numpy")
    assert ran.out.splitlines()[1].startswith("[nan ")
    assert in_process(capsys, "batch", "m.mlir", "-o", "out", "-j1", option).status == 0
    assert Path("out/m.mlir").read_text() == old
    marked = in_process(capsys, "opt", "m.mlir", "--hlo-normalize=xla-version=0.10.2").out
    assert str(hf.lower(hf.parse(marked))) == old
    assert in_process(capsys, "lower", "m.mlir", "--xla-version", "new").status == 2


@pytest.mark.parametrize("version", ["", "latest", "0", 0.11, None])
def test_what_is_no_release_is_refused(version):
    with pytest.raises(hf.Error, match="must be a release of jaxlib"):
        hf.lower(hf.parse(POLES), xla_version=version)
