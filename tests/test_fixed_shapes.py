"""`shapes=` and `--arg` make a dynamic module static."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import in_process
from jax import lax
from support import sample

import hlo_frontend as hf

X = sample("f4", 5, 4)

FUNCTIONS = {
    "cumsum": lambda x: x.reshape(-1).cumsum(),
    "top_k": lambda x: lax.top_k(x.reshape(-1), x.shape[0]),
    "attention": lambda x: jax.nn.softmax(jnp.tril(x @ x.T)) @ x / x.shape[0],
    "pad": lambda x: jnp.pad(x, ((1, x.shape[0]), (0, 2)))[1::2],
    "window": lambda x: lax.dynamic_slice(x, (x[0, 0].astype(int), 1), (x.shape[0] - 1, 2)),
    "scatter": lambda x: x.at[jnp.arange(x.shape[0]) // 2].add(x[jnp.argsort(x[:, 0])]),
    "scan": jax.grad(lambda x: lax.scan(lambda c, r: (jnp.tanh(c + r), c), x[0], x)[1].sum()),
    "branch": lambda x: lax.cond(x.sum() > 0, jnp.ones_like, jnp.flip, x),
    "convolution": lambda x: lax.conv(x[None, None], jnp.ones((2, 1, 3, 3)), (2, 1), "SAME"),
    "pool": lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (2, 1), "SAME"),
    "random": lambda x: jax.random.uniform(jax.random.key(0), x.shape),
    "solve": lambda x: jnp.linalg.solve(x @ x.T + 9 * jnp.eye(x.shape[0]), x),
}


def exported(function, *shapes):
    scope = jax.export.SymbolicScope(["n >= 3"])
    specs = (jax.ShapeDtypeStruct(jax.export.symbolic_shape(x, scope=scope), "f4") for x in shapes)
    return hf.parse(str(hf.export(function, *specs)))


def assert_is_static(text):
    assert [word for word in ("?", "tensor.dim", "cf.assert", "tensor.cast") if word in text] == []


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_nothing_dynamic_is_left(function):
    lowered = hf.lower(exported(function, "n, 4"), shapes=[X.shape])
    assert_is_static(str(lowered))
    expected = jax.tree.leaves(jax.jit(function)(X))
    for ours, theirs in zip(lowered.compile("numpy")(X), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def test_no_arithmetic_on_sizes_is_left():
    module = exported(lambda x: jnp.tile(x, (x.shape[0], 2)).reshape(-1), "n, 4")
    assert "arith." not in str(hf.lower(module, shapes=[(3, 4)]))


def test_none_leaves_a_shape_or_a_size():
    module = exported(lambda x, y: (x.sum(0), jnp.tile(y, 2)), "n, k", "m")
    lowered = hf.lower(module, shapes=[(None, 4), None])
    assert "tensor<?x4xf32>" in str(lowered)
    total, twice = lowered.compile("numpy")(X, X[0])
    np.testing.assert_allclose(total, X.sum(0), rtol=1e-5)
    np.testing.assert_array_equal(twice, np.tile(X[0], 2))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(3, 4)], "takes 2 arguments, but got 1 shapes"),
        ([(3, 5), (6,)], r"argument 0 is a tensor<\?x4xf32>, .* \(3, 5\) \(it is x\)"),
        ([(3,), (6,)], "cannot have shape"),
        ([(3, 4), (7,)], r"inconsistency between dimension size args\[1\].shape\[0\] \(= 7\)"),
        ([(2, 4), (4,)], "n >= 3"),
        ([(3, -4), None], "shapes must have a tuple of sizes"),
        ((3, 4), "shapes must have a tuple of sizes"),
    ],
)
def test_shapes_that_break_the_module_are_refused(shapes, message):
    module = exported(lambda x, y: x.reshape(-1) + jnp.tile(y, 2), "n, 4", "2*n")
    with pytest.raises(hf.Error, match=message):
        hf.lower(module, shapes=shapes)


def test_a_size_may_not_wrap_around():
    with pytest.raises(hf.Error, match="does not fit in 32 bits"):
        hf.lower(exported(jnp.mean, "n, k"), shapes=[(1 << 20, 1 << 20)])


BROADCAST = """
func.func @main(%a: tensor<?x?xf32>, %b: tensor<?xf32>) -> tensor<?x?xf32> {
  %sa = shape.shape_of %a : tensor<?x?xf32> -> tensor<2xindex>
  %sb = shape.shape_of %b : tensor<?xf32> -> tensor<?xindex>
  %fits = shape.cstr_broadcastable %sa, %sb : tensor<2xindex>, tensor<?xindex>
  %r = shape.assuming %fits -> (tensor<?x?xf32>) {
    %loose = shape.broadcast %sa, %sb : tensor<2xindex>, tensor<?xindex> -> tensor<?xindex>
    %s = tensor.cast %loose : tensor<?xindex> to tensor<2xindex>
    %y = "mhlo.dynamic_broadcast_in_dim"(%b, %s) {broadcast_dimensions = dense<1> : tensor<1xi64>}
      : (tensor<?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
    %sum = chlo.broadcast_add %a, %y : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
    shape.assuming_yield %sum : tensor<?x?xf32>
  }
  return %r : tensor<?x?xf32>
}"""


def test_the_shape_dialect():
    lowered = hf.lower(hf.parse(BROADCAST), shapes=[(5, 1), (4,)])
    assert_is_static(str(lowered))
    np.testing.assert_array_equal(lowered.compile("numpy")(X[:, :1], X[0])[0], X[:, :1] + X[0])
    with pytest.raises(hf.Error, match="do not broadcast"):
        hf.lower(hf.parse(BROADCAST), shapes=[(5, 3), (4,)])


def test_arg_on_a_saved_module(tmp_path, capsys):
    (path := tmp_path / "f.mlir").write_text(str(exported(jnp.outer, "n", "m")))
    done = in_process(capsys, "lower", path, "--arg", "f32[3]", "--arg", "f32[2]")
    assert_is_static(done.out)
    assert "tensor<3x2xf32>" in done.out
    assert "tensor<3x?xf32>" in in_process(capsys, "lower", path, "--arg=f32[3]", "--arg=_").out
    assert "takes 2 arguments" in in_process(capsys, "lower", path, "--arg=f32[3]").err
    assert "cannot be i32[3]" in in_process(capsys, "lower", path, "--arg=i32[3]", "--arg=_").err
    assert in_process(capsys, "check", path, "--arg=f32[3]", "--arg=f32[2]").status == 0
