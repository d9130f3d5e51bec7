"""Spells the replica groups of HLO text as tables, where it names the axes of a mesh.

jaxlib converts that spelling wrongly: it loses the order of the mesh's devices, and makes an
invalid op of an `all-to-all` of tuples.
"""

import re

from conversion.ir import Error
from hlo_frontend.sharded.meshes import read_axes
from hlo_frontend.sharded.tiles import HLO_MESH, read_hlo_mesh

_MESH_GROUPS = re.compile(rf"replica_groups={HLO_MESH}\s*(\{{[^}}]*\}})")


def with_listed_groups(text: str) -> str:
    return _MESH_GROUPS.sub(_as_table, text)


def _as_table(match: re.Match[str]) -> str:
    try:
        mesh = read_hlo_mesh(match[1], match[2])
        groups = mesh.groups_along(read_axes(match[3].replace("'", '"')))
    except ValueError as error:
        line = match.string.count("\n", 0, match.start()) + 1
        raise Error(f"has a collective on line {line} that {error}") from None
    rows = ("{" + ",".join(map(str, group)) + "}" for group in groups)
    return "replica_groups={" + ",".join(rows) + "}"
