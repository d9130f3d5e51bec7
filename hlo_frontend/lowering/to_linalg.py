"""The conversion of all remaining HLO to linalg, tensor and scf."""

from conversion.dialects import iree, tensor
from conversion.dialects.builtin import Module, UnrealizedCast
from conversion.dialects.linalg_ext import ExtOp
from conversion.emit import Builder
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Conversion, Mode, Rewriter, Target
from conversion.rewrite.materializations import across_rank_zero
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import Refusal
from conversion.rewrite.signatures import has_legal_types, signature_rules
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
    """`hlo-to-linalg-ext` leaves these, as the tensors are not yet signless then."""
    value = across_rank_zero(b, new.inputs, [b.types.convert_one(x) for x in op.result_types])
    if value is None:
        raise Refusal("it is not between a tensor of rank 0 and its element")
    return value


def conversion_to_linalg() -> Conversion:
    legality = (
        Target()
        .legal(*OUTPUT_DIALECTS)
        .legal("func", tensor.Dim, tensor.Cast, when=lambda op: has_legal_types(op, tensor_types))
        .legal(UnrealizedCast, when=_keeps_container)
        .illegal(*HLO_DIALECTS)
    )
    rules = signature_rules + lowerings
    return Conversion(legality, rules, tensor_types, adapt_shape, prologue=check_constraints)


@register_pass("hlo-to-linalg")
def hlo_to_linalg(module: Module, *, allow_unregistered: bool = False) -> None:
    """Lowers every HLO op. With `allow_unregistered`, ops of foreign dialects may stay."""
    ext_ops = [op for op in module.skim() if isinstance(op, ExtOp)]
    conversion_to_linalg().apply(module, Mode.PARTIAL if allow_unregistered else Mode.FULL)
    for op in ext_ops:
        if op.parent is not None:
            op.set_regions(map(Builder().sealed, op.regions))
