"""Ops that talk to other devices or to the host, and the tokens that order them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from conversion.ir import (
    Attribute,
    DenseElements,
    DictAttr,
    OpaqueAttr,
    Value,
    attribute,
    operand,
    operands,
    region,
)
from conversion.ir.attribute_kinds import INT, INT_LIST, SYMBOL, Kind
from conversion.syntax.types import parse_type
from hlo_frontend.dialect.attribute_kinds import PAIRS
from hlo_frontend.dialect.base import HloOp, is_promotable, scalar_tensor
from hlo_frontend.dialect.sizes import Sizes
from typeconv import OpaqueType, TensorType, TupleType, Type, unsigned

TOKENS = OpaqueType("!stablehlo.token"), OpaqueType("!mhlo.token")
_FUTURE = re.compile(r"!stablehlo\.future<(.*)>", re.DOTALL)
_HANDLE = re.compile(r"\bhandle\s*=\s*(-?\d+)")

RAGGED_ALL_TO_ALL = "ragged_all_to_all"
"""The one collective that is a custom call."""

DEVICE_GRID = "hlo.device_grid"
"""An attribute of a module that is normalized, but whose devices are not yet merged."""


def holds_token(type: Type) -> bool:
    return any(map(holds_token, type.members)) if isinstance(type, TupleType) else type in TOKENS


class TokenSource(HloOp):
    gives_tensors = False

    def infer(self, sizes: Sizes) -> Type:
        types = [*self.operand_types, self.result.type]
        self.check(all(type in TOKENS for type in types), "works on tokens alone")
        return self.result.type


class CreateToken(TokenSource, name="stablehlo.create_token"):
    syntax = "$attrs : $type(results)"


class AfterAll(TokenSource, name="stablehlo.after_all"):
    inputs = operands()
    syntax = "$inputs$attrs : $same_type"


class AddDependency(HloOp, name="mhlo.add_dependency"):
    source = operand()
    token = operand()
    gives_tensors = False
    syntax = "$source, $token$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        return self.source.type


def awaited(type: Type) -> Sequence[Type] | None:
    """What a future holds; None for any other type."""
    if isinstance(type, OpaqueType) and (future := _FUTURE.fullmatch(type.text)):
        with suppress(ValueError):
            held = parse_type(f"tuple<{future[1]}>")
            return list(held.members) if isinstance(held, TupleType) else None
    return None


class AsyncStart(HloOp, name="stablehlo.async_start"):
    inputs = operands(TensorType)
    body = region()
    gives_tensors = False

    def infer(self, sizes: Sizes) -> Type:
        held = awaited(self.result.type)
        self.check(held, "must give a future")
        self.check_region(self.body, self.operand_types, held or (), "")
        return self.result.type


class AsyncDone(HloOp, name="stablehlo.async_done"):
    future = operand()
    result_count = None

    def infer(self, sizes: Sizes) -> Sequence[Type]:
        held = awaited(self.future.type)
        self.check(held, "must take a future")
        return held or ()


class BundleStart(HloOp, name="mhlo.async_start"):
    """Starts a call. MHLO's bundle is to a function what StableHLO's future is to a region."""

    inputs = operands()
    callee = attribute(SYMBOL, "called_computation")
    gives_tensors = False


class BundleUpdate(HloOp, name="mhlo.async_update"):
    bundle = operand()
    gives_tensors = False


class BundleDone(HloOp, name="mhlo.async_done"):
    bundle = operand()
    result_count = None
    gives_tensors = False


class Transfer(HloOp):
    """Moves data in or out of the program."""

    inputs = operands()
    result_count = None
    gives_tensors = False
    takes_per_axis = True
    pure = False


class Infeed(Transfer, name="stablehlo.infeed"): ...


class Outfeed(Transfer, name="stablehlo.outfeed"): ...


class Send(Transfer, name="stablehlo.send"): ...


class Recv(Transfer, name="stablehlo.recv"): ...


class ProcessId(HloOp):
    syntax = "$attrs : $type(results)"

    def infer(self, sizes: Sizes) -> Type:
        return scalar_tensor(unsigned(32))


class ReplicaId(ProcessId, name="stablehlo.replica_id"): ...


class PartitionId(ProcessId, name="stablehlo.partition_id"): ...


class Collective(HloOp):
    """An op among processes. Its result shapes depend on their number, so are as declared."""

    inputs = operands(TensorType)
    result_count = None

    @property
    def sent(self) -> Sequence[Value]:
        """The operands that hold data. With a dynamic root, the last one only names the roots."""
        return self.inputs[:-1] if "has_dynamic_root" in self.attributes else self.inputs

    def infer(self, sizes: Sizes) -> list[Type]:
        self.check(self.sent, "needs at least one operand")
        self.check_count("results", self.results, len(self.sent))
        for key, axis in self.attributes.items():
            if key.endswith(("_dim", "_dimension")) and key in self.schema.by_key:
                self.check_axes(key, [axis], min(type.rank for type in self.operand_types))
        pairs = zip(self.result_types, self.result_elements(), strict=True)
        return [type.with_element(element) for type, element in pairs]

    def result_elements(self) -> list[Type]:
        return [value.type.element for value in self.sent]


def channel_in(attributes: Mapping[str, Any]) -> int:
    """The id of a collective's channel, or 0."""
    channel = attributes.get("channel_handle", attributes.get("channel_id"))
    if isinstance(channel, DictAttr):  # the spelling before 2022
        channel = channel.as_dict().get("handle")
    if isinstance(channel, OpaqueAttr) and (handle := _HANDLE.search(channel.body or "")):
        return int(handle[1])
    return 0 if channel is None else INT.decode(channel)


def rows_of(table: DenseElements) -> list[list[int]]:
    """The replica groups in a table, without the -1 that pads short rows."""
    ids, width = INT_LIST.decode(table), max([1, *table.type.shape[-1:]])
    rows = ([x for x in ids[i : i + width] if x != -1] for i in range(0, len(ids), width))
    return [row for row in rows if row]


class _ReplicaGroups(Kind[DenseElements | OpaqueAttr]):
    description = "a table of integers, or the axes of a mesh"
    is_floatless = True

    def decode(self, attribute: Attribute) -> DenseElements | OpaqueAttr:
        if isinstance(attribute, DenseElements):
            INT_LIST.decode(attribute)
            return attribute
        if isinstance(attribute, OpaqueAttr) and attribute.name.endswith("replica_group_mesh_axes"):
            return attribute
        raise self.mismatch()


class Grouped(Collective):
    groups = attribute(_ReplicaGroups(), "replica_groups")
    may_be_ragged: ClassVar[bool] = True

    def infer(self, sizes: Sizes) -> list[Type]:
        if isinstance(self.groups, DenseElements):
            members, table = [x for row in rows_of(self.groups) for x in row], self.groups.type
            is_table = table.rank == 2 or table.size == 0
            self.check(
                is_table and len(set(members)) == len(members), "needs rows of distinct replicas"
            )
            self.check(self.may_be_ragged or len(members) == table.size, "needs groups of one size")
        if "use_global_device_ids" in self.attributes:
            self.check("channel_handle" in self.attributes, "needs a channel to use global ids")
        return super().infer(sizes)


class Combining(Grouped):
    body = region()

    def result_elements(self) -> list[Type]:
        """The element types of the results: each operand's, promoted to the body's."""
        [wide] = self.combined_elements(self.body, self.inputs[:1], "")
        return [wide if is_promotable(x, wide) else x for x in super().result_elements()]


class AllReduce(Combining, name="stablehlo.all_reduce"): ...


class CollectiveReduce(Combining, name="stablehlo.collective_reduce"): ...


class ReduceScatter(Combining, name="stablehlo.reduce_scatter"):
    axis = attribute(INT, "scatter_dimension")
    may_be_ragged = False


class AllGather(Grouped, name="stablehlo.all_gather"):
    axis = attribute(INT, "all_gather_dim")
    may_be_ragged = False


class AnyAllToAll(Grouped):
    split_dimension = attribute(INT, default=None)
    concat_dimension = attribute(INT, default=None)
    split_count = attribute(INT, default=None)
    may_be_ragged = False

    @property
    def group_size(self) -> int:
        return len(self.inputs) if self.split_count is None else self.split_count

    def infer(self, sizes: Sizes) -> list[Type]:
        given = self.split_dimension, self.concat_dimension, self.split_count
        self.check(given.count(None) in (0, 3), "needs both dimensions and a split count, or none")
        self.check(self.group_size > 0, "needs a positive split count", "C4")
        if isinstance(self.groups, DenseElements):
            is_whole = all(len(row) == self.group_size for row in rows_of(self.groups))
            self.check(is_whole, "needs groups as large as its split count", "C8")
        return super().infer(sizes)


class AllToAll(AnyAllToAll, name="stablehlo.all_to_all"):
    def infer(self, sizes: Sizes) -> list[Type]:
        self.check(self.split_count is not None, "requires the attribute 'split_count'")
        return super().infer(sizes)


class MhloAllToAll(AnyAllToAll, name="mhlo.all_to_all"):
    """Without dimensions, it sends one whole operand to each member of the group."""


class CollectiveBroadcast(Grouped, name="stablehlo.collective_broadcast"):
    may_be_ragged = False


class CrossReplicaSum(Grouped, name="stablehlo.cross-replica-sum"): ...


class CollectivePermute(Collective, name="stablehlo.collective_permute"):
    """A process that no pair sends to gets zeros."""

    pairs = attribute(PAIRS, "source_target_pairs")

    def infer(self, sizes: Sizes) -> list[Type]:
        for ends in zip(*self.pairs, strict=True):
            self.check(len(set(ends)) == len(ends), "names a source or a target twice", "C2, C3")
        return super().infer(sizes)
