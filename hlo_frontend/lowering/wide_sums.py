"""Sums of narrow floats that a region computes beside other results."""

from conversion.ir import Region
from hlo_frontend.dialect.base import scalar_tensor
from hlo_frontend.dialect.elementwise import Add
from hlo_frontend.lowering.base import accumulator_for


def with_wide_sums(reducer: Region) -> Region:
    """A reducer whose plain sums are kept in f32. It is a copy, if there are any to widen."""
    positions = [i for i in range(len(reducer.yielded)) if _is_narrow_sum(reducer, i)]
    if not positions:
        return reducer
    wide = reducer.clone()
    for i in positions:
        for value in (*wide.args[i :: len(wide.yielded)], wide.yielded[i]):
            value.type = scalar_tensor(accumulator_for(value.type.element))
    return wide


def _is_narrow_sum(reducer: Region, position: int) -> bool:
    result, pair = reducer.yielded[position], reducer.args[position :: len(reducer.yielded)]
    return (
        accumulator_for(result.type.element) is not result.type.element
        and isinstance(result.producer, Add)
        and set(result.producer.operands) == set(pair)
        and all(len(value.uses) == 1 for value in (*pair, result))
    )
