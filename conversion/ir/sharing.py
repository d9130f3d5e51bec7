"""Shared regions. A large program has few distinct scalar bodies, so each is stored once.

A shared region never changes. It is pure, reads nothing from outside, and has no dead or repeated
ops, so whatever is computed from it, such as its text or its fusion with another, can be cached.

No pass need know of this: `regions`, a region's field and `walk` first give the op a copy of its
own. Only `stored_regions` and `skim` leave it shared, for our own passes that read and are hot.
"""

from collections.abc import Hashable
from weakref import WeakValueDictionary

from conversion.ir.core import Region, package_of
from conversion.ir.redundancy import eliminate_common_subexpressions, eliminate_dead_code, structure
from typeconv import ShapedType
from typeconv.caching import recent

_shared: WeakValueDictionary[Hashable, Region] = WeakValueDictionary()


def share(region: Region) -> Region:
    """The shared region that does what `region` does, which is left as it is."""
    key = structure(region)
    shared = _shared.get(key)
    if shared is None:
        copy = region.clone()
        eliminate_dead_code(copy)
        eliminate_common_subexpressions(copy)
        for op in copy.walk():
            op.location = None
        copy.shared = structure(copy)
        shared = _shared[key] = _shared.setdefault(copy.shared, copy)
    return shared


def share_if_possible(region: Region) -> Region:
    return share(region) if not region.shared and is_self_contained(region) else region


def is_self_contained(region: Region) -> bool:
    """Whether a region computes scalars from its arguments alone, and does nothing else."""
    if region.shared:
        return True
    for op in region.skim():
        if op.has_effects and not op.is_terminator:
            return False
        if any(isinstance(type, ShapedType) for type in op.result_types):
            return False
    return not region.captures()


@recent
def holds_only_our_ops(body: Region) -> bool:
    """Whether a shared body is free of other packages' ops, which may look at what is around."""
    return all(package_of(type(op)) == "conversion" for op in body.skim())
