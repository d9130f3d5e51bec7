"""Structured ops whose names imply their maps and their body."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, ClassVar

from conversion.dialects import arith, complex
from conversion.dialects.linalg import PARALLEL, REDUCTION, Structured, Yield
from conversion.ir import AffineMap, Operation, Region, Value
from conversion.ir.sharing import share
from typeconv import I1, ComplexType, FloatType, IntegerType, Type

if TYPE_CHECKING:
    from conversion.syntax.format import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer

_Variants = tuple[type[Operation], type[Operation], type[Operation], type[Operation]]
_ADD: _Variants = arith.OrI, arith.AddI, arith.AddF, complex.Add
_MULTIPLY: _Variants = arith.AndI, arith.MulI, arith.MulF, complex.Mul


class Named(Structured):
    input_count: ClassVar[int]
    syntax = "$attrs ins($inputs : $type(inputs)) outs($outputs : $type(outputs))$body$results"

    @classmethod
    def compute(cls, body: Region, inputs: Sequence[Value], output: Value) -> Value:
        """Adds to `body` the ops that give the new output element."""
        return _convert(body, inputs[0], output.type)

    @classmethod
    @cache
    def body_for(cls, elements: tuple[Type, ...]) -> Region:
        """Raises ValueError if the op is not defined on these element types."""
        if len(elements) != cls.input_count + 1:
            raise ValueError(f"takes {cls.input_count} inputs and one output")
        body = Region(elements, scalar=True)
        body.insert(Yield([cls.compute(body, body.args[:-1], body.args[-1])]))
        return share(body)

    def verify(self) -> None:
        if self.operand_counts != (self.input_count, 1):
            raise self.error(f"takes {self.input_count} inputs and one output")
        super().verify()

    @classmethod
    def parse_body(cls, parser: Parser, draft: Draft) -> None:
        elements = tuple(value.type.element for value in draft.operands)
        body = parser.checked(parser.position, lambda: cls.body_for(elements), f"'{cls.name}' op")
        draft.regions.append(body)

    def print_body(self, printer: Printer) -> str:
        return ""


def _append(body: Region, kind: type[Operation], operands: Sequence[Value], type: Type) -> Value:
    op = kind(operands, [type])
    body.insert(op)
    return op.result


def _convert(body: Region, value: Value, target: Type) -> Value:
    """Named ops read integers as signed."""
    source = value.type
    if source is target:
        return value
    if not all(isinstance(type, IntegerType | FloatType) for type in (source, target)):
        raise ValueError(f"cannot convert {source} to {target}")
    cast = arith.cast_between(source, target)
    signed = {arith.ExtUI: arith.ExtSI, arith.UIToFP: arith.SIToFP, arith.FPToUI: arith.FPToSI}
    return _append(body, signed.get(cast, cast), [value], target)


def _arithmetic(body: Region, variants: _Variants, lhs: Value, rhs: Value) -> Value:
    type = lhs.type
    kind = 0 if type is I1 else 1 + isinstance(type, FloatType) + 2 * isinstance(type, ComplexType)
    return _append(body, variants[kind], [lhs, rhs], type)


class Pointwise(Named):
    """Runs once for each output element."""

    @property
    def iterators(self) -> tuple[str, ...]:
        return (PARALLEL,) * self.operands[-1].type.rank

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return (AffineMap.identity(self.operands[-1].type.rank),) * len(self.operands)


class Copy(Pointwise, name="linalg.copy"):
    input_count = 1


class Fill(Pointwise, name="linalg.fill"):
    input_count = 1

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        rank = self.operands[-1].type.rank
        return AffineMap(rank, ()), AffineMap.identity(rank)


class Contraction(Named):
    """Adds products to its output. `equation` is in einsum's notation."""

    equation: ClassVar[str]
    input_count = 2

    @classmethod
    @cache
    def loops(cls) -> tuple[tuple[AffineMap, ...], tuple[str, ...]]:
        terms = cls.equation.replace("->", ",").split(",")
        letters = list(dict.fromkeys(terms[2] + terms[0]))
        maps = tuple(AffineMap.projection(len(letters), map(letters.index, t)) for t in terms)
        return maps, tuple(PARALLEL if letter in terms[2] else REDUCTION for letter in letters)

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return self.attributes.get("indexing_maps") or self.loops()[0]

    @property
    def iterators(self) -> tuple[str, ...]:
        return self.loops()[1]

    @classmethod
    def compute(cls, body: Region, inputs: Sequence[Value], output: Value) -> Value:
        lhs, rhs = (_convert(body, value, output.type) for value in inputs)
        return _arithmetic(body, _ADD, output, _arithmetic(body, _MULTIPLY, lhs, rhs))


class Dot(Contraction, name="linalg.dot"):
    equation = "k,k->"


class Matvec(Contraction, name="linalg.matvec"):
    equation = "mk,k->m"


class Vecmat(Contraction, name="linalg.vecmat"):
    equation = "k,kn->n"


class Matmul(Contraction, name="linalg.matmul"):
    equation = "mk,kn->mn"


class BatchMatmul(Contraction, name="linalg.batch_matmul"):
    equation = "bmk,bkn->bmn"


CONTRACTIONS = (Dot, Matvec, Vecmat, Matmul, BatchMatmul)
