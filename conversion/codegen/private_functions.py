"""Copies ops into a function of their own, as kernels and subroutines both need."""

from collections.abc import Iterable, Sequence

from conversion.dialects.func import Func, Return
from conversion.emit import Builder
from conversion.interfaces.constants import scalar_constant
from conversion.ir import UNIT, Location, Operation, Region, Value
from typeconv import FunctionType, Type


def function_of_copies(
    name: str,
    ops: Iterable[Operation],
    captured: Iterable[Value],
    arguments: dict[Value, Type],
    marks: Sequence[str],
    location: Location | None = None,
) -> tuple[Func, list[Operation]]:
    """A private function that holds copies of the ops, and those copies.

    Each value that the ops have `captured` must be one of the `arguments`, or a constant.
    """
    body = Region(arguments.values())
    type = FunctionType(tuple(arguments.values()), ())
    attributes = {"sym_name": name, "function_type": type, "sym_visibility": "private"}
    function = Func((), (), attributes | dict.fromkeys(marks, UNIT), [body], location)
    b, mapping = Builder(body), dict(zip(arguments, body.args, strict=True))
    b.location = location
    for value in captured:
        if value not in mapping:
            constant = scalar_constant(value)
            assert constant is not None, f"@{name} reads a value that it is not given"
            mapping[value] = b.materialize(constant)
    copies = [b.insert(op.clone(mapping)) for op in ops]
    b.create(Return)
    return function, copies
