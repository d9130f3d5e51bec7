"""Parts of kernels, as functions that all kernels which need them can call."""

from collections.abc import Callable, Hashable, Sequence

from conversion.codegen.marks import HOT, SUBROUTINE
from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func, Return
from conversion.emit import Builder
from conversion.interfaces.constants import scalar_constant
from conversion.ir import UNIT, Region, Value
from conversion.ir.redundancy import structure
from typeconv import FunctionType


class Subroutines:
    """Those of one module. Each is there once, ahead of its callers."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._symbols: dict[Hashable, str] = {}

    def call(self, b: Builder, build: Callable[[], object]) -> None:
        """Builds a call that does what the ops of `build` do. What they read is passed."""
        region = _region_of(b, build)
        captured = region.captures()
        key = structure(region, captured), *[scalar_constant(x) or x.type for x in captured]
        arguments = [x for x in captured if not scalar_constant(x)]
        if key not in self._symbols:
            self._symbols[key] = self._define(region, arguments)
        _discard(region)
        b.create(Call, arguments, (), {"callee": self._symbols[key]})

    def call_by_key(
        self, b: Builder, build: Callable[[], object], key: Hashable, given: Sequence[Value]
    ) -> None:
        """Like `call`, but it builds only once for each key.

        The key must tell all that the ops depend on, and they may read only the `given` values.
        """
        arguments = [x for x in dict.fromkeys(given) if not scalar_constant(x)]
        key = key, *[scalar_constant(x) or (x.type, arguments.index(x)) for x in given]
        if key not in self._symbols:
            self._symbols[key] = self._define(region := _region_of(b, build), arguments)
            _discard(region)
        b.create(Call, arguments, (), {"callee": self._symbols[key]})

    def _define(self, region: Region, arguments: Sequence[Value]) -> str:
        body = Region(x.type for x in arguments)
        mapping = dict(zip(arguments, body.args, strict=True))
        for value in region.captures():
            if value not in mapping:
                constant = scalar_constant(value)
                assert constant is not None, "a subroutine reads a value that it is not given"
                mapping[value] = Builder(body).materialize(constant)
        for op in region:
            body.insert(op.clone(mapping))
        symbol, type = f"codegen.part{len(self._symbols)}", FunctionType(tuple(body.arg_types), ())
        attributes = {"sym_name": symbol, "function_type": type, "sym_visibility": "private"}
        self._module.body.insert(
            Func(attributes=attributes | {SUBROUTINE: UNIT, HOT: UNIT}, regions=[body])
        )
        return symbol


def _region_of(b: Builder, build: Callable[[], object]) -> Region:
    with b.inside(region := Region()):
        build()
        b.create(Return)
    return region


def _discard(region: Region) -> None:
    for op in region:
        op.erase()
