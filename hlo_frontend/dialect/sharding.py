"""Shardy's ops. All but a manual computation say where data lives, which changes no value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from conversion.ir import (
    Attribute,
    OpaqueAttr,
    Operation,
    Value,
    attribute,
    operand,
    operands,
    region,
)
from conversion.ir.attribute_kinds import (
    INT,
    STRING,
    SYMBOL_NAME,
    AttributeReader,
    AttributeWriter,
    Kind,
    NumberedKeyword,
)
from hlo_frontend.dialect import base
from hlo_frontend.dialect.base import HloOp
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.dialect.sizes import Sizes
from typeconv import I32, Type

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


GSPMD_CALLS = "SPMDFullToShardShape", "SPMDShardToFullShape"
TO_SHARES = GSPMD_CALLS[0], "xla.sdy.GlobalToLocalShape"
TO_WHOLE = GSPMD_CALLS[1], "xla.sdy.LocalToGlobalShape"
"""The custom calls that stand for the start and for the end of a manual computation."""


class _Bracketed(Kind[str]):
    """An attribute that is kept as unparsed text. `template` is the body of its generic form."""

    def __init__(self, name: str, brackets: str, template: str = "%s") -> None:
        self.name, self.brackets, self.template = name, brackets, template
        self.description = f"{name}<...>"

    def decode(self, attribute: Attribute) -> str:
        if not isinstance(attribute, OpaqueAttr) or attribute.body is None:
            raise self.mismatch()
        before, after = self.template.split("%s")
        return attribute.body.removeprefix(before).removesuffix(after)

    def encode(self, value: str) -> Attribute:
        return OpaqueAttr(self.name, self.template % value)

    def parse(self, parser: AttributeReader) -> str:
        return parser.balanced(self.brackets[0])

    def print(self, value: str, printer: AttributeWriter) -> str:
        return value.join(self.brackets)


_SHARDING = _Bracketed("#sdy.sharding", "<>")
_SHARDINGS = _Bracketed("#sdy.sharding_per_value", "[]", "[%s]")


class Mesh(Operation, name="sdy.mesh"):
    symbol = attribute(SYMBOL_NAME, "sym_name")
    mesh = attribute(_Bracketed("#sdy.mesh", "<>"))
    result_count = 0
    syntax = "$symbol = $mesh$attrs"


class ShardedConstant(Constant, name="sdy.constant"): ...


class Annotation(HloOp):
    """Gives its operand, if it has a result at all."""

    source = operand()
    gives_tensors = False

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [operands[0].type] if cls.result_count else []

    def infer(self, sizes: Sizes) -> list[Type]:
        return self.implied_types(self.operands, self.attributes)


class Placement(Annotation):
    sharding = attribute(_SHARDING)
    syntax = "$source $sharding$attrs : $type(source)"


class ShardingConstraint(Placement, name="sdy.sharding_constraint"): ...


class Reshard(Placement, name="sdy.reshard"): ...


class DataFlowEdge(Annotation, name="sdy.data_flow_edge"):
    sharding = attribute(_SHARDING, default=None)
    syntax = "$source{ sharding=$sharding}$attrs : $type(source)"


class PropagationBarrier(Annotation, name="sdy.propagation_barrier"):
    allowed_direction = attribute(NumberedKeyword("NONE FORWARD BACKWARD BOTH", I32))
    syntax = "$source allowed_direction=$allowed_direction$attrs : $type(source)"


class ShardingGroup(Annotation, name="sdy.sharding_group"):
    group_id = attribute(INT)
    result_count = 0
    syntax = "$source group_id=$group_id$attrs : $type(source)"


class FuncDataFlowEdge(Annotation, name="sdy.func_data_flow_edge"):
    syntax = "$source$attrs : $type(source)"


class ExplicitCollective(Annotation):
    """Reshards a tensor.

    Its operand and its result are both the whole tensor. An unreduced tensor stands for the total
    of its terms, so a reduction changes nothing either.
    """

    out_sharding = attribute(_SHARDING)
    syntax = "$axes $source out_sharding=$out_sharding$attrs : $type(source)"


_AXES = _Bracketed("#sdy", "{}", "axis_ref_list{%s}")
_AXES_BY_DIMENSION = _Bracketed("#sdy", "[]", "list_of_axis_ref_lists[%s]")


class AllGather(ExplicitCollective, name="sdy.all_gather"):
    axes = attribute(_AXES_BY_DIMENSION, "gathering_axes")


class AllSlice(ExplicitCollective, name="sdy.all_slice"):
    axes = attribute(_AXES_BY_DIMENSION, "slicing_axes")


class AllToAll(ExplicitCollective, name="sdy.all_to_all"):
    axes = attribute(_Bracketed("#sdy", "[]", "all_to_all_param_list[%s]"), "params")


class CollectivePermute(ExplicitCollective, name="sdy.collective_permute"):
    syntax = "$source out_sharding=$out_sharding$attrs : $type(source)"


class ReplicatedToUnreduced(ExplicitCollective, name="sdy.replicated_to_unreduced"):
    axes = attribute(_AXES)


class ShardedToUnreduced(ExplicitCollective, name="sdy.sharded_to_unreduced"):
    axes = attribute(_AXES_BY_DIMENSION)


class ExplicitReduction(ExplicitCollective):
    reduction = attribute(NumberedKeyword("sum max min", I32), "reduction_op", default="sum")
    syntax = "$reduction$axes $source out_sharding=$out_sharding$attrs : $type(source)"

    @classmethod
    def parse_reduction(cls, parser: Parser, draft: Draft) -> None:
        if not parser.at(("{", "[")):
            kind = cls.schema.attributes["reduction"].kind
            draft.attributes["reduction_op"] = parser.attribute_of(kind, "reduction_op")

    def print_reduction(self, printer: Printer) -> str:
        return "" if self.reduction == "sum" else f"{self.reduction} "


class AllReduce(ExplicitReduction, name="sdy.all_reduce"):
    axes = attribute(_AXES, "reduction_axes")


class ReduceScatter(ExplicitReduction, name="sdy.reduce_scatter"):
    axes = attribute(_AXES_BY_DIMENSION, "reduce_scatter_axes")


class Domain(Annotation, name="mhlo.domain"): ...


class Return(base.Return, name="sdy.return"): ...


class AnyComputation(HloOp):
    inputs = operands()
    in_shardings = attribute(_SHARDINGS, default=None)
    out_shardings = attribute(_SHARDINGS, default=None)
    body = region()
    result_count = None
    gives_tensors = False
    ends_with = (Return,)

    @classmethod
    def parse_body(cls, parser: Parser, draft: Draft) -> None:
        draft.regions.append(parser.region(cls, parser.bracketed("(", parser.argument, ")")))

    def print_body(self, printer: Printer) -> str:
        pairs = zip(printer.name_arguments(self.body), self.body.arg_types, strict=True)
        arguments = ", ".join(f"{name}: {type}" for name, type in pairs)
        return f"({arguments}) {printer.region(self.body, label=False)}"


class Computation(AnyComputation):
    """An op that can be replaced by its body."""


_PLACED = "($inputs){ in_shardings=$in_shardings}{ out_shardings=$out_shardings}"


class NamedComputation(Computation, name="sdy.named_computation"):
    label = attribute(STRING, "name")
    syntax = f"<$label>{_PLACED} $body$attrs : $signature"


class ManualComputation(AnyComputation, name="sdy.manual_computation"):
    """`shard_map`: the body sees one device's share of each operand."""

    manual_axes = attribute(_Bracketed("#sdy", "{}", "manual_axes{%s}"))
    syntax = f"{_PLACED} manual_axes=$manual_axes $body$attrs : $signature"
