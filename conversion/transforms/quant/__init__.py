"""Lowers `quant.qcast` and `quant.dcast` to arithmetic on the stored integers."""

from conversion.dialects import arith as arith
from conversion.dialects import quant
from conversion.dialects import tensor as tensor
from conversion.dialects.builtin import Module, UnrealizedCast
from conversion.emit import Builder
from conversion.emit import Scalar as Scalar
from conversion.emit import clamp as clamp
from conversion.emit.functions import round_even as round_even
from conversion.emit.functions import saturate as saturate
from conversion.emit.functions import widened as widened
from conversion.ir import AffineMap as AffineMap
from conversion.ir import DenseElements as DenseElements
from conversion.ir import Operation as Operation
from conversion.ir import Value
from conversion.rewrite.casts import reconcile_unrealized_casts
from conversion.rewrite.conversion import Conversion, Target
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import RuleSet, require
from conversion.rewrite.signatures import has_legal_types, signature_rules
from conversion.transforms.quant.casts import cast_rules
from conversion.transforms.quant.exact import quant_rules
from conversion.transforms.quant.stock import stock_rules
from typeconv import DYNAMIC as DYNAMIC
from typeconv import I32 as I32
from typeconv import I64 as I64
from typeconv import IntegerType, QuantizedType, Type, TypeConverter
from typeconv import TensorType as TensorType
from typeconv.rules import without_sign as without_sign


@register_pass("lower-quant-ops")
def lower_quant_ops(
    module: Module, *, round_half_even: bool = False, saturate: bool = False
) -> None:
    """Expands quantizing casts. By default it truncates and does not saturate, as MLIR's does."""
    rules = stock_rules
    if round_half_even or saturate:
        rules = quant_rules(round_half_even=round_half_even, saturating=saturate)
    apply_greedily(module, rules, fold=False)


def _signless_storage(type: Type, _: TypeConverter) -> Type | None:
    element = type.element
    is_quantized = isinstance(element, QuantizedType)
    return type.with_element(IntegerType(element.width)) if is_quantized else None


_storage_types = TypeConverter(_signless_storage)
_materializations = RuleSet()


@_materializations.rule(UnrealizedCast)
def to_storage_cast(op: UnrealizedCast, b: Builder) -> Value:
    require(len(op.operands) == len(op.results) == 1, "it does not cast one value to another")
    source, result = map(_storage_types.convert_one, (op.inputs[0].type, op.result.type))
    require(source is result and op.inputs[0].type is not op.result.type, "it changes the storage")
    return b.emit(quant.StorageCast, op.operands, op.result.type)


@register_pass("strip-func-quant-types")
def strip_func_quant_types(module: Module) -> None:
    """Gives functions the storage types of their quantized arguments and results."""
    target = Target().legal("func", when=lambda op: has_legal_types(op, _storage_types))
    Conversion(target, signature_rules, _storage_types).apply(module)
    reconcile_unrealized_casts(module)
    apply_greedily(module, _materializations, fold=False)
    apply_greedily(module, cast_rules, fold=False)
