"""Ready-made materializations for a TypeConverter."""

from collections.abc import Sequence

from conversion.emit import Builder
from conversion.ir import Value
from typeconv import TensorType, Type


def across_rank_zero(b: Builder, values: Sequence[Value], types: Sequence[Type]) -> Value | None:
    """Reads the element of a tensor of rank 0, or makes such a tensor. It serves both ways."""
    if len(values) != 1 or len(types) != 1:
        return None
    [value], [type] = values, types
    if type is TensorType((), value.type):
        return b.from_elements([b.scalar(value)])
    return b.extract(value).value if value.type is TensorType((), type) else None
