"""Affine expressions and maps, interned in a canonical form: a sum of multiples of atoms."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from attrs import frozen

from typeconv.caching import recent
from typeconv.interning import Interned

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "*": operator.mul,
    "floordiv": operator.floordiv,
    "ceildiv": lambda a, b: -(-a // b),
    "mod": operator.mod,
}


class Variable(NamedTuple):
    kind: str  # "d" for a dimension, "s" for a symbol
    position: int

    def __str__(self) -> str:
        return f"{self.kind}{self.position}"


class Nonlinear(NamedTuple):
    operator: str
    lhs: AffineExpr
    rhs: AffineExpr

    def __str__(self) -> str:
        lhs, rhs = (f"({x})" if " " in x else x for x in (str(self.lhs), str(self.rhs)))
        return f"{lhs} {self.operator} {rhs}"


Atom = Variable | Nonlinear


def _atom_order(term: tuple[Atom, int]) -> tuple[str, int, str]:
    atom = term[0]
    return (*atom, "") if isinstance(atom, Variable) else ("z", 0, str(atom))


@frozen(eq=False, repr=False)
class AffineExpr(Interned):
    terms: tuple[tuple[Atom, int], ...] = ()
    constant: int = 0

    @property
    def dim(self) -> int | None:
        """The position of the dimension, if the expression is just one dimension, and else None."""
        match self.terms, self.constant:
            case [[Variable("d", position), 1]], 0:
                return position
        return None

    @property
    def is_linear(self) -> bool:
        """Whether this is a constant plus multiples of dimensions."""
        return all(isinstance(atom, Variable) and atom.kind == "d" for atom, _ in self.terms)

    @property
    def is_increasing(self) -> bool:
        """Whether this is a constant plus positive multiples of dimensions."""
        return self.is_linear and all(factor > 0 for _, factor in self.terms)

    def coefficient(self, position: int) -> int:
        return dict(self.terms).get(Variable("d", position), 0)

    def span(self, sizes: Sequence[Any]) -> tuple[Any, Any]:
        """The least and greatest value of a linear expression over loops of these sizes."""
        factors = [self.coefficient(position) for position in range(len(sizes))]
        reaches = [(f, (size - 1) * f) for f, size in zip(factors, sizes, strict=True) if f]
        return (
            sum((reach for factor, reach in reaches if factor < 0), self.constant),
            sum((reach for factor, reach in reaches if factor > 0), self.constant),
        )

    def variables(self) -> Iterator[Variable]:
        for atom, _ in self.terms:
            if isinstance(atom, Variable):
                yield atom
            else:
                yield from (*atom.lhs.variables(), *atom.rhs.variables())

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
        """Evaluates on anything with arithmetic: numbers, arrays, Scalars or other expressions."""
        total: Any = self.constant
        for atom, factor in self.terms:
            if isinstance(atom, Variable):
                value = (dims if atom.kind == "d" else symbols)[atom.position]
            else:
                sides = (side.evaluate(dims, symbols) for side in (atom.lhs, atom.rhs))
                value = _OPERATORS[atom.operator](*sides)
            total = value * factor + total
        return total

    def combine(self, name: str, other: AffineExpr | int) -> AffineExpr:
        """Applies `*`, `floordiv`, `ceildiv` or `mod`."""
        rhs = as_expr(other)
        if name == "*" and not self.terms and rhs.terms:
            return rhs * self
        if not rhs.terms:
            number = rhs.constant
            if name != "*" and number <= 0:
                raise ValueError(f"the divisor of '{name}' must be positive, not {number}")
            if name == "*" or all(factor % number == 0 for _, factor in self.terms):
                apply = _OPERATORS[name]
                terms = ((atom, apply(factor, number)) for atom, factor in self.terms)
                return _sum(terms, apply(self.constant, number))
        return AffineExpr(((Nonlinear(name, self, rhs), 1),))

    def __add__(self, other: AffineExpr | int) -> AffineExpr:
        other = as_expr(other)
        return _sum(self.terms + other.terms, self.constant + other.constant)

    def __mul__(self, other: AffineExpr | int) -> AffineExpr:
        return self.combine("*", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __floordiv__(self, other: AffineExpr | int) -> AffineExpr:
        return self.combine("floordiv", other)

    def __mod__(self, other: AffineExpr | int) -> AffineExpr:
        return self.combine("mod", other)

    def __neg__(self) -> AffineExpr:
        return self * -1

    def __sub__(self, other: AffineExpr | int) -> AffineExpr:
        return self + -other

    def __rsub__(self, other: int) -> AffineExpr:
        return -self + other

    def __repr__(self) -> str:
        parts = []
        for atom, factor in self.terms:
            text = str(atom) if isinstance(atom, Variable) or factor == 1 else f"({atom})"
            parts.append((factor, text if abs(factor) == 1 else f"{text} * {abs(factor)}"))
        if self.constant or not parts:
            parts.append((self.constant, str(abs(self.constant))))
        spelled = "".join(f" {'-' if factor < 0 else '+'} {text}" for factor, text in parts)
        return ("-" if parts[0][0] < 0 else "") + spelled[3:]


def _sum(terms: Iterable[tuple[Atom, int]], constant: int) -> AffineExpr:
    factors: dict[Atom, int] = {}
    for atom, factor in terms:
        factors[atom] = factors.get(atom, 0) + factor
    return AffineExpr(
        tuple(sorted((t for t in factors.items() if t[1]), key=_atom_order)), constant
    )


def as_expr(value: AffineExpr | int) -> AffineExpr:
    return value if isinstance(value, AffineExpr) else AffineExpr((), value)


@cache
def dim(position: int) -> AffineExpr:
    return AffineExpr(((Variable("d", position), 1),))


def symbol(position: int) -> AffineExpr:
    return AffineExpr(((Variable("s", position), 1),))


@frozen(eq=False, repr=False, slots=False)
class AffineMap(Interned):
    dim_count: int
    results: tuple[AffineExpr, ...]
    symbol_count: int = 0

    @staticmethod
    def of(dim_count: int, results: Iterable[AffineExpr | int]) -> AffineMap:
        """Builds a map in which a plain number is a constant. For dimensions, see `projection`."""
        return AffineMap(dim_count, tuple(map(as_expr, results)))

    @staticmethod
    def projection(dim_count: int, dims: Iterable[int]) -> AffineMap:
        return AffineMap(dim_count, tuple(map(dim, dims)))

    @staticmethod
    @cache
    def identity(rank: int) -> AffineMap:
        return AffineMap.projection(rank, range(rank))

    @cached_property
    def dims(self) -> tuple[int | None, ...]:
        """For each result, the dimension that it is, or None for any other expression."""
        return tuple(result.dim for result in self.results)

    @cached_property
    def used_dims(self) -> frozenset[int]:
        variables = (variable for result in self.results for variable in result.variables())
        return frozenset(position for kind, position in variables if kind == "d")

    @property
    def is_identity(self) -> bool:
        return self is AffineMap.identity(self.dim_count)

    @cached_property
    def is_projected_permutation(self) -> bool:
        return None not in self.dims and len(set(self.dims)) == len(self.dims)

    @cached_property
    def is_permutation(self) -> bool:
        return len(self.results) == self.dim_count and self.is_projected_permutation

    @recent
    def inverse(self) -> AffineMap:
        """The inverse of a permutation."""
        return AffineMap.projection(self.dim_count, map(self.dims.index, range(self.dim_count)))

    @recent
    def compose(self, inner: AffineMap) -> AffineMap:
        """The map that applies `inner` first, then this one."""
        symbols = [symbol(inner.symbol_count + i) for i in range(self.symbol_count)]
        results = tuple(map(as_expr, self.evaluate(inner.results, symbols)))
        return AffineMap(inner.dim_count, results, inner.symbol_count + self.symbol_count)

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> list[Any]:
        return [result.evaluate(dims, symbols) for result in self.results]

    def __repr__(self) -> str:
        dims = ", ".join(f"d{i}" for i in range(self.dim_count))
        symbols = ", ".join(f"s{i}" for i in range(self.symbol_count))
        results = ", ".join(map(str, self.results))
        return f"affine_map<({dims}){symbols and f'[{symbols}]'} -> ({results})>"
