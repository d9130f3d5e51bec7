"""Loops, branches, calls, and tasks for the thread pool."""

from collections.abc import Sequence
from hashlib import sha256

from conversion.codegen.llvm.writer import (
    Field,
    Subroutine,
    Unit,
    Writer,
    instructions,
    llvm_type,
    spell,
)
from conversion.codegen.marks import HOT, SHORT_LOOPS
from conversion.codegen.ops import Clock, Poll
from conversion.dialects import cf, math, memref, scf, vector
from conversion.dialects.func import Call, Func
from conversion.interfaces.elementwise import FloatBinary
from conversion.ir import Region, Value
from conversion.runtime.abi import Status

_LONG_BODY = 32
_ACCESSES = memref.Load, memref.Store, vector.Load, vector.Store
_UNNAMED = "subroutine.unnamed"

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
    count = 1 + is_long
    node = f'!{count} = distinct !{{!{count}, !{{!"llvm.loop.interleave.count", i32 {count}}}}}'
    w.unit.declarations[f"llvm.loop.{count}"] = node
    return f", !llvm.loop !{count}"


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


def _moves_elements(region: Region) -> bool:
    """Whether a function works on elements. One that only hands out work is not optimised."""
    return any(
        isinstance(op, _ACCESSES)
        or (not isinstance(op, scf.Parallel) and any(map(_moves_elements, op.stored_regions)))
        for op in region
    )


def _write_function(unit: Unit, name: str, function: Func) -> None:
    w = Writer(unit, name, is_hot=HOT in function.attributes and _moves_elements(function.body))
    w.vectorises = SHORT_LOOPS not in function.attributes
    parameters = w.new_fields(function.body.args)
    w.bind(function.body.args, parameters)
    w.write(function.body)
    w.finish(_unaliased(parameters))


def write_kernel(unit: Unit, kernel: Func) -> None:
    _write_function(unit, symbol(kernel.symbol), kernel)


def write_subroutine(unit: Unit, function: Func) -> None:
    """Writes it in a unit of its own, so that its text depends on nothing around it."""
    own = Unit()
    own.subroutines, own.scratch_bytes = unit.subroutines, unit.scratch_bytes.copy()
    _write_function(own, _UNNAMED, function)
    [(_, _, text, needs_full_backend)] = own.functions
    name = f"subroutine.{sha256(text.encode()).hexdigest()[:32]}"
    unit.subroutines[function.symbol] = Subroutine(
        name, text.replace(_UNNAMED, name), needs_full_backend, tuple(own.declarations.values())
    )
    unit.scratch_bytes[name] = own.scratch_bytes[_UNNAMED]
    unit.declarations |= own.declarations


@instructions.rule(Call)
def call(op: Call, w: Writer) -> None:
    subroutine = w.unit.subroutines.get(op.callee)
    name = subroutine.name if subroutine else symbol(op.callee)
    arguments = [*w.frame_for(name), *w.refetched(w.fields(op.operands))]
    if subroutine:
        w.declare("void", name, arguments)
    w.line(f"call void @{name}({spell(arguments)}) noinline")
    if name in w.unit.may_fail:
        w.return_if_failed()


@instructions.rule(scf.Parallel)
def tasks(op: scf.Parallel, w: Writer) -> None:
    """Outlines the body as a task function, which gets its captures in a record on the stack."""
    task = Writer(w.unit, f"{w.name}.{w.fresh()}", is_hot=_moves_elements(op.body))
    task.vectorises = w.vectorises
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

    record = w.local(16 * len(fields) + 1)
    start = Writer(w.unit, f"{task.name}.start", is_hot=False)
    arguments = [*start.frame_for(task.name), ("i64", "%index")]
    for position, (type, name) in enumerate(fields):
        w.line(f"store {type} {name}, ptr {w.offset(record, 16 * position)}")
        arguments.append(
            (type, start.let(f"load {type}, ptr {start.offset('%record', 16 * position)}"))
        )
    start.line(f"call void @{task.name}({spell(arguments)}) noinline")
    start.finish(["ptr %record", "i64 %index"])
    job = ("ptr", f"@{start.name}"), ("ptr", record), w.typed(op.uppers[0])
    w.unit.task_starters.add(w.name)
    w.call_runtime("void", "run_tasks", *w.frame_for(start.name), *job)
    w.return_if_failed()  # even tasks that cannot fail are left undone if the run is stopped
