import math
import pickle

import ml_dtypes
import numpy as np
import pytest

from conversion.runtime.arrays import dtype_of
from conversion.syntax.types import parse_type
from typeconv import (
    DYNAMIC,
    F32,
    I1,
    I8,
    I32,
    FloatType,
    FunctionType,
    IntegerType,
    MemRefType,
    TensorType,
    TypeConverter,
    compatible_shapes,
    unsigned,
)
from typeconv.floats import FORMATS
from typeconv.rules import detensorize, drop_encoding, flatten_tuples, quantized_storage, signless


def test_equal_types_are_one_object():
    type = TensorType((2, DYNAMIC), F32)
    assert type is TensorType(shape=(2, DYNAMIC), element=F32, encoding=None)
    assert type is parse_type("tensor<2x?xf32>") is pickle.loads(pickle.dumps(type))
    assert type is not MemRefType((2, DYNAMIC), F32)


def test_sizes_and_ranges():
    assert (TensorType((2, 3), I8).size, TensorType((2, DYNAMIC), I8).size) == (6, DYNAMIC)
    assert MemRefType((4, DYNAMIC, 3), F32).strides == (DYNAMIC, 3, 1)
    assert (I8.wrap(200), unsigned(8).wrap(-1), I1.max, IntegerType(4).min) == (-56, 255, 1, -8)
    assert compatible_shapes((2, DYNAMIC), (DYNAMIC, 3))
    assert not compatible_shapes((2,), (3,)) and not compatible_shapes((2,), (2, 1))


@pytest.mark.parametrize("name", [name for name, layout in FORMATS.items() if layout.width <= 16])
def test_float_formats_decode_and_round_as_ml_dtypes_does(name):
    layout, dtype = FORMATS[name], dtype_of(FloatType(name))
    bits = np.arange(0, 1 << layout.width, 1 + 36 * (layout.width > 8)).astype(f"u{dtype.itemsize}")
    with np.errstate(invalid="ignore"):
        values = bits.view(dtype).astype(np.float64)
    np.testing.assert_array_equal([layout.decode(int(x)) for x in bits], values)
    assert layout.largest == float(ml_dtypes.finfo(dtype).max)
    finite = np.unique(values[np.isfinite(values) & (np.abs(values) > 1e-37)])
    between = ((finite[1:] + finite[:-1]) / 2).astype(np.float32)
    rounded = [layout.decode(layout.encode(float(x))) for x in between]
    np.testing.assert_array_equal(rounded, between.astype(dtype).astype(np.float64))


def test_a_float_is_spelled_so_that_it_reads_back():
    layout = FORMATS["f32"]
    for number in (0.1, math.pi, 1e-45, -0.0, layout.largest):
        assert layout.encode(float(layout.spell(number))) == layout.encode(number)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("ui8", "i8"),
        ("tensor<3xsi32>", "tensor<3xi32>"),
        ("tensor<ui32>", "i32"),
        ("tensor<complex<f32>>", "complex<f32>"),
        ("tensor<2xf32>", "tensor<2xf32>"),
        ("tensor<2x!quant.uniform<u8:f32, 2.0>>", "tensor<2xi8>"),
        ("tensor<?xui8, #stablehlo.bounds<4>>", "tensor<?xi8>"),
        ("tuple<tensor<ui8>, tuple<f32, tuple<>>>", "i8, f32"),
        ("tuple<>", ""),
    ],
)
def test_the_ready_made_rules_compose(source, expected):
    converter = TypeConverter(
        signless, quantized_storage, drop_encoding, detensorize, flatten_tuples
    )
    assert ", ".join(map(str, converter.convert(parse_type(source)))) == expected


def test_a_later_rule_goes_first_and_may_pass():
    converter = TypeConverter(lambda type, _: I8 if isinstance(type, IntegerType) else None)
    assert (converter.convert_one(I32), converter.convert_one(F32)) == (I8, F32)
    extended = converter.extended(lambda type, _: F32 if type is I32 else None)
    assert (extended.convert_one(I32), extended.convert_one(I1)) == (F32, I8)
    assert converter.convert_one(I32) is I8
    converter.rule(lambda type, _: type)
    assert converter.is_legal([I32])


def test_one_type_may_become_several_or_none():
    converter = TypeConverter(lambda type, _: {I32: (I8, I8), I1: ()}.get(type))
    signature = converter.convert_signature([I32, I1, F32])
    assert signature.converted == (I8, I8, F32)
    assert signature.regroup("abc") == ["ab", "", "c"]
    assert converter.convert_function(FunctionType((I1,), (I32,))) is FunctionType((), (I8, I8))
    with pytest.raises(ValueError, match="converts to 2 types"):
        converter.convert_one(I32)
