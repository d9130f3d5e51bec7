"""`check` must fail on each kind of fault, say where it is, and excuse only what is innocent."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import workloads
from commands import in_process
from jax import lax
from support import sample

import hlo_frontend as hf
from conversion.emit import functions, where
from conversion.rewrite.passes import PASSES
from conversion.runtime import iterations, routines  # noqa: F401 (the first fills the second)
from conversion.runtime.executable import Executable
from hlo_frontend.checking.compare import Tolerance, agree
from hlo_frontend.checking.variants import variant
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import FLOAT
from hlo_frontend.lowering import gather, to_linalg_ext
from hlo_frontend.lowering.scalar.table import BODIES, TABLE, scalar_rule
from hlo_frontend.pipeline import steps_for

X = sample("f", 12)


@pytest.fixture
def plant():
    """Gives an op a wrong meaning for one test."""
    saved = dict(TABLE)
    yield lambda kind, function, **options: scalar_rule(kind, FLOAT, **options)(function)
    TABLE.update(saved)
    BODIES.clear()


def culprit_of(function, *args, **options):
    report = hf.check(function, *args, **options)
    assert not report.ok
    return report.culprit


def source_line(culprit):
    origin = culprit.location.origin
    with open(origin.file) as file:
        return file.readlines()[origin.line - 1]


def test_a_wrong_sign_is_found_however_small_the_numbers(plant):
    plant(hlo.Sine, lambda x: -functions.sin(x))
    report = hf.check(lambda x: jnp.sin(x * 1e-9), X)
    assert "differs in 12 of 12 elements; the worst, at [" in str(report)
    assert (report.culprit.stage, report.culprit.op) == ("the pass hlo-to-linalg", "stablehlo.sine")
    assert f"it comes from {__file__}:" in str(report)


def test_a_swapped_comparator(plant):
    plant(hlo.Compare, lambda op, a, b: b.compare(op.direction.lower(), a), with_op=True)
    culprit = culprit_of(jnp.sort, X)
    assert (culprit.stage, culprit.op) == ("the pass hlo-to-linalg-ext", "stablehlo.sort")


def test_an_index_that_is_off_by_one(monkeypatch):
    monkeypatch.setattr(gather, "index_from", lambda x, right=gather.index_from: right(x) + 1)
    assert culprit_of(lambda x, i: x[i], X, np.array([2, 5])).op == "stablehlo.gather"


def test_a_dropped_scatter_update(monkeypatch):
    def first_out_of_range(b, op, right=to_linalg_ext._scatter_indices):
        return b.store(99, right(b, op), [0, 0])

    monkeypatch.setattr(to_linalg_ext, "_scatter_indices", first_out_of_range)
    assert culprit_of(lambda x, i: x.at[i].add(1.0), X, np.arange(9)).op == "stablehlo.scatter"


def test_a_fault_is_followed_into_a_loop(plant):
    plant(hlo.Floor, lambda x: where(x > 2.5, x, functions.floor(x)))

    def function(x):
        return lax.fori_loop(0, 5, lambda _, y: jnp.floor(y) + 1.25, x)

    assert culprit_of(function, np.zeros(3, "f")).op == "stablehlo.floor"


def test_a_later_pass_is_named(monkeypatch):
    def forgets_the_work(module, **options):
        body = module.body.first.body
        body.terminator.set_operands([body.args[0]])

    [name] = (step.name for step in steps_for("linalg-ext") if "fuse" in step.name)
    monkeypatch.setitem(PASSES, name, forgets_the_work)
    assert culprit_of(jnp.negative, X).stage == f"the pass {name}"


def test_the_native_engine_is_named(monkeypatch):
    def doubled(self, *arguments, right=Executable.__call__):
        return tuple(x * 2 for x in right(self, *arguments))

    monkeypatch.setattr(Executable, "__call__", doubled)
    assert culprit_of(jnp.negative, X).stage.startswith("the native engine")


@pytest.mark.slow
def test_a_planted_fault_in_a_training_step_is_named_and_reduced(plant, tmp_path, capsys):
    function, args = workloads.deep_transformer(layers=1)
    plant(hlo.Tanh, lambda x: functions.tanh(x) * 1.5)
    culprit = culprit_of(function, *args, engine="numpy")
    assert culprit.op == "stablehlo.tanh"
    assert culprit.location.origin.file == inspect.getfile(workloads)
    assert "gelu" in source_line(culprit)

    saved, inputs, small = (tmp_path / name for name in ("step.mlir", "step.npz", "small.mlir"))
    saved.write_text(jax.export.export(jax.jit(function))(*args).mlir_module())
    np.savez(inputs, *jax.tree.leaves(args))
    done = in_process(capsys, "reduce", saved, "--input", inputs, "-o", small, "--engine", "numpy")
    assert " ops to 1: its results differ" in done.out
    again = in_process(capsys, "check", small, "--input", small.with_suffix(".npz"))
    assert again.status == 1
    assert "stablehlo.tanh" in again.out


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (np.float32([1, np.nan]), np.float32([1, 2])),
        (np.float32([1, np.inf]), np.float32([1, -np.inf])),
        (np.float32([3e38]), np.float32([np.inf])),
        (np.float32([1e30, 1, 2]), np.float32([1e30, 1, 1])),
        (np.complex64([1 + 1j]), np.complex64([1 - 1j])),
        (np.int64([2**62]), np.int64([2**62 + 1])),
        (np.float32([1]), np.float64([1])),
        (np.float32([1]), np.float32([[1]])),
        (np.float64([1 + 1e-7]), np.float64([1])),
    ],
)
def test_what_never_agrees(ours, theirs):
    assert agree(theirs, theirs, Tolerance())
    assert not agree(ours, theirs, Tolerance())


def test_tolerances_can_be_set(plant):
    plant(hlo.Negate, lambda x: x * -1.001)
    assert not hf.check(jnp.negative, X, explain=False).ok
    assert hf.check(jnp.negative, X, rtol=1e-2).ok
    assert hf.check(jnp.negative, X, rtol=0, atol=0.1).ok


def test_a_jump_does_not_pass_for_rounding(plant):
    plant(hlo.RoundEven, functions.round_away)
    assert not hf.check(jnp.rint, np.float32([0.5, 2.5]), explain=False).ok


def test_a_result_that_is_all_rounding_noise_passes():
    assert hf.check(lambda x: jnp.sum(x - x.mean(0), 0), sample("f", 300, 8)).ok


def test_flushed_subnormals_are_named(engine):
    report = hf.check(lambda x: (x * x * 1e30, x * x > 0), np.float32([1e-20, 1]), engine=engine)
    assert report.ok
    assert "XLA flushes subnormal numbers" in str(report)


@pytest.mark.parametrize("product", [jnp.prod, lambda x: x[:1].at[jnp.zeros(2, int)].mul(x[1:])])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_a_subnormal_inside_a_long_product_is_named(product, dtype):
    with jax.enable_x64(True):
        report = hf.check(product, np.array([1e-155, 1e-155, 1e155], dtype))
    assert report.ok
    assert "XLA flushes subnormal numbers" in str(report)


def test_a_subnormal_f64_is_named_though_the_referee_runs():
    with jax.enable_x64(True):
        report = hf.check(lambda x, y: x * x * y, np.float64([1e-155, 1]), np.float32([1, 1]))
    assert report.ok
    assert "XLA flushes subnormal numbers" in str(report)


@pytest.mark.parametrize(("factor", "is_right"), [(-1, True), (2, False)])
def test_eigenvectors_are_judged_by_their_equations(factor, is_right, monkeypatch):
    right = routines.ROUTINES["iterations.eigh"]

    def scaled(inputs, outputs, options):
        right(inputs, outputs, options)
        outputs[2][..., 0] *= factor

    monkeypatch.setitem(routines.ROUTINES, "iterations.eigh", scaled)
    report = hf.check(lambda a: jnp.linalg.eigh(a + a.T)[1] + 1, sample("f", 4, 4), explain=False)
    assert report.ok == is_right
    assert ("more than one right answer" in str(report)) == is_right


def test_the_assertion_also_covers_the_gradient(plant):
    plant(hlo.Cosine, functions.sin)
    hf.testing.assert_matches_jax(jnp.sin, X, also=["lower", "vmap", "symbolic"])
    with pytest.raises(AssertionError, match=r"(?s)under grad: mismatch.*stablehlo.cosine"):
        hf.testing.assert_matches_jax(jnp.sin, X, also=["grad"])


def test_the_gradient_of_a_transform_is_not_mostly_rounding_errors():
    gradient, args = variant("grad")(jnp.fft.irfft2, [sample("f", 5, 3)])
    assert np.abs(gradient(*args)).min() > 1e-4
    assert hf.check(gradient, *args).ok


def test_the_gradient_weighs_the_imaginary_part_of_a_result():
    gradient, args = variant("grad")(lambda x: 1j * x, [X])
    assert np.all(np.asarray(gradient(*args)) != 0)


def test_random_inputs_meet_the_constraints_of_a_symbolic_shape():
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("4 * n"), "f")
    assert hf.check(lambda x: x.reshape(4, -1).sum(0), spec).ok


def test_rounding_errors_around_the_zeros_of_a_sparse_result_pass():
    for ones in (np.ones(45, "f"), np.ones(45, "i")):
        assert hf.check(lambda x: jnp.fft.fft(x * 30), ones).ok


def test_rounding_noise_passes_where_no_input_is_a_float():
    assert hf.check(jax.scipy.special.betaln, np.ones(3, bool), np.ones(3, bool)).ok


HIDING_PLACES = {
    "a mask": lambda y: jnp.where(jnp.arange(12) < 3, y, -1e9),
    "an added mask": lambda y: y - 1e4 * (jnp.arange(12) > 2),
    "padding": lambda y: jnp.pad(y * 1e-6, (0, 100), constant_values=np.finfo("f").min),
    "an outlier": lambda y: (y * 1e-5).at[0].set(100),
}


@pytest.mark.parametrize("hide", HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_a_wrong_sign_is_found_among_huge_numbers(hide, plant):
    assert hf.check(lambda x: hide(jnp.sin(x)), X).ok
    plant(hlo.Sine, lambda x: -functions.sin(x))
    assert not hf.check(lambda x: hide(jnp.sin(x)), X, explain=False).ok


def test_huge_numbers_that_cancel_pass(engine):
    a = sample("f", 64, 64) * 1e5
    assert hf.check(lambda a: jnp.fft.fft(a @ a).real, a, engine=engine).ok


@pytest.mark.parametrize("partial", [lambda x: jnp.sqrt(x).sum(), jnp.linalg.cholesky])
def test_random_inputs_avoid_results_that_are_all_nan(partial, plant):
    def function(x):
        return jnp.sin(partial(x))

    spec = jax.ShapeDtypeStruct((5, 5), "f")
    assert str(hf.check(function, spec)) == "ok: 1 of 1 results agree with JAX"
    plant(hlo.Sine, lambda x: -functions.sin(x))
    assert culprit_of(function, spec).op == "stablehlo.sine"


def test_a_result_that_is_all_nan_is_pointed_out():
    assert "all NaN, so other inputs" in str(hf.check(jnp.log, -np.ones(3, "f")))


@pytest.mark.parametrize("function", [jnp.linalg.inv, jnp.linalg.eigh, jnp.linalg.svd])
def test_a_saved_module_that_calls_lapack_is_checked(function):
    assert hf.check(hf.export(function, sample("f", 4, 4))).ok


@pytest.mark.parametrize("option", [{"rtol": np.nan}, {"atol": -1}, {"rtol": np.inf}, {"seed": -1}])
def test_senseless_options_are_refused(option):
    with pytest.raises(hf.Error, match="negative"):
        hf.check(jnp.sin, jax.ShapeDtypeStruct((3,), "f"), **option)


@pytest.mark.parametrize(("name", "size"), [("f", "4"), ("main", "?")])
def test_a_composite_in_an_entry_that_xla_must_call(name, size):
    type = f"tensor<{size}xf32>"
    module = hf.parse(f"""
    func.func @{name}(%x: {type}) -> {type} {{
      %y = stablehlo.composite "acme.twice" %x {{decomposition = @twice}} : ({type}) -> {type}
      return %y : {type}
    }}
    func.func private @twice(%x: {type}) -> {type} {{
      %y = stablehlo.add %x, %x : {type}
      return %y : {type}
    }}""")
    assert hf.check(module, np.ones(4, np.float32)).ok
