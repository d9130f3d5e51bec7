"""The checks that hold for every op; each op's own rules are in its `verify`."""

from collections.abc import Container, Hashable

from conversion.ir.blocks import SUCCESSORS, Blocks, defined_in
from conversion.ir.core import Operation, Region, Value
from conversion.ir.fields import REQUIRED, Constraint

MAX_NESTING = 64
"""How deeply regions may nest."""


def verify(root: Operation, repeats: Container[Operation] = ()) -> None:
    """Raises VerificationError for the first invalid op in or under `root`.

    `repeats` are ops known to read only visible values, and to have the form of an earlier op.
    """
    _Verifier(repeats).operation(root, set(root.operands), depth=0)


class _Verifier:
    def __init__(self, repeats: Container[Operation]) -> None:
        self.repeats = repeats
        self.valid: set[Hashable] = set()  # most ops repeat the form of an earlier one

    def operation(self, op: Operation, visible: set[Value], depth: int) -> bool:
        """Verifies an op, and says whether that proves every other op of its form valid too."""
        if not visible.issuperset(op.operands):
            raise op.error("reads a value that is not defined before it, in its region or around")
        form = op.form() if op.verified_by_form else None
        if form in self.valid:
            return True
        _check_fields(op)
        holds_for_form = op.verified_by_form
        for region in op.regions:
            if depth >= MAX_NESTING:
                raise op.error(f"has regions nested more than {MAX_NESTING} deep")
            _check_terminator(op, region)
            holds_for_form &= self.region(region, set() if op.isolated else visible, depth + 1)
            if type(op) is Blocks:  # its `verify` says which later blocks may read these
                visible.update(defined_in(region))
        if type(op) is Blocks:
            visible.difference_update(*map(defined_in, op.blocks))
        op.verify()
        if holds_for_form:
            self.valid.add(form)
        return holds_for_form

    def region(self, region: Region, visible: set[Value], depth: int) -> bool:
        defined, holds_for_form = list(region.args), True
        visible.update(defined)
        for op in region:
            if (op.is_terminator or SUCCESSORS in op.attributes) and op.next is not None:
                raise op.error("must be the last operation in its block")
            if not (op.verified_by_form and op in self.repeats):
                holds_for_form &= self.operation(op, visible, depth)
            visible.update(op.results)
            defined += op.results
        visible.difference_update(defined)
        return holds_for_form


def _check_terminator(op: Operation, region: Region) -> None:
    if isinstance(region.last, Blocks):
        if not op.takes_blocks:
            raise op.error("expects a region with 1 block")
    elif op.ends_with and not isinstance(region.last, op.ends_with):
        expected = " or ".join(f"'{terminator.name}'" for terminator in op.ends_with)
        raise op.error(f"expects its region to end with {expected}")


def _check_fields(op: Operation) -> None:
    schema = op.schema
    for key, field in schema.by_key.items():
        if field.default is REQUIRED and key not in op.attributes:
            raise op.error(f"requires the attribute '{key}'")
    if op.result_count not in (None, len(op.results)):
        raise op.error(f"has {len(op.results)} results, but must have {op.result_count}")
    least = sum(not field.variadic for field in schema.regions.values())
    if len(op.regions) < least or (len(op.regions) > least == len(schema.regions)):
        raise op.error(f"has {len(op.regions)} regions, but must have {least}")

    counts, fields = schema.operand_counts(op), schema.operands
    if (
        len(counts) != len(fields)
        or sum(counts) != len(op.operands)
        or any(
            n < 0 if f.variadic else n != 1 for n, f in zip(counts, fields.values(), strict=True)
        )
    ):
        expected = ", ".join(name + "..." * field.variadic for name, field in fields.items())
        raise op.error(f"has {len(op.operands)} operands, but takes ({expected})")
    values = iter(op.operands)
    for count, (name, declared) in zip(counts, fields.items(), strict=True):
        for _, value in zip(range(count), values, strict=False):
            if not isinstance(value.type, declared.constraint):
                wanted = _describe(declared.constraint)
                raise op.error(f"needs {wanted} type for '{name}', but has {value.type}")


def _describe(constraint: Constraint) -> str:
    classes = constraint if isinstance(constraint, tuple) else (constraint,)
    return " or ".join(cls.__name__.removesuffix("Type").lower() for cls in classes)
