"""Removal of ops that are unused, or that repeat an earlier op."""

from collections.abc import Hashable

from conversion.ir.core import Operation, Region, Value, type_of


def eliminate_dead_code(region: Region) -> None:
    for op in reversed(region.walk()):
        if not (op.results and op.results[0].uses) and op.is_dead:
            op.erase()


def erase_unused(op: Operation) -> None:
    """Erases an op and, at once, whatever only it kept alive, so that use counts are true."""
    doomed = [op]
    while doomed:
        op = doomed.pop()
        producers = dict.fromkeys([value.producer for value in op.operands])
        op.erase()
        doomed += [p for p in producers if p and p.parent and p.is_dead]


def structure(region: Region, numbers: dict[Value, int] | None = None) -> Hashable:
    """A key that is equal for regions that do the same to the same captured values."""
    if region.shared:
        return region
    numbers = {} if numbers is None else numbers
    key: list[Hashable] = [tuple(region.arg_types)]
    for arg in region.args:
        numbers[arg] = len(numbers)
    for op in region:
        operands = tuple([numbers.get(value, value) for value in op.operands])
        regions = tuple([structure(inner, numbers) for inner in op.regions]) if op.regions else ()
        key.append((type(op), operands, regions, *op.result_types, *op.attributes.items()))
        for result in op.results:
            numbers[result] = len(numbers)
    return tuple(key)


def eliminate_common_subexpressions(region: Region) -> None:
    _merge_repeats(region, {})


def _merge_repeats(region: Region, available: dict[Hashable, Operation]) -> None:
    outer_count = len(available)
    for op in region:
        for inner in op.regions:
            if not inner.shared:
                # A scalar region keeps its own constants, so that it can still be shared.
                _merge_repeats(inner, {} if op.isolated or op.scalar_regions else available)
        regions = map(structure, op.regions) if op.scalar_regions else op.regions
        key = type(op), *op.operands, *op.attributes.items(), *regions, *map(type_of, op.results)
        earlier = available.setdefault(key, op)
        if earlier is not op and not op.has_effects:
            op.replace_with(earlier.results)
    while len(available) > outer_count:
        available.popitem()
