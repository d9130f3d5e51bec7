"""Sizes that the program computes, and what can be proved about them before it runs."""

from collections import Counter
from collections.abc import Hashable, Sequence

from conversion.dialects import arith
from conversion.emit import Builder, Dim, Scalar, minimum
from conversion.interfaces.constants import integer_constant
from conversion.ir import Value
from typeconv import DYNAMIC, I64, INDEX

_DEEPEST_SUM = 12


def index_from(x: Scalar) -> Scalar:
    """An integer of any type as an index. An unsigned one is never read as negative."""
    if x.integer_type.is_unsigned and x.type.width == 64:
        x = minimum(x, I64.max)
    return x.to(INDEX)


def size_from(b: Builder, x: Scalar) -> Dim:
    """A computed integer as a size. The result of `get_dimension_size` gives back its index."""
    cast = x.value.producer
    if isinstance(cast, arith.IndexCast) and cast.source.type is INDEX:
        return b.as_dim(cast.source)
    return index_from(x).as_dim()


def dims_from(b: Builder, old: Value, new: Value, declared: Sequence[int] = ()) -> list[Dim]:
    """The entries of a tensor of sizes, which is `old` before conversion and `new` after.

    A static size in `declared` takes the place of its entry.
    """
    return [
        size_from(b, b.extract(new, [i], old.type.element)) if size == DYNAMIC else size
        for i, size in enumerate(declared or [DYNAMIC] * old.type.size)
    ]


def pairs_from(b: Builder, old: Value, new: Value) -> list[list[Dim]]:
    """The rows of a tensor of padding."""
    return [
        [size_from(b, b.extract(new, [row, side], old.type.element)) for side in range(2)]
        for row in range(old.type.shape[0])
    ]


def is_same_size(first: Dim, second: Dim) -> bool:
    """Whether two sizes are provably equal, as linear sums of the same terms."""
    difference: Counter[Hashable] = Counter()
    for size, factor in ((first, 1), (second, -1)):
        if isinstance(size, int):
            difference[1] += size * factor
        else:
            _add_terms(difference, size.value, factor, _DEEPEST_SUM)
    return not any(difference.values())


def _add_terms(terms: Counter[Hashable], value: Value, factor: int, depth: int) -> None:
    op = value.producer if depth else None
    if (number := integer_constant(value)) is not None:
        terms[1] += number * factor
    elif isinstance(op, arith.AddI | arith.SubI):
        _add_terms(terms, op.lhs, factor, depth - 1)
        _add_terms(terms, op.rhs, -factor if isinstance(op, arith.SubI) else factor, depth - 1)
    elif isinstance(op, arith.MulI) and (number := integer_constant(op.rhs)) is not None:
        _add_terms(terms, op.lhs, factor * number, depth - 1)
    elif isinstance(op, arith.IndexCast | arith.ExtSI | arith.TruncI) and value.type.width >= 32:
        _add_terms(terms, op.source, factor, depth - 1)
    else:
        terms[_origin(value, depth)] += factor


def _origin(value: Value, depth: int) -> Hashable:
    """A key that is equal for two values that the same pure ops compute from the same values."""
    op = value.producer
    if (
        not (depth and op and op.pure and op.result_count == 1)
        or op.stored_regions
        or value.type.rank
    ):
        return value
    return op.form(), *(_origin(operand, depth // 2) for operand in op.operands)
