"""Norms of vectors and matrices, computed without overflow or underflow."""

from collections.abc import Callable

from conversion.algorithms.factorizations.products import add_in_any_order
from conversion.algorithms.factorizations.views import View, each, update
from conversion.emit import Dim, Scalar, maximum, where
from conversion.emit.complex_numbers import scaled_down, squared_magnitude
from conversion.emit.functions import bits_of, sqrt
from conversion.emit.procedures import Procedure
from typeconv import ComplexType, Type


def real_type(view: View) -> Type:
    return view.element.part if isinstance(view.element, ComplexType) else view.element


def epsilon(x: Scalar) -> float:
    return x.float_type.format.epsilon


def largest_part(p: Procedure, view: View) -> Scalar:
    """The largest absolute value of any real or imaginary part, or NaN if there is a NaN."""
    largest = p.variable(0, real_type(view))
    each(p, view.shape, lambda *at: largest.set(maximum(largest.get(), part_size(view[at]))))
    return largest.get()


def part_size(x: Scalar) -> Scalar:
    """The larger of |real| and |imag|, which is within a factor of 1.5 of the magnitude."""
    return maximum(abs(x.real), abs(x.imag)) if isinstance(x.type, ComplexType) else abs(x)


def power_of_two_below(size: Scalar) -> Scalar:
    """Rounds `size` down to a normal power of two, by which division is exact.

    Gives infinity if `size` is not finite.
    """
    form = size.float_type.format
    exponent = bits_of(size) & ((1 << form.exponent_bits) - 1 << form.mantissa_bits)
    return maximum(exponent.bitcast(size.type), form.smallest_normal)


def scaled_length(p: Procedure, vector: View, scale: Scalar) -> Scalar:
    total = p.variable(0, scale.type)
    with p.loop(0, vector.length) as i:
        add_in_any_order(total, squared_magnitude(scaled_down(vector[i], scale)))
    return sqrt(total.get())


def length(p: Procedure, vector: View) -> Scalar:
    scale = power_of_two_below(largest_part(p, vector))
    return scaled_length(p, vector, scale) * scale


def normalize(p: Procedure, matrix: View) -> Scalar:
    """Brings the largest element to about 1, and gives the factor that it was divided by."""
    scale = power_of_two_below(largest_part(p, matrix))
    update(p, matrix, lambda x: scaled_down(x, scale))
    return scale


def is_negligible(x: Scalar, first: Scalar, second: Scalar) -> Scalar:
    """Whether an element of a normalized matrix is negligible beside its two neighbours.

    NaN counts as negligible.
    """
    eps = epsilon(x)
    return ~(part_size(x) > maximum((part_size(first) + part_size(second)) * (eps / 2), eps * eps))


def first_greatest(p: Procedure, start: Dim, stop: Dim, key: Callable[[Dim], Scalar]) -> Scalar:
    best, greatest = p.variable(start), p.variable(key(start))
    with p.loop(start + 1, stop) as i:
        wins = (candidate := key(i)) > greatest.get()
        best.set(where(wins, i, best.get()))
        greatest.set(where(wins, candidate, greatest.get()))
    return best.get()
