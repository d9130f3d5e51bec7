"""The greedy and the conversion driver, on ops of a dialect that is not even defined."""

import pytest
from support import filecheck

import hlo_frontend as hf
from conversion.dialects import arith
from conversion.ir import ConversionError, verify
from conversion.ir.unregistered import unregistered
from conversion.rewrite.casts import reconcile_unrealized_casts
from conversion.rewrite.conversion import Conversion, Mode, Target
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import PassManager
from conversion.rewrite.rules import RuleSet, require
from conversion.rewrite.signatures import has_legal_types, retype, signature_rules
from conversion.rewrite.tracing import tracing
from typeconv import I1, I32, I64, TypeConverter

First, Second, Third = (unregistered(f"test.{name}") for name in ("first", "second", "third"))
CHAIN = """
func.func @f(%x: i32) -> i32 {
  %0 = "test.first"(%x) : (i32) -> i32
  %1 = "test.second"(%0) : (i32) -> i32
  return %1 : i32
}
"""
WIDENING = TypeConverter(lambda type, _: I64 if type is I32 else None)


def names(module):
    return [op.name for op in module.body.first.body.body()]


def renaming(old, new, benefit=1):
    rules = RuleSet()

    @rules.rule(old, benefit=benefit)
    def rename(op, *rest):
        *converted, b = rest
        operands = (converted[0] if converted else op).operands
        return b.create(new, operands, [operands[0].type]).result

    return rules


def refusing(kind, reason):
    rules = RuleSet()

    @rules.rule(kind)
    def refuse(op, *rest):
        rest[-1].create(Third, op.operands, op.result_types)
        require(False, reason)

    return rules


# The greedy driver


def test_rules_apply_to_what_rules_built():
    module = hf.parse(CHAIN)
    assert apply_greedily(module, renaming(First, Second) + renaming(Second, Third))
    assert names(module) == ["test.third"] * 2
    assert module.body.first.body.first.location.position.line == 3
    assert not apply_greedily(module, renaming(First, Second))


@pytest.mark.parametrize(("benefit", "winner"), [(1, "test.third"), (2, "test.second")])
def test_a_higher_benefit_wins_and_else_the_later_rule(benefit, winner):
    module = hf.parse(CHAIN)
    apply_greedily(module, renaming(First, Second, benefit) + renaming(First, Third))
    assert names(module)[0] == winner


@pytest.mark.parametrize(("top_down", "first"), [(True, "test.first"), (False, "test.second")])
def test_the_order_of_the_visit_and_that_a_refusal_leaves_nothing(top_down, first):
    module, attempts = hf.parse(CHAIN), []
    with tracing(attempts.append):
        apply_greedily(module, refusing(First, "no") + refusing(Second, "no"), top_down=top_down)
    assert (attempts[0].op, attempts[0].rule, attempts[0].refusal) == (first, "refuse", "no")
    assert str(module) == str(hf.parse(CHAIN))


def test_an_update_in_place_is_followed_by_folding():
    module = hf.parse(CHAIN.replace('"test.first"(%x) : (i32) ->', "arith.addi %x, %x :"))
    rules = RuleSet()

    @rules.rule(arith.AddI)
    def add_zero_instead(op, b):
        op.set_operand(1, b.constant(0, I32).value)

    apply_greedily(module, rules)
    assert names(module) == ["test.second"]


def test_rules_that_undo_one_another_are_an_error():
    rules = renaming(First, Second) + renaming(Second, First)
    with pytest.raises(hf.Error, match="undo one another"):
        apply_greedily(hf.parse(CHAIN), rules)
    with pytest.raises(ConversionError, match="go round in circles"):
        Conversion(Target().illegal("test"), rules).apply(hf.parse(CHAIN))


# The conversion driver


def test_a_later_statement_of_legality_overrides_an_earlier():
    first, second, end = hf.parse(CHAIN).body.first.body
    target = Target().illegal("test").legal(Second)
    assert [target.is_legal(op) for op in (first, second, end)] == [False, True, None]
    target.legal("test", when=lambda op: op.previous is None)
    assert [target.is_legal(op) for op in (first, second)] == [True, False]


def test_only_a_partial_conversion_lets_unmentioned_ops_stay():
    conversion = Conversion(Target().illegal(First).legal(Third, "func"), renaming(First, Third))
    conversion.apply(module := hf.parse(CHAIN), Mode.PARTIAL)
    assert names(module) == ["test.third", "test.second"]
    with pytest.raises(ConversionError, match=r"4:3: error: 'test.second'"):
        conversion.apply(hf.parse(CHAIN), Mode.FULL)


def test_a_failure_lists_every_op_with_each_rules_reason():
    rules = refusing(First, "too early") + refusing(First, "too late")
    with pytest.raises(ConversionError) as raised:
        Conversion(Target().illegal("test"), rules).apply(hf.parse(CHAIN))
    first, second = raised.value.diagnostics
    assert (first.message, first.notes) == ("cannot lower 'test.first': too late", ("too early",))
    assert "test.second" in second.message


def test_an_analysis_changes_nothing():
    module = hf.parse(CHAIN)
    rules = renaming(First, Third) + refusing(Second, "not today")
    left = Conversion(Target().legal(Third, "func"), rules).analyze(module)
    assert left == {module.body.first.body.first.next: ["not today"]}
    assert str(module) == str(hf.parse(CHAIN))


def test_casts_stand_between_converted_and_unconverted_ops_and_cancel_later():
    module = hf.parse(CHAIN)
    Conversion(Target().illegal(First), renaming(First, Third), WIDENING).apply(module)
    verify(module)
    filecheck(
        module,
        """
        CHECK: %[[TARGET:.*]] = builtin.unrealized_conversion_cast %arg0 : i32 to i64
        CHECK-NEXT: %[[NEW:.*]] = "test.third"(%[[TARGET]])
        CHECK-NEXT: %[[SOURCE:.*]] = builtin.unrealized_conversion_cast %[[NEW]] : i64 to i32
        CHECK-NEXT: "test.second"(%[[SOURCE]])
        """,
    )
    signatures = Target().legal("func", when=lambda op: has_legal_types(op, WIDENING))
    Conversion(signatures, signature_rules, WIDENING).apply(module)
    filecheck(module, "CHECK: @f(%arg0: i64) -> i64\nCHECK-NEXT: cast %arg0 : i64 to i32")
    Conversion(Target().illegal(Second), renaming(Second, Third), WIDENING).apply(module)
    reconcile_unrealized_casts(module)
    assert names(module) == ["test.third"] * 2


def test_an_adapter_builds_real_ops_in_place_of_a_cast():
    rules = RuleSet()
    rules.rule(First)(lambda op, new, b: b.constant(1, I1).value)
    module = hf.parse(CHAIN)
    Conversion(
        Target().illegal(First), rules, adapter=lambda b, x, type: b.scalar(x).to(type).value
    ).apply(module)
    filecheck(module, 'CHECK: %[[C:.*]] = arith.constant 1 : i32\nCHECK: "test.second"(%[[C]])')


def test_one_value_becomes_two_through_calls_and_loops_and_another_none():
    types = TypeConverter(lambda type, _: {I64: (I32, I32), I1: ()}.get(type))
    module = hf.parse("""
    func.func private @g(i64 {test.note}, i1) -> i64
    func.func @f(%x: i64, %flag: i1, %n: index) -> i64 {
      %0 = scf.for %i = %n to %n step %n iter_args(%a = %x) -> (i64) {
        %1 = func.call @g(%a, %flag) : (i64, i1) -> i64
        scf.yield %1 : i64
      }
      return %0 : i64
    }""")
    rules = RuleSet() + signature_rules
    rules.rule(*{type(op) for op in module.walk() if op.name.startswith("scf.")})(retype)
    target = Target().legal("func", "scf", when=lambda op: has_legal_types(op, types))
    Conversion(target, rules, types).apply(module, Mode.FULL)
    verify(module)
    filecheck(
        module,
        """
        CHECK: @g(i32 {test.note}, i32 {test.note}) -> (i32, i32)
        CHECK: @f(%arg0: i32, %arg1: i32, %arg2: index) -> (i32, i32)
        CHECK-NOT: cast
        CHECK: func.call @g(%arg4, %arg5)
        CHECK-NOT: cast
        """,
    )


def test_a_pass_manager_names_an_unknown_pass():
    with pytest.raises(hf.Error, match="no pass named 'ces'"):
        PassManager(["ces"])
