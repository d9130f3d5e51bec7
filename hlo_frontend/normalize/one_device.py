"""Removes collectives and process ids from a module that runs on one device."""

from collections.abc import Sequence

from conversion.emit import Builder
from conversion.ir import DenseElements, Operation, ScalarAttr, Value
from conversion.rewrite.rules import RuleSet, require
from hlo_frontend.dialect.distributed import Collective, CollectivePermute, ProcessId
from hlo_frontend.dialect.elementwise import Convert
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.normalize.rules import module_of
from typeconv import Type

one_device_rules = RuleSet()


def _require_one_process(op: Operation) -> None:
    hints = module_of(op).attributes
    counts = (hints.get(f"mhlo.num_{what}") for what in ("replicas", "partitions"))
    is_alone = all(x.value == 1 for x in counts if isinstance(x, ScalarAttr))
    require(is_alone, "the module is for several replicas or partitions")


def _zeros(b: Builder, type: Type) -> Value:
    require(type.is_static, "its shape is dynamic")
    return b.emit(Constant, [], type, {"value": DenseElements.of([0], type.element, type.shape)})


@one_device_rules.rule(ProcessId)
def process_id(op: ProcessId, b: Builder) -> Value:
    _require_one_process(op)
    return _zeros(b, op.result.type)


@one_device_rules.rule(Collective)
def collective(op: Collective, b: Builder) -> Sequence[Value]:
    _require_one_process(op)
    require(op.processes <= {0}, "it names other processes")
    pairs = list(zip(op.sent, op.result_types, strict=True))
    require(all(x.type.shape == type.shape for x, type in pairs), "it changes a shape")
    if isinstance(op, CollectivePermute) and not op.pairs:
        return [_zeros(b, type) for type in op.result_types]
    return [x if x.type is type else b.emit(Convert, [x], type) for x, type in pairs]
