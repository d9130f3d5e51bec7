"""The checks that hold for every op; each op's own rules are in its `verify`."""

from collections.abc import Container, Hashable
from weakref import WeakKeyDictionary

from conversion.diagnostics.errors import VerificationError
from conversion.ir.blocks import SUCCESSORS, Blocks, defined_in
from conversion.ir.core import Operation, Region, Value
from conversion.ir.fields import Constraint
from conversion.ir.sharing import holds_only_our_ops

MAX_NESTING = 64
"""How deeply regions may nest."""

_verified_bodies: WeakKeyDictionary[Region, set[Hashable]] = WeakKeyDictionary()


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
        stored = op.stored_regions
        may_stay_shared = not stored or all(x.shared and holds_only_our_ops(x) for x in stored)
        for region in stored if may_stay_shared else op.regions:
            if depth >= MAX_NESTING:
                raise op.error(f"has regions nested more than {MAX_NESTING} deep")
            _check_terminator(op, region)
            if may_stay_shared:
                self.shared_body(op, region, depth + 1)
                continue
            holds_for_form &= self.region(region, set() if op.isolated else visible, depth + 1)
            if type(op) is Blocks:  # its `verify` says which later blocks may read these
                visible.update(defined_in(region))
        if type(op) is Blocks:
            visible.difference_update(*map(defined_in, op.blocks))
        op.verify()
        if holds_for_form:
            self.valid.add(form)
        return holds_for_form

    def shared_body(self, op: Operation, body: Region, depth: int) -> None:
        """Verifies a copy, since a shared body has no parent and no locations."""
        key = type(op), *map(type, op.ancestors())
        if key not in (verified := _verified_bodies.setdefault(body, set())):
            copy = body.clone(None, op.location)
            copy.parent = op
            self.region(copy, set(), depth)
            verified.add(key)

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
    for key in schema.required_keys:
        if key not in op.attributes:
            raise op.error(f"requires the attribute '{key}'")
    if op.result_count not in (None, len(op.results)):
        raise op.error(f"has {len(op.results)} results, but must have {op.result_count}")
    count, least = len(op.stored_regions), schema.fewest_regions
    if count < least or count > least == len(schema.regions):
        raise op.error(f"has {count} regions, but must have {least}")

    counts, fields = schema.operand_counts(op), schema.operands
    if len(counts) != len(fields) or sum(counts) != len(op.operands):
        raise _miscounted(op)
    for count, is_variadic in zip(counts, schema.variadic, strict=True):
        if count < 0 if is_variadic else count != 1:
            raise _miscounted(op)
    for position, name, constraint in schema.constrained:
        start = sum(counts[:position])
        for value in op.operands[start : start + counts[position]]:
            if not isinstance(value.type, constraint):
                wanted = _describe(constraint)
                raise op.error(f"needs {wanted} type for '{name}', but has {value.type}")


def _miscounted(op: Operation) -> VerificationError:
    fields = op.schema.operands
    expected = ", ".join(name + "..." * field.variadic for name, field in fields.items())
    return op.error(f"has {len(op.operands)} operands, but takes ({expected})")


def _describe(constraint: Constraint) -> str:
    classes = constraint if isinstance(constraint, tuple) else (constraint,)
    return " or ".join(cls.__name__.removesuffix("Type").lower() for cls in classes)
