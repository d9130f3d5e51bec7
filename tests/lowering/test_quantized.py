"""XLA has no quantized types on CPU, so the specification's formulas are the reference."""

import numpy as np
import pytest
from jax import lax
from support import filecheck, run_text, sample

import hlo_frontend as hf


class Quantized:
    """A quantized tensor type. `scale` and `zero` are lists if there is an axis."""

    def __init__(self, shape, scale, zero, storage="i8", axis=None):
        self.dtype = np.dtype(storage.replace("i", "int").replace("u", "uint"))
        sizes = "".join(f"{size}x" for size in shape)
        pairs = ",".join(map("{}:{}".format, np.ravel(scale), np.ravel(zero)))
        parameters = f", {pairs}" if axis is None else f":{axis}, {{{pairs}}}"
        self.type = f"tensor<{sizes}!quant.uniform<{storage}:f32{parameters}>>"
        along = [-1 if i == axis else 1 for i in range(len(shape))]
        self.scale, self.zero = np.reshape(scale, along), np.reshape(zero, along)
        self.stored = (sample("int32", *shape, seed=len(self.type)) + self.zero).astype(self.dtype)
        self.real = (self.stored.astype(int) - self.zero) * self.scale

    def of(self, real):
        limits = np.iinfo(self.dtype)
        return np.clip(np.rint(real / self.scale + self.zero), limits.min, limits.max)


def module(op, types, result):
    arguments = ", ".join(f"%{'abc'[i]}: {type}" for i, type in enumerate(types))
    return f"""func.func @main({arguments}) -> {result} {{
      %r = {op} : ({", ".join(types)}) -> {result}
      return %r : {result}
    }}"""


def run(op, operands, result, engine):
    text = module(op, [x.type for x in operands], result.type)
    return run_text(text, *(x.stored for x in operands), engine=engine)[0]


@pytest.mark.parametrize(("op", "axis"), [("multiply", None), ("add", 1)])
def test_elementwise_ops_round_and_saturate(op, axis, engine):
    spread = 1 if axis is None else np.array([1, 2, 4])
    a = Quantized((4, 3), 0.5 * spread, 100 + 0 * spread, "u8", axis)
    b = Quantized((4, 3), 0.25 * spread, 30 + spread, "u8", axis)
    result = Quantized((4, 3), 0.25 * spread, 10 + spread, "u8", axis)
    found = run(f"stablehlo.{op} %a, %b", [a, b], result, engine)
    np.testing.assert_array_equal(found, result.of(getattr(np, op)(a.real, b.real)), strict=False)
    assert found.dtype == np.uint8


def test_moving_the_quantized_axis(engine):
    a, result = (Quantized(s, [1.0, 2.0], [3, 4], axis=i) for i, s in enumerate([(2, 3), (3, 2)]))
    found = run("stablehlo.transpose %a, dims = [1, 0]", [a], result, engine)
    np.testing.assert_array_equal(found, a.stored.T)


def test_a_reduction(engine):
    a, start, result = (Quantized(shape, 0.5, 20, "u8") for shape in ((4, 3), (), (3,)))
    op = "stablehlo.reduce(%a init: %b) applies stablehlo.maximum across dimensions = [0]"
    expected = result.of(np.maximum(a.real.max(0), start.real))
    np.testing.assert_array_equal(run(op, [a, start], result, engine), expected)


DOT = "stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]"


@pytest.mark.parametrize("storage", ["i8", "i32"])
def test_a_dot_is_in_integers(storage, engine):
    a, b = Quantized((4, 5), 0.5, 120, "u8"), Quantized((5, 2), [0.25, 2.0], [0, 0], axis=1)
    result = Quantized((4, 2), 0.5, -4, storage)
    np.testing.assert_array_equal(run(DOT, [a, b], result, engine), result.of(a.real @ b.real))
    lowered = hf.lower(hf.parse(module(DOT, [a.type, b.type], result.type)))
    filecheck(lowered, "CHECK: linalg.matmul ins({{.*}} : tensor<4x5xi32>, tensor<5x2xi32>)")


def test_a_convolution_pads_with_the_zero_point(engine):
    a = Quantized((1, 2, 5), 0.5, -100)
    b = Quantized((3, 2, 3), [0.5, 1.0, 2.0], [0, 3, -2], axis=0)
    result = Quantized((1, 3, 5), [0.25, 0.5, 1.0], [0, 0, 0], "i32", axis=1)
    op = """stablehlo.convolution(%a, %b) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],
        window = {pad = [[1, 1]]} {batch_group_count = 1, feature_group_count = 1}"""
    expected = lax.conv(a.real, b.real, (1,), "SAME")
    np.testing.assert_array_equal(run(op, [a, b], result, engine), result.of(np.asarray(expected)))


def test_float_activations_with_quantized_weights(engine):
    x, weights = sample("f", 4, 5), Quantized((5, 2), [0.25, 2.0], [0, 0], axis=1)
    text = module(DOT, ["tensor<4x5xf32>", weights.type], "tensor<4x2xf32>")
    [found] = run_text(text, x, weights.stored, engine=engine)
    np.testing.assert_allclose(found, x @ weights.real, 1e-5)


def test_a_scale_along_a_contracted_axis_is_refused():
    a, b = Quantized((4, 2), 0.5, 0), Quantized((2, 2), [1.0, 2.0], [0, 0], axis=0)
    with pytest.raises(hf.Error, match="quantized along that axis"):
        hf.parse(module(DOT, [a.type, b.type], a.type))


def test_only_some_ops_take_a_scale_for_each_index():
    x = Quantized((2, 3), [0.5, 1.0, 2.0], [0, 1, -1], axis=1).type
    with pytest.raises(hf.Error, match="takes one scale for a whole tensor"):
        hf.parse(module('"stablehlo.reverse"(%a) {dimensions = array<i64: 1>}', [x], x))


WINDOW = "window_dimensions = array<i64: 2>"
SCATTER = """scatter_dimension_numbers = #stablehlo.scatter<
    inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 0>"""


@pytest.mark.parametrize(
    ("op", "attributes", "scale", "last", "expected"),
    [
        ("reduce", "dimensions = array<i64: 0>", 0.5, 3, 10),
        ("reduce", "dimensions = array<i64: 0>", 0.25, 3, 20),
        ("reduce_window", WINDOW, 0.5, 3, [3, 5, 7]),
        ("scatter", SCATTER, 0.5, 13, [1, 12, 3, 4]),
    ],
)
def test_a_region_has_its_own_scale_and_zero_point(op, attributes, scale, last, expected, engine):
    line, one = Quantized((4,), 0.5, 3).type, Quantized((), 0.5, 3).type
    total, result = (Quantized(shape, scale, 0, "i32").type for shape in [(), np.shape(expected)])
    types, args = [line, one], [np.int8([4, 5, 6, 7]), np.int8(last)]
    if op == "scatter":
        types.insert(1, "tensor<i32>")
        args.insert(1, np.int32(1))
    text = f""""stablehlo.{op}"({", ".join(f"%{name}" for name in "abc"[: len(args)])}) ({{
      ^bb0(%x: {total}, %y: {total}):
        %sum = stablehlo.add %x, %y : {total}
        stablehlo.return %sum : {total}
      }}) {{{attributes}}}"""
    assert run_text(module(text, types, result), *args, engine=engine)[0].tolist() == expected
