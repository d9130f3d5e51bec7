"""Replaces each global that no function stores to by its constant or its initializer's result."""

from collections.abc import Sequence

from conversion.dialects import arith
from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, CallLike, Func, Return
from conversion.dialects.global_values import (
    Access,
    Address,
    Global,
    IndirectLoad,
    IndirectStore,
    Initializer,
    Load,
    Store,
    UtilLoad,
    UtilStore,
)
from conversion.emit import Builder
from conversion.ir import DenseElements, Error, Operation, ScalarAttr, SymbolRef, Value
from conversion.ir.module import module_of
from conversion.ir.unregistered import UnregisteredOp
from conversion.transforms.inline import defined_functions
from hlo_frontend.dialect.base import compatible
from hlo_frontend.dialect.elementwise import Convert
from hlo_frontend.dialect.movement import Constant
from typeconv import INDEX, FunctionType, TensorType, Type

_Uses = dict[Global, list[Operation]]


def freeze_globals(module: Module) -> None:
    """Removes each global that is only read and whose value is known. The others stay."""
    _use_func_dialect(module)
    uses, defined = _find_uses(module), _globals_in(module)
    initializers = [op for op in module.body if isinstance(op, Initializer)]
    if not _is_read_before_set(module, initializers):
        for initializer in initializers:
            _call_in_place_of_loads(initializer, uses, defined)
    for variable, users in uses.items():
        is_known = isinstance(variable.initial, DenseElements | ScalarAttr) or not users
        if is_known and all(isinstance(op, Load) for op in users):
            for op in users:
                b = Builder.ahead_of(op)
                op.replace_with([_as_loaded(b, _constant(b, variable), op)])
            variable.erase()


def refuse_globals(module: Module) -> None:
    """Raises an error for any global or initializer that `freeze_globals` has left."""
    for op in module.body:
        if isinstance(op, Initializer) and not any(isinstance(x, Store) for x in op.skim()):
            raise op.error("sets no global, and has no other meaning in a lowered program")
    for variable, users in _find_uses(module).items():
        if writer := next((op for op in users if not isinstance(op, Load)), None):
            raise Error(
                f"'{writer.name}' may change @{variable.symbol}, but a lowered program keeps no"
                " state between calls",
                writer.location,
                ["name an entry that only reads it, or make it an argument and a result"],
            )
        raise Error(f"the value of @{variable.symbol} is not in the file", variable.location)


def _use_func_dialect(module: Module) -> None:
    for op in module.skim():
        kind = next((x for x in (Func, Call, Return) if isinstance(op, x)), None)
        if kind is not None and op.name.startswith(("util.", "ml_program.")):
            attributes = {k: x for k, x in op.attributes.items() if k != "tied_operands"}
            b, regions = Builder.ahead_of(op), op.take_regions()
            op.replace_with(
                b.create(kind, op.operands, op.result_types, attributes, regions).results
            )


def _find_uses(module: Module) -> _Uses:
    defined = _globals_in(module)
    uses: _Uses = {variable: [] for variable in defined.values()}
    for op in module.skim():
        if isinstance(op, Address):
            _access_directly(op)
    for op in module.skim():
        if isinstance(op, Access) and module_of(op) is module:
            if op.path not in defined:
                raise op.error(f"names @{op.path.name}, which is not a global of this module")
            uses[defined[op.path]].append(op)
        elif isinstance(op, UnregisteredOp):
            for path in map(SymbolRef, op.symbols_named):
                if path in defined:
                    uses[defined[path]].append(op)
    return uses


def _globals_in(module: Module) -> dict[SymbolRef, Global]:
    """The module's globals by path, with those of each inner module that only holds globals."""
    found = {}
    for name, op in module.symbols().items():
        if isinstance(op, Global):
            found[SymbolRef(name)] = op
        elif isinstance(op, Module) and all(isinstance(x, Global | Module) for x in op.body):
            found |= {SymbolRef(name, (x.name, *x.nested)): y for x, y in _globals_in(op).items()}
    return found


def _access_directly(address: Address) -> None:
    for op in address.result.users:
        b, named = Builder.ahead_of(op), {"global": address.path}
        if isinstance(op, IndirectLoad):
            op.replace_with(b.create(UtilLoad, [], op.result_types, named).results)
        elif isinstance(op, IndirectStore) and op.value is not address.result:
            op.replace_with(b.create(UtilStore, [op.value], [], named).results)
    if not address.result.uses:
        address.erase()


def _constant(b: Builder, variable: Global) -> Value:
    value = variable.initial
    assert isinstance(value, DenseElements | ScalarAttr)
    if isinstance(value, DenseElements):
        value = DenseElements(value.type, value.data, variable.symbol)
    is_hlo = isinstance(value.type, TensorType) and value.type.element is not INDEX
    return b.emit(Constant if is_hlo else arith.Constant, [], value.type, {"value": value})


def _as_loaded(b: Builder, value: Value, load: Operation) -> Value:
    type: Type = load.result.type
    if not compatible(value.type, type):
        raise load.error(f"gives a {type}, but its global holds a {value.type}")
    return value if value.type is type else b.emit(Convert, [value], type)


def _is_read_before_set(module: Module, initializers: Sequence[Initializer]) -> bool:
    """Whether an initializer reads a global that a later one sets, so that it has two values."""
    functions = defined_functions(module)
    read: set[SymbolRef] = set()
    for initializer in initializers:
        ops, callees = list(initializer.skim()), set()
        for op in ops:  # it grows by the functions that are called
            if isinstance(op, CallLike) and op.callee in functions and op.callee not in callees:
                callees.add(op.callee)
                ops += functions[op.callee].skim()
        if any(isinstance(op, Store) and op.path in read for op in ops):
            return True
        read.update(op.path for op in ops if isinstance(op, Load))
    return False


def _call_in_place_of_loads(
    initializer: Initializer, uses: _Uses, defined: dict[SymbolRef, Global]
) -> None:
    """An initializer that alone sets its globals, once each, becomes a function that gives them."""
    order = {op: position for position, op in enumerate(initializer.body.skim())}
    stores = {defined[op.path]: op for op in order if isinstance(op, Store)}
    for variable, store in stores.items():
        others = [op for op in uses[variable] if op is not store]
        are_later_loads = all(
            isinstance(op, Load) and order.get(op, len(order)) > order[store] for op in others
        )
        if not are_later_loads or store.parent is not initializer.body:
            return
    name = f"initializer of {', '.join(variable.symbol for variable in stores)}"
    types = tuple(store.operands[0].type for store in stores.values())
    for position, (variable, store) in enumerate(stores.items()):
        for op in uses[variable]:
            if op is not store:
                b = Builder.ahead_of(op)
                given = store.value
                if op not in order:
                    given = b.create(Call, [], types, {"callee": name}).results[position]
                op.replace_with([_as_loaded(b, given, op)])
        uses[variable] = []
    if stores:
        initializer.body.terminator.set_operands(x.operands[0] for x in stores.values())
        for store in stores.values():
            store.erase()
        signature = {"function_type": FunctionType((), types), "sym_visibility": "private"}
        attributes, body = {"sym_name": name, **signature}, initializer.take_regions()
        Builder.ahead_of(initializer).create(Func, (), (), attributes, body)
        initializer.erase()
