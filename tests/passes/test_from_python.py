"""Rule sets, control callbacks and scripts, as Python uses them."""

import fusion
import jax.numpy as jnp
import numpy as np
import oracles
import pytest
from support import after, evaluate, filecheck, sample

import hlo_frontend as hf
from conversion.dialects import arith, transform
from conversion.dialects.linalg import Generic, Structured
from conversion.ir import DenseElements, verify
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import Step
from conversion.rewrite.rules import Refusal, require
from conversion.schedule import Script
from conversion.transforms.dps import dps_rules, to_dps
from conversion.transforms.fusion.constants import constant_folding
from conversion.transforms.fusion.elementwise import fuse_producers, producer_rules, splat_rules
from conversion.transforms.fusion.expansion import expansion_rules
from conversion.transforms.fusion.outputs import output_rules
from typeconv import DYNAMIC

CHAIN = """
func.func @f(%x: tensor<2x3xf32>) -> tensor<6xf32> {
  %half = arith.constant dense<0.5> : tensor<6xf32>
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  %1 = math.exp %0 : tensor<6xf32>
  %2 = math.sqrt %1 : tensor<6xf32>
  %3 = arith.mulf %2, %half : tensor<6xf32>
  return %3 : tensor<6xf32>
}
"""
X = sample("f4", 2, 3)


def ops_of(module, kind):
    return [op for op in module.walk() if isinstance(op, kind)]


def assert_still_the_chain(module):
    verify(module)
    np.testing.assert_allclose(evaluate(module, X)[0], np.exp(X.ravel() / 2) / 2, rtol=1e-6)


def refusals(text, pipeline):
    attempts = []
    hf.opt(text, pipeline, trace=attempts.append)
    return "\n".join(map(str, attempts))


def test_one_op_is_rewritten_in_dps():
    module = hf.parse(CHAIN)
    new = to_dps(ops_of(module, arith.MulF)[0])
    assert ops_of(module, Generic) == [new]
    assert_still_the_chain(module)
    with pytest.raises(Refusal):
        to_dps(ops_of(module, arith.Constant)[0])


def test_rule_sets_add_up():
    module = hf.parse(CHAIN)
    rules = dps_rules + producer_rules() + splat_rules + expansion_rules() + output_rules
    assert apply_greedily(module, rules)
    [only] = ops_of(module, Generic)
    assert only.inputs == module.body.first.body.args
    assert_still_the_chain(module)


@pytest.mark.parametrize(
    "fuse",
    [fuse_producers, lambda module, control: apply_greedily(module, producer_rules(control))],
)
def test_a_control_callback_vetoes_a_producer(fuse):
    module = after(CHAIN, "linalg-convert-to-dps")
    fuse(module, lambda producer, consumer: "math.exp" not in str(producer))
    assert ["math.exp" in str(op) for op in ops_of(module, Generic)] == [True, False]
    assert_still_the_chain(module)


def test_expansion_has_a_control_callback_of_its_own():
    module = after(CHAIN, "linalg-convert-to-dps")
    apply_greedily(module, expansion_rules(lambda reshape, generic: "math.exp" in str(generic)))
    assert [op.result.type.rank for op in ops_of(module, Generic)] == [2, 1, 1]
    assert_still_the_chain(module)


def test_another_fold_is_built_on_the_constant_folding_base():
    def addition(op: Structured):
        require(op.name == "linalg.add", "it does not add")
        return lambda inputs: DenseElements.of(
            map(sum, zip(*(x.values() for x in inputs), strict=True)), inputs[0].type.element, [2]
        )

    module = hf.parse("""
    func.func @f(%out: tensor<2xi32>) -> tensor<2xi32> {
      %a = arith.constant dense<[1, 2]> : tensor<2xi32>
      %b = arith.constant dense<[10, 20]> : tensor<2xi32>
      %0 = linalg.add ins(%a, %b : tensor<2xi32>, tensor<2xi32>) outs(%out : tensor<2xi32>)
          -> tensor<2xi32>
      return %0 : tensor<2xi32>
    }""")
    assert not apply_greedily(module, constant_folding(addition, control=lambda op: False))
    apply_greedily(module, constant_folding(addition))
    filecheck(module, "CHECK: dense<[11, 22]>\nCHECK-NOT: linalg.add")


@pytest.mark.parametrize(
    ("wide", "narrow", "reshape", "reason"),
    [
        ("2x?", "?", "collapse", "the map would need symbols"),
        ("2x3", "6", "collapse", "the loop bounds could not be inverted"),
        ("2x3", "6", "expand", "the output's map would not be pure affine"),
    ],
)
def test_linearization_says_why_it_refuses(wide, narrow, reshape, reason):
    source, result = (wide, narrow) if reshape == "collapse" else (narrow, wide)
    text = f"""
    !source = tensor<{source}xf32>
    func.func @f(%x: !source, %s: f32) -> tensor<{result}xf32> {{
      %0 = linalg.fill ins(%s : f32) outs(%x : !source) -> !source
      %1 = tensor.{reshape}_shape %0 [[0, 1]] : !source into tensor<{result}xf32>
      return %1 : tensor<{result}xf32>
    }}"""
    assert reason in refusals(
        text, "linalg-generalize-named-ops, linalg-fold-reshape-ops-by-linearization"
    )


def test_fusion_says_why_it_would_repeat_work():
    used_twice = CHAIN.replace(
        "  return %3", '  "test.keep"(%1) : (tensor<6xf32>) -> ()\n  return %3'
    )
    assert "needed elsewhere" in refusals(
        used_twice, "linalg-convert-to-dps, linalg-fuse-producers"
    )


def test_the_default_pipeline_fuses_through_reshapes_transposes_and_broadcasts(engine):
    def function(x, v):
        return jnp.tanh((jnp.exp(x).reshape(2, 3, 4) + v).transpose(1, 0, 2)).reshape(-1) * 2

    arguments = sample("f4", 6, 4), sample("f4", 4)
    assert len(ops_of(hf.lower(function, *arguments).module, Structured)) == 1
    hf.testing.assert_matches_jax(function, *arguments, engine=engine)


def test_the_default_pipeline_repeats_no_expensive_work():
    def function(x, m):
        shared = jnp.exp(x).reshape(2, 3)
        return shared[:, :, None] * m, shared.T + 1

    assert str(hf.lower(function, sample("f4", 6), sample("f4", 2, 3, 9))).count("math.exp") == 1


QUANTIZE = """
!q = !quant.uniform<i8:f32, 2.0:10>
func.func @f(%x: tensor<2xf32>) -> tensor<2x!q> {
  %0 = quant.qcast %x : tensor<2xf32> to tensor<2x!q>
  return %0 : tensor<2x!q>
}
"""


def test_quantizing_truncates_unless_it_is_told_to_round_and_saturate(engine):
    stock = ["lower-quant-ops", "strip-func-quant-types", "linalg-convert-to-dps"]
    on_memrefs = after(QUANTIZE, *stock, "linalg-specialize-generic-ops", "cse", "bufferize")
    assert evaluate(on_memrefs, np.float32([3.8, -3.8]), engine=engine)[0].tolist() == [11, 8]
    exact = Step("lower-quant-ops", {"round_half_even": True, "saturate": True})
    module = after(QUANTIZE, exact, "strip-func-quant-types")
    assert evaluate(module, np.float32([3.8, 1000]), engine=engine)[0].tolist() == [12, 127]


def tile_and_pad():
    script = Script()
    tiled, *_ = script.tile(script.match("linalg.matmul"), [32, script.param(32), 16])
    script.pad(tiled, [0, 1, 2], multiples=[script.param(8), script.param(16), 4])
    return script


@pytest.mark.parametrize("target", ["linalg-ext", "upstream"])
def test_a_tiled_and_padded_matmul_agrees_with_jax(target, engine):
    a, b = sample("f4", 127, 61), sample("f4", 61, 93, seed=1)
    lowered = hf.lower(jnp.matmul, a, b, target=target, transform=tile_and_pad())
    filecheck(lowered, "CHECK: linalg.matmul ins({{.*}} : tensor<32x16xf32>, tensor<16x32xf32>)")
    np.testing.assert_allclose(lowered.compile(engine)(a, b), jnp.matmul(a, b), atol=1e-4)


def test_pad_stores_its_multiples_in_two_parts_and_states_its_effects():
    script = Script()
    target, two, constant = script.match("linalg.matmul"), script.param(2), script.match("x.y")
    mixed = script.pad(target, [0, 1, 2], multiples=[two, 4, constant])[0].producer
    assert mixed.static_multiples == (DYNAMIC, 4, DYNAMIC)
    assert mixed.multiples == [two, 4, constant]
    assert mixed.effects == transform.Effects([target], [two, constant], mixed.results, True)
    plain = script.pad(mixed.results[0], [0, 1])[0].producer
    assert (plain.multiples, plain.dynamic_multiples) == ([1, 1], [])


def every_builder():
    script = Script()
    exp, sqrt = script.split(script.match("math.exp", "math.sqrt"), 2)
    with script.suppressing_failures():
        script.split(script.merge(exp, exp, deduplicate=True), 2)
    first = script.producer(script.to_dps(sqrt), 0)
    named = script.specialize(script.to_dps(first))
    padded, *_ = script.pad(named, [0], multiples=[4], values=[0.0, 0], nofold=[True])
    script.tile(script.generalize(padded), [2], interchange=[0])
    return script


def test_a_built_script_applies_and_round_trips():
    script, module = every_builder(), hf.parse(CHAIN)
    script.apply(module)
    assert_still_the_chain(module)
    filecheck(module, "CHECK: tensor.pad {{.*}} nofold\nCHECK: scf.for\nCHECK: math.exp")
    assert str(hf.parse(str(script))) == str(script)


@pytest.mark.oracle
def test_mlir_opt_reads_built_scripts():
    for script in (every_builder(), tile_and_pad()):
        assert str(hf.parse(oracles.mlir_opt(script))).count("transform.") == str(script).count(
            "transform."
        )


@pytest.mark.oracle
@pytest.mark.parametrize("name", ["mlp", "softmax_layernorm", "gelu_chain"])
def test_we_leave_no_more_ops_than_mlir_opt_but_for_repeated_work(name):
    oracles.tool("mlir-opt")
    left = fusion.counts(name)
    assert left["ours, repeating work"] <= left["mlir-opt"] < left["unfused"]
