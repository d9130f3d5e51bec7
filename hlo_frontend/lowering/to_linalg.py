"""The conversion of all remaining HLO to linalg, tensor and scf."""

from collections.abc import Collection

from conversion.dialects import iree, scf, tensor
from conversion.dialects.builtin import Module, UnrealizedCast
from conversion.dialects.linalg_ext import ExtOp
from conversion.emit import Builder
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Conversion, Mode, Rewriter, Target
from conversion.rewrite.materializations import across_rank_zero
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import Refusal, RuleSet
from conversion.rewrite.signatures import has_legal_types, retype, signature_rules
from conversion.transforms.unused_symbols import drop_unused
from hlo_frontend.lowering import (
    algebra,
    bits,
    broadcasting,
    contraction,
    control,
    convolution,
    distributed,
    elementwise,
    factorizations,
    gather,
    jax_calls,
    legacy,
    movement,
    normalization,
    platforms,
    quantized,
    ragged,
    random,
    reduction,
    shapes,
    windows,
)
from hlo_frontend.lowering.base import adapt_shape, lowerings, tensor_types
from hlo_frontend.lowering.constraints import check_constraints
from typeconv import TensorType
from typeconv.caching import recent

FAMILIES = (
    algebra, bits, broadcasting, contraction, control, convolution, distributed, elementwise,
    factorizations, gather, jax_calls, legacy, movement, normalization, platforms, quantized,
    ragged, random, reduction, shapes, windows,
)  # fmt: skip
"""Importing a family adds its rules to `lowerings`."""

HLO_DIALECTS = "stablehlo", "mhlo", "chlo", "sdy", "shape"
OUTPUT_DIALECTS = (
    "builtin", "affine", "arith", "cf", "complex", "linalg", "linalg_ext", "math",
    "quant", "scf", "tensor", *iree.DIALECTS,
)  # fmt: skip


def _keeps_container(cast: Operation) -> bool:
    return (
        len({isinstance(value.type, TensorType) for value in (*cast.operands, *cast.results)}) == 1
    )


@lowerings.rule(UnrealizedCast)
def detensorizing_cast(op: UnrealizedCast, new: UnrealizedCast, b: Rewriter) -> Value:
    """Lowers a cast between a rank-0 tensor and its element.

    `hlo-to-linalg-ext` leaves these, as the tensors are not yet signless then.
    """
    value = across_rank_zero(b, new.inputs, [b.types.convert_one(x) for x in op.result_types])
    if value is None:
        raise Refusal("it is not between a tensor of rank 0 and its element")
    return value


_CARRIERS = (
    *scf.CARRIERS, tensor.Empty, tensor.Extract, tensor.ExtractSlice, tensor.FromElements,
    tensor.Insert, tensor.InsertSlice, tensor.CollapseShape, tensor.ExpandShape,
)  # fmt: skip
"""Ops that may stand beside HLO, and then have its unsigned, quantized or bounded types."""

_carrier_rules = RuleSet()
_carrier_rules.rule(*_CARRIERS)(retype)


def conversion_to_linalg(retyped: Collection[type[Operation]] = ()) -> Conversion:
    """The conversion to linalg.

    Of the `_CARRIERS`, it checks the types of only those in `retyped`, since checking all would be
    slow.
    """
    rules, legality = signature_rules + _carrier_rules + lowerings, _legality(frozenset(retyped))
    return Conversion(legality, rules, tensor_types, adapt_shape, prologue=check_constraints)


@recent
def _legality(retyped: frozenset[type[Operation]]) -> Target:
    return (
        Target()
        .legal(*OUTPUT_DIALECTS)
        .legal("func", tensor.Dim, tensor.Cast, when=lambda op: has_legal_types(op, tensor_types))
        .legal(*retyped, when=lambda op: has_legal_types(op, tensor_types))
        .legal(UnrealizedCast, when=_keeps_container)
        .illegal(*HLO_DIALECTS)
    )


@register_pass("hlo-to-linalg")
def hlo_to_linalg(module: Module, *, allow_unregistered: bool = False) -> None:
    """Lowers every HLO op. With `allow_unregistered`, ops of foreign dialects may stay."""
    if not allow_unregistered:
        drop_unused(module)
    ops = module.skim()
    ext_ops = [op for op in ops if isinstance(op, ExtOp)]
    present = set(map(type, ops)).intersection(_CARRIERS)
    carriers = (op for op in ops if type(op) in present) if present else ()
    retyped = {type(op) for op in carriers if not has_legal_types(op, tensor_types)}
    conversion_to_linalg(retyped).apply(module, Mode.PARTIAL if allow_unregistered else Mode.FULL)
    for op in ext_ops:
        if op.parent is not None:
            op.set_regions(map(Builder().sealed, op.regions))
