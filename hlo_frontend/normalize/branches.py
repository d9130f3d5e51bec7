"""Raises `cf` branches to `scf`, also those that pass HLO's tuples and tokens."""

from conversion.dialects.builtin import Module
from conversion.emit import Builder
from conversion.ir import Value
from conversion.transforms.lift_branches import lift_branches, plain_filler
from hlo_frontend.dialect.control import Tuple
from hlo_frontend.dialect.distributed import TOKENS, CreateToken
from typeconv import TupleType, Type


def raise_branches(module: Module) -> None:
    lift_branches(module, _filler)


def _filler(b: Builder, type: Type) -> Value | None:
    if isinstance(type, TupleType):
        members = [x for member in type.members if (x := _filler(b, member))]
        return b.emit(Tuple, members, type) if len(members) == len(type.members) else None
    return b.emit(CreateToken, [], type) if type in TOKENS else plain_filler(b, type)
