"""Which outputs of a reduction are sums of floats, and how to compute some without the others."""

from collections.abc import Sequence

from conversion.dialects import arith, complex
from conversion.dialects.linalg import Structured
from conversion.emit import Builder, Scalar
from conversion.ir import Region, Value
from typeconv import ComplexType, FloatType


def float_sums(op: Structured) -> list[int]:
    """The positions of the outputs that only have terms added to them, and that share one map."""
    maps, reductions = op.output_maps, op.reductions
    if not all(m.is_projected_permutation and m.used_dims.isdisjoint(reductions) for m in maps):
        return []
    [body] = op.stored_regions
    totals = body.args[len(op.inputs) :]
    sums = [i for i, total in enumerate(totals) if _is_sum(body, totals, i)]
    return [i for i in sums if maps[i] == maps[sums[0]]]


def _is_sum(body: Region, totals: Sequence[Value], position: int) -> bool:
    """Whether the body yields this total plus something, and no total affects anything else."""
    total = totals[position]
    if not isinstance(total.type, FloatType | ComplexType) or not total.uses:
        return False
    running, foreign = {total}, set(totals) - {total}
    for op in body.body():
        read = {value for inner in op.skim() for value in inner.operands}
        if read.isdisjoint(running):
            foreign.update(() if read.isdisjoint(foreign) else op.results)
            continue
        is_running = [value in running for value in op.operands]
        keeps_total = (
            (isinstance(op, arith.AddF | complex.Add) and sum(is_running) == 1)
            or (isinstance(op, arith.SubF | complex.Sub) and is_running == [True, False])
            or (isinstance(op, arith.Select) and is_running == [False, True, True])
        )
        if not keeps_total or not read.isdisjoint(foreign):
            return False
        running.add(op.result)
    return [i for i, value in enumerate(body.yielded) if value in running] == [position]


def with_only(b: Builder, op: Structured, positions: Sequence[int]) -> Structured:
    """An op for some of the outputs, which must not depend on the others."""
    count = len(op.inputs)
    kept = [*range(count), *(count + position for position in positions)]

    def body(*elements: Scalar) -> list[Scalar]:
        arguments = dict(zip(kept, elements, strict=True))
        scalars = [
            arguments[i] if i in arguments else b.constant(0, type)
            for i, type in enumerate(op.body.arg_types)
        ]
        results = b.inline(op.body, scalars)
        return [results[position] for position in positions]

    outputs, maps = [op.outputs[i] for i in positions], [op.maps[i] for i in kept]
    built = b.generic(op.inputs, outputs, maps, body, op.reductions)[0].producer
    assert isinstance(built, Structured)
    return built
