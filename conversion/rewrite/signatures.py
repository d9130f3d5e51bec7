"""Conversion rules that change the types of functions, calls and returns, and nothing else."""

from collections.abc import Sequence

from conversion.dialects.func import Call, Func, Return
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import RuleSet
from typeconv import TypeConverter

signature_rules = RuleSet()


def has_legal_types(op: Operation, types: TypeConverter) -> bool:
    """Whether the converter leaves alone every type that an op takes, gives or declares."""
    if isinstance(op, Func):
        return types.convert_function(op.type) is op.type
    arguments = (type for region in op.regions for type in region.arg_types)
    return types.is_legal([*op.operand_types, *op.result_types, *arguments])


@signature_rules.rule(Func)
def convert_function(op: Func, new: Func, b: Rewriter) -> None:
    """Where one type becomes several, each keeps the attributes of the original."""
    for key, types in (("arg_attrs", op.type.inputs), ("res_attrs", op.type.results)):
        if key in op.attributes:
            pairs = zip(op.attributes[key], types, strict=True)
            op.set_attribute(key, tuple(x for x, type in pairs for _ in b.types.convert(type)))
    op.set_attribute("function_type", b.types.convert_function(op.type))
    b.convert_signature(op.body)


@signature_rules.rule(Call, Return)
def retype(op: Operation, new: Operation, b: Rewriter) -> Sequence[Value]:
    """Rebuilds any op with converted operands, results and region arguments."""
    types = b.types.convert_signature(op.result_types).converted
    rebuilt = b.create(type(op), new.operands, types, op.attributes, op.take_regions())
    for region in rebuilt.regions:
        b.convert_signature(region)
    return rebuilt.results
