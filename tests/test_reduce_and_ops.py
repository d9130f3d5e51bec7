import jax.numpy as jnp
import numpy as np
import pytest
from commands import ADD, ROOT, as_process, in_process
from jax import lax

import hlo_frontend as hf
from conversion.ir.core import OP_CLASSES
from hlo_frontend.dialect.base import HloOp
from hlo_frontend.dialect.sharding import Mesh
from hlo_frontend.lowering.base import lowerings
from hlo_frontend.lowering.to_linalg import HLO_DIALECTS
from hlo_frontend.lowering.to_linalg_ext import ext_rules
from hlo_frontend.normalize.one_device import one_device_rules
from hlo_frontend.normalize.rules import normal_rules
from hlo_frontend.normalize.tuples import tuple_rules


@pytest.fixture
def model(tmp_path, monkeypatch):
    def function(x):
        y = lax.fori_loop(0, 3, lambda _, y: jnp.cbrt(y + 1) * x, jnp.sort(x))
        return jnp.cumsum(y) - jnp.tanh(x)

    monkeypatch.chdir(tmp_path)
    path = tmp_path / "a model.mlir"
    path.write_text(str(hf.export(function, np.zeros(4, "f"))))
    return path


def ops_in(path):
    return [op.name for op in hf.load(path).body.first.body.body() if op.operands]


def test_a_failing_command_is_followed_into_a_loop(model, capsys):
    done = in_process(capsys, "reduce", model, "--test", "! grep cbrt {}", "--match", "cbrt")
    assert (done.status, ops_in("reduced.mlir")) == (0, ["stablehlo.cbrt"])
    assert in_process(capsys, "check", "reduced.mlir", "--input", "reduced.npz").status == 0


def test_a_command_may_get_the_lowered_module(model, capsys):
    in_process(capsys, "reduce", model, "--lowered", "--test", "! grep linalg_ext.sort {}")
    assert ops_in("reduced.mlir") == ["stablehlo.sort"]


def test_a_command_that_hangs(model, capsys):
    test = "if grep tanh {}; then sleep 30; fi"
    done = in_process(capsys, "reduce", model, "--test", test, "--timeout", "0.3")
    assert "does not finish" in done.out
    assert ops_in("reduced.mlir") == ["stablehlo.tanh"]


@pytest.fixture
def refused(model):
    head, _, tail = model.read_text().partition("stablehlo.tanh ")
    call = "stablehlo.custom_call @mine(%arg0) : (tensor<4xf32>) -> tensor<4xf32>\n"
    model.write_text(head + call + tail.partition("\n")[2])
    return model


def test_a_refusal(refused, capsys):
    done = in_process(capsys, "reduce", refused)
    assert "@mine is not a known custom call" in done.out
    assert ops_in("reduced.mlir") == ["stablehlo.custom_call"]


def test_there_must_be_a_failure_to_reduce(model, capsys):
    done = in_process(capsys, "reduce", model)
    assert (done.status, "does not fail" in done.err) == (1, True)
    assert in_process(capsys, "reduce", model, "--test", "false").status == 2


def test_ops_says_what_blocks_a_module(refused, capsys):
    done = in_process(capsys, "ops", refused)
    assert done.status == 1
    assert "1  stablehlo.sort" in done.out
    assert "@mine is not a known custom call" in done.out.partition("blocked by:")[2]
    refused.write_text(ADD)
    assert in_process(capsys, "ops", refused)[:2] == (
        0,
        "      1  stablehlo.add\n\nnothing blocks it\n",
    )


def test_the_list_of_ops_is_current():
    """Refresh it with `hlo-frontend ops > docs/ops.md`."""
    assert as_process("ops").out == (ROOT / "docs" / "ops.md").read_text()


def test_every_listed_op_has_a_rule():
    rules = normal_rules + one_device_rules + tuple_rules + ext_rules + lowerings
    for name, kind in OP_CLASSES.items():
        if name.partition(".")[0] in HLO_DIALECTS and not kind.is_terminator and kind is not Mesh:
            assert [rule for rule in rules[kind] if rule.root is not HloOp], name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--test", "no-such-compiler {}"], "no-such-compiler"),
        (["--test", "false {}", "-o", "."], "-o names a file"),
        (["--test", "false {}", "-o", "-"], "-o names a file"),
        (["--test", "false {}", "-o", "missing/small.mlir"], "there is no folder"),
    ],
)
def test_a_mistake_stops_a_reduction_at_once(arguments, message, model, capsys):
    done = in_process(capsys, "reduce", model, *arguments)
    assert done.status != 0
    assert message in done.err
    assert list(model.parent.iterdir()) == [model]
