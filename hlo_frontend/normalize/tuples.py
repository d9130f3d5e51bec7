"""Replaces each tuple by its members, each future by its value, and each token by nothing."""

from collections.abc import Sequence

from conversion.dialects import scf
from conversion.dialects.builtin import Module
from conversion.emit import Builder
from conversion.ir import Value
from conversion.rewrite.conversion import Conversion, Rewriter, Target
from conversion.rewrite.rules import RuleSet
from conversion.rewrite.signatures import has_legal_types, retype, signature_rules
from hlo_frontend.dialect.base import HloOp, Return, compatible
from hlo_frontend.dialect.call_attributes import flattened_attributes
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.control import GetTupleElement, Tuple
from hlo_frontend.dialect.distributed import TOKENS, AsyncDone, AsyncStart, TokenSource, awaited
from hlo_frontend.dialect.elementwise import Convert
from typeconv import Type, TypeConverter
from typeconv.rules import flatten_tuples


def drop_tokens(type: Type, converter: TypeConverter) -> Sequence[Type] | None:
    """Converts a token to nothing. Effects keep the order of the text, which tokens allow."""
    return () if type in TOKENS else None


flat_types = TypeConverter(flatten_tuples, drop_tokens, lambda type, _: awaited(type))
tuple_rules = RuleSet() + signature_rules
tuple_rules.rule(HloOp, Return, *scf.CARRIERS)(retype)


@tuple_rules.rule(Tuple, TokenSource, AsyncDone)
def hand_on(op: HloOp, new: HloOp, b: Rewriter) -> Sequence[Value]:
    return new.operands


@tuple_rules.rule(CustomCall)
def flatten_call(op: CustomCall, new: CustomCall, b: Rewriter) -> Sequence[Value]:
    """Flattens a custom call, and marks it as having effects, since its tokens go."""
    effect = {"has_side_effect": True} if op.has_effects else {}
    new.attributes = flattened_attributes(op) | effect
    return retype(op, new, b)


@tuple_rules.rule(GetTupleElement)
def get_member(op: GetTupleElement, new: GetTupleElement, b: Rewriter) -> Sequence[Value]:
    return b.types.convert_signature(op.members).regroup(new.operands)[op.index]


@tuple_rules.rule(AsyncStart)
def run_at_once(op: AsyncStart, new: AsyncStart, b: Rewriter) -> Sequence[Value]:
    return b.convert_inline(op.body, new.inputs)


def _as_declared(b: Builder, value: Value, type: Type) -> Value | None:
    """Converts a member to its declared type, which may have more or fewer static sizes."""
    return b.emit(Convert, [value], type) if compatible(value.type, type) else None


def flatten_tuples_in(module: Module) -> None:
    kinds = HloOp, Return, "func", *scf.CARRIERS
    target = Target().legal(*kinds, when=lambda op: has_legal_types(op, flat_types))
    Conversion(target, tuple_rules, flat_types, _as_declared).apply(module)
