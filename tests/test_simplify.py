"""Simplification leaves less work, and every bit of every result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import evaluate, sample

import hlo_frontend as hf
from conversion.diagnostics.errors import ExecutionError
from conversion.dialects import scf
from conversion.dialects.linalg import Structured
from conversion.rewrite.passes import PassManager
from hlo_frontend.pipeline import steps_for

SIMPLIFYING = {"hlo-simplify", "linalg-simplify", "linalg-avoid-copies"}
SIZE = 96


def unsimplified(function, *args):
    module = hf.export(function, *args)
    PassManager([x for x in steps_for("linalg-ext") if x.name not in SIMPLIFYING]).run(module)
    return evaluate(module, *args)


def assert_same_bits(function, *args, engine="numpy"):
    results = jax.tree.leaves(hf.lower(function, *args).compile(engine)(*args))
    for ours, plain in zip(results, unsimplified(function, *args), strict=True):
        np.testing.assert_array_equal(ours, plain, strict=True)
        numbers = ~np.isnan(plain)
        np.testing.assert_array_equal(np.signbit(ours)[numbers], np.signbit(plain)[numbers])


def awkward(*shape):
    values = np.float32([-0.0, 0.0, 1.5, -2, np.nan, np.inf, -np.inf, -0.0])
    return np.random.default_rng(0).choice(values, shape)


def ops_of(function, *args):
    return [op.name for op in hf.lower(function, *args).module.walk()]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 1,
        lambda x: x / 1,
        lambda x: x - 0,
        lambda x: -0.0 + x,
        lambda x: jnp.maximum(-jnp.inf, x),
        lambda x: jnp.minimum(x, jnp.inf),
        lambda x: jnp.where(True, x, 2 * x),
        lambda x: x.T.T.reshape(-1).reshape(2, 12).reshape(4, 6),
        lambda x: x[:, None].transpose(1, 0, 2)[0],
    ],
)
def test_an_identity_leaves_no_op(function):
    assert not {"linalg.generic", "linalg.fill"} & set(ops_of(function, awkward(4, 6)))
    assert_same_bits(function, awkward(4, 6))


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (lambda x: x + 0.0, lambda x: x + np.float32(0)),
        (lambda x: x - -0.0, lambda x: x - np.float32(-0.0)),
        (lambda x: 0.0 - x, lambda x: np.float32(0) - x),
        (lambda x: x * 0.0, lambda x: x * np.float32(0)),
        (lambda x: x - x, lambda x: x - x),
        (lambda x: 1 / x, lambda x: 1 / x),
    ],
)
def test_what_only_looks_like_an_identity_stays(function, reference, engine):
    x = awkward(24)
    with np.errstate(all="ignore"):
        expected = reference(x)
    ours, numbers = hf.lower(function, x).compile(engine)(x), ~np.isnan(expected)
    np.testing.assert_array_equal(ours, expected)
    np.testing.assert_array_equal(np.signbit(ours)[numbers], np.signbit(expected)[numbers])


def test_softmax_has_one_maximum_with_static_and_with_symbolic_sizes():
    symbolic = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 8"), "f4")
    for x in (sample("f4", 4, 8), symbolic):
        assert ops_of(jax.nn.softmax, x).count("arith.maximumf") == 1


def test_small_constants_are_computed():
    def function(x):
        return x * (1 / jnp.sqrt(jnp.float32(3))) + jnp.maximum(jnp.array([1.0, -2, 3]) * 2, 0)

    names = ops_of(function, sample("f4", 5, 3))
    assert names.count("linalg.generic") == 1
    assert not {"math.sqrt", "arith.divf", "arith.maximumf"} & set(names)
    assert_same_bits(function, awkward(5, 3))


@pytest.mark.parametrize("seed", range(40))
def test_a_chain_of_layout_ops_keeps_each_element_in_its_place(seed):
    def function(x):
        rng = np.random.default_rng(seed)
        for kind in rng.integers(0, 4, 6):
            if kind == 0:
                x = x.transpose(rng.permutation(x.ndim))
            elif kind == 1:
                x = jnp.expand_dims(x, rng.integers(0, x.ndim + 1))
            elif kind == 2:
                x = x.squeeze() if rng.random() < 0.7 else x.reshape(x.shape[::-1])
            else:
                x = jnp.broadcast_to(x, [rng.integers(1, 3) if n == 1 else n for n in x.shape])
        return x

    x = sample("f4", 2, 1, 2, 3)
    np.testing.assert_array_equal(hf.lower(function, x).compile("numpy")(x), function(x))


def largest_op(ops):
    structured = (op for op in ops if isinstance(op, Structured))
    return max((np.prod(op.loop_sizes) for op in structured), default=0)


@pytest.mark.parametrize(
    ("function", "most"),
    [
        (lambda x, i: jnp.exp(x * 2)[i], 12),
        (lambda x, i: jnp.exp(x).T[1:9:3, ::2], 12),
        (lambda x, i: (x + jnp.arange(12.0))[i, 2::4], 3),
        (lambda x, i: jnp.tanh(x).reshape(8, 3, 4)[i, 1], 4),
        (lambda x, i: (x @ x.T)[-1], SIZE),
        (lambda x, i: x.sum(1)[i], 12),
        (lambda x, i: jnp.exp(x)[jnp.array([i, 0])], 24),
        (lambda x, i: (lambda y: y[0] + y[i])(jnp.exp(x)), 12),
    ],
)
def test_only_the_part_that_is_read_is_computed(function, most, engine):
    args = sample("f4", 8, 12), np.int32(5)
    assert largest_op(hf.lower(function, *args).module.walk()) <= most
    hf.testing.assert_matches_jax(function, *args, engine=engine)


def summed(term):
    return lambda x: lax.fori_loop(0, 6, lambda i, total: total + term(x, i).sum(), 0.0)


def recurrence(x):
    return (lax.fori_loop(1, 7, lambda i, y: y.at[i].set(y[i - 1] * y[i]), x) * x).sum()


TERMS = {
    "element": lambda x, i: x[i] ** 2,
    "neighbours": lambda x, i: x[i] * x[i + 1],
    "invariant": lambda x, i: jnp.exp(x)[i],
    "tanh": lambda x, i: jnp.tanh(x)[i],
    "relu": lambda x, i: jax.nn.relu(x)[i],
    "quotient": lambda x, i: jnp.log(x * x)[i],
    "twice": lambda x, i: (lambda y: y[i] * y[i + 7])(jnp.sin(x)),
    "transposed": lambda x, i: x.reshape(4, -1).T[i] ** 2,
    "sliced": lambda x, i: lax.dynamic_slice(x[80:], [4 * i], [3]) ** 2,
    "gathered": lambda x, i: x[jnp.array([i, i + 9])] ** 2,
    "widened": lambda x, i: x.astype("f2").astype("f4").reshape(-1, 4)[i],
}
LOOPS = {name: summed(term) for name, term in TERMS.items()}
LOOPS |= {f"gradient of {name}": jax.grad(loop) for name, loop in LOOPS.items()}
LOOPS["gradient of a recurrence"] = jax.grad(recurrence)


@pytest.mark.parametrize("name", LOOPS)
def test_a_turn_that_reads_a_few_elements_works_on_a_few(name):
    """A branch may hold more: it is taken only while there is a -0 or a factor is not finite."""
    x = sample("f4", SIZE)
    ops = hf.lower(LOOPS[name], x).module.walk()
    assert largest_op(op for op in ops if isinstance(op.parent_op, scf.While)) <= 8
    hf.testing.assert_matches_jax(LOOPS[name], x)
    assert_same_bits(LOOPS[name], awkward(SIZE))


def padded(part, start):
    return lax.dynamic_update_slice(jnp.zeros(SIZE), part, [start])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + jnp.pad(x[:8], (40, 48)),
        lambda x: padded(x[:8], 90) + x,
        lambda x: sum(jnp.pad(x[i : i + 8], (i, 88 - i)) for i in (0, 4, 6, 40, 44)),
        lambda x: jnp.pad(x[:8], (0, 88)) + jnp.pad(x[:8], (0, 88)) + padded(x[:8], 0),
        lambda x: x + jnp.zeros(SIZE).at[jnp.array([3, 3, 0])].add(x[:3]),
        lambda x: lax.fori_loop(0, 0, lambda i, y: y + padded(x[:8], i), x),
        lambda x: lax.fori_loop(0, 1, lambda i, y: y + padded(x[:8], i), x),
        lambda x: lax.fori_loop(0, 3, lambda i, y: y + padded(y[:8], 2 * i), x),
        lambda x: lax.fori_loop(0, 3, lambda i, y: y + padded(x[:8], i) * x, jnp.zeros(SIZE)),
        lambda x: lax.fori_loop(0, 3, lambda i, y: -(y + padded(x[:8], i)), jnp.zeros(SIZE)),
    ],
)
@pytest.mark.parametrize("x", [awkward(SIZE), np.full(SIZE, -0.0, "f4")], ids=["mixed", "-0"])
def test_an_update_in_place_keeps_the_sign_of_each_zero(function, x, engine):
    assert_same_bits(function, x, engine=engine)


def test_a_sum_of_padded_slices_passes_over_the_whole_only_once():
    gradient = jax.grad(lambda x: sum((x[i : i + 4] ** 2).sum() for i in range(0, SIZE, 4)))
    ops = hf.lower(gradient, sample("f4", SIZE)).module.walk()
    assert sum(largest_op([op]) == SIZE for op in ops) <= 2
    hf.testing.assert_matches_jax(gradient, sample("f4", SIZE))


def test_widened_weights_are_not_stored_for_a_loop():
    def function(w, x):
        return lax.fori_loop(0, 3, lambda _, y: y @ w.astype("f4"), x)

    ops = hf.lower(function, sample("i1", 8, 8), sample("f4", 1, 8)).module.walk()
    [widening] = [op for op in ops if op.name == "arith.sitofp"]
    assert any(isinstance(op, scf.While) for op in widening.ancestors())


def test_many_updates_that_wait_for_one_user_keep_their_order():
    def function(y, *xs):
        whole = jnp.tile(xs[0], 2)
        parts = [lax.dynamic_update_slice(x, y, [1]) for x in xs]
        wholes = [lax.dynamic_update_slice(whole, part, [3]) for part in parts]
        return parts, wholes, [x.sum() for x in xs], whole.sum()

    assert_same_bits(function, sample("f4", 2), *sample("f4", 70, 8))


@pytest.mark.parametrize(
    "term",
    [
        "stablehlo.convert %zeros : tensor<4xi32>",
        "stablehlo.dynamic_update_slice %zeros, %size, %zero"
        " : (tensor<4xi32>, tensor<1xi32>, tensor<i32>) -> tensor<4xi32>",
    ],
)
def test_a_broadcast_of_zeros_still_checks_its_size(term, engine):
    text = f"""
    func.func @main(%x: tensor<4xi32>, %size: tensor<1xi32>) -> tensor<4xi32> {{
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %zeros = stablehlo.dynamic_broadcast_in_dim %zero, %size, dims = []
          : (tensor<i32>, tensor<1xi32>) -> tensor<4xi32>
      %term = {term}
      %sum = stablehlo.add %term, %x : tensor<4xi32>
      return %sum : tensor<4xi32>
    }}"""
    run, x = hf.lower(hf.parse(text)).compile(engine), sample("i4", 4)
    np.testing.assert_array_equal(run(x, np.int32([4]))[0][1:], x[1:])
    with pytest.raises(ExecutionError):
        run(x, np.int32([5]))


@pytest.mark.parametrize("part", [slice(1), np.array([1, 5, 9])], ids=["slice", "gather"])
def test_a_part_is_taken_through_a_long_chain(part):
    def function(x):
        for _ in range(150):
            x = lax.sin(x)
        return x[part]

    assert_same_bits(function, sample("f4", SIZE))
