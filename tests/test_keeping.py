"""`keep=` and `fuse=False` leave work to a backend."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import in_process
from jax import lax
from oracles import mlir_opt, tool
from outside import IREE_FLAGS, run
from support import sample

import hlo_frontend as hf

X = sample("f4", 4, 8)

gelu = lax.composite(jax.nn.gelu, "acme.gelu")
norm = lax.composite(lambda x, eps: gelu(x) * lax.rsqrt(x * x + eps), "acme.norm", version=2)


def network(x):
    x = lax.fori_loop(0, 2, lambda _, y: norm(y + 1, eps=0.5), gelu(x))
    return norm(x, eps=0.5), norm(x[0], eps=2.0)


def assert_agrees(lowered, function, engine="numpy"):
    results = map(jax.tree.leaves, (lowered.compile(engine)(X), jax.jit(function)(X)))
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def test_a_kept_composite_has_its_name_its_attributes_and_its_body(engine):
    lowered = hf.lower(network, X, target="upstream", keep=["acme.norm"])
    calls = [line for line in str(lowered).splitlines() if "call @" in line]
    assert ["call @acme.norm(" in line for line in calls] == [True, True, False]
    assert "eps = 5.0" in calls[0] and "eps = 2.0" in calls[2]
    assert all('kept = "acme.norm", conversion.version = 2' in line for line in calls)
    assert_agrees(lowered, network, engine)


def test_kept_calls_nest_and_survive_saving():
    text = str(hf.lower(network, X, keep=["acme.norm", "acme.gelu"]))
    again = hf.lower(hf.parse(text), target="upstream")
    assert str(again).count("call @acme.gelu") == text.count("call @acme.gelu") == 3
    assert_agrees(again, network)


TABLE = sample("f4", 8, 64)
OPS = {
    "stablehlo.fft": (lambda x: jnp.fft.rfft(x), 'fft_type = "RFFT"'),
    "stablehlo.sort": (lambda x: jnp.argsort(x.astype("u1")), "is_stable = true"),
    "stablehlo.dot_general": (lambda x: x @ TABLE, "lhs_contracting_dimensions = [1]"),
    "stablehlo.add": (lambda x: x.sum(0) + 1, "stablehlo.add"),
    "stablehlo.while": (lambda x: lax.fori_loop(0, 2, lambda _, y: y * x, x), "stablehlo.while"),
    "chlo.top_k": (lambda x: lax.top_k(x, 2), "k = 2"),
}


@pytest.mark.parametrize("name", OPS)
def test_a_kept_op_runs(name, tmp_path):
    function, attribute = OPS[name]
    lowered = hf.lower(function, X, keep=name, weights=tmp_path / "w.safetensors")
    [call] = (line for line in str(lowered).splitlines() if f"call @{name}(" in line)
    assert attribute in call
    assert_agrees(lowered, function)


def test_shapes_reach_into_a_kept_op():
    def function(x):
        return jnp.sort(jnp.sort(x, 0)[1:], 0)

    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 8"), "f4")
    lowered = hf.lower(function, rows, keep="stablehlo.sort", shapes=[X.shape])
    assert "?" not in str(lowered) and str(lowered).count("call @stablehlo.sort") == 2
    assert_agrees(lowered, function)


DRAWS = """func.func @main(%a: tensor<f32>, %b: tensor<f32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %s = stablehlo.constant dense<4> : tensor<1xi64>
  %0 = stablehlo.rng %a, %b, %s, distribution = UNIFORM : SIGNATURE
  %1 = stablehlo.rng %a, %b, %s, distribution = UNIFORM : SIGNATURE
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}""".replace("SIGNATURE", "(tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<4xf32>")


def test_two_kept_draws_stay_independent():
    first, second = hf.lower(hf.parse(DRAWS), keep="stablehlo.rng").compile("numpy")(0.0, 1.0)
    assert not np.any(first == second)


def vendor_call(x):
    return jax.ffi.ffi_call('acme "fft"', x)(x + 1, size=np.int32(8), mode='a"\nb')


def test_a_kept_custom_call_is_a_declaration(engine):
    lowered = hf.lower(vendor_call, X, keep=['acme "fft"'])
    [declaration] = (op for op in hf.parse(str(lowered)).body if op.is_declaration)
    assert declaration.symbol == 'acme "fft"' and "size = 8 : i32" in str(declaration)
    with pytest.raises(hf.Error, match=r"acme.*fft.*no body"):
        lowered.compile(engine)(X)


@pytest.mark.oracle
def test_other_compilers_take_kept_calls():
    def function(x):
        return network(x), jnp.argsort(x), jnp.abs(jnp.fft.fft(x @ x.T))

    keep = ["acme.norm", "stablehlo.sort", "stablehlo.fft", "stablehlo.dot_general"]
    assert "call @acme.norm" in mlir_opt(str(hf.lower(function, X, target="upstream", keep=keep)))
    text = str(hf.lower(network, X, target="iree", keep=keep[:1]))
    run(tool("iree-compile"), "-", *IREE_FLAGS, "--compile-to=flow", stdin=text)


def test_a_name_that_is_not_there_gets_a_warning():
    with pytest.warns(UserWarning, match="no 'fft' to keep; did you mean 'stablehlo.fft'"):
        hf.lower(jnp.fft.fft, X, keep=["fft"])


def swish(x):
    return jnp.exp(x) * x + 1


def test_unfused_output(engine):
    fused, unfused = hf.lower(swish, X), hf.lower(swish, X, fuse=False)
    assert str(fused).count("outs(") == 1 and str(unfused).count("outs(") >= 3
    assert_agrees(unfused, swish, engine)


PAD = """func.func @main(%x: tensor<4x8xf32>) -> tensor<5x10xf32> {
  %zero = arith.constant 0.0 : f32
  %y = tensor.pad %x low[1, 0] high[0, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<4x8xf32> to tensor<5x10xf32>
  return %y : tensor<5x10xf32>
}"""


def test_unfused_output_keeps_a_pad(engine):
    unfused = hf.lower(hf.parse(PAD), fuse=False)
    assert "tensor.pad" in str(unfused) and "tensor.pad" not in str(hf.lower(hf.parse(PAD)))
    assert_agrees(unfused, lambda x: jnp.pad(x, ((1, 0), (0, 2))), engine)


def test_the_flags_and_a_batch(tmp_path, capsys):
    (path := tmp_path / "f.mlir").write_text(str(hf.export(lambda x: gelu(swish(x)), X)))
    flags = "--keep", "acme.gelu", "--no-fuse"
    text = in_process(capsys, "lower", path, *flags).out
    assert "call @acme.gelu" in text
    assert text.count("outs(") > in_process(capsys, "lower", path, *flags[:2]).out.count("outs(")
    for given in (flags[:2], flags):
        assert in_process(capsys, "batch", path, "-o", tmp_path / "out", "-j1", *given).status == 0
    [file] = json.loads((tmp_path / "out" / "report.json").read_text())["files"]
    assert file["status"] == "converted"
    assert (tmp_path / file["output"]).read_text() == text
