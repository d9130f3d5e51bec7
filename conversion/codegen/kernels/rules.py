"""The rule set for kernels, and the builder that its rules get."""

from collections.abc import Callable
from functools import partial

from conversion.codegen.kernels.strides import Nest, nest_of
from conversion.codegen.kernels.subroutines import Subroutines
from conversion.codegen.ops import Size
from conversion.dialects.linalg import Structured
from conversion.emit import Builder, Dim, Scalar
from conversion.ir import Operation, Value
from conversion.rewrite.rules import Refusal, RuleSet
from conversion.runtime.machine import Machine
from typeconv import INDEX

kernel_rules = RuleSet()
"""A rule is `rule(op, b)`. It writes the op's loops and gives `[]`, or refuses."""


class KernelBuilder(Builder):
    def __init__(
        self, op: Operation, machine: Machine, subroutines: Subroutines, fill: Operation | None
    ) -> None:
        super().__init__()
        self.move_before(op)
        self.machine, self.subroutines, self._fill = machine, subroutines, fill
        self._initial: Value | None = None
        self._nest = nest_of(self, op) if isinstance(op, Structured) and _is_linear(op) else None

    @property
    def nest(self) -> Nest:
        """The op as loops of strides."""
        if self._nest is None:
            raise Refusal("its indexing maps are not linear")
        return self._nest

    def hidden(self, size: Dim) -> Dim:
        """Wraps a size in an op that does not fold, so kernels for other sizes look the same."""
        return (
            self.scalar(self.emit(Size, (), INDEX, {"value": size}))
            if isinstance(size, int)
            else size
        )

    def subroutine(self, body: Callable[..., object], *args: object) -> None:
        """Builds `body(*args)` in a function of its own, and a call of that.

        Equal functions are compiled once, so the body should see its sizes only `hidden`.
        """
        self.subroutines.call(self, partial(body, *args))

    def take_fill(self) -> Scalar | None:
        """Removes the fill of the output, and gives its value, or None if there is no fill.

        The kernel must then start from that value, and visit each output element once.
        """
        if self._fill is not None and self._fill.parent is not None:
            self._initial = Builder.ahead_of(self._fill).extract(self._fill.operands[0]).value
            self._fill.erase()
        return None if self._initial is None else self.scalar(self._initial)


def _is_linear(op: Structured) -> bool:
    return all(place.is_linear for operand_map in op.maps for place in operand_map.results)
