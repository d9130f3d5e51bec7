"""The lines of the JAX program that a module's locations name."""

import linecache
from collections import defaultdict
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from conversion.diagnostics.annotations import positions
from conversion.diagnostics.location import Location
from conversion.diagnostics.position import Position
from hlo_frontend.pages.snapshots import Snapshot, shortened

_CONTEXT_LINES = 3
_OUR_FOLDER = str(Path(__file__).parents[1])


class Listing(NamedTuple):
    lines: list[str]
    numbers: list[int]  # of each line in its file; 0 for the heading of a file, -1 for a gap
    origins: list[list[int]]  # for each node of the module, the lines of its call stack


def _stack(location: Location | None) -> list[Position]:
    """The Python frames of a location, innermost first, up to our call that traced it."""
    if location is None or location.annotation is None:
        return []
    frames = positions(location.annotation, location.source.location_aliases)
    return list(takewhile(lambda frame: not frame.file.startswith(_OUR_FOLDER), frames))


def list_program(module: Snapshot) -> Listing:
    """The source lines that a module's locations name, with a few around each.

    A module may name any file, so only Python sources are read.
    """
    stacks = [[] if op.isolated else _stack(op.location) for op in module.ops]
    named: dict[str, set[int]] = defaultdict(set)
    for frame in (frame for stack in stacks for frame in stack):
        named[frame.file].add(frame.line)
    listing, rows = Listing([], [], []), {}
    for file in sorted(named, key=lambda name: ("site-packages" in name, name)):
        is_python = file.endswith(".py") or file in linecache.cache  # a notebook's cells are cached
        text = linecache.getlines(file) if is_python and _has_source(file) else []
        reach = range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)
        near = {line + step for line in named[file] for step in reach} & {*range(1, len(text) + 1)}
        listing.lines.append(file)
        listing.numbers.append(0)
        for line in sorted(near | {max(1, line) for line in named[file]}):
            if listing.numbers[-1] not in (0, line - 1):
                listing.lines.append("")
                listing.numbers.append(-1)
            rows[file, line] = len(listing.lines)
            shown = text[line - 1].rstrip() if line in near else "(source not available)"
            listing.lines.append(shortened(shown.expandtabs()))
            listing.numbers.append(line)
    for stack in stacks:
        listing.origins.append([*dict.fromkeys(rows[x.file, max(1, x.line)] for x in stack)])
    return listing


def _has_source(file: str) -> bool:
    try:
        return file in linecache.cache or Path(file).is_file()
    except (OSError, ValueError):
        return False
