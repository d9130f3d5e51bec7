"""Writes functions with very many live values, in which register allocation is quadratic."""

from collections.abc import Iterable
from itertools import accumulate

from conversion.codegen.llvm.writer import Field, Index, Memory, Unit, Writer
from conversion.dialects import arith, memref
from conversion.dialects.func import Func
from conversion.interfaces import shaped
from conversion.ir import Operation, Region, Value

MOST_LIVE_VALUES = 200
MOST_STACK_WORDS = 4096


def live_values(function: Func) -> int:
    """Estimates the most values that need a register or a stack slot at one time."""
    ops = function.body.skim()
    times = {op: time for time, op in enumerate(ops)}
    defined = [(-1, x) for x in function.body.args if not x.type.is_static]
    for time, op in enumerate(ops):
        if not _is_fetched(op):
            inner = (x for region in op.stored_regions for x in region.args)
            defined += ((time, x) for x in (*op.results, *inner))
    changes = [0] * (len(ops) + 2)
    for time, value in defined:
        changes[time + 1] += 1
        changes[max((times[user] for user, _ in value.uses), default=time) + 1] -= 1
    return max(accumulate(changes))


def stack_words(function: Func) -> int:
    """Estimates the size of the frame if no two values share a slot, as at LLVM's level 0."""
    types = (type for op in function.body.skim() if not _is_fetched(op) for type in op.result_types)
    return sum(1 if type.is_static else 1 + 2 * type.rank for type in types)


def _is_fetched(op: Operation) -> bool:
    kinds = arith.Constant, memref.Alloc, memref.GetGlobal, shaped.Reshape
    return isinstance(op, kinds) and op.result.type.is_static


class SpillingWriter(Writer):
    """Keeps each value in a stack slot between its uses. LLVM does not optimise the function."""

    def __init__(self, unit: Unit, name: str) -> None:
        super().__init__(unit, name, is_hot=False)
        self._slots: dict[str, Field] = {}  # for each name that a value has had: its type and slot

    def write(self, region: Region) -> None:
        self.put_away(region.args)
        super().write(region)
        if region.last is not None and not isinstance(region.parent, Func):
            self.take_out(region.yielded)

    def write_op(self, op: Operation) -> None:
        self.take_out(op.operands)
        super().write_op(op)
        if op.stored_regions:  # a loop's results have the names of its arguments, but later values
            for _, name in self.fields(op.results):
                self._slots.pop(name, None)
        self.put_away(op.results)

    def put_away(self, values: Iterable[Value]) -> None:
        for value in values:
            if value in self.memories:
                pointer, sizes, strides = self.memories[value]
                fields = [("ptr", pointer), *(("i64", str(x)) for x in (*sizes, *strides))]
            else:
                fields = [self.typed(value)]
            for type, name in fields:
                if name.startswith("%") and name not in self._slots and name not in self._fetchers:
                    self._slots[name] = type, (slot := self.variable(type))
                    self.line(f"store {type} {name}, ptr {slot}")

    def take_out(self, values: Iterable[Value]) -> None:
        for value in values:
            if value in self.memories:
                pointer, sizes, strides = self.memories[value]
                numbers = ([self._size(x) for x in listed] for listed in (sizes, strides))
                self.memories[value] = Memory(self._reloaded(pointer), *numbers)
            else:
                self.scalars[value] = self._reloaded(self.scalars[value])

    def _size(self, size: Index) -> Index:
        return size if isinstance(size, int) else self._reloaded(size)

    def _reloaded(self, name: str) -> str:
        if name in self._fetchers:
            return self.fetched(self._fetchers[name])
        if name not in self._slots:
            return name
        type, slot = self._slots[name]
        fresh = self.let(f"load {type}, ptr {slot}")
        self._slots[fresh] = type, slot
        return fresh
