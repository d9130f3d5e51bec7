"""StableHLO's reference interpreter, which jaxlib ships: a second reference for small modules."""

from collections.abc import Sequence

import numpy as np

from conversion.child import Child
from conversion.dialects.builtin import Module
from conversion.emit import Builder
from conversion.ir import DenseElements, Error, Value
from conversion.ir.arrays import array_of
from conversion.runtime.arrays import Array, dtype_of
from conversion.syntax.parser import parse_module
from hlo_frontend.checking.fragments import Fragment
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.elementwise import Imag, Real
from hlo_frontend.importers.borrowing import bytes_of
from hlo_frontend.normalize.signatures import fix_argument
from hlo_frontend.source import entry_of
from typeconv import ComplexType, FunctionType

_MOST_ELEMENTS, _SECONDS = 100_000, 10  # it takes microseconds for each element

_interpreter = Child()


def interpret(whole: Fragment, inputs: Sequence[Array]) -> list[Array] | None:
    """None where the module is large, or has more than the specification defines."""
    ops = [inner for op in whole.ops for inner in op.walk()]
    types = [value.type for op in ops for value in (*op.operands, *op.results)]
    if any(isinstance(op, CustomCall) or not op.name.startswith("stablehlo.") for op in ops):
        return None
    if not all(x.is_static for x in types) or sum(x.size for x in types) > _MOST_ELEMENTS:
        return None
    try:
        printed = _interpreter.call(_run, str(_closed(whole, inputs)), timeout=_SECONDS)
        constants = [parse_module(f"%c = stablehlo.constant {x}").body.first for x in printed]
    except Error:
        return None
    parts = (array_of(op.attributes["value"]) for op in constants if op)
    return [
        np.stack([next(parts), next(parts)], -1).view(dtype_of(x.type.element))[..., 0]
        if isinstance(x.type.element, ComplexType)
        else next(parts)
        for x in whole.results
    ]


def _closed(whole: Fragment, inputs: Sequence[Array]) -> Module:
    """With its inputs as constants, and complex results as two parts: jaxlib returns no others."""
    known = dict(zip(entry_of(whole.home).body.args, inputs, strict=True))
    main = entry_of(module := whole.module())
    for position, array in enumerate(whole.inputs(known)):
        type = main.type.inputs[position]
        fix_argument(main, position, DenseElements.from_bytes(type, bytes_of(array)))
    main.body.args.clear()
    end = main.body.terminator
    end.set_operands([part for x in end.operands for part in _parts(Builder.ahead_of(end), x)])
    main.set_attribute("function_type", FunctionType((), tuple(end.operand_types)))
    return module


def _parts(b: Builder, value: Value) -> list[Value]:
    if not isinstance(element := value.type.element, ComplexType):
        return [value]
    type = value.type.with_element(element.part)
    return [b.create(kind, [value], [type]).result for kind in (Real, Imag)]


def _run(text: str) -> list[str]:
    from jax.extend.mlir import ir
    from jax.extend.mlir.dialects import stablehlo
    from jax.interpreters.mlir import make_ir_context

    with make_ir_context():
        return [str(x) for x in stablehlo.eval_module(ir.Module.parse(text), [])]
