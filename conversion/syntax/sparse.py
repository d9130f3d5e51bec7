"""`sparse<indices, values>` constants, which we hold as dense ones."""

from conversion.ir.attributes import DenseElements
from conversion.syntax import literals
from typeconv import I64, TensorType, Type
from typeconv.types import row_major_strides

MAX_BYTES = 1 << 32  # a few characters could otherwise ask for any amount of memory


def read_sparse(indices: str, values: str | bytes, type: Type) -> DenseElements:
    """Reads a sparse constant as a dense one.

    Elements that are not listed are 0. Of two at one index the first counts, as in MLIR.
    """
    size, numbers = type.element_bytes, literals.count_literals(indices)
    if numbers == 0:
        return DenseElements.from_bytes(type, bytes(size))
    if type.size * size > MAX_BYTES:
        raise ValueError(f"a sparse constant of {type} is past the limit of 4 GiB as a dense one")
    count = numbers // max(type.rank, 1) if "[" in indices else 1
    shape = (count,) if indices.count("[") == 1 == type.rank else (count, type.rank)
    places = [
        int(x.real) for x in literals.read_dense_list(indices, TensorType(shape, I64)).values()
    ]
    listed = TensorType((count,), type.element)
    if isinstance(values, bytes):
        given = literals.read_dense_bytes(values, listed)
    else:
        given = literals.read_dense_list(values, listed)
    data, strides = bytearray(type.size * size), row_major_strides(type.shape)
    for entry in reversed(range(count)):
        index = places[entry * type.rank : (entry + 1) * type.rank]
        if not all(0 <= at < extent for at, extent in zip(index, type.shape, strict=True)):
            raise ValueError(f"the sparse index {index} is outside {type}")
        start = size * sum(at * stride for at, stride in zip(index, strides, strict=True))
        data[start : start + size] = given.scalar(entry).bits.to_bytes(size, "little")
    return DenseElements.from_bytes(type, bytes(data))
