"""TensorFlow's types and constant tensors, as ours."""

from typing import Any

from conversion.ir import DenseElements, Error
from conversion.ir.attributes import encode_element
from conversion.syntax.literals import check_dense_type, read_dense_bytes
from conversion.syntax.types import parse_type
from typeconv import Type

_ELEMENTS = {  # by the numbers of the enum `DataType`
    1: "f32", 2: "f64", 3: "i32", 4: "ui8", 5: "i16", 6: "i8", 8: "complex<f32>", 9: "i64",
    10: "i1", 14: "bf16", 17: "ui16", 18: "complex<f64>", 19: "f16", 22: "ui32", 23: "ui64",
    24: "f8E5M2", 25: "f8E4M3FN", 26: "f8E4M3FNUZ", 27: "f8E4M3B11FNUZ", 28: "f8E5M2FNUZ",
    29: "i4", 30: "ui4",
}  # fmt: skip
_STRING = 7


def element_of(dtype: int) -> Type:
    if dtype not in _ELEMENTS:
        kind = "strings" if dtype == _STRING else f"TensorFlow's type number {dtype}"
        raise Error(f"a tensor of {kind} has no equivalent in StableHLO")
    return parse_type(_ELEMENTS[dtype])


def type_of(tensor: Any) -> Type:
    """The tensor type of any message that has a `dtype` and a `shape`."""
    if tensor.shape.unknown_rank:
        raise Error("a tensor of unknown rank is not supported; give its TensorSpec a shape")
    sizes = "".join(f"{'?' if dim.size < 0 else dim.size}x" for dim in tensor.shape.dims)
    return parse_type(f"tensor<{sizes}{element_of(tensor.dtype)}>")


def constant_of(tensor: Any) -> DenseElements:
    """Reads a TensorProto. If its list of values stops early, the last one repeats."""
    check_dense_type(type := type_of(tensor))
    if tensor.content:
        return read_dense_bytes(tensor.content, type)
    parts = [*tensor.c64, *tensor.c128]
    numbers = [*tensor.f32, *tensor.f64, *tensor.integers, *tensor.i64, *tensor.i1]
    numbers += [*tensor.ui32, *tensor.ui64, *map(complex, parts[::2], parts[1::2])]
    bits = [encode_element(x, type.element) for x in numbers]
    bits = bits or [x & 0xFFFF for x in tensor.halves] or [*tensor.bytes] or [0]
    if len(bits) > 1:
        bits = bits[: type.size] + bits[-1:] * (type.size - len(bits))
    return DenseElements.from_bits(type, bits)
