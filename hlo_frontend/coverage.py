"""What can be lowered, as the registries tell it, and what stands in the way of one module."""

from collections import Counter
from collections.abc import Iterable
from textwrap import fill

from conversion.dialects.builtin import Module
from conversion.ir import Diagnostic, Error, Operation
from conversion.ir.core import OP_CLASSES
from conversion.syntax.parser import OP_ALIASES
from hlo_frontend.dialect.base import ANY_ELEMENT
from hlo_frontend.dialect.calls import Composite, CustomCall
from hlo_frontend.dialect.distributed import Collective, ProcessId, Transfer
from hlo_frontend.dialect.elementwise import Elementwise
from hlo_frontend.dialect.sharding import ManualComputation
from hlo_frontend.lowering.custom_calls import CUSTOM_CALLS
from hlo_frontend.lowering.scalar.table import TABLE
from hlo_frontend.lowering.to_linalg import HLO_DIALECTS
from hlo_frontend.pipeline import lower


def _section(title: str, names: Iterable[str]) -> str:
    listed = ", ".join(f"`{name}`" for name in sorted(names))
    return f"## {title}\n\n{fill(listed, 100, break_long_words=False, break_on_hyphens=False)}\n"


def _elements(kind: type[Elementwise]) -> str:
    supported = [x for x in ANY_ELEMENT if x in kind.accepts and (kind, x) in TABLE]
    return ", ".join(str(x.name).lower() for x in supported)


def _heading(kind: type[Operation]) -> str:
    if issubclass(kind, Transfer):
        return "Refused: they need the host or another device"
    if issubclass(kind, Collective | ProcessId | ManualComputation):
        return "Between devices, which become one program"
    if issubclass(kind, Elementwise):
        return f"Elementwise, on {_elements(kind)}"
    return f"Other ops of {kind.name.partition('.')[0]}"


def supported() -> str:
    """The supported ops and custom calls, as Markdown."""
    sections: dict[str, list[str]] = {}
    for name in (*OP_CLASSES, *OP_ALIASES):
        kind = OP_CLASSES[OP_ALIASES.get(name, name)]
        if name.partition(".")[0] in HLO_DIALECTS and not kind.is_terminator:
            sections.setdefault(_heading(kind), []).append(name)
    sections = dict(sorted(sections.items()))
    sections["Custom calls"] = list(CUSTOM_CALLS)
    introduction = (
        "# Supported ops\n\n"
        "This is the output of `hlo-frontend ops`. A `stablehlo` op may also be spelled `mhlo`.\n"
        "A quantized element counts as a float. Any composite runs through its decomposition.\n"
    )
    return "\n".join([introduction, *map(_section, sections, sections.values())])


def _label(op: Operation) -> str:
    if isinstance(op, CustomCall):
        return f"{op.name} @{op.target}"
    return f'{op.name} "{op.composite_name}"' if isinstance(op, Composite) else op.name


def usage(module: Module) -> Counter[str]:
    ops = (op for op in module.body.walk() if not op.is_terminator and not op.isolated)
    return Counter(map(_label, ops))


def obstacles(module: Module, target: str) -> list[Diagnostic]:
    try:
        lower(module, target=target)
    except Error as error:
        return error.diagnostics
    return []
