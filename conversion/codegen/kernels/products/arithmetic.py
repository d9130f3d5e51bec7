"""How the elements of a product become the words that its vector instructions multiply."""

from collections.abc import Sequence

from conversion.codegen.kernels.products.form import Product
from conversion.codegen.kernels.rules import KernelBuilder
from conversion.codegen.kernels.tasks import ceil_div
from conversion.dialects import arith, vector
from conversion.emit import Dim, Scalar
from conversion.emit.scalar import make_complex
from conversion.transforms.approximations import multiply_add
from typeconv import I32, ComplexType, FloatType, IntegerType, Type, VectorType


class Arithmetic:
    """The plain case: each element is one word."""

    parts = 1
    """How many words one element has, and so how many steps it takes."""

    together = 1
    """How many elements along the depth share one word."""

    def __init__(self, word: Type) -> None:
        self.word = word

    def steps_for(self, depth: Dim) -> Dim:
        return depth * self.parts if self.together == 1 else ceil_div(depth, self.together)

    def line_words(self, elements: Sequence[Scalar]) -> Sequence[Scalar]:
        """The words of the row factor: one for each step."""
        return elements

    def panel_words(self, elements: Sequence[Scalar]) -> Sequence[Sequence[Scalar]]:
        """The words of the column factor: for each step, those of one column."""
        return [self.line_words(elements)]

    def add_product(self, total: Scalar, x: Scalar, y: Scalar) -> Scalar:
        return multiply_add(x, y, total) if isinstance(self.word, FloatType) else total + x * y

    def element(self, words: Sequence[Scalar]) -> Scalar:
        return words[0]


class Complex(Arithmetic):
    """Computes a complex product as a real one, of twice the columns and twice the depth."""

    parts = 2

    def line_words(self, elements: Sequence[Scalar]) -> Sequence[Scalar]:
        return elements[0].real, elements[0].imag

    def panel_words(self, elements: Sequence[Scalar]) -> Sequence[Sequence[Scalar]]:
        real, imag = self.line_words(elements)
        return (real, imag), (-imag, real)

    def element(self, words: Sequence[Scalar]) -> Scalar:
        return make_complex(*words)


class Pairs(Arithmetic):
    """Packs two 16-bit integers in a word, so that LLVM selects x86's `pmaddwd` or `vpdpwssd`."""

    together = 2

    def line_words(self, elements: Sequence[Scalar]) -> Sequence[Scalar]:
        return [elements[0] & 0xFFFF | elements[1] << 16]

    def add_product(self, total: Scalar, x: Scalar, y: Scalar) -> Scalar:
        lanes = total.type.size
        halves, wide = (VectorType((2 * lanes,), IntegerType(width)) for width in (16, 32))
        x, y = (z.apply(vector.Bitcast, type=halves).apply(arith.ExtSI, type=wide) for z in (x, y))
        products = x * y
        masks = ({"mask": tuple(range(first, 2 * lanes, 2))} for first in (0, 1))
        even, odd = (
            products.apply(vector.Shuffle, products, type=total.type, attributes=mask)
            for mask in masks
        )
        return total + (even + odd)


def arithmetic_for(b: KernelBuilder, product: Product) -> Arithmetic:
    element = product.element
    if isinstance(element, ComplexType):
        return Complex(element.part)
    if element is I32 and b.machine.is_x86:
        is_narrow = max(product.line.signed_bits, product.panel.signed_bits) <= 16
        return Pairs(I32) if is_narrow else Arithmetic(I32)
    return Arithmetic(element)
