"""Lowers `quant.qcast` and `quant.dcast` to arithmetic on the stored integers."""

from collections.abc import Sequence

from conversion.dialects import quant
from conversion.dialects.builtin import Module
from conversion.emit import Builder
from conversion.ir import Value
from conversion.rewrite.conversion import Conversion, Target
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.rewrite.signatures import has_legal_types, signature_rules
from conversion.transforms.quant.casts import cast_rules
from conversion.transforms.quant.exact import quant_rules
from conversion.transforms.quant.stock import stock_rules
from typeconv import IntegerType, QuantizedType, Type, TypeConverter


@register_pass("lower-quant-ops")
def lower_quant_ops(
    module: Module, *, round_half_even: bool = False, saturate: bool = False
) -> None:
    """Expands `quant` casts to arithmetic. As in MLIR, the default truncates without saturating."""
    rules = stock_rules
    if round_half_even or saturate:
        rules = quant_rules(round_half_even=round_half_even, saturating=saturate)
    apply_greedily(module, rules, fold=False)


def _signless_storage(type: Type, _: TypeConverter) -> Type | None:
    element = type.element
    is_quantized = isinstance(element, QuantizedType)
    return type.with_element(IntegerType(element.width)) if is_quantized else None


_storage_types = TypeConverter(_signless_storage)


@_storage_types.source_materialization
@_storage_types.target_materialization
def storage_cast(b: Builder, values: Sequence[Value], types: Sequence[Type]) -> Value:
    return b.emit(quant.StorageCast, values, types[0])


@register_pass("strip-func-quant-types")
def strip_func_quant_types(module: Module) -> None:
    """Gives functions the storage types of their quantized arguments and results."""
    legality = Target().legal("func", when=lambda op: has_legal_types(op, _storage_types))
    Conversion(legality, signature_rules, _storage_types).apply(module)
    apply_greedily(module, cast_rules, fold=False)
