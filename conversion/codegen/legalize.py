"""Rewrites the scalar ops that LLVM has no instruction for, or only a slow call."""

from functools import cache

from conversion.codegen.marks import machine_of
from conversion.dialects import affine, arith, complex, math
from conversion.dialects.builtin import Module
from conversion.emit import Scalar, maximum, minimum, where
from conversion.emit.functions import sqrt
from conversion.emit.scalar import make_complex
from conversion.interfaces.elementwise import Elementwise
from conversion.ir import Operation, Value
from conversion.ir.redundancy import eliminate_dead_code
from conversion.rewrite.conversion import Conversion, Rewriter, Target
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import RuleSet, require
from conversion.runtime.machine import Machine
from conversion.transforms.approximations import APPROXIMATIONS
from conversion.transforms.narrow_floats import emulation
from typeconv import F16, F32, ComplexType

rules = RuleSet()


@register_pass("codegen-legalize")
def legalize(module: Module) -> None:
    """Rewrites the scalar ops that the machine has no instruction for, or only a slow call."""
    legalization_for(machine_of(module)).apply(module)
    eliminate_dead_code(module.body)


@cache
def legalization_for(machine: Machine) -> Conversion:
    def is_machine_cast(op: Operation) -> bool:
        types = {op.operands[0].type.element, op.result.type.element}
        return all(type.width >= 32 for type in types) or (
            types == {F16, F32} and machine.converts_f16
        )

    target = Target()
    narrow_rules = emulation(target, lambda type: True)
    target.legal(*APPROXIMATIONS, when=lambda op: op.result.type.width > 32)
    target.legal(arith.Select, when=lambda op: not isinstance(op.result.type, ComplexType))
    target.legal(arith.FloatCast, when=is_machine_cast)
    target.illegal(complex.Arithmetic, complex.Neg, math.Rsqrt, arith.FloorDivSI, affine.MapOp)
    return Conversion(target, rules + narrow_rules)


@rules.rule(*APPROXIMATIONS, benefit=3)
def approximate(op: Elementwise, new: Elementwise, b: Rewriter) -> Value:
    require(op.result.type is F32, "only f32 has approximations")
    return APPROXIMATIONS[type(op)](b.scalar(op.operands[0])).value


@rules.rule(math.Rsqrt, benefit=3)
def rsqrt(op: math.Rsqrt, new: math.Rsqrt, b: Rewriter) -> Value:
    require(op.result.type.width >= 32, "it would be rounded twice")
    return (1 / sqrt(b.scalar(op.source))).value


@rules.rule(arith.FloorDivSI, benefit=3)
def floor_divide(op: arith.FloorDivSI, new: arith.FloorDivSI, b: Rewriter) -> Value:
    lhs, rhs = map(b.scalar, op.operands)
    was_rounded_up = lhs.rem(rhs).ne(0) & ((lhs ^ rhs) < 0)
    return where(was_rounded_up, lhs / rhs - 1, lhs / rhs).value


@rules.rule(affine.MapOp)
def affine_map(op: affine.MapOp, new: affine.MapOp, b: Rewriter) -> Value:
    chosen, *others = op.evaluate(list(map(b.scalar, op.operands)))
    for other in others:
        chosen = maximum(chosen, other) if isinstance(op, affine.Max) else minimum(chosen, other)
    return b.index(chosen)


# Complex numbers are taken apart, since LLVM vectorises no loop that computes with pairs.


@rules.rule(complex.Add, complex.Sub, complex.Neg, arith.Select, benefit=3)
def part_by_part(op: Elementwise, new: Elementwise, b: Rewriter) -> Value:
    kinds = {complex.Add: arith.AddF, complex.Sub: arith.SubF, complex.Neg: arith.NegF}
    operands = list(map(b.scalar, op.operands))

    def part(name: str) -> Scalar:
        first, *others = (getattr(x, name) if x.type is op.result.type else x for x in operands)
        kind = kinds.get(type(op), type(op))
        result: Scalar = first.apply(kind, *others, type=operands[-1].float_type)
        return result

    return make_complex(part("real"), part("imag")).value


@rules.rule(complex.Mul, benefit=3)
def multiply(op: complex.Mul, new: complex.Mul, b: Rewriter) -> Value:
    x, y = map(b.scalar, op.operands)
    return make_complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real).value
