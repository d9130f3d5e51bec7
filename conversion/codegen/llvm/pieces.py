"""Cuts a unit into modules that LLVM can compile side by side."""

from conversion.codegen.llvm.writer import Unit

_FEWEST_LINES = 300
"""The fewest lines that are worth a piece, since each takes a few milliseconds to set up."""


def pieces_of(unit: Unit, most: int) -> list[str]:
    """Splits a unit into at most `most` modules.

    The first holds the entry, which calls the kernels of all.
    """
    groups: dict[str, list[str]] = {name: [] for name in unit.kernels}
    entry, records = list[str](), list[str]()
    for definition in unit.definitions:
        if definition.startswith("@"):
            records.append(definition)
        else:
            name = definition[definition.index("@") + 1 : definition.index("(")]
            groups.get(".".join(name.split(".")[:2]), entry).append(definition)
    costs = {name: sum(map(_cost, group)) for name, group in groups.items()}
    count = min(most, len(groups) + 1, sum(costs.values()) // _FEWEST_LINES)
    if count <= 1:
        return [unit.text()]
    pieces, loads = [entry, *([] for _ in range(1, count))], [0] * count
    loads[0] = sum(map(_cost, entry))
    for name in sorted(groups, key=costs.__getitem__, reverse=True):
        lightest, (*tasks, kernel) = loads.index(min(loads)), groups[name]
        loads[lightest] += costs[name]
        if lightest:
            kernel = kernel.replace("define internal", "define", 1)
            entry.append(kernel[: kernel.index(")") + 1].replace("define", "declare", 1))
        pieces[lightest] += *tasks, kernel
    return ["\n".join([*piece, *records, *unit.declarations.values()]) for piece in pieces]


def _cost(definition: str) -> int:
    is_optimised = "optnone" not in definition[: definition.index("\n")]
    return definition.count("\n") // (1 if is_optimised else 4)
