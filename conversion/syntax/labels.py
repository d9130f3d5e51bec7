"""Looks ahead for the blocks of a region, so that each can be read after its dominators."""

import re
from typing import NamedTuple

from conversion.ir.blocks import Dominance
from conversion.syntax.cursor import STRING, Cursor, token

LABEL = token(r"\^[\w$.-]++")

_LANDMARK = re.compile(rf"{STRING}|//[^\n]*+|[{{}}^]")


class Layout(NamedTuple):
    numbers: dict[str, int]  # for each label, the position of its block
    starts: list[int]  # where each block after the entry has its label
    end: int  # where the region's closing brace is


def find_blocks(cursor: Cursor) -> Layout:
    """Finds a region's blocks. The cursor must be in the entry block, before any successor."""
    ahead, depth = Cursor(cursor.source), 0
    starts: dict[str, int] = {}
    targets: list[list[str]] = [[]]
    for match in _LANDMARK.finditer(cursor.text, cursor.position):
        depth += (match[0] == "{") - (match[0] == "}")
        if depth < 0:
            break
        if match[0] == "^" and depth == 0:
            ahead.position = match.start()
            label = ahead.need(LABEL, "a label such as ^bb1")
            if ahead.at("("):
                ahead.balanced("(")
            if not ahead.at(":"):
                targets[-1].append(label)
            elif starts.setdefault(label, match.start()) == match.start():
                targets.append([])
            else:
                raise cursor.error(f"redefinition of the block '{label}'", match.start())
    else:
        raise cursor.error("this region is never closed")
    labels = ["", *starts]
    written = {label: position for position, label in enumerate(labels)}
    graph = [[written[x] for x in named if x in written] for named in targets]
    ordered = [labels[block] for block in _dominators_first(graph)]
    numbers = {label: position for position, label in enumerate(ordered)}
    return Layout(numbers, [starts[label] for label in ordered[1:]], match.start())


def _dominators_first(graph: list[list[int]]) -> list[int]:
    """Orders blocks after their dominators, and otherwise as in the text.

    Unreachable blocks come last.
    """
    parent, order = Dominance(graph).parent, {0: None}
    for block in sorted(parent):
        chain = []
        while block not in order:
            chain.append(block)
            block = parent[block]
        order.update(dict.fromkeys(reversed(chain)))
    return [*order, *(block for block in range(len(graph)) if block not in order)]
