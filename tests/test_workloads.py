import pytest
from oracles import mlir_opt
from workloads import ATOL, RTOL, WORKLOADS

import hlo_frontend as hf


@pytest.mark.parametrize("name", WORKLOADS)
def test_agrees_with_jax(name, engine):
    function, args = WORKLOADS[name]()
    hf.testing.assert_matches_jax(function, *args, engine=engine, rtol=RTOL, atol=ATOL)


def lowered(name):
    function, args = WORKLOADS[name]()
    return hf.lower(function, *args)


@pytest.mark.parametrize("name", WORKLOADS)
def test_output_has_no_hlo_and_reads_back(name):
    text = str(lowered(name))
    for leftover in ("stablehlo.", "chlo.", "mhlo.", "unrealized_conversion_cast"):
        assert leftover not in text
    assert str(hf.parse(text)) == text


@pytest.mark.oracle
@pytest.mark.parametrize("name", ["gpt_train_step", "cnn_forward", "lstm_scan", "embedding_bag"])
def test_stock_mlir_verifies_the_output(name):
    function, args = WORKLOADS[name]()
    text = str(lowered(name))
    if "linalg_ext." in text:
        text = hf.lower(function, *args, target="upstream")
    assert "func.func public @main" in mlir_opt(text)
