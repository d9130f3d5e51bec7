"""Ops whose meaning is defined elsewhere: by a function, or by a name."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from conversion.dialects.func import CallLike
from conversion.ir import DictAttr, attribute, operands, regions
from conversion.ir.attribute_kinds import (
    BOOL,
    DICTIONARY,
    INT32,
    STRING,
    SYMBOL,
    SYMBOL_NAME,
    ListOf,
)
from hlo_frontend.dialect.base import HloOp
from hlo_frontend.dialect.call_attributes import check_call_attributes
from hlo_frontend.dialect.distributed import holds_token

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer

ROUTINE = "hlo_frontend.routine"
"""The attribute that names the routine to which a callback's Python function is bound."""

_CALLBACK = re.compile(r"xla_\w*python_[a-z]+_callback")


class Composite(CallLike, name="stablehlo.composite"):
    """A named op, with the function that it stands for."""

    composite_name = attribute(STRING, "name")
    callee = attribute(SYMBOL, "decomposition")
    options = attribute(DICTIONARY, "composite_attributes", default=DictAttr())
    version = attribute(INT32, default=0)
    ends_with = HloOp.ends_with
    bodies = regions()  # those of the op that it stands for
    syntax = "$composite_name{ $arguments}$bodies$attrs : $signature"

    @classmethod
    def parse_bodies(cls, parser: Parser, draft: Draft) -> None:
        if parser.at("("):
            draft.regions += parser.bracketed("(", lambda: parser.region(cls), ")")

    def print_bodies(self, printer: Printer) -> str:
        return f" ({', '.join(map(printer.region, self.bodies))})" if self.bodies else ""

    def verify(self) -> None:
        if not re.fullmatch(r"[a-zA-Z]\w*(\.[\w$]+)+", self.composite_name, re.ASCII):
            raise self.error(f"needs a name such as 'acme.gelu', not '{self.composite_name}'", "C1")


class CustomCall(HloOp, name="stablehlo.custom_call"):
    """A call of a kernel by name. Normalization turns its `called_computations` into regions."""

    arguments = operands()
    target = attribute(SYMBOL_NAME, "call_target_name")
    has_side_effect = attribute(BOOL, default=False)
    callees = attribute(ListOf(SYMBOL), "called_computations", default=())
    computations = regions()
    result_count = None
    gives_tensors = False
    takes_per_axis = True
    syntax = "$target($arguments)$attrs : $signature$computations"

    def verify(self) -> None:
        super().verify()
        check_call_attributes(self)

    @property
    def is_callback(self) -> bool:
        """Whether it calls back into the Python process that made the module."""
        return _CALLBACK.fullmatch(self.target) is not None

    @property
    def has_effects(self) -> bool:
        """Whether it has side effects.

        A call that takes or gives a token has, even if unmarked. So does any callback that will
        run, since even a pure one may raise.
        """
        types = *self.operand_types, *self.result_types
        is_stated = self.has_side_effect or ROUTINE in self.attributes
        return is_stated or not self.results or any(map(holds_token, types))

    @classmethod
    def parse_computations(cls, parser: Parser, draft: Draft) -> None:
        while parser.accept("calling"):
            draft.regions.append(parser.region(cls))

    def print_computations(self, printer: Printer) -> str:
        return "".join(f" calling {printer.region(body)}" for body in self.computations)
