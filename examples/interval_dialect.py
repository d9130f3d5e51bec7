"""A dialect of intervals, converted to arithmetic by a rule that turns one type into two."""

from conversion.dialects.func import Func
from conversion.execute.program import Program
from conversion.ir import Operation, operand
from conversion.rewrite.conversion import Conversion, Mode, Target
from conversion.rewrite.rules import RuleSet
from conversion.rewrite.signatures import has_legal_types, signature_rules
from conversion.syntax.parser import parse_module
from typeconv import F32, FloatType, OpaqueType, TypeConverter

INTERVAL = OpaqueType("!interval.f32")


class Around(Operation, name="interval.around"):
    center = operand(FloatType)
    radius = operand(FloatType)
    pure = True
    syntax = "$center, $radius$attrs : $type(results)"


class Subtract(Operation, name="interval.sub"):
    lhs = operand(OpaqueType)
    rhs = operand(OpaqueType)
    pure = True
    syntax = "$lhs, $rhs$attrs : $same_type"

    def verify(self):
        if {*self.operand_types, *self.result_types} != {INTERVAL}:
            raise self.error(f"works on {INTERVAL} alone")


types = TypeConverter(lambda type, converter: (F32, F32) if type is INTERVAL else None)
rules = RuleSet()


@rules.rule(Around)
def around(op, new, b):
    center, radius = map(b.scalar, new.operands)
    return [(center - radius).value, (center + radius).value]


@rules.rule(Subtract)
def subtract(op, new, b):
    low, high = map(b.scalar, new.lhs)
    least, most = map(b.scalar, new.rhs)
    return [(low - most).value, (high - least).value]


TEXT = """
func.func @gap(%x: !interval.f32, %center: f32, %radius: f32) -> !interval.f32 {
  %y = interval.around %center, %radius : !interval.f32
  %gap = interval.sub %x, %y : !interval.f32
  return %gap : !interval.f32
}
"""

if __name__ == "__main__":
    module = parse_module(TEXT)
    target = Target().legal("arith").legal("func", when=lambda op: has_legal_types(op, types))
    Conversion(target, signature_rules + rules, types).apply(module, Mode.FULL)
    print(module)
    gap = next(op for op in module.body if isinstance(op, Func))
    print("[10, 12] - (3 ± 1) =", [float(x) for x in Program(module, gap, "numpy")(10, 12, 3, 1)])
