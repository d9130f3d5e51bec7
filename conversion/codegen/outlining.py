"""Moves each op on arrays into a function of its own. Equal ones are built and compiled once."""

from collections.abc import Hashable, Iterator
from math import prod

import attrs

from conversion.codegen.kernels import write_kernel
from conversion.codegen.kernels.subroutines import Subroutines
from conversion.codegen.marks import HOT, KERNEL, MAY_ALIAS, entry_in, machine_of
from conversion.codegen.ops import FftLines
from conversion.codegen.private_functions import function_of_copies
from conversion.dialects import linalg_ext, linalg_named, scf
from conversion.dialects.builtin import Module
from conversion.dialects.factorizations import Factorization
from conversion.dialects.func import Call, Func
from conversion.dialects.linalg import Structured
from conversion.emit import Builder
from conversion.interfaces.constants import scalar_constant
from conversion.ir import UNIT, Operation, Region
from conversion.ir.redundancy import structure
from conversion.rewrite.passes import register_pass
from typeconv import DYNAMIC, MemRefType, Type

_KINDS = (
    Structured,
    linalg_ext.AlongAxis,
    linalg_ext.TopK,
    linalg_ext.Scatter,
    linalg_ext.Fft,
    FftLines,
    Factorization,
)
_SMALLEST_CALLED = 5
_SMALLEST_HOT_ARRAY, _FEWEST_HOT_STEPS = 512, 4096


@register_pass("codegen-outline-kernels")
def outline_kernels(module: Module) -> None:
    """Outlines each op on arrays as a kernel function, and writes its loops."""
    function, machine, b = entry_in(module), machine_of(module), Builder()
    kernels: dict[Hashable, Func] = {}
    subroutines = Subroutines(module)
    for ops, repeats in [] if MAY_ALIAS in function.attributes else kernel_groups(function.body):
        op = ops[-1]
        read = [x for each in ops for x in each.operands]
        read += (x for region in op.stored_regions for x in region.captures())
        constants = {x: constant for x in read if (constant := scalar_constant(x))}
        arguments = list(dict.fromkeys(x for x in read if x not in constants))
        types = tuple([_any_offset(x.type) for x in arguments])
        numbers = {x: number for number, x in enumerate(dict.fromkeys(read))}
        key = (
            types,
            *[(numbers[x], constants.get(x)) for x in read],
            *[(type(each), *each.attribute_key()) for each in ops],
            *[structure(region, [*numbers]) for region in op.stored_regions],
        )
        if key not in kernels:
            name = f"{function.symbol}.{len(kernels)}"
            typed = dict(zip(arguments, types, strict=True))
            kernels[key], (*fills, copy) = function_of_copies(
                name, ops, read, typed, [KERNEL], op.location
            )
            write_kernel(copy, machine, subroutines, *fills)
            module.body.insert(kernels[key])
        if repeats or not _is_small(op):
            kernels[key].set_attribute(HOT, UNIT)
        b.move_before(op)
        b.create(Call, map(b.cast, arguments, types), (), {"callee": kernels[key].symbol})
        for each in ops:
            each.erase()


def kernel_groups(region: Region) -> list[tuple[list[Operation], bool]]:
    """The ops of each kernel, and whether it is in a loop."""
    return [
        ([fill, op] if (fill := _fill_before(op)) else [op], repeats)
        for op, repeats in _array_ops(region)
        if _fill_before(op.next) is not op
    ]


def _array_ops(region: Region, *, repeats: bool = False) -> Iterator[tuple[Operation, bool]]:
    """Yields each op that gets a kernel, and whether it is in a loop.

    A tiny op in a loop gets none, since it costs less than a call.
    """
    for op in region:
        if not isinstance(op, _KINDS):
            for inner in op.regions:
                yield from _array_ops(inner, repeats=repeats or not isinstance(op, scf.If))
        elif not (repeats and _is_tiny(op)):
            yield op, repeats


def _is_tiny(op: Operation) -> bool:
    has_plain_loops = not isinstance(op, FftLines)
    return has_plain_loops and all(0 <= x.type.size < _SMALLEST_CALLED for x in op.operands)


def _is_small(op: Operation) -> bool:
    if not all(0 <= x.type.size < _SMALLEST_HOT_ARRAY for x in op.operands):
        return False
    return not isinstance(op, Structured) or prod(op.loop_sizes) < _FEWEST_HOT_STEPS


def _fill_before(op: Operation | None) -> linalg_named.Fill | None:
    """The fill that gives a reduction its first value."""
    if not isinstance(op, Structured) or not isinstance(op.previous, linalg_named.Fill):
        return None
    filler, filled = op.previous.operands
    is_whole = op.maps[-1].is_projected_permutation and filler.type is filled.type.element
    is_only_output = list(op.outputs) == [filled] and filled not in op.inputs
    return op.previous if is_whole and is_only_output else None


def _any_offset(type: Type) -> Type:
    is_view = isinstance(type, MemRefType) and type.layout is not None
    return attrs.evolve(type, offset=DYNAMIC) if isinstance(type, MemRefType) and is_view else type
