"""What is known, before a program runs, about the range of a size or an index."""

from math import inf

from conversion.dialects import affine, arith, scf
from conversion.emit import Builder, Dim
from conversion.interfaces import shaped
from conversion.interfaces.constants import integer_constant
from conversion.ir import AffineExpr, Value
from conversion.ir.affine import Variable

Range = tuple[float, float]

_DEEPEST = 16


def upper_bound(b: Builder, size: Dim) -> int | None:
    high = size if isinstance(size, int) else _Ranges(b).of(size.value, _DEEPEST)[1]
    return None if high == inf else int(high)


class _Ranges:
    def __init__(self, b: Builder) -> None:
        self._b = b
        self._known: dict[Value, Range] = {}

    def of(self, value: Value, depth: int) -> Range:
        if value not in self._known:
            self._known[value] = self._find(value, depth - 1) if depth else (-inf, inf)
        return self._known[value]

    def _find(self, value: Value, depth: int) -> Range:
        op = value.producer
        if (number := integer_constant(value)) is not None:
            return number, number
        if op is None:
            loop = _loop_counted_by(value)
            if loop is None:
                return -inf, inf
            return self.of(loop.lower, depth)[0], self.of(loop.upper, depth)[1] - 1
        if isinstance(op, shaped.Dim):
            return 0, self._size(op, depth)
        if not isinstance(op, affine.MapOp | arith.MinSI | arith.MaxSI | arith.AddI | arith.SubI):
            return -inf, inf
        ranges = [self.of(operand, depth) for operand in op.operands]
        if isinstance(op, arith.AddI | arith.SubI):
            return _sum(ranges[0], ranges[1], 1 if isinstance(op, arith.AddI) else -1)
        if isinstance(op, affine.MapOp):
            ranges = [_of_expression(x, ranges, op.map.dim_count) for x in op.map.results]
        choose = max if isinstance(op, affine.Max | arith.MaxSI) else min
        return choose(low for low, _ in ranges), choose(high for _, high in ranges)

    def _size(self, op: shaped.Dim, depth: int) -> float:
        axis, source = integer_constant(op.axis), op.source
        if axis is None or not 0 <= axis < source.type.rank:
            return inf
        if isinstance(source.producer, shaped.ShapeCast):
            source = source.producer.source
        size = self._b.dim(source, axis)
        if isinstance(size, int):
            return size
        earlier = size.value.producer
        is_same = isinstance(earlier, shaped.Dim) and earlier.source is op.source
        return inf if is_same else self.of(size.value, depth)[1]


def _loop_counted_by(value: Value) -> scf.For | None:
    around = (outer for user in value.users[:1] for outer in user.ancestors())
    return next((x for x in around if isinstance(x, scf.For) and x.body.args[0] is value), None)


def _sum(total: Range, term: Range, factor: int) -> Range:
    low, high = sorted(end * factor for end in term)
    return total[0] + low, total[1] + high


def _of_expression(expression: AffineExpr, arguments: list[Range], dim_count: int) -> Range:
    total: Range = expression.constant, expression.constant
    for atom, factor in expression.terms:
        term: Range = -inf, inf
        if isinstance(atom, Variable):
            term = arguments[atom.position + dim_count * (atom.kind == "s")]
        elif atom.operator == "mod" and not atom.rhs.terms:
            term = 0, atom.rhs.constant - 1
        total = _sum(total, term, factor)
    return total
