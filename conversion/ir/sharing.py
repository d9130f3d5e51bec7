"""Shared regions. A large program has few distinct scalar bodies, so each is stored once.

Whatever is computed from a shared region, such as its text or its fusion with another, can be
cached by its identity.
"""

from collections.abc import Hashable

from conversion.ir.core import Region
from conversion.ir.redundancy import eliminate_common_subexpressions, eliminate_dead_code, structure
from typeconv import ShapedType

_shared: dict[Hashable, Region] = {}


def share(region: Region) -> Region:
    """The one shared region that equals `region`, which must capture nothing and be pure."""
    key = structure(region)
    if key not in _shared:
        eliminate_common_subexpressions(region)
        _shared[key] = _shared.setdefault(structure(region), region)
        for op in region.walk():
            op.location = None
        region.parent, region.shared = None, True
    return _shared[key]


def share_if_possible(region: Region) -> Region:
    """Shares a region that works on scalars alone, and returns any other as it is."""
    if region.shared:
        return region
    eliminate_dead_code(region)
    for op in region.walk():
        if op.has_effects and not op.is_terminator:
            return region
        if any(isinstance(type, ShapedType) for type in op.result_types):
            return region
    return region if region.captures() else share(region)
