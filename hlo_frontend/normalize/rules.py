"""Rewrites from HLO to HLO, which leave fewer kinds of op to lower."""

from collections.abc import Sequence

from conversion.dialects import func
from conversion.dialects.func import Func
from conversion.emit import Builder
from conversion.ir import Operation, Region, Value, VerificationError
from conversion.ir.core import OP_CLASSES
from conversion.ir.module import module_of
from conversion.ir.verifier import verify
from conversion.rewrite.rules import Refusal, RuleSet, require
from hlo_frontend.dialect import chlo, legacy, shapes
from hlo_frontend.dialect.base import Return, all_compatible
from hlo_frontend.dialect.calls import Composite, CustomCall
from hlo_frontend.dialect.contraction import DotGeneral
from hlo_frontend.dialect.distributed import AddDependency
from hlo_frontend.dialect.elementwise import BitcastConvert, Copy
from hlo_frontend.dialect.movement import DynamicBroadcastInDim, Reshape
from hlo_frontend.dialect.sharding import Annotation, Computation
from hlo_frontend.lowering.custom_calls import CUSTOM_CALLS
from hlo_frontend.simplify.values import transposed
from typeconv import TensorType

normal_rules = RuleSet()
symbolic_rules = RuleSet()
"""Rules that hold only in the modules that JAX exports for symbolic shapes."""


@normal_rules.rule(Composite)
def composite_to_known_op(op: Composite, b: Builder) -> Sequence[Value]:
    """Replaces a composite by the CHLO op that it names.

    Exports wrap those ops in composites, whose decompositions can be slow: top-k's is a sort.
    """
    name = op.composite_name
    require(name.startswith("chlo.") and name in OP_CLASSES, "it does not name a CHLO op")
    kind, options = OP_CLASSES[name], op.options.as_dict()
    fields = kind.schema.by_key
    require(options.keys() <= fields.keys(), "it has attributes that the op does not")
    try:
        attributes = {key: fields[key].kind.decode(option) for key, option in options.items()}
        known = b.create(kind, op.operands, op.result_types, attributes)
        verify(known)
    except (ValueError, VerificationError):
        raise Refusal(f"it is not a valid '{name}'") from None
    return known.results


@normal_rules.rule(Composite)
def composite_to_custom_call(op: Composite, b: Builder) -> Sequence[Value]:
    require(op.composite_name in CUSTOM_CALLS, "no lowering is registered for its name")
    attributes = {"call_target_name": op.composite_name, "backend_config": op.options}
    if _reaches_effect(op):
        attributes["has_side_effect"] = True
    return b.create(CustomCall, op.operands, op.result_types, attributes).results


def _reaches_effect(call: func.CallLike) -> bool:
    """Whether a custom call with an effect is in the function, or in any that it calls."""
    names = [call.callee]
    symbols = module_of(call).symbols()
    for name in names:
        for op in symbols[name].skim():
            if isinstance(op, CustomCall) and op.has_effects and op.target != "shape_assertion":
                return True
            if isinstance(op, func.CallLike) and op.callee not in names:
                names.append(op.callee)
    return False


@normal_rules.rule(CustomCall)
def attach_computations(op: CustomCall, b: Builder) -> Sequence[Value]:
    """Copies the functions that a custom call names into its regions, as inlining erases them."""
    require(op.callees, "it calls no function")
    symbols = module_of(op).symbols()
    bodies = [_as_region(symbols.get(name)) for name in op.callees]
    for name in op.callees:  # `jit(...).lower()` leaves them public
        symbols[name].set_attribute("sym_visibility", "private")
    attributes = {key: x for key, x in op.attributes.items() if key != "called_computations"}
    return b.create(CustomCall, op.operands, op.result_types, attributes, bodies).results


def _as_region(function: Operation | None) -> Region:
    if not isinstance(function, Func) or function.is_declaration:
        raise Refusal("it calls something that is not a defined function")
    is_leaf = not any(isinstance(op, CustomCall) and op.callees for op in function.body.walk())
    require(is_leaf, "it calls a function that has such a custom call itself")
    body = function.body.clone()
    end = body.terminator
    body.insert(Return(end.operands, location=end.location))
    end.erase()
    return body


@normal_rules.rule(legacy.Fusion, Computation)
def inline_region(op: Operation, b: Builder) -> Sequence[Value]:
    """Replaces an op by its body. For a manual computation, that is right only on one device."""
    [body] = op.regions
    captures = isinstance(op, legacy.Fusion) and not body.args  # it reads its operands directly
    fits = captures or all_compatible(body.arg_types, op.operand_types)
    require(fits, "its body takes other types")
    mapping = dict(zip(body.args, op.operands, strict=False))
    for inner in body.body():
        b.insert(inner.clone(mapping, op.location))
    results = [mapping.get(value, value) for value in body.yielded]
    require([x.type for x in results] == op.result_types, "its body gives other types")
    return results


@normal_rules.rule(Annotation, AddDependency, Copy)
def drop_annotation(op: Operation, b: Builder) -> Sequence[Value]:
    require(op.result_types in ([], op.operand_types[:1]), "it changes the type")
    return op.operands[: len(op.results)]


@normal_rules.rule(Return)
def return_from_function(op: Return, b: Builder) -> Sequence[Value]:
    require(isinstance(op.parent_op, Func), "it ends a region")
    return b.create(func.Return, op.operands).results


@normal_rules.rule(legacy.Dot)
def dot_to_general(op: legacy.Dot, b: Builder) -> Value:
    attributes = {**op.attributes, "dot_dimension_numbers": op.dims}
    return b.emit(DotGeneral, op.operands, op.result.type, attributes)


@normal_rules.rule(chlo.MhloTopK)
def largest_to_chlo(op: chlo.MhloTopK, b: Builder) -> Sequence[Value]:
    require(op.largest, "it selects the smallest")
    return b.create(chlo.TopK, op.operands, op.result_types, {"k": op.k}).results


@normal_rules.rule(legacy.Bitcast)
def bitcast_to_reshape(op: legacy.Bitcast, b: Builder) -> Value:
    """A bitcast is a reshape, between transposes to and from the order in memory."""
    result, (source_order, result_order) = op.result.type, op.memory_orders

    value = transposed(b, op.source, source_order)
    if value.type.element is not result.element:
        value = b.emit(BitcastConvert, [value], value.type.with_element(result.element))
    value = b.emit(Reshape, [value], result.with_shape(result.shape[i] for i in result_order))
    return transposed(b, value, [result_order.index(axis) for axis in range(result.rank)])


@normal_rules.rule(shapes.ValueOf, shapes.ShapeOf)
def take_from_pair(op: Operation, b: Builder) -> Value:
    pair = op.operands[0].producer
    if not isinstance(pair, shapes.WithShape):
        raise Refusal("its operand does not come from 'shape.with_shape'")
    if isinstance(op, shapes.ShapeOf):
        return b.emit(shapes.Broadcast, [pair.shape], op.result.type)
    if isinstance(pair.source.type, TensorType):
        return b.cast(pair.source, op.result.type)
    return b.emit(shapes.ValueOf, [pair.source], op.result.type)


@symbolic_rules.rule(DynamicBroadcastInDim)
def keep_symbolic_axes(op: DynamicBroadcastInDim, b: Builder) -> None:
    """Marks as non-expanding each axis whose size is not the constant 1.

    JAX never expands those, but does not say so in the op.
    """
    kept = tuple(axis for axis, size in enumerate(op.source.type.shape) if size != 1)
    require(kept and not op.nonexpanding and not op.expanding, "there is nothing to add")
    op.set_attribute("known_nonexpanding_dimensions", kept)
