"""Bitcasts between element types of different widths."""

from conversion.emit import Builder, Scalar, where
from conversion.emit.scalar import make_complex
from conversion.ir import AffineMap, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import require
from hlo_frontend.dialect.elementwise import BitcastConvert
from hlo_frontend.lowering.base import lowerings, stored
from typeconv import ComplexType, Type, unsigned


@lowerings.rule(BitcastConvert, benefit=2)
def regroup_bits(op: BitcastConvert, new: BitcastConvert, b: Rewriter) -> Value:
    require(not op.keeps_width, "it keeps the width")
    element = stored(op.result.type.element)
    regroup = _joined if element.width > new.source.type.width else _split
    return regroup(b, new.source, element)


def _bits(x: Scalar) -> Scalar:
    if isinstance(x.type, ComplexType):
        return _join([x.real, x.imag], unsigned(x.type.width))
    return x.bitcast(unsigned(x.type.width))


def _join(pieces: list[Scalar], element: Type) -> Scalar:
    if isinstance(element, ComplexType):  # of two narrower complex numbers, one for each part
        return make_complex(*(_bits(piece).bitcast(element.part) for piece in pieces))
    whole = pieces[0].builder.constant(0, unsigned(element.width))
    for i, piece in enumerate(pieces):
        whole |= _bits(piece).to(whole.type) << i * piece.type.width
    return whole.bitcast(element)


def _piece(x: Scalar, position: Scalar, element: Type) -> Scalar:
    if isinstance(element, ComplexType):
        part = where(position.eq(0), x.real, x.imag)
        return make_complex(*(_piece(part, position.like(i), element.part) for i in range(2)))
    bits = _bits(x)
    return (
        (bits >> (position * element.width).to(bits.type))
        .to(unsigned(element.width))
        .bitcast(element)
    )


def _joined(b: Builder, source: Value, element: Type) -> Value:
    last, count = source.type.rank - 1, element.width // source.type.width
    pieces = [b.drop_unit_axes(b.slice_along(source, last, i, 1), [last]) for i in range(count)]
    return b.map(pieces, element, lambda *xs: _join(list(xs), element))


def _split(b: Builder, source: Value, element: Type) -> Value:
    rank = source.type.rank
    return b.map(
        [source],
        element,
        lambda x: _piece(x, b.loop_index(rank), element),
        shape=[*b.shape(source), source.type.width // element.width],
        maps=[AffineMap.projection(rank + 1, range(rank))],
    )
