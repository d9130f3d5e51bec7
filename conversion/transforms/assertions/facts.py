"""What is known about integers at one place in a program: their bounds, and which are equal."""

from __future__ import annotations

from collections import ChainMap
from typing import NamedTuple

from conversion.transforms.assertions.polynomials import Polynomial

FAR = 1 << 4096
"""Stands for an infinite bound. No polynomial that is worth keeping comes near it."""


class Bounds(NamedTuple):
    low: int = -FAR
    high: int = FAR

    def plus(self, other: Bounds) -> Bounds:
        return Bounds(self.low + other.low, self.high + other.high)

    def times(self, other: Bounds) -> Bounds:
        corners = [a * b for a in self for b in other]
        return Bounds(min(corners), max(corners))

    def within(self, other: Bounds) -> Bounds:
        return Bounds(max(self.low, other.low), min(self.high, other.high))


class Facts:
    def __init__(self, outer: Facts | None = None) -> None:
        """Starts from the facts of `outer`, which does not see what is learned here."""
        self._bounds: ChainMap[Polynomial, Bounds] = (
            outer._bounds.new_child() if outer else ChainMap()
        )
        self._values: ChainMap[int, Polynomial] = outer._values.new_child() if outer else ChainMap()

    def simplest(self, x: Polynomial) -> Polynomial:
        while (simpler := x.substituted(self._values)) is not x:
            x = simpler
        return x

    def bounds(self, x: Polynomial) -> Bounds:
        offset, factor, core = self.simplest(x).split()
        total = Bounds(0, 0)
        for monomial, coefficient in core.terms:
            term = Bounds(coefficient, coefficient)
            for unknown in monomial:
                term = term.times(self._stated(Polynomial.unknown(unknown)))
            total = total.plus(term.within(self._scaled(monomial, coefficient)))
        total = total.within(self._stated(core))
        return total.times(Bounds(factor, factor)).plus(Bounds(offset, offset))

    def learn(self, x: Polynomial, bounds: Bounds) -> None:
        offset, factor, core = self.simplest(x).split()
        low, high = sorted((edge - offset) * (1 if factor > 0 else -1) for edge in bounds)
        known = Bounds(-(-low // abs(factor)), high // abs(factor)).within(self._stated(core))
        if core.terms:
            self._bounds[core] = known
            if known.low == known.high:
                self._solve(core - Polynomial.constant(known.low))

    def _solve(self, zero: Polynomial) -> None:
        """Solves `zero == 0` for its newest unknown, if that occurs only alone, times 1 or -1."""
        latest = max(unknown for monomial, _ in zero.terms for unknown in monomial)
        terms = [term for term in zero.terms if latest in term[0]]
        if terms in ([((latest,), 1)], [((latest,), -1)]):
            unknown = Polynomial.unknown(latest)
            value = unknown - zero * Polynomial.constant(terms[0][1])
            if value.weight <= 1:  # a larger one could double each polynomial, again and again
                known = self._stated(unknown)
                self._values[latest] = value
                self.learn(value, known)

    def _stated(self, core: Polynomial) -> Bounds:
        return self._bounds.get(core, Bounds())

    def _scaled(self, monomial: tuple[int, ...], coefficient: int) -> Bounds:
        return self._stated(Polynomial(((monomial, 1),))).times(Bounds(coefficient, coefficient))
