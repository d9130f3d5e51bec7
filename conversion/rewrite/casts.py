"""Removal of the casts that conversions leave behind."""

from collections.abc import Iterable

from conversion.dialects.builtin import Module, UnrealizedCast
from conversion.ir import ConversionError, Operation
from conversion.rewrite.passes import register_pass
from typeconv.types import spell_types


@register_pass("reconcile-unrealized-casts")
def reconcile_unrealized_casts(module: Module, *, require_all: bool = False) -> None:
    """Removes each chain of casts that ends with the types that it began with."""
    casts = [op for op in module.skim() if isinstance(op, UnrealizedCast)]
    cancel_round_trips(casts)
    for cast in reversed(casts):
        if cast.is_dead:
            cast.erase()
    left = next((cast for cast in casts if cast.parent is not None), None)
    if require_all and left is not None:
        change = f"{spell_types(left.operand_types)} to {spell_types(left.result_types)}"
        note = "an op that stays as it is reads or gives a type that must change"
        raise ConversionError(f"nothing undoes the cast from {change}", left.location, [note])


def cancel_round_trips(casts: Iterable[Operation]) -> None:
    for cast in casts:
        values = cast.operands
        while [value.type for value in values] != cast.result_types:
            earlier = values[0].producer if values else None
            if not isinstance(earlier, UnrealizedCast) or earlier.results != values:
                break
            values = earlier.operands
        else:
            cast.replace_with(values)
