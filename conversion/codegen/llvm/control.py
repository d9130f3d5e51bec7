"""Loops, branches, calls, and tasks for the thread pool."""

from collections.abc import Sequence

from conversion.codegen.llvm.writer import (
    Field,
    Unit,
    Writer,
    instructions,
    llvm_type,
    spell,
)
from conversion.codegen.ops import Clock, Poll
from conversion.dialects import cf, math, scf
from conversion.dialects.func import Call, Func
from conversion.interfaces.elementwise import FloatBinary
from conversion.ir import Value
from conversion.runtime.abi import Status

_LONG_BODY = 32

Arrival = tuple[str, Sequence[Field]]
"""A predecessor block, and the values that it passes to the phi nodes."""


def _phis(fields: Sequence[Field], *arrivals: Arrival) -> list[str]:
    return [
        f"{name} = phi {type} "
        + ", ".join(f"[{given[i][1]}, %{block}]" for block, given in arrivals)
        for i, (type, name) in enumerate(fields)
    ]


def _jump(w: Writer, target: str, values: Sequence[Value], hints: str = "") -> Arrival:
    w.line(f"br label %{target}{hints}")
    return w.block, w.fields(values)


@instructions.rule(cf.Assert)
def check(op: cf.Assert, w: Writer) -> None:
    failure = w.unit.failure(Status.FAILED_CHECK, op.message, op.location)
    w.fail_unless(w.scalars[op.condition], failure)


@instructions.rule(Poll)
def poll(op: Poll, w: Writer) -> None:
    counter, due, done = w.variable("i32", "0"), w.fresh(), w.fresh()
    turns = w.let(f"add i32 {w.let(f'load i32, ptr {counter}')}, 1")
    w.line(f"store i32 {turns}, ptr {counter}")
    is_due = w.let(f"icmp eq i32 {w.let(f'urem i32 {turns}, {op.period}')}, 0")
    is_due = w.call("i1", "llvm.expect.i1", [("i1", is_due), ("i1", "false")])
    w.line(f"br i1 {is_due}, label %{due}, label %{done}")
    w.begin(due)
    w.call_runtime("void", "poll", ("ptr", "%context"))
    w.return_if_failed()
    _jump(w, done, [])
    w.begin(done)


@instructions.rule(Clock)
def clock(op: Clock, w: Writer) -> None:
    w.scalars[op.result] = w.call_runtime("i64", "clock")


@instructions.rule(scf.If)
def branch(op: scf.If, w: Writer) -> None:
    blocks, join, arrivals = (w.fresh(), w.fresh()), w.fresh(), []
    w.line(f"br i1 {w.scalars[op.condition]}, label %{blocks[0]}, label %{blocks[1]}")
    for block, region in zip(blocks, op.regions, strict=True):
        w.begin(block)
        w.write(region)
        arrivals.append(_jump(w, join, region.yielded if region.last else ()))
    w.begin(join)
    fields = w.new_fields(op.results)
    w.reserve()(_phis(fields, *arrivals))
    w.bind(op.results, fields)


@instructions.rule(scf.For)
def counted_loop(op: scf.For, w: Writer) -> None:
    head, body, done = w.fresh(), w.fresh(), w.fresh()
    entry = _jump(w, head, [op.lower, *op.initials])
    w.begin(head)
    fields, write_phis = w.new_fields(op.body.args), w.reserve()
    w.bind(op.body.args, fields)
    counter = spell(fields[:1])
    goes_on = w.let(f"icmp slt {counter}, {w.scalars[op.upper]}")
    w.line(f"br i1 {goes_on}, label %{body}, label %{done}")
    w.begin(body)
    w.write(op.body)
    following = llvm_type(op.step.type), w.let(f"add nsw {counter}, {w.scalars[op.step]}")
    block, carried = _jump(w, head, op.body.yielded, _hints(op, w))
    write_phis(_phis(fields, entry, (block, [following, *carried])))
    w.begin(done)
    w.bind(op.results, fields[1:])


def _hints(op: scf.For, w: Writer) -> str:
    """The metadata that tells LLVM whether to interleave a loop.

    Interleaving hides the latency of a sum or of a long body, but LLVM notices only the sum. In
    other loops it only costs compile time, if it needs further loops for remainders.
    """
    if op.initials or any(x.stored_regions for x in op.body):
        return ""
    is_long = sum(isinstance(x, FloatBinary | math.Fma) for x in op.body) >= _LONG_BODY
    if not is_long and isinstance(w.index(op.upper), int):
        return ""
    number, hint = next(w.unit.numbers), f'!"llvm.loop.interleave.count", i32 {1 + is_long}'
    w.notes.append(f"!{number} = distinct !{{!{number}, !{{{hint}}}}}")
    return f", !llvm.loop !{number}"


@instructions.rule(scf.While)
def while_loop(op: scf.While, w: Writer) -> None:
    head, body, done = w.fresh(), w.fresh(), w.fresh()
    entry = _jump(w, head, op.initials)
    w.begin(head)
    fields, write_phis = w.new_fields(op.before.args), w.reserve()
    w.bind(op.before.args, fields)
    w.write(op.before)
    condition, *passed = op.before.yielded
    w.bind(op.after.args, w.fields(passed))
    w.bind(op.results, w.fields(passed))
    w.line(f"br i1 {w.scalars[condition]}, label %{body}, label %{done}")
    w.begin(body)
    w.write(op.after)
    write_phis(_phis(fields, entry, _jump(w, head, op.after.yielded)))
    w.begin(done)


def symbol(name: str) -> str:
    """Mangles a user's name into one that LLVM can spell, and that no library defines."""
    return f"function.{name.encode().hex()}"


def _unaliased(fields: Sequence[Field]) -> list[str]:
    return [f"{type}{' noalias' * (type == 'ptr')} {name}" for type, name in fields]


def write_kernel(unit: Unit, kernel: Func, *, is_hot: bool) -> None:
    w = Writer(unit, symbol(kernel.symbol), is_hot=is_hot)
    parameters = w.new_fields(kernel.body.args)
    w.bind(kernel.body.args, parameters)
    w.write(kernel.body)
    w.finish(_unaliased(parameters))
    unit.kernels.append(w.name)


@instructions.rule(Call)
def call(op: Call, w: Writer) -> None:
    name = symbol(op.callee)
    arguments = [*w.frame_for(name), *w.refetched(w.fields(op.operands))]
    w.line(f"call void @{name}({spell(arguments)}) noinline")
    if name in w.unit.may_fail:
        w.return_if_failed()


@instructions.rule(scf.Parallel)
def tasks(op: scf.Parallel, w: Writer) -> None:
    """Outlines the body as a task function, which gets its captures in a record on the stack."""
    task = Writer(w.unit, f"{w.name}.{w.fresh()}")
    given: dict[str, str] = {}
    for value in op.body.captures():
        if value in w.memories:
            pointer, sizes, strides = task.memories[value] = w.memories[value]
            given |= {pointer: "ptr"} | {str(x): "i64" for x in (*sizes, *strides)}
        else:
            type, task.scalars[value] = w.typed(value)
            given[w.scalars[value]] = type
    fields = [(type, name) for name, type in given.items() if name.startswith("%")]
    task.scalars[op.body.args[0]] = "%index"
    task.write(op.body)
    task.finish(["i64 %index", *_unaliased(fields)])

    record, start = w.local(16 * len(fields) + 1), Writer(w.unit, f"{task.name}.start")
    arguments = [*start.frame_for(task.name), ("i64", "%index")]
    for position, (type, name) in enumerate(fields):
        w.line(f"store {type} {name}, ptr {w.offset(record, 16 * position)}")
        arguments.append(
            (type, start.let(f"load {type}, ptr {start.offset('%record', 16 * position)}"))
        )
    start.line(f"call void @{task.name}({spell(arguments)}) noinline")
    start.finish(["ptr %record", "i64 %index"])
    job = ("ptr", f"@{start.name}"), ("ptr", record), w.typed(op.uppers[0])
    w.call_runtime("void", "run_tasks", *w.frame_for(start.name), *job)
    w.return_if_failed()  # even tasks that cannot fail are left undone if the run is stopped
