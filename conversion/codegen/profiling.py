"""Instruments a program to measure its own kernels, and reads the measurements."""

from collections.abc import Sequence
from typing import NamedTuple

from conversion.codegen.kernels.products.form import is_product
from conversion.codegen.marks import entry_in
from conversion.codegen.ops import Clock
from conversion.codegen.outlining import kernel_groups
from conversion.dialects import arith, complex, memref
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import REDUCTION, Structured
from conversion.dialects.linalg_ext import LibraryCall
from conversion.emit import Builder, Dim
from conversion.emit.tensors import is_buffer, product
from conversion.interfaces.elementwise import Elementwise
from conversion.ir import DenseElements, Operation
from conversion.rewrite.passes import register_pass
from conversion.runtime.arrays import Array
from typeconv import I64, INDEX, MemRefType

COUNTERS = "codegen.counters"
"""The global with a row for each measured op, and the module's attribute that names them."""


class Measurement(NamedTuple):
    kernel: str
    source: str  # the lines of the user's program or, without one, of the module
    calls: int
    nanoseconds: int
    operations: int
    bytes: int


_REAL_STEPS: dict[type[Operation], int] = {complex.Mul: 6, complex.Add: 2, complex.Sub: 2}
_MOST_LINES = 8
_COUNTS = len(Measurement._fields) - 2


@register_pass("codegen-measure-kernels")
def measure_kernels(module: Module) -> None:
    """Instruments each op on arrays to add its time, operations and bytes to a global."""
    function, b = entry_in(module), Builder()
    groups = [ops for ops, _ in kernel_groups(function.body)]
    groups += ([op] for op in function.skim() if isinstance(op, LibraryCall))
    type = MemRefType((len(groups), _COUNTS), I64)
    zeros = DenseElements.of([0] * type.size, I64, type.shape)
    fields = {"sym_name": COUNTERS, "type": type, "initial_value": zeros}
    module.body.insert(memref.Global(attributes=fields), module.body.first)
    module.set_attribute(COUNTERS, tuple((_label(ops[-1]), _source(ops[-1])) for ops in groups))
    for row, ops in enumerate(groups):
        b.move_before(ops[0])
        start = b.scalar(b.create(Clock, (), [INDEX]).result)
        assert ops[-1].next is not None
        b.move_before(ops[-1].next)
        elapsed = b.scalar(b.create(Clock, (), [INDEX]).result) - start
        counters = b.create(memref.GetGlobal, (), [type], {"name": COUNTERS}).result
        for column, amount in enumerate([1, elapsed, *_work(b, ops[-1])]):
            total = b.extract(counters, [row, column]) + b.constant(amount, INDEX).to(I64)
            b.store(total, counters, [row, column])


def measurements(rows: Sequence[Sequence[str]], counters: Array) -> list[Measurement]:
    pairs = zip(rows, counters.tolist(), strict=True)
    return [Measurement(kernel, source, *counts) for (kernel, source), counts in pairs]


def _work(b: Builder, op: Operation) -> list[Dim]:
    """Gives the op's arithmetic operations, and the bytes that it moves.

    Operations are counted only for a reduction, since only there can they limit the speed.
    """
    buffers = dict.fromkeys(filter(is_buffer, op.operands))
    moved = sum(product(b.shape(x)) * x.type.element_bytes for x in buffers)
    if not isinstance(op, Structured) or REDUCTION not in op.iterators:
        return [0, moved]
    counted = (x for x in op.body.walk() if isinstance(x, Elementwise))
    steps = sum(_REAL_STEPS.get(type(x), 1) for x in counted if not isinstance(x, arith.Cast))
    return [product(b.dim(*source) for source in op.loop_sources()) * steps, moved]


def _label(op: Operation) -> str:
    name = op.routine if isinstance(op, LibraryCall) else op.name.partition(".")[2]
    if isinstance(op, Structured) and name == "generic":
        name = "product" if is_product(op) else "reduction" if op.reductions else "elementwise"
    if not op.operands:
        return name
    is_routine = isinstance(op, LibraryCall)  # whose last output is often only a status
    type = op.operands[0 if is_routine else -1].type
    return f"{name} {type.element}[{','.join(str(n) if n >= 0 else '?' for n in type.shape)}]"


def _source(op: Operation) -> str:
    """The op's source lines, such as `model.py:12,10 layers.py:7`.

    The line of the op into which the others were fused comes first.
    """
    files: dict[str, dict[str, None]] = {}
    for file, line, _ in op.location.lines if op.location else ():
        files.setdefault(file, {})[str(line)] = None
    return " ".join(f"{file}:{_listed([*lines])}" for file, lines in files.items())


def _listed(lines: list[str]) -> str:
    return ",".join(lines[:_MOST_LINES]) + ",..." * (len(lines) > _MOST_LINES)
