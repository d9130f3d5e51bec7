"""Cuts a unit into modules that LLVM can compile side by side."""

import re
from collections.abc import Iterable, Sequence

from conversion.codegen.llvm.writer import Function, Subroutine, Unit
from conversion.runtime.llvm import Piece

_FEWEST_LINES = 200
"""The fewest lines that are worth a piece, since each takes a few milliseconds to set up."""

_PIECES_FOR_A_THREAD = 3  # lines say little of the time, so a thread that is done takes another
_REFERENCE = re.compile(r"@(function\.[\w.]+)")


def pieces_of(unit: Unit, threads: int) -> list[Piece]:
    """Each subroutine alone, the functions to optimise in a few groups, and the others in one."""
    declarations = {x.name: x.declaration for x in unit.functions}

    def piece(group: Sequence[Function]) -> Piece:
        text, defined = "\n".join(x.definition for x in group), {x.name for x in group}
        named = dict.fromkeys(_REFERENCE.findall(text))
        called = (declarations[name] for name in named if name not in defined)
        text = "\n".join([text, *called, *unit.records, *unit.declarations.values()])
        return Piece(text, optimize=group[0].needs_full_backend)

    hot = [x for x in unit.functions if x.needs_full_backend]
    cold = [x for x in unit.functions if not x.needs_full_backend]
    others = [
        *map(piece, _even_groups(hot, _PIECES_FOR_A_THREAD * threads)),
        *map(_alone, unit.distinct_subroutines),
    ]
    others.sort(key=lambda x: len(x.text), reverse=True)  # so that no long one is left to the end
    return [piece(cold), *others] if cold else others


def _alone(subroutine: Subroutine) -> Piece:
    text = "\n".join([subroutine.definition, *subroutine.declarations])
    return Piece(text, optimize=subroutine.needs_full_backend, recurs=True)


def _even_groups(functions: Iterable[Function], most: int) -> list[list[Function]]:
    lines = {function: function.definition.count("\n") for function in functions}
    count = max(1, min(most, sum(lines.values()) // _FEWEST_LINES))
    groups, loads = [list[Function]() for _ in range(count)], [0] * count
    for function in sorted(lines, key=lines.__getitem__, reverse=True):
        lightest = loads.index(min(loads))
        groups[lightest].append(function)
        loads[lightest] += lines[function]
    return [group for group in groups if group]
