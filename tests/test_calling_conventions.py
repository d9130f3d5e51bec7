"""A JAX program is called here as JAX calls it, however it was exported, lowered or saved."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax.sharding import PartitionSpec

import hlo_frontend as hf

X = np.float32([1, 2, 3])
ANY_LENGTH = jax.ShapeDtypeStruct(export.symbolic_shape("n"), np.float32)
OFFSETS = {"cpu": 100, "tpu": 200, "cuda": 300}


def by_platform(x):
    """The branch for ROCm has a custom call that neither we nor XLA on CPU can run."""
    branches = {name: lambda x, offset=offset: x + offset for name, offset in OFFSETS.items()}

    def foreign(x):
        return jax.ffi.ffi_call("acme_kernel", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

    return lax.platform_dependent(x, **branches, rocm=foreign)


def exported(function, platforms, *args):
    allowed = [export.DisabledSafetyCheck.custom_call("acme_kernel")]
    jitted = jax.jit(function)
    return export.export(jitted, platforms=platforms.split(), disabled_checks=allowed)(*args)


def run(source, *args, **options):
    return hf.lower(source, **options).compile("numpy")(*args)


def assert_gives(found, expected):
    np.testing.assert_array_equal(np.ravel(found), np.ravel(expected))


@pytest.mark.parametrize("spec", [X, ANY_LENGTH], ids=["static", "symbolic"])
@pytest.mark.parametrize("platforms", ["cpu", "cpu tpu", "tpu cuda cpu"])
def test_each_nested_export_takes_the_branch_of_the_chosen_platform(platforms, spec, tmp_path):
    inner = exported(by_platform, "rocm tpu cpu cuda", spec)
    middle = exported(lambda x: 2 * inner.call(x), "cuda cpu rocm tpu", spec)

    def function(x):
        looped = lax.fori_loop(0, 2, lambda _, y: jax.jit(inner.call)(y), x)
        return middle.call(looped) + by_platform(x)

    outer, path = exported(function, platforms, spec), tmp_path / "outer"
    path.write_bytes(outer.serialize())
    for index, platform in enumerate(platforms.split()):
        expected = 3 * X + 7 * OFFSETS[platform]
        assert_gives(run(outer, X, platform=platform), expected)
        assert_gives(run(path, X, platform=platform), expected)
        options = {"platform": str(index)} if " " in platforms else {}
        assert_gives(run(hf.parse(outer.mlir_module()), X, **options), expected)
    assert hf.check(path, X, engine="numpy").ok


WRAPPERS = {
    "call": lambda f: f,
    "cond": lambda f: lambda x: lax.cond(x[0] > 0, f, jnp.negative, x),
    "scan": lambda f: lambda x: lax.scan(lambda y, _: (f(y), None), x, length=1)[0],
    "remat": jax.checkpoint,
    "shard_map": lambda f: jax.shard_map(
        f,
        mesh=jax.sharding.Mesh(jax.devices()[:1], "i"),
        in_specs=PartitionSpec(),
        out_specs=PartitionSpec(),
        check_vma=False,
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_function_may_call_an_export_for_several_platforms(wrapper):
    function = WRAPPERS[wrapper](exported(by_platform, "tpu rocm cpu", X).call)
    lowered = jax.jit(function).lower(X)
    assert_gives(hf.lower(function, X).compile("numpy")(X), X + 100)
    for source in (lowered, hf.parse(lowered.as_text()), exported(function, "rocm cpu", X)):
        assert_gives(run(source, X), X + 100)
        assert hf.check(source, engine="numpy").ok


def test_a_text_that_is_given_no_platform_chooses_when_it_runs():
    inner = exported(by_platform, "tpu cpu cuda", X)
    module = hf.parse(exported(inner.call, "cuda tpu", X).mlir_module())
    assert [run(module, index, X)[0][0] for index in (0, 1)] == [301, 201]


def test_a_function_that_is_called_with_two_indices_keeps_both_branches():
    scalar = "tensor<i32>"
    text = f"""
    func.func @main() -> ({scalar}, {scalar}) {{
      %zero = stablehlo.constant dense<0> : {scalar}
      %one = stablehlo.constant dense<1> : {scalar}
      %0 = call @f(%zero) : ({scalar}) -> {scalar}
      %1 = call @f(%one) : ({scalar}) -> {scalar}
      return %0, %1 : {scalar}, {scalar} }}
    func.func private @f(%i: {scalar} {{jax.global_constant = "_platform_index"}}) -> {scalar} {{
      return %i : {scalar} }}"""
    assert run(hf.parse(text)) == (0, 1)


def test_a_platform_that_comes_too_late_gets_a_warning():
    module = hf.parse(bytes(exported(by_platform, "tpu cpu", X).serialize()))
    with pytest.warns(UserWarning, match="platform='tpu' has no effect"):
        hf.lower(module, platform="tpu")


def test_a_lowered_function_for_several_platforms_is_specialised():
    lowered = jax.jit(by_platform).trace(X).lower(lowering_platforms=("tpu", "rocm", "cpu"))
    assert_gives(run(lowered, X), X + 100)
    assert_gives(run(lowered, X, platform="tpu"), X + 200)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint8", "int4", "bool", "complex64"])
def test_a_lowered_function_keeps_the_arrays_that_it_closes_over(dtype):
    """A recent JAX makes leading arguments of them."""
    table, weights = jnp.arange(-3, 1997).astype(dtype), np.linspace(0, 1, 2000)
    keys = jax.random.split(jax.random.key(0), 300)

    def function(unused, x, *, shift, spare):
        return table, jax.jit(lambda x: x - weights)(x) * shift, jax.random.key_data(keys)

    x = np.arange(2000, dtype=np.float32)
    args, kwargs = (5 * x, x), {"shift": x + 1, "spare": 7 * x}
    lowered = jax.jit(function).lower(*args, **kwargs)
    expected = lowered.compile()(*args, **kwargs)
    from_text = run(hf.parse(str(hf.lower(lowered))), x, x + 1)
    for found in (hf.lower(lowered).compile()(*args, **kwargs), from_text):
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_closed_over_arrays_go_with_platforms_checks_and_exports():
    weights, x = jnp.arange(300.0), np.ones(300, np.float32)
    jitted = jax.jit(lambda unused, x: by_platform(x) - weights)
    several = jitted.trace(5 * x, x).lower(lowering_platforms=("tpu", "cpu"))
    saved = hf.parse(bytes(export.export(jitted)(5 * x, x).serialize()))
    for source in (several, saved, export.export(jitted)(5 * x, x)):
        assert_gives(run(source, 5 * x, x), 101 - weights)
    assert hf.check(jitted.lower(5 * x, x), 5 * x, x, engine="numpy").ok
    assert_gives(run(jax.jit(lambda: weights * 2).lower()), weights * 2)


def test_a_lowered_function_whose_module_takes_its_sizes_cannot_be_called():
    program = hf.lower(jax.jit(jnp.sin).lower(ANY_LENGTH)).compile("numpy")
    with pytest.raises(hf.Error, match="symbolic sizes"):
        program(X)


def test_the_cotangent_of_an_integer_is_an_argument_like_any_other():
    nothing = np.zeros(3, jax.dtypes.float0)
    jitted = jax.jit(lambda zero, x: (zero, x + 1))
    for source in (jitted.lower(nothing, X), export.export(jitted)(nothing, X)):
        assert_gives(run(source, nothing, X)[1], X + 1)
        assert hf.check(source, nothing, X, engine="numpy").ok


# Tokens


def with_tokens(x):
    token = lax.create_token()
    return token, {"sum": x + 1, "token": lax.after_all(token, token)}, 2 * x


@pytest.mark.parametrize("target", ["linalg-ext", "upstream", "iree"])
@pytest.mark.parametrize("form", ["function", "export", "lowered"])
def test_a_token_keeps_its_place_among_the_results(form, target, engine):
    jitted = jax.jit(with_tokens)
    source = {"function": jitted, "export": export.export(jitted)(X), "lowered": jitted.lower(X)}
    first, named, last = hf.lower(source[form], X, target=target).compile(engine)(X)
    assert_gives([named["sum"], last], [X + 1, 2 * X])
    assert type(first) is type(named["token"]) is type(lax.create_token())
    for args in ([X], []) if form != "function" else [[X]]:
        report = hf.check(source[form], *args, engine=engine, target=target)
        assert (report.ok, report.result_count) == (True, 2)


def test_a_token_may_be_an_argument_or_the_only_result(engine):
    token = lax.create_token()
    jitted = jax.jit(lambda before, x, unused: (x + 1, before))
    for source in (jitted, jitted.lower(token, X, token)):
        program = hf.lower(source, token, X, token).compile(engine)
        y, after = program(token, X, token)
        assert_gives(program(after, y, after)[0], X + 2)
        assert hf.check(source, token, X, token, engine=engine).ok
    assert type(hf.lower(lax.create_token).compile(engine)()) is type(token)
    assert hf.check(lambda x: lax.create_token(), X, engine=engine).ok


def test_a_token_goes_with_symbolic_shapes(engine):
    _, named, last = hf.lower(with_tokens, ANY_LENGTH).compile(engine)(X)
    assert_gives([named["sum"], last], [X + 1, 2 * X])
    hf.testing.assert_matches_jax(with_tokens, X, also=["lower", "symbolic"], engine=engine)


def test_a_saved_module_leaves_its_tokens_out(engine):
    module = hf.parse(jax.jit(with_tokens).lower(X).as_text())
    assert_gives(hf.lower(module).compile(engine)(X), [X + 1, 2 * X])
    assert hf.check(module, engine=engine).ok


@pytest.mark.parametrize("target", ["linalg-ext", "upstream", "iree"])
def test_tokens_pass_through_loops_calls_and_tuples(target, engine):
    token, count = "!stablehlo.token", "tensor<i32>"
    module = hf.parse(f"""
    func.func @main(%t: {token} {{jax.token = true}}, %n: {count})
        -> ({token} {{jax.token = true}}, tuple<{token}, {count}> {{jax.result_info = "r"}}) {{
      %nine = stablehlo.constant dense<9> : {count}
      %r:2 = stablehlo.while(%u = %t, %i = %n) : {token}, {count} cond {{
        %go = stablehlo.compare LT, %i, %nine : ({count}, {count}) -> tensor<i1>
        stablehlo.return %go : tensor<i1>
      }} do {{
        %v = func.call @wait(%u) : ({token}) -> {token}
        %j = stablehlo.add %i, %nine : {count}
        stablehlo.return %v, %j : {token}, {count}
      }}
      %both = stablehlo.tuple %r#0, %r#1 : tuple<{token}, {count}>
      return %r#0, %both : {token}, tuple<{token}, {count}> }}
    func.func private @wait(%t: {token}) -> {token} {{
      %u = stablehlo.after_all %t : {token}
      return %u : {token} }}""")
    assert hf.lower(module, target=target).compile(engine)(2) == (11,)
    assert hf.check(module, target=target, engine=engine).ok
