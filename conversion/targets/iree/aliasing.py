"""Keeps tensors apart where IREE would wrongly let them share memory.

IREE updates a tensor in place although a view, a branch or a loop has passed it on under another
name, and it computes a slice straight into a destination that the computation still reads.
"""

from conversion.dialects import iree, scf, tensor
from conversion.dialects.linalg import Structured
from conversion.dialects.linalg_named import Fill
from conversion.emit import Builder
from conversion.ir import Operation, Region, Value
from conversion.targets.iree.dispatch import distinct_copy, fenced
from typeconv import TensorType

_VIEWS = (
    tensor.Cast,
    tensor.CollapseShape,
    tensor.ExpandShape,
    tensor.ExtractSlice,
    iree.Barrier,
    iree.TieShape,
)


def separate_tensors(region: Region) -> None:
    """Inserts the copies that keep a region's tensors from aliasing.

    It skips dispatches and scalar bodies, which IREE bufferizes as MLIR does.
    """
    ahead = set(region)
    for op in list(region):
        ahead.remove(op)
        if isinstance(op, tensor.InsertSlice) and _is_overwritten_fill(op.destination):
            continue
        if (position := _updated_operand(op)) is not None:
            _separate_destination(op, position, ahead)
        if isinstance(op, tensor.InsertSlice):
            _separate_source(op)
        elif isinstance(op, scf.If | scf.For | scf.While):
            _copy_shared_operands(op)
            for inner in op.regions:
                separate_tensors(inner)
                if isinstance(inner.last, scf.Yield):
                    _copy_shared_operands(inner.last)


def _is_overwritten_fill(value: Value) -> bool:
    """Whether a value is a fill that its users only overwrite, directly.

    It needs no copy, since IREE fills anew for each writer.
    """
    fill = value.producer

    def overwrites(user: Operation) -> bool:
        if isinstance(user, tensor.InsertSlice):
            return user.source is not value
        return isinstance(user, Structured) and value not in user.inputs

    return isinstance(fill, Fill) and all(
        user.parent is fill.parent and overwrites(user) for user in _readers(value)
    )


def _updated_operand(op: Operation) -> int | None:
    match op:
        case tensor.InsertSlice() | tensor.Insert():
            return 1
        case iree.Scatter():
            return 3
        case iree.Dispatch() if op.tied_operands[0] >= 0:
            return int(op.tied_operands[0])
    return None


def _separate_destination(op: Operation, position: int, ahead: set[Operation]) -> None:
    def is_read_later(value: Value) -> bool:
        return any(
            any(map(is_read_later, user.results))
            if isinstance(user, _VIEWS)
            else not ahead.isdisjoint([user, *user.ancestors()])
            for user in _readers(value)
        )

    base = _viewed(op.operands[position])[-1]
    if isinstance(base.producer, tensor.Empty) or base.type.size == 0:
        return
    assert op.parent is not None
    is_local = base in op.parent.args or (base.producer and base.producer.parent is op.parent)
    if not is_local or is_read_later(base):
        b = Builder.ahead_of(op)
        op.set_operand(position, distinct_copy(b, op.operands[position]))


def _separate_source(op: tensor.InsertSlice) -> None:
    base = _viewed(op.destination)[-1]
    if isinstance(base.producer, tensor.Empty) or _has_one_use(op.destination):
        return
    b = Builder.ahead_of(op)
    # The last copy is made straight into the destination, so it must not read from there.
    is_view = _viewed(op.source)[-1] is base
    source = fenced(b, op.source)
    op.set_operand(0, distinct_copy(b, source) if is_view else source)


def _copy_shared_operands(op: Operation) -> None:
    """Copies each tensor that enters a loop or leaves a region, unless computed just for that."""
    assert op.parent is not None
    b, count = Builder.ahead_of(op), len(op.operands)
    carried = op.parent.args[-count:] if op.is_terminator else []
    for position, value in enumerate(list(op.operands)):
        maker = _viewed(value)[-1].producer
        is_local = maker is not None and maker.parent is op.parent
        is_own = is_local and _has_one_use(value, at_end=op.is_terminator)
        is_unchanged = value in carried[position : position + 1]
        if isinstance(value.type, TensorType) and value.type.size and not (is_own or is_unchanged):
            op.set_operand(position, distinct_copy(b, value))


def _viewed(value: Value) -> list[Value]:
    """The value, what it is a view of, and so on."""
    chain = [value]
    while isinstance(view := chain[-1].producer, _VIEWS):
        chain.append(view.operands[0])
    return chain


def _has_one_use(value: Value, *, at_end: bool = False) -> bool:
    """Whether a value, and each value that it is a view of, has exactly one reader.

    With `at_end`, readers that only compute from it do not count: by the end of the region they are
    done.
    """
    return all(
        sum(not (at_end and _only_computes(user, x)) for user in _readers(x)) == 1
        for x in _viewed(value)
    )


def _only_computes(user: Operation, value: Value) -> bool:
    """Whether no result of the user can come to share the value's memory."""
    if isinstance(user, _VIEWS):
        return all(_only_computes(other, x) for x in user.results for other in _readers(x))
    if not isinstance(user, Structured) or value in user.outputs:
        return isinstance(user, tensor.Extract)
    [body] = user.stored_regions
    return bool(user.reductions) or all(x.producer for x in body.yielded)


def _readers(value: Value) -> list[Operation]:
    """The ops that read a value's contents, each listed once for every operand that it is."""
    users = (user for user in dict.fromkeys(value.users) if not isinstance(user, tensor.Dim))
    return [user for user in users for x in user.operands if x is value]
