"""Parts of kernels, as functions that all kernels which need them can call."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from conversion.codegen.marks import HOT, SUBROUTINE
from conversion.codegen.private_functions import function_of_copies
from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Return
from conversion.emit import Builder
from conversion.interfaces.constants import scalar_constant
from conversion.ir import Region, Value
from conversion.ir.redundancy import structure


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
            self._symbols[key] = self._define(region, captured, arguments)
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
            region = _region_of(b, build)
            self._symbols[key] = self._define(region, region.captures(), arguments)
            _discard(region)
        b.create(Call, arguments, (), {"callee": self._symbols[key]})

    def _define(self, region: Region, captured: Iterable[Value], arguments: Sequence[Value]) -> str:
        symbol, typed = f"codegen.part{len(self._symbols)}", {x: x.type for x in arguments}
        function, _ = function_of_copies(symbol, region.body(), captured, typed, [SUBROUTINE, HOT])
        self._module.body.insert(function)
        return symbol


def _region_of(b: Builder, build: Callable[[], object]) -> Region:
    with b.inside(region := Region()):
        build()
        b.create(Return)
    return region


def _discard(region: Region) -> None:
    for op in region:
        op.erase()
