"""From one element type to another."""

from conversion.emit import Scalar
from conversion.emit.functions import saturate, widened
from conversion.emit.scalar import make_complex
from conversion.rewrite.rules import require
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import ANY_ELEMENT, FLOAT, INEXACT, kind_of
from hlo_frontend.lowering.scalar.table import scalar_rule
from typeconv import F32, I1, FloatType, IntegerType, QuantizedType, Type

scalar_rule(hlo.Copy, ANY_ELEMENT)(lambda x: x)
scalar_rule(hlo.Real, INEXACT)(lambda x: x.real)
scalar_rule(hlo.Imag, INEXACT)(lambda x: x.imag)
scalar_rule(hlo.Complex, FLOAT)(make_complex)


def convert(x: Scalar, type: Type) -> Scalar:
    """HLO's conversion, which is defined on every value."""
    if type is I1 and x.type is not I1:
        return widened(x.real).ne(0)
    if isinstance(type, IntegerType) and kind_of(x.type) in INEXACT:
        return saturate(x.real, type)
    if isinstance(x.type, IntegerType) and isinstance(type, FloatType) and type.width < 32:
        x = x.to(F32)
    return x.to(type)


@scalar_rule(hlo.Convert, ANY_ELEMENT, with_op=True)
def convert_element(op: hlo.Convert, x: Scalar) -> Scalar:
    type = op.result.type.element
    return convert(x, type.expressed if isinstance(type, QuantizedType) else type)


@scalar_rule(hlo.BitcastConvert, ANY_ELEMENT, with_op=True)
def bitcast(op: hlo.BitcastConvert, x: Scalar) -> Scalar:
    require(op.keeps_width, "it changes the width of the elements")
    type = op.result.type.element
    return x.bitcast(type.storage if isinstance(type, QuantizedType) else type)
