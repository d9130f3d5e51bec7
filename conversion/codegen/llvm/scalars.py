"""Arithmetic, as instructions, intrinsics, or calls to libm."""

from conversion.codegen.llvm.writer import Writer, instructions, literal, llvm_type, spell
from conversion.dialects import arith, complex, math, vector
from conversion.interfaces.elementwise import Elementwise, FloatBinary, FloatUnary
from conversion.ir import Operation, ScalarAttr
from typeconv import F32, FloatType, Type, VectorType

_INSTRUCTIONS: dict[type[Operation], str] = {
    arith.AddI: "add", arith.SubI: "sub", arith.MulI: "mul",
    arith.DivSI: "sdiv", arith.DivUI: "udiv", arith.RemSI: "srem", arith.RemUI: "urem",
    arith.AndI: "and", arith.OrI: "or", arith.XOrI: "xor",
    arith.ShLI: "shl", arith.ShRSI: "ashr", arith.ShRUI: "lshr",
    arith.AddF: "fadd", arith.SubF: "fsub", arith.MulF: "fmul", arith.DivF: "fdiv",
    arith.RemF: "frem", arith.NegF: "fneg", arith.CmpI: "icmp", arith.CmpF: "fcmp",
}  # fmt: skip
_INTRINSICS: dict[type[Operation], str] = {
    arith.MaxSI: "smax", arith.MinSI: "smin", arith.MaxUI: "umax", arith.MinUI: "umin",
    arith.MaximumF: "maximum", arith.MinimumF: "minimum",
    arith.MaxNumF: "maxnum", arith.MinNumF: "minnum",
    math.AbsI: "abs", math.CountLeadingZeros: "ctlz", math.CountTrailingZeros: "cttz",
    math.CountOnes: "ctpop", math.AbsF: "fabs", math.CopySign: "copysign", math.Sqrt: "sqrt",
    math.Ceil: "ceil", math.Floor: "floor", math.Trunc: "trunc", math.Round: "round",
    math.RoundEven: "roundeven", math.Fma: "fma", math.PowF: "pow",
}  # fmt: skip
_CASTS: dict[type[Operation], str] = {
    arith.ExtSI: "sext", arith.IndexCast: "sext", arith.ExtUI: "zext", arith.IndexCastUI: "zext",
    arith.TruncI: "trunc", arith.SIToFP: "sitofp", arith.UIToFP: "uitofp",
    arith.FPToSI: "fptosi", arith.FPToUI: "fptoui", arith.ExtF: "fpext", arith.TruncF: "fptrunc",
    arith.Bitcast: "bitcast",
}  # fmt: skip


@instructions.rule(FloatUnary, FloatBinary, benefit=0)
def libm(op: Elementwise, w: Writer) -> None:
    name = op.name.removeprefix("math.") + "f" * (op.result.type is F32)
    w.scalars[op.result] = w.call(llvm_type(op.result.type), name, w.fields(op.operands))
    w.unit.declarations[name] += " memory(none) nounwind willreturn"


@instructions.rule(arith.Constant)
def constant(op: arith.Constant, w: Writer) -> None:
    assert isinstance(op.value, ScalarAttr)
    w.scalars[op.result] = literal(op.value)


@instructions.rule(*_INSTRUCTIONS)
def instruction(op: Elementwise, w: Writer) -> None:
    modifier = op.attributes.get("predicate") or "reassoc" * ("reassoc" in _fastmath(op))
    operands = ", ".join(w.scalars[x] for x in op.operands)
    type_name = llvm_type(op.operands[0].type)
    w.scalars[op.result] = w.let(f"{_INSTRUCTIONS[type(op)]} {modifier} {type_name} {operands}")


def _fastmath(op: Operation) -> str:
    return str(op.attributes.get("fastmath", ""))


def _suffix(type: Type) -> str:
    lanes = f"v{type.size}" if isinstance(type, VectorType) else ""
    return f"{lanes}{'f' if isinstance(type.element, FloatType) else 'i'}{type.width}"


@instructions.rule(*_INTRINSICS)
def intrinsic(op: Elementwise, w: Writer) -> None:
    name, arguments = _INTRINSICS[type(op)], w.fields(op.operands)
    if name in ("abs", "ctlz", "cttz"):
        arguments.append(("i1", "false"))  # defined on every input
    if name == "fma" and "contract" in _fastmath(op):
        name = "fmuladd"
    function = f"llvm.{name}.{_suffix(op.result.type)}"
    w.scalars[op.result] = w.call(llvm_type(op.result.type), function, arguments)


@instructions.rule(*_CASTS)
def cast(op: arith.Cast, w: Writer) -> None:
    (source_type, source), result_type = w.typed(op.source), llvm_type(op.result.type)
    narrows = isinstance(op, arith.IndexCast) and op.result.type.width < op.source.type.width
    text = f"{'trunc' if narrows else _CASTS[type(op)]} {source_type} {source} to {result_type}"
    w.scalars[op.result] = source if source_type == result_type else w.let(text)


@instructions.rule(arith.Select)
def select(op: arith.Select, w: Writer) -> None:
    condition = spell([w.typed(op.condition)])
    sides = zip(w.fields([op.on_true]), w.fields([op.on_false]), strict=True)
    w.bind(op.results, [(x[0], w.let(f"select {condition}, {spell([x, y])}")) for x, y in sides])


@instructions.rule(complex.Create)
def create(op: complex.Create, w: Writer) -> None:
    pair = "poison"
    for position, part in enumerate(op.operands):
        whole = llvm_type(op.result.type), pair
        pair = w.let(f"insertvalue {spell([whole, w.typed(part)])}, {position}")
    w.scalars[op.result] = pair


@instructions.rule(complex.Part)
def part(op: complex.Part, w: Writer) -> None:
    w.scalars[op.result] = w.let(f"extractvalue {spell([w.typed(op.source)])}, {op.position}")


@instructions.rule(vector.Broadcast)
def broadcast(op: vector.Broadcast, w: Writer) -> None:
    type, lanes = llvm_type(op.result.type), op.result.type.size
    first = w.let(f"insertelement {type} poison, {spell([w.typed(op.source)])}, i32 0")
    mask = f"<{lanes} x i32> zeroinitializer"
    w.scalars[op.result] = w.let(f"shufflevector {type} {first}, {type} poison, {mask}")


@instructions.rule(vector.Shuffle)
def shuffle(op: vector.Shuffle, w: Writer) -> None:
    mask = f"<{len(op.mask)} x i32> <{', '.join(f'i32 {lane}' for lane in op.mask)}>"
    w.scalars[op.result] = w.let(f"shufflevector {spell(w.fields(op.operands))}, {mask}")


@instructions.rule(vector.Bitcast)
def bitcast(op: vector.Bitcast, w: Writer) -> None:
    source = spell([w.typed(op.source)])
    w.scalars[op.result] = w.let(f"bitcast {source} to {llvm_type(op.result.type)}")


@instructions.rule(vector.Reduction)
def reduction(op: vector.Reduction, w: Writer) -> None:
    type, is_float = llvm_type(op.result.type), isinstance(op.result.type, FloatType)
    function = f"llvm.vector.reduce.{'f' * is_float}add.{_suffix(op.source.type)}"
    arguments = [*[(type, "-0.0")] * is_float, w.typed(op.source)]
    w.scalars[op.result] = w.call(type, function, arguments, flags="reassoc" * is_float)
