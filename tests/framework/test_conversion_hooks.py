"""Materializations, 1:N operands, recursive legality, and the checks on what a rule gives."""

import pytest
from support import evaluate

import hlo_frontend as hf
from conversion.dialects import arith, scf
from conversion.ir import ConversionError, Operation, operand, operands, verify
from conversion.rewrite.conversion import Conversion, Mode, Target
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.rules import RuleSet
from conversion.rewrite.signatures import has_legal_types, signature_rules
from typeconv import I32, I64, TypeConverter

SUM = """
func.func @f(%x: i32, %y: i32) -> i32 {
  %0 = arith.addi %x, %y : i32
  %1 = arith.addi %0, %y : i32
  return %1 : i32
}"""


def names(module):
    return [op.name for op in module.body.first.body.walk()[:-1]]


def widening(rule):
    rules = RuleSet()
    rules.rule(arith.AddI)(rule)
    target = Target().legal(arith.AddI, when=lambda op: op.result.type is I64)
    return Conversion(target, rules, TypeConverter(lambda type, _: I64 if type is I32 else None))


def wide_sum(op, new, b):
    return (b.scalar(new.lhs) + b.scalar(new.rhs)).value


def resized(b, values, types):
    return b.scalar(values[0]).to(types[0]).value


def test_materializations_take_the_place_of_the_casts_that_are_left():
    module, conversion = hf.parse(SUM), widening(wide_sum)
    conversion.types.source_materialization(resized)
    conversion.types.target_materialization(resized)
    conversion.apply(module)
    verify(module)
    assert names(module).count("arith.trunci") == 1  # none between the two converted ops
    assert "builtin.unrealized_conversion_cast" not in names(module)
    assert evaluate(module, 3, -5) == (-7,)


def test_a_materialization_may_pass():
    module, conversion = hf.parse(SUM), widening(wide_sum)
    conversion.types.target_materialization(resized)
    conversion.types.target_materialization(lambda b, values, types: None)
    conversion.apply(module)
    assert "arith.extsi" in names(module)
    assert names(module)[-1] == "builtin.unrealized_conversion_cast"


def test_a_materialization_must_give_the_type_that_was_asked_for():
    def careless(b, values, types):
        return values

    conversion = widening(wide_sum)
    conversion.types.source_materialization(careless)
    with pytest.raises(ConversionError, match=r"'careless'.*\(i64\), but needs \(i32\)"):
        conversion.apply(hf.parse(SUM))


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (lambda new, b: [], "must give 1 values for its results, not 0"),
        (lambda new, b: new.operands, "must give 1 values for its results, not 2"),
        (lambda new, b: b.scalar(new.lhs), "gave a Scalar as a result"),
        (lambda new, b: b.scalar(new.lhs).eq(0).value, r"type \(i1\), but needs \(i64\)"),
    ],
)
def test_a_rule_that_gives_the_wrong_results_is_named(outcome, message):
    def careless(op, new, b):
        return outcome(new, b)

    with pytest.raises(ConversionError, match=f"the rule 'careless' for 'arith.addi' .*{message}"):
        widening(careless).apply(hf.parse(SUM))


def test_a_greedy_rule_must_give_one_value_for_each_result():
    rules = RuleSet()
    rules.rule(arith.AddI)(lambda op, b: op.operands)
    with pytest.raises(ConversionError, match="must give 1 values"):
        apply_greedily(hf.parse(SUM), rules)


class Mix(Operation, name="hooks.mix"):
    lhs = operand()
    flag = operand()
    rhs = operand()
    rest = operands()
    result_count = 0


def test_a_field_gives_the_group_of_values_that_its_operand_became():
    module = hf.parse("""func.func @f(%a: i64, %flag: i1, %b: i64, %c: i64) {
      "hooks.mix"(%a, %flag, %b, %c, %flag) : (i64, i1, i64, i64, i1) -> ()
      return
    }""")
    types = TypeConverter(lambda type, _: (I32, I32) if type is I64 else None)
    rules, seen = RuleSet(), []

    @rules.rule(Mix)
    def look(op, new, b):
        seen.extend([new.lhs, new.flag, new.rhs, new.rest])
        return []

    target = Target().legal("func", when=lambda op: has_legal_types(op, types))
    Conversion(target, signature_rules + rules, types).apply(module, Mode.FULL)
    args = module.body.first.body.args
    assert seen == [args[0:2], args[2], args[3:5], [*args[5:7], args[2]]]


@pytest.mark.parametrize("recursively", [False, True])
def test_all_inside_a_recursively_legal_op_may_stay(recursively):
    module = hf.parse("""func.func @f(%c: i1, %x: i32) {
      scf.if %c {
        %0 = arith.addi %x, %x : i32
      }
      return
    }""")
    target = Target().legal("func", "scf").legal(scf.If, recursively=recursively).illegal("arith")
    left = Conversion(target, RuleSet()).analyze(module)
    assert [op.name for op in left] == ([] if recursively else ["arith.addi"])
