"""Cuts a tensor into the shares of some devices, and puts their shares together again."""

from collections.abc import Hashable, Sequence

from conversion.ir import Value
from hlo_frontend.dialect.elementwise import Add, Maximum, Minimum
from hlo_frontend.sharded.boundaries import Layout, Share
from hlo_frontend.sharded.emitter import Emitter
from typeconv import DYNAMIC, Type

_REDUCTIONS = {"sum": Add, "max": Maximum, "min": Minimum}


def cut(
    b: Emitter, wholes: Sequence[Value], shares: Sequence[Share], layout: Layout
) -> list[Value]:
    """Each device's share of the tensor that it sees.

    An unreduced tensor is held as its total. The first device gets that, and the others zeros.
    """
    known: dict[tuple[Value, int], list[Value]] = {}
    first_term = layout.shares[0].term

    def share_of(x: Value, share: Share) -> Value:
        for axis, (index, count) in enumerate(zip(share.tile, layout.counts, strict=True)):
            if (x, axis) not in known:
                size = x.type.shape[axis]
                is_padded = layout.may_pad and size != DYNAMIC and size % count
                even = b.pad_end(x, axis, size + -size % count) if is_padded else x
                known[x, axis] = b.split(even, axis, count)
            x = known[x, axis][index]
        return x if share.term == first_term or layout.reduction != "sum" else b.zeros_like(x)

    return list(map(share_of, wholes, shares))


def assemble(
    b: Emitter, parts: Sequence[Value], shares: Sequence[Share], layout: Layout, type: Type
) -> Value:
    """The tensor that one team holds. Of the devices that hold the same share, the first counts."""
    terms: dict[tuple[int, ...], dict[Hashable, Value]] = {}
    for part, share in zip(parts, shares, strict=True):
        terms.setdefault(share.tile, {}).setdefault(share.term, part)

    def block(start: tuple[int, ...]) -> Value:
        axis = len(start)
        if axis == type.rank:
            if start not in terms:
                raise ValueError("has a sharding that leaves a tile to no device")
            return b.combine(_REDUCTIONS[layout.reduction], list(terms[start].values()))
        count, size = layout.counts[axis], type.shape[axis]
        joined = b.concatenate([block((*start, i)) for i in range(count)], axis)
        is_padded = (
            layout.may_pad and size != DYNAMIC and 0 < joined.type.shape[axis] - size < count
        )
        return b.pad_end(joined, axis, size) if is_padded else joined

    if parts[0].type.rank != type.rank:
        raise ValueError(f"cannot make {type} of shares of {parts[0].type}")
    return b.as_declared(block(()), type)
