"""Removes collectives, process ids and manual computations from a module for one device.

In a module for several devices they stay, for `hlo-merge-devices`.
"""

from collections.abc import Sequence

from conversion.dialects.func import Call, Func
from conversion.emit import Builder
from conversion.ir import UNIT, DenseElements, Operation, Value
from conversion.ir.module import module_of
from conversion.rewrite.rules import Refusal, RuleSet, require
from hlo_frontend.dialect import distributed as hlo
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.control import Tuple
from hlo_frontend.dialect.elementwise import Convert
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.dialect.sharding import TO_SHARES, TO_WHOLE, ManualComputation
from hlo_frontend.normalize.rules import inline_region
from typeconv import TupleType, Type

one_device_rules = RuleSet()

_ONE_DEVICE = "xla.one_device"  # spares a second survey, and is dropped with the other hints
_DEVICE_CALLS = frozenset({*TO_SHARES, *TO_WHOLE, hlo.RAGGED_ALL_TO_ALL})


@one_device_rules.rule(hlo.Collective, hlo.ProcessId, ManualComputation, CustomCall)
def count_devices(op: Operation, b: Builder) -> None:
    """Counts the module's devices at its first op that concerns them.

    So modules without such ops are never searched.
    """
    require(not isinstance(op, CustomCall) or op.target in _DEVICE_CALLS, "it involves no devices")
    module = module_of(op)
    require(module.attributes.keys().isdisjoint({hlo.DEVICE_GRID, _ONE_DEVICE}), "already counted")
    from hlo_frontend.sharded.survey import survey

    if not survey(module):
        module.set_attribute(_ONE_DEVICE, UNIT)


def _require_one_device(op: Operation) -> None:
    require(_ONE_DEVICE in module_of(op).attributes, "the module is for several devices")


def _zeros(b: Builder, type: Type) -> Value:
    require(type.is_static, "its shape is dynamic")
    return b.emit(Constant, [], type, {"value": DenseElements.of([0], type.element, type.shape)})


@one_device_rules.rule(hlo.ProcessId)
def process_id(op: hlo.ProcessId, b: Builder) -> Value:
    _require_one_device(op)
    return _zeros(b, op.result.type)


@one_device_rules.rule(hlo.Collective)
def collective(op: hlo.Collective, b: Builder) -> Sequence[Value]:
    _require_one_device(op)
    pairs = list(zip(op.sent, op.result_types, strict=True))
    require(all(x.type.shape == type.shape for x, type in pairs), "it changes a shape")
    if isinstance(op, hlo.CollectivePermute) and not op.pairs:
        return [_zeros(b, type) for type in op.result_types]
    return [x if x.type is type else b.emit(Convert, [x], type) for x, type in pairs]


@one_device_rules.rule(ManualComputation)
def manual_computation(op: ManualComputation, b: Builder) -> Sequence[Value]:
    _require_one_device(op)
    return inline_region(op, b)


@one_device_rules.rule(hlo.BundleDone)
def call_when_awaited(op: hlo.BundleDone, b: Builder) -> Sequence[Value]:
    """One program runs one thing at a time, so an asynchronous call is an ordinary one."""
    start = op.bundle.producer
    while isinstance(start, hlo.BundleUpdate):
        start = start.bundle.producer
    if not isinstance(start, hlo.BundleStart):
        raise Refusal("its bundle does not come straight from an async_start")
    function = module_of(op).symbols().get(start.callee)
    if not isinstance(function, Func) or list(function.type.inputs) != start.operand_types:
        raise Refusal(f"@{start.callee} is not a function of its operands")
    given = list(function.type.results)
    require(op.result_types in (given, [TupleType(tuple(given))]), "it gives other types")
    results = b.create(Call, start.operands, given, {"callee": start.callee}).results
    return (
        results if op.result_types == given else b.create(Tuple, results, op.result_types).results
    )
