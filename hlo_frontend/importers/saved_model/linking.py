"""Puts the functions of several modules into one."""

from itertools import count

from conversion.dialects.builtin import Module
from conversion.dialects.func import CallLike, Func
from conversion.ir import Error
from hlo_frontend.dialect.calls import CustomCall


def link(part: Module, whole: Module, reserved: set[str]) -> Func:
    """Moves all of `part` into `whole`, where it is private, and gives its `main`."""
    own, present = part.symbols(), whole.symbols()
    if not isinstance(main := own.get("main"), Func):
        raise Error("the module of an XlaCallModule has no function @main")
    taken, renamed = {*own, *present, *reserved}, {}
    for name, op in own.items():
        if isinstance(op, Func) and (name in present or name in reserved):
            renamed[name] = next(x for n in count(1) if (x := f"{name}_{n}") not in taken)
            taken.add(renamed[name])
        elif name in present:
            if op.attributes != present[name].attributes:
                raise Error(f"the SavedModel's modules disagree on what @{name} is")
            op.erase()
    for op in part.body.skim():
        if isinstance(op, Func):
            op.set_attribute("sym_name", renamed.get(op.symbol, op.symbol))
            op.set_attribute("sym_visibility", "private")
        elif isinstance(op, CallLike):
            key = op.schema.attributes["callee"].key
            op.set_attribute(key, renamed.get(op.callee, op.callee))
        elif isinstance(op, CustomCall) and op.callees:
            op.set_attribute("called_computations", tuple(renamed.get(x, x) for x in op.callees))
    for op in part.body:
        op.detach()
        whole.body.insert(op)
    for key, value in part.attributes.items():
        if key != "sym_name" and not whole.attributes.get(key):
            whole.set_attribute(key, value)
    return main
