"""Kernels that differ only in their sizes become one, which takes those as arguments."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import gcd

from conversion.codegen.kernels.strides import flatten
from conversion.codegen.marks import HOT, KERNEL, entry_in
from conversion.codegen.ops import Flatten, Size
from conversion.dialects import arith, cf, scf
from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func
from conversion.emit import Builder
from conversion.interfaces.constants import integer_constant, scalar_constant
from conversion.ir import Operation, Region, Value
from conversion.rewrite.passes import register_pass
from typeconv import DYNAMIC, INDEX, FunctionType, MemRefType, VectorType

_SHORTEST_LOOP = 32
"""LLVM vectorises a loop shorter than this well only if it knows the trip count."""

Use = tuple[Operation, int]


class _KernelForm:
    """A kernel's structure as a key, without the sizes that it is as fast without knowing."""

    def __init__(self, kernel: Func) -> None:
        self.kernel, self.uses, self.sizes = kernel, list[Use](), list[int]()
        self._numbers: dict[Value, int] = {}
        self._parts: list[Hashable] = []
        self._stepping: set[Value] = set()  # values that depend on the counter of a vectorised loop
        self._add(kernel.body)
        self.key = tuple(self._parts)

    def _add(self, region: Region) -> None:
        self._define(region.args)
        for op in region:
            if isinstance(op, arith.Constant | Size):
                continue
            is_inner = isinstance(op, scf.For) and _is_left_to_llvm(op.body)
            steps = not self._stepping.isdisjoint(op.operands)
            self._parts += type(op), *op.attribute_key(), isinstance(op, cf.Assert) and op.location
            for position, value in enumerate(op.operands):
                size = integer_constant(value) if value.type is INDEX else None
                if isinstance(value.producer, Size):
                    size = value.producer.value
                elif size is not None and not _may_vary(op, position, size, is_inner, steps):
                    size = None
                if size is not None:
                    self.uses.append((op, position))
                    self.sizes.append(size)
                    self._parts.append(None)
                else:
                    self._parts.append(scalar_constant(value) or self._numbers[value])
            self._stepping.update(op.results * steps, op.regions[0].args[:1] if is_inner else ())
            for inner in op.regions:
                self._add(inner)
            self._define(op.results)
        self._parts.append(Region)

    def _define(self, values: Sequence[Value]) -> None:
        for value in values:
            self._numbers[value] = len(self._numbers)
            self._parts.append(value.type.element if _is_only_flattened(value) else (value.type,))


def _may_vary(op: Operation, position: int, size: int, is_inner: bool, steps: bool) -> bool:
    if isinstance(op, scf.For):
        return position == 1 and (size >= _SHORTEST_LOOP or not is_inner)
    return isinstance(op, arith.AddI) or not steps


def _is_left_to_llvm(body: Region) -> bool:
    return not any(
        op.regions or isinstance(op, Call) or VectorType in map(type, op.result_types)
        for op in body
    )


def _is_only_flattened(value: Value) -> bool:
    if value.producer or not (isinstance(value.type, MemRefType) and value.type.is_static):
        return False
    return all(_only_flattens(op) for op in value.users)


def _only_flattens(op: Operation) -> bool:
    is_same = isinstance(op, Flatten) and op.result.type.element is op.source.type.element
    return is_same and not any(stride.uses for stride in op.results[1:])


@register_pass("codegen-share-kernels")
def share_kernels(module: Module) -> None:
    """Merges kernels that differ only in their sizes."""
    kernels = [
        op for op in module.body if isinstance(op, Func) and {KERNEL, HOT} <= {*op.attributes}
    ]
    alike: dict[Hashable, list[_KernelForm]] = defaultdict(list)
    for kernel in kernels if len(kernels) > 1 else ():
        if all(_is_only_flattened(x) for x in kernel.body.args if isinstance(x.type, MemRefType)):
            alike[(form := _KernelForm(kernel)).key].append(form)
    shared = {}
    for group in (group for group in alike.values() if len(group) > 1):
        for form, sizes in zip(group, _take_sizes(group), strict=True):
            shared[form.kernel.symbol] = group[0].kernel.symbol, sizes
        for form in group[1:]:
            form.kernel.erase()
    for call in entry_in(module).skim() if shared else ():
        if isinstance(call, Call) and call.callee in shared:
            b, (callee, sizes) = Builder.ahead_of(call), shared[call.callee]
            flat = (
                flatten(b, x)[0] if isinstance(x.type, MemRefType) else x for x in call.operands
            )
            call.set_operands([*flat, *map(b.index, sizes)])
            call.set_attribute("callee", callee)


def _take_sizes(group: Sequence[_KernelForm]) -> list[list[int]]:
    """Makes the sizes that differ arguments of the group's first kernel.

    Gives the sizes that the callers of each kernel must pass.
    """
    kernel, body = group[0].kernel, group[0].kernel.body
    for argument in body.args:
        for op in argument.users if isinstance(argument.type, MemRefType) else ():
            op.result.replace_with(argument)
            op.erase()
        if isinstance(argument.type, MemRefType):
            argument.type = MemRefType((DYNAMIC,), argument.type.element)
    parameters: dict[tuple[int, ...], Value] = {}
    for (op, position), sizes in zip(
        group[0].uses, zip(*(x.sizes for x in group), strict=True), strict=True
    ):
        if len(set(sizes)) > 1:
            if sizes not in parameters:
                body.args.append(parameters.setdefault(sizes, Value(INDEX)))
            # Next to its use, so that in a task too LLVM sees that no loop needs a remainder.
            size = Builder.ahead_of(op).scalar(parameters[sizes]) * _unit(sizes)
            op.set_operand(position, size.value)
    kernel.set_attribute("function_type", FunctionType(tuple(body.arg_types), ()))
    return [[sizes[i] // _unit(sizes) for sizes in parameters] for i in range(len(group))]


def _unit(sizes: Sequence[int]) -> int:
    return gcd(64, *sizes)
