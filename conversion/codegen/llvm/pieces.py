"""Cuts a unit into modules that LLVM can compile side by side."""

import re
from collections.abc import Iterable, Sequence

from conversion.codegen.llvm.writer import Unit
from conversion.runtime.artifact import ENTRY
from conversion.runtime.llvm import Piece

_FEWEST_LINES = 200
"""The fewest lines that are worth a piece, since each takes a few milliseconds to set up."""

_PIECES_FOR_A_THREAD = 3  # lines say little of the time, so a thread that is done takes another
_FUNCTION = re.compile(r"@function\.[\w.]+")


def pieces_of(unit: Unit, threads: int) -> list[Piece]:
    """Each subroutine alone, the functions to optimise in a few groups, and the others in one."""
    records = [x for x in unit.definitions if x.startswith("@")]
    functions = [x for x in unit.definitions if not x.startswith("@")]
    heads = (x[: x.index(")") + 1].replace("define", "declare", 1) for x in functions)
    declarations = {_name(head): head for head in heads}

    def needs_full_backend(function: str) -> bool:
        return _is_hot(function) or (unit.entry_is_crowded and _name(function) == f"@{ENTRY}")

    def piece(group: Sequence[str]) -> Piece:
        text, defined = "\n".join(group), set(map(_name, group))
        called = (
            declarations[x] for x in dict.fromkeys(_FUNCTION.findall(text)) if x not in defined
        )
        text = "\n".join([text, *called, *records, *unit.declarations.values()])
        return Piece(text, optimize=needs_full_backend(group[0]))

    hot = _even_groups(filter(needs_full_backend, functions), _PIECES_FOR_A_THREAD * threads)
    cold = [x for x in functions if not needs_full_backend(x)]
    subroutines = {x.definition: x.declarations for x in unit.subroutines.values()}
    return [
        *(piece(group) for group in (cold, *hot) if group),
        *(
            Piece("\n".join([text, *needed]), optimize=_is_hot(text), recurs=True)
            for text, needed in subroutines.items()
        ),
    ]


def _even_groups(functions: Iterable[str], most: int) -> list[list[str]]:
    lines = {function: function.count("\n") for function in functions}
    count = max(1, min(most, sum(lines.values()) // _FEWEST_LINES))
    groups, loads = [list[str]() for _ in range(count)], [0] * count
    for function in sorted(lines, key=lines.__getitem__, reverse=True):
        lightest = loads.index(min(loads))
        groups[lightest].append(function)
        loads[lightest] += lines[function]
    return groups


def _name(function: str) -> str:
    return function[function.index("@") : function.index("(")]


def _is_hot(function: str) -> bool:
    return "optnone" not in function[: function.index("\n")]
