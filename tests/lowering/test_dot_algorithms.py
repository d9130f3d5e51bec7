"""A dot's `algorithm` and `precision_config`."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from outside import with_iree, with_stock_mlir
from support import one_op, run_text, sample, tensor

import hlo_frontend as hf

DIMS = "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]"
A, B = sample(np.float32, 5, 7), sample(np.float32, 7, 3, seed=1)


def algorithm(lhs, total="f32", products=1, *, rhs=None, counts=(1, 1), imprecise="false"):
    return f"""algorithm = #stablehlo.dot_algorithm<lhs_precision_type = {lhs},
        rhs_precision_type = {rhs or lhs}, accumulation_type = {total},
        lhs_component_count = {counts[0]}, rhs_component_count = {counts[1]},
        num_primitive_operations = {products}, allow_imprecise_accumulation = {imprecise}>"""


def precisions(*words, dialect="stablehlo"):
    return f"precision_config = [{', '.join(f'#{dialect}<precision {x}>' for x in words)}]"


def dot(attributes, a=A, b=B, dtype=None):
    result = tensor(np.empty((len(a), b.shape[1]), dtype or a.dtype))
    dims = f"dot_dimension_numbers = #stablehlo.dot<{DIMS}>"
    return one_op("stablehlo.dot_general", [a, b], result, f"{dims}, {attributes}")


def with_mantissa(x, bits):
    fraction, exponent = np.frexp(np.float64(x))
    return np.ldexp(np.rint(np.ldexp(fraction, bits + 1)), exponent - bits - 1)


def by_components(a, b, bits, products):
    """In f64. The products that are left out are those of the smallest components."""

    def components(x):
        first = with_mantissa(x, bits)
        second = with_mantissa(x - first, bits)
        return first, second, with_mantissa(x - first - second, bits)

    lhs, rhs = components(a), components(b)
    count, most = {1: (1, 0), 3: (2, 1), 4: (2, 2), 6: (3, 2), 9: (3, 4)}[products]
    return sum(lhs[i] @ rhs[j] for i in range(count) for j in range(count) if i + j <= most)


SPLIT = [("tf32", 10, 1), ("tf32", 10, 3), ("f8E4M3FN", 3, 3), ("f8E4M3FN", 3, 4)]
SPLIT += [("bf16", 7, products) for products in (1, 3, 6, 9)]


@pytest.mark.parametrize(("type", "bits", "products"), SPLIT)
def test_operands_are_rounded_and_split(type, bits, products, engine):
    a, b = A[:, :1].copy(), B[:1] * 1000  # one term, so that only the algorithm shows
    [found] = run_text(dot(algorithm(type, "f32", products), a, b), a, b, engine=engine)
    np.testing.assert_allclose(found, by_components(a, b, bits, products), rtol=1.2e-7)


@pytest.mark.parametrize(
    ("lhs", "rhs", "dtypes"),
    [
        ("f16", "f16", [np.float16] * 2),
        ("f8E5M2", "f8E4M3FN", [ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn]),
    ],
)
def test_operands_take_the_range_of_their_precision(lhs, rhs, dtypes, engine):
    a = A * np.float32([[1], [1e-5], [1e-9], [1], [1]])
    [found] = run_text(dot(algorithm(lhs, rhs=rhs)), a, B, engine=engine)
    expected = np.float64(a.astype(dtypes[0])) @ np.float64(B.astype(dtypes[1]))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_sums_are_kept_in_the_accumulation_type(engine):
    a, b = np.float32([[1e8, 1, -1e8]]), np.ones((3, 1), np.float32)
    assert run_text(dot(algorithm("f64", "f64"), a, b), a, b, engine=engine)[0] == 1
    a = np.float32([[256, 1, 0]])
    assert run_text(dot(algorithm("bf16", "bf16"), a, b), a, b, engine=engine)[0] == 256
    a, b = np.float64([[1, 2**-30, 0]]), np.float64(b)
    assert run_text(dot(algorithm("f32"), a, b), a, b, engine=engine)[0] == 1


def test_components_keep_infinities_and_huge_numbers(engine):
    a, b = np.float32([[np.inf], [-3.4e38], [np.nan]]), np.float32([[0.5]])
    [found] = run_text(dot(algorithm("bf16", products=6, counts=(3, 3)), a, b), a, b, engine=engine)
    np.testing.assert_array_equal(found, a / 2)


def test_integer_and_complex_operands(engine):
    a, b = np.uint32([[2**31 + 2**20 + 2**8]]), np.uint32([[1]])
    assert run_text(dot(algorithm("tf32"), a, b), a, b, engine=engine)[0] == 2**31 + 2**21
    a, b = np.complex64([[257 + 259j]]), np.complex64([[1j]])
    assert run_text(dot(algorithm("bf16"), a, b), a, b, engine=engine)[0] == -260 + 256j


def test_the_other_dots_and_spellings_keep_the_algorithm():
    text = one_op("stablehlo.dot", [A, B], "tensor<5x3xf32>", algorithm("bf16"))
    for spelling in (text.replace("stablehlo", "mhlo"), str(hf.parse(text))):
        [found] = run_text(spelling, A, B)
        np.testing.assert_allclose(found, by_components(A, B, 7, 1), atol=1e-5)


@pytest.mark.parametrize("preset", lax.DotAlgorithmPreset)
def test_every_preset_lowers(preset):
    dtype = jnp.float8_e4m3fn if preset.name.startswith("ANY_F8") else np.float32
    a, b = (sample(np.int8, *x.shape).clip(-3, 3).astype(dtype) for x in (A, B))
    function = jax.jit(
        lambda a, b: lax.dot(a, b, precision=preset, preferred_element_type=np.float32)
    )
    with jax.enable_x64():
        exported = jax.export.export(function, platforms=["cuda"])(a, b)
    assert ("algorithm =" in exported.mlir_module()) == (preset.name != "DEFAULT")
    [found] = run_text(exported.mlir_module(), a, b)
    np.testing.assert_array_equal(found, np.float32(a) @ np.float32(b))


@pytest.mark.oracle
@pytest.mark.parametrize("through", [with_stock_mlir, with_iree], ids=["mlir", "iree"])
@pytest.mark.parametrize(("type", "bits", "products"), SPLIT[4:6])
def test_other_compilers_keep_the_rounding(type, bits, products, through):
    module = hf.parse(dot(algorithm(type, "f32", products)))
    [found] = through(module, [A, B])
    expected = by_components(A, B, bits, products)
    np.testing.assert_allclose(found.view(np.float32), expected, atol=4e-6)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (f"{precisions('DEFAULT', 'HIGH')}, {algorithm('f32')}", "C21"),
        (algorithm("f32", counts=(0, 1)), "lhs_component_count.*C22"),
        (algorithm("f32", counts=(1, -1)), "rhs_component_count.*C23"),
        (algorithm("f32", products=0), "num_primitive_operations.*C24"),
        (algorithm("i8"), "float type"),
        (algorithm("f32", "i32"), "accumulation_type"),
        (algorithm("f32", "f16"), "does not know"),
        (algorithm("f16", rhs="bf16"), "does not know"),
        (algorithm("bf16", products=2), "does not know"),
        (algorithm("tf32", imprecise="true"), "does not know"),
        (algorithm("f32", imprecise="maybe"), "true or false"),
        ("algorithm = #stablehlo.dot_algorithm<lhs_precision_type = f32>", "lacks rhs_precision"),
        ("algorithm = 3", "dot_algorithm"),
        (precisions("HIGH", "HIGH", "HIGH"), "3 entries in precision_config"),
        (precisions("HIGH", "LOW"), "precision_config"),
        (precisions("PACKED_NIBBLE", "PACKED_NIBBLE", dialect="mhlo"), "PACKED_NIBBLE"),
        ("sparsity_config = #stablehlo.sparsity_config<>", "'sparsity_config' is not supported"),
        ("block_scaling_config = #stablehlo.block_scaling_config<>", "'block_scaling_config'"),
    ],
)
def test_what_is_refused(attributes, message):
    with pytest.raises(hf.Error, match=message):
        hf.parse(dot(attributes))


def test_a_dot_with_scales_is_refused_by_name():
    with pytest.raises(hf.Error, match="block_scaling_config"):
        hf.parse("""func.func @main(%a: tensor<4xf32>, %s: tensor<1xf32>) -> tensor<f32> {
          %0 = stablehlo.dot_general %a, %a, [%s], contracting_dims = [0] x [0]
            : (tensor<4xf32>, tensor<4xf32>, tensor<1xf32>) -> tensor<f32>
          return %0 : tensor<f32> }""")


def test_a_convolution_has_two_precisions():
    x = np.ones((1, 1, 3), np.float32)
    text = str(hf.export(lambda x: lax.conv(x, x, (1,), "VALID", precision="highest"), x))
    with pytest.raises(hf.Error, match="3 entries in precision_config"):
        hf.parse(text.replace("precision_config = [", "precision_config = [#mhlo<precision HIGH>,"))
