"""The verdict must catch small faults in every family of lowerings, and excuse mere rounding."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import sample

import hlo_frontend as hf
from conversion.emit import Builder, functions
from conversion.ir import DenseElements
from hlo_frontend.checking.check import judge
from hlo_frontend.checking.factorizations import law_of, satisfies
from hlo_frontend.checking.fragments import Fragment, arguments_of
from hlo_frontend.checking.oracle import run_on_xla_here
from hlo_frontend.checking.verdict import Settings, Trial
from hlo_frontend.dialect.elementwise import Multiply
from hlo_frontend.dialect.movement import Constant

ORDER = np.array([3, 0, 3, 7, 1, 2, 2, 5])
FAMILIES = {
    "tanh": jnp.tanh,
    "power": lambda x: jnp.abs(x) ** 0.3,
    "dot_general": lambda x: x @ x.T,
    "convolution": lambda x: lax.conv(x[None, None], x[None, None, :3, :3], (1, 1), "SAME"),
    "reduce": lambda x: x.sum(0),
    "reduce_window": lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 2), (1, 1), "VALID"),
    "gather": lambda x: x[ORDER],
    "scatter": lambda x: x.at[ORDER].add(x),
    "sort": jnp.sort,
    "transpose": lambda x: x.T,
    "while": lambda x: lax.fori_loop(0, 3, lambda _, y: y / 2 + x, x),
    "fft": lambda x: jnp.fft.fft(x.astype("f")).real.astype(x.dtype),
    "custom_call": lambda x: jnp.linalg.cholesky((x @ x.T).astype("f") + 9 * jnp.eye(8)).astype(
        x.dtype
    ),
}
SMALL_FAULTS = {"float32": 3e-4, "float16": 0.01, "bfloat16": 0.03}


def scale_results(name, factor):
    @hf.extend.pipeline_pass("plant", after="hlo-normalize")
    def plant(module):
        for op in (x for x in module.walk() if x.name.endswith(f".{name}")):
            for result in (x for x in op.results if x.type.rank and "f" in str(x.type.element)):
                b, uses = Builder.ahead_of(op.next), list(result.uses)
                value = DenseElements.of([factor], result.type.element, result.type.shape)
                constant = b.create(Constant, (), [result.type], {"value": value}).result
                scaled = b.create(Multiply, [result, constant], [result.type]).result
                for user, position in uses:
                    user.set_operand(position, scaled)


@pytest.mark.parametrize("dtype", SMALL_FAULTS)
@pytest.mark.parametrize("name", FAMILIES)
def test_a_small_fault_is_caught_in_each_family(name, dtype):
    function, x = jax.jit(FAMILIES[name]), sample(jnp.dtype(dtype), 8, 8)
    assert hf.check(function, x, engine="numpy").ok
    with hf.extend.scope():
        scale_results(name, 1 + SMALL_FAULTS[dtype])
        assert not hf.check(function, x, engine="numpy", explain=False).ok


COUNT = np.arange(1, 13, dtype="i")


def masked(x):
    return jnp.where(x.astype(jnp.bfloat16) > 0.5, jnp.sin(x), 0)


@pytest.mark.parametrize(
    ("op", "wrong", "function", "x"),
    [
        ("sine", lambda x: functions.sin(x) * 1.001, masked, np.float32([0.5001, 0.7, 1, 2])),
        ("sine", lambda x: -functions.sin(x), lambda x: jnp.sin(x * 1e-8), COUNT),
        ("sine", lambda x: x * 0, lambda x: jnp.sin(x.astype(jnp.bfloat16) * 0.005), COUNT),
        ("log_plus_one", lambda x: functions.log(x + 1), jnp.log1p, np.float32([1e-8, 0.5, 3])),
        ("log_plus_one", lambda x: functions.log(x + 1), jnp.log1p, np.float16([1e-4, 0.5, 3])),
    ],
    ids=["a bf16 mask", "no float input", "all zeros", "one small element", "the same in f16"],
)
def test_nothing_else_in_the_program_excuses_a_fault(op, wrong, function, x):
    with hf.extend.scope():
        hf.extend.scalar_lowering(f"stablehlo.{op}")(wrong)
        report = hf.check(function, x, engine="numpy", explain=False)
    assert not report.ok and "our largest error is" in str(report)


def test_rounding_in_a_deep_bf16_network_passes_with_both_errors():
    def forward(weights, x):
        def layer(x, w):
            return x + jax.nn.silu(jax.nn.standardize(x) @ w) * (x @ w.T) / 4, None

        return lax.scan(layer, x, weights)[0] @ weights[0]

    args = sample(jnp.bfloat16, 30, 64, 64) / 16, sample(jnp.bfloat16, 16, 64) / 2
    report = hf.check(forward, *(x.astype(jnp.bfloat16) for x in args))
    assert report.ok and "our largest error is" in str(report) and "JAX's is" in str(report)


def test_in_f64_the_response_to_rounding_stands_in():
    def function(x):
        return jnp.sum(x - x.mean(0), 0)

    with jax.enable_x64():
        report = hf.check(function, x := sample("d", 300, 8))
        assert report.ok and "rounding can move the result" in str(report)
        with hf.extend.scope():
            scale_results("divide", 1 + 1e-8)
            assert not hf.check(function, x, explain=False).ok


def test_xla_is_named_where_a_second_reference_gives_our_values():
    x = sample("f", 5)
    for function, name in (
        (jnp.abs, "StableHLO's interpreter"),
        (lambda x: jnp.tile(x, 10**5), "eager JAX"),
    ):
        module, right = (
            hf.export(lambda x, f=function: (f(x) > 0).sum(), x),
            (function(x) > 0).sum(),
        )

        def reference(is_eager, right=right):
            return [np.asarray(right if is_eager else right + 1)]

        trial = Trial(module, [x], Settings("numpy"), reference)
        trial._referee._precise = None  # as if XLA made the same mistake in f64
        report = trial.report()
        assert report.ok and f"XLA differs from {name}" in str(report)


def test_eager_jax_gets_jax_arrays():
    def function(x):
        given.append(x)
        return -x.at[0].add(1)

    given = []
    with hf.extend.scope():
        scale_results("negate", 2)
        assert not hf.check(function, sample("f", 3), engine="numpy", explain=False).ok
    assert isinstance(given[-1], jax.Array) and not isinstance(given[-1], jax.core.Tracer)


def test_xla_is_named_where_the_referee_gives_our_values():
    x = sample("f", 5)
    trial = Trial(hf.export(jnp.sin, x), [x], Settings("numpy"), lambda _: [np.cos(x)])
    assert trial.report().ok and "XLA differs from the referee" in str(trial.report())


def trial_in_this_process(function, *args):
    module = hf.export(function, *args)
    return Trial(module, args, Settings("numpy"), lambda _: run_on_xla_here(module, args, {}))


def test_a_fault_that_the_interpreter_shares_is_still_ours():
    def function(x):
        return lax.reduce(x, x.dtype.type(0), lax.add, (0,))

    x = np.ones(2000, jnp.bfloat16)
    trial = Trial(hf.export(function, x), [x], Settings("numpy"), lambda _: [bf16(2000)])
    assert trial._interpreted == [256]  # where a sum in bf16 stops growing
    assert not trial.report([bf16(256)]).ok


def bf16(number):
    return np.asarray(number, jnp.bfloat16)


def test_xla_is_not_named_where_we_leave_out_a_rounding():
    x, large = sample("f", 5), np.full(5, 1e9, "f")
    report = trial_in_this_process(lambda x, y: (x + y) - y, x, large).report([x])
    assert "the referee passes" in str(report) and "XLA differs" not in str(report)


def test_one_subnormal_excuses_no_other_element():
    x = np.array([1e-39, 1, 2, 3, 4], jnp.bfloat16)
    assert "subnormal" in str(hf.check(lambda x: x * 3, x, engine="numpy"))
    with hf.extend.scope():
        scale_results("multiply", 1.04)
        assert not hf.check(lambda x: x * 3, x, engine="numpy", explain=False).ok


def test_a_few_ulps_in_a_small_element_do_not_let_large_ones_excuse_it():
    trial = trial_in_this_process(lambda x: jnp.exp(x * 1.1), np.float32([-61.7, 0.3, 2.2]))
    ours = np.nextafter(trial.theirs[0], np.float32(np.inf))
    assert trial.report([ours]).ok
    ours[0] = 0
    assert not trial.report([ours]).ok


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize(
    ("function", "vectors"),
    [(jnp.linalg.svd, 2), (jnp.linalg.eigh, 0), (jnp.linalg.eig, 3), (jax.scipy.linalg.schur, 1)],
    ids=["svd", "eigh", "eig", "schur"],
)
def test_zero_vectors_or_a_failure_satisfy_no_factorization(function, vectors, scale):
    x = sample("f", 4, 4) * np.float32(scale)
    whole = Fragment.whole(hf.export(function, x))
    [op] = filter(law_of, whole.ops)
    part = whole.giving([op.operands[0], *op.results])
    matrix, *outputs = run_on_xla_here(part.module(), part.inputs(arguments_of(whole, [x])), {})
    assert satisfies(law_of(op), matrix, outputs)
    assert not satisfies(law_of(op), matrix, [*outputs[:-1], outputs[-1] + 1])
    outputs[vectors] = np.zeros_like(outputs[vectors])
    assert not satisfies(law_of(op), matrix, outputs)


def test_random_numbers_are_not_compared_by_value():
    def function(x):
        return lax.rng_uniform(0.0, 1.0, (9,)), -x

    assert "not compared by value" in str(hf.check(function, sample("f", 3)))
    with hf.extend.scope():
        scale_results("negate", 2)
        assert not hf.check(function, sample("f", 3), explain=False).ok


def test_a_vendors_attribute_and_the_shape_dialect_do_not_stop_a_check():
    text = """func.func @main(%x: tensor<?xf32> {acme.role = #acme.role<input>}) -> tensor<?xf32> {
      %s = shape.shape_of %x : tensor<?xf32> -> tensor<1xindex>
      %b = shape.broadcast %s, %s : tensor<1xindex>, tensor<1xindex> -> tensor<1xindex>
      %y = stablehlo.dynamic_broadcast_in_dim %x, %b, dims = [0] {acme.hint = #acme.hint<1>}
        : (tensor<?xf32>, tensor<1xindex>) -> tensor<?xf32>
      return %y : tensor<?xf32>
    }"""
    assert hf.check(hf.parse(text)).ok


def test_the_verdict_comes_before_the_search_for_its_cause():
    with hf.extend.scope():
        scale_results("negate", 2)
        report, explained = judge(jnp.negative, sample("f", 3), engine="numpy")
        assert not report.ok and report.culprit is None
        assert explained().culprit.op == "stablehlo.negate"


def test_xla_may_underflow_inside_a_formula_of_its_own():
    x = np.array([np.finfo("d").smallest_normal, 0.5])
    with jax.enable_x64():
        assert hf.check(jax.jit(jnp.arcsin).lower(x), x, engine="numpy").ok


def test_xla_is_named_for_a_complex_result():
    low, x, high = np.complex64([[0], [1j], [2.5j]])
    report = hf.check(lax.clamp, low, x, high, engine="numpy")
    assert hf.lower(lax.clamp, low, x, high).compile("numpy")(low, x, high) == 1j
    assert report.ok and "XLA differs from StableHLO's interpreter" in str(report)
