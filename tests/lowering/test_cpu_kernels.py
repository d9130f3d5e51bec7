"""jaxlib's CPU kernels beyond LAPACK, and that none of its kernels is forgotten."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import sparse
from jaxlib import cpu_sparse, lapack, xla_client
from support import one_op, sample, tensor

import hlo_frontend as hf
from hlo_frontend.lowering import to_linalg
from hlo_frontend.lowering.custom_calls import CUSTOM_CALLS

_PYTHON = "it calls a function of the Python process that traced the program"
EXCUSED = {
    "xla_buffer_python_cpu_callback": _PYTHON,
    "xla_ffi_partitioned_python_cpu_callback": _PYTHON,
    "xla_ffi_python_cpu_callback": _PYTHON,
}


@pytest.fixture(autouse=True)
def wide_numbers():
    with jax.enable_x64():
        yield


def test_each_kernel_of_the_installed_jaxlib_is_lowered_or_excused():
    assert to_linalg.FAMILIES  # importing them registers the lowerings
    jnp.zeros(1).block_until_ready()  # kernels are registered when the backend starts
    names = {
        name for kernels in (lapack, cpu_sparse) for name, *_ in kernels.registrations()["cpu"]
    }
    registered = set(xla_client.custom_call_targets("cpu"))
    assert "lapack_sgetrf_ffi" in registered and "cpu_csr_sparse_dense_ffi" in names
    assert (names | registered) - CUSTOM_CALLS.keys() - EXCUSED.keys() == set()
    assert not EXCUSED.keys() & CUSTOM_CALLS.keys()


def call(target, args, result):
    return one_op("stablehlo.custom_call", args, result, f'call_target_name = "{target}"')


# The perturbed tridiagonal solve

perturbed = partial(lax.linalg.tridiagonal_solve, perturb_singular=True)


def system(dtype, *shape, width=2):
    return [
        *(sample(dtype, *shape, seed=i) for i in range(3)),
        sample(dtype, *shape, width, seed=3),
    ]


@pytest.mark.parametrize(
    ("dtype", "shape"), [("float64", (1,)), ("float32", (3, 2)), ("complex128", (2, 2, 6))]
)
def test_a_regular_system(dtype, shape):
    hf.testing.assert_matches_jax(perturbed, *system(dtype, *shape), engine="numpy")


def test_systems_of_any_size(engine):
    specs = jax.export.symbolic_args_specs(system("float64", 1, 1), [*["b, n"] * 3, "b, n, 2"])
    unchecked = [jax.export.DisabledSafetyCheck.custom_call("tridiagonal_solve_perturbed_ffi")]
    exported = jax.export.export(jax.jit(perturbed), disabled_checks=unchecked)(*specs)
    module = hf.parse(exported.mlir_module())
    program = hf.lower(module, target="upstream").compile(engine)
    for args in system("float64", 1, 1), system("float64", 3, 5):
        np.testing.assert_allclose(program(*args)[0], perturbed(*args), rtol=1e-12)


def test_singular_systems_are_perturbed_as_jaxlib_perturbs_them(engine):
    """Powers of two keep most steps exact, so that a pivot of 0 is one for both."""
    random = np.random.default_rng(0)
    bands = random.choice([0.0, 0.0, 1.0, -1.0, 2.0], (3, 200, 4))
    args = *bands, random.choice([0.0, 1.0, -3.0], (200, 4, 2))
    result, expected = hf.lower(perturbed, *args).compile(engine)(*args), perturbed(*args)
    assert np.isfinite(result).all() and (abs(result).max((1, 2)) > 1e12).sum() > 50
    scale = np.abs(expected).max((1, 2), keepdims=True) + 1
    np.testing.assert_allclose(result / scale, expected / scale, atol=1e-12)


def test_a_pivot_is_moved_until_nothing_overflows():
    args = *np.float32([[0], [1e-30], [0]]), np.float32([[1e30, 1]])
    np.testing.assert_allclose(
        hf.lower(perturbed, *args).compile("numpy")(*args), perturbed(*args), rtol=1e-5
    )


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_system_that_is_not_finite_ends(value):
    args = *np.zeros((3, 2)), np.float64([[value], [value]])
    assert not np.isfinite(hf.lower(perturbed, *args).compile("numpy")(*args)).any()


def test_bands_of_another_length_are_refused():
    args = [*system("float32", 3)[:3], sample("float32", 4, 1)]
    with pytest.raises(hf.Error, match="cannot solve"):
        hf.lower(hf.parse(call("tridiagonal_solve_perturbed_ffi", args, tensor(args[3]))))


# Compressed sparse rows

CSR = "cpu_csr_sparse_dense_ffi"


@pytest.mark.parametrize(
    ("dtype", "index", "width"),
    [("float32", "int32", ()), ("complex128", "int64", (3,)), ("int32", "int32", (1,))],
)
def test_a_sparse_product(dtype, index, width, engine):
    matrix = sample(dtype, 7, 5) * sample("bool", 7, 5, seed=1)
    matrix[[0, 3, 4, 6]] = 0
    padded = sparse.BCSR.fromdense(matrix, nse=np.count_nonzero(matrix) + 2, index_dtype=index)

    def product(data, indices, starts, dense):
        return sparse.BCSR((data, indices, starts), shape=matrix.shape) @ dense

    args = padded.data, padded.indices, padded.indptr, sample(dtype, 5, *width, seed=2)
    assert CSR in jax.jit(product).lower(*args).as_text()
    hf.testing.assert_matches_jax(product, *args, engine=engine)


@pytest.fixture(scope="module", params=["numpy", "native"])
def product(request):
    """Of a matrix with two rows and a vector, for any number of entries and of columns."""
    types = "tensor<?xf32>, tensor<?xi64>, tensor<?xi64>, tensor<?xf32>"
    parameters = ", ".join(f"%a{i}: {type}" for i, type in enumerate(types.split(", ")))
    text = f"""func.func @main({parameters}) -> tensor<2xf32> {{
      %0 = stablehlo.custom_call @{CSR}(%a0, %a1, %a2, %a3) : ({types}) -> tensor<2xf32>
      return %0 : tensor<2xf32>
    }}"""
    program = hf.lower(hf.parse(text)).compile(request.param)
    return lambda *args: program(*map(np.array, args, ["f4", "i8", "i8", "f4"]))[0].tolist()


def test_entries_outside_the_matrix_are_padding(product):
    assert product([1, 2, 3, 4], [0, 2, 4], [-1, 1, 2**40, 0], [10, 100]) == [200, 40]
    assert product([np.nan, 2, 3, np.nan], [1, 2, 3], [0, 1, 0, 1], [10, 100]) == [200, 30]
    assert product([1], [0, 1, 1], [0], []) == [0, 0]
    assert product([], [0, 0, 0], [], [10]) == [0, 0]


@pytest.mark.parametrize("starts", [[0, 2, 1], [-1, 0, 2], [0, 1, 3], [0, 2**62, 2]])
def test_row_pointers_are_checked(product, starts):
    with pytest.raises(hf.Error, match="row pointers"):
        product([1, 2], starts, [0, 0], [1])


@pytest.mark.parametrize(("starts", "columns"), [([], [0, 0]), ([0, 2], [0, 0]), ([0, 1, 2], [0])])
def test_sizes_are_checked(product, starts, columns):
    with pytest.raises(hf.Error, match="do not fit each other"):
        product([1, 2], starts, columns, [1])


@pytest.mark.parametrize(
    ("position", "operand", "cause"),
    [
        (0, np.ones(2), "cannot multiply f64 by f32"),
        (1, np.int64([0, 1, 2]), "needs i32 or i64 indices"),
        (3, np.ones((2, 1, 1), np.float32), "operands of ranks"),
    ],
)
def test_a_sparse_product_of_other_types_is_refused(position, operand, cause):
    args = [np.float32([1, 2]), np.int32([0, 1, 2]), np.int32([0, 1]), np.float32([1, 2])]
    args[position] = operand
    with pytest.raises(hf.Error, match=cause):
        hf.lower(hf.parse(call(CSR, args, "tensor<2xf32>")))
