"""Leaves chosen composites, custom calls and ops as calls, for a backend to match or supply."""

import warnings
from collections.abc import Collection, Hashable
from itertools import count
from typing import Any

from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, CallLike, Func, Return
from conversion.ir import (
    UNIT,
    Attribute,
    DenseArray,
    DenseElements,
    DictAttr,
    Operation,
    Region,
    ScalarAttr,
    SymbolRef,
)
from conversion.ir.redundancy import structure
from conversion.ir.unregistered import UnregisteredOp
from conversion.rewrite.passes import register_pass
from conversion.transforms.inline import (
    callees_first,
    calls_among,
    defined_functions,
    inline_call,
)
from hlo_frontend.dialect.base import HloOp
from hlo_frontend.dialect.calls import Composite, CustomCall
from hlo_frontend.dialect.control import ControlFlow
from hlo_frontend.dialect.distributed import holds_token
from typeconv import F64, I64, FloatType, FunctionType, IntegerType

KEPT = "conversion.kept"
"""An attribute of a function and of its calls: the name of what they stand for."""

ATTRIBUTES = "conversion.attributes"
VERSION = "conversion.version"

_SAID_BY_THE_CALL = "call_target_name", "operandSegmentSizes", "resultSegmentSizes"


@register_pass("hlo-keep-as-calls")
def keep_as_calls(module: Module, *, names: str | Collection[str] = "") -> None:
    """Makes calls, which `hlo-normalize` leaves, of the composites, custom calls and ops `a,b`."""
    names = names.replace(",", " ").split() if isinstance(names, str) else names
    symbols, found = module.symbols(), set()
    pairs = [(op, _name_of(op)) for op in module.body.walk() if _can_be_kept(op)]
    unused = (symbol for n in count() if (symbol := f"kept.{n}") not in symbols)
    for op, name in pairs:
        if name in names:
            found.add(name)
            _replace_by_call(module, op, name, next(unused))
    for name in dict.fromkeys(names):
        if name not in found:
            from difflib import get_close_matches

            present = {other for _, other in pairs}
            close = [x for x in present if x.endswith(f".{name}")] or get_close_matches(
                name, present
            )
            hint = f"; did you mean '{close[0]}'?" if close else ""
            warnings.warn(f"the module has no '{name}' to keep{hint}", stacklevel=4)


def _can_be_kept(op: Operation) -> bool:
    is_op = isinstance(op, HloOp | Composite | UnregisteredOp)
    return is_op and not isinstance(op.parent_op, Module) and op.next is not None


def _name_of(op: Operation) -> str:
    if isinstance(op, Composite):
        return op.composite_name
    return op.target if isinstance(op, CustomCall) else op.name


def _replace_by_call(module: Module, op: Operation, name: str, symbol: str) -> None:
    captured = (x for region in op.regions for x in region.captures())
    operands = [*op.operands, *dict.fromkeys(x for x in captured if x not in op.operands)]
    type = FunctionType(tuple(x.type for x in operands), tuple(op.result_types))
    marks, body = {KEPT: name, **_attributes_of(op)}, Region()
    call = Call(operands, op.result_types, {"callee": symbol, **marks}, location=op.location)
    assert op.parent is not None
    op.parent.insert(call, op)
    for old, new in zip(op.results, call.results, strict=True):
        old.replace_with(new)
    if _is_external(op):
        op.erase()
    else:
        body, own_count = Region(type.inputs), len(op.operands)
        op.detach()
        body.insert(op)
        inside = dict(zip(operands, body.args, strict=True))
        for inner in op.walk()[1:]:
            inner.set_operands([inside.get(x, x) for x in inner.operands])
        op.set_operands(body.args[:own_count])
        body.insert(Return(op.results, location=op.location))
    attributes = {"sym_name": symbol, "function_type": type, "sym_visibility": "private", **marks}
    module.body.insert(Func((), (), attributes, [body], op.location))


def _is_external(op: Operation) -> bool:
    """Whether the op becomes a declaration, for the backend to supply.

    An op with a region cannot, since a declaration has no place for it.
    """
    if isinstance(op, Composite) or op.regions or (isinstance(op, CustomCall) and op.callees):
        return False
    does_io = any(map(holds_token, op.result_types))
    return does_io or isinstance(op, CustomCall | UnregisteredOp)


def _attributes_of(op: Operation) -> dict[str, Attribute]:
    own = {k: _as_specified(op, k) for k in op.attributes if k not in _SAID_BY_THE_CALL}
    marks: dict[str, Attribute] = {}
    if isinstance(op, Composite):
        own = op.options.as_dict()
        marks = {VERSION: ScalarAttr.of(op.version, I64)} if op.version else {}
    elif isinstance(op, UnregisteredOp):
        own |= own.pop("<properties>", DictAttr()).as_dict()
    return marks | ({ATTRIBUTES: _builtin(own)} if own else {})


def _as_specified(op: Operation, key: str) -> Any:
    """An attribute's value, with a record's fields under the specification's names, not ours."""
    field, value = op.schema.by_key.get(key), op.attributes[key]
    names = getattr(field.kind, "keys", None) if field else None
    return dict(zip(names, value, strict=True)) if names else value


def _builtin(value: Any) -> Attribute:
    """Converts a value to builtin attributes, which every MLIR tool reads.

    A dialect's attribute becomes its text.
    """
    if hasattr(value, "_asdict"):
        value = value._asdict()
    match value:
        case bool() | str() | ScalarAttr() | DenseArray() | IntegerType() | FloatType():
            return value
        case DenseElements():
            return value.with_type(value.type.with_shape(value.type.shape))
        case int() | float():
            return ScalarAttr.of(value, I64 if isinstance(value, int) else F64)
        case DictAttr():
            return _builtin(value.as_dict())
        case dict():
            return DictAttr.of({k: _builtin(x) for k, x in value.items() if x is not None})
        case tuple():
            return tuple(map(_builtin, value))
        case SymbolRef(name):
            return name
    return UNIT if value == UNIT else str(value)


def kept_functions(module: Module) -> dict[str, Func]:
    return {op.symbol: op for op in module.body if isinstance(op, Func) and KEPT in op.attributes}


def settle_kept_functions(module: Module) -> None:
    """Merges equal kept functions, drops unused ones, and names the rest.

    It runs after other calls are inlined.
    """
    defined = defined_functions(module)
    pending = calls_among(module.skim(), defined)
    for call in pending:
        if not all(isinstance(x, ControlFlow | Func | Module) for x in call.ancestors()):
            # The region of a reduction becomes scalar code, which can call nothing on tensors.
            pending += calls_among(inline_call(call, defined[call.callee]), defined)

    kept = kept_functions(module)
    functions = defined | kept
    calls = {name: calls_among(x.body.skim(), functions) for name, x in functions.items()}
    order, firsts, merged = callees_first(calls), dict[Hashable, str](), dict[str, str]()
    for name in order:
        _redirect(calls[name], merged)
        if name in kept:
            marks = {k: x for k, x in kept[name].attributes.items() if k != "sym_name"}
            merged[name] = firsts.setdefault((DictAttr.of(marks), structure(kept[name].body)), name)

    used = [name for name, x in functions.items() if name not in kept or x.is_public]
    for name in used:
        used += dict.fromkeys(x.callee for x in calls[name] if x.callee not in used)
    for name in kept.keys() - set(used):
        kept[name].erase()
    _rename(module, [kept[x] for x in used if x in kept and not kept[x].is_public])


def _rename(module: Module, functions: list[Func]) -> None:
    taken = module.symbols().keys() - {function.symbol for function in functions}
    renamed = {}
    for function in functions:
        name = function.attributes[KEPT]
        choices = (f"{name}_{n}" if n else name for n in count())
        renamed[function.symbol] = symbol = next(x for x in choices if x not in taken)
        taken.add(symbol)
        function.set_attribute("sym_name", symbol)
    _redirect([op for op in module.skim() if isinstance(op, Call)], renamed)


def _redirect(calls: Collection[CallLike], symbols: dict[str, str]) -> None:
    for call in calls:
        if call.callee in symbols:
            key = "decomposition" if isinstance(call, Composite) else "callee"
            call.set_attribute(key, symbols[call.callee])
