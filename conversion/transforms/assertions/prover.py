"""Follows integers through a function, and finds the assertions that earlier ones imply.

Each integer is a polynomial in unknowns. Arithmetic on `index` is taken to be exact; on any other
type it is followed only where it is known not to wrap.
"""

from collections.abc import Hashable, Iterator
from operator import add, mul, sub

from conversion.dialects import arith, cf
from conversion.interfaces import shaped
from conversion.interfaces.constants import integer_constant
from conversion.ir import Operation, Region, Value
from conversion.transforms.assertions.facts import Bounds, Facts
from conversion.transforms.assertions.polynomials import Polynomial
from typeconv import I1, I64, INDEX, IntegerType, Type

_HEAVIEST = 24
_TRUE, _FALSE = Bounds(1, 1), Bounds(0, 0)
_ARITHMETIC = {arith.AddI: add, arith.SubI: sub, arith.MulI: mul}
_RESIZING = arith.IndexCast, arith.ExtSI, arith.TruncI

_DIFFERENCES = {
    "eq": Bounds(0, 0),
    "slt": Bounds(high=-1),
    "sle": Bounds(high=0),
    "sgt": Bounds(low=1),
    "sge": Bounds(low=0),
}
"""Where `lhs - rhs` lies if a comparison holds."""


def _range_of(type: Type) -> Bounds:
    assert isinstance(type, IntegerType)
    half = 1 << type.width - 1
    return Bounds(0, 1) if type is I1 else Bounds(-half, half - 1)


class Prover:
    def __init__(self) -> None:
        self._polynomials: dict[Value, Polynomial] = {}
        self._unknowns: dict[Hashable, int] = {}
        self._facts = Facts()

    def proven_in(self, region: Region) -> Iterator[cf.Assert]:
        outer = self._facts
        self._facts = Facts(outer)
        for op in region:
            if isinstance(op, cf.Assert):
                if self._bounds(op.condition) == _TRUE:
                    yield op
                else:
                    self._assume(op.condition)
            elif op.stored_regions:
                for inner in () if op.scalar_regions else op.regions:
                    yield from self.proven_in(inner)
            elif len(op.results) == 1 and isinstance(op.result.type, IntegerType) and op.pure:
                self._polynomials[op.result] = self._follow(op) or self._opaque(op)
        self._facts = outer

    def _of(self, value: Value) -> Polynomial:
        known = self._polynomials.get(value)
        return self._facts.simplest(known or self._unknown(value, _range_of(value.type)))

    def _bounds(self, value: Value) -> Bounds:
        return self._facts.bounds(self._of(value))

    def _unknown(self, key: Hashable, bounds: Bounds) -> Polynomial:
        unknown = Polynomial.unknown(self._unknowns.setdefault(key, len(self._unknowns)))
        self._facts.learn(unknown, bounds)
        return unknown

    def _follow(self, op: Operation) -> Polynomial | None:
        """The op's result as a polynomial in its operands, or None if it is not known to be one."""
        type = op.result.type
        if (number := integer_constant(op.result)) is not None:
            return Polynomial.constant(number & 1 if type is I1 else number)
        if isinstance(op, arith.Select):
            choice = self._bounds(op.operands[0])
            return self._of(op.operands[2 - choice.low]) if choice in (_TRUE, _FALSE) else None
        if type is I1:
            holds = self._decide(op)
            return None if holds is None else Polynomial.constant(holds)
        if isinstance(op, arith.MaxSI | arith.MinSI):
            low, high = self._facts.bounds(self._of(op.lhs) - self._of(op.rhs))
            is_lhs = (low >= 0) == isinstance(op, arith.MaxSI)
            return self._of(op.lhs if is_lhs else op.rhs) if low >= 0 or high <= 0 else None
        if op.__class__ in _ARITHMETIC:
            exact: Polynomial = _ARITHMETIC[op.__class__](*map(self._of, op.operands))
        elif op.__class__ in _RESIZING and op.operands[0].type is not I1:
            exact = self._of(op.operands[0])
        else:
            return None
        bounds = self._facts.bounds(exact)
        fits = type is INDEX or bounds.within(_range_of(type)) == bounds
        return exact if fits and exact.weight <= _HEAVIEST else None

    def _decide(self, op: Operation) -> bool | None:
        if isinstance(op, arith.AndI | arith.OrI):
            sides, is_or = [self._bounds(x) for x in op.operands], isinstance(op, arith.OrI)
            deciding, neutral = (_TRUE, _FALSE) if is_or else (_FALSE, _TRUE)
            return is_or if deciding in sides else not is_or if sides == [neutral] * 2 else None
        if (comparison := self._comparison(op)) is None:
            return None
        known = self._facts.bounds(comparison[0])
        common = known.within(comparison[1])
        return True if common == known else False if common.low > common.high else None

    def _comparison(self, op: Operation | None) -> tuple[Polynomial, Bounds] | None:
        """A difference, and the bounds in which it lies exactly if the op gives true."""
        if isinstance(op, arith.CmpI) and op.predicate in _DIFFERENCES and op.lhs.type is not I1:
            return self._of(op.lhs) - self._of(op.rhs), _DIFFERENCES[op.predicate]
        return None

    def _opaque(self, op: Operation) -> Polynomial:
        """An unknown for the op's result. Equal ops on equal operands get the same one."""
        inputs = [self._of(x) if isinstance(x.type, IntegerType) else x for x in op.operands]
        bounds = Bounds(0, I64.max) if isinstance(op, shaped.Dim) else _range_of(op.result.type)
        result = self._unknown((op.form(), *inputs), bounds)
        if isinstance(op, arith.MaxSI | arith.MinSI) and op.result.type is not I1:
            pick, side = (
                (max, Bounds(low=0)) if isinstance(op, arith.MaxSI) else (min, Bounds(high=0))
            )
            self._facts.learn(result, Bounds(*map(pick, *map(self._bounds, op.operands))))
            for value in op.operands:
                self._facts.learn(result - self._of(value), side)
        return result

    def _assume(self, condition: Value) -> None:
        pending = [condition]
        while pending:
            value = pending.pop()
            if self._bounds(value) != _TRUE:
                self._facts.learn(self._of(value), _TRUE)
                if isinstance(value.producer, arith.AndI):
                    pending += value.producer.operands
                elif comparison := self._comparison(value.producer):
                    self._facts.learn(*comparison)
