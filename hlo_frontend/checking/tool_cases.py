"""Shrinks lowered IR on which an outside engine fails, to a case for that tool's bug tracker."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from conversion.dialects import arith, tensor
from conversion.dialects.builtin import Module
from conversion.ir import Error, Operation, Value
from conversion.runtime.arrays import Array, dtype_of
from hlo_frontend.checking.compare import agree_roughly
from hlo_frontend.checking.fragments import Fragment, reads
from hlo_frontend.checking.shrinking import fewest
from hlo_frontend.checking.verdict import Settings
from hlo_frontend.source import entry_of
from typeconv import TensorType

MISMATCH = "its results differ from the reference engine's"


class ToolCase(NamedTuple):
    module: Module
    inputs: list[Array]
    expected: list[Array]  # from the reference engine
    symptom: str


def smallest_tool_case(
    lowered: Module, inputs: Sequence[Array], settings: Settings
) -> ToolCase | None:
    """None if the engine agrees with our reference engine, for then the fault is ours."""
    whole = _tried(lowered, list(inputs), settings)
    if whole is None:
        return None
    body = entry_of(lowered).body
    ops = [op for op in body.body() if not _is_copied(op)]
    known = {x: y.view(dtype_of(x.type.element)) for x, y in zip(body.args, inputs, strict=True)}
    for op in ops:
        with suppress(Error, KeyError):  # such as for a tensor that is only partly written
            module, given = _cut(lowered, [op], known)
            results = settings.program(module, "numpy")(*given)
            known.update(zip(_needed_of([op]), results, strict=True))

    def case_of(kept: Sequence[Operation]) -> ToolCase | None:
        with suppress(KeyError):
            case = _tried(*_cut(lowered, kept, known), settings)
            return case if case and case.symptom == whole.symptom else None
        return None

    return case_of(fewest(ops, lambda kept: case_of(kept) is not None)) or whole


def _tried(module: Module, inputs: list[Array], settings: Settings) -> ToolCase | None:
    try:
        expected = list(settings.program(module, "numpy")(*inputs))
    except Error:
        return None
    try:
        results = settings.program(module)(*inputs)
    except Error as error:
        return ToolCase(module, inputs, expected, error.diagnostics[0].message)
    is_right = all(map(agree_roughly, results, expected))
    return None if is_right else ToolCase(module, inputs, expected, MISMATCH)


def _is_copied(op: Operation) -> bool:
    """Whichever piece reads its result gets a copy, since that could not be an argument."""
    gives_scalars = not all(isinstance(type, TensorType) for type in op.result_types)
    return gives_scalars or isinstance(op, arith.Constant | tensor.Empty)


def _needed_of(ops: Sequence[Operation]) -> list[Value]:
    inside = {inner for op in ops for inner in op.skim()}
    return [x for op in ops for x in op.results if not inside.issuperset(x.users)]


def _cut(
    home: Module, kept: Sequence[Operation], known: Mapping[Value, Array]
) -> tuple[Module, list[Array]]:
    """A module of these ops of the entry, and the values of its arguments."""
    chosen, ops = set(kept), list[Operation]()
    for op in reversed(entry_of(home).body.body()):
        if op in chosen:
            ops.insert(0, op)
            chosen.update(x.producer for x in reads(op) if x.producer and _is_copied(x.producer))
    fragment = Fragment(home, ops, _needed_of(kept))
    return fragment.module(), fragment.inputs(known)
