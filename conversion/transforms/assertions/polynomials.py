"""Polynomials with integer coefficients, in unknowns that are known by their numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from math import gcd

from attrs import frozen

Monomial = tuple[int, ...]
"""The unknowns that are multiplied, in order. The constant term has none."""


@frozen
class Polynomial:
    terms: tuple[tuple[Monomial, int], ...]  # in order, and none with a coefficient of 0

    @staticmethod
    def of(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        totals: Counter[Monomial] = Counter()
        for monomial, coefficient in terms:
            totals[monomial] += coefficient
        return Polynomial(tuple(sorted(term for term in totals.items() if term[1])))

    @staticmethod
    def constant(number: int) -> Polynomial:
        return Polynomial((((), number),) if number else ())

    @staticmethod
    def unknown(number: int) -> Polynomial:
        return Polynomial((((number,), 1),))

    @property
    def weight(self) -> int:
        """A measure of its size: the number of factors that it takes to write down."""
        return sum(len(monomial) + c.bit_length() // 64 for monomial, c in self.terms)

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of(self.terms + other.terms)

    def __sub__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of([*self.terms, *((monomial, -c) for monomial, c in other.terms)])

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of(
            (tuple(sorted(left + right)), a * b)
            for left, a in self.terms
            for right, b in other.terms
        )

    def split(self) -> tuple[int, int, Polynomial]:
        """Splits it as `offset + factor * core`, with `core` in a normal form."""
        offset = dict(self.terms).get((), 0)
        rest = [term for term in self.terms if term[0]]
        factor = gcd(*(c for _, c in rest)) * (1 if rest[0][1] > 0 else -1) if rest else 1
        return offset, factor, Polynomial(tuple((monomial, c // factor) for monomial, c in rest))

    def substituted(self, values: Mapping[int, Polynomial]) -> Polynomial:
        if not any(unknown in values for monomial, _ in self.terms for unknown in monomial):
            return self
        total = Polynomial(())
        for monomial, coefficient in self.terms:
            term = Polynomial.constant(coefficient)
            for unknown in monomial:
                term *= values.get(unknown, Polynomial.unknown(unknown))
            total += term
        return total
