"""The lines that an op comes from, in the shape of MLIR's call-site and fused locations."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

from attrs import frozen

from conversion.diagnostics.position import Position

Node = TypeVar("Node")
Result = TypeVar("Result")


@frozen(eq=False, repr=False)
class Call:
    callee: Origin
    caller: Origin


@frozen(eq=False, repr=False)
class Fusion:
    parts: tuple[Origin, ...]


Origin = Position | Call | Fusion


def call_of(callee: Origin | None, caller: Origin | None) -> Origin | None:
    return Call(callee, caller) if callee and caller else callee or caller


def fusion_of(parts: Iterable[Origin | None]) -> Origin | None:
    """Fuses origins into a flat one, without repeats or unknown parts."""
    groups = (part.parts if isinstance(part, Fusion) else [part] for part in parts if part)
    flat = tuple(dict.fromkeys(part for group in groups for part in group))
    return Fusion(flat) if len(flat) > 1 else next(iter(flat), None)


def innermost(origin: Origin | None) -> list[Position]:
    """The position of each fused part, without the calls that led there."""
    pending, seen = [origin], dict[Origin | None, None]()
    while pending:
        if (part := pending.pop()) not in seen:
            seen[part] = None
            if isinstance(part, Call):
                pending.append(part.callee)
            elif isinstance(part, Fusion):
                pending += reversed(part.parts)
    return [part for part in seen if isinstance(part, Position)]


def evaluate(
    root: Node, step: Callable[[Node], Generator[Node, Any, Result]], known: dict[Node, Result]
) -> Result:
    """Runs a recursive function without Python's stack, which a chain of calls may exceed.

    `step` yields each node whose result it needs. A node that depends on itself gets None.
    """
    running = {} if root in known else {root: step(root)}
    answer = None
    while running:
        node = next(reversed(running))
        try:
            needed = running[node].send(answer)
        except StopIteration as end:
            answer = known[node] = end.value
            running.popitem()
        else:
            answer = known.get(needed)
            if needed not in known and needed not in running:
                running[needed] = step(needed)
    return known[root]
