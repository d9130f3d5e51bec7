"""Loops and branches with a collective inside: one op that holds the work of several devices."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from conversion.ir import Region, Value
from hlo_frontend.dialect.base import Return
from hlo_frontend.dialect.control import Branching, Case, While
from hlo_frontend.dialect.elementwise import Or
from hlo_frontend.sharded.copies import Copies
from hlo_frontend.sharded.emitter import Emitter
from typeconv import Type

ByDevice = Sequence[Sequence[Value]]
"""For each of some values, its copy on each device."""

Sharing = tuple[int, ...]
"""For each device, which of the distinct copies of a value it has. They are counted from 0."""

Run = Callable[[Region], None]
"""Emits the work of all devices for the ops of a region."""

_DISAGREEMENT = "devices that exchange data inside a {} must all {}, but they do not"


def _sharing_in(*columns: Iterable[Hashable]) -> Sharing:
    """Numbers the distinct copies. Two devices share one if they agree in every column."""
    numbers: dict[Hashable, int] = {}
    return tuple(numbers.setdefault(row, len(numbers)) for row in zip(*columns, strict=True))


def _packed(values: ByDevice, sharings: Sequence[Sharing]) -> list[Value]:
    pairs = zip(sharings, values, strict=True)
    return [x for sharing, xs in pairs for x in dict(zip(sharing, xs, strict=True)).values()]


def _unpacked(packed: Sequence[Value], sharings: Sequence[Sharing]) -> ByDevice:
    values, start = [], 0
    for sharing in sharings:
        values.append([packed[start + number] for number in sharing])
        start += max(sharing) + 1
    return values


def _packed_types(values: Sequence[Value], sharings: Sequence[Sharing]) -> list[Type]:
    return [x.type for x, s in zip(values, sharings, strict=True) for _ in range(max(s) + 1)]


def discard(region: Region) -> None:
    """Erases a region's ops, so that they no longer count as users of values outside."""
    for op in region:
        op.erase()


class LoopMerger:
    def __init__(self, copies: Copies) -> None:
        self._copies = copies
        # An outer loop is built more than once, and its inner ones need not settle anew each time.
        self._settled: dict[Hashable, list[Sharing]] = {}

    def merge(self, op: While, run: Run, *, may_check: bool) -> ByDevice | None:
        """Emits one loop for all current devices.

        Without `may_check`, it gives None unless they are sure to stop together.
        """
        copies, b = self._copies, self._copies.b
        initials = [copies[x] for x in op.initials]
        body, sharings = self._settled_body(op, initials, run)
        condition, [flags] = self._region(op.condition, sharings, run)
        if len(set(flags)) > 1 and not may_check:
            discard(body)
            discard(condition)
            return None
        with b.inside(condition):
            b.check_equal(flags, _DISAGREEMENT.format("loop", "leave it in the same turn"))
            b.insert(Return(flags[:1]))
        types = _packed_types(op.results, sharings)
        loop = While(_packed(initials, sharings), types, {}, [condition, body])
        return _unpacked(b.insert(loop).results, sharings)

    def _settled_body(
        self, op: While, initials: ByDevice, run: Run
    ) -> tuple[Region, list[Sharing]]:
        """Builds the body, and finds which devices share each carried value.

        It assumes that what is shared at the start stays so, and retries where it does not.
        """
        key = op, *self._copies.devices
        sharings = list(map(_sharing_in, initials, self._settled.get(key) or initials))
        while True:
            body, yielded = self._region(op.body, sharings, run)
            finer = list(map(_sharing_in, sharings, yielded))
            if finer == sharings:
                body.insert(Return(_packed(yielded, sharings), location=op.location))
                self._settled[key] = sharings
                return body, sharings
            discard(body)
            sharings = finer

    def _region(
        self, old: Region, sharings: Sequence[Sharing], run: Run
    ) -> tuple[Region, ByDevice]:
        copies, region = self._copies, Region(_packed_types(old.args, sharings))
        for arg, values in zip(old.args, _unpacked(region.args, sharings), strict=True):
            copies[arg] = values
        with copies.b.inside(region):
            run(old)
        return region, [copies[x] for x in old.yielded]


def merge_branches(
    copies: Copies, op: Branching, run: Run, quiet: Sequence[int], run_apart: Callable[[], ByDevice]
) -> ByDevice:
    """Emits one branching op for all current devices.

    The `quiet` branches hold no collective, so devices may choose differently among them.
    `run_apart` emits that choice. It takes the place of the first quiet branch.
    """
    b, selectors = copies.b, copies[op.selector]
    is_apart = len(set(selectors)) > 1 and len(quiet) > 1
    if len(set(selectors)) > 1:
        if isinstance(op, Case):
            selectors = [_branch_taken(b, x, len(op.branches), quiet) for x in selectors]
        b.check_equal(selectors, _DISAGREEMENT.format("branch", "take it"))
    regions = [Region() for _ in op.branches]
    yielded: list[ByDevice] = []
    for number, (old, region) in enumerate(zip(op.branches, regions, strict=True)):
        with b.inside(region):
            if is_apart and number == quiet[0]:
                yielded.append(run_apart())
            else:
                run(old)
                yielded.append([copies[x] for x in old.yielded])
    sharings = [_sharing_in(*columns) for columns in zip(*yielded, strict=True)]
    for region, values in zip(regions, yielded, strict=True):
        region.insert(Return(_packed(values, sharings), location=op.location))
    merged = type(op)(selectors[:1], _packed_types(op.results, sharings), {}, regions)
    return _unpacked(b.insert(merged).results, sharings)


def _branch_taken(b: Emitter, index: Value, count: int, quiet: Sequence[int]) -> Value:
    """The branch that an index selects: the last if it is out of range.

    All quiet branches count as the first quiet one.
    """
    is_outside = b.binary(Or, b.compare(index, "LT", 0), b.compare(index, "GE", count))
    taken = b.select(is_outside, b.constant(count - 1, index.type), index)
    for number in quiet[1:]:
        taken = b.select(b.compare(taken, "EQ", number), b.constant(quiet[0], index.type), taken)
    return taken
