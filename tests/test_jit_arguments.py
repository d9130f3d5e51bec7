"""Whatever `jax.jit` takes: static and keyword arguments, traced functions and `Ref`s."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import in_process

import hlo_frontend as hf

X = np.float32([1, 2, 3, 4])


@jax.jit(static_argnums=1, static_argnames="how")
def head(x, n, *, by=1.0, how="sum"):
    return getattr(jnp, how)(x[:n] * by)


def test_the_program_takes_the_arguments_that_it_was_lowered_with():
    program = hf.lower(head, X, 3, by=2.0, how="max").compile("numpy")
    assert program(X, 3, by=5.0, how="max") == 15
    assert program(X, by=5.0) == 15  # as JAX's own compiled functions are called
    assert hf.check(head, X, 3, by=2.0, how="max", engine="numpy").ok
    assert hf.check(head, jax.ShapeDtypeStruct((4,), "f"), 3, engine="numpy").ok


@pytest.mark.parametrize(("n", "how"), [(2, "max"), (3.0, "max"), (3, "min")])
def test_another_static_value_is_refused(n, how):
    program = hf.lower(head, X, 3, how="max").compile("numpy")
    with pytest.raises(hf.Error, match="is static: the program is for"):
        program(X, n, how=how)


def test_a_traced_function():
    traced = head.trace(X, 2, by=2.0)
    assert hf.lower(traced).compile("numpy")(X, by=3.0) == 9
    assert hf.check(traced, X, by=3.0, engine="numpy").ok
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "f")
    assert hf.lower(jax.jit(jnp.sum).trace(rows)).compile("numpy")(X) == 10


def test_a_misspelled_option_is_named():
    with pytest.raises(hf.Error, match="targt"):
        hf.lower(lambda x: x, X, targt="iree")
    with pytest.raises(TypeError, match="targt"):
        hf.lower(hf.export(jnp.sin, X), targt="iree")


@pytest.mark.parametrize("is_lowered", [False, True])
def test_refs_are_read_and_written(is_lowered, engine):
    calls, table = jax.new_ref(jnp.int32(0)), np.arange(400, dtype="f")

    def accumulate(x, unused, total):
        calls[...] += 1
        total[1:] += x[1:] * table[:3] + table.sum() * 0
        return {"first": total[0]}

    total, unused = jax.new_ref(jnp.ones(4)), jax.new_ref(jnp.ones(2))
    source = jax.jit(accumulate).lower(X, unused, total) if is_lowered else accumulate
    assert hf.check(source, X, unused, total, engine=engine).ok
    program = hf.lower(source, X, unused, total).compile(engine)
    assert [program(X, unused, total), program(X, unused, total)] == [{"first": 1}] * 2
    assert (total[...].tolist(), calls[...]) == ([1, 1, 7, 17], 2)
    with pytest.raises(hf.Error, match=r"must be a jax\.Ref"):
        program(X, unused, X)


def test_what_jax_cannot_export_with_symbolic_sizes_is_named():
    total = jax.new_ref(jnp.zeros(()))
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "f")
    with pytest.raises(hf.Error, match=r"(?s)symbolic shapes.*jax\.Ref"):
        hf.lower(lambda x: jax.ref.set(total, (), x.sum()), rows)


@pytest.mark.parametrize("also", ["lower", "vmap", "grad", "symbolic"])
def test_the_variants_take_static_and_keyword_arguments_and_refs(also):
    @jax.jit(static_argnums=1, static_argnames="how")
    def accumulate(x, name, total, *, by, how):
        total[...] += getattr(jnp, name)(x) * by
        return getattr(jnp, how)(x)

    total = jax.new_ref(jnp.ones(4))
    hf.testing.assert_matches_jax(
        accumulate, X, "sin", total, by=X, how="max", also=also, engine="numpy"
    )
    assert total[...].tolist() == [1] * 4


def test_a_model_that_has_no_hash():
    class Model:
        __hash__ = None

        def __call__(self, x):
            return x * X

    assert hf.lower(Model(), X).compile("numpy")(X).tolist() == [1, 4, 9, 16]


def test_run_asks_for_the_arrays_of_a_function(tmp_path, capsys):
    (path := tmp_path / "doubler.py").write_text("def f(x):\n    return x * 2\n")
    result = in_process(capsys, "run", f"{path}:f", "--arg", "f32[2]")
    assert result.status == 2 and "arrays with --input" in str(result)
