"""The transform ops that run sequences, and that make handles and params."""

from collections.abc import Sequence

from conversion.dialects import scf, tensor, transform
from conversion.dialects.linalg import LoopNest
from conversion.ir import Operation
from conversion.ir.module import module_of
from conversion.schedule.interpreter import Payload, SilenceableFailure, State, action, at

_INTERFACES: dict[str, tuple[type[Operation], ...]] = {
    "LinalgOp": (LoopNest,),
    "TilingInterface": (LoopNest, tensor.Pad),
    "LoopLikeInterface": (scf.For, scf.While, scf.Parallel),
}


@action(transform.Include)
def include(op: transform.Include, state: State) -> Sequence[Payload]:
    module = module_of(op)
    [body] = module.symbols()[op.target].regions
    return state.run(body, [state[value] for value in op.operands], op.failures)


@action(transform.InlineSequence)
def sequence(op: transform.InlineSequence, state: State) -> Sequence[Payload]:
    return state.run(op.body, [state[op.root[0]] if op.root else [state.root]], op.failures)


@action(transform.ParamConstant)
def param_constant(op: transform.ParamConstant, state: State) -> Sequence[Payload]:
    return [[op.value]]


@action(transform.Match)
def match(op: transform.Match, state: State) -> Sequence[Payload]:
    """Finds the matching ops. Inner ops come before the op around them, as in MLIR."""
    found = (inner for root in state[op.target] for inner in _post_order(root))
    return [list(dict.fromkeys(inner for inner in found if _matches(op, inner)))]


def _post_order(op: Operation) -> list[Operation]:
    owned = (inner for region in op.regions for inner in region)
    return [*(found for inner in owned for found in _post_order(inner)), op]


def _matches(query: transform.Match, op: Operation) -> bool:
    fields, types = op.schema.by_key, query.input_types
    for key, wanted in query.wanted.entries if query.wanted else ():
        try:
            if op.attributes[key] != (fields[key].kind.decode(wanted) if key in fields else wanted):
                return False
        except (KeyError, ValueError):
            return False
    if types is not None and len(types) == 1:
        types *= len(op.operands)
    return (
        (query.names is None or op.name in query.names)
        and (query.interface is None or isinstance(op, _INTERFACES[query.interface]))
        and (query.result_type is None or op.result_types == [query.result_type])
        and (types is None or tuple(op.operand_types) == types)
    )


@action(transform.SplitHandle)
def split_handle(op: transform.SplitHandle, state: State) -> Sequence[Payload]:
    targets, count = state[op.target], len(op.results)
    may_be_few = not op.fails_on_too_few or (op.passes_empty and not targets)
    if (len(targets) < count and not may_be_few) or (
        len(targets) > count and op.overflow_result is None
    ):
        message = f"expected to contain {count} payloads but it contains {len(targets)} payloads"
        raise SilenceableFailure(message, op.location)
    parts = [targets[position : position + 1] for position in range(count)]
    if op.overflow_result is not None:
        parts[op.overflow_result] += targets[count:]
    return parts


@action(transform.MergeHandles)
def merge_handles(op: transform.MergeHandles, state: State) -> Sequence[Payload]:
    merged = [target for handle in op.handles for target in state[handle]]
    return [list(dict.fromkeys(merged)) if op.deduplicate else merged]


@action(transform.GetProducer)
def get_producer(op: transform.GetProducer, state: State) -> Sequence[Payload]:
    producers = []
    for target in state[op.target]:
        has_operand = op.position in range(len(target.operands))
        if not has_operand or (producer := target.operands[op.position].producer) is None:
            message = f"could not find a producer for operand number: {op.position}"
            raise SilenceableFailure(message, op.location, [at(target, "target op")])
        producers.append(producer)
    return [producers]
