"""Types, and how they convert. This package knows nothing of ops."""

from typeconv.converter import SignatureConversion, TypeConverter, TypeRule
from typeconv.types import BF16, DYNAMIC, F16, F32, F64, I1, I8, I16, I32, I64, INDEX, ComplexType, FloatType, FunctionType, IndexType, IntegerType, MemRefType, OpaqueType, QuantizedType, Shape, ShapedType, Signedness, TensorType, TupleType, Type, UnrankedTensorType, VectorType, compatible_shapes, unsigned

__all__ = ['BF16', 'DYNAMIC', 'F16', 'F32', 'F64', 'I1', 'I8', 'I16', 'I32', 'I64', 'INDEX', 'ComplexType', 'FloatType', 'FunctionType', 'IndexType', 'IntegerType', 'MemRefType', 'OpaqueType', 'QuantizedType', 'Shape', 'ShapedType', 'Signedness', 'TensorType', 'TupleType', 'Type', 'UnrankedTensorType', 'VectorType', 'compatible_shapes', 'unsigned', 'SignatureConversion', 'TypeConverter', 'TypeRule']
