"""From linalg ops on memrefs to calls of functions that a library is to provide."""

from collections.abc import Sequence

from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func
from conversion.dialects.linalg import LoopNest
from conversion.dialects.linalg_named import Named
from conversion.emit import Builder
from conversion.ir import UNIT, Region, Value
from conversion.ir.module import module_of
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import Refusal, RuleSet, require
from typeconv import DYNAMIC, FunctionType, MemRefType, Type

library_rules = RuleSet()


def library_name(op: LoopNest) -> str:
    """The name of the function to call for an op.

    A generic states it. That of a named op spells its types, as in MLIR.
    """
    if name := op.attributes.get("library_call"):
        return str(name)
    if not isinstance(op, Named):
        raise Refusal("it has no library_call attribute")
    stated = op.attributes.keys() & {"permutation", "dimensions"}
    is_plain = not stated and op.cast == "cast_signed" and op.maps == _bare(op).maps
    require(is_plain, "the name of a library function cannot spell its attributes")
    return "_".join([op.name.replace(".", "_"), *map(_mangled, op.operand_types)])


def _bare(op: Named) -> Named:
    return type(op)([Value(type) for type in op.operand_types])


def _mangled(type: Type) -> str:
    if not isinstance(type, MemRefType):
        return str(type)
    sizes = "".join(f"{'s' if size == DYNAMIC else size}x" for size in type.shape)
    return f"view{sizes}{type.element}"


def _with_any_layout(type: Type) -> Type:
    if not isinstance(type, MemRefType):
        return type
    return MemRefType(type.shape, type.element, (DYNAMIC,) * type.rank, DYNAMIC, type.space)


@library_rules.rule(LoopNest)
def to_library_call(op: LoopNest, b: Builder) -> Sequence[Value]:
    require(not op.results, "it works on tensors")
    name, types = library_name(op), tuple(map(_with_any_layout, op.operand_types))
    module = module_of(op)
    signature, function = FunctionType(types, ()), module.symbols().get(name)
    if function is None:
        attributes = {"sym_name": name, "sym_visibility": "private", "function_type": signature}
        interface = {"llvm.emit_c_interface": UNIT}
        module.body.insert(Func((), (), attributes | interface, [Region()], op.location))
    elif not isinstance(function, Func) or function.type is not signature:
        raise op.error(f"needs @{name} to be a function of the type {signature}")
    b.create(Call, map(b.cast, op.operands, types), (), {"callee": name})
    return ()


@register_pass("convert-linalg-to-std")
def convert_to_library_calls(module: Module) -> None:
    """Replaces named ops on memrefs, and generics that have a `library_call`, by calls."""
    apply_greedily(module, library_rules, fold=False)
