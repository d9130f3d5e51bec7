"""What a plug-in registers in a scope is gone after it."""

import subprocess
import sys

import numpy as np
import pytest

import hlo_frontend as hf
from conversion.ir import UNIT, Operation, operand
from hlo_frontend import extend
from hlo_frontend.plugins import load_plugin

TEXT = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.negate %x : tensor<2xf32>
  %1 = stablehlo.reverse %0, dims = [0] : tensor<2xf32>
  %2 = stablehlo.custom_call @Sharding(%1) : (tensor<2xf32>) -> tensor<2xf32>
  return %2 : tensor<2xf32>
}"""
PLUGIN = """
from hlo_frontend import extend
extend.scalar_lowering("stablehlo.negate")(lambda x: x * {factor})
"""


def result():
    return hf.lower(hf.parse(TEXT)).compile("numpy")(np.float32([1, 2]))[0].tolist()


def test_every_kind_of_registration_is_undone():
    before = str(hf.lower(hf.parse(TEXT)))
    with pytest.raises(ZeroDivisionError), extend.scope():
        extend.scalar_lowering("stablehlo.negate")(lambda x: x * 10)
        extend.lowering("stablehlo.reverse")(lambda op, new, b: new.source)
        extend.custom_call("Sharding")(lambda call, b: call.to_library("next"))
        extend.routine("next")(lambda inputs, outputs, _: np.copyto(outputs[0], inputs[0] + 1))
        extend.pipeline_pass("mark")(lambda module: module.set_attribute("acme.marked", UNIT))

        class Twice(Operation, name="scoped.twice"):
            source = operand()

        assert result() == [11, 21]
        _ = 1 / 0
    assert str(hf.lower(hf.parse(TEXT))) == before
    with pytest.raises(hf.Error, match="no pass named 'mark'"):
        hf.opt(TEXT, "mark")
    assert not isinstance(hf.parse('%0 = "scoped.twice"() : () -> f32').body.first, Twice)


def test_an_inner_scope_goes_back_to_the_outer():
    with extend.scope():
        extend.scalar_lowering("stablehlo.negate")(lambda x: x * 2)
        with extend.scope():
            extend.scalar_lowering("stablehlo.negate")(lambda x: x * 3)
            assert result() == [6, 3]
        assert result() == [4, 2]


@pytest.mark.parametrize("load", [__import__, load_plugin])
def test_a_plug_in_can_be_loaded_again(load, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for factor in (2, 30):
        (tmp_path / "scoped_plugin.py").write_text(PLUGIN.format(factor=factor))
        with extend.scope():
            load("scoped_plugin")
            assert result() == [2 * factor, factor]
    assert result() == [-2, -1]


def test_our_own_passes_outlive_the_scope_that_first_loaded_them():
    code = """if True:
        import hlo_frontend as hf
        with hf.extend.scope():
            hf.opt("module {}", "canonicalize")
        hf.opt("module {}", "canonicalize")"""
    subprocess.run([sys.executable, "-c", code], check=True)
