"""An op's regions and attributes are its own, however they are stored."""

import gc
import sys
from operator import mul

import jax.numpy as jnp
import numpy as np
import pytest
from support import one_op

import hlo_frontend as hf
from conversion.dialects import arith
from conversion.emit import Builder, maximum
from conversion.execute.program import Program
from conversion.ir import Operation, attribute, operand
from conversion.ir.attribute_kinds import Float
from conversion.rewrite.conversion import Conversion, Target
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import PassManager
from conversion.rewrite.rules import RuleSet
from conversion.targets import TARGETS
from hlo_frontend import extend
from hlo_frontend.pipeline import steps_for
from typeconv import F32

FIVES, ONES = np.full(3, 5, np.float32), np.ones(3, np.float32)


def lowered(name):
    return hf.lower(hf.parse(one_op(f"stablehlo.{name}", [FIVES, ONES], "tensor<3xf32>")))


def first_element(result):
    return result.compile("numpy")(FIVES, ONES)[0][0]


def subtraction(op, b):
    return b.create(arith.SubF, op.operands, op.result_types).result


def by_hand(module):
    [add] = [op for op in module.walk() if isinstance(op, arith.AddF)]
    add.replace_with([subtraction(add, Builder.ahead_of(add))])


def greedily(module):
    rules = RuleSet()
    rules.rule(arith.AddF)(subtraction)
    apply_greedily(module, rules, fold=False)


def by_conversion(module):
    rules = RuleSet()
    rules.rule(arith.AddF)(lambda op, new, b: subtraction(new, b))
    Conversion(Target().illegal(arith.AddF), rules).apply(module)


@pytest.mark.parametrize("edit", [by_hand, greedily, by_conversion])
def test_editing_a_body_changes_that_op_alone(edit):
    earlier, edited = lowered("add"), lowered("add")
    edit(edited.module)
    assert list(map(first_element, (edited, earlier, lowered("add")))) == [4, 6, 6]


def test_an_attribute_stays_on_its_op():
    for op in lowered("maximum").module.walk():
        op.attributes["acme.tag"] = "x"
    assert "acme.tag" not in str(lowered("maximum"))


def test_walk_sees_what_the_text_shows():
    module = lowered("multiply").module
    reread = hf.parse(str(module))
    assert [op.name for op in module.walk()] == [op.name for op in reread.walk()]


@pytest.mark.parametrize("target", TARGETS)
def test_looking_at_every_op_changes_no_output(target):
    def function(x):
        return jnp.sort(jnp.tanh(x @ x.T).sum(0)).cumsum() / jnp.exp(x).max(1)

    text = str(hf.export(function, np.ones((4, 4), np.float32)))
    unseen, seen = hf.parse(text), hf.parse(text)
    PassManager(steps_for(target)).run(unseen)
    seen.walk()
    PassManager(steps_for(target)).run(seen, lambda step, module, seconds: module.walk())
    assert str(seen) == str(unseen)


class NeedsConstant(Operation, name="ownership.needs_constant"):
    source = operand()

    def verify(self):
        if not isinstance(self.source.producer, arith.Constant):
            raise self.error("needs a constant")


def test_a_bad_op_is_refused_after_a_good_twin():
    with pytest.raises(hf.Error, match="needs a constant"):
        hf.parse("""func.func @main(%x: f32) {
          %c = arith.constant 1.0 : f32
          %0 = "ownership.needs_constant"(%c) : (f32) -> f32
          %1 = "ownership.needs_constant"(%x) : (f32) -> f32
          return
        }""")


class Scale(Operation, name="ownership.scale"):
    source = operand()
    by = attribute(Float(F32))
    pure = True


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [("0.0", "-0.0", 2), ("0x7FC00000", "0x7FC00001", 2), ("0x7FC00000", "0x7FC00000", 1)],
)
def test_ops_are_equal_only_if_their_floats_have_the_same_bits(first, second, count):
    text = f"""func.func @main(%x: f32) -> (f32, f32) {{
      %0 = "ownership.scale"(%x) {{by = {first} : f32}} : (f32) -> f32
      %1 = "ownership.scale"(%x) {{by = {second} : f32}} : (f32) -> f32
      return %0, %1 : f32, f32
    }}"""
    merged = hf.opt(text, "cse")
    assert merged.count("ownership.scale") == count
    assert ("-0.0" in merged) == (second == "-0.0")


def test_modules_that_are_gone_leave_no_memory_behind():
    def lower_many(sizes):
        for n in sizes:
            text = f"""func.func @main(%x: tensor<{n}xf32>) -> tensor<{n}xf32> {{
              %c = stablehlo.constant dense<{n}.5> : tensor<{n}xf32>
              %0 = stablehlo.multiply %x, %c : tensor<{n}xf32>
              return %0 : tensor<{n}xf32>
            }}"""
            str(hf.lower(hf.parse(text)))
        gc.collect()
        return sys.getallocatedblocks()

    full_caches, later = lower_many(range(2, 514)), lower_many(range(514, 1026))
    assert (later - full_caches) / 512 < 5  # what the caches hold just then varies a little


def two_sums():
    reduce = "applies stablehlo.add across dimensions = [0] : (!v, !s) -> !s"
    module = hf.parse(f"""!v = tensor<3xf32>
      !s = tensor<f32>
      func.func @main(%x: !v, %y: !v, %z: !s) -> (!s, !s) {{
        %0 = stablehlo.reduce(%x init: %z) {reduce}
        %1 = stablehlo.reduce(%y init: %z) {reduce}
        return %0, %1 : !s, !s
      }}""")
    return list(hf.lower(module).compile("numpy")(FIVES, FIVES, np.float32(1)))


def test_a_users_rule_sees_the_body_of_each_reduction_whatever_was_lowered_before():
    assert two_sums() == [16, 16]
    with extend.scope():
        operators = [mul, maximum]

        @extend.lowering("stablehlo.add")
        def by_turns(op, new, b):
            return b.map(new.operands, F32, operators.pop(0))

        assert two_sums() == [125, 5]
    assert two_sums() == [16, 16]


def test_a_rule_that_can_never_run_gets_a_warning():
    with extend.scope(), pytest.warns(UserWarning, match="never runs"):
        extend.lowering("math.sin")


def add_one_to_what_is_yielded(module, name):
    [op] = [op for op in module.walk() if op.name == name]
    end = op.body.terminator
    b = Builder.ahead_of(end)
    end.set_operand(0, (b.scalar(end.operands[0]) + 1).value)


@pytest.mark.parametrize("after", ["hlo-to-linalg", None])
@pytest.mark.parametrize(("name", "element"), [("linalg.matmul", 128), ("linalg.fill", 65)])
def test_an_edit_to_the_body_of_a_named_op_counts_everywhere(name, element, after, engine):
    x = np.ones((64, 64), np.float32)
    with extend.scope():
        extend.pipeline_pass("edit", after=after)(lambda m: add_one_to_what_is_yielded(m, name))
        edited = hf.lower(jnp.matmul, x, x)
    assert (edited.compile(engine)(x, x) == element).all()
    reread = hf.parse(str(edited))
    assert (Program(reread, reread.symbols()["main"], engine)(x, x)[0] == element).all()


def test_a_large_attribute_in_a_fused_body_prints_alike_each_time():
    table = f'dense<"0x{"01020304" * 600}05060708"> : tensor<601xi32>'
    maps = "affine_map<(i) -> (i)>, affine_map<(i) -> (i)>"

    def generic(source, extra):
        return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
          ins({source} : tensor<4xf32>) outs(%x : tensor<4xf32>) {{
          ^bb0(%a: f32, %b: f32):
            %c = arith.addf %a, %a {extra} : f32
            linalg.yield %c : f32
          }} -> tensor<4xf32>"""

    module = hf.parse(f"""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
      %y = {generic("%x", f"{{acme.table = {table}}}")}
      %z = {generic("%y", "")}
      return %z : tensor<4xf32>
    }}""")
    PassManager(["linalg-fuse-producers"]).run(module)
    assert table in str(module) and table in str(module)
