"""CHLO: the ops that JAX uses on top of StableHLO."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conversion.ir import attribute, operand
from conversion.ir.kinds import INT
from hlo_frontend.dialect.base import BITS, FLOAT, HloOp
from hlo_frontend.dialect.elementwise import Unary
from typeconv import DYNAMIC, I32, TensorType, Type

if TYPE_CHECKING:
    from conversion.syntax.format import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class ChloUnary(Unary):
    syntax = "$source$attrs : $type(source) -> $type(results)"


class Erf(ChloUnary, name="chlo.erf"):
    accepts = FLOAT


class TopK(HloOp, name="chlo.top_k"):
    """The `k` largest along the last axis, in the total order, and their indices."""

    source = operand(TensorType)
    k = attribute(INT)
    result_count = 2
    syntax = "($source, k = $k)$attrs : $type(source) -> $results"

    def infer(self) -> list[Type]:
        source = self.source.type
        self.check_elements(self.source, BITS | FLOAT)
        fits = (
            source.rank
            and self.k >= 0
            and (source.shape[-1] == DYNAMIC or self.k <= source.shape[-1])
        )
        self.check(fits, f"cannot select {self.k} elements along the last axis of {source}")
        values = source.with_shape((*source.shape[:-1], self.k))
        return [values, values.with_element(I32)]

    @classmethod
    def parse_results(cls, parser: Parser, draft: Draft) -> None:
        draft.result_types = parser.result_types()

    def print_results(self, printer: Printer) -> str:
        return f"({self.results[0].type}, {self.results[1].type})"
