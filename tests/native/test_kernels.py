"""Kernels on shapes that are large and ragged enough to be tiled and shared among threads."""

from functools import partial

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np
import pytest
from jax import lax
from support import assert_matches_symbolically, sample

import hlo_frontend as hf
from conversion.codegen import strips
from conversion.codegen.generate import as_loops
from conversion.codegen.llvm.program import write_program
from conversion.codegen.marks import KERNEL
from conversion.codegen.options import Options
from conversion.engines import native
from conversion.runtime.jit import LoadedArtifact
from conversion.runtime.machine import host_machine, machine_for
from hlo_frontend.testing import assert_matches_jax

MACHINES = "native", "x86-64-v3", "x86-64"


@pytest.fixture(params=MACHINES)
def machine(request, monkeypatch, every_kernel_optimised):
    """Compiles as if for a lesser processor."""
    real = host_machine()
    if request.param != "native" and not real.is_x86:
        pytest.skip("this is no x86 processor")
    if not real.runs(lesser := machine_for(None, request.param)):
        pytest.skip(f"this processor cannot run {request.param} code")
    monkeypatch.setattr(native, "host_machine", lambda: lesser)


def has_vector_products(function, *args):
    """Whether a kernel for products took it. A plain nest would give the same numbers."""
    loops = as_loops(hf.lower(function, *args).module, native.host_machine(), Options())
    return any(op.name == "math.fma" and op.result.type.rank for op in loops.walk())


def small_integers(dtype, *shape, seed=0):
    """Their sums are exact, in any order."""
    return sample(np.int8, *shape, seed=seed).astype(dtype)


@pytest.mark.parametrize(
    ("equation", "sizes"),
    [
        ("mk,kn->mn", {"m": 127, "k": 61, "n": 93}),
        ("mk,kn->mn", {"m": 301, "k": 1100, "n": 10}),
        ("mk,kn->mn", {"m": 3, "k": 700, "n": 130}),
        ("mk,nk->mn", {"m": 50, "k": 37, "n": 70}),
        ("km,kn->nm", {"m": 45, "k": 33, "n": 18}),
        ("bqhd,bkhd->bhqk", {"b": 2, "q": 19, "h": 3, "d": 17, "k": 35}),
        ("aibj,jcid->dbca", {"a": 5, "i": 6, "b": 7, "j": 4, "c": 3, "d": 9}),
        ("km,kn->mn", {"m": 40, "k": 530, "n": 300}),
        ("mk,nk->mn", {"m": 1, "k": 301, "n": 1003}),
        ("mk,nk->nm", {"m": 8, "k": 64, "n": 301}),
        ("mk,kn->mn", {"m": 1, "k": 301, "n": 1003}),
        ("hd,shd->hs", {"h": 3, "d": 40, "s": 77}),
        ("qhs,shd->qhd", {"q": 2, "h": 3, "d": 70, "s": 77}),
        ("jia,jcia->c", {"a": 33, "i": 2, "j": 5, "c": 35}),
    ],
)
def test_products(equation, sizes, machine):
    terms = equation.partition("->")[0].split(",")
    a, b = (small_integers(np.float32, *map(sizes.get, term), seed=len(term)) for term in terms)
    assert_matches_jax(partial(jnp.einsum, equation), a, b, rtol=0, atol=0)
    assert has_vector_products(partial(jnp.einsum, equation), a, b)


@pytest.mark.parametrize(
    ("dtype", "total"),
    [
        (np.int8, np.int32),
        (np.uint8, np.int32),
        (jnp.bfloat16, np.float32),
        (np.float16, np.float32),
        (np.int16, np.int32),
        (np.uint16, np.int32),
    ],
)
@pytest.mark.parametrize("depth", [600, 2101])
def test_products_that_widen(dtype, total, depth, machine):
    a, b = small_integers(dtype, 33, depth), small_integers(dtype, depth, 70, seed=1)
    assert_matches_jax(
        lambda a, b: lax.dot(a, b, preferred_element_type=total), a, b, rtol=0, atol=0
    )


@pytest.mark.parametrize("dtype", ["c8", "c16", "f8", "i8"])
@pytest.mark.parametrize("equation", ["mk,kn->mn", "km,nk->mn"])
def test_products_of_wide_types(equation, dtype):
    def operand(term, seed):
        real, imag = small_integers(
            "f8", 2, *map({"m": 21, "k": 301, "n": 75}.get, term), seed=seed
        )
        return (real + 1j * imag if "c" in dtype else real).astype(dtype)

    operands = map(operand, equation[:5].split(","), (0, 1))
    with jax.enable_x64():
        assert_matches_jax(lambda a, b: jnp.einsum(equation, a, b), *operands, rtol=0, atol=0)


def in_groups(w, scales):
    return (w.astype("f4").reshape(len(w), 3, -1) * scales[:, :3, None]).reshape(len(w), -1)


def unpacked(w, scales):
    halves = w[:, : w.shape[1] // 2, None] >> jnp.array([0, 4], "i1") & 15
    return (halves.astype("f4") - 8).reshape(len(w), -1)


WEIGHTS = {
    "bf16": (jnp.bfloat16, lambda w, _: w.astype("f4")),
    "f16": (np.float16, lambda w, _: w.astype("f4")),
    "f8": (jnp.float8_e4m3fn, lambda w, _: w.astype("f4")),
    "scaled rows": (np.int8, lambda w, scales: w.astype("f4") * scales[:, :1]),
    "scaled groups": (np.int8, in_groups),
    "two in a byte": (np.int8, unpacked),
}


@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize(("rows", "equation"), [(1, "mk,nk"), (2, "mk,kn"), (30, "mk,nk")])
def test_weights_are_widened_as_they_are_read(name, rows, equation):
    dtype, widened = WEIGHTS[name]
    args = [small_integers(*x) for x in (("f4", rows, 210), (dtype, 2, 210, 210), ("f4", 210, 3))]

    def function(x, layers, scales):
        return lax.scan(lambda _, w: (0, jnp.einsum(equation, x, widened(w, scales))), 0, layers)[1]

    compiled = native.native_executable(hf.lower(function, *args).module, Options())
    np.testing.assert_array_equal(compiled(*args)[0], function(*args))
    assert compiled.artifact.arena_bytes < 210 * 210 * 3
    assert has_vector_products(function, *args)


@pytest.mark.parametrize("layout", [("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")])
def test_convolutions(layout, machine):
    sizes = {"N": 2, "H": 13, "W": 11, "C": 5, "I": 5, "O": 19}
    x = small_integers(np.float32, *map(sizes.get, layout[0]))
    w = small_integers(np.float32, *map((sizes | {"H": 3, "W": 2}).get, layout[1]))

    def function(x, w):
        return lax.conv_general_dilated(x, w, (2, 1), "SAME", (1, 1), (1, 2), layout)

    assert_matches_jax(function, x, w, rtol=0, atol=0)


def test_products_of_dynamic_size(machine):
    shapes = (1, 1, 1), (7, 1300, 65), (200, 3, 5), (2, 77, 301)
    cases = [
        (small_integers(np.float32, m, k), small_integers(np.float32, k, n)) for m, k, n in shapes
    ]
    assert_matches_symbolically(jnp.matmul, ("m, k", "k, n"), *cases, rtol=0, atol=0)


NESTS = {
    "flat": lambda x: x * 2 + 1,
    "strided": lambda x: x[::2, 1:, ::3] + 1,
    "counters": lambda x: x + jnp.arange(x.shape[1])[:, None] * jnp.arange(x.shape[2]),
    "transposes": lambda x: [x.transpose(order) + 1 for order in ((2, 1, 0), (0, 2, 1), (1, 0, 2))],
    "sums": lambda x: [x.sum(axes) for axes in (0, 1, 2, (0, 2), None)],
    "extremes": lambda x: [f(x, axis) for axis in (0, 2) for f in (jnp.max, jnp.argmin)],
    "lines": lambda x: (jnp.argsort(x, 1), lax.top_k(x, 3), x.cumsum(0), jnp.sort(x.ravel())),
}


@pytest.mark.parametrize("name", NESTS)
@pytest.mark.parametrize("shape", [(3, 211, 131), (1031, 37, 3)])
def test_loop_nests(name, shape):
    assert_matches_jax(NESTS[name], small_integers(np.float32, *shape), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["flat", "counters", "transposes", "sums", "extremes"])
def test_loop_nests_of_dynamic_size(name):
    cases = [(small_integers(np.float32, *shape),) for shape in ((1, 1, 1), (3, 211, 131))]
    assert_matches_symbolically(NESTS[name], ("a, b, c",), *cases, rtol=0, atol=0)


STRIPS = {
    "convolution": lambda x: lax.reduce_window(
        jnp.maximum(
            lax.conv(
                jnp.pad(x, ((0, 0), (0, 0), (1, 2), (0, 1))), x[:5, :, :2, :2], (1, 1), "SAME"
            ),
            0,
        ),
        0.0,
        lax.add,
        (1, 1, 2, 2),
        (1, 1, 2, 2),
        "VALID",
    ).reshape(len(x), -1),
    "rows": lambda x: ((y := x * x - 1) * y.max(3, keepdims=True)).sum((2, 3))[:, 1:],
    "whole": lambda x: ((y := x * x - 1) * y.max(3, keepdims=True)).sum(1) - x.max(0)[0],
}


@pytest.mark.parametrize("name", STRIPS)
def test_chains_that_run_in_strips(name, monkeypatch):
    x = small_integers(np.float32, 24, 3, 20, 20)

    def scratch_bytes():
        module = hf.lower(STRIPS[name], x).module
        function = native.native_executable(module, Options())
        np.testing.assert_array_equal(function(x)[0], STRIPS[name](x))
        return function.peak_bytes

    whole = scratch_bytes()
    monkeypatch.setattr(strips, "STRIP_BYTES", 8192)
    monkeypatch.setenv("HLO_FRONTEND_THREADS", "2")
    assert scratch_bytes() < whole * 0.75


@pytest.mark.parametrize("heads", [1, 4])
def test_attention_never_holds_all_its_scores(heads):
    args = [sample("f4", 1, 2048, heads, 16, seed=seed) / 2 for seed in range(3)]
    attend = partial(jax.nn.dot_product_attention, is_causal=True)
    machine = host_machine()._replace(threads=2)
    compiled = LoadedArtifact(
        native.artifact_for(hf.lower(attend, *args).module, machine, Options())
    )
    np.testing.assert_allclose(compiled(*args)[0], attend(*args), atol=1e-5)
    assert compiled.peak_bytes < 2048 * 2048 * 4 / 4


def test_kernels_that_differ_in_their_sizes_are_one():
    def function(*pairs):
        return [jnp.tanh(x @ w / 64) for x, w in pairs]

    sizes = (160, 64, 96), (196, 100, 48), (333, 17, 200)
    pairs = [(small_integers("f4", m, k), small_integers("f4", k, n)) for m, k, n in sizes]
    loops = as_loops(hf.lower(function, *pairs).module, host_machine(), Options())
    assert sum(KERNEL in op.attributes for op in loops.body) < 2 * len(sizes)
    assert_matches_jax(function, *pairs)


def test_products_of_other_programs_compile_no_subroutine_again(monkeypatch):
    hf.lower(jnp.matmul, sample("f4", 96, 70), sample("f4", 70, 64)).compile()
    texts, parse = [], llvm.parse_assembly
    monkeypatch.setattr(llvm, "parse_assembly", lambda x, *rest: texts.append(x) or parse(x, *rest))
    x, w = small_integers("f4", 198, 33), small_integers("f4", 33, 112)
    np.testing.assert_array_equal(hf.lower(jnp.matmul, x, w).compile()(x, w), x @ w)
    assert texts and not any("fma" in text.partition("attributes")[0] for text in texts)


def test_products_that_differ_only_in_what_they_read_stay_apart():
    def function(x, w, q, scale):
        wide = q.astype("f4")
        unsigned = q.astype("u1").astype("f4")
        return x @ w, x @ x.T, x @ x, 1 - x @ w, x @ wide, x @ unsigned, x @ (wide * scale)

    x, w, q = (small_integers(dtype, 64, 64) for dtype in ("f4", "f4", "i1"))
    assert_matches_jax(function, x, w[::-1].copy(), q - 2, np.float32(3))


def test_a_program_in_several_object_files_runs():
    def function(x):
        return jnp.sort(x @ x.T, 0), jnp.exp(x).T + 1, x.cumsum(1)

    x, machine = sample("f4", 64, 48), host_machine()._replace(threads=3)
    artifact = native.artifact_for(hf.lower(function, x).module, machine, Options())
    assert len(artifact.code) > 1
    for ours, theirs in zip(LoadedArtifact(artifact)(x), function(x), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def test_a_large_result_is_overwritten_only_once_it_is_dropped():
    x = np.ones(1 << 16, "f4")
    double = hf.lower(lambda x: 2 * x, x).compile()
    view = double(x)[5:]
    address, second = view.ctypes.data - 20, double(3 * x)
    assert (view == 2).all() and (second == 6).all()
    del view
    assert double(x).ctypes.data == address and (second == 6).all()


@pytest.mark.parametrize(
    ("function", "size", "is_optimised"),
    [
        (jnp.tanh, 100, False),
        (jnp.tanh, 10_000, True),
        (lambda x: jnp.convolve(x, x), 100, True),
        (lambda x: lax.fori_loop(0, 1000, lambda _, x: jnp.tanh(x), x), 100, True),
    ],
)
def test_only_kernels_with_much_to_do_are_optimised(function, size, is_optimised):
    module = hf.lower(function, sample(np.float32, size)).module
    functions = write_program(as_loops(module, host_machine(), Options())).functions
    definitions = [function.definition for function in functions]
    assert any("fmul" in x and "optnone" not in x for x in definitions) == is_optimised


@pytest.mark.parametrize("product", [lambda x, w: x @ w, lambda x, w: x @ w.T])
def test_a_symbolic_number_of_rows_in_each_way_to_multiply(product):
    w = small_integers("f4", 531, 531)  # several chunks for each task
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 531"), "f4")
    program = hf.lower(product, rows, w).compile()
    for count in range(1, 11):
        x = small_integers("f4", count, 531)
        np.testing.assert_array_equal(program(x, w), product(x, w))


SQUARE = sample("f4", 200, 200) / 30 + 4 * np.eye(200, dtype="f4")


@pytest.mark.parametrize(
    ("function", "most_copies"),
    [
        (jnp.linalg.inv, 1),
        (lambda a: jnp.fft.irfft2(jnp.fft.rfft2(a) * 2), 1),
        (lambda a: (a @ a).sum(0)[:, None] * a, 0),
        (lambda a: ((a @ a).sum(0)[:, None] * a).astype("f2") > 0, 1),
    ],
    ids=["a solver in place", "transforms in place", "in the result", "not in a narrower one"],
)
def test_scratch_memory_is_spared(function, most_copies):
    program = native.native_executable(hf.lower(function, SQUARE).module, Options())
    np.testing.assert_allclose(program(SQUARE)[0], function(SQUARE), atol=1e-4, rtol=1e-4)
    assert program.artifact.arena_bytes // SQUARE.nbytes == most_copies
