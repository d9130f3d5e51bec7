"""Removal of ops that are unused, or that repeat an earlier op."""

from collections.abc import Hashable, Sequence

from conversion.diagnostics.location import Merged
from conversion.ir.core import Operation, Region, Value, type_of


def eliminate_dead_code(region: Region) -> None:
    for op in reversed(region.skim()):
        if not (op.results and op.results[0].uses) and op.is_dead:
            op.erase()


def erase_unused(op: Operation) -> None:
    """Erases an op, and then each producer that this leaves dead, so that use counts stay exact."""
    doomed = [op]
    while doomed:
        op = doomed.pop()
        producers = dict.fromkeys([value.producer for value in op.operands])
        op.erase()
        doomed += [p for p in producers if p and p.parent and p.is_dead]


def structure(region: Region, outer: Sequence[Value] = ()) -> Hashable:
    """A key that is equal for regions that do the same to the same captured values.

    The values in `outer` count by their place in that list, not by their identity.
    """
    return _structure(region, {value: number for number, value in enumerate(outer)})


def _structure(region: Region, numbers: dict[Value, int]) -> Hashable:
    """Builds the key of `structure`.

    A value is identified by how many were defined after it, which does not depend on where the
    region is.
    """
    if region.shared:
        return region.shared
    outer_count = len(numbers)
    key: list[Hashable] = [tuple(region.arg_types)]
    for arg in region.args:
        numbers[arg] = len(numbers)
    for op in region:
        count, inner = len(numbers), op.stored_regions
        operands = tuple([count - numbers[x] if x in numbers else x for x in op.operands])
        regions = tuple([_structure(x, numbers) for x in inner]) if inner else ()
        key.append((type(op), operands, regions, *op.result_types, *op.attribute_key()))
        for result in op.results:
            numbers[result] = len(numbers)
    while len(numbers) > outer_count:
        numbers.popitem()
    return frozenset([tuple(key)])  # unlike a tuple, a frozenset caches its hash


def eliminate_common_subexpressions(region: Region) -> None:
    _merge_repeats(region, {})


def _is_compared(op: Operation, region: Region) -> bool:
    """Whether CSE compares a region's contents: only for a scalar body, or one of a single op.

    Loops and branches are large, and seldom repeat.
    """
    only = region.first
    return op.scalar_regions or not only or (only.next is region.last and not only.stored_regions)


def _merge_repeats(region: Region, available: dict[Hashable, Operation]) -> None:
    outer_count = len(available)
    for op in region:
        key: tuple[Hashable, ...] = type(op), *op.operands, *map(type_of, op.results)
        if op.attributes:
            key += tuple(op.attribute_key())
        for inner in op.stored_regions:
            if not inner.shared:
                # A scalar region keeps its own constants, so that it stays self-contained.
                _merge_repeats(inner, {} if op.isolated or op.scalar_regions else available)
            key += (inner.shared or (structure(inner) if _is_compared(op, inner) else inner),)
        earlier = available.setdefault(key, op)
        if earlier is not op and not op.has_effects:
            if earlier.location and op.location:
                earlier.location = Merged(earlier.location, op.location)
            op.replace_with(earlier.results)
    while len(available) > outer_count:
        available.popitem()
