"""Loops and branches become `scf`. Counters and flags are carried as scalars."""

from collections.abc import Sequence
from typing import Any

from conversion.emit import Scalar
from conversion.ir import Region, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import require
from hlo_frontend.dialect import control as hlo
from hlo_frontend.dialect.chlo import Scan
from hlo_frontend.dialect.random import Rng
from hlo_frontend.lowering.base import checked_cast, lowerings, stays_scalar
from hlo_frontend.lowering.random import in_turn
from hlo_frontend.lowering.subscripts import line, with_line
from typeconv import DYNAMIC, I64, Type, unsigned

Carried = Value | Scalar


def _carried(b: Rewriter, values: Sequence[Value], types: Sequence[Type]) -> list[Carried]:
    """The values as `scf` carries them: scalars, or tensors of the converted `types`.

    All ops that pass these values agree on the original `types`.
    """
    return [
        b.extract(value)
        if stays_scalar(b, type)
        else checked_cast(b, value, b.types.convert_one(type))
        for value, type in zip(values, types, strict=True)
    ]


def _tensors(b: Rewriter, carried: Sequence[Carried]) -> list[Value]:
    return [b.from_elements([x]) if isinstance(x, Scalar) else x for x in carried]


@lowerings.rule(hlo.While)
def while_loop(op: hlo.While, new: hlo.While, b: Rewriter) -> list[Value]:
    """Builds an `scf.while`. Values that the body passes on unchanged are read from outside."""
    changing = [i for i, value in enumerate(op.body.yielded) if value is not op.body.args[i]]
    changing = changing or list(range(len(op.initials)))  # or an endless loop would look unused
    types = [op.body.args[i].type for i in changing]

    def state(carried: Sequence[Carried]) -> list[Value]:
        current = dict(zip(changing, _tensors(b, carried), strict=True))
        return [current.get(i, initial) for i, initial in enumerate(new.initials)]

    def to_carry(values: Sequence[Value]) -> list[Carried]:
        return _carried(b, [values[i] for i in changing], types)

    def run(region: Region, carried: Sequence[Any]) -> list[Value]:
        with in_turn(*carried[len(changing) :]):
            return b.convert_inline(region, state(carried[: len(changing)]))

    def step(*carried: Any) -> list[Carried]:
        return [*to_carry(run(op.body, carried)), *(x + 1 for x in carried[len(changing) :])]

    counters = [b.constant(0, I64)] if any(isinstance(x, Rng) for x in op.skim()) else []
    final = b.while_loop(
        lambda *carried: b.extract(run(op.condition, carried)[0]),
        step,
        [*to_carry(new.initials), *counters],
    )
    return state(final[: len(changing)])


@lowerings.rule(Scan)
def scan(op: Scan, new: Scan, b: Rewriter) -> list[Value]:
    axis, count = op.axis, op.output_count
    types = b.types.convert_signature(op.result_types).converted
    declared = max(types[0].shape[axis], op.length or DYNAMIC) if count else DYNAMIC
    length = b.dim(new.inputs[0], axis) if new.inputs else declared
    shapes = [[*x.shape[:axis], length, *x.shape[axis + 1 :]] for x in types[:count]]
    require(all(DYNAMIC not in shape for shape in shapes), "the size of an output is not known")

    def step(done: Scalar, *state: Value) -> list[Value]:
        i = length - 1 - done if op.is_reverse else done
        slices = [line(b, x, axis, i) for x in new.inputs]
        with in_turn(done):
            made = b.convert_inline(op.body, [*slices, *state[count:]])
        pairs = zip(state[:count], made, strict=False)
        return [*(with_line(b, stack, axis, i, x) for stack, x in pairs), *made[count:]]

    stacks = [b.full(shape, 0, x.element) for shape, x in zip(shapes, types, strict=False)]
    state = [*stacks, *new.initials]
    return state if length == 0 else b.for_range(0, length, step, state)


def _run_branch(b: Rewriter, op: hlo.Branching, branch: Region) -> list[Carried]:
    return _carried(b, b.convert_inline(branch, []), op.result_types)


@lowerings.rule(hlo.If)
def if_else(op: hlo.If, new: hlo.If, b: Rewriter) -> list[Value]:
    then, otherwise = op.branches
    chosen = b.if_else(
        b.extract(new.selector),
        lambda: _run_branch(b, op, then),
        lambda: _run_branch(b, op, otherwise),
    )
    return _tensors(b, chosen)


@lowerings.rule(hlo.Case)
def case(op: hlo.Case, new: hlo.Case, b: Rewriter) -> list[Value]:
    """A binary search. Read as unsigned, any index out of range leads to the last branch."""
    index = b.extract(new.selector, (), unsigned(32))

    def choose(first: int, end: int) -> list[Carried]:
        if end - first == 1:
            return _run_branch(b, op, op.branches[first])
        middle = (first + end) // 2
        return b.if_else(index < middle, lambda: choose(first, middle), lambda: choose(middle, end))

    return _tensors(b, choose(0, len(op.branches)))


@lowerings.rule(hlo.OptimizationBarrier)
def barrier(
    op: hlo.OptimizationBarrier, new: hlo.OptimizationBarrier, b: Rewriter
) -> Sequence[Value]:
    return new.inputs
