"""The partial conversion to `linalg_ext`: what the IR looks like, and what it computes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import after, assert_matches_symbolically, filecheck, run_text, sample

import hlo_frontend as hf
from hlo_frontend.testing import assert_matches_jax

REST = "hlo-to-linalg", "reconcile-unrealized-casts"


def sorting(element, comparator, arguments="", before=""):
    """A module that sorts %x by a comparator of %a and %b, which defines %lt."""
    return f"""
    func @main(%x: tensor<6x{element}>{arguments}) -> tensor<6x{element}> {{
      {before}
      %0 = "mhlo.sort"(%x) ({{
      ^bb0(%a: tensor<{element}>, %b: tensor<{element}>):
        {comparator}
        "mhlo.return"(%lt) : (tensor<i1>) -> ()
      }}) {{dimension = 0 : i64, is_stable = true}} : (tensor<6x{element}>) -> tensor<6x{element}>
      return %0 : tensor<6x{element}>
    }}
    """


def less(a, b, element):
    types = f"(tensor<{element}>, tensor<{element}>) -> tensor<i1>"
    return f'%lt = "mhlo.compare"({a}, {b}) {{comparison_direction = "LT"}} : {types}'


def test_sort_in_the_old_spelling_gets_a_scalar_region():
    filecheck(
        after(sorting("i32", less("%a", "%b", "i32")), "hlo-to-linalg-ext"),
        """
        CHECK: linalg_ext.sort dimension(0) ins(%arg0 : tensor<6xi32>)
        CHECK-NEXT: ^bb0([[A:%.+]]: i32, [[B:%.+]]: i32):
        CHECK-NEXT: [[LT:%.+]] = arith.cmpi slt, [[A]], [[B]] : i32
        CHECK-NEXT: linalg_ext.yield [[LT]] : i1
        """,
    )


def test_casts_stand_between_the_passes_and_then_cancel(engine):
    text = sorting("ui32", less("%a", "%b", "ui32"))
    filecheck(
        after(text, "hlo-to-linalg-ext"),
        """
        CHECK: unrealized_conversion_cast %arg0 : tensor<6xui32> to tensor<6xi32>
        CHECK: arith.cmpi ult
        CHECK: unrealized_conversion_cast {{.*}} : tensor<6xi32> to tensor<6xui32>
        """,
    )
    assert "unrealized" not in str(after(text, "hlo-to-linalg-ext", *REST))
    x = sample(np.uint32, 6)
    np.testing.assert_array_equal(run_text(text, x, engine=engine)[0], np.sort(x), strict=True)


def test_other_ops_stay_and_complex_is_converted_only_in_regions(engine):
    comparator = f"""
        %za = "mhlo.complex"(%a, %a) : (tensor<f32>, tensor<f32>) -> tensor<complex<f32>>
        %zb = "mhlo.complex"(%b, %b) : (tensor<f32>, tensor<f32>) -> tensor<complex<f32>>
        %pa = mhlo.multiply %za, %w : tensor<complex<f32>>
        %pb = mhlo.multiply %zb, %w : tensor<complex<f32>>
        %ra = "mhlo.real"(%pa) : (tensor<complex<f32>>) -> tensor<f32>
        %rb = "mhlo.real"(%pb) : (tensor<complex<f32>>) -> tensor<f32>
        {less("%ra", "%rb", "f32")}
    """
    before = '%w = "mhlo.complex"(%re, %im) : (tensor<f32>, tensor<f32>) -> tensor<complex<f32>>'
    text = sorting("f32", comparator, ", %re: tensor<f32>, %im: tensor<f32>", before)
    filecheck(
        after(text, "hlo-to-linalg-ext"),
        """
        CHECK: stablehlo.complex
        CHECK: linalg_ext.sort
        CHECK-NOT: stablehlo
        CHECK: complex.create
        CHECK: unrealized_conversion_cast {{.*}} : tensor<complex<f32>> to complex<f32>
        CHECK: complex.mul
        """,
    )
    x = sample(np.float32, 6)
    np.testing.assert_array_equal(run_text(text, x, 1.0, 3.0, engine=engine)[0], np.sort(x)[::-1])


@pytest.mark.parametrize(("element", "dtype"), [("i32", np.int32), ("ui32", np.uint32)])
def test_region_reads_constants_and_arguments_from_outside(element, dtype, engine):
    scalar = f"tensor<{element}>"
    keys = "".join(
        f"%{x}1 = mhlo.xor %{x}, %mask : {scalar}\n%{x}2 = mhlo.add %{x}1, %four : {scalar}\n"
        for x in "ab"
    )
    before = f"%four = mhlo.constant dense<4> : {scalar}"
    text = sorting(element, keys + less("%a2", "%b2", element), f", %mask: {scalar}", before)
    assert f"{scalar} to i32" in str(after(text, "hlo-to-linalg-ext"))
    x, mask = sample(dtype, 6), dtype(5)
    expected = x[np.argsort((x ^ mask) + dtype(4), kind="stable")]
    np.testing.assert_array_equal(run_text(text, x, mask, engine=engine)[0], expected)


def test_signedness_comes_from_a_bitcast_in_the_region(engine):
    casts = "".join(
        f'%u{x} = "mhlo.bitcast_convert"(%{x}) : (tensor<f32>) -> tensor<ui32>\n' for x in "ab"
    )
    text = sorting("f32", casts + less("%ua", "%ub", "ui32"))
    filecheck(after(text, "hlo-to-linalg-ext"), "CHECK: arith.bitcast\nCHECK: arith.cmpi ult")
    x = sample(np.float32, 6)
    expected = np.sort(x.view(np.uint32)).view(np.float32)
    np.testing.assert_array_equal(run_text(text, x, engine=engine)[0], expected)


def unary(function):
    return lambda old, new: function(new)


UNARY = "abs ceil cos exp expm1 floor log logistic log1p neg rsqrt sign sin sqrt tanh"
BINARY = "add atan2 div max min mul pow rem sub"
REAL_OPS = {
    **{name: unary(getattr(lax, name)) for name in UNARY.split()},
    **{name: getattr(lax, name) for name in BINARY.split()},
    "bitcast_convert": unary(lambda x: lax.bitcast_convert_type(x, jnp.int32).astype(x.dtype)),
    "clamp": lambda old, new: lax.clamp(-abs(old), new, abs(old)),
    "compare and select": lambda old, new: lax.select(old < new, old, -new),
    "complex, real and imag": lambda a, b: (z := lax.complex(a, b) ** 2).real - z.imag,
    "convert": unary(lambda x: x.astype(jnp.int8).astype(x.dtype)),
    "is_finite": lambda old, new: lax.is_finite(lax.log(new)).astype(old.dtype),
}
INTEGER_OPS = {
    **{f"bitwise_{name}": getattr(lax, f"bitwise_{name}") for name in ("and", "or", "xor")},
    **{
        f"shift_{name}": getattr(lax, f"shift_{name}")
        for name in ("left", "right_arithmetic", "right_logical")
    },
    "not": unary(lax.bitwise_not),
}


@pytest.mark.parametrize("name", [*REAL_OPS, *INTEGER_OPS])
def test_every_scalar_op_works_in_a_region(name, engine):
    """The combiner of a scatter that hits each place once is the function itself."""
    function, dtype = (
        (REAL_OPS[name], np.float32) if name in REAL_OPS else (INTEGER_OPS[name], np.int32)
    )
    scalar, tensor = (f"tensor<{size}{np.dtype(dtype).kind}32>" for size in ("", "8x"))
    body = hf.export(function, dtype(0), dtype(0))
    text = str(body).replace("public @main", "private @combine").rstrip().removesuffix("}")
    text += f"""
      func.func @main(%old: {tensor}, %at: tensor<8x1xi32>, %new: {tensor}) -> {tensor} {{
        %0 = "stablehlo.scatter"(%old, %at, %new) ({{
        ^bb0(%a: {scalar}, %b: {scalar}):
          %r = func.call @combine(%a, %b) : ({scalar}, {scalar}) -> {scalar}
          stablehlo.return %r : {scalar}
        }}) {{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
            scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}
          : ({tensor}, tensor<8x1xi32>, {tensor}) -> {tensor}
        return %0 : {tensor}
      }}
    }}
    """
    [scatter] = [
        op
        for op in after(text, "hlo-normalize", "hlo-to-linalg-ext").walk()
        if op.name == "linalg_ext.scatter"
    ]
    assert {op.name.split(".")[0] for op in scatter.body} <= {
        "arith",
        "math",
        "complex",
        "linalg_ext",
    }
    old, new = sample(dtype, 8), sample(dtype, 8, seed=1)
    [ours] = run_text(text, old, np.arange(8, dtype=np.int32)[:, None], new, engine=engine)
    np.testing.assert_allclose(ours, jax.vmap(function)(old, new), rtol=1e-5, atol=1e-6)


def test_copy_in_a_region_is_no_op():
    copy = '%c = "mhlo.copy"(%a) : (tensor<i32>) -> tensor<i32>\n'
    text = sorting("i32", copy + less("%c", "%b", "i32"))
    filecheck(after(text, "hlo-to-linalg-ext"), "CHECK: ^bb0\nCHECK-NEXT: arith.cmpi slt")


# By value, as the op and as its expansion into loops

forms = pytest.mark.parametrize("target", ["linalg-ext", "upstream"])


@forms
@pytest.mark.parametrize(("shape", "axis"), [((13,), 0), ((5, 9), 0), ((5, 9), 1), ((2, 1, 3), 1)])
def test_sort_of_several_operands_is_stable(shape, axis, target, engine):
    operands = sample(np.int8, *shape) // 4, sample(np.float32, *shape), sample(np.bool_, *shape)
    assert_matches_jax(lambda *xs: lax.sort(xs, axis), *operands, engine=engine, target=target)


@forms
@pytest.mark.parametrize("k", [0, 1, 2, 7, 20])
def test_top_k_keeps_the_first_of_equals(k, target, engine):
    x = sample(np.int32, 3, 20) // 3
    assert_matches_jax(lambda x: lax.top_k(x, k), x, engine=engine, target=target)


@forms
@pytest.mark.parametrize("length", [1, 5, 1024, 1025, 2100])
@pytest.mark.parametrize("reverse", [False, True])
def test_scan_across_its_blocks(length, reverse, target, engine):
    x = sample(np.int8, length, 2).astype(np.float32)
    assert_matches_jax(lambda x: lax.cumsum(x, reverse=reverse), x, engine=engine, target=target)


@forms
@pytest.mark.parametrize(
    "update",
    [
        lambda x, i, u: x.at[i].add(u[:, :1]),
        lambda x, i, u: x.at[:, i].max(u.T),
        lambda x, i, u: x.at[i, i[::-1]].mul(u[:, 0]),
        lambda x, i, u: jax.vmap(lambda row, at, new: row.at[at].set(new))(x, i[:4], u[:4, 0]),
    ],
)
def test_scatter_drops_what_is_out_of_range(update, target, engine):
    indices = np.array([3, 9, 0, 3, -7, 1], np.int32)
    x, updates = sample(np.float32, 4, 5), sample(np.float32, 6, 4)
    assert_matches_jax(update, x, indices, updates, engine=engine, target=target)


@forms
@pytest.mark.parametrize("lengths", [(1,), (2,), (16,), (30,), (37,), (74,), (6, 41), (3, 4, 5)])
def test_all_four_transforms(lengths, target, engine):
    axes = tuple(range(-len(lengths), 0))

    def transforms(x, z):
        half = z[..., : lengths[-1] // 2 + 1]
        complex_ones = jnp.fft.fftn(z, axes=axes), jnp.fft.ifftn(z, axes=axes)
        return *complex_ones, jnp.fft.rfftn(x, axes=axes), jnp.fft.irfftn(half, lengths, axes)

    x, z = sample(np.float32, 2, *lengths), sample(np.complex64, 2, *lengths)
    assert_matches_jax(transforms, x, z, engine=engine, target=target)


@forms
def test_dynamic_sizes(target, engine):
    def function(x, i):
        return jnp.argsort(x, 0), x.at[i].add(1), jnp.fft.rfft(x), lax.top_k(x, 2), x.cumsum(0)

    cases = [(sample(np.float32, n, 6), sample(np.int32, n + 1)) for n in (1, 4, 11)]
    assert_matches_symbolically(function, ("n, 6", "m"), *cases, engine=engine, target=target)
