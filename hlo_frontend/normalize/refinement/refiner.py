"""Goes through a function in order, and gives each value the sizes that are known by then."""

import re
from collections.abc import Hashable, Sequence
from itertools import count

from conversion.dialects import arith, tensor
from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func
from conversion.emit import Builder
from conversion.ir import DenseElements, DictAttr, Error, Operation, Region, ScalarAttr, Value
from conversion.ir.redundancy import eliminate_dead_code
from conversion.ir.unregistered import UnregisteredOp
from conversion.rewrite.greedy import apply_once
from conversion.rewrite.rules import Refusal
from conversion.rewrite.signatures import ORIGINAL_TYPE
from conversion.weights.record import weight_arguments
from hlo_frontend.dialect import chlo, shapes
from hlo_frontend.dialect.base import HloOp
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.control import Branching, If, While
from hlo_frontend.dialect.elementwise import Convert
from hlo_frontend.dialect.movement import Constant, GetDimensionSize
from hlo_frontend.dialect.type_limits import exceeds_bounds
from hlo_frontend.normalize.keeping import ATTRIBUTES, KEPT, kept_functions, settle_kept_functions
from hlo_frontend.normalize.refinement import folding
from hlo_frontend.normalize.refinement.folding import Entries, integers_of
from hlo_frontend.normalize.refinement.inference import (
    infer_results,
    scan_arguments,
    scan_results,
    sharpen,
)
from hlo_frontend.normalize.refinement.twins import twin_rules
from typeconv import DYNAMIC, INDEX, FunctionType, Shape, TensorType, Type, compatible_shapes

_ON_SIZES = tensor.Dim, tensor.Cast, tensor.Extract, tensor.FromElements, arith.IndexCast


def refine_entry(module: Module, function: Func, given: Sequence[Shape | None]) -> None:
    """Gives a normalized function's arguments these shapes, and propagates them.

    A size that is DYNAMIC, or a shape that is None, stays as it is.
    """
    weights = weight_arguments(function)
    pairs = enumerate(zip(function.body.args, function.argument_names, strict=True))
    arguments = [pair for position, pair in pairs if position not in weights]
    if len(given) != len(arguments):
        raise Error(
            f"@{function.symbol} takes {len(arguments)} arguments, but got {len(given)} shapes"
        )
    before = function.body.arg_types
    for position, ((argument, name), shape) in enumerate(zip(arguments, given, strict=True)):
        if shape is not None:
            type = argument.type
            if not _fits(shape, type):
                spelled = tuple(None if size == DYNAMIC else size for size in shape)
                which = f" (it is {name})" if name else ""
                raise Error(
                    f"argument {position} is a {type}, so cannot have shape {spelled}{which}"
                )
            sharpen(argument, shape, function)
    values = (x for op in function.body.skim() for x in op.results)
    if function.body.arg_types == before and all(x.type.is_static for x in values):
        return
    _Refiner(module).function(function)
    if kept_functions(module):
        settle_kept_functions(module)
    if all(type.is_static for type in function.type.inputs):
        module.attributes.pop("jax.uses_shape_polymorphism", None)


def _fits(shape: Shape, type: Type) -> bool:
    is_like = isinstance(type, TensorType) and compatible_shapes(shape, type.shape)
    return is_like and not exceeds_bounds(type.with_shape(shape), type)


class _Refiner:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._originals = {op.symbol: op for op in module.body if isinstance(op, Func)}
        self._copies: dict[Hashable, Func] = {}
        self._sizes: set[Value] = set()  # the constants that were computed from sizes
        self._declared = {  # what ops that we cannot see into were written for
            op: op.operand_types for op in module.skim() if isinstance(op, UnregisteredOp)
        }

    def function(self, function: Func) -> None:
        """Refines a function whose argument types are already set."""
        self._region(function.body)
        eliminate_dead_code(function.body)
        results = tuple(value.type for value in function.body.yielded)
        _set_type(function, FunctionType(tuple(function.body.arg_types), results))

    def _region(self, region: Region) -> None:
        for op in region:
            if not op.is_terminator:
                self._op(op)

    def _op(self, op: Operation) -> None:
        if isinstance(op, While):
            self._loop(op)
        elif isinstance(op, Branching):
            self._branches(op)
        elif isinstance(op, Call):
            self._call(op)
        elif isinstance(op, chlo.Scan):
            self._scan(op)
        elif isinstance(op, shapes.Assuming):
            self._inline(op, op.body)  # its witness's constraints stand before it
        elif isinstance(op, shapes.Constraint):
            _check_constraint(op)
        elif isinstance(op, CustomCall) and op.target == "shape_assertion":
            _check_assertion(op)
        elif isinstance(op, UnregisteredOp):
            _cast_operands(op, self._declared.get(op, op.operand_types))
        elif isinstance(op, HloOp | shapes.Shaping | shapes.Measure) or _works_on_sizes(op):
            self._plain(op)
        else:
            note = "give the shapes when the module is lowered from HLO"
            raise Error(f"cannot work out the shapes of '{op.name}'", op.location, [note])

    def _plain(self, op: Operation) -> None:
        for region in op.regions:
            self._region(region)
        infer_results(op)
        if (entries := folding.folded(op)) is not None:
            is_size = isinstance(op, GetDimensionSize) or any(x in self._sizes for x in op.operands)
            if all(x in self._sizes for x in op.operands):
                folding.refuse_overflow(op)
            op.replace_with([constant := _constant(op, entries, op.result.type)])
            self._sizes.update([constant] * is_size)
        elif isinstance(op, tensor.Cast):
            op.replace_with([_cast(op, op.source, op.result.type)])
        elif twin_rules[type(op)]:
            previous, parent, following = op.previous, op.parent, op.next
            try:
                apply_once(op, twin_rules)
            except Refusal:
                return
            assert parent is not None
            new = previous.next if previous else parent.first
            while new is not None and new is not following:
                current, new = new, new.next
                self._plain(current)

    def _loop(self, op: While) -> None:
        """Refines a loop. A size of an initial value stays static if the body preserves it."""
        for position, initial in enumerate(op.initials):
            is_invariant = op.body.yielded[position] is op.body.args[position]
            if is_invariant and integers_of(initial) is not None:
                for value in (op.condition.args, op.body.args, op.results):
                    value[position].replace_with(initial)
        carried = [value.type.shape for value in op.initials]
        while True:
            body = op.body.clone()
            self._with_arguments(op, body, carried)
            given = zip(body.args, body.yielded, strict=True)
            settled = [_common([x.type.shape, y.type.shape]) for x, y in given]
            declared = zip(settled, op.body.arg_types, strict=True)
            settled = [tuple(map(max, shape, type.shape)) for shape, type in declared]
            if settled == [type.shape for type in body.arg_types]:
                break
            _discard(body)
            carried = settled
        _discard(op.body)
        op.set_regions([op.condition, body])
        self._with_arguments(op, op.condition, settled)
        for owner in (op, body.terminator):
            _cast_operands(owner, body.arg_types)
        for result, type in zip(op.results, body.arg_types, strict=True):
            result.type = type

    def _with_arguments(self, op: Operation, region: Region, given: Sequence[Shape]) -> None:
        for argument, shape in zip(region.args, given, strict=True):
            sharpen(argument, shape, op)
        self._region(region)

    def _scan(self, op: chlo.Scan) -> None:
        self._with_arguments(op, op.body, scan_arguments(op))
        for result, shape in zip(op.results, scan_results(op), strict=True):
            sharpen(result, shape, op)

    def _branches(self, op: Branching) -> None:
        """Refines the branches, or inlines the one that a constant selects.

        The others need not be valid for these sizes.
        """
        if (selector := integers_of(op.selector)) is not None:
            index = int(not selector[0]) if isinstance(op, If) else selector[0]
            self._inline(op, op.branches[index if 0 <= index < len(op.branches) else -1])
            return
        for branch in op.branches:
            self._region(branch)
        for position, result in enumerate(op.results):
            sharpen(result, _common([x.yielded[position].type.shape for x in op.branches]), op)

    def _inline(self, op: Operation, region: Region) -> None:
        assert op.parent is not None
        self._region(region)
        for inner in region.body():
            inner.detach()
            op.parent.insert(inner, op)
        op.replace_with(list(region.yielded))

    def _call(self, op: Call) -> None:
        """Calls a copy of the function that is specialized to the call's shapes and known sizes."""
        original = self._originals[op.callee]
        if original.is_declaration and original.symbol not in kept_functions(self._module):
            _cast_operands(op, original.type.inputs)
            return
        known = tuple(integers_of(x) if x in self._sizes else None for x in op.operands)
        results = _declared_results(op) if original.is_declaration else ()
        key = op.callee, tuple(op.operand_types), known, results
        if key not in self._copies:
            self._copies[key] = copy = original.clone()
            taken = self._module.symbols()
            symbol = next(x for n in count() if (x := f"{op.callee}_{n}") not in taken)
            copy.attributes |= {"sym_name": symbol, "sym_visibility": "private"}
            self._module.body.insert(copy)
            if copy.is_declaration:
                _set_type(copy, FunctionType(tuple(op.operand_types), results))
            else:
                self._specialize(copy, op.operand_types, known)
        op.set_attribute("callee", self._copies[key].symbol)
        for result, type in zip(op.results, self._copies[key].type.results, strict=True):
            result.type = type

    def _specialize(
        self, function: Func, types: Sequence[Type], known: Sequence[Sequence[int] | None]
    ) -> None:
        for argument, type, entries in zip(function.body.args, types, known, strict=True):
            argument.type = type
            if entries is not None:
                assert function.body.first is not None
                argument.replace_with(constant := _constant(function.body.first, [*entries], type))
                self._sizes.add(constant)
        self.function(function)


def _works_on_sizes(op: Operation) -> bool:
    return isinstance(op, _ON_SIZES) or (op.name.startswith("arith.") and not op.result.type.rank)


def _common(candidates: Sequence[Shape]) -> Shape:
    return tuple(x[0] if len(set(x)) == 1 else DYNAMIC for x in zip(*candidates, strict=True))


def _discard(region: Region) -> None:
    for op in region:
        op.erase()


def _constant(before: Operation, entries: Entries, type: Type) -> Value:
    b = Builder()
    b.move_before(before)
    if not isinstance(type, TensorType):
        return b.emit(arith.Constant, [], type, {"value": ScalarAttr.of(entries[0], type)})
    dense = DenseElements.of(
        entries, type.element, type.shape if type.is_static else [len(entries)]
    )
    if type.element is INDEX and type.rank == 1:
        return b.emit(shapes.ConstShape, [], dense.type, {"shape": dense})
    kind = arith.Constant if type.element is INDEX else Constant
    return b.emit(kind, [], dense.type, {"value": dense})


def _cast(before: Operation, value: Value, type: Type) -> Value:
    if value.type is type:
        return value
    b = Builder()
    b.move_before(before)
    return b.emit(tensor.Cast if type.element is INDEX else Convert, [value], type)


def _cast_operands(op: Operation, types: Sequence[Type]) -> None:
    op.set_operands([_cast(op, x, type) for x, type in zip(op.operands, types, strict=True)])


def _declared_results(call: Call) -> tuple[Type, ...]:
    """The result types of a kept custom call, from the operands that hold their shapes."""
    attributes = call.attributes.get(ATTRIBUTES, DictAttr()).as_dict()
    stand_in = CustomCall((), call.result_types, attributes, location=call.location)
    stand_in.set_attribute("call_target_name", call.attributes[KEPT])
    stand_in.operands = call.operands
    infer_results(stand_in)
    return tuple(stand_in.result_types)


def _set_type(function: Func, type: FunctionType) -> None:
    function.set_attribute("function_type", type)
    for key, types in (("arg_attrs", type.inputs), ("res_attrs", type.results)):
        if entries := [entry.as_dict() for entry in function.attributes.get(key, ())]:
            for entry, new in zip(entries, types, strict=True):
                if ORIGINAL_TYPE in entry:
                    entry[ORIGINAL_TYPE] = entry[ORIGINAL_TYPE].with_shape(new.shape)
            function.set_attribute(key, tuple(map(DictAttr.of, entries)))


def _check_assertion(op: CustomCall) -> None:
    holds, *sizes = [integers_of(value) for value in op.operands] or [None]
    if holds is None or op.results:
        return
    if all(holds):
        op.erase()
        return
    numbers = {str(position): str(size[0]) for position, size in enumerate(sizes) if size}
    message = str(op.attributes.get("error_message", "a shape assertion fails"))
    raise Error(re.sub(r"\{(\d+)\}", lambda x: numbers.get(x[1], "?"), message))


def _check_constraint(op: shapes.Constraint) -> None:
    operands = [x for value in op.operands if (x := integers_of(value)) is not None]
    if isinstance(op, shapes.AssumingAll) or not operands or len(operands) < len(op.operands):
        return
    if isinstance(op, shapes.Require):
        holds, problem = all(operands[0]), op.message
    elif isinstance(op, shapes.Equal):
        holds, problem = len(set(operands)) == 1, f"the shapes {operands} are not equal"
    else:
        holds = folding.broadcast_of(operands) is not None
        problem = f"the shapes {operands} do not broadcast"
    if not holds:
        raise Error(problem, op.location)
    b = Builder()
    b.move_before(op)
    op.replace_with([b.emit(shapes.ConstWitness, [], shapes.WITNESS, {"passing": True})])
