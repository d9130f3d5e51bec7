"""Conversion rules that change the types of functions, calls and returns, and nothing else."""

from collections.abc import Mapping, Sequence

from conversion.dialects.func import Call, Func, Return
from conversion.ir import Attribute, DictAttr, Operation, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import RuleSet
from typeconv import FunctionType, TensorType, Type, TypeConverter

signature_rules = RuleSet()

ORIGINAL_TYPE = "typeconv.original_type"
"""An attribute of an argument or a result: the type that callers see, such as an unsigned one."""

DONATED = "conversion.donated"
"""An attribute of an argument whose caller may be willing to have it overwritten."""

WRITABLE = "bufferization.writable"


def original_signature(function: Func) -> FunctionType:
    def originals(types: Sequence[Type], attributes: Sequence[DictAttr]) -> tuple[Type, ...]:
        noted = [entry.as_dict().get(ORIGINAL_TYPE) for entry in attributes] or types
        return tuple(x if isinstance(x, Type) else y for x, y in zip(noted, types, strict=True))

    return FunctionType(
        originals(function.type.inputs, function.argument_attributes),
        originals(function.type.results, function.result_attributes),
    )


def annotate(function: Func, key: str, entries: Sequence[Mapping[str, Attribute]]) -> None:
    """Adds attributes to each argument (`arg_attrs`) or to each result (`res_attrs`)."""
    if any(entries):
        pairs = zip(
            function.attributes.get(key) or [DictAttr()] * len(entries), entries, strict=True
        )
        function.set_attribute(
            key, tuple(DictAttr.of({**old.as_dict(), **new}) for old, new in pairs)
        )


def mark_writable(function: Func, *, donate: bool) -> None:
    """Tells bufferization which tensors it may overwrite: with `donate`, the donated ones."""
    entries = function.argument_attributes or [DictAttr()] * len(function.type.inputs)
    marks = [
        {WRITABLE: donate and DONATED in entry.as_dict()} if isinstance(type, TensorType) else {}
        for type, entry in zip(function.type.inputs, entries, strict=True)
    ]
    annotate(function, "arg_attrs", marks)


def writable_arguments(function: Func) -> set[int]:
    entries = enumerate(function.argument_attributes)
    return {position for position, entry in entries if (WRITABLE, True) in entry.entries}


def has_legal_types(op: Operation, types: TypeConverter) -> bool:
    """Whether the converter leaves alone every type that an op takes, gives or declares."""
    if isinstance(op, Func):
        return types.convert_function(op.type) is op.type
    arguments = (type for region in op.regions for type in region.arg_types)
    return types.is_legal([*op.operand_types, *op.result_types, *arguments])


@signature_rules.rule(Func)
def convert_function(op: Func, new: Func, b: Rewriter) -> None:
    """Converts a function's signature.

    Where one type becomes several, each keeps the attributes of the original.
    """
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
    rebuilt = b.create(type(op), new.operands, types, new.attributes, op.take_regions())
    for region in rebuilt.regions:
        b.convert_signature(region)
    return rebuilt.results
