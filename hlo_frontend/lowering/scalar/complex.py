"""Complex numbers, through their parts. No intermediate overflows where the result does not."""

from conversion.emit import Scalar, where
from conversion.emit.complex_numbers import conjugate, magnitude, quotient, scaled_down
from conversion.emit.functions import is_finite
from conversion.emit.scalar import make_complex
from hlo_frontend.dialect import chlo
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import COMPLEX, INEXACT
from hlo_frontend.lowering.scalar.table import scalar_rule

scalar_rule(chlo.Conj, INEXACT)(conjugate)
scalar_rule(hlo.Abs, COMPLEX)(magnitude)


@scalar_rule(chlo.Square, COMPLEX)
def square(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    cancels = is_finite(x) & abs(x).eq(abs(y))  # where x + y may overflow
    return make_complex(where(cancels, 0, (x - y) * (x + y)), x * y * 2)


@scalar_rule(hlo.Sign, COMPLEX)
def sign(z: Scalar) -> Scalar:
    length = magnitude(z)
    return where(length.eq(0), z, scaled_down(z, length))


scalar_rule(hlo.Divide, COMPLEX)(quotient)
