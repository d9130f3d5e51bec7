"""What StableHLO's own verifier refuses, we refuse. Programs are valid ones with one change."""

import random
import re
import string
from contextlib import closing

import numpy as np
import pytest
from op_samples import ROWS, SAMPLES, Sample, is_vector, shape_of, type_of, vector_of
from stablehlo_verifier import is_valid

import hlo_frontend as hf
from conversion.child import Child, ChildFailure

QUANTIZED = [
    "i8:f32, 0.5", "i8:f32, 2.0", "i8:f32, 0.5:3", "u8:f32, 0.5", "i8:f64, 0.5", "i32:f32, 0.5",
    "i8<-7:7>:f32, 0.5", "i8:f32:0, {0.5, 2.0, 4.0}", "i8:f32:1, {0.5, 2.0, 4.0}",
    "i8:f32:0, {0.5, 2.0, 8.0}", "i8:f32:1, {0.5:1, 2.0, 4.0}", "i8:f32:2, {0.5, 2.0, 4.0}",
]  # fmt: skip
ELEMENTS = [
    *("f16", "f32", "f64", "i1", "i8", "i32", "ui32", "i64", "i7", "index"),
    *("complex<f32>", "complex<f16>"),
    *(f"!quant.uniform<{parameters}>" for parameters in QUANTIZED),
]
ELEMENT = re.compile(r"(?<=[x<])(!quant\.uniform<[^>]*>|complex<f32>|u?[fi]\d+)>$")


def variant(sample, rng):
    """The text of a sample in which one type, one size or one attribute is changed."""
    sizes = dict.fromkeys(string.ascii_lowercase, 3)
    specs = sample.operands + sample.results
    shapes = [list(shape_of(spec, sizes)) for spec in specs]
    constants = {i: vector_of(x, sizes).tolist() for i, x in enumerate(specs) if is_vector(x)}
    place, change = rng.randrange(len(specs)), rng.choice(["shape", "element", "all", "attribute"])
    if change == "shape":
        axis = rng.randrange(len(shapes[place]) + 1)
        shapes[place][axis : axis + 1] = rng.choice([[], [0], [1], [2], [None], [3, 3]])
    types = list(map(type_of, specs, shapes))
    if change == "all":
        old, new = ELEMENT.search(types[place])[1], rng.choice(ELEMENTS)
        types = [type.replace(old, new) for type in types]
        sample = sample._replace(regions=sample.regions.replace(old, new))
    if change == "element" or (change == "all" and rng.random() < 0.5):
        types[place] = ELEMENT.sub(rng.choice(ELEMENTS) + ">", types[place])
    if change == "attribute" and (
        numbers := list(re.finditer(r"(?<![\w-])-?\d+", sample.attributes))
    ):
        start, end = rng.choice(numbers).span()
        new = rng.choice(["", "-1", "0", "1", "2", "7", "0, 0", "0, 1", "1, 0"])
        sample = sample._replace(
            attributes=sample.attributes[:start] + new + sample.attributes[end:]
        )
    count = len(sample.operands)
    if change in ("shape", "element", "all") and rng.random() < 0.7:
        constants = {}
    return sample.text(types[:count], types[count:], constants)


def is_lowered(text):
    try:
        hf.lower(hf.parse(text))
    except hf.Error:
        return False
    return True


@pytest.fixture(scope="module")
def is_refused():
    """Asks in a child, since the verifier may read stray memory on an invalid program.

    It does so on a broadcast whose result alone is quantized per axis.
    """

    def ask(text):
        try:
            return not child.call(is_valid, text)
        except ChildFailure as failure:
            if "crashed" not in str(failure):
                raise
            return True

    with closing(Child()) as child:
        yield ask


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.op)
def test_no_invalid_variant_is_lowered(sample, is_refused):
    rng = random.Random(sample.op + sample.signature)
    texts = {variant(sample, rng) for _ in range(40)}
    # On quantized types, the specification allows these two more than the verifier does.
    if "." in sample.op or sample.op in ("select", "triangular_solve"):
        texts = {text for text in texts if "!quant" not in text}
    invalid = list(filter(is_refused, sorted(texts)))
    assert invalid
    assert list(filter(is_lowered, invalid)) == []


SLICE, ALONE = "slice_sizes = array<i64: 1, 2>", "replica_groups = dense<0> : tensor<1x1xi64>"
Q, OTHER = "!quant.uniform<i8:f32, 0.5>", "!quant.uniform<i8:f32, 2.0>"


@pytest.mark.parametrize(
    ("op", "attributes", "operands", "result"),
    [
        ("reshape", "", [f"4x{Q}"], f"2x2x{OTHER}"),
        ("reverse", "dimensions = array<i64: 0>", [f"4x{Q}"], f"4x{OTHER}"),
        ("concatenate", "dimension = 0 : i64", [f"2x{Q}", f"2x{OTHER}"], f"4x{Q}"),
        ("optimization_barrier", "", [f"4x{Q}"], f"4x{OTHER}"),
        ("uniform_dequantize", "", ["2x!quant.uniform<i8:f32:3, {1.0, 2.0}>"], "2xf32"),
        ("gather", f"{ROWS.replace('[1]', '[1 1]')}, {SLICE}", ["3x3xf32", "3x1xi32"], "3x2xf32"),
        ("gather", f"{ROWS[:-1]}, offset_dims = [1]>, {SLICE}", ["3x3xf32", "3x1xi32"], "3x2xf32"),
        ("all_gather", f"all_gather_dim = 0, {ALONE}", ["2xf32"], "2xi32"),
        ("all_gather", f"all_gather_dim = 0, {ALONE.replace('1x1', '1x2')}", ["2xf32"], "2xf32"),
    ],
)
def test_what_the_specification_forbids_is_refused(op, attributes, operands, result):
    types = [f"tensor<{type}>" for type in (*operands, result)]
    with pytest.raises(hf.Error, match=r"' op |dimension_numbers"):
        hf.parse(Sample(op, "", attributes).text(types[:-1], types[-1:]))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [('name = "gelu"', "needs a name"), ('name = "a.b", version = "1"', "version")],
)
def test_a_composite_needs_a_name_in_a_namespace_and_a_numbered_version(attributes, message):
    text = Sample("composite", "", f"{attributes}, decomposition = @f").text(*[["tensor<f32>"]] * 2)
    with pytest.raises(hf.Error, match=message):
        hf.parse(
            text
            + "func.func private @f(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"
        )


@pytest.mark.parametrize(
    ("operand", "result", "message"),
    [
        ("2x!quant.uniform<i8:f32, 0.5:300>", None, "zero points"),
        ("2x!quant.uniform<i8<-7:7>:f32, 0.5:9>", None, "zero points"),
        ("2x!quant.uniform<i8:f16, 1.0e10>", None, "scales"),
        ("2x!quant.uniform<i8:f16, 1.0e-10>", None, "scales"),
        ("2xui1", None, "elements of ui1"),
        ("?x3xf32, #stablehlo.bounds<4>", None, "needs a bound"),
        ("?x3xf32, #stablehlo.bounds<4, 4>", None, "needs a bound"),
        ("?xf32, #stablehlo.bounds<4>", "9xf32", "past the bounds"),
    ],
)
def test_a_type_that_the_specification_forbids_is_refused(operand, result, message):
    text = Sample("add", "").text([f"tensor<{operand}>"] * 2, [f"tensor<{result or operand}>"])
    with pytest.raises(hf.Error, match=message):
        hf.parse(text)


def test_only_a_reduction_may_have_groups_of_several_sizes():
    attributes = f"all_gather_dim = 0, {ALONE.replace('<0>', '<-1>')}"
    with pytest.raises(hf.Error, match="groups of one size"):
        hf.parse(Sample("all_gather", "", attributes).text(*[["tensor<2xf32>"]] * 2))


def test_the_two_paddings_of_a_dynamic_convolution_must_agree(engine):
    attributes = (
        "dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>, "
        "feature_group_count = 1, batch_group_count = 1, padding = dense<1> : tensor<1x2xi64>"
    )
    types = ["tensor<1x1x1xf32>"] * 2 + ["tensor<1x2xi32>"]
    text = Sample("dynamic_conv", "", attributes).text(types, ["tensor<1x1x?xf32>"])
    program, x = hf.lower(hf.parse(text)).compile(engine), np.ones((1, 1, 1), np.float32)
    assert program(x, x, np.int32([[1, 1]]))[0].tolist() == [[[0, 1, 0]]]
    with pytest.raises(hf.Error, match="padding attribute"):
        program(x, x, np.int32([[0, 0]]))
